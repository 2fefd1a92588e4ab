import { expect, it, onTestFinished } from "vitest";
import { GROUP, PLURAL } from "../../src/api/names.js";
import { startDashboard, useBrowser } from "../dashboard/browser.js";
import { folderWith } from "../support/folder.js";
import { button, names, planOf } from "../dashboard/shop.js";
import { startLink } from "../support/link.js";
import { jobsIn } from "../support/jobs.js";
import { gate, ownScheduler } from "../support/scheduler.js";
import { accountWith } from "../support/access.js";
import { eventually, kubeconfig, useNamespace } from "../support/cluster.js";

const namespace = useNamespace("dashboard");
const other = useNamespace("dashboard-other");
const open = useBrowser();

const asUser = (account, verbs) =>
  accountWith(namespace, account, [{ apiGroups: [GROUP], resources: [PLURAL], verbs }]);

it("the dashboard shows a failure on the cluster and replays it, with no more rights than its user", async () => {
  const jobs = ownScheduler(namespace, onTestFinished);
  jobs.start();
  const [operator, reader] = await Promise.all([
    asUser("operator", ["get", "list", "watch", "patch"]).then((config) => startDashboard(namespace, config)),
    asUser("reader", ["get", "list", "watch"]).then((config) => startDashboard(namespace, config)),
  ]);
  const page = await open(operator.url);
  await page.getByText("There are no ScheduledJobs here yet.").waitFor();
  await jobs.run("rates", "fail", { retry: { maxAttempts: 1 } });
  const failed = (await jobs.reaches("rates", { lastRun: { status: "Failed" } })).lastRun;
  await page.getByText("Error: boom").waitFor();

  const readersPage = await open(`${reader.url}&job=rates`);
  await readersPage.getByText(/It ran outside a Pod/).waitFor();
  await readersPage.getByRole("button", { name: "Replay: rates" }).click();
  await readersPage.getByText(/forbidden.*cannot patch/).waitFor();

  await jobs.edit("rates", { handler: "./jobs.mjs#ok" });
  await page.getByRole("button", { name: "Replay: rates" }).click();
  await jobs.reaches("rates", { lastRun: { status: "Succeeded", retryOf: failed.id }, history: [failed] });
  await page.getByText("1 job, none failing").waitFor();

  operator.child.kill("SIGINT");
  await eventually(() => expect(operator.child.exitCode).toBe(0));
  await page.getByText(/^Stale since/).waitFor();
});

it("says when the API server is out of reach and when no replica leads, and shows a backfill's progress", async () => {
  const jobs = ownScheduler(namespace, onTestFinished);
  const work = jobs.start();
  const held = gate(onTestFinished);
  await jobs.create("daily", "untilFile", { interval: "1d", args: held.args });
  const link = await startLink(kubeconfig, folderWith({}));
  onTestFinished(link.close);
  const page = await open(`${(await startDashboard(namespace, link.kubeconfig)).url}&job=daily`);
  await jobs.request(
    "daily",
    JSON.stringify({ action: "Backfill", from: "2020-01-01T00:00:00Z", to: "2020-01-03T23:59:59Z" }),
  );
  await page.getByText("0 of 3 · backfill").waitFor();

  link.partition();
  await page.getByText(/^Stale since/).waitFor();
  held.open();
  await jobs.reaches("daily", { requests: [{ succeeded: 3 }] });
  expect(await page.getByRole("alert").innerText()).toMatch(/This is how things stood on .*API server/);
  await page.getByText("0 of 3 · backfill").waitFor();

  work.kill();
  link.heal();
  await page.getByText("Healthy").waitFor({ timeout: 90_000 });
  await page.getByText(`The scheduler "${jobs.scheduler}" has no leader`).waitFor({ timeout: 90_000 });
}, 240_000);

