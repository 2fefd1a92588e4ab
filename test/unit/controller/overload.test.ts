// More work than the API server, the process or the app's database can take at once.
import { describe, expect, it } from "vitest";
import { DEFINED_IN_CODE_LABEL } from "../../../src/api/names.js";
import { toManifest } from "../../../src/api/scheduled-job.js";
import { counted, createWorld, takes } from "../../support/world.js";

const AT_FOUR = { cron: "0 16 * * *" };
const lateness = ({ at, for: occurrence }) => Date.parse(at) - Date.parse(occurrence);
const statuses = (world, names) => new Set(names.map((name) => world.status(name).lastRun?.status));

/** Lets a scheduler see the jobs, which is a write for each, and stops ten seconds short of four o'clock. */
async function untilNearlyDue(world) {
  const scheduler = world.startSolo();
  await world.pass("59m50s");
  scheduler.kill();
}

describe("2,000 instant jobs that are due together, at 40 writes a second", () => {
  async function burst(spec = {}, prepare = () => {}) {
    const world = createWorld();
    const names = world.addMany("burst", 2000, { ...AT_FOUR, ...spec });
    prepare(world);
    await untilNearlyDue(world);
    const intercept = world.limitWrites(40);
    const leader = world.startReplica({ intercept });
    await world.pass(1);
    world.startReplica({ intercept });
    while (world.callsOf("burst").length < 1500) await world.pass(1);
    return { world, names, leader };
  }

  it.each([3, 1])("repeat nothing after SIGTERM, with maxAttempts %i", async (maxAttempts) => {
    const { world, names, leader } = await burst({ retry: { maxAttempts } });
    void leader.engine.stop(0).then(leader.kill);
    await world.pass("2m");
    expect(world.calls).toHaveLength(2000);
    expect(statuses(world, names)).toEqual(new Set(["Succeeded"]));
  });

  it("repeat no more than the group's limit after kill -9", async () => {
    const { world, names, leader } = await burst({ concurrency: { limit: 20 } });
    leader.kill();
    await world.pass("3m");
    expect(world.calls.length - 2000).toBeLessThanOrEqual(20);
    expect(statuses(world, names)).toEqual(new Set(["Succeeded"]));
  });

  it("hold up neither a cancel, in their own group, nor another group's job, and cost two writes a run", async () => {
    const saidItWaits = new Set();
    const { world, leader } = await burst({}, (world) => {
      const changed = ({ metadata, status }) => status.waitingSince && saidItWaits.add(metadata.name);
      world.store.watch({ replaced() {}, changed });
      world.handlers["./burst.js"] = (context, sleep) => context.jobName === "burst-0" && takes("30m")(context, sleep);
      world.add({ interval: 1, suspend: true }, undefined, "tick");
    });
    const waits = saidItWaits.size;
    expect(leader.writes - waits).toBeLessThanOrEqual(2 * world.calls.length + 8);
    // To say that a job waits gives way at first, and then gets a share.
    expect(waits).toSatisfy((count) => count > 0 && count < leader.writes / 4);
    world.edit({ suspend: false }, "tick");
    await world.request({ action: "Cancel" }, "burst-0");
    await world.pass(1);
    expect(world.status("burst-0").lastRun.status).toBe("Cancelled");
    await world.pass(15);
    expect(world.callsOf("burst").length).toBeLessThan(2000);
    expect(world.callsOf("tick").length).toBeGreaterThanOrEqual(14);
    expect(Math.max(...world.callsOf("tick").map(lateness))).toBeLessThan(500);
  });
});

it("40 instant jobs that are due together start after one write each, and are recorded right after", async () => {
  const world = createWorld();
  const names = world.addMany("burst", 40, AT_FOUR);
  await untilNearlyDue(world);
  world.startReplica({ intercept: world.limitWrites(40) });
  await world.pass(13);
  expect(world.calls).toHaveLength(40);
  expect(Math.max(...world.calls.map(lateness))).toBeLessThanOrEqual(1000);
  expect(statuses(world, names)).toEqual(new Set(["Succeeded"]));
});

