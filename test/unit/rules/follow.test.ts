// A job that follows its CronJob, on the virtual clock.
import { describe, expect, it } from "vitest";
import { followedOf } from "../../../src/api/cron-job.js";
import { healthOf } from "../../../src/api/health.js";
import { toFollowing } from "../../../src/cli/adopt/translate.js";
import { createWorld, fail, takes } from "../../support/world.js";

const cronJobWith = ({ job = {}, ...spec } = {}) => ({
  metadata: { name: "job", uid: "cron", generation: 1 },
  spec: { schedule: "*/10 * * * *", jobTemplate: { spec: { template: { spec: {} }, ...job } }, ...spec },
});

function following(cronJob = {}, spec = {}, command = () => {}) {
  const world = createWorld();
  const state = { followed: followedOf(cronJobWith(cronJob)), times: {} };
  world.kubeJobs.check = async () => undefined;
  world.kubeJobs.cronJobOf = ({ metadata }) => (metadata.name === "job" ? state : undefined);
  world.kubeJobs.updateCronJob = async (_job, times) => void Object.assign(state.times, times);
  world.handlers[""] = command;
  world.add({ handler: undefined, job: { follow: true }, ...spec });
  const scheduler = world.startSolo();
  const change = (fields) => (Object.assign(state, fields), scheduler.engine.resync());
  return {
    ...world,
    state,
    change,
    scheduler,
    upgrade: (changed) => change({ followed: followedOf(cronJobWith(changed)) }),
    health: () => healthOf(world.store.get("job"), world.clock.now()).state,
  };
}

it("takes each change of the schedule, zone and retries as an edit", async () => {
  const world = following({ job: { backoffLimit: 0 } }, {}, fail);
  await world.pass("15m");
  world.upgrade({ schedule: "5,30 0 * * *", timeZone: "Asia/Tokyo", job: { backoffLimit: 1 } });
  await world.pass("30m");
  expect(world.calls.map((call) => `${call.for.slice(11, 16)} ${call.attempt} ${call.context.timezone}`)).toEqual([
    "15:10 1 UTC",
    "15:30 1 Asia/Tokyo",
    "15:30 2 Asia/Tokyo",
  ]);
  expect(world.status()).toMatchObject({ schedule: "5,30 0 * * *", timezone: "Asia/Tokyo" });
});

it.each([
  [{}, { cron: "20 * * * *" }, ["15:20:00"]],
  [{ schedule: "20 0 * * *", timeZone: "UTC" }, { timezone: "Asia/Tokyo" }, ["15:20:00"]],
  [{ timeZone: "Asia/Tokyo" }, { cron: "20 0 * * *" }, ["15:20:00"]],
  [{ schedule: "@every 20m" }, { timezone: "Asia/Tokyo" }, ["15:20:00"]],
  [{ timeZone: "Asia/Tokyo" }, { interval: "20m" }, ["15:20:00"]],
  [{}, { startAt: "2027-01-04T15:15:00Z" }, ["15:20:00"]],
  [{}, { manual: true }, []],
  [{ schedule: "0 0 31 2 *" }, { manual: false }, []],
])("beside %j, its own %j wins", async (cronJob, spec, times) => {
  const world = following(cronJob, spec);
  await world.pass("25m");
  expect([world.times("for"), world.condition("Ready").status]).toEqual([times, "True"]);
});

it("beside after, has neither the CronJob's schedule, zone nor Replace, and leaves its lastScheduleTime", async () => {
  const world = following({ timeZone: "Asia/Tokyo", concurrencyPolicy: "Replace" }, { after: "export" }, takes("5m"));
  world.add({ cron: "1,2 15 * * *" }, undefined, "export");
  await world.pass("1h");
  expect(world.runs()).toMatchObject(Array(2).fill({ status: "Succeeded", timezone: "UTC" }));
  expect(Object.keys(world.state.times)).toEqual(["lastSuccessfulTime"]);
});

it("keeps its schedule while the CronJob is gone, and catches up when it is back", async () => {
  const world = following({}, { catchUp: "All" });
  await world.pass("15m");
  const { followed } = world.state;
  world.change({ followed: undefined, validationError: "There is no CronJob" });
  await world.pass("20m");
  world.change({ followed, validationError: undefined });
  await world.pass("1m");
  expect(world.times("for")).toEqual(["15:10:00", "15:20:00", "15:30:00"]);
});

it("does not owe what a resumed CronJob ran, though the deploy that suspends it again changes its schedule", async () => {
  const world = following({}, { catchUp: "All" });
  await world.pass("15m");
  world.change({ validationError: "not suspended" });
  await world.pass("20m");
  const followed = followedOf(cronJobWith({ schedule: "45 * * * *" }));
  world.change({ validationError: undefined, through: Date.parse("2027-01-04T15:30:00Z"), followed });
  await world.pass("15m");
  expect(world.times("for")).toEqual(["15:10:00", "15:45:00"]);
});

it("adds no time limit, but a run that has skipped occurrences for a day is overdue", async () => {
  const world = following({ schedule: "10 * * * *" }, {}, takes("30h"));
  await world.pass("23h");
  expect(world.health()).toBe("new");
  await world.pass("6h");
  expect(world.health()).toBe("overdue");
  await world.pass("90m");
  expect(world.status().lastRun).toMatchObject({ status: "Succeeded", attempts: 1 });
});

