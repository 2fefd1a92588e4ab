// Faults that never heal. Each must show on the resource, and leave cancel and edits working.
import { describe, expect, it } from "vitest";
import { healthOf } from "../../../src/api/health.js";
import { createWorld, soloWorld, takes } from "../../support/world.js";

const AT_FOUR = { cron: "0 16 * * *" };
const refusing = (...methods) => ({
  intercept: (method, call) => (methods.includes(method) ? Promise.reject(new Error("webhook is down")) : call()),
});
const health = (world) => healthOf(world.store.get("job"), world.clock.now());

describe.each([
  ["create", "Claimed"],
  ["unsuspend", "Queued"],
])("when every call to %s a Job fails", (method, status) => {
  async function stuck(spec = {}) {
    const world = createWorld();
    world.add({ ...AT_FOUR, mode: "Job", job: { startTimeout: "5m" }, retry: { maxAttempts: 1 }, ...spec });
    const scheduler = world.startSolo(refusing(`kubeJobs.${method}`));
    await world.pass("1h1s");
    return { ...world, scheduler };
  }

  it("the run shows the cause at once, and fails with it at startTimeout", async () => {
    const world = await stuck();
    expect(world.status()).toMatchObject({ lastRun: { status }, error: expect.stringContaining("webhook is down") });
    const { writes } = world.scheduler;
    await world.pass("4m58s");
    expect([world.status().lastRun.status, world.scheduler.writes]).toEqual([status, writes]);
    await world.pass(10);
    const error = expect.stringMatching(/within 5m: .*webhook is down/);
    expect(world.status().lastRun).toMatchObject({ status: "Failed", reason: "PodNotStarted", error });
    expect([world.kubeJobsOf(), world.calls]).toEqual([[], []]);
  });

  it.each([false, true])("a cancel works, with force %s", async (force) => {
    const world = await stuck();
    await world.request({ action: "Cancel", force });
    await world.pass(6);
    expect(world.status().lastRun).toMatchObject({
      status: "Cancelled",
      error: expect.stringContaining("webhook is down"),
    });
  });

  it("an edit works, and the retry follows it", async () => {
    const world = await stuck({ retry: { maxAttempts: 2 } });
    world.edit({ mode: "InProcess", job: undefined, cron: "0 17 * * *" });
    await world.pass("16m");
    expect(world.status()).toMatchObject({ schedule: "0 17 * * *", lastRun: { status: "Succeeded", attempts: 2 } });
  });

  it("time without a scheduler does not count towards startTimeout", async () => {
    const world = await stuck();
    world.scheduler.kill();
    await world.pass("1h");
    world.startSolo();
    await world.pass(1);
    expect(world.status().lastRun).toMatchObject({ status: "Succeeded", attempts: 1 });
  });
});

it("a Pod that cannot be stopped shows why within a minute, and cancel --force frees its job", async () => {
  const world = createWorld();
  world.add({ ...AT_FOUR, mode: "Job" }, takes("10h"));
  world.startSolo(refusing("kubeJobs.stop"));
  await world.pass("61m");
  await world.request({ action: "Cancel" });
  await world.pass(59);
  expect(world.status().error).toMatch(/Waiting for the Job .* to stop: .*webhook is down.*cancel --force/);
  await world.request({ action: "Cancel", force: true });
  expect(world.status().lastRun.status).toBe("Cancelled");
});

it("Jobs that cannot be cleaned up hold back no later attempt", async () => {
  const world = createWorld();
  world.add({ interval: "1m", mode: "Job" });
  world.startSolo(refusing("kubeJobs.remove", "kubeJobs.reattach"));
  await world.pass("10m");
  expect(world.times()).toEqual(world.times("for"));
  expect(world.calls).toHaveLength(10);
});

