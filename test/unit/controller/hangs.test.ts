import { describe, expect, it } from "vitest";
import { healthOf } from "../../../src/api/health.js";
import { createWorld, takes } from "../../support/world.js";

const hangs = () => new Promise(() => {});
/** Its first run begins at 15:00:10, so its handler counts as hung at 15:00:48. */
const POLLER = { interval: 10, timeout: 8 };
const LONG_RUN = { manual: true, timeout: "2h" };

function worldWith({ replicas, ...options }) {
  const world = createWorld();
  const start = (more = {}) => world.startReplica({ ownsProcess: true, ...options, ...more });
  const trigger = (name) => world.request({ action: "Trigger" }, name);
  const exitedAt = ({ diedAt }) => diedAt && new Date(diedAt).toISOString().slice(11, 19);
  return { ...world, start, trigger, exitedAt, replicas: Array.from({ length: replicas }, () => start()) };
}

/** The longest that a job's handler was called after its time. */
const worstDelayMs = (calls) => Math.max(...calls.map((call) => Date.parse(call.at) - Date.parse(call.for)));

async function beginLongRun(world, duration, spec = {}, name = "long") {
  world.add({ ...LONG_RUN, ...spec }, takes(duration), name);
  await world.pass(1);
  await world.trigger(name);
}

