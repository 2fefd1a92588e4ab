// What a job owes, and that a job which owes work never looks healthy.
import { describe, expect, it } from "vitest";
import { healthOf } from "../../../src/api/health.js";
import { owedBy } from "../../../src/api/owed.js";
import { encodePeriods } from "../../../src/api/request.js";
import { createWorld, fail, soloWorld, takes } from "../../support/world.js";

// Each world starts on Monday 2027-01-04 at 15:00 UTC.
const NIGHTLY = { cron: "0 23 * * *", retry: { maxAttempts: 1 } };
const BILLING = { ...NIGHTLY, catchUp: "All" };
const CATCH_UP = { action: "CatchUp" };
const health = (world, name = "job") => healthOf(world.store.get(name), world.clock.now());
const owed = (world, name = "job") =>
  owedBy(world.store.get(name), world.clock.now()).map(({ reason, date, count = 1 }) => `${reason} ${date} x${count}`);
const replayed = (world, name = "job") =>
  world.calls.filter(({ job, trigger }) => job === name && trigger === "Replay").map(({ context }) => context.date);
const failsWhenScheduled = ({ trigger }) => trigger === "Schedule" && fail();

async function suspendFor(world, duration, name = "job") {
  await world.pass(0);
  world.edit({ suspend: true }, name);
  await world.pass(duration);
}

async function resume(world, name = "job") {
  world.edit({ suspend: false }, name);
  await world.pass(0);
}

