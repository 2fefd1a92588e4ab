// Many in-process jobs that are due together, and are reserved ahead.
import { describe, expect, it } from "vitest";
import { healthOf } from "../../../src/api/health.js";
import { Metrics } from "../../../src/manager/metrics/metrics.js";
import { summarise } from "../../../src/client/job-state.js";
import { COUNT, lateness, nearlyDue, passMs, untilCalls } from "../../support/bursts.js";
import { counted, createWorld, fail, takes } from "../../support/world.js";

it("all start at once, none early, for two writes a run and one probe", async () => {
  const { world, leader, statuses, reserved } = await nearlyDue();
  expect([reserved(), statuses()]).toEqual([COUNT, new Set([undefined])]);
  expect(world.calls).toEqual([]);
  await world.pass(30);
  expect(world.calls).toHaveLength(COUNT);
  expect(Math.min(...world.calls.map(lateness))).toBeGreaterThanOrEqual(0);
  expect(Math.max(...world.calls.map(lateness))).toBeLessThan(100);
  expect(statuses()).toEqual(new Set(["Succeeded"]));
  // The first write of each job is the one that takes it on.
  expect(leader.writes).toBe(3 * COUNT + 1);
});

it("status shows when each really ran, however much later it is written", async () => {
  const { world } = await nearlyDue();
  await world.pass(30);
  for (const { job, at } of world.calls) {
    expect(world.status(job)).toMatchObject({
      lastRun: { startedAt: at, finishedAt: at, attempts: 1, catchUp: false },
    });
    expect(world.status(job).attempt).toBeUndefined();
  }
});

it("each ended run is heard once", async () => {
  const { world, heard } = await nearlyDue({ args: { isHeard: true } });
  await world.pass(60);
  expect(heard.filter(({ status }) => status === "Succeeded")).toHaveLength(COUNT);
});

it("a job shows its last run until its time, and is then due until status has the new one", async () => {
  const { world, names, reserved } = await nearlyDue({ cron: "* * * * *" });
  const shown = () => names.map((name) => summarise(world.store.get(name), world.clock.now()));
  const lastRun = { status: "Succeeded", scheduledAt: "2027-01-04T15:04:00Z" };
  expect(reserved()).toBe(COUNT);
  expect(shown()).toMatchObject(Array(COUNT).fill({ lastRun, due: undefined, nextRunAt: "2027-01-04T15:05:00Z" }));
  await world.pass(12);
  const [due, recorded] = [true, undefined].map((wanted) => shown().filter(({ due }) => due === wanted));
  expect(new Set(due.map(({ lastRun }) => lastRun.scheduledAt))).toEqual(new Set([lastRun.scheduledAt]));
  expect(new Set(recorded.map(({ lastRun }) => lastRun.scheduledAt))).toEqual(new Set(["2027-01-04T15:05:00Z"]));
});

it("a reservation that nobody takes up is overdue after a minute, and the time to record its burst", async () => {
  const { world, leader, standby, reserved } = await nearlyDue();
  const state = () => healthOf(world.store.get("burst-0"), world.clock.now()).state;
  for (const replica of [leader, standby]) replica.kill();
  await world.pass(10 + 60 + COUNT * 0.15);
  expect(state()).toBe("new");
  await world.pass(1);
  expect([reserved(), state()]).toEqual([COUNT, "overdue"]);
});

it("a job with one attempt is not reserved", async () => {
  const { world, reserved } = await nearlyDue({ retry: { maxAttempts: 1 } });
  expect([reserved(), world.journal.writes]).toEqual([0, 0]);
  await world.pass(30);
  expect(world.calls).toHaveLength(COUNT);
});