it.each([
  ["cannot be seen", () => ({ state: "unknown" }), /replica-1, which cannot be seen alive, until 2027-01-04T17:01:00Z/],
  ["cannot be asked after", () => Promise.reject(new Error("pods is forbidden")), /replica-1: .*pods is forbidden/],
])("a runner that %s shows within a minute, and holds up no other job of its handler", async (_, livenessOf, said) => {
  const world = soloWorld(AT_FOUR, takes("30m"));
  world.add({ cron: "2 16 * * *", handler: "./job.js" }, undefined, "sibling");
  await world.pass("61m");
  world.scheduler.kill();
  world.startSolo({ livenessOf });
  await world.pass("1m");
  expect(health(world)).toMatchObject({ state: "waiting", problem: expect.stringMatching(said) });
  expect(world.callsOf("sibling")).toMatchObject([{ at: "2027-01-04T16:02:00Z" }]);
  await world.request({ action: "Cancel", force: true });
  expect(world.condition("Ready").reason).toBe("Scheduled");
});

it("a run that another one's block brought down costs no attempt, and is not blamed for a timeout", async () => {
  const world = soloWorld({ ...AT_FOUR, timeout: 2 }, takes(1));
  world.add({ ...AT_FOUR, timeout: 5 }, takes(1), "spinner");
  await world.pass("1h");
  world.scheduler.kill();
  await world.pass(40);
  const died = { state: "gone", cause: "died", crashed: true, at: world.clock.now() };
  world.startSolo({ livenessOf: () => ({ ...died, culprit: "spinner-20270104t160000" }) });
  await world.pass(1);
  expect(world.status().lastRun).toMatchObject({ status: "Succeeded", attempts: 1 });
  expect(world.status("spinner")).toMatchObject({ lastRun: { reason: "TimedOut" }, crashes: { count: 1 } });
});

describe.each([
  ["10 minutes ahead", 600_000],
  ["a year ahead", 365 * 86_400_000],
  ["a year behind", -365 * 86_400_000],
])("a clock that is %s", (_, skewMs) => {
  it("for 5 s starts nothing early, and puts nothing off", async () => {
    const world = createWorld();
    world.add({ interval: 10 });
    world.add({ cron: "5 15 * * *" }, undefined, "daily");
    world.add(
      { cron: "1 15 * * *" },
      (context, sleep) => sleep(4).then(() => context.attempt === 1 && Promise.reject(1)),
      "going",
    );
    const replica = world.startReplica();
    await world.pass(61);
    replica.skew(skewMs);
    await world.pass(5);
    expect(replica.engine.isLeading).toBe(false);
    replica.skew(0);
    await world.pass("4m");
    expect(world.callsOf("job").map(({ at }) => at)).toEqual(world.callsOf("job").map((call) => call.for));
    expect(world.callsOf("job")).toHaveLength(30);
    expect(world.callsOf("daily")).toMatchObject([{ at: "2027-01-04T15:05:00Z" }]);
    expect(world.callsOf("going")[1]).toMatchObject({ attempt: 2, at: "2027-01-04T15:01:14Z" });
  });

  it("for good leaves the lead to another replica, and says so", async () => {
    const world = createWorld();
    world.add({ interval: 10 });
    const first = world.startReplica();
    await world.pass(1);
    world.startReplica();
    first.skew(skewMs);
    await world.pass(59);
    expect(world.calls.map(({ on }) => on)).toEqual(Array(6).fill("replica-2"));
    expect(world.logged("not leading, because the clock is wrong")[0].error).toMatch(
      /(ahead of|behind) the API.*--ignore-clock-skew/,
    );
  });
});

describe("a cursor that a wrong clock left in the future", () => {
  async function poisoned(skewMs) {
    const world = createWorld();
    world.add({ interval: "1m" });
    const wrong = world.startReplica({ ignoreClockSkew: true });
    wrong.skew(skewMs);
    await world.pass(1);
    expect(world.calls).toHaveLength(1);
    wrong.kill();
    world.startSolo();
    await world.pass(9);
    world.calls.length = 0;
    return world;
  }

  it.each([
    ["a suspension and a resume", [{ suspend: true }, { suspend: false }]],
    ["an edit of the schedule", [{ interval: 61 }]],
  ])("is reported, and reset by %s", async (_, edits) => {
    const world = await poisoned(365 * 86_400_000);
    const message = expect.stringMatching(/up to 2028-01-04T15:00:00Z.*suspend the job and resume it/);
    expect(world.condition("Ready")).toMatchObject({ status: "False", reason: "CursorAhead", message });
    for (const edit of edits) {
      world.edit(edit);
      await world.pass(0);
    }
    expect(world.status().lastSuccess).toBeUndefined();
    await world.pass("2m5s");
    expect(world.calls).toHaveLength(2);
    expect(world.status().lastSuccess.scheduledAt).toBe(world.calls[1].for);
  });

  it("stays through any other edit, repeats nothing, and clears when its time comes", async () => {
    const world = await poisoned(600_000);
    world.edit({ args: { deployed: true } });
    await world.pass("11m");
    expect(world.times("for")).toEqual(["15:11:00"]);
    expect(health(world).state).toBe("healthy");
  });
});