describe("a suspension", () => {
  it("shows what it will owe, leaves the job behind, and is made up for by a catch-up", async () => {
    const world = soloWorld(BILLING);
    await suspendFor(world, "3d");
    expect([health(world).state, world.status().owedCount]).toEqual(["suspended", 3]);
    await resume(world);
    expect([health(world).state, owed(world), world.calls]).toEqual(["behind", ["Suspended 2027-01-04 x3"], []]);

    await world.pass("2d");
    expect([health(world).state, world.status().error]).toEqual([
      "behind",
      "3 runs are owed, the latest for 2027-01-06T23:00:00Z, which fell in a suspension. Use catch-up, or dismiss.",
    ]);
    await world.request(CATCH_UP);
    expect([replayed(world), health(world).state]).toEqual([["2027-01-04", "2027-01-05", "2027-01-06"], "healthy"]);
    expect(world.runs().find(({ reason }) => reason === "Suspended").repairedBy).toBe(world.status().lastRun.id);
    expect(Object.keys(world.status()).filter((field) => /owed/i.test(field))).toEqual([]);
  });

  it("of a minutely job for a year is one entry, and costs a write an hour", async () => {
    const world = soloWorld({ ...BILLING, cron: "* * * * *" });
    await suspendFor(world, "365d");
    expect(world.scheduler.writes).toBeLessThan(365 * 24 + 10);
    await resume(world);
    expect([world.status().owed.length, world.status().owedCount]).toEqual([1, 525_600]);
  });

  it("owes no excluded date", async () => {
    const world = soloWorld({ ...BILLING, except: ["2027-01-05"] });
    await suspendFor(world, "3d");
    await resume(world);
    expect(owed(world)).toEqual(["Suspended 2027-01-04 x1", "Suspended 2027-01-06 x1"]);
  });

  it.each([{ except: ["2027-01-05"] }, { endAt: "2027-01-04" }])(
    "still owes its nights after the edit %j",
    async (edit) => {
      const world = soloWorld(BILLING);
      await suspendFor(world, "3d");
      world.edit(edit);
      await resume(world);
      expect(owed(world)).toEqual(["Suspended 2027-01-04 x3"]);
    },
  );

  it("can be caught up on while it lasts, which starts nothing else", async () => {
    const world = soloWorld(BILLING);
    await suspendFor(world, "2d");
    await world.request(CATCH_UP);
    await world.pass("1d");
    expect([world.calls.length, owed(world)]).toEqual([2, ["Suspended 2027-01-06 x1"]]);
  });

  it.each([
    ["All", "Latest", ["Suspended 2027-01-04 x2"]],
    ["Latest", "All", ["Suspended 2027-01-06 x3"]],
  ])("that begins under %s and ends under %s owes only the nights under All", async (first, second, expected) => {
    const world = soloWorld({ ...NIGHTLY, catchUp: first });
    await suspendFor(world, "2d");
    world.edit({ catchUp: second });
    await world.pass("3d");
    await resume(world);
    expect(owed(world)).toEqual(expected);
  });

  it("is owed by the schedule that each night had", async () => {
    const world = soloWorld(BILLING);
    await suspendFor(world, "2d");
    world.edit({ cron: "0 1 * * *", timezone: "Asia/Tokyo" });
    await world.pass("1d");
    await resume(world);
    await world.request(CATCH_UP);
    expect(world.calls.map((call) => `${call.for} ${call.context.date}`)).toEqual([
      "2027-01-04T23:00:00Z 2027-01-04",
      "2027-01-05T23:00:00Z 2027-01-05",
      "2027-01-06T16:00:00Z 2027-01-07",
    ]);
  });

  it("that began before the upgrade owes only the nights since", async () => {
    const world = createWorld();
    world.add(BILLING);
    const earlier = world.startSolo();
    await suspendFor(world, 0);
    earlier.kill();
    const { cursor, ...status } = world.status();
    await world.store.writeStatus(world.store.get("job"), { ...status, cursor: { ...cursor, owing: undefined } });
    await world.pass("3d");
    world.startSolo();
    await world.pass("1d");
    await resume(world);
    expect(owed(world)).toEqual(["Suspended 2027-01-07 x1"]);
  });

  it("is still owed by a copy that was restored from a backup", async () => {
    const world = soloWorld(BILLING);
    await suspendFor(world, "2d");
    const job = world.store.get("job");
    const metadata = { ...job.metadata, uid: "restored", creationTimestamp: "2027-01-06T15:00:00Z" };
    const restored = createWorld("2027-01-06T15:00:00Z", [{ ...job, metadata }]);
    restored.handlers["./job.js"] = () => {};
    restored.startSolo();
    await restored.pass("1d");
    await resume(restored);
    expect(owed(restored)).toEqual(["Suspended 2027-01-04 x3"]);
  });

  it("of a follower is owed by the follower", async () => {
    const world = soloWorld(BILLING);
    world.add({ after: "job", catchUp: "All" }, () => {}, "load");
    await suspendFor(world, "3d", "load");
    await resume(world, "load");
    expect([owed(world), owed(world, "load")]).toEqual([[], ["Suspended 2027-01-04 x3"]]);
  });

  it.each([
    ["All", ["2027-01-04", "2027-01-05", "2027-01-06"]],
    ["Latest", ["2027-01-06"]],
    ["None", []],
  ])("under %s is followed by runs for %j on resume --catch-up, once and past any deadline", async (catchUp, dates) => {
    const world = soloWorld({ ...NIGHTLY, catchUp, startingDeadline: "1m", historyLimit: { succeeded: 0 } });
    await suspendFor(world, "3d");
    await resume(world);
    await world.request({ action: "CatchUpSuspension" });
    await world.request({ action: "CatchUpSuspension" });
    expect([replayed(world), owed(world)]).toEqual([dates, []]);
  });
});

