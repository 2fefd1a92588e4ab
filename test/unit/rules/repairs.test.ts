// A failure stays in sight until it is repaired or dismissed, and a repair happens once.
import { describe, expect, it } from "vitest";
import { healthOf } from "../../../src/api/health.js";
import { parseSelector } from "../../../src/api/selector.js";
import { JobsClient } from "../../../src/client/jobs-client.js";
import { ACTIONS } from "../../../src/dashboard/actions.js";
import { createWorld, fail, soloWorld, takes } from "../../support/world.js";
import { memoryEngine } from "../client/engine.js";

// Each world starts on Monday 2027-01-04 at 15:00 UTC.
const NIGHTLY = { cron: "0 23 * * *", retry: { maxAttempts: 1 } };
const BILLING = { ...NIGHTLY, catchUp: "All" };
const health = (world) => healthOf(world.store.get("job"), world.clock.now());
const failsOn =
  (...days) =>
  ({ date, trigger }) =>
    trigger === "Schedule" && days.includes(Number(date.slice(8))) && fail();
const replayed = (world) =>
  world.calls.filter(({ trigger }) => trigger === "Replay").map(({ context }) => Number(context.date.slice(8)));
const listed = (world) =>
  (world.status().unrepaired ?? []).map(({ scheduledAt, count = 1 }) => `${scheduledAt.slice(8, 10)} x${count}`);
const night = (day) => `job-202701${String(day).padStart(2, "0")}t230000`;

describe("under catchUp: All", () => {
  it("a failed night outlasts later successes, historyLimit and a trigger, and says so", async () => {
    const world = soloWorld({ ...BILLING, historyLimit: { failed: 0 } }, failsOn(5));
    await world.pass("30d");
    await world.request();
    const line = "The run for 2027-01-05T23:00:00Z is unrepaired: Error: boom";
    expect([health(world), world.status().error]).toMatchObject([{ state: "failing", problem: line }, line]);
    await world.request({ action: "Replay", runId: night(5) });
    expect([health(world).state, world.status().unrepaired, world.status().error]).toEqual([
      "healthy",
      undefined,
      undefined,
    ]);
  });

  it("a failure from before the upgrade does not count once a later night has succeeded", async () => {
    const world = soloWorld(BILLING, failsOn(4));
    await world.pass("1d");
    await world.store.writeStatus(world.store.get("job"), { ...world.status(), unrepaired: undefined });
    expect(health(world).state).toBe("failing");
    await world.pass("1d");
    expect(health(world).state).toBe("healthy");
  });

  it("deleteAfter waits until the failure is settled", async () => {
    const world = soloWorld({ ...BILLING, endAt: "2027-01-06", deleteAfter: "1h" }, failsOn(5));
    await world.pass("9d");
    expect(health(world).state).toBe("failing");
    world.store.patch("job", { annotations: { "scheduledjobs.dev/request": '{"action":"Dismiss"}' } });
    await world.pass(1);
    expect(world.store.list()).toEqual([]);
  });

  it("a stretch holds only consecutive failures, and a backfill or a dismissal cuts it", async () => {
    const world = soloWorld(BILLING, failsOn(4, 5, 6, 7, 8, 10));
    await world.pass("9d");
    expect(listed(world)).toEqual(["04 x5", "10 x1"]);
    await world.request({ action: "Backfill", from: "2027-01-06T00:00:00Z", to: "2027-01-07T00:00:00Z" });
    await world.request({ action: "Dismiss", runId: night(7), requestedBy: "ann" });
    expect(listed(world)).toEqual(["04 x2", "08 x1", "10 x1"]);
    expect(world.runs().find(({ id }) => id === night(7)).dismissedBy).toBe("ann");
    expect(world.logged("failure dismissed")).toMatchObject([{ runId: night(7), requestedBy: "ann" }]);
    expect(await world.request({ action: "Dismiss", runId: night(9) })).toMatchObject({ status: "Refused" });
    await world.request({ action: "ReplayFailed" });
    await world.pass(1);
    expect([replayed(world), health(world).state]).toEqual([[4, 5, 8, 10], "healthy"]);
  });

  it("failures on both sides of an edit of the schedule are replayed as they were", async () => {
    const world = soloWorld(BILLING, ({ trigger }) => trigger === "Schedule" && fail());
    await world.pass("2d");
    world.edit({ cron: "0 11,23 * * *" });
    await world.pass("1d");
    const failed = world.calls.map((call) => call.for);
    await world.request({ action: "ReplayFailed" });
    await world.pass(1);
    expect(world.calls.slice(failed.length).map((call) => call.for)).toEqual(failed);
  });

  it("a long stretch that fails again stays one entry, and each is tried once", async () => {
    const world = soloWorld({ ...BILLING, cron: "* * * * *" }, fail);
    await world.pass("150m");
    await world.request({ action: "ReplayFailed" });
    await world.pass(30);
    expect([listed(world), world.status().requests]).toMatchObject([["04 x150"], [{ status: "Done", failed: 150 }]]);
  });

  it("the oldest become a count once status has no room for them, and only dismiss clears that", async () => {
    const world = soloWorld(
      { manual: true, retry: { maxAttempts: 1 } },
      ({ trigger }) => trigger === "Manual" && fail(),
    );
    for (let customer = 0; customer < 130; customer++) {
      await world.request({ action: "TriggerWith", args: { customer, note: "x".repeat(2000) } });
      await world.pass(1);
    }
    const { unrepaired, olderUnrepaired, owedCount } = world.status();
    expect([unrepaired.length + olderUnrepaired, owedCount, unrepaired[0].args.customer]).toEqual([
      130,
      130,
      olderUnrepaired,
    ]);
    expect(unrepaired.length).toBeGreaterThan(100);
    await world.request({ action: "ReplayFailed" });
    await world.pass(30);
    expect([listed(world), health(world)]).toMatchObject([
      [],
      { state: "failing", problem: expect.stringContaining(`: ${olderUnrepaired}.`) },
    ]);
    await world.request({ action: "Dismiss" });
    expect(health(world).state).toBe("healthy");
  });

  it("a replay of all goes on through a crash, and leaves out what is dismissed meanwhile", async () => {
    const world = createWorld();
    world.add(BILLING, (context, sleep) => (context.trigger === "Replay" ? sleep(10) : fail()));
    const solo = world.startSolo();
    await world.pass("4d");
    world.edit({ retry: { maxAttempts: 2 } });
    await world.request({ action: "ReplayFailed" });
    await world.request({ action: "Dismiss", runId: night(7) });
    await world.pass(15);
    solo.kill();
    world.startSolo();
    await world.pass("1m");
    expect([replayed(world), world.status().requests[0]]).toMatchObject([[4, 5, 5, 6], { status: "Done", total: 3 }]);
  });
});

