import { expect, it, onTestFinished } from "vitest";
import { ArchiveReader } from "../../src/archive/reader.js";
import { ArchiveWriter } from "../../src/archive/writer.js";
import { SET_LABEL } from "../../src/api/names.js";
import { startPostgres } from "../support/postgres.js";
import { eventually, useBrowser } from "./browser.js";
import { button, MINUTE, names, ONCE, openJob, openShop, panel } from "./shop.js";

const open = useBrowser();
const shop = (jobs, options?) => openShop(open, jobs, options);
const DAY = 1440 * MINUTE;
const rowText = (page, name) => page.locator(`tr:has([data-row="default/${name}"])`).innerText();
const shows = (page, expected) => eventually(async () => expect(await names(page)).toEqual(expected));

it("says what each kind of job is doing", async () => {
  const group = { concurrency: { group: "crm", limit: 1 } };
  const { page, trigger } = await shop({
    reminder: ["ok", { interval: undefined, at: new Date(Date.now() - 60 * MINUTE).toISOString() }],
    manual: ["ok", { interval: undefined, manual: true }],
    payroll: ["ok", { cron: "0 9 1 1 *", except: ["2099-12-24..2099-12-31"] }],
    backup: ["ok", { handler: undefined, job: { cronJob: "pg-dump" } }],
    first: ["slow", group],
    second: ["slow", group],
  });
  await trigger("first");
  await trigger("second");
  await page.getByText("Waiting its turn: the group crm").waitFor();

  expect(await rowText(page, "reminder")).toMatch(/Once, on [^]*Completed[^]*none/);
  expect(await rowText(page, "manual")).toMatch(/Only on request[^]*New[^]*on request/);
  expect(await rowText(page, "payroll")).toContain("except 2099-12-24 to 2099-12-31");
  await openJob(page, "backup");
  await page.getByText("cronjob/pg-dump").waitFor();
  expect(await page.locator("main").innerText()).toMatch(/runs only on a cluster[^]*Command of/);
});

it("a thousand failing tenants fold into their set, and bury no other job", async () => {
  const labels = { [SET_LABEL]: "digests" };
  const gone = { handler: "./jobs.js#gone" };
  const tenants = Array.from({ length: 2000 }, (_, at) => [
    `digest-${1000 + at}`,
    ["ok", at < 1000 ? gone : {}, { labels }],
  ]);
  const { page } = await shop({ ...Object.fromEntries(tenants), healthy: ["ok"], zebra: ["ok", gone] }, { minutes: 2 });

  expect(await names(page)).toEqual(["zebra", "digest-1000", "digest-1001", "digest-1002", "digests ›", "healthy"]);
  expect(await page.locator(".counts .pill").allInnerTexts()).toEqual(["997 not ready", "1,000 new"]);
  await page.getByRole("link", { name: "digests ›" }).click();
  await page.getByRole("heading", { name: "1,000 of 2,000 jobs in the set digests need attention" }).waitFor();
  expect(await names(page)).toHaveLength(50);
});

it("filters by namespace and by label", async () => {
  const source = ({ jobs }) => ({ jobs: { ...jobs, namespace: "" } });
  const { page } = await shop(
    {
      a: ["ok", {}, { namespace: "blog", labels: { team: "web" } }],
      b: ["ok", {}, { namespace: "shop", labels: { team: "web" } }],
      c: ["ok", {}, { namespace: "shop" }],
    },
    { source },
  );
  await shows(page, ["blog/a", "shop/b", "shop/c"]);
  await page.getByRole("combobox").selectOption("shop");
  await shows(page, ["shop/b", "shop/c"]);
  await page.getByRole("searchbox").fill("team!=web");
  await shows(page, ["shop/c"]);
  await page.getByRole("searchbox").fill("");
  await openJob(page, "shop/b");
  await page.getByRole("link", { name: "team=web" }).click();
  await shows(page, ["blog/a", "shop/b"]);
});

it("with an archive, plots months, opens a day, replays its run, and finds a deleted job", async () => {
  const postgres = await startPostgres();
  const writer = new ArchiveWriter(
    postgres.url,
    { namespace: "default", scheduler: "default", retentionMs: 400 * DAY },
    console,
  );
  const archive = new ArchiveReader(postgres.url);
  onTestFinished(() => Promise.all([writer.close(), archive.close()]).then(postgres.close));
  const dayOf = (ago) => new Date(Date.now() - ago * DAY).toISOString().slice(0, 10);
  const ran = (name, ago, status) => {
    const scheduledAt = `${dayOf(ago)}T02:00:00Z`;
    const run = {
      id: `${name}-${ago}`,
      trigger: "Schedule",
      status,
      scheduledAt,
      finishedAt: scheduledAt,
      durationMs: ago * 1000,
    };
    return writer.deliver({
      job: { metadata: { name, namespace: "default", uid: name } },
      run,
      spec: { handler: "./jobs.js#ok", args: { rate: ago } },
    });
  };
  await Promise.all([
    ran("gone", 3, "Succeeded"),
    ...Array.from({ length: 120 }, (_, at) => ran("billing", at + 2, at === 88 ? "Failed" : "Succeeded")),
  ]);

  const { page, engine } = await shop({ billing: ["ok", ONCE] }, { source: () => ({ archive }) });
  await openJob(page, "billing");
  await page.getByRole("link", { name: "1 failed; median 1m 30s" }).click();
  expect([await page.locator(".plot a").count(), await page.getByLabel("From").inputValue()]).toEqual([120, dayOf(90)]);
  await panel(page).getByText('{"rate":90}').waitFor();
  await page.getByLabel("From").fill(dayOf(92));
  await eventually(async () => expect(await names(page)).toHaveLength(3));
  await panel(page).getByRole("heading", { name: "billing-90" }).waitFor();
  await button(page, "Replay").click();
  await eventually(() =>
    expect(engine.status("billing").lastRun).toMatchObject({
      retryOf: "billing-90",
      scheduledAt: `${dayOf(90)}T02:00:00Z`,
    }),
  );

  await page.keyboard.press("Escape");
  await page.getByRole("searchbox").fill("gon");
  await openJob(page, "gone");
  await panel(page).getByRole("heading", { name: "gone-3" }).waitFor();

  await postgres.stop();
  await page.goto(page.url().replace(/#.*/, "#job=billing"));
  await page.getByText("The archive cannot be read").waitFor();
  await panel(page).getByText("all good").waitFor();
});
