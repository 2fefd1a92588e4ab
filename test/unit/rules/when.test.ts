// One-offs, manual jobs, bounds, excluded dates, and what becomes of a job that has no occurrence left.
import { describe, expect, it } from "vitest";
import { healthOf } from "../../../src/api/health.js";
import { createWorld, fail, soloWorld, takes } from "../../support/world.js";

// Each world starts on Monday 2027-01-04 at 15:00 UTC.
const occurrences = (world) => world.calls.map((call) => call.for);
const days = (world) => occurrences(world).map((time) => time.slice(8, 10));
const stretches = (world) =>
  world.runs().flatMap(({ through, status, reason, count }) => (through ? `${status} ${reason} ${count}` : []));
const health = (world) => healthOf(world.store.get("job"), world.clock.now());

describe("at", () => {
  it("runs once, in the job's zone, and leaves the job Completed, Ready and never overdue", async () => {
    const world = soloWorld({ at: "2027-01-05T09:00", timezone: "Asia/Tokyo" });
    await world.pass(1);
    expect(world.status()).toMatchObject({ nextRunAt: "2027-01-05T00:00:00Z", schedule: "at 2027-01-05T00:00:00Z" });
    expect(world.condition("Completed")).toBeUndefined();
    await world.pass("800d");
    expect(occurrences(world)).toEqual(["2027-01-05T00:00:00Z"]);
    expect([world.condition("Completed").status, world.condition("Ready").status]).toEqual(["True", "True"]);
    expect(health(world)).toMatchObject({ state: "completed", overdueMs: 0 });
  });

  it.each([
    ["2027-01-04T14:59:00Z", 1, []],
    ["2027-01-04T14:58:59Z", 0, ["Missed AlreadyPast 1"]],
  ])("created at 15:00 for %s makes %i calls, however late a scheduler comes", async (at, calls, missed) => {
    const world = createWorld();
    world.add({ at });
    await world.pass("3h");
    world.startSolo();
    await world.pass("1m");
    expect([world.calls.length, stretches(world), world.condition("Completed").status]).toEqual([
      calls,
      missed,
      "True",
    ]);
  });

  it("is not repeated by a copy that is restored at once", async () => {
    const world = soloWorld({ at: "2027-01-04T15:00:10Z" });
    await world.pass(11);
    const { status } = world.store.get("job");
    world.scheduler.kill();
    world.store.delete("job");
    await world.store.writeStatus(world.add({ at: "2027-01-04T15:00:10Z" }), status);
    world.startSolo();
    await world.pass("5m");
    expect([world.calls.length, world.runs().length, world.condition("Completed").status]).toEqual([1, 1, "True"]);
  });

  it("runs again at a new time, also one that is set and passes in downtime, but not at one that was past", async () => {
    const world = soloWorld({ at: "2027-01-04T15:10:00Z" });
    await world.pass("5m");
    world.edit({ at: "2027-01-04T15:20:00Z" });
    await world.pass("20m");
    world.scheduler.kill();
    world.edit({ at: "2027-01-04T15:30:00Z" });
    await world.pass("1h");
    world.startSolo();
    await world.pass("1m");
    world.edit({ at: "2027-01-04T16:00:00Z" });
    await world.pass("1h");
    expect(world.times("for")).toEqual(["15:20:00", "15:30:00"]);
    expect(stretches(world)).toEqual(["Missed AlreadyPast 1"]);
  });

  it("is not Completed while it retries, and a failure stands", async () => {
    const world = soloWorld({ at: "2027-01-04T15:00:01Z", deleteAfter: 0 }, fail);
    await world.pass(5);
    expect(world.condition("Completed")).toBeUndefined();
    await world.pass("9d");
    expect([world.condition("Completed").status, health(world).state]).toEqual(["True", "failing"]);
  });
});

describe("deleteAfter", () => {
  it.each([
    ["1d", 86_410],
    [0, 130],
  ])("%s deletes the job %i s after its creation", async (deleteAfter, seconds) => {
    const world = soloWorld({ at: "2027-01-04T15:00:10Z", deleteAfter });
    await world.pass(seconds - 1);
    expect(world.store.get("job")).toBeDefined();
    await world.pass(1);
    expect(world.store.get("job")).toBeUndefined();
  });

  it("counts from a one-off's own time, also where that was just past when it was set", async () => {
    const world = soloWorld({ at: "2027-01-04T14:59:10Z", deleteAfter: 0 });
    await world.pass(69);
    expect([world.calls.length, !!world.store.get("job")]).toEqual([1, true]);
    await world.pass(1);
    expect(world.store.get("job")).toBeUndefined();
  });

  it("waits for a listener, and spares a job that gets a new time meanwhile", async () => {
    const world = createWorld();
    world.add({ at: "2027-01-04T15:00:10Z", deleteAfter: 0 });

    const deliver = async ({ run }) =>
      world.clock.now() < Date.parse(run.finishedAt) + 600_000 && Promise.reject(new Error("down"));
    world.startSolo({ durableListeners: [{ name: "onRun", deliver }] });
    await world.pass("9m");
    world.edit({ at: "2027-01-04T16:00:00Z" });
    await world.pass("1h");
    expect([world.calls.length, !!world.store.get("job")]).toEqual([2, true]);
    await world.pass("2m");
    expect(world.store.get("job")).toBeUndefined();
  });
});

