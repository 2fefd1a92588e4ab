// Status lags behind a burst. That must cost nothing of what is recorded, delivered, shown or kept apart.
import { describe, expect, it } from "vitest";
import { healthOf } from "../../../src/api/health.js";
import { Random } from "../../simulation/random.js";
import { nearlyDue, passMs, untilCalls } from "../../support/bursts.js";
import { takes } from "../../support/world.js";

const HEARD = { args: { isHeard: true } };
const succeeded = (heard) => heard.filter(({ status }) => status === "Succeeded");
const reportsDone = ({ progress }) => progress("done");

/** As the kubelet stops a Pod of the chart. Gives a way to ask, later, how many seconds the replica took to exit. */
function terminate(world, replica) {
  const askedAt = world.clock.now();
  world.clock.after(30_000, replica.kill);
  void replica.engine.stop(25_000).then(replica.kill);
  return () => (replica.diedAt - askedAt) / 1000;
}

describe("when the leader goes with outcomes that only the journal has", () => {
  async function recordsAfter(end) {
    const handler = async ({ progress, skip, jobName }, sleep) => {
      await sleep(2);
      return jobName.endsWith("7") ? skip("holiday") : progress("done");
    };
    const { world, names, leader, heard } = await nearlyDue(HEARD, handler, { count: 300 });
    await passMs(world, 16_500);
    expect(names.filter((name) => !world.status(name).lastRun?.finishedAt).length).toBeGreaterThan(100);
    end(world, leader);
    await world.pass("2m");
    expect(world.calls).toHaveLength(300);
    return world.calls.map(({ job, at, context }) => {
      const { lastRun } = world.status(job);
      expect(lastRun.status).toBe(job.endsWith("7") ? "Skipped" : "Succeeded");
      const errorsOf = ({ startedAt, finishedAt, durationMs }) => [
        Date.parse(startedAt) - Date.parse(at),
        Date.parse(finishedAt) - Date.parse(at) - 2000,
        durationMs - 2000,
      ];
      const delivered = heard.find(({ id }) => id === context.runId);
      expect([errorsOf(delivered), delivered.summary]).toEqual([[0, 0, 0], expect.any(String)]);
      return { errors: errorsOf(lastRun), summary: lastRun.summary };
    });
  }

  it("a deploy costs nothing of the record", async () => {
    const records = await recordsAfter(terminate);
    expect(records).toEqual(Array(300).fill({ errors: [0, 0, 0], summary: expect.any(String) }));
  });

  it("a crash costs status some summaries, and its times are true or left out", async () => {
    const records = await recordsAfter((_world, leader) => leader.kill());
    expect(records.filter(({ errors }) => errors.some((errorMs) => Math.abs(errorMs) > 250))).toEqual([]);
    expect(records.filter(({ errors: [, endErrorMs] }) => Number.isNaN(endErrorMs))).toEqual([]);
    expect(records.filter(({ summary }) => !summary)).not.toEqual([]);
  });
});

it.each([
  { count: 600, seconds: 6 },
  { count: 1500, seconds: 2 },
  { count: 1500, seconds: 0.2 },
])("SIGTERM $seconds s into a burst of $count leaves each run delivered and logged, whole and once", async (deploy) => {
  const { count, seconds } = deploy;
  const { world, leader, heard, statuses } = await nearlyDue(HEARD, reportsDone, { count });
  await passMs(world, 10_000 + seconds * 1000);
  const secondsTaken = terminate(world, leader);
  await world.pass("3m");
  expect(secondsTaken()).toBeLessThan(28);
  expect([world.calls.length, statuses()]).toEqual([count, new Set(["Succeeded"])]);
  const whole = Array(count).fill({ summary: "done", durationMs: 0, startedAt: expect.any(String) });
  expect(succeeded(heard)).toMatchObject(whole);
  expect(world.logged("run ended").map(({ run }) => run)).toMatchObject(whole);
});

it("runs that a listener could not take before the deploy reach it from the next leader", async () => {
  const durableListeners = [{ name: "onRun", deliver: () => Promise.reject(new Error("down")) }];
  const { world, leader, heard } = await nearlyDue(HEARD, reportsDone, { count: 1500, durableListeners });
  await world.pass(12);
  terminate(world, leader);
  await world.pass("4m");
  expect(new Set(succeeded(heard).map(({ id }) => id)).size).toBe(1500);
});