describe("under catchUp: All", () => {
  it("a run that is cancelled in its retry wait is owed", async () => {
    const world = soloWorld({ ...BILLING, retry: { maxAttempts: 2, backoff: "1h" } }, ({ date }) =>
      date.endsWith("04") ? fail() : undefined,
    );
    await world.pass("8h10m");
    await world.request({ action: "Cancel" });
    await world.pass("2d");
    expect([health(world).state, owed(world)]).toEqual(["behind", ["Cancelled 2027-01-04 x1"]]);
  });

  it("days that are past startingDeadline are owed", async () => {
    const world = createWorld();
    world.add({ ...BILLING, startingDeadline: "1h" });
    await world.pass("2d");
    world.startSolo();
    await world.pass("2d");
    expect([health(world).state, owed(world)]).toEqual(["behind", ["Missed 2027-01-04 x2"]]);
  });

  it("a backlog that is dropped on request is not owed", async () => {
    const world = createWorld();
    world.add(BILLING, takes("1h"));
    await world.pass("3d");
    world.startSolo();
    await world.request({ action: "CancelBacklog" });
    expect(owed(world)).toEqual(["Cancelled 2027-01-04 x1"]);
  });

  it("a run that its handler declines settles the day", async () => {
    const world = soloWorld(BILLING, ({ skip }) => skip("a holiday"));
    await suspendFor(world, "1d");
    await world.request(CATCH_UP);
    expect([world.calls.length, owed(world)]).toEqual([1, []]);
  });

  it("failures stand through a success under Latest", async () => {
    const world = soloWorld(BILLING, ({ date }) => date < "2027-01-07" && fail());
    await world.pass("3d");
    world.edit({ catchUp: "Latest" });
    await world.pass("1d");
    expect([world.status().lastRun.status, owed(world)]).toEqual(["Succeeded", ["Failed 2027-01-04 x3"]]);
  });

  it("a replay has the date of the failure, whatever the zone has become", async () => {
    const spec = { ...BILLING, cron: "0 21 * * *", timezone: "America/New_York", historyLimit: { failed: 0 } };
    const world = soloWorld(spec, () => world.calls.length === 1 && fail());
    await world.pass("12h");
    world.edit({ cron: "0 2 * * *", timezone: "UTC" });
    await world.pass("1d");
    await world.request({ action: "ReplayFailed" });
    expect(world.calls.at(-1).context).toMatchObject({ date: "2027-01-04", timezone: "America/New_York" });
  });

  it("105 failures of a follower in a row are one entry, and each is repaired", async () => {
    const world = soloWorld({ ...BILLING, cron: "* * * * *" });
    world.add({ ...BILLING, cron: undefined, after: "job" }, failsWhenScheduled, "load");
    await world.pass("105m");
    world.edit({ suspend: true });
    expect(owed(world, "load")).toEqual(["Failed 2027-01-04 x105"]);
    await world.request({ action: "ReplayFailed" }, "load");
    await world.pass(30);
    expect([replayed(world, "load").length, owed(world, "load")]).toEqual([105, []]);
  });

  it("a replay of all runs the seven that are not being replayed", async () => {
    const world = soloWorld(BILLING, (context, sleep) => (context.trigger === "Replay" ? sleep(10) : fail()));
    await world.pass("8d");
    await world.request({ action: "Replay", runId: world.status().lastRun.id });
    expect(await world.request({ action: "ReplayFailed" })).toMatchObject({ total: 7 });
    await world.pass("5m");
    expect([new Set(replayed(world)).size, replayed(world).length, owed(world)]).toEqual([8, 8, []]);
  });

  it("each failure that is left of a range shows its own error", async () => {
    const world = soloWorld(BILLING, ({ trigger, date }) => {
      if (trigger === "Schedule") throw new Error(`no ${date}`);
    });
    await world.pass("3d");
    await world.request({ action: "Replay", runId: "job-20270105t230000" });
    expect(world.status().unrepaired.map(({ error }) => error)).toEqual([
      "Error: no 2027-01-04",
      "Error: no 2027-01-06",
    ]);
  });
});

describe.each(["All", "Latest", "None"])("under catchUp: %s", (catchUp) => {
  it("a failed day of a backfill stands until it is run", async () => {
    const world = soloWorld({ ...NIGHTLY, catchUp }, ({ trigger, date }) =>
      trigger === "Backfill" && date === "2027-01-02" ? fail() : undefined,
    );
    await world.request({ action: "Backfill", from: "2027-01-01T00:00:00Z", to: "2027-01-04T00:00:00Z" });
    await world.pass("2d");
    expect([health(world).state, owed(world)]).toEqual(["failing", ["Failed 2027-01-02 x1"]]);
    await world.request({ action: "ReplayFailed" });
    expect([replayed(world), health(world).state]).toEqual([["2027-01-02"], "healthy"]);
  });

  it("a triggered run's failure stands until its own arguments succeed", async () => {
    const world = soloWorld({ manual: true, catchUp, retry: { maxAttempts: 1 } }, () =>
      world.calls.length <= 2 ? fail() : undefined,
    );
    const triggerFor = (customer) => world.request({ action: "TriggerWith", args: { customer } });
    await triggerFor(1);
    await world.pass(1);
    const { runId } = await triggerFor(2);
    await world.pass(1);
    await world.request({ action: "Replay", runId });
    expect([health(world).state, world.status().unrepaired]).toMatchObject(["failing", [{ args: { customer: 1 } }]]);
    await triggerFor(1);
    expect(health(world).state).toBe("healthy");
  });

  it("a second attempt is retrying, with the error, and a cancelled handler that goes on is not", async () => {
    const spec = { manual: true, catchUp, retry: { maxAttempts: 2, backoff: 1 } };
    const world = soloWorld(spec, ({ attempt }, sleep) => (attempt === 1 ? fail() : sleep(20)));
    await world.request();
    await world.pass(5);
    expect([world.status().lastRun.status, health(world), world.status().error]).toMatchObject([
      "Running",
      { state: "retrying", problem: "Error: boom" },
      "Error: boom",
    ]);
    await world.request({ action: "Cancel" });
    expect([world.status().attempt.stopping, health(world).state]).toEqual(["Cancelled", "new"]);
  });
});