it("a manual job runs only on request, and never completes", async () => {
  const world = soloWorld({ manual: true, timezone: "Asia/Tokyo" });
  await world.pass("30d");
  await world.request();
  expect(world.calls).toMatchObject([{ trigger: "Manual", context: { date: "2027-02-04" } }]);
  expect([world.status().schedule, world.condition("Completed"), health(world).state]).toEqual([
    "manual",
    undefined,
    "healthy",
  ]);
  expect(
    await world.request({ action: "Backfill", from: "2027-01-01T00:00:00Z", to: "2027-02-01T00:00:00Z" }),
  ).toMatchObject({ status: "Refused" });
});

describe("startAt and endAt", () => {
  it("are included, and a date as the end takes in its day", async () => {
    const world = soloWorld({
      cron: "0 23 * * *",
      timezone: "Europe/Paris",
      startAt: "2027-01-06T23:00",
      endAt: "2027-01-08",
    });
    await world.pass("30d");
    expect([days(world), stretches(world), health(world).state]).toEqual([["06", "07", "08"], [], "completed"]);
  });

  it("make every other Friday at 09:00, through a change of the clocks, and nothing before the job's creation", async () => {
    const world = soloWorld({ interval: "2w", timezone: "America/New_York", startAt: "2026-12-11T09:00" });
    await world.pass("75d");
    expect(occurrences(world).map((time) => time.slice(5, 13))).toEqual([
      "01-08T14",
      "01-22T14",
      "02-05T14",
      "02-19T14",
      "03-05T14",
      "03-19T13",
    ]);
  });

  it("an end that is put off keeps the cadence, and reopens no time that had passed", async () => {
    const world = soloWorld({ interval: "7m", catchUp: "All", endAt: "2027-01-04T15:15:00Z" });
    await world.pass("30m");
    world.edit({ endAt: "2027-01-04T15:45:00Z" });
    await world.pass("10m");
    // Before that end, and seen only after it.
    world.scheduler.kill();
    world.edit({ endAt: "2027-01-04T16:00:00Z" });
    await world.pass("1h");
    world.startSolo();
    await world.pass("1m");
    expect(world.times("for")).toEqual(["07", "14", "35", "42", "49", "56"].map((minute) => `15:${minute}:00`));
  });
});

describe("except", () => {
  const HOLIDAYS = {
    cron: "0 23 * * *",
    timezone: "America/Los_Angeles",
    except: ["2027-01-05", "2027-01-07..2027-01-08"],
  };

  it("skips those days in the job's zone, says so, and shows the next run that will happen", async () => {
    const world = soloWorld(HOLIDAYS);
    await world.pass("1d");
    expect(world.status().nextRunAt).toBe("2027-01-07T07:00:00Z");
    await world.pass("5d");
    expect(world.calls.map(({ context }) => context.date)).toEqual(["2027-01-04", "2027-01-06", "2027-01-09"]);
    expect(stretches(world)).toEqual(["Skipped Excluded 2", "Skipped Excluded 1"]);
  });

  it.each([
    ["Latest", ["07"], ["Skipped Excluded 2", "Skipped Excluded 1", "Missed Superseded 1"]],
    ["All", ["05", "07"], ["Skipped Excluded 2", "Skipped Excluded 1"]],
  ])("after downtime, %s catches up only what is not excluded", async (catchUp, ran, recorded) => {
    const world = createWorld();
    world.add({ ...HOLIDAYS, catchUp });
    await world.pass("5d");
    world.startSolo();
    await world.pass("1m");
    expect([days(world), stretches(world)]).toEqual([ran, recorded]);
  });

  it("an edit leaves a backlog alone, and reopens no day that has passed", async () => {
    const world = soloWorld({ ...HOLIDAYS, catchUp: "All" });
    await world.pass(1);
    world.scheduler.kill();
    await world.pass("3d");
    world.edit({ except: undefined });
    world.startSolo();
    await world.pass("3d");
    expect(world.calls.map(({ context }) => context.date.slice(8))).toEqual(["04", "06", "07", "08", "09"]);
    expect(world.status().cursor.closed).toBeUndefined();
  });

  it("a second edit on an excluded day reopens nothing since the first", async () => {
    const world = soloWorld({ interval: "7m", catchUp: "All", except: ["2027-01-04"] });
    await world.pass("10m");
    world.edit({ endAt: "2027-02-01" });
    await world.pass("30m");
    world.edit({ except: undefined });
    await world.pass("10m");
    expect(world.times("for")).toEqual(["15:42:00", "15:49:00"]);
  });

  it("costs a job of every second a write an hour, and a backfill leaves those days out", async () => {
    const world = soloWorld({ interval: 1, except: ["2027-01-04"] });
    await world.pass("8h");
    expect([world.calls.length, world.scheduler.writes < 12, health(world).overdueMs]).toEqual([0, true, 0]);
    world.edit({ interval: undefined, cron: "@daily", except: ["2027-01-02"] });
    const request = await world.request({
      action: "Backfill",
      from: "2027-01-01T00:00:00Z",
      to: "2027-01-03T00:00:00Z",
    });
    await world.pass("1m");
    expect([request.total, days(world), world.status().requests[0].status]).toEqual([2, ["01", "03"], "Done"]);
  });
});

