// The ends of the calendar, the first minute of a job, and days that the clocks cut short.
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { healthOf, lastMissedAt } from "../../../src/api/health.js";
import { judge } from "../../../src/api/judge.js";
import { toManifest } from "../../../src/api/scheduled-job.js";
import { createTestScheduler } from "../../../src/testing/index.js";
import { defineSchedule } from "../../../src/index.js";
import { formatInstant } from "../../../src/schedule/instant.js";
import { WallTimes } from "../../../src/schedule/wall-times.js";
import { StatusRefused } from "../../../src/controller/ports.js";
import { createWorld, fail, soloWorld, takes } from "../../support/world.js";

// Each world starts on Monday 2027-01-04 at 15:00 UTC.
const health = (world) => healthOf(world.store.get("job"), world.clock.now()).state;
const dates = (world) => world.calls.map(({ context }) => context.date);
const alerts = (world) => lastMissedAt(world.runs(), world.status()) !== undefined;

describe.each(["America/New_York", "UTC", "Pacific/Kiritimati"])("in %s", (timezone) => {
  it("an end in 9999 is no end", async () => {
    const world = soloWorld({ cron: "@hourly", timezone, endAt: "9999-12-31" });
    await world.pass("1h");
    expect([world.calls.length, world.status().cursor.endAt]).toEqual([1, "9999-12-31T23:59:59Z"]);
  });

  it("a job whose remaining days are all excluded is Completed", async () => {
    const world = soloWorld({ cron: "@daily", timezone, except: ["2026-12-01..9999-12-31"] });
    await world.pass("3d");
    expect([world.calls, world.status().nextRunAt, health(world)]).toEqual([[], undefined, "completed"]);
  });
});

it("a status that is refused for good shows with its cause, costs one write, and is mended by itself", async () => {
  const world = createWorld();
  let refuses = true;
  world.add({ interval: "1m" });
  world.startSolo({
    intercept: (method, call, _job, status) =>
      refuses && method === "store.writeStatus" && status.attempt
        ? Promise.reject(new StatusRefused("no claims here"))
        : call(),
  });
  await world.pass("61s");
  const shown = world.store.get("job");
  await world.pass("5m");
  expect(world.store.get("job")).toBe(shown);
  expect([health(world), shown.status.error]).toEqual(["not-ready", expect.stringContaining("no claims here")]);
  refuses = false;
  await world.pass("10s");
  expect([health(world), world.times("for")]).toEqual(["healthy", ["15:06:00"]]);
});

describe("an interval that is set to start now", () => {
  it.each([
    [0, ["15:00:00"]],
    [60, ["14:59:00"]],
    [61, []],
  ])("%i s ago runs %j", async (seconds, times) => {
    const world = soloWorld({
      interval: "1d",
      startAt: formatInstant(Date.parse("2027-01-04T15:00:00Z") - seconds * 1000),
    });
    await world.pass("1h");
    expect(world.times("for")).toEqual(times);
  });

  it("runs after an edit too, but not again for an edit of something else", async () => {
    const world = soloWorld({ interval: "1d" });
    await world.pass("1h");
    world.edit({ startAt: "2027-01-04T16:00:00Z" });
    await world.pass(10);
    world.edit({ interval: "2d" });
    await world.pass("1h");
    expect(world.times("for")).toEqual(["16:00:00"]);
  });
});