it("with a listener, a checkpoint of a run that began straight after another is stored like any other", async () => {
  const world = createWorld();
  const handler = async ({ checkpoint, scheduledAt, jobName }, sleep) => {
    if (jobName.startsWith("second") && scheduledAt.getUTCSeconds() === 10) return sleep(11);
    for (;;) {
      await checkpoint(world.clock.now());
      await new Promise((resolve) => world.clock.after(500, resolve));
    }
  };
  const spec = { interval: 10, catchUp: "All" };
  const names = [...world.addMany("first", 80, spec, handler), ...world.addMany("second", 10, spec, handler)];
  const durableListeners = [{ name: "onRun", deliver: () => new Promise(() => {}) }];
  world.startSolo({ intercept: world.limitWrites(40), durableListeners });
  await world.pass(80);
  expect(world.status("second-0").outbox).toHaveLength(1);
  const ages = names.map((name) => world.clock.now() - JSON.parse(world.status(name).lastRun.checkpoint ?? "0"));
  expect(Math.max(...ages)).toBeLessThan(5000);
});

describe("more runs than the API server can take", () => {
  it.each([
    ["one group", (world) => world.addMany("busy", 100, { interval: 1 })],
    [
      "100 groups",
      (world) => Array.from({ length: 100 }, (_, index) => world.add({ interval: 1 }, undefined, `busy-${index}`)),
    ],
  ])("in %s leave a 5 s catchUp: All job its share, and each other theirs", async (_, addBusy) => {
    const world = createWorld();
    addBusy(world);
    world.add({ interval: 5, catchUp: "All" }, undefined, "ledger");
    world.startSolo({ intercept: world.limitWrites(40) });
    await world.pass("3m");
    expect(world.callsOf("ledger").length).toBeGreaterThanOrEqual(35);
    expect(Math.max(...world.callsOf("ledger").map(lateness))).toBeLessThan(6000);
    const runs = Array.from(
      { length: 100 },
      (_, index) => world.calls.filter(({ job }) => job === `busy-${index}`).length,
    );
    expect(Math.min(...runs)).toBeGreaterThan(Math.max(...runs) / 2);
  });

  it("40 Job creates of 3 s each cost a 1 s job nothing", async () => {
    const world = createWorld();
    const names = world.addMany("pod", 40, { interval: "1m", mode: "Job" });
    world.add({ interval: 1 }, undefined, "tick");
    const slowly = (call) => new Promise((resolve) => world.clock.after(3000, resolve)).then(call);
    world.startSolo({ intercept: (method, call) => (method === "kubeJobs.create" ? slowly(call) : call()) });
    await world.pass(90);
    expect(world.callsOf("tick").map(lateness)).toEqual(Array(90).fill(0));
    expect(statuses(world, names)).toEqual(new Set(["Succeeded"]));
  });
});

describe("a job whose writes follow one another closely", () => {
  it.each([250, 350, 450])("loses no tick of 1 s when a write takes %i ms", async (writeMs) => {
    const world = createWorld();
    world.add({ interval: 1 });
    world.startSolo({ intercept: world.limitWrites(1000 / writeMs) });
    await world.pass(61);
    const ticks = world.calls.map((call) => Date.parse(call.for) / 1000);
    expect(ticks.length).toBeGreaterThanOrEqual(59);
    expect(ticks).toEqual(ticks.map((_, index) => ticks[0] + index));
    expect(Math.max(...world.calls.slice(5).map(lateness))).toBeLessThanOrEqual(writeMs);
  });

  it.each([
    ["a backfill", 50, { interval: "1m" }],
    ["a backfill beside ticks of 1 s", 250, { interval: 1 }],
    ["ticks that are too quick for the API server", 700, { interval: 1 }, false],
  ])("leaves gaps for somebody else's patch, in %s", async (_, writeMs, spec, backfills = true) => {
    const world = createWorld();
    world.add(spec);
    const limited = world.limitWrites(1000 / writeMs);
    const writtenAt = [];
    const intercept = (method, call) =>
      limited(method, () => (method === "store.writeStatus" && writtenAt.push(world.clock.now()), call()));
    world.startSolo({ intercept });
    await world.pass(2);
    const ago = (minutes) => new Date(world.clock.now() - minutes * 60_000).toISOString();
    const range = { from: ago(spec.interval === 1 ? 15 : 900), to: ago(1) };
    if (backfills) await world.request({ action: "Backfill", ...range });
    await world.pass(5);
    writtenAt.length = 0;
    await world.pass(30);
    const gaps = writtenAt.slice(1).filter((time, index) => time - writtenAt[index] >= 2 * writeMs);
    expect(writtenAt.length).toBeGreaterThan(20);
    expect(gaps.length).toBeGreaterThan(writtenAt.length / 10);
  });
});