describe("with a standby", () => {
  it("the replica hands over the Lease, finishes its other runs, and only then exits", async () => {
    const world = worldWith({ replicas: 2 });
    const [first, second] = world.replicas;
    world.add(POLLER, hangs, "poller");
    world.add({ interval: 2 }, () => {}, "tick");
    await beginLongRun(world, "5m");

    await world.pass(48);
    expect([first.engine.isLeading, second.engine.isLeading]).toEqual([false, true]);
    await world.pass("4m");
    expect(first.diedAt).toBeUndefined();
    expect(world.callsOf("poller")).toHaveLength(1);

    await world.pass(20);
    expect(world.exitedAt(first)).toBe("15:05:01");
    expect(world.runs("long")).toMatchObject([{ status: "Succeeded", attempts: 1 }]);
    expect(world.callsOf("long")).toHaveLength(1);
    expect(worstDelayMs(world.callsOf("tick"))).toBe(0);
  });

  it("the job at fault is failing, says how to mend it, and then waits under CrashBackoff", async () => {
    const world = worldWith({ replicas: 2 });
    world.add(POLLER, hangs, "poller");
    await beginLongRun(world, "2m");
    const advice = /ignored its signal.*Pass context\.signal/;
    const health = () => healthOf(world.store.get("poller"), world.clock.now());

    await world.pass(50);
    expect(health()).toMatchObject({ state: "failing", problem: expect.stringMatching(advice) });
    expect(world.status("poller").error).toMatch(advice);
    expect(world.status("poller").error).toContain("waits for replica-1 to finish its other runs and exit");

    await world.pass(73);
    expect(world.condition("Ready", "poller")).toMatchObject({ reason: "CrashBackoff" });
    expect(health()).toMatchObject({ state: "failing", problem: expect.stringMatching(advice) });
    expect(world.status("poller").lastRun).toMatchObject({ reason: "TimedOut", error: expect.stringMatching(advice) });
    const { holdUntil } = world.status("poller").crashes;
    expect(Date.parse(holdUntil) - world.replicas[0].diedAt).toBeGreaterThanOrEqual(15_000);
    await world.pass(40);
    expect(Date.parse(world.callsOf("poller")[1].at)).toBe(Date.parse(holdUntil));
  });

  it("the notice says that the handler ignored its signal", async () => {
    const sent = [];
    const chat = { name: "chat", gathers: false, wants: () => true, send: async (all) => void sent.push(...all) };
    const world = worldWith({ replicas: 2, destinations: [chat] });
    world.add(POLLER, hangs, "poller");
    await beginLongRun(world, "5m");
    await world.pass("2m");
    expect(sent).toMatchObject([
      {
        error: expect.stringMatching(/ignored its signal.*context\.signal/),
        next: "scheduledjobs logs poller -n default",
      },
    ]);
  });

  it("a replica that is retiring counts as no standby, but leads again when the other has exited", async () => {
    const world = worldWith({ replicas: 2 });
    const [first, second] = world.replicas;
    world.add(POLLER, hangs, "poller");
    world.add({ interval: 2 }, () => {}, "tick");
    await beginLongRun(world, "5m");
    await world.pass(59);
    await beginLongRun(world, "1m", {}, "medium");
    world.add(POLLER, hangs, "second-poller");

    await world.pass(55);
    expect([first.engine.isLeading, second.engine.isLeading]).toEqual([false, true]);
    await world.pass(10);
    expect(world.exitedAt(second)).toBe("15:02:01");
    expect(first.engine.isLeading).toBe(true);
    expect(world.runs("medium")).toMatchObject([{ status: "Succeeded", attempts: 1 }]);
    expect(worstDelayMs(world.callsOf("tick"))).toBe(0);
  });

  it("a runner that cannot be seen is not overlapped, however long it stays", async () => {
    const world = worldWith({ replicas: 2 });
    world.replicas[0].unseen = true;
    world.add(POLLER, hangs, "poller");
    await beginLongRun(world, "10m");
    await world.pass("10m");
    expect(world.callsOf("poller")).toHaveLength(1);
    await world.pass(62);
    expect(world.condition("Ready", "poller")).toMatchObject({ reason: "CrashBackoff" });
  });

  it("a runner that can no longer write exits before its attempt counts as gone", async () => {
    const world = worldWith({ replicas: 2 });
    const [first] = world.replicas;
    world.add(POLLER, hangs, "poller");
    await beginLongRun(world, "1h");
    await world.pass("2m");
    Object.assign(first, { unseen: true, cutOff: true });
    await world.pass("3m");
    const [, next] = world.callsOf("poller");
    expect(first.diedAt).toBeLessThan(Date.parse(world.runs("poller").at(-1).finishedAt));
    expect(next.on).toBe("replica-2");
  });

  it.each([
    ["before", 20],
    ["after", 60],
  ])("a job that is created again %s the hang is noticed waits for the exit", async (_when, seconds) => {
    const world = worldWith({ replicas: 2 });
    world.add(POLLER, hangs, "poller");
    await beginLongRun(world, "5m");
    await world.pass(seconds);
    world.store.delete("poller");
    world.add(POLLER, () => {}, "poller");
    await world.pass("6m");
    const [, next] = world.callsOf("poller");
    expect(Date.parse(next.at) - world.replicas[0].diedAt).toBeGreaterThanOrEqual(0);
    expect(Date.parse(next.at) - world.replicas[0].diedAt).toBeLessThan(11_000);
  });

  it("a handler that returns after all has its outcome recorded, and its job goes on", async () => {
    const world = worldWith({ replicas: 2 });
    world.add(POLLER, (_context, sleep) => world.callsOf("poller").length === 1 && sleep(70), "poller");
    await beginLongRun(world, "5m");
    await world.pass("2m");
    expect(world.status("poller")).toMatchObject({ lastRun: { status: "Succeeded", runner: "replica-2" } });
    expect(world.status("poller").crashes).toBeUndefined();
  });

  it("a shutdown does not spend its grace on a hung handler", async () => {
    const world = worldWith({ replicas: 2 });
    const [first] = world.replicas;
    world.add(POLLER, hangs, "poller");
    await world.pass(30);
    void first.engine.stop(600_000).then(first.kill);
    await world.pass("1m");
    expect(world.exitedAt(first)).toBe("15:00:48");
  });

  it("a shutdown with a long grace ends before a hung attempt that cannot be reported counts as gone", async () => {
    const world = worldWith({ replicas: 2 });
    const [first] = world.replicas;
    world.add(POLLER, hangs, "poller");
    await beginLongRun(world, "1h");
    await world.pass(19);
    Object.assign(first, { unseen: true, cutOff: true });
    void first.engine.stop(600_000).then(first.kill);
    await world.pass("3m");
    expect(first.diedAt).toBeLessThan(Date.parse("2027-01-04T15:01:18Z"));
  });
});

it("a single run ends in time too, if it cannot report its hung attempt", async () => {
  const world = worldWith({ replicas: 0 });
  world.add(POLLER, hangs, "poller");
  await world.pass(10);
  const replica = world.start({ runsOnce: true });
  const ended = replica.engine.run().catch((error) => ({ error, at: world.clock.now() }));
  await world.pass(5);
  replica.cutOff = true;
  await world.pass("3m");
  expect((await ended).error.message).toContain("ignored its timeout");
  expect((await ended).at).toBeLessThan(Date.parse("2027-01-04T15:01:18Z"));
});

