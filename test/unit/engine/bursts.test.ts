// Many in-process jobs that are due together, and are reserved ahead.
import { describe, expect, it } from "vitest";
import { asShown, givenBack } from "../../../src/engine/bursts/reservation.js";
import { counted, createWorld, fail, takes } from "../../support/world.js";

const COUNT = 200;
const lateness = ({ at, for: occurrence }) => Date.parse(at) - Date.parse(occurrence);

/** Jobs that are due at 15:02, and two replicas, ten seconds before that. A write takes 25 ms. */
async function nearlyDue(spec = {}, handler?, { refusesJournal = () => false } = {}) {
  const world = createWorld();
  const names = world.addMany("burst", COUNT, { cron: "2 15 * * *", ...spec }, handler);
  const limited = world.limitWrites(40);
  const intercept = async (method, call) => {
    if (!method.startsWith("journal")) return limited(method, call);
    await new Promise((resolve) => world.clock.after(25, resolve));
    if (refusesJournal()) throw new Error("forbidden");
    return call();
  };
  const heard = [];
  const durableListeners = [{ name: "onRun", hear: async ({ run }) => void heard.push(run) }];
  const start = (more = {}) => world.startReplica({ intercept, hasJournal: true, ...more });
  const leader = start(spec.args?.isHeard && { durableListeners });
  await world.pass(1);
  start();
  await world.pass(109);
  const statuses = () => new Set(names.map((name) => world.status(name).lastRun?.status));
  return { world, names, leader, statuses, heard };
}

async function untilCalls(world, count) {
  while (world.calls.length < count) await world.clock.advance(5, () => new Promise(setImmediate));
}

it("all start at once, none early, for two writes a run and one probe", async () => {
  const { world, leader, statuses } = await nearlyDue();
  expect(statuses()).toEqual(new Set(["Queued"]));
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

it("to people, a job that is only reserved still shows its last run", async () => {
  const { world } = await nearlyDue({ cron: "* * * * *" }, fail);
  const reserved = world.store.list().filter(({ status }) => status.attempt?.reservation);
  expect(reserved.length).toBeGreaterThan(0);
  for (const job of reserved) {
    expect(asShown(job, world.clock.now()).status).toMatchObject({ attempt: undefined, lastRun: { status: "Failed" } });
  }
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
  await world.clock.advance(9999, () => new Promise(setImmediate));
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
  const SPEC = { concurrency: { limit: 20 }, retry: { maxAttempts: 1 } };

  it("by SIGTERM costs no attempt, and repeats nothing", async () => {
    const { world, leader, statuses } = await nearlyDue(SPEC);
    await untilCalls(world, calls);
    void leader.engine.stop(25_000).then(leader.kill);
    await world.pass("2m");
    expect(world.calls).toHaveLength(COUNT);
    expect(statuses()).toEqual(new Set(["Succeeded"]));
  });

  it("by kill -9 interrupts no more than the group's limit", async () => {
    const { world, names, leader } = await nearlyDue(SPEC);
    await untilCalls(world, calls);
    leader.kill();
    await world.pass("3m");
    expect(new Set(world.calls.map(({ job }) => job)).size).toBe(world.calls.length);
    const others = names.map((name) => world.status(name).lastRun).filter(({ status }) => status !== "Succeeded");
    expect(others).toMatchObject(Array(calls && 20).fill({ status: "Failed", reason: "Interrupted" }));
    // The write that admits those was on its way, as a claim might have been.
    expect(world.calls).toHaveLength(COUNT - others.length);
  });
});

it("a crash with a lost journal loses no run", async () => {
  const { world, leader, statuses } = await nearlyDue();
  await untilCalls(world, COUNT / 2);
  leader.kill();
  world.journal.stored = undefined;
  await world.pass("5m");
  expect(new Set(world.calls.map(({ job }) => job)).size).toBe(COUNT);
  expect(statuses()).toEqual(new Set(["Succeeded"]));
});

it.each([
  ["from the start", true],
  ["from the due time on", false],
])("a journal that is refused %s leaves the jobs to start one by one", async (_, isRefusedAtOnce) => {
  let isRefused = isRefusedAtOnce;
  const { world, statuses } = await nearlyDue({ retry: { maxAttempts: 1 } }, undefined, {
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
  // Four a second, for the 20 s in which the burst admits.
  expect(refusals).toBeLessThanOrEqual(80);
});

it("the journal keeps no page of a burst that is over", async () => {
  const { world } = await nearlyDue({ cron: "* * * * *" });
  await world.pass("4m");
  expect(world.calls).toHaveLength(5 * COUNT);
  expect(Object.keys(world.journal.stored.pages).length).toBeLessThanOrEqual(2);
});

it("a lone job is not reserved", async () => {
  const world = createWorld();
  world.add({ interval: 10 });
  world.startReplica({ hasJournal: true });
  await world.pass("1m");
  expect([world.calls.length, world.journal.writes]).toEqual([6, 0]);
});

it("a suspension that the first release has seen outlasts giving the reservation back", async () => {
  const { world } = await nearlyDue();
  const { status, ...job } = world.store.get("burst-0");
  const seen = { ...job, status: { ...status, cursor: { ...status.cursor, paused: "Suspended" } } };
  expect(givenBack(seen).cursor).toMatchObject({ through: "2027-01-04T15:00:00Z", paused: "Suspended" });
});