describe.each(["InProcess", "Job"])("concurrency in mode %s", (mode) => {
  it("is 100 for the jobs of one handler by default, so a database of that size refuses none", async () => {
    const world = createWorld();
    const handler = counted(takes(10));
    const names = world.addMany("tenant", 250, { ...AT_FOUR, mode }, handler);
    world.startSolo();
    await world.pass("61m");
    expect(handler.most).toBe(100);
    expect(statuses(world, names)).toEqual(new Set(["Succeeded"]));
  });

  it("holds across handlers of a named group, and across a failover", async () => {
    const world = createWorld("2027-01-04T15:59:50Z");
    const handler = counted(takes(20));
    const spec = { ...AT_FOUR, mode, concurrency: { group: "database", limit: 3 } };
    const names = ["a", "b"].flatMap((prefix) => world.addMany(prefix, 5, spec, handler));
    const leader = world.startReplica();
    await world.pass(1);
    world.startReplica();
    await world.pass(15);
    void leader.engine.stop(25_000);
    await world.pass("2m");
    expect([handler.most, world.calls.length]).toEqual([3, 10]);
    expect(statuses(world, names)).toEqual(new Set(["Succeeded"]));
  });

  it("makes a run wait in order of due time, say so, and not be late for it, except by startingDeadline", async () => {
    const world = createWorld();
    const one = { mode, concurrency: { group: "one", limit: 1 } };
    world.add({ cron: "4 15 * * *", ...one, catchUp: "None" }, takes("1m"), "third");
    world.add({ cron: "3 15 * * *", ...one, startingDeadline: "2m" }, takes("1m"), "expires");
    world.add({ cron: "2 15 * * *", ...one }, takes("1m"), "second");
    world.add({ cron: "1 15 * * *", ...one }, takes("10m"), "first");
    const scheduler = world.startSolo();
    await world.pass("4m2s");
    const message = "Waiting its turn: the group one is at this job's concurrency limit of 1.";
    expect(world.condition("Ready", "third")).toMatchObject({ status: "True", reason: "Waiting", message });
    expect(world.status("third").error).toBe(message);
    await world.pass("1m");
    expect(world.runs("expires")).toMatchObject([{ status: "Missed", reason: "StartingDeadline" }]);
    const writes = scheduler.writes;
    await world.pass("5m");
    expect(scheduler.writes).toBe(writes);
    await world.pass("5m");
    expect(world.calls).toMatchObject([
      { job: "first" },
      { job: "second", at: "2027-01-04T15:11:00Z", catchUp: false },
      { job: "third", at: "2027-01-04T15:12:00Z", catchUp: false },
    ]);
    expect(world.status("third")).not.toHaveProperty("error");
  });
});

