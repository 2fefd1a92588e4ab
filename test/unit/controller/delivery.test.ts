import { describe, expect, it } from "vitest";
import { createWorld, takes } from "../../support/world.js";

async function pair(spec, handler?, start?) {
  const world = createWorld(start);
  world.add(spec, handler);
  const first = world.startReplica();
  await world.pass(1);
  const second = world.startReplica();
  return { ...world, first, second };
}

describe("the election", () => {
  it("keeps a live leader, and gives another the lead within 8 s of a crash", async () => {
    const world = await pair({ interval: 1 });
    await world.pass(60);
    expect(new Set(world.calls.map(({ on }) => on))).toEqual(new Set(["replica-1"]));
    world.first.kill();
    await world.pass(7);
    expect(world.calls.at(-1).on).toBe("replica-2");
  });

  it("is not moved by a step of the wall clock", async () => {
    const world = await pair({ cron: "@yearly" });
    await world.pass(5);
    world.clock.step(3_600_000);
    await world.pass(20);
    expect([world.first.engine.isLeading, world.second.engine.isLeading]).toEqual([true, false]);
  });

  it("never has two leaders when the Lease is deleted", async () => {
    const world = await pair({ cron: "@yearly" });
    await world.pass(4);
    world.leases.delete();
    for (let second = 0; second < 15; second++) {
      await world.pass(1);
      expect([world.first.engine.isLeading, world.second.engine.isLeading]).toEqual([true, false]);
    }
  });
});

describe("SIGTERM", () => {
  it("3 s before a daily run is due lets it run once", async () => {
    const world = await pair({ cron: "@daily" }, undefined, "2027-01-04T23:59:50Z");
    await world.pass(6);
    void world.first.engine.stop(25_000);
    await world.pass(60);
    expect(world.calls).toMatchObject([{ at: "2027-01-05T00:00:00Z", on: "replica-2", catchUp: false }]);
  });

  it("hands over at once while the old leader finishes its handler and records it", async () => {
    const world = await pair({ interval: "1m" }, takes(20));
    await world.pass(60);
    let stopped = false;
    void world.first.engine.stop(25_000).then(() => (stopped = true));
    await world.pass(0);
    expect([world.second.engine.isLeading, stopped]).toEqual([true, false]);
    await world.pass(19);
    expect(stopped).toBe(true);
    expect(world.status().lastRun).toMatchObject({ status: "Succeeded", attempts: 1, runner: "replica-1" });
  });

  it("aborts what is left after the grace, and the new leader repeats it at once, at no cost", async () => {
    const world = await pair({ interval: "5m" }, takes("2m"));
    await world.pass("5m");
    void world.first.engine.stop(25_000);
    await world.pass(25);
    expect(world.logs.find(({ msg }) => msg === "run retrying").run.reason).toBe("Interrupted");
    expect(world.calls).toMatchObject([{ attempt: 1 }, { attempt: 1, at: "2027-01-04T15:05:26Z" }]);
    await world.pass("3m");
    expect(world.status().lastRun).toMatchObject({ status: "Succeeded", attempts: 1, runner: "replica-2" });
  });
});

