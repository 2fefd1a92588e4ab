// The buttons for all the jobs of a search or a set.
import { expect, it } from "vitest";
import { SET_LABEL } from "../../src/api/names.js";
import { eventually, useBrowser } from "./browser.js";
import { button, night, NIGHTLY, nights, openShop, planOf } from "./shop.js";

const open = useBrowser();
const shop = (jobs, options?) => openShop(open, jobs, options);
const tenants = (count, spec, labels) =>
  Object.fromEntries(Array.from({ length: count }, (_, at) => [`sync-${at}`, ["daily", spec, { labels }]]));
const suspended = (engine) => engine.store.list().filter(({ spec }) => spec.suspend);

async function search(page, text, heading) {
  await page.getByRole("searchbox").fill(text);
  await page.getByRole("heading", { name: heading }).waitFor();
}

it("Suspend takes the jobs of a search on all its pages, and none that has come since it listed them", async () => {
  const { page, engine } = await shop({ ...tenants(55, NIGHTLY, { uses: "crm" }), other: ["ok"] });
  expect(await button(page, "these jobs").count()).toBe(0);
  await search(page, "uses=crm", "55 matching jobs");
  expect(await planOf(page, "Suspend: these jobs")).toMatch(/55 jobs[^]*sync-54: will owe each occurrence/);
  engine.create("late", "ok", {}, { labels: { uses: "crm" } });
  await page.getByRole("textbox").fill("the CRM is down");
  await button(page, "Suspend the jobs").click();
  await page.getByText("Done for 55 jobs.").waitFor();
  expect(suspended(engine).map(({ metadata }) => metadata.name.split("-")[0])).toEqual(Array(55).fill("sync"));
  await page.getByText("the CRM is down").first().waitFor();
});

it("Resume runs what fell in the suspension if that is ticked, each occurrence once", async () => {
  const { page, engine, done } = await shop(tenants(5, { ...NIGHTLY, suspend: true }, {}), nights(2));
  await page.getByRole("link", { name: "Suspended" }).click();
  expect(await planOf(page, "Resume: these jobs")).toContain(`can catch up on 2 runs, from ${night(1)} to ${night(0)}`);
  await page.getByRole("checkbox").check();
  await button(page, "Resume the jobs").dblclick();
  await page.getByText("Done for 5 jobs.").waitFor();
  await eventually(() => expect(engine.store.list().filter(({ status }) => status.owedCount)).toEqual([]));
  expect([suspended(engine), done.sort()]).toEqual([[], [1, 0].flatMap((ago) => Array(5).fill(night(ago)))]);
});

it("Catch up for a set goes on past a job that has been deleted since, and says so", async () => {
  const spec = { ...NIGHTLY, args: { fails: [night(1)] } };
  const { page, engine, upstream, done } = await shop(tenants(6, spec, { [SET_LABEL]: "syncs" }), nights(2));
  await page.getByRole("link", { name: "syncs ›" }).click();
  expect(await planOf(page, "Catch up: these jobs")).toMatch(new RegExp(`6 jobs[^]*sync-0: 1 run, for ${night(1)}`));
  engine.store.delete("sync-0");
  [upstream.isDown, done.length] = [false, 0];
  await button(page, "Start the runs").click();
  await page.getByRole("alert").getByText("Done for 5 jobs. For 1 job it failed, such as default/sync-0").waitFor();
  // Only the step that failed is left to try again.
  expect(await page.getByRole("listitem").allInnerTexts()).toEqual([expect.stringMatching(/^sync-0/)]);
  await button(page, "Close").click();
  await page.getByRole("heading", { name: "5 jobs in the set syncs, none failing" }).waitFor();
  expect(done).toEqual(Array(5).fill(night(1)));
});
