// Runs, their attempts and their repairs.
import { expect, it, onTestFinished } from "vitest";
import { ArchiveReader } from "../../src/archive/reader.js";
import { SET_LABEL } from "../../src/api/names.js";
import { fillArchive } from "../support/archived-runs.js";
import { startPostgres } from "../support/postgres.js";
import { eventually, useBrowser } from "./browser.js";
import { button, names, ONCE, openJob, openShop, panel } from "./shop.js";

const open = useBrowser();
const shop = (jobs, options?) => openShop(open, jobs, options);
const link = (page, name) => page.getByRole("link", { name, exact: true });

async function shopWithArchive(options = {}) {
  const postgres = await startPostgres();
  const archive = new ArchiveReader(postgres.url);
  onTestFinished(() => archive.close().then(postgres.close));
  const day = await fillArchive(postgres, "default", "default", ["sync", "old-import"]);
  return { postgres, day, ...(await shop({ sync: ["ok"] }, { source: () => ({ archive }), ...options })) };
}

it("Runs lists a day of all jobs, deleted ones too, each run once, and leads to its one failure", async () => {
  const { page, day } = await shopWithArchive();
  await link(page, "Runs").click();
  await page.getByLabel("From").fill(day);
  await page.getByLabel("to", { exact: true }).fill(day);
  const ids = () =>
    page.locator("[aria-busy=false] [data-row]").evaluateAll((all) => all.map((each) => each.dataset.row));
  await page.getByRole("searchbox").fill("t03");
  const seen = [];
  for (const length of [50, 50, 20]) {
    await eventually(async () =>
      expect((await ids()).filter((id) => /t03/.test(id) && !seen.includes(id))).toHaveLength(length),
    );
    seen.push(...(await ids()));
    if (length === 50) await link(page, "Next").click();
  }
  expect([await link(page, "Next").count(), (await names(page)).includes("old-import (deleted)")]).toEqual([0, true]);

  await page.getByRole("searchbox").fill("");
  await link(page, "Failed 1").click();
  await eventually(async () => expect(await names(page)).toEqual(["sync"]));
  await openJob(page, "sync");
  await panel(page).getByText("the ledger is locked").waitFor();
  await page.keyboard.press("Escape");
  await eventually(async () => expect(await names(page)).toEqual(["sync"]));
});

it("a job with only archived runs shows them, in one zone, and an id that never existed says so", async () => {
  const { page, day, url } = await shopWithArchive({ timezoneId: "Asia/Tokyo" });
  await page.getByText("No recent run").waitFor();
  await openJob(page, "sync");
  await eventually(async () => expect(await names(page)).toHaveLength(50));
  await link(page, "Failed").click();
  await eventually(async () => expect(await names(page)).toEqual([expect.stringMatching(/12:15 GMT\+9$/)]));

  await page.goto(`${url}&job=old-import&from=${day}&to=${day}`);
  await eventually(async () => expect((await names(page))[0]).toMatch(/23:59 GMT\+9$/));
  await page.getByText("Asia/Tokyo").waitFor();
  await page.goto(`${url}&job=sync&run=sync-nope`);
  await panel(page).getByText("There is no such run in the job's history, or in the archive.").waitFor();
});

it("when PostgreSQL stops, one banner says that runs are kept, and it goes when that is back", async () => {
  const { page, postgres } = await shopWithArchive();
  await postgres.stop();
  await page.getByRole("alert").getByText("their runs are kept").waitFor();
  await openJob(page, "sync");
  await page.getByText("Its runs, if it has any, are in the archive.").waitFor();
  expect([await page.getByRole("alert").count(), await page.getByText("ECONNREFUSED").count()]).toEqual([1, 0]);
  await postgres.start();
  await page.getByRole("region", { name: "By day" }).waitFor();
  expect(await page.getByRole("alert").count()).toBe(0);
});

it("each attempt can be opened, however much the others logged, and a replay goes on from the checkpoint", async () => {
  const { page, engine, upstream } = await shop({ billing: ["noisy", { interval: "1h", retry: { backoff: 1 } }] });
  await openJob(page, "billing");
  await page.getByRole("navigation", { name: "Attempts" }).getByText("resumed from 10").waitFor();
  expect(await panel(page).innerText()).toMatch(/Resumed from\s+20\s+Last checkpoint\s+30/);
  const log = page.getByRole("region", { name: "Log" });
  await log.getByText("stopped at 30").first().waitFor();
  expect(await log.getByText("stopped at 10").count()).toBe(0);
  await link(page, "Attempt 1").click();
  await log.getByText("stopped at 10").first().waitFor();
  expect(await log.getByText("stopped at 20").count()).toBe(0);

  upstream.isDown = false;
  await button(page, "Go on from there").click();
  await eventually(() =>
    expect(engine.status("billing").lastRun).toMatchObject({ status: "Succeeded", resumedFrom: "30" }),
  );
});

it("lists the failures that stand, replays them with what follows, and dismisses one", async () => {
  const { page, engine, upstream } = await shop({
    export: ["rates", { ...ONCE, interval: "25m", catchUp: "All" }],
    load: ["ok", { interval: undefined, after: "export", catchUp: "All" }],
  });
  await openJob(page, "export");
  await page.getByRole("heading", { name: "3 unrepaired failures" }).waitFor();
  await button(page, "Run now").click();
  await page.getByText("To repeat the run that failed").waitFor();
  await page.keyboard.press("Escape");
  upstream.isDown = false;
  await button(page, "Replay all").click();
  await button(page, "Start the replays").click();
  await page.getByText("Healthy").waitFor();

  const repair = engine.status("export").lastRun;
  await page.locator(`[data-row="${repair.id}"]`).click();
  await eventually(() =>
    expect(engine.status("load").lastRun).toMatchObject({ follows: repair.id, status: "Succeeded" }),
  );
  await link(panel(page), engine.status("load").lastRun.id).click();
  await page.getByRole("heading", { name: "load", exact: true }).waitFor();
  await link(panel(page), repair.id).click();
  await panel(page).getByRole("heading", { name: repair.id }).waitFor();

  upstream.isDown = true;
  await button(page, "Run now").click();
  await button(page, "Start a run").click();
  await button(page, "Dismiss all").click();
  await button(page, "Let it go").click();
  await panel(page).getByText("Dismissed by").waitFor();
  await page.getByText("Healthy").waitFor();
});

it("one button repairs a set, each job once", async () => {
  const tenant = ["rates", { ...ONCE, interval: "1h" }, { labels: { [SET_LABEL]: "digests" } }];
  const tenants = Array.from({ length: 30 }, (_, at) => [`digest-${at}`, tenant]);
  const { page, engine, upstream } = await shop({ ...Object.fromEntries(tenants), other: tenant.slice(0, 2) });
  upstream.isDown = false;
  await button(page, "Replay failed: the set digests").click();
  await button(page, "Start the replays").click();
  await page.getByText("Replaying the failures of 30 jobs.").waitFor();
  await page.getByRole("heading", { name: "1 of 31 jobs needs attention" }).waitFor();
  expect(tenants.map(([name]) => engine.status(name).claims)).toEqual(tenants.map(() => 2));
});
