import { expect, test } from "vitest";
import { healthOf, lastMissedAt } from "../../../src/api/health.js";
import { overview } from "../../../src/dashboard/overview.js";
import { summarise } from "../../../src/client/job-state.js";
import { createWorld, fail, soloWorld, takes } from "../../support/world.js";

const HOURLY = { cron: "@hourly", retry: { maxAttempts: 1 } };
const failing = (world) => healthOf(world.store.get("job"), world.clock.now()).failure !== undefined;
const overdue = (world) => healthOf(world.store.get("job"), world.clock.now()).overdueMs / 1000;
const backfill = (time) => ({ action: "Backfill", from: `2027-01-04T${time}Z`, to: `2027-01-04T${time}Z` });

test("a failure stands until that occurrence or a later one succeeds", async () => {
  const world = soloWorld(HOURLY, ({ trigger }) => trigger === "Schedule" && fail());
  await world.pass("1h");
  const { id } = world.status().lastRun;
  expect(failing(world)).toBe(true);
  await world.request(backfill("09:00:00"));
  expect(world.status().lastRun.status).toBe("Succeeded");
  expect(failing(world)).toBe(true);
  await world.request({ action: "Replay", runId: id });
  expect(failing(world)).toBe(false);
});

test("a failed backfill of an old occurrence is the job failing", async () => {
  const world = soloWorld(HOURLY, ({ trigger }) => trigger === "Backfill" && fail());
  await world.pass("1h");
  await world.request(backfill("09:00:00"));
  expect(world.status().lastRun.status).toBe("Failed");
  expect(failing(world)).toBe(true);
});

test.for([false, true])("a cancel leaves failing at %s", async (failedBefore) => {
  const world = soloWorld(HOURLY, (context, sleep) =>
    context.trigger === "Manual" ? takes("10m")(context, sleep) : failedBefore && fail(),
  );
  await world.pass("1h");
  await world.request();
  await world.request({ action: "Cancel" });
  expect(world.status().lastRun.status).toBe("Cancelled");
  expect(failing(world)).toBe(failedBefore);
});

test("a run with attempts left is not failing yet", async () => {
  const world = soloWorld({ cron: "@hourly", retry: { backoff: "10m" } }, fail);
  await world.pass("75m");
  expect(world.status().lastRun.status).toBe("Retrying");
  expect([failing(world), overdue(world)]).toEqual([false, 0]);
});

test("a failure that historyLimit has dropped still stands during the next run", async () => {
  const world = soloWorld({ ...HOURLY, historyLimit: { failed: 0 } }, (_, sleep) => sleep("10m").then(fail));
  await world.pass("125m");
  expect(world.runs()).toMatchObject([{ status: "Running" }]);
  expect(failing(world)).toBe(true);
});

test("a job is overdue from its due time, and never while suspended or not ready", async () => {
  const world = soloWorld(HOURLY);
  world.add({ ...HOURLY, suspend: true }, undefined, "suspended");
  world.add({ ...HOURLY, handler: "./absent.js" }, undefined, "broken");
  await world.pass("1m");
  world.scheduler.kill();
  await world.pass("69m");
  expect(world.store.list().map((job) => healthOf(job, world.clock.now()).overdueMs)).toEqual([600_000, 0, 0]);
});

test.for([
  ["create", "Claimed", 20 * 60],
  ["unsuspend", "Queued", 5 * 60],
])("a scheduler that dies before it can %s a Job leaves its run %s and overdue", async ([method, status, seconds]) => {
  const world = createWorld();
  world.add({ ...HOURLY, mode: "Job" });
  const scheduler = world.startSolo({
    intercept: (name, call) => (name === `kubeJobs.${method}` ? scheduler.kill() : call()),
  });
  await world.pass("80m");
  expect(world.status().lastRun.status).toBe(status);
  expect(overdue(world)).toBe(seconds);
});

test.for([
  ["defers for ever", ({ defer }) => defer("50m")],
  ["only falls further behind", takes("10h")],
])("a catchUp: All job that %s is overdue once an occurrence has waited a day", async ([, handler]) => {
  const world = soloWorld({ ...HOURLY, catchUp: "All", timeout: "11h" }, handler);
  await world.pass("1d");
  expect(overdue(world)).toBe(0);
  await world.pass("5h");
  expect(overdue(world)).toBeGreaterThanOrEqual(3600);
});

test.for([
  [{ interval: "1s" }, "30s", false],
  [{ interval: "1s" }, "90s", true],
  [{ interval: "1m", startingDeadline: "5s" }, "70s", true],
  [{ interval: "1h", catchUp: "None" }, "62m", true],
])("%j after %s of downtime has a miss worth an alert: %s", async ([spec, downtime, expected]) => {
  const world = createWorld();
  world.add(spec);
  await world.pass(downtime);
  world.startSolo();
  await world.pass(0);
  expect(world.runs()).toContainEqual(expect.objectContaining({ status: "Missed" }));
  expect(lastMissedAt(world.runs())).toBe(expected ? world.clock.now() : undefined);
});

/** What the metric, the list command and the page each say. */
async function verdicts(world) {
  const [job, now] = [world.store.get("job"), world.clock.now()];
  const showing = {
    find: () => undefined,
    query: new URLSearchParams(),
    setting: { now },
    viewer: { may: async () => true },
  };
  const [row] = (await overview([job], showing)).rows;
  return { metric: failing(world), command: summarise(job, now).health, page: row.health };
}

test("the replay of an older run leaves the newest failure standing, for the metric, the commands and the page", async () => {
  const world = soloWorld(HOURLY, () => world.calls.length === 2 && fail());
  await world.pass("2h");
  await world.request({ action: "Replay", runId: "job-20270104t160000" });
  expect(world.status().lastRun.status).toBe("Succeeded");
  expect(await verdicts(world)).toEqual({ metric: true, command: "failing", page: "failing" });
});

test("cancelling a retry keeps its error, and neither hides the failure before it nor calls the job healthy", async () => {
  const world = soloWorld({ cron: "@hourly", retry: { maxAttempts: 2, backoff: "10m" } }, fail);
  await world.pass("61m");
  expect(await verdicts(world)).toEqual({ metric: false, command: "retrying", page: "retrying" });
  await world.request({ action: "Cancel" });
  expect(world.status().error).toBe("Cancelled on request. Before that: Error: boom");
  expect(await verdicts(world)).toEqual({ metric: false, command: "cancelled", page: "cancelled" });
  await world.pass("2h");
  await world.request({ action: "Cancel" });
  expect(await verdicts(world)).toEqual({ metric: true, command: "failing", page: "failing" });
});