describe("a run", () => {
  it("outlives its leader's Lease: it is not started elsewhere, and is recorded when it can be", async () => {
    const world = await pair({ interval: "1m" }, takes("90s"));
    await world.pass("1m");
    world.first.cutOff = true;
    await world.pass("100s");
    expect(world.second.engine.isLeading).toBe(true);
    expect(world.calls).toHaveLength(1);
    expect(world.calls[0].context.signal.aborted).toBe(false);
    world.first.cutOff = false;
    await world.pass(10);
    expect(world.runs().map(({ status }) => status)).toEqual(["Skipped", "Succeeded"]);
  });

  it("whose runner died is Interrupted and retried, or with one attempt not", async () => {
    const world = await pair({ interval: "5m" }, takes("1m"));
    world.add({ interval: "5m", retry: { maxAttempts: 1 } }, takes("1m"), "once");
    await world.pass("5m10s");
    world.first.kill();
    await world.pass("2m");
    expect(world.status().lastRun).toMatchObject({ status: "Succeeded", attempts: 2 });
    expect(world.status("once").lastRun).toMatchObject({
      status: "Failed",
      reason: "Interrupted",
      error: expect.stringMatching(/mode: Job/),
    });
  });

  it("whose runner cannot be seen is Interrupted only 60 s after the timeout, and the late writer changes nothing", async () => {
    const world = await pair({ interval: "10m", timeout: "2m" });
    world.handlers["./job.js"] = ({ attempt }) => {
      if (attempt > 1) return;
      Object.assign(world.first, { cutOff: true, unseen: true });
      throw new Error("late");
    };
    await world.pass("12m58s");
    expect(world.status().lastRun.status).toBe("Running");
    await world.pass(1);
    expect(world.status().lastRun).toMatchObject({ status: "Retrying", reason: "Interrupted" });
    await world.pass(20);
    world.first.cutOff = false;
    await world.pass(30);
    expect(world.runs()).toMatchObject([{ status: "Succeeded", attempts: 2 }]);
  });

  it("starts once when two replicas both believe that they lead", async () => {
    const world = createWorld();
    world.add({ interval: 1 });
    world.startSolo();
    world.startSolo();
    await world.pass(50);
    expect(world.calls).toHaveLength(50);
    expect(new Set(world.times("for")).size).toBe(50);
  });

  it.each([
    ["is lost", () => {}],
    ["commits without an answer", (write) => write()],
    ["commits after it was sent again", (write, world) => world.clock.after(5000, write)],
  ])("starts once, and is logged once, when each write %s at first", async (_, mishap) => {
    const world = createWorld();
    const tried = new Set();
    world.add({ interval: "1m", retry: { maxAttempts: 1 } });
    world.startSolo({
      async intercept(method, call, job) {
        if (method !== "store.writeStatus" || tried.has(job.metadata.resourceVersion)) return call();
        tried.add(job.metadata.resourceVersion);
        await mishap(call, world);
        throw new Error("no answer");
      },
    });
    await world.pass("3m30s");
    expect(world.times("for")).toEqual(["15:01:00", "15:02:00", "15:03:00"]);
    expect(world.logs.filter(({ msg }) => msg === "run ended").map(({ run }) => run.status)).toEqual(
      Array(3).fill("Succeeded"),
    );
  });
});

it("a job that keeps crashing the process backs off, up to an hour, and the others go on", async () => {
  const world = createWorld();
  let scheduler = world.startSolo();
  world.add({ interval: 10 }, () => {
    scheduler.kill();
    world.clock.after(5000, () => (scheduler = world.startSolo()));
    return new Promise(() => {});
  });
  world.add({ interval: "1m" }, undefined, "other");
  await world.pass("6h");
  const crashes = world.calls.filter(({ job }) => job === "job").map(({ at }) => Date.parse(at));
  const lastGap = crashes.at(-1) - crashes.at(-2);
  expect(crashes.length).toBeLessThan(20);
  expect(lastGap).toBeGreaterThanOrEqual(30 * 60_000);
  expect(lastGap).toBeLessThanOrEqual(60 * 60_000 + 5000);
  expect(world.condition("Ready")).toMatchObject({ status: "True", reason: "CrashBackoff" });
  expect(new Set(world.calls.filter(({ job }) => job === "other").map((call) => call.for)).size).toBe(360);
});

it("in a burst, every claim is written before the first outcome", async () => {
  const world = createWorld();
  const written = [];
  for (let index = 0; index < 100; index++) world.add({ interval: "1m" }, undefined, `job-${index}`);
  world.startSolo({
    async intercept(method, call, _job, status) {
      if (method === "store.writeStatus") written.push(status.lastRun?.status);
      await new Promise((resolve) => world.clock.after(10, resolve));
      return call();
    },
  });
  await world.pass("70s");
  expect(written.filter(Boolean)).toEqual([...Array(100).fill("Running"), ...Array(100).fill("Succeeded")]);
});

it("a long backlog of quick runs leaves gaps in which a slower writer can get through", async () => {
  const world = createWorld();
  const sentAt = [];
  world.add({ interval: 1, catchUp: "All" });
  await world.pass(100);
  world.startSolo({
    async intercept(method, call) {
      if (method === "store.writeStatus") sentAt.push(world.clock.now());
      await new Promise((resolve) => world.clock.after(10, resolve));
      return call();
    },
  });
  await world.pass(3);
  expect(sentAt.slice(1, 9).map((time, index) => time - sentAt[index])).toEqual([10, 10, 10, 40, 10, 10, 10, 40]);
  expect(world.calls).toHaveLength(102);
});