it.each([
  [{ at: "tomorrow" }, /^at: "tomorrow" is not a valid ISO time/],
  [{ at: "2027-03-14T02:30", timezone: "America/New_York" }, /does not exist in America/],
  [{ at: "2027-03-14", timezone: "Europe/Pariss" }, /did you mean Europe\/Paris/],
  [{ cron: "@daily", except: ["2027-02-30"] }, /^except: "2027-02-30" is not a date/],
  [{ cron: "@daily", except: ["2027-12-31..2027-12-24"] }, /write 2027-12-24..2027-12-31/],
  [{ cron: "@daily", startAt: "2027-03-01", endAt: "2027-02-01" }, /is before startAt/],
])("%j is not Ready, and says why", async (spec, message) => {
  const world = soloWorld(spec);
  await world.pass("400d");
  expect([world.calls, world.condition("Completed")]).toEqual([[], undefined]);
  expect(world.condition("Ready")).toMatchObject({
    reason: "InvalidSchedule",
    message: expect.stringMatching(message),
  });
});

describe.each(["InProcess", "Job"])("overlap: Replace in %s mode", (mode) => {
  const slowToStop = ({ signal }, sleep) =>
    new Promise((resolve) => signal.addEventListener("abort", () => resolve(sleep("70s"))));

  it("stops the run, and starts the occurrence once that has ended, even under catchUp: None", async () => {
    const world = soloWorld({ cron: "*/5 * * * *", overlap: "Replace", catchUp: "None", mode }, slowToStop);
    await world.pass("12m");
    expect([world.times("for"), world.times()]).toEqual([
      ["15:05:00", "15:10:00"],
      ["15:05:00", "15:11:10"],
    ]);
    expect(world.runs()[1]).toMatchObject({ status: "Cancelled", reason: "Replaced" });
    expect(health(world).state).not.toBe("failing");
    await world.pass("5m");
    expect(health(world)).toMatchObject({ state: "failing", problem: expect.stringContaining("overlap is Replace") });
  });

  it("leaves alone a run that was asked for, and one of a suspended job", async () => {
    const world = soloWorld({ cron: "*/5 * * * *", overlap: "Replace", mode }, takes("6m"));
    await world.request();
    await world.pass("7m");
    world.edit({ suspend: true });
    await world.pass("10m");
    expect(world.runs()).toMatchObject([{ status: "Succeeded" }, { status: "Succeeded", trigger: "Manual" }]);
  });
});

describe("a request", () => {
  it("merges its args over the spec's for that run, which a replay keeps, and records who asked", async () => {
    const world = soloWorld({ manual: true, args: { region: "eu", all: true } });
    const { runId } = await world.request({
      action: "TriggerWith",
      args: { all: false, token: "s3cr3t-token" },
      requestedBy: "ann",
    });
    await world.request();
    await world.request({ action: "Replay", runId, requestedBy: "bob" });
    expect(world.calls.map(({ context }) => context.args.all)).toEqual([false, true, false]);
    expect(world.runs().map(({ requestedBy, args }) => [requestedBy, args?.all])).toEqual([
      ["bob", false],
      [undefined, undefined],
      ["ann", false],
    ]);
    expect(JSON.stringify(world.logs)).not.toContain("s3cr3t");
    expect(await world.request({ action: "TriggerWith", args: { text: "x".repeat(2048) } })).toMatchObject({
      status: "Refused",
    });
  });

  it.each([
    ["retries", fail],
    ["is deferred", ({ defer }) => defer("3h")],
  ])("to retry makes a run that %s go now", async (_, handler) => {
    const world = soloWorld({ manual: true, retry: { backoff: "3h" } }, handler);
    expect(await world.request({ action: "Retry" })).toMatchObject({ status: "Refused" });
    await world.request();
    await world.pass("1m");
    expect(await world.request({ action: "Retry" })).toMatchObject({ action: "Retry", status: "Done" });
    expect(world.times()).toEqual(["15:00:00", "15:01:00"]);
  });
});