it.each([
  ["takes 2 s", takes(2), 18_500, { status: "Succeeded", durationMs: 2000 }],
  ["takes 5 s", takes(5), 45_500, { status: "Succeeded", durationMs: 5000 }],
  ["reports progress", ({ progress }) => progress("done"), 1000, { status: "Succeeded", summary: "done" }],
  ["skips", ({ skip }) => skip("holiday"), 1000, { status: "Skipped", summary: "holiday" }],
])("of 1,000 whose handler %s, only the group's limit holds the last back", async (_, handler, withinMs, lastRun) => {
  const counting = counted(handler);
  const { world, names } = await nearlyDue({}, counting, { count: 1000 });
  await world.pass("2m");
  expect([world.calls.length, counting.most]).toEqual([1000, expect.toSatisfy((most) => most <= 100)]);
  expect(Math.max(...world.calls.map(lateness))).toBeLessThan(withinMs);
  expect(names.map((name) => world.status(name).lastRun)).toMatchObject(Array(1000).fill(lastRun));
});

it("a job that waits long for its group says so, and stays reserved", async () => {
  const { world } = await nearlyDue({ concurrency: { limit: 20 } }, takes(8));
  await world.pass(48);
  expect(world.status("burst-199").reservation).toBeDefined();
  expect(world.condition("Ready", "burst-199").reason).toBe("Waiting");
});

it("a 1 s job of another group loses no tick beside a burst of 2,000", async () => {
  const prepare = (world) => world.add({ interval: 1, suspend: true }, undefined, "tick");
  const { world, reserved } = await nearlyDue({}, undefined, { count: 2000, prepare });
  expect(reserved()).toBe(2000);
  world.edit({ suspend: false }, "tick");
  await world.pass(60);
  expect(world.callsOf("burst")).toHaveLength(2000);
  expect(
    world
      .callsOf("tick")
      .map(lateness)
      .filter((ms) => ms < 250),
  ).toHaveLength(59);
});

it("a change wins, however far the watch lags", async () => {
  let lagMs = 0;
  const { world, names } = await nearlyDue({ concurrency: { limit: 2 } }, takes(2), {
    count: 60,
    watchLagMs: () => lagMs,
  });
  await untilCalls(world, 1);
  lagMs = 10_000;
  const changes = [
    (name) => world.edit({ suspend: true }, name),
    (name) => world.store.delete(name),
    (name) => world.edit({ args: { isNew: true } }, name),
  ];
  const changed = names.slice(2, 38);
  changed.forEach((name, index) => changes[index % 3](name));
  await world.pass("3m");
  const calls = world.calls.filter(({ job }) => changed.includes(job));
  expect(calls.map(({ context }) => context.args)).toEqual(Array(12).fill({ isNew: true }));
  expect(world.calls).toHaveLength(60 - 24);
});

it("after a crash under many runs, fewer go at once in the next bursts too", async () => {
  const going = new Map();
  let crashes = 0;
  const world = createWorld();
  const replicas = new Map();
  const start = () => {
    const replica = world.startReplica({ intercept, hasJournal: true });
    replicas.set(replica.name, replica);
  };
  const intercept = world.limitWrites(40);
  world.addMany("burst", COUNT, { cron: "*/3 * * * *" }, async ({ jobName }, sleep) => {
    const { on } = world.calls.findLast(({ job }) => job === jobName);
    going.set(on, (going.get(on) ?? 0) + 1);
    if (going.get(on) === 81) {
      crashes++;
      replicas.get(on).kill();
      start();
    }
    await sleep(1);
    going.set(on, going.get(on) - 1);
  });
  start();
  await world.pass("8m50s");
  expect(world.store.list().filter(({ status }) => status.reservation)).toHaveLength(COUNT);
  await world.pass("1m");
  expect(crashes).toBe(1);
  expect(world.store.list().filter(({ status }) => status.lastSuccess.scheduledAt.includes("15:09"))).toHaveLength(
    COUNT,
  );
});