describe("a job that is created again", () => {
  it.each([
    [{ at: "2027-01-02T09:00:00Z" }, ["Missed"]],
    [{ cron: "@daily", endAt: "2027-01-02" }, []],
  ])("as %j, after deleteAfter has run out, raises no alert and goes", async (spec, recorded) => {
    const world = soloWorld({ ...spec, deleteAfter: "1d" });
    await world.pass(1);
    expect([world.runs().map(({ status }) => status), alerts(world), health(world)]).toEqual([
      recorded,
      false,
      "completed",
    ]);
    await world.pass("1m");
    expect([world.calls, world.store.list()]).toEqual([[], []]);
  });

  it("before that is Missed, alerts and stays", async () => {
    const world = soloWorld({ at: "2027-01-04T09:00:00Z", deleteAfter: "1d" });
    await world.pass("9d");
    expect([health(world), alerts(world), world.status().notRun]).toEqual(["missed", true, "Missed"]);
  });

  it.each([
    ["has ended", { at: "2027-01-04T15:00:10Z" }, undefined, 1],
    ["is still going", { at: "2027-01-04T15:00:10Z" }, takes(40), 1],
    ["began an interval", { interval: "1d", startAt: "2027-01-04T15:00:10Z" }, undefined, 1],
    ["was to be retried", { at: "2027-01-04T15:00:10Z", retry: { backoff: "1h" } }, fail, 2],
  ])("20 s after a run that %s, makes %j calls in all", async (_, spec, handler, calls) => {
    const world = soloWorld(spec, handler);
    await world.pass(30);
    world.store.delete("job");
    world.add(spec, handler);
    await world.pass("5m");
    expect(world.times("for")).toEqual(Array(calls).fill("15:00:10"));
    if (calls === 1) expect(world.runs()).toMatchObject([{ status: "Skipped", reason: "AlreadyRan" }]);
  });

  it("runs again if the first died with its leader", async () => {
    const [world, spec] = [createWorld(), { at: "2027-01-04T15:00:10Z" }];
    world.add(spec, takes(40));
    const leader = world.startReplica();
    await world.pass(1);
    world.startReplica();
    await world.pass(29);
    world.store.delete("job");
    world.add(spec, takes(40));
    await world.pass(1);
    leader.kill();
    await world.pass("2m");
    expect([world.calls.length, world.status().lastRun.status]).toEqual([2, "Succeeded"]);
  });

  it("does not run twice under a standby that saw the first", async () => {
    const world = createWorld();
    const spec = { at: "2027-01-04T15:00:10Z", deleteAfter: "1h" };
    world.add(spec);
    const leader = world.startReplica();
    await world.pass(1);
    world.startReplica();
    await world.pass(29);
    world.store.delete("job");
    await world.pass(1);
    leader.kill();
    world.add(spec);
    await world.pass("62m");
    expect([world.calls.length, world.store.list()]).toEqual([1, []]);
  });
});

it("upsert gives the warnings of check", async () => {
  const { client } = createTestScheduler(
    defineSchedule(() => {}),
    { now: "2027-01-04T15:00:00Z" },
  );
  const warningsOf = async (spec) => (await client.upsert("job", { handler: "./a.js", ...spec })).warnings;
  expect(await warningsOf({ cron: "@daily", endAt: "2026-12-31" })).toEqual(["it has no time left to run at"]);
  expect(await warningsOf({ at: new Date("2027-01-04T14:59:59Z") })).toEqual([]);
});

describe.each([{ cron: "30 23 * * *" }, { interval: "1d", startAt: "2027-03-01T23:30" }])(
  "%j in Nuuk, whose 27 March ends at 23:00,",
  (timing) => {
    it.each([
      [{}, ["26", "27", "28", "29"]],
      [{ except: ["2027-03-27"] }, ["26", "28", "29"]],
      [{ except: ["2027-03-28"] }, ["26", "27", "29"]],
      [{ endAt: "2027-03-27" }, ["26", "27"]],
    ])("with %j runs for the days %j", async (bounds, days) => {
      const world = soloWorld({ ...timing, ...bounds, timezone: "America/Nuuk" }, undefined, "2027-03-26T12:00:00Z");
      await world.pass("4d");
      expect(dates(world)).toEqual(days.map((day) => `2027-03-${day}`));
    });
  },
);

it("an occurrence that is named for just after that gap keeps its own day", async () => {
  const world = soloWorld(
    { cron: "30 0 * * *", timezone: "America/Nuuk", except: ["2027-03-27"] },
    undefined,
    "2027-03-26T12:00:00Z",
  );
  await world.pass("3d");
  expect(dates(world)).toEqual(["2027-03-28", "2027-03-29"]);
});