describe("under the other policies", () => {
  it.each([20, 0])(
    "a trigger on the next day leaves the failure, with %i kept, and the next night clears it",
    async (failed) => {
      const world = soloWorld({ ...NIGHTLY, historyLimit: { failed } }, failsOn(4));
      await world.pass("17h");
      await world.request();
      expect([world.status().lastRun.status, health(world).state]).toEqual(["Succeeded", "failing"]);
      await world.pass("1d");
      expect([health(world).state, world.status().unrepaired]).toEqual(["healthy", undefined]);
    },
  );

  it.each([
    ["of the same date", NIGHTLY, "8h30m"],
    ["of a job with no coming occurrence", { at: "2027-01-04T23:00", retry: { maxAttempts: 1 } }, "3d"],
  ])("a trigger %s clears it", async (_, spec, wait) => {
    const world = soloWorld(spec, failsOn(4));
    await world.pass(wait);
    expect(health(world).state).toBe("failing");
    await world.request();
    expect(health(world).failure).toBeUndefined();
  });

  it.each([20, 0])("a dismissal holds, with %i kept", async (failed) => {
    const world = soloWorld({ ...NIGHTLY, historyLimit: { failed } }, (context, sleep) =>
      context.date.endsWith("04") ? fail() : sleep("30m"),
    );
    await world.pass("1d");
    await world.request({ action: "Dismiss" });
    await world.pass("8h10m");
    expect([world.status().lastRun.status, health(world).failure]).toEqual(["Running", undefined]);
  });

  it("a replay of all still repairs each, if a scheduled run succeeds in between", async () => {
    const world = soloWorld({ ...NIGHTLY, timeout: "1d" }, (context, sleep) =>
      context.trigger === "Replay" ? sleep("9h") : failsOn(4, 5)(context),
    );
    await world.pass("2d");
    await world.request({ action: "ReplayFailed" });
    await world.pass("20h");
    expect([world.calls.slice(2).map(({ trigger }) => trigger), replayed(world)]).toEqual([
      ["Replay", "Schedule", "Replay"],
      [4, 5],
    ]);
  });
});