it.each([
  ["reserved", {}],
  ["not reserved", { retry: { maxAttempts: 1 } }],
  ["in a slow line", { retry: { maxAttempts: 1 }, concurrency: { limit: 5 } }],
])("a deploy a minute after the due time makes no catchUp: None job too late that is %s", async (_, spec) => {
  const handler = () => new Promise((resolve) => world.clock.after(1500, resolve));
  const options = { count: 500, perSecond: 10 };
  const { world, leader, statuses } = await nearlyDue({ catchUp: "None", ...spec }, handler, options);
  await world.pass(73);
  void leader.engine.stop(25_000).then(leader.kill);
  await world.pass("8m");
  expect([world.calls.length, statuses()]).toEqual([500, new Set(["Succeeded"])]);
});

it("a run that ends with a checkpoint keeps it through a crash, or is repeated", async () => {
  const { world, names, leader } = await nearlyDue({}, ({ checkpoint }) => checkpoint("last"));
  await untilCalls(world, 150);
  leader.kill();
  await world.pass("2m");
  expect(new Set(names.map((name) => world.status(name).lastSuccess.checkpoint))).toEqual(new Set(['"last"']));
  expect(world.calls.length).toBeLessThanOrEqual(COUNT + 100);
});

it("the group's limit holds, and a run that takes a while shows as Running", async () => {
  const handler = counted(takes(8));
  const { world, statuses } = await nearlyDue({ concurrency: { limit: 20 } }, handler);
  await world.pass(14);
  expect(world.calls.map(({ job }) => world.status(job).lastRun.status)).toEqual(Array(20).fill("Running"));
  await world.pass("3m");
  expect([handler.most, world.calls.length]).toEqual([20, COUNT]);
  expect(statuses()).toEqual(new Set(["Succeeded"]));
});

it("a failure keeps its error, and is retried", async () => {
  const { world, statuses } = await nearlyDue(
    {},
    ({ jobName, attempt }) => jobName === "burst-7" && attempt === 1 && fail(),
  );
  await world.pass(12);
  expect(world.status("burst-7").lastRun).toMatchObject({ status: "Retrying", error: "Error: boom" });
  await world.pass(60);
  expect(world.calls).toHaveLength(COUNT + 1);
  expect(statuses()).toEqual(new Set(["Succeeded"]));
});

it("a suspension, a deletion and an edit that are stored just before the due time all win", async () => {
  const { world } = await nearlyDue();
  await passMs(world, 9999);
  world.edit({ suspend: true }, "burst-0");
  world.store.delete("burst-1");
  world.edit({ cron: "30 15 * * *" }, "burst-2");
  await world.pass(60);
  expect(world.calls).toHaveLength(COUNT - 3);
  expect(world.calls.filter(({ job }) => ["burst-0", "burst-1", "burst-2"].includes(job))).toEqual([]);
});

it("a trigger does not wait for a reservation's time, and a cancel does not take the coming run away", async () => {
  const { world } = await nearlyDue();
  await world.request({ action: "Trigger" }, "burst-0");
  await world.request({ action: "Cancel" }, "burst-1");
  await world.pass(1);
  expect(world.calls).toMatchObject([{ job: "burst-0", trigger: "Manual" }]);
  await world.pass(30);
  expect(world.calls.filter(({ trigger }) => trigger === "Schedule")).toHaveLength(COUNT);
});

describe.each([
  ["before the due time", 0],
  ["in the middle", COUNT / 2],
])("a leader that goes %s", (_, calls) => {
  const SPEC = { concurrency: { limit: 20 } };

  it("by SIGTERM costs no attempt, and repeats nothing", async () => {
    const { world, leader, statuses } = await nearlyDue(SPEC);
    await untilCalls(world, calls);
    void leader.engine.stop(25_000).then(leader.kill);
    await world.pass("2m");
    expect(world.calls.map(({ attempt }) => attempt)).toEqual(Array(COUNT).fill(1));
    expect(statuses()).toEqual(new Set(["Succeeded"]));
  });

  it("by kill -9 repeats no more than the group's limit", async () => {
    const { world, leader, statuses } = await nearlyDue(SPEC);
    await untilCalls(world, calls);
    leader.kill();
    await world.pass("3m");
    expect(new Set(world.calls.map(({ job }) => job)).size).toBe(COUNT);
    expect(world.logged("run retrying").length).toBeLessThanOrEqual(calls && 20);
    expect(world.calls.length).toBeLessThanOrEqual(COUNT + (calls && 20));
    expect(statuses()).toEqual(new Set(["Succeeded"]));
  });
});