describe("a job that runs a CronJob", () => {
  function withCronJob(spec, state) {
    const world = createWorld();
    world.kubeJobs.check = async () => undefined;
    world.kubeJobs.cronJobOf = () => state;
    world.handlers[""] = () => {};
    world.add({ ...spec, handler: undefined, job: { cronJob: "old" } });
    const scheduler = world.startSolo();
    return { ...world, change: (fields) => (Object.assign(state, fields), scheduler.engine.resync()) };
  }

  it("starts nothing until it is handed over and its Job has ended, nor anything that it started itself", async () => {
    const world = withCronJob({ cron: "* * * * *", catchUp: "All" }, { validationError: "not suspended" });
    await world.pass("2m30s");
    expect(world.condition("Ready")).toMatchObject({ status: "False", reason: "CronJobNotHandedOver" });
    world.change({ validationError: undefined, activeJob: "old-1", through: Date.parse("2027-01-04T15:02:00Z") });
    await world.pass("1m");
    expect(world.status().error).toContain("Waiting for old-1");
    world.change({ activeJob: undefined });
    await world.pass("1m");
    expect([world.times("for"), stretches(world)]).toEqual([["15:03:00", "15:04:00"], ["Skipped CronJob 2"]]);
  });

  it("leaves an occurrence to a controller that was starting it as the CronJob was suspended", async () => {
    const world = withCronJob({ cron: "* * * * *" }, { validationError: "not suspended" });
    await world.pass("1m");
    world.change({ validationError: undefined });
    await world.pass(2);
    world.change({ through: Date.parse("2027-01-04T15:01:00Z") });
    await world.pass("1m");
    expect(world.times("for")).toEqual(["15:02:00"]);
  });

  it("goes on with the count of its @every", async () => {
    const world = withCronJob({ interval: "1h" }, { through: Date.parse("2027-01-04T14:20:00Z") });
    await world.pass("2h");
    expect(world.times("for")).toEqual(["15:20:00", "16:20:00"]);
  });
});

it("a one-off in between does not bring back an occurrence that ran before the clock stepped back", async () => {
  const world = soloWorld({ cron: "* * * * *" });
  await world.pass("61s");
  world.clock.step(-50_000);
  world.edit({ cron: undefined, at: "2027-01-04T15:00:20Z" });
  await world.pass("15s");
  world.edit({ cron: "* * * * *", at: undefined });
  await world.pass("100s");
  expect(world.times("for")).toEqual(["15:01:00", "15:00:20", "15:02:00"]);
});

it("a one-off for a time that the backlog already owes runs once", async () => {
  const world = soloWorld({ cron: "* * * * *", catchUp: "All" });
  await world.pass(1);
  world.scheduler.kill();
  world.edit({ cron: undefined, at: "2027-01-04T15:02:00Z" });
  await world.pass("150s");
  world.startSolo();
  await world.pass("5m");
  expect(world.times("for")).toEqual(["15:01:00", "15:02:00"]);
});

it("an end that is put off unseen does not let what fell due during a run start after it", async () => {
  const world = soloWorld({ interval: 10, endAt: "2027-01-04T15:00:25Z" }, takes(45));
  await world.pass(11);
  world.scheduler.kill();
  const { status } = world.store.get("job");
  world.edit({ endAt: undefined });
  await world.pass(45);
  const lastRun = { ...status.lastRun, status: "Succeeded", finishedAt: "2027-01-04T15:00:55Z" };
  const busy = { from: lastRun.startedAt, until: lastRun.finishedAt };
  await world.store.writeStatus(world.store.get("job"), { ...status, attempt: undefined, lastRun, busy });
  world.startSolo();
  await world.pass(5);
  expect(world.times("for")).toEqual(["15:00:10", "15:01:00"]);
});

it("an end does not change the jitter of the last occurrence", async () => {
  const startsWith = async (bounds) => {
    const world = soloWorld({ interval: 10, jitter: "1h", ...bounds });
    await world.pass(40);
    return world.calls.slice(0, 2).map(({ at }) => at);
  };
  expect(await startsWith({ endAt: "2027-01-04T15:00:25Z" })).toEqual(await startsWith({}));
});

it("a one-off that is set in downtime runs, although the schedule before it excluded that day", async () => {
  const world = soloWorld({ interval: 10, except: ["2027-01-04"] });
  await world.pass(1);
  world.scheduler.kill();
  world.edit({ interval: undefined, except: undefined, at: "2027-01-04T15:00:15Z" });
  await world.pass(30);
  world.startSolo();
  await world.pass(10);
  expect(world.times("for")).toEqual(["15:00:15"]);
});
