// The Runs view and a job's history, with a real archive.
import { expect, it, onTestFinished } from "vitest";
import { ArchiveReader } from "../../src/archive/reader.js";
import { ArchiveWriter } from "../../src/archive/writer.js";
import { startPostgres } from "../support/postgres.js";
import { startDev } from "../unit/dev/running-dev.js";
import { jobYaml } from "../unit/manifests/app-folder.js";
import { eventually, useBrowser } from "./browser.js";
import { button, MINUTE, names, night, openJob, openShop, panel } from "./shop.js";

const open = useBrowser();
const DAY = night(40);
const link = (page, name) => page.getByRole("link", { name, exact: true });
const ids = (page) =>
  page.locator("[aria-busy=false] [data-row]").evaluateAll((all) => all.map((each) => each.dataset.row));

function runAt(name, minute, more = {}) {
  const at = new Date(Date.parse(DAY) + minute * MINUTE).toISOString().replace(".000", "");
  const id = `${name}-${at.replace(/[-:Z]/g, "").toLowerCase()}`;
  return { id, trigger: "Schedule", status: "Succeeded", scheduledAt: at, finishedAt: at, ...more };
}

async function shopWithArchive() {
  const postgres = await startPostgres();
  const archive = new ArchiveReader(postgres.url);
  const writer = new ArchiveWriter(
    postgres.url,
    { namespace: "default", scheduler: "default", retentionMs: 1e13 },
    console,
  );
  onTestFinished(() => Promise.all([writer.close(), archive.close()]).then(postgres.close));
  const store = (name, run, args = undefined) =>
    writer.deliver({
      job: { metadata: { namespace: "default", name, uid: name } },
      run,
      spec: { handler: "./jobs.js", args },
    });
  await store("sync", runAt("sync", 0));
  return { postgres, store, ...(await openShop(open, { sync: ["ok"] }, { source: () => ({ archive }) })) };
}

it("Runs has totals, finds an old id and an argument, keeps its day in the address, and repeats no row", async () => {
  const { page, store, url } = await shopWithArchive();
  const tenants = (from, to) => Array.from({ length: to - from }, (_, at) => `tenant-${from + at}`);
  await Promise.all(tenants(120, 190).map((name) => store(name, runAt(name, 60))));
  const failed = runAt("sync", 30, { status: "Failed" });
  await store("sync", failed, { customer: "Initech" });

  await link(page, "Runs").click();
  await eventually(() => expect(page.url()).toMatch(/since=(\d{4}-\d\d-\d\d)&until=\1&zone=UTC/));
  await page.getByRole("searchbox").fill(failed.id);
  await eventually(async () => expect(await ids(page)).toEqual([failed.id]));

  await page.goto(`${url}&view=runs&since=${DAY}&until=${DAY}`);
  for (const total of ["All 72", "Failed 1", "Succeeded 71"]) await link(page, total).waitFor();
  await eventually(async () => expect(await ids(page)).toHaveLength(50));
  const first = await ids(page);
  await Promise.all(tenants(100, 114).map((name) => store(name, runAt(name, 60))));
  await link(page, "Next").click();
  await eventually(async () => expect(await ids(page)).toHaveLength(22));
  expect(new Set([...first, ...(await ids(page))]).size).toBe(72);

  await page.getByRole("searchbox").fill("initech");
  await eventually(async () => expect(await ids(page)).toEqual([failed.id]));
});

it("a job with only archived runs is not New, and a summary of successes advises no backfill", async () => {
  const { page, store } = await shopWithArchive();
  const { scheduledAt: through } = runAt("sync", 167);
  const summary = runAt("sync", 101);
  await store("sync", { ...summary, count: 67, through, finishedAt: through, foldedSince: summary.finishedAt });
  await page.getByText("No recent run").waitFor();
  await openJob(page, "sync");
  await panel(page).getByText("This is a summary of 67 runs").waitFor();
  await page.locator(".about").getByText(", in the archive").waitFor();
  expect(await page.locator("main").innerText()).not.toMatch(/nothing ran|scheduledjobs backfill|Never|New/);
});

it("Runs says what it cannot show while the archive is down, and while that has yet to get some runs", async () => {
  const { page, postgres, engine, url } = await shopWithArchive();
  await postgres.stop();
  await page.goto(`${url}&view=runs&since=${DAY}&until=${DAY}`);
  await page.getByText("The archive may, once it can be read again.").waitFor();

  // The outbox of a scheduler that has yet to try the archive again.
  await engine.stop();
  const job = engine.store.get("sync");
  await engine.store.writeStatus(job, {
    ...job.status,
    outbox: [1, 2].map((minute) => ({ run: runAt("sync", minute) })),
  });
  await postgres.start();
  await page.getByText("The archive has yet to get 2 runs, which may be missing here.").waitFor();
  expect(await names(page)).toEqual(["sync"]);
});

it("runs that dev has written are read from the archive, after a restart has forgotten them", async () => {
  const postgres = await startPostgres();
  onTestFinished(postgres.close);
  const files = { "jobs.js": "export const run = () => {};", "jobs.yaml": jobYaml("greet", "interval: 365d") };
  async function openDev(place) {
    const dev = startDev(files, ["jobs.yaml"], { variables: { SCHEDULEDJOBS_ARCHIVE_URL: postgres.url } });
    await dev.prints(/Type a job's name/);
    return open(`${await dev.url()}&${place}`);
  }
  const first = await openDev("job=greet");
  await button(first, "Run now").click();
  await first.getByRole("dialog").getByRole("textbox").fill('{"customer": "Initech"}');
  await button(first, "Start a run").click();
  await panel(first).getByText("Succeeded", { exact: true }).waitFor();

  const second = await openDev("view=runs&since=2020-01-01&q=initech");
  await link(second, "Succeeded 1").waitFor();
  await link(second, "greet").click();
  await panel(second).getByText('{"customer":"Initech"}').waitFor();
});