it("a deploy stores first the runs that a listener could not take, so that they stay whole", async () => {
  const refused = new Set(["burst-1400", "burst-1499"]);
  const deliver = async ({ job }) => expect(refused).not.toContain(job.metadata.name);
  const { world, leader, heard } = await nearlyDue(HEARD, reportsDone, {
    count: 1500,
    durableListeners: [{ name: "onRun", deliver }],
  });
  await world.pass(12);
  terminate(world, leader);
  await world.pass("3m");
  const late = succeeded(heard).filter(({ id }) => refused.has(id.replace(/-\d+t\d+$/, "")));
  expect(late).toMatchObject([{ summary: "done" }, { summary: "done" }]);
});

it("an occurrence that a run of a burst overlaps is delivered once, and only when status has it", async () => {
  const { world, heard } = await nearlyDue({ ...HEARD, cron: "5,6 15 * * *" }, takes(61), {
    count: 100,
    perSecond: 10,
  });
  await world.pass("3m");
  const skips = heard.filter(({ reason }) => reason === "Overlap");
  expect([succeeded(heard).length, skips.length]).toEqual([100, 100]);
});

describe.each([
  ["a standby", false],
  ["no standby", true],
])("jobs that are deleted just after they ran, with %s", (_, isAlone) => {
  it.each(["before", "after"])("are all delivered if the leader crashes %s that", async (when) => {
    const options = { count: 60, perSecond: 10 };
    const { world, names, leader, standby, start, heard } = await nearlyDue(HEARD, undefined, options);
    if (isAlone) standby.kill();
    await untilCalls(world, 60);
    await passMs(world, 100);
    if (when === "before") leader.kill();
    for (const name of names) world.store.delete(name);
    await passMs(world, 5);
    leader.kill();
    start();
    await world.pass("2m");
    expect(new Set(succeeded(heard).map(({ id }) => id)).size).toBe(60);
  });
});

it.each([
  ["a reservation", undefined, 100],
  ["a running attempt", takes(8), 8100],
])(
  "a standby delivers from the journal the run of a job that was deleted with %s in status",
  async (_, handler, ms) => {
    const durableListeners = [{ name: "onRun", deliver: () => new Promise(() => {}) }];
    const options = { count: 60, perSecond: 10, durableListeners };
    const { world, names, leader, heard } = await nearlyDue(HEARD, handler, options);
    await untilCalls(world, 60);
    await passMs(world, ms);
    leader.kill();
    for (const name of names) world.store.delete(name);
    await world.pass("2m");
    expect(new Set(succeeded(heard).map(({ id }) => id)).size).toBe(60);
  },
);

describe("a job that is deleted and created again", () => {
  async function recreate(afterMs) {
    const burst = await nearlyDue({}, takes(20), { count: 60 });
    const { world, leader } = burst;
    await passMs(world, afterMs);
    world.store.delete("burst-0");
    world.add({ interval: 5 }, undefined, "burst-0");
    await passMs(world, 200);
    terminate(world, leader);
    await world.pass("1m");
    return world.calls
      .filter(({ job }) => job === "burst-0")
      .map(({ at }) => Date.parse(at) - Date.parse("2027-01-04T15:05Z"));
  }

  it("waits under the next leader for its predecessor's run, which status never showed", async () => {
    const [oldStartMs, newStartMs] = await recreate(10_300);
    expect(newStartMs).toBeGreaterThanOrEqual(oldStartMs + 20_000);
    expect(newStartMs).toBeLessThan(25_000);
  });

  it("does not wait for a reservation that never started", async () => {
    const [startMs] = await recreate(8000);
    // Its first interval is over 3 s after the burst's time, and its claim takes one write.
    expect(startMs).toBe(3025);
  });
});

it("a suspension that comes with a deploy does not stop a run that has started", async () => {
  const { world, leader } = await nearlyDue({}, takes(10), { count: 100, perSecond: 10 });
  await untilCalls(world, 100);
  world.edit({ suspend: true }, "burst-90");
  terminate(world, leader);
  await world.pass("1m");
  expect(world.status("burst-90").lastRun).toMatchObject({ status: "Succeeded", attempts: 1, durationMs: 10_000 });
});