describe("a line for a group", () => {
  const one = { concurrency: { limit: 1 } };

  it("is not too late for a catchUp: None job under the next leader either", async () => {
    const world = createWorld();
    world.addMany("job", 2, { ...AT_FOUR, ...one, mode: "Job", catchUp: "None" }, takes("10m"));
    const scheduler = world.startSolo();
    await world.pass("65m");
    scheduler.kill();
    world.startSolo();
    await world.pass("10m");
    expect(world.times()).toEqual(["16:00:00", "16:10:00"]);
  });

  it("gives frequent jobs, and one with a long backfill, their turns", async () => {
    const world = createWorld();
    const names = world.addMany("job", 3, { interval: 1, ...one }, takes(5));
    world.startSolo();
    await world.request({ action: "Backfill", from: "2027-01-04T14:00:00Z", to: "2027-01-04T15:00:00Z" }, "job-0");
    await world.pass("5m");
    // Of 60 turns. The first job stands in line for its backfill and for its occurrences.
    for (const name of names) expect(world.callsOf(name).length).toBeGreaterThanOrEqual(15);
  });

  it("lets a job with a higher limit pass one that has to wait", async () => {
    const world = createWorld();
    for (const [minute, limit] of [1, 1, 2].entries()) {
      world.add({ cron: `${minute + 1} 15 * * *`, concurrency: { group: "g", limit } }, takes("10m"), `job-${minute}`);
    }
    world.startSolo();
    await world.pass("20m");
    expect(world.calls.map(({ job, at }) => `${job} ${at.slice(11, 16)}`)).toEqual([
      "job-0 15:01",
      "job-2 15:03",
      "job-1 15:13",
    ]);
  });

  it("does not hold together the jobs of a schedule in code, although they have one handler", async () => {
    const world = createWorld();
    const handler = (world.handlers["./schedule.js"] = counted(takes(10)));
    for (const name of ["a", "b"]) {
      const manifest = toManifest(name, { ...AT_FOUR, ...one, handler: "./schedule.js" });
      world.store.apply({ ...manifest, metadata: { name, labels: { [DEFINED_IN_CODE_LABEL]: "true" } } });
    }
    world.startSolo();
    await world.pass("61m");
    expect(handler.most).toBe(2);
  });

  it("is not held by a job whose writes are refused for good", async () => {
    const world = createWorld();
    world.addMany("job", 2, { ...AT_FOUR, ...one });
    const isRefused = (method, job) => method === "store.writeStatus" && job.metadata.name === "job-0";
    await untilNearlyDue(world);
    world.startSolo({
      intercept: (method, call, job) => (isRefused(method, job) ? Promise.reject(new Error("500")) : call()),
    });
    await world.pass(20);
    expect(world.calls).toMatchObject([{ job: "job-1" }]);
  });
});

it.each([
  ["at once", 0],
  ["only after a while", 5],
])("500 runs of which 25 exhaust the heap %s all finish, and cost other jobs no attempt", async (_, growsFor) => {
  const world = createWorld();
  const intercept = world.limitWrites(40);
  const heaps = new Map();
  let crashes = 0;
  const start = () => {
    const replica = world.startReplica({ intercept });
    heaps.set(replica.name, { replica, runs: 0 });
  };
  async function hungry({ jobName }, sleep) {
    const heap = heaps.get(world.calls.findLast(({ job }) => job === jobName).on);
    if (growsFor) await sleep(growsFor);
    if (++heap.runs > 25 && heap.replica.diedAt === undefined) {
      crashes++;
      heap.replica.kill();
      world.clock.after(10_000, start);
    }
    await sleep(10);
    heap.runs--;
  }
  const names = world.addMany("hungry", 500, AT_FOUR, hungry);
  world.add({ cron: "0 16 * * *", retry: { maxAttempts: 2 } }, takes("2m"), "other-long");
  world.add({ cron: "* 16 * * *", catchUp: "All" }, takes(1), "other-minutely");
  await untilNearlyDue(world);
  start();
  start();
  await world.pass("10m");

  expect(statuses(world, [...names, "other-long"])).toEqual(new Set(["Succeeded"]));
  expect(crashes).toBeLessThanOrEqual(2);
  expect(new Set(world.calls.map(({ attempt }) => attempt))).toEqual(new Set([1]));
  expect(new Set(world.callsOf("other-minutely").map((call) => call.for)).size).toBe(10);
  expect(Math.max(...world.callsOf("other-minutely").map(lateness))).toBeLessThan(10_000);
});