describe("a status that is wiped", () => {
  const wipe = (world) => world.store.writeStatus(world.store.get("job"), { observedGeneration: -1 });

  it.each(["InProcess", "Job"])("in mid-run (%s) is put back, and nothing runs again or is cut short", async (mode) => {
    const world = soloWorld({ interval: "1m", catchUp: "All", mode }, takes(30));
    await world.pass("5m10s");
    const before = world.status();
    await wipe(world);
    await world.pass(0);
    expect(world.status()).toEqual(before);
    await world.pass("1m");
    expect(world.times("for")).toEqual([1, 2, 3, 4, 5, 6].map((minute) => `15:0${minute}:00`));
    expect(
      world
        .runs()
        .slice(1)
        .map(({ status }) => status),
    ).toEqual(Array(5).fill("Succeeded"));
  });

  it("is put back by a replica that saw it only as a follower", async () => {
    const world = createWorld();
    world.add({ interval: "1m", catchUp: "All" });
    const leader = world.startReplica();
    await world.pass(1);
    world.startReplica();
    await world.pass("3m");
    leader.kill();
    await wipe(world);
    await world.pass("1m");
    expect(world.times("for")).toEqual(["15:01:00", "15:02:00", "15:03:00", "15:04:00"]);
  });
});

it("a handler that fails to load at first recovers by itself, and catches up", async () => {
  const world = soloWorld({ interval: 2, catchUp: "All", handler: "./late.js" });
  await world.pass(3);
  expect(world.condition("Ready").reason).toBe("InvalidHandler");
  world.handlers["./late.js"] = () => {};
  await world.pass(5);
  expect(world.times("for")).toEqual(["15:00:02", "15:00:04", "15:00:06", "15:00:08"]);
});

describe("a scheduler never guesses", () => {
  it.each([
    [{ unless: ["2027-01-04"] }, "spec.unless"],
    [{ retry: { forever: true } }, "spec.retry.forever"],
    [{ catchUp: "Some" }, 'spec.catchUp: "Some"'],
    [{ interval: undefined, sunrise: true }, "spec.sunrise"],
  ])("at %j, and leaves the cursor to a version that knows it", async (unknown, named) => {
    const world = soloWorld({ interval: "1m" });
    await world.pass(70);
    const { cursor } = world.status();
    world.edit(unknown);
    world.add({ interval: "1m", ...unknown }, undefined, "new");
    await world.pass("5m");
    const ready = {
      status: "False",
      reason: "UnknownField",
      message: expect.stringContaining(`does not know ${named}.`),
    };
    for (const name of ["job", "new"]) expect(world.condition("Ready", name)).toMatchObject(ready);
    expect([world.calls.length, world.status().cursor, world.status("new").cursor]).toEqual([1, cursor, undefined]);
  });

  it.each([
    ['{"action":"Trigger","args":{"customer":42}}', /the field "args"/],
    ['{"action":"Cancel","force":"yes"}', /its force is "yes"/],
    ['{"action":"Replay"}', /its runId is undefined/],
    ['{"action":"Skip"}', /its action is "Skip"/],
    ['{"action":"TriggerWith","args":[1]}', /its args is/],
    ['{"action":"toString"}', /its action is "toString"/],
  ])("at the request %s", async (annotation, message) => {
    const world = soloWorld({ cron: "@yearly" });
    await world.pass(0);
    world.store.patch("job", { annotations: { "scheduledjobs.dev/request": annotation } });
    await world.pass(1);
    expect(world.status().requests).toMatchObject([{ status: "Refused", message: expect.stringMatching(message) }]);
    expect(world.calls).toEqual([]);
  });
});