it("a run that is admitted but never starts is not retried past a suspension from before its time", async () => {
  let lagMs = 0;
  const { world, leader } = await nearlyDue({}, undefined, { count: 60, watchLagMs: () => lagMs });
  lagMs = 60_000;
  world.edit({ suspend: true }, "burst-0");
  await passMs(world, 10_200);
  leader.kill();
  await world.pass("2m");
  expect(world.calls.map(({ job }) => job)).not.toContain("burst-0");
  expect(world.calls).toHaveLength(59);
});

describe("followers", () => {
  it("of jobs that are due together keep their deadlines", async () => {
    const prepare = (world) => {
      world.handlers["./load.js"] = () => {};
      for (let index = 0; index < 200; index++)
        world.add(
          { after: `burst-${index}`, startingDeadline: "10s", handler: "./load.js" },
          undefined,
          `load-${index}`,
        );
    };
    const { world, reserved } = await nearlyDue({}, undefined, { prepare });
    expect(reserved()).toBe(0);
    await world.pass("2m");
    expect(world.callsOf("load")).toHaveLength(200);
  });

  it("that are created after the reservation end it, and follow that run", async () => {
    const { world, reserved } = await nearlyDue();
    world.add({ after: "burst-7" }, undefined, "load");
    await world.pass(2);
    expect([reserved(), world.status("burst-7").reservation]).toEqual([199, undefined]);
    await world.pass("1m");
    expect(world.callsOf("load")).toHaveLength(1);
  });

  it("that are created after a run has ended do not follow it, although status lacks it", async () => {
    const { world } = await nearlyDue();
    await world.pass(11);
    expect([world.calls.length, world.status("burst-199").lastRun]).toEqual([200, undefined]);
    world.add({ after: "burst-199" }, undefined, "load");
    await world.pass("1m");
    expect([world.callsOf("load"), world.status("burst-199").lastRun.status]).toEqual([[], "Succeeded"]);
  });
});

it.each([
  ["an instant handler", { count: 2500, perSecond: 40 }, {}, undefined],
  ["a short timeout", { count: 900, perSecond: 8 }, { timeout: 5 }, takes(2)],
])("a run that has started is never overdue, with %s", async (_, options, spec, handler) => {
  const { world, statuses } = await nearlyDue(spec, handler, options);
  const isOverdue = ({ job }) => healthOf(world.store.get(job), world.clock.now()).state === "overdue";
  await world.pass(71);
  expect(statuses()).toContain(undefined);
  for (let look = 0; look < 10; look++) {
    expect(world.calls.filter(isOverdue).map(({ job }) => job)).toEqual([]);
    await world.pass(10);
  }
  expect(world.calls).toHaveLength(options.count);
});

it.each([
  ["just before, in the same group", -2000, () => "own"],
  ["just after, in many groups", 2000, (index) => `other-${index}`],
])("a run that has started is never overdue, although a larger burst is due %s", async (_, offsetMs, groupOf) => {
  const prepare = (world) => {
    const at = new Date(world.clock.now() + 300_000 + offsetMs).toISOString();
    for (let index = 0; index < 35; index++)
      world.addMany(`larger-${index}`, 20, { at, concurrency: { group: groupOf(index) } });
  };
  const spec = { concurrency: { group: "own" } };
  const { world, names, statuses, reserved } = await nearlyDue(spec, undefined, { count: 300, perSecond: 8, prepare });
  const isOverdue = (job) => healthOf(job, world.clock.now()).state === "overdue";
  expect(reserved()).toBe(names.length);
  for (let look = 0; look < 30; look++) {
    await world.pass(5);
    expect(world.store.list().filter(isOverdue)).toHaveLength(0);
  }
  expect(statuses()).toEqual(new Set(["Succeeded"]));
});

it("handlers of varied length cost the journal fewer bytes than status, in small writes", async () => {
  const random = new Random(1);
  const handler = () => new Promise((resolve) => world.clock.after(random.between(500, 5000), resolve));
  const { world, bytes, statuses } = await nearlyDue({}, handler, { count: 300 });
  const sum = (sizes) => sizes.reduce((total, size) => total + size);
  bytes["store.writeStatus"].length = 0;
  await world.pass("1m");
  expect(statuses()).toEqual(new Set(["Succeeded"]));
  expect(bytes["journal.write"].length).toBeGreaterThan(100);
  expect(Math.max(...bytes["journal.write"])).toBeLessThan(1000);
  expect(sum(bytes["journal.write"])).toBeLessThan(sum(bytes["store.writeStatus"]) / 2);
});