describe("with no standby", () => {
  it("runs with one attempt that follow each other with no gap do not put off the exit for good", async () => {
    const world = worldWith({ replicas: 1 });
    const once = { interval: 60, retry: { maxAttempts: 1 } };
    world.add(POLLER, hangs, "poller");
    world.add(once, takes(40), "even");
    await world.pass(30);
    world.add(once, takes(40), "odd");
    await beginLongRun(world, "2m");
    await world.pass("5m");
    expect(world.replicas[0].diedAt).toBeDefined();
    for (const name of ["even", "odd"])
      expect(new Set(world.runs(name).map(({ status }) => status))).toEqual(new Set(["Succeeded"]));
  });

  it("the replica leads until the runs that were going have ended, and a later run loses no attempt", async () => {
    const world = worldWith({ replicas: 1 });
    world.add(POLLER, hangs, "poller");
    world.add({ interval: 2, catchUp: "All" }, () => {}, "tick");
    await beginLongRun(world, "2m");
    await world.pass(59);
    await beginLongRun(world, "3m", {}, "later");

    await world.pass(70);
    expect(world.exitedAt(world.replicas[0])).toBe("15:02:04");
    expect(world.runs("long")).toMatchObject([{ status: "Succeeded", attempts: 1 }]);
    expect(worstDelayMs(world.callsOf("tick"))).toBe(0);

    world.start();
    await world.pass("190s");
    expect(world.runs("later")).toMatchObject([{ status: "Succeeded", attempts: 1, interruptions: 1 }]);
    const ticks = world.callsOf("tick").map((call) => Date.parse(call.for));
    expect(new Set(ticks.slice(1).map((time, index) => time - ticks[index]))).toEqual(new Set([2000]));
  });

  it("a later run that may have only one attempt is not cut short", async () => {
    const world = worldWith({ replicas: 1 });
    world.add(POLLER, hangs, "poller");
    await beginLongRun(world, "2m");
    await world.pass(59);
    await beginLongRun(world, "3m", { retry: { maxAttempts: 1 } }, "later");
    await world.pass("4m");
    expect(world.runs("later")).toMatchObject([{ status: "Succeeded" }]);
    expect(world.exitedAt(world.replicas[0])).toBe("15:04:01");
  });
});

describe("in Pods, which the kubelet is ever slower to restart", () => {
  it.each([1, 2, 3])("%i jobs that hang at every run never leave the others without a leader", async (count) => {
    const world = worldWith({ replicas: 0 });
    const pods = ["a", "b"].map((podUid) => ({ podUid, restarts: 0, replica: world.start({ podUid }) }));
    world.add({ interval: 2 }, () => {}, "tick");
    for (let index = 0; index < count; index++)
      world.add({ interval: 10 + 47 * index, timeout: 8 + 11 * index }, hangs, `poller-${index}`);
    await beginLongRun(world, "5m");

    for (let second = 0; second < 1200; second++) {
      await world.pass(1);
      for (const pod of pods) {
        const backoffMs = pod.restarts === 0 ? 0 : Math.min(10_000 * 2 ** (pod.restarts - 1), 300_000);
        if (!(world.clock.now() >= pod.replica.diedAt + backoffMs + 2000)) continue;
        pod.replica = world.start({ podUid: pod.podUid });
        pod.restarts++;
      }
    }
    expect(pods[0].restarts + pods[1].restarts).toBeGreaterThan(4);
    expect(world.runs("long")).toMatchObject([{ status: "Succeeded", attempts: 1 }]);
    expect(world.callsOf("tick").length).toBeGreaterThanOrEqual(600);
    expect(worstDelayMs(world.callsOf("tick"))).toBe(0);
  });

  it("a leader does not wait for good for a peer that never comes back", async () => {
    const world = worldWith({ replicas: 0 });
    const [, second] = ["a", "b"].map((podUid) => world.start({ podUid }));
    world.add(POLLER, hangs, "poller");
    await world.pass("7m");
    expect(second.engine.isLeading).toBe(true);
    await world.pass("2m");
    expect(second.diedAt).toBeDefined();
  });
});
