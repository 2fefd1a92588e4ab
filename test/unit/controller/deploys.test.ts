// What a deploy does to a run: it stops the scheduler, drains its node, or deletes and renames the job.
import { describe, expect, it } from "vitest";
import { createWorld, fail, soloWorld, takes } from "../../support/world.js";

const AT_FOUR = { cron: "0 16 * * *" };

describe("a graceful shutdown", () => {
  /** A run that has just begun, and a function that replaces the scheduler. */
  async function running(spec, handler) {
    const world = createWorld("2027-01-04T15:59:59Z");
    world.add({ ...AT_FOUR, ...spec }, handler);
    let replica = world.startReplica();
    await world.pass(2);
    async function deploy(cause?) {
      const old = replica;
      replica = world.startReplica();
      void old.engine.stop(5000, cause).then(old.kill);
      await world.pass(15);
    }
    return { world, deploy };
  }
  const attempts = (world) => world.calls.map(({ attempt }) => attempt);

  it.each([
    ["heeds", takes("50m")],
    ["ignores", (_, sleep) => sleep("50m")],
  ])("costs a handler that %s its signal no attempt, ten times a run", async (_, handler) => {
    const { world, deploy } = await running({ retry: { backoff: 1 } }, handler);
    for (let count = 0; count < 11; count++) await deploy();
    expect(attempts(world)).toEqual([...Array(11).fill(1), 2]);
    expect(world.status().lastRun.interruptions).toBe(10);
  });

  it("repeats the run also where the next occurrence is due", async () => {
    const { world, deploy } = await running({ cron: undefined, interval: 1 }, takes("1m"));
    await deploy();
    expect(world.times("for")).toEqual(["16:00:00", "16:00:00"]);
  });

  it("keeps maxAttempts: 1 at most once", async () => {
    const { world, deploy } = await running({ retry: { maxAttempts: 1 } }, takes("50m"));
    await deploy();
    expect([world.calls.length, world.status().lastRun.status]).toEqual([1, "Failed"]);
  });

  it("honours defer, also with maxAttempts: 1", async () => {
    const { world, deploy } = await running({ retry: { maxAttempts: 1 } }, (context, sleep) =>
      takes("1m")(context, sleep).catch(() => context.defer(1)),
    );
    await deploy();
    await world.pass("1m");
    expect([attempts(world), world.status().lastRun.status]).toEqual([[1, 1], "Succeeded"]);
  });

  it("does not forgive an attempt that had already timed out", async () => {
    const { world, deploy } = await running({ timeout: 2, retry: { backoff: 1 } }, (_, sleep) => sleep("1h"));
    await deploy();
    expect(attempts(world)).toEqual([1, 2]);
  });

  it("is not what an exception outside any run is", async () => {
    const { world, deploy } = await running({ retry: { backoff: 1 } }, takes("50m"));
    await deploy({ why: "An exception", blameless: false });
    expect(attempts(world)).toEqual([1, 2]);
  });
});

describe.each(["InProcess", "Job"])("deleting a job in mode %s", (mode) => {
  const ended = (world) => world.logged("run ended").map(({ run }) => run);

  it("lets its run finish, announces that, and leaves no Job", async () => {
    const world = createWorld();
    const heard = [];
    const { metadata } = world.add({ ...AT_FOUR, mode }, takes("10m"));
    world.startSolo({ listeners: [({ runs }) => heard.push(...runs)] });
    await world.pass("61m");
    world.store.delete("job");
    await world.pass("2d");
    expect(world.calls.map(({ context }) => context.signal.aborted)).toEqual([false]);
    expect(ended(world)).toMatchObject([{ status: "Succeeded", durationMs: 600_000 }]);
    expect(heard.at(-1)).toEqual(ended(world)[0]);
    expect(world.kubeJobs.cached(metadata.uid)).toEqual([]);
  });

  it("keeps the run's timeout", async () => {
    const world = soloWorld({ ...AT_FOUR, mode, timeout: "5m", retry: { maxAttempts: 1 } }, takes("1h"));
    await world.pass("61m");
    world.store.delete("job");
    await world.pass("5m");
    expect(ended(world)).toMatchObject([{ status: "Failed", reason: "TimedOut" }]);
  });

  it.each([
    ["waits to retry", fail],
    ["goes on to fail", (_, sleep) => sleep("2m").then(fail)],
  ])("cancels the retry of a run that %s", async (_, handler) => {
    const world = soloWorld({ ...AT_FOUR, mode, retry: { backoff: "5m" } }, handler);
    await world.pass("61m");
    world.store.delete("job");
    await world.pass("1h");
    const error = "The ScheduledJob was deleted. Before that: Error: boom";
    expect(ended(world)).toMatchObject([{ status: "Cancelled", reason: "Deleted", error }]);
    expect(world.calls).toHaveLength(1);
  });

  it.each(["InProcess", "Job"])("makes a new %s job of that name wait for the run, and say so", async (newMode) => {
    const world = soloWorld({ interval: "1m", mode }, takes("5m"));
    await world.pass("1m");
    world.store.delete("job");
    world.add({ interval: "1m", mode: newMode });
    await world.pass("4m");
    expect(world.status().error).toMatch(/Waiting for job-20270104t150100, the run of a deleted job/);
    await world.pass("1m");
    expect(world.times()).toEqual(["15:01:00", "15:06:00"]);
  });

  it("keeps its room in the group until the run has ended", async () => {
    const world = createWorld();
    const spec = { mode, concurrency: { group: "billing", limit: 1 } };
    world.add({ ...AT_FOUR, ...spec }, takes("10m"));
    world.startSolo();
    await world.pass("61m");
    world.store.delete("job");
    world.add({ cron: "2 16 * * *", ...spec }, undefined, "renamed");
    await world.pass("10m");
    expect(world.times()).toEqual(["16:00:00", "16:10:00"]);
  });
});