describe.each(["InProcess", "Job"])("in %s mode, billing that failed for good at customer 21", (mode) => {
  it.each([
    [{ action: "Replay", runId: night(4), resume: true }, 20],
    [{ action: "ReplayFailed", resume: true }, 20],
    [{ action: "Replay", runId: night(4) }, undefined],
  ])("with %j goes on from %s", async (request, resumeFrom) => {
    const world = soloWorld(
      { ...BILLING, mode, historyLimit: { failed: 0 } },
      async ({ date, trigger, checkpoint }) => {
        if (trigger !== "Schedule" || !date.endsWith("04")) return;
        await checkpoint(20);
        await fail();
      },
    );
    await world.pass("3d");
    await world.request(request);
    await world.pass(10);
    expect(world.calls.at(-1).context).toMatchObject({ date: "2027-01-04", resumeFrom });
    expect([world.status().lastRun.resumedFrom, health(world).state]).toEqual([resumeFrom?.toString(), "healthy"]);
  });
});

it("a run keeps its last 10 earlier attempts, each with its times, its cause and where it resumed", async () => {
  const world = soloWorld(
    { manual: true, retry: { maxAttempts: 13, backoff: 0 } },
    async ({ attempt, checkpoint }, sleep) => {
      await checkpoint(attempt);
      await sleep(1);
      if (attempt < 13) await fail();
    },
  );
  await world.request();
  await world.pass(20);
  const { earlierAttempts, resumedFrom, checkpoint } = world.status().lastRun;
  expect([earlierAttempts.length, resumedFrom, checkpoint]).toEqual([10, "12", undefined]);
  expect(earlierAttempts[0]).toEqual({
    attempt: 3,
    startedAt: "2027-01-04T15:00:02Z",
    finishedAt: "2027-01-04T15:00:03Z",
    reason: "HandlerError",
    error: "Error: boom",
    resumedFrom: "2",
  });
});

it("the checkpoint of an archived run is taken only beside args, by which the operator policy knows it", async () => {
  const world = soloWorld({ manual: true });
  const request = { action: "ReplayArchived", runId: "old", scheduledAt: "2027-01-01T00:00:00Z", checkpoint: "7" };
  expect(await world.request(request)).toMatchObject({ status: "Refused" });
  await world.request({ ...request, args: {} });
  expect(world.calls).toMatchObject([{ context: { resumeFrom: 7 } }]);
});

describe("two people at the page", () => {
  async function failedJob(spec) {
    const calls = [];
    const engine = memoryEngine({
      work: ({ trigger }) => (calls.push(trigger), trigger === "Replay" ? engine.nap(2000) : fail()),
    });
    engine.create("job", "work", spec);
    await engine.start();
    const press = (action, seen) =>
      ACTIONS[action](new JobsClient(engine.jobs, engine.clock), "job", {
        target,
        seen,
      }).then(
        () => "done",
        ({ message }) => message,
      );
    const { id: target } = await engine.settle(new JobsClient(engine.jobs, engine.clock).trigger("job"));
    return { engine, calls, press };
  }

  it.each([0, 300, 7000])("who replay one failure %i ms apart repair it once", async (gapMs) => {
    const { engine, calls, press } = await failedJob({ retry: { maxAttempts: 1 } });
    const first = press("replay", "unrepaired");
    if (gapMs) await engine.advance(gapMs);
    const answers = await engine.settle(Promise.all([first, press("replay", "unrepaired")]));
    await engine.advance(10_000);
    expect([answers.sort(), calls]).toEqual([
      ["done", expect.stringContaining("already")],
      ["Manual", "Replay"],
    ]);
  });

  it.each([0, 7000])("who press Retry now %i ms apart use one attempt", async (gapMs) => {
    const { engine, calls, press } = await failedJob({ retry: { maxAttempts: 5, backoff: "1h" } });
    const seen = engine.status("job").lastRun.nextAttemptAt;
    await engine.advance(1000);
    const first = press("retry", seen);
    if (gapMs) await engine.advance(gapMs);
    const answers = await engine.settle(Promise.all([first, press("retry", seen)]));
    expect([answers.filter((each) => each === "done").length, calls.length]).toEqual([1, 2]);
  });

  it("the scheduler itself refuses a second replay of a failure", async () => {
    const world = soloWorld(NIGHTLY, (context, sleep) =>
      context.trigger === "Replay" ? takes(5)(context, sleep) : fail(),
    );
    await world.pass("1d");
    await world.request({ action: "ReplayFailed" });
    expect(await world.request({ action: "Replay", runId: night(4) })).toMatchObject({ status: "Refused" });
    expect(await world.request({ action: "ReplayFailed" })).toMatchObject({ status: "Done", total: 0 });
  });
});

it.each([
  ["team=shop", true],
  ["team == shop, tier!=b", true],
  ["tier in (a, b),!legacy", true],
  ["team notin (shop)", false],
  ["legacy", false],
  ["legacy!=x,team", true],
])("the selector %s matches: %s", (selector, expected) => {
  expect(parseSelector(selector)({ team: "shop", tier: "a" })).toBe(expected);
});