it("a crash with a lost journal loses no run, invents no time, and passes no suspension", async () => {
  const { world, leader, standby, start, statuses } = await nearlyDue();
  await untilCalls(world, COUNT / 2);
  for (const replica of [leader, standby]) replica.kill();
  start({ listeners: [new Metrics().recorded] });
  world.journal.stored = undefined;
  world.edit({ suspend: true }, "burst-199");
  await world.pass("5m");
  expect(new Set(world.calls.map(({ job }) => job)).size).toBe(COUNT - 1);
  expect(statuses()).toEqual(new Set(["Succeeded", "Cancelled"]));
  expect(world.logged("a listener failed")).toEqual([]);
  const interrupted = world.logged("run retrying").map(({ run }) => [run.startedAt, run.durationMs, run.error]);
  expect(interrupted).toEqual(
    Array(COUNT - 1).fill([undefined, undefined, expect.stringContaining("does not say whether")]),
  );
});

it("reservations whose journal is lost still run if the next leader's clock is ahead for a moment", async () => {
  const { world, leader, standby, start, statuses } = await nearlyDue();
  await world.pass(1);
  for (const replica of [leader, standby]) replica.kill();
  world.journal.stored = undefined;
  const next = start();
  while (!next.engine.isLeading) await passMs(world, 100);
  await passMs(world, 200);
  next.skew(600_000);
  await passMs(world, 500);
  next.skew(0);
  expect(world.clock.now()).toBeLessThan(Date.parse("2027-01-04T15:05:00Z"));
  await world.pass("2m");
  expect([world.calls.length, statuses()]).toEqual([COUNT, new Set(["Succeeded"])]);
});

it.each([
  ["from the start", true],
  ["from the due time on", false],
])("a journal that is refused %s leaves the jobs to start one by one", async (_, isRefusedAtOnce) => {
  let isRefused = isRefusedAtOnce;
  const { world, statuses } = await nearlyDue({}, undefined, {
    refusesJournal: () => isRefused,
  });
  isRefused = true;
  await world.pass("2m");
  expect(world.calls).toHaveLength(COUNT);
  expect(statuses()).toEqual(new Set(["Succeeded"]));
  expect(world.logs.some(({ msg }) => msg.includes("the journal"))).toBe(true);
});

it("a journal that fails in mid-burst is not hammered, even with nothing new to say", async () => {
  let refusals;
  const refusesJournal = () => refusals !== undefined && ++refusals > 0;
  const { world, names, statuses } = await nearlyDue({}, undefined, { refusesJournal });
  await untilCalls(world, COUNT);
  refusals = 0;
  for (const name of names) world.edit({ timeout: "2h" }, name);
  await world.pass(30);
  expect(statuses()).toEqual(new Set(["Succeeded"]));
  expect(refusals).toBeGreaterThan(0);
  expect(refusals).toBeLessThanOrEqual(3);
});

it("the journal keeps no page of a burst that is over", async () => {
  const { world } = await nearlyDue({ cron: "* * * * *" });
  await world.pass("4m");
  expect(world.calls).toHaveLength(8 * COUNT);
  expect(Object.keys(world.journal.stored.pages).length).toBeLessThanOrEqual(2);
});

it("a lone job is not reserved", async () => {
  const world = createWorld();
  world.add({ interval: 10 });
  world.startReplica({ hasJournal: true });
  await world.pass("1m");
  expect([world.calls.length, world.journal.writes]).toEqual([6, 0]);
});