describe("a Pod that cannot start", () => {
  /** The Pod of the first attempt stays pending. */
  function stuck(cronJob, spec) {
    const world = following({ schedule: "10 15 * * *", job: { backoffLimit: 0 }, ...cronJob }, spec);
    const { kubeJobs } = world;
    const [unsuspend, cached] = [kubeJobs.unsuspend.bind(kubeJobs), kubeJobs.cached.bind(kubeJobs)];
    let since;
    kubeJobs.unsuspend = async (job) => (job.claim === 1 ? void (since ??= world.clock.now()) : unsuspend(job));
    const pending = (job) => ({
      ...job,
      wasUnsuspended: true,
      report: { state: "pending", since, cause: "Unschedulable" },
    });
    kubeJobs.cached = (owner) => cached(owner).map((job) => (job.claim === 1 && since ? pending(job) : job));
    kubeJobs.read = async (_name, uid) => world.kubeJobsOf().find((job) => job.uid === uid);
    return {
      ...world,
      hasFailed: () => world.runs().some(({ reason, status }) => reason === "PodNotStarted" && status === "Failed"),
    };
  }

  it("is overdue, and fails only for the next occurrence, which then runs", async () => {
    const world = stuck({ schedule: "10 15,18 * * *" });
    await world.pass("3h");
    expect([world.health(), world.hasFailed()]).toEqual(["overdue", false]);
    await world.pass("11m");
    expect([world.times("for"), world.hasFailed()]).toEqual([["18:10:00"], true]);
  });

  it("fails past startTimeout once the template has changed", async () => {
    const world = stuck();
    await world.pass("15m");
    world.upgrade({ schedule: "10 15 * * *", job: { backoffLimit: 0, template: { spec: { hostname: "new" } } } });
    await world.pass("9m");
    expect(world.hasFailed()).toBe(false);
    await world.pass("2m");
    expect(world.hasFailed()).toBe(true);
  });

  it("fails at startTimeout if no occurrence is to come", async () => {
    const world = stuck({}, { endAt: "2027-01-04" });
    await world.pass("26m");
    expect(world.hasFailed()).toBe(true);
  });
});

describe("finished Jobs", () => {
  const claims = (world) => world.kubeJobsOf().map(({ claim }) => claim);

  it("stay by the CronJob's history limits", async () => {
    const world = following({ successfulJobsHistoryLimit: 1 });
    await world.pass("45m");
    expect(claims(world)).toEqual([4]);
  });

  it("that failed go once their run has succeeded, which keeps their error", async () => {
    const world = following({}, {}, ({ attempt }) => attempt === 1 && fail());
    await world.pass("10m5s");
    expect(claims(world)).toEqual([1]);
    await world.pass("1m");
    expect([claims(world), world.status().lastRun.earlierAttempts]).toMatchObject([[2], [{ error: "Error: boom" }]]);
  });

  it("that failed go once their run is repaired", async () => {
    const world = following({ job: { backoffLimit: 0 } }, {}, ({ trigger }) => trigger === "Schedule" && fail());
    await world.pass("11m");
    expect(claims(world)).toEqual([1]);
    await world.request({ action: "ReplayFailed" });
    expect(claims(world)).toEqual([2]);
  });

  it.each(["defer", "skip"])("go when their handler returned %s, since they would show as failed", async (how) => {
    const world = createWorld();
    world.add({ cron: "1 15 * * *", mode: "Job" }, (context) => context[how]("1h"));
    world.startSolo();
    await world.pass("2m");
    expect([world.calls.length, claims(world)]).toEqual([1, []]);
  });
});

describe("a job that does not follow", () => {
  const OLD = {
    cron: "*/10 * * * *",
    timezone: "UTC",
    mode: "Job",
    retry: { maxAttempts: 7 },
    job: { cronJob: "job" },
  };

  it("says when the CronJob has another schedule", async () => {
    const world = following({}, OLD);
    await world.pass("1m");
    expect(world.condition("Ready").message).toBe("The job is valid and scheduled.");
    world.upgrade({ schedule: "0 4 * * *", timeZone: "Asia/Tokyo" });
    await world.pass("10m");
    expect(world.condition("Ready").message).toContain('The CronJob has the schedule "0 4 * * *" in Asia/Tokyo');
    expect(world.times("for")).toEqual(["15:10:00"]);
  });

  it("is converted with no occurrence lost, although that is seen late and before the CronJob is", async () => {
    const world = following({}, OLD);
    await world.pass("15m");
    world.scheduler.kill();
    const job = world.store.get("job");
    const { spec, kept } = toFollowing(job, cronJobWith());
    expect([JSON.parse(JSON.stringify(spec)), kept]).toEqual([
      { catchUp: "Latest", mode: "Job", scheduler: "default", suspend: false, job: { follow: true } },
      [],
    ]);
    world.store.apply({ ...job, spec });
    await world.pass("10m");
    const { followed } = world.state;
    world.state.followed = undefined;
    world.kubeJobs.check = () =>
      new Promise((listed) => world.clock.after(1000, () => (world.state.followed = followed) && listed()));
    world.startSolo();
    await world.pass("10m");
    expect(world.times("for")).toEqual(["15:10:00", "15:20:00", "15:30:00"]);
  });

  it("keeps what differs, and the scheduler's zone", () => {
    const spec = { cron: "0 3 * * *", timeout: "1h", retry: { maxAttempts: 7, backoff: 5 }, job: { cronJob: "old" } };
    const job = { metadata: { name: "new" }, spec, status: { timezone: "Europe/Oslo" } };
    const cronJob = { ...cronJobWith(), metadata: { name: "old" } };
    expect(toFollowing(job, cronJob)).toEqual({
      spec: { ...spec, timezone: "Europe/Oslo", retry: { backoff: 5 }, job: { cronJob: "old", follow: true } },
      kept: ['schedule: "0 3 * * *"', 'timezone: "Europe/Oslo"', 'timeout: "1h"'],
    });
  });
});