describe("a catch-up", () => {
  it("goes on through a crash, runs the follower for each date, and holds back no scheduled run", async () => {
    const world = createWorld();
    world.add({ ...BILLING, retry: { maxAttempts: 2 }, timeout: "1d" }, takes("5h"));
    world.add({ after: "job", catchUp: "All" }, () => {}, "load");
    const first = world.startSolo();
    await suspendFor(world, "3d");
    await resume(world);
    await world.request(CATCH_UP);
    await world.pass("6h");
    first.kill();
    world.startSolo();
    await world.pass("20h");
    expect(world.callsOf("load").map(({ context }) => context.date.slice(8))).toEqual(["04", "05", "07", "06"]);
    expect([owed(world), owed(world, "load")]).toEqual([[], []]);
  });

  it("leaves a day that fails owed as a failure, and does not try it twice", async () => {
    const world = soloWorld(BILLING, ({ date }) => date === "2027-01-05" && fail());
    await suspendFor(world, "3d");
    expect(await world.request(CATCH_UP)).toMatchObject({ status: "Done", succeeded: 2, failed: 1 });
    expect([health(world).state, owed(world)]).toEqual(["failing", ["Failed 2027-01-05 x1"]]);
  });

  it("that is cancelled leaves the rest owed", async () => {
    const world = soloWorld(BILLING, takes("10m"));
    await suspendFor(world, "3d");
    await world.request(CATCH_UP);
    await world.pass("15m");
    await world.request({ action: "CancelRequests" });
    expect(owed(world)).toEqual(["Suspended 2027-01-05 x2"]);
  });

  it("that is cancelled in a slow follower leaves the follower owing the rest", async () => {
    const world = soloWorld(BILLING);
    world.add({ after: "job", catchUp: "All" }, takes("10m"), "load");
    await suspendFor(world, "4d");
    await world.request(CATCH_UP);
    await world.pass("15m");
    await world.request({ action: "CancelRequests", following: true }, "load");
    expect([owed(world), owed(world, "load")]).toEqual([[], ["Cancelled 2027-01-05 x3"]]);
  });

  it("keeps deleteAfter waiting until it is done", async () => {
    const world = soloWorld({ ...BILLING, endAt: "2027-01-05", deleteAfter: "1h" });
    await suspendFor(world, "3d");
    await resume(world);
    await world.pass("1d");
    expect(health(world).state).toBe("behind");
    world.store.patch("job", { annotations: { "scheduledjobs.dev/request": JSON.stringify(CATCH_UP) } });
    await world.pass("2h");
    expect([world.calls.length, world.store.list()]).toEqual([2, []]);
  });
});

it("a dismissal leaves what became owed after its sender looked", async () => {
  const world = soloWorld(BILLING);
  await suspendFor(world, "3d");
  const periods = encodePeriods([{ from: Date.parse("2027-01-04T23:00Z"), to: Date.parse("2027-01-05T23:00Z") }]);
  await world.request({ action: "Dismiss", periods, requestedBy: "ann" });
  expect([owed(world), world.runs()[0].dismissedBy]).toEqual([["Suspended 2027-01-06 x1"], "ann"]);
});

it("a dismissal of a range in the history leaves the nights of the pause since", async () => {
  const world = soloWorld(BILLING);
  await suspendFor(world, "2d");
  await world.request({ action: "Dismiss", periods: encodePeriods([]) });
  await world.pass("2d");
  await world.request({ action: "Dismiss", runId: world.runs()[0].id });
  expect(owed(world)).toEqual(["Suspended 2027-01-06 x2"]);
});