it("a catch-up that is pressed while the leader dies runs each owed day once", async () => {
  const jobs = ownScheduler(other, onTestFinished);
  const [leader] = await jobs.startPair();
  const labels = { uses: "crm" };
  const spec = { interval: 5, catchUp: "All", suspend: true, handler: "./jobs.mjs#ok", scheduler: jobs.scheduler };
  const all = ["contacts", "deals"];
  for (const name of all) await jobsIn(other).create(name, spec, labels);
  const { url } = await startDashboard(other, kubeconfig, ["--scheduler", jobs.scheduler]);
  const page = await open(`${url}&q=uses%3Dcrm`);
  await eventually(async () => expect(await page.getByText(/^It owes \d+ runs/).count()).toBe(2));
  const plan = await planOf(page, "Catch up: these jobs");
  await button(page, "Start the runs").click({ trial: true });

  leader.kill();
  await button(page, "Start the runs").click();
  await page.getByText("Done for 2 jobs.").waitFor({ timeout: 90_000 });
  for (const name of all) {
    const count = Number(new RegExp(`${name}: (\\d+) runs`).exec(plan)[1]);
    await jobs.reaches(name, { requests: [{ total: count, succeeded: count }], claims: count });
  }
}, 240_000);

it("-A tells namesakes apart, and over a slow link each button acts once", async () => {
  const jobs = ownScheduler(other, onTestFinished);
  const work = jobs.start();
  const labels = { test: other.name };
  const spec = { manual: true, handler: "./jobs.mjs#nap", args: { ms: 600_000 }, scheduler: jobs.scheduler };
  await Promise.all([namespace, other].map((each) => jobsIn(each).create("twin", spec, labels)));
  const link = await startLink(kubeconfig, folderWith({}), 400);
  onTestFinished(link.close);
  const page = await open((await startDashboard(namespace, link.kubeconfig, ["-A", "-l", `test=${other.name}`])).url);
  await eventually(async () =>
    expect((await names(page)).sort()).toEqual([`${namespace.name}/twin`, `${other.name}/twin`].sort()),
  );

  await page.getByRole("link", { name: `${other.name}/twin` }).click();
  await button(page, "Run now").click();
  // Frozen, so that the request stays pending until the page has shown that.
  work.kill("SIGSTOP");
  await button(page, "Start a run").dblclick();
  await page.getByText("Pending: trigger twin").waitFor();
  work.kill("SIGCONT");
  await button(page, "Cancel: twin").click();
  await button(page, "Cancel the run").dblclick();
  await jobs.reaches("twin", { lastRun: { status: "Cancelled" }, claims: 1, requests: [{}, {}] });
  expect((await jobsIn(namespace).get("twin")).metadata.annotations).toBeUndefined();
});

it("during a burst, the list shows no run before its time, and then that each is due or under way", async () => {
  const jobs = ownScheduler(other, onTestFinished);
  await jobs.start().awaitLog("leading");
  const page = await open((await startDashboard(other, kubeconfig, ["--scheduler", jobs.scheduler])).url);
  const held = gate(onTestFinished);
  const startAt = new Date(Date.now() + 35_000).toISOString().slice(0, 19) + "Z";
  const spec = { interval: 30, startAt, args: held.args, concurrency: { limit: 5 } };
  for (let index = 0; index < 55; index++) await jobs.create(`tenant-${index}`, "untilFile", spec);
  const { reservation } = await jobs.reaches("tenant-0", { reservation: {} }, { timeout: 100_000 });
  const early = await page.locator("tbody").innerText();
  if (Date.now() < Date.parse(reservation.scheduledAt)) expect(early).not.toMatch(/Running|under way|began/);

  await page.getByText("due or under way").first().waitFor({ timeout: 60_000 });
  const dueRow = page.locator("tr", { hasText: "due or under way" }).first();
  expect(await dueRow.locator("td.next").innerText()).toMatch(/^now/);
  held.open();
  await page.getByRole("heading", { name: "55 jobs, none failing" }).waitFor();
  await eventually(async () => expect(await page.getByText("Healthy").count()).toBe(50));
}, 240_000);