it("a scheduler that never saw a deleted job waits for its Job, announces its end, and removes it", async () => {
  const world = soloWorld({ interval: "1m", mode: "Job" }, takes("5m"));
  await world.pass("1m");
  const { uid } = world.store.get("job").metadata;
  world.scheduler.kill();
  world.store.delete("job");
  world.add({ interval: "1m", mode: "Job" });
  world.startSolo();
  await world.pass("5m");
  expect(world.times()).toEqual(["15:01:00", "15:06:00"]);
  expect(world.logged("run ended")[0].run).toMatchObject({ id: "job-20270104t150100", status: "Succeeded" });
  expect(world.kubeJobs.cached(uid)).toEqual([]);
});

it("so does one that last saw the job before that run", async () => {
  const world = soloWorld({ interval: "1m", mode: "Job" }, takes("5m"));
  await world.pass(1);
  const { uid } = world.store.get("job").metadata;
  const watch = world.store.watch.bind(world.store);
  let stalled;
  world.store.watch = (watcher) => ((stalled = watcher), watcher.replaced(world.store.list()), () => {});
  const { engine } = world.startReplica({
    intercept: (method, call) => (world.scheduler.diedAt ? call() : Promise.reject(new Error("cut off"))),
  });
  await world.pass("1m");
  world.scheduler.kill();
  world.store.delete("job");
  watch(stalled);
  await world.pass("6m");
  expect(engine.isLeading).toBe(true);
  expect(world.logged("run ended")[0].run).toMatchObject({ id: "job-20270104t150100", status: "Succeeded" });
  expect(world.kubeJobs.cached(uid)).toEqual([]);
});

it("a Job goes back to its owner once its outcome is recorded", async () => {
  const world = soloWorld({ ...AT_FOUR, mode: "Job" }, takes("5m"));
  await world.pass("61m");
  expect(world.kubeJobsOf()).toMatchObject([{ detached: true }]);
  await world.pass("5m");
  expect(world.kubeJobsOf()).toMatchObject([{ detached: false }]);
});

describe("a crash of the leader", () => {
  async function crashInMidRun({ unseen = false } = {}) {
    const world = createWorld("2027-01-04T15:59:58Z");
    world.add({ ...AT_FOUR, retry: { maxAttempts: 4, backoff: "1m" } }, takes("10m"));
    const replicas = [world.startReplica()];
    await world.pass(1);
    replicas.push(world.startReplica(), world.startReplica());
    await world.pass(2);
    const crash = () =>
      Object.assign(
        replicas.find(({ name }) => name === world.calls.at(-1).on),
        { unseen },
      ).kill();
    crash();
    return { world, crash, leaders: () => replicas.filter((each) => !each.diedAt && each.engine.isLeading).length };
  }

  it("that can be seen has one standby lead within a second, and the run go again at once, for an attempt", async () => {
    const { world, leaders } = await crashInMidRun();
    await world.pass(1);
    expect([leaders(), world.calls.map(({ attempt }) => attempt)]).toEqual([1, [1, 2]]);
  });

  it("that comes a second time in a row has the retry wait as usual", async () => {
    const { world, crash } = await crashInMidRun();
    await world.pass(1);
    crash();
    await world.pass(119);
    expect(world.calls).toHaveLength(2);
    await world.pass(2);
    expect(world.calls).toHaveLength(3);
  });

  it("that cannot be seen leaves the Lease to expire", async () => {
    const { world, leaders } = await crashInMidRun({ unseen: true });
    await world.pass(3);
    expect(leaders()).toBe(0);
    await world.pass(4);
    expect(leaders()).toBe(1);
  });
});