it("working off a backlog with excluded days takes work in proportion to its length", async () => {
  const searches = vi.spyOn(WallTimes.prototype, "first");
  onTestFinished(() => searches.mockRestore());
  async function workFor(days) {
    const world = createWorld();
    const except = Array.from({ length: days / 2 }, (_, index) =>
      formatInstant(world.clock.now() + (2 * index + 1) * 86_400_000).slice(0, 10),
    );
    world.add({ cron: "@daily", catchUp: "All", except });
    await world.pass(`${days}d`);
    searches.mockClear();
    world.startSolo();
    await world.pass("1m");
    expect(world.calls).toHaveLength(days / 2);
    return searches.mock.calls.length;
  }
  expect((await workFor(400)) / (await workFor(100))).toBeLessThan(4.5);
});

describe("what a job without a success shows", () => {
  it("a one-off that was missed says so, until its time is corrected", async () => {
    const world = soloWorld({ at: "2026-03-01T09:00" });
    await world.pass(1);
    expect(world.status()).toMatchObject({ notRun: "Missed", error: expect.stringContaining("over a minute past") });
    world.edit({ at: "2027-03-01T09:00" });
    await world.pass(1);
    const { notRun, error, nextRunAt } = world.status();
    expect([notRun, error, nextRunAt, health(world), alerts(world)]).toEqual([
      undefined,
      undefined,
      "2027-03-01T09:00:00Z",
      "new",
      false,
    ]);
  });

  it.each([
    [{}, ({ skip }) => skip("holiday")],
    [{ except: ["2027-01-04"] }, undefined],
  ])("one that has only skipped is Skipped", async (spec, handler) => {
    const world = soloWorld({ cron: "@hourly", ...spec }, handler);
    await world.pass("3h");
    expect(health(world)).toBe("skipped");
  });

  it("a one-off that was cancelled is Cancelled", async () => {
    const world = soloWorld({ at: "2027-01-04T15:00:01Z" }, takes("1h"));
    await world.pass(2);
    await world.request({ action: "Cancel" });
    expect(health(world)).toBe("cancelled");
  });
});

it.each([
  [{ cron: "@daily", except: ["2027-12-24..2027-01-02"] }, "write 2027-12-24..2028-01-02"],
  [{ cron: "@daily", except: ["2027-12-24 .. 2027-12-31"] }, "has spaces: write 2027-12-24..2027-12-31"],
  [
    { cron: "@daily", except: ["2027-12-25T00:00:00Z"] },
    'kustomize makes of a date with no quotes: write "2027-12-25"',
  ],
  [{ cron: "@daily", except: ["2027-25-12"] }, "there is no month 25"],
  [{ interval: "24h", timezone: "Europe/Paris" }, "write 1d for 24h"],
  [{ at: 1803891600 }, 'Unix time, and is not a valid ISO time: write "2027-03-01T09:00:00Z"'],
  [{ at: "1803891600000" }, 'write "2027-03-01T09:00:00Z"'],
  [{ at: "2027-02-30T09:00" }, "February 2027 has 28 days"],
  [{ at: "2027-02-03T25:00" }, "a day has no such time"],
  [{ at: "9999-12-31T23:00", timezone: "America/New_York" }, "after the year 9999"],
  [{ at: "2027-03-01\u00a009:00" }, "a no-break space"],
  [{ interval: "5m\u00a0" }, "a no-break space"],
  [{ cron: "@daily", timezone: "\u200bUTC" }, "an invisible character (U+200B)"],
  [{ cron: "@daily", "\u00a0timeout": 5 }, "a no-break space"],
])("%j is answered with %s", (spec, advice) => {
  const problems = judge(toManifest("job", { handler: "./a.js", ...spec }), "UTC");
  expect(problems).toMatchObject([{ message: expect.stringContaining(advice) }]);
});
