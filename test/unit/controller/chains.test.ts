import { describe, expect, it } from "vitest";
import { healthOf } from "../../../src/api/health.js";
import { summarise } from "../../../src/client/job-state.js";
import { createWorld, fail, takes } from "../../support/world.js";

const NIGHTLY = { cron: "0 2 * * *", retry: { maxAttempts: 1 } };

/** export, load and report, each after the one before. `down` holds the dates on which a job fails. */
function chain({ first = {}, load = {}, report = {}, handlers = {} } = {}, start = undefined) {
  const world = createWorld(start);
  const down = { export: new Set(), load: new Set(), report: new Set() };
  const handler = (name) => (context, sleep) =>
    down[name].has(context.date) ? fail() : handlers[name]?.(context, sleep);
  world.add({ after: "load", ...report }, handler("report"), "report");
  world.add({ after: "export", retry: { maxAttempts: 1 }, ...load }, handler("load"), "load");
  world.add({ ...NIGHTLY, ...first }, handler("export"), "export");
  return {
    ...world,
    down,
    days: (name) => world.callsOf(name).map(({ context }) => context.date.slice(5)),
    health: (name) => healthOf(world.store.get(name), world.clock.now()).state,
  };
}

function soloChain(...args) {
  const world = chain(...args);
  return { ...world, scheduler: world.startSolo() };
}

describe("a follower", () => {
  it("runs after each success, for the same time, date and zone", async () => {
    const world = soloChain({
      first: { cron: "30 23 * * *", timezone: "America/New_York" },
      handlers: { export: takes("50m") },
    });
    await world.pass("1d");
    expect(
      world.calls.map(({ job, at, context }) => [job, at, context.date, context.timezone, context.scheduledAt]),
    ).toEqual(
      [
        ["export", "04:30"],
        ["load", "05:20"],
        ["report", "05:20"],
      ].map(([job, at]) => [
        ...[job, `2027-01-05T${at}:00Z`, "2027-01-04", "America/New_York"],
        new Date("2027-01-05T04:30:00Z"),
      ]),
    );
    expect(world.status("report")).toMatchObject({
      schedule: "after load",
      timezone: "America/New_York",
      lastRun: { id: "report-20270105t043000", follows: "load-20270105t043000", trigger: "Schedule", catchUp: false },
    });
  });

  it("gets the zone that the upstream run had, though that is edited in mid-run", async () => {
    const world = soloChain({ handlers: { export: takes("50m") } });
    await world.pass("11h30m");
    world.edit({ timezone: "America/Los_Angeles" }, "export");
    await world.pass("1h");
    expect(world.calls.map(({ context }) => `${context.date} ${context.timezone}`)).toEqual(
      Array(3).fill("2027-01-05 UTC"),
    );
  });

  it("skips a day that failed upstream, and runs it once when that is replayed days later", async () => {
    const world = soloChain({ first: { catchUp: "All" } });
    world.down.export.add("2027-01-05");
    await world.pass("1d");
    for (const name of ["load", "report"]) {
      expect(world.runs(name)).toMatchObject([
        { status: "Skipped", reason: "Upstream", error: "export failed: Error: boom" },
      ]);
      expect(world.status(name).error).toBe("Skipped: export failed: Error: boom");
    }
    expect(["export", "load", "report"].map(world.health)).toEqual(["failing", "skipped", "skipped"]);
    expect(summarise(world.store.get("load"), 0, world.store.get("export")).upstream).toBe("export is failing");

    await world.pass("3d");
    world.down.export.clear();
    await world.request({ action: "ReplayFailed", requestedBy: "ada" }, "export");
    expect(world.days("report")).toEqual(["01-06", "01-07", "01-08", "01-05"]);
    const repair = world.status("report").lastRun;
    expect(repair).toMatchObject({ trigger: "Replay", requestedBy: "ada", follows: world.status("load").lastRun.id });
    expect(world.runs("report").at(-1)).toMatchObject({ reason: "Upstream", repairedBy: repair.id });
  });

  it("keeps in sight a day whose repair reached it and failed", async () => {
    const world = soloChain({ first: { catchUp: "All" }, load: { catchUp: "All" } });
    world.down.export.add("2027-01-05");
    await world.pass("2d");
    [world.down.export, world.down.load] = [new Set(), new Set(["2027-01-05"])];
    await world.request({ action: "ReplayFailed" }, "export");
    await world.pass("1d");
    expect(["export", "load", "report"].map(world.health)).toEqual(["healthy", "failing", "healthy"]);
    world.down.load.clear();
    await world.request({ action: "ReplayFailed" }, "load");
    expect([world.health("load"), world.days("report")]).toEqual(["healthy", ["01-06", "01-07", "01-05"]]);
  });

  it("records what the upstream job missed, skipped or cancelled", async () => {
    const world = chain({ first: { except: ["2027-01-08"] }, handlers: { export: ({ skip }) => skip("no orders") } });
    const before = world.startSolo();
    await world.pass(1);
    before.kill();
    await world.pass("3d");
    world.startSolo();
    await world.pass("1d");
    expect(world.runs("report").map(({ reason, count, error }) => [reason, count, error])).toEqual([
      ["Upstream", 1, "export was skipped: Excluded"],
      ["Upstream", 1, "export was skipped: no orders"],
      ["Upstream", 2, expect.stringMatching(/^export was missed: A later occurrence/)],
    ]);
  });

  it("follows a trigger, unless that is alone, and can be triggered by itself", async () => {
    const world = soloChain();
    await world.request({ action: "Trigger", alone: true }, "export");
    expect(world.runs("load")).toEqual([]);
    await world.request({ action: "TriggerWith", args: { customer: 7 } }, "export");
    await world.request({ action: "Trigger" }, "load");
    expect(world.calls.map(({ job, trigger, context }) => `${job} ${trigger} ${context.args.customer}`)).toEqual(
      ["export", "export", "load", "report", "load", "report"].map(
        (job, at) => `${job} Manual ${at === 1 ? 7 : undefined}`,
      ),
    );
  });

  it("does not have a failure cleared by a trigger for another day", async () => {
    const world = soloChain();
    world.down.load.add("2027-01-05");
    await world.pass("1d10h");
    await world.request({ action: "Trigger" }, "load");
    expect([world.days("load"), world.health("load")]).toEqual([["01-05", "01-06"], "failing"]);
  });

  it("ignores runs from before it was seen", async () => {
    const world = soloChain();
    await world.pass("1d");
    world.add({ after: "export", catchUp: "All" }, undefined, "audit");
    await world.pass("1d");
    expect(world.days("audit")).toEqual(["01-06"]);
  });

  it.each([
    ["Latest", {}, ["15:01:00", "15:04:00"], ["Superseded", 2]],
    ["All", {}, ["15:01:00", "15:02:00", "15:03:00", "15:04:00"], undefined],
    ["None", {}, ["15:01:00"], ["TooLate", 1]],
    ["All", { startingDeadline: "150s" }, ["15:01:00", "15:04:00"], ["StartingDeadline", 2]],
  ])("that is busy under catchUp: %s %j", async (catchUp, more, expected, passed) => {
    const first = { cron: "1-4 15 * * *" };
    const load = ({ scheduledAt }, sleep) => scheduledAt.getUTCMinutes() === 1 && sleep("5m");
    const world = soloChain({ first, load: { catchUp, ...more }, handlers: { load } });
    await world.pass("1h");
    expect(world.callsOf("load").map((call) => call.for.slice(11, 19))).toEqual(expected);
    const missed = world.runs("load").find(({ status }) => status === "Missed");
    expect(missed && [missed.reason, missed.count]).toEqual(passed);
  });

  it("is not late because the upstream run was long", async () => {
    const world = soloChain({ load: { catchUp: "None", startingDeadline: 30 }, handlers: { export: takes("50m") } });
    await world.pass("1d");
    expect(world.days("load")).toEqual(["01-05"]);
  });

  it("never has a requested run superseded", async () => {
    const world = soloChain({ first: { cron: "* * * * *" }, handlers: { load: takes("10m") } });
    await world.pass("90s");
    for (let count = 0; count < 3; count++) await world.request({ action: "Trigger" }, "export");
    await world.pass("70m");
    expect(
      world
        .callsOf("load")
        .map(({ trigger }) => trigger[0])
        .join(""),
    ).toBe("SMSMSMSS");
  });

  it("keeps to its own except, startAt and endAt, by the chain's dates", async () => {
    const load = { startAt: "2027-01-05", endAt: "2027-01-07", except: ["2027-01-06"] };
    const world = soloChain({ first: { cron: "0 23 * * *", timezone: "America/New_York" }, load });
    await world.pass("6d");
    expect(world.days("load")).toEqual(["01-05", "01-07"]);
    expect(world.runs("load").map(({ reason }) => reason)).toEqual([undefined, "Excluded", undefined]);
  });

  it("skips all that comes while it is suspended, and under All keeps what it had", async () => {
    const world = soloChain({
      first: { cron: "* * * * *" },
      load: { catchUp: "All" },
      handlers: { load: takes("90s") },
    });
    await world.pass("125s");
    world.edit({ suspend: true }, "load");
    await world.pass("3m");
    await world.request({ action: "Trigger" }, "export");
    expect(world.runs("load")).toMatchObject([
      { trigger: "Manual", reason: "Suspended" },
      { reason: "Suspended", count: 3 },
      { status: "Succeeded" },
    ]);
    world.edit({ suspend: false }, "load");
    await world.pass("1s");
    expect(world.callsOf("load").map((call) => call.for.slice(11, 16))).toEqual(["15:01", "15:02"]);
  });

  it("does not run a day again when it is moved to another upstream job", async () => {
    const world = soloChain();
    world.add(NIGHTLY, takes("30m"), "other");
    await world.pass("11h10m");
    world.edit({ after: "other" }, "load");
    await world.pass("1d1h");
    expect(world.days("load")).toEqual(["01-05", "01-06"]);
    expect(world.runs("load").map(({ reason }) => reason)).toContain("AlreadyRan");
  });

  it("follows an upstream job that is created again, from its first run", async () => {
    const world = soloChain();
    await world.pass("3d");
    world.store.delete("export");
    await world.pass("1s");
    expect(world.condition("Ready", "load")).toMatchObject({ status: "False", reason: "InvalidAfter" });
    expect(world.condition("Ready", "report").status).toBe("True");
    world.add(NIGHTLY, undefined, "export");
    await world.pass("1d");
    expect(world.days("report")).toEqual(["01-05", "01-06", "01-07", "01-08"]);
  });

  it.each([
    [{ after: "report", cron: undefined }, "after: load after export after report after load is a cycle"],
    [{ scheduler: "other" }, 'export belongs to the scheduler "other"'],
  ])("is not ready when the first job gets %j", async (edit, message) => {
    const world = soloChain();
    await world.pass(1);
    world.edit(edit, "export");
    await world.pass(1);
    expect(world.condition("Ready", "load")).toMatchObject({
      reason: "InvalidAfter",
      message: expect.stringContaining(message),
    });
    world.edit({ ...NIGHTLY, after: undefined, scheduler: "default" }, "export");
    await world.pass("1d");
    expect(world.days("report")).toEqual(["01-05"]);
  });

  it("has its waiting runs dropped by cancel, the scheduled ones only with the backlog", async () => {
    const world = soloChain({
      first: { cron: "1,2 15 * * *" },
      load: { catchUp: "All" },
      handlers: { load: takes("10m") },
    });
    await world.pass("3m");
    world.edit({ handler: "./missing.js" }, "load");
    await world.request({ action: "Trigger" }, "export");
    await world.request({ action: "Cancel" }, "load");
    expect(world.status("load").inbox).toMatchObject([{ trigger: "Schedule" }]);
    expect((await world.request({ action: "CancelBacklog" }, "load")).message).toContain("Occurrences dropped: 1");
    expect(world.status("load").inbox).toBeUndefined();
  });
});

describe("a backfill", () => {
  const YEAR = { action: "Backfill", from: "2026-01-01T00:00:00Z", to: "2026-12-31T23:59:59Z" };

  it("of a year reaches the end of a chain whose last step is the slowest, and holds up no night", async () => {
    const world = chain({ handlers: { export: takes("1s"), load: takes("1m"), report: takes("10m") } });
    const heard = [];
    const archive = { name: "archive", deliver: async ({ run }) => void heard.push(run) };
    const replica = world.startSolo({ durableListeners: [archive] });
    await world.request(YEAR, "export");
    await world.pass("5h");
    expect(world.status("export").error).toMatch(/^Waiting for load to take/);
    replica.kill();
    world.startSolo({ durableListeners: [archive] });
    await world.pass("3d");

    const done = heard.filter(({ id, status }) => id.startsWith("report") && status === "Succeeded");
    const backfilled = done.filter(({ trigger }) => trigger === "Backfill").map(({ date }) => date);
    expect([...new Set(backfilled)]).toHaveLength(365);
    expect(heard.filter(({ status, foldedSince }) => status !== "Succeeded" || foldedSince)).toEqual([]);
    expect(new Set(done.map(({ id }) => id)).size).toBe(365 + 3);
    const night = world.callsOf("report").find(({ trigger }) => trigger === "Schedule");
    expect(night.at < "2027-01-05T02:15").toBe(true);
  });

  it.each([
    [{ cron: "0 2 * * MON" }, ["12-07", "12-21", "12-28"]],
    [{ cron: undefined, interval: "1w", timezone: "Europe/Oslo" }, ["12-07", "12-21", "12-28"]],
  ])("of a follower takes the times of the first job: %j", async (first, days) => {
    const world = soloChain({ first });
    await world.pass("2d");
    world.add({ after: "report", except: ["2026-12-14"] }, undefined, "audit");
    await world.request({ ...YEAR, from: "2026-12-01T00:00:00Z" }, "audit");
    expect([world.days("audit"), world.callsOf("load").filter(({ trigger }) => trigger === "Backfill")]).toEqual([
      days,
      [],
    ]);
  });

  it("of a follower is refused where the chain has no schedule", async () => {
    const world = soloChain({ first: { cron: undefined, manual: true } });
    expect((await world.request(YEAR, "load")).status).toBe("Refused");
  });
});

describe("the upstream job", () => {
  it("waits at the limit for a follower that is never ready, and says for whom; then nothing is lost", async () => {
    const everyMinute = { cron: "* * * * *", catchUp: "All" };
    const world = soloChain({
      first: everyMinute,
      load: { catchUp: "All", handler: "./missing.js" },
      report: { catchUp: "All" },
    });
    await world.pass("6h");
    expect(world.callsOf("export")).toHaveLength(200);
    expect(world.status("export").error).toMatch(/^Waiting for load to take/);
    const { writes } = world.scheduler;
    await world.pass("1h");
    expect(world.scheduler.writes).toBe(writes);
    world.edit({ handler: "./load.js" }, "load");
    await world.pass("1s");
    expect(world.callsOf("report").map((call) => call.for)).toEqual(world.callsOf("export").map((call) => call.for));
    expect(world.callsOf("report")).toHaveLength(420);
  });

  it("goes on once that follower is deleted, and is never held up by one under Latest", async () => {
    const world = soloChain({ first: { cron: "* * * * *" }, load: { catchUp: "All", handler: "./missing.js" } });
    world.add({ after: "export", handler: "./missing.js" }, undefined, "audit");
    await world.pass("4h");
    world.store.delete("load");
    await world.pass("4h");
    expect(world.callsOf("export")).toHaveLength(200 + 241);
    expect(world.status("export").feed.outcomes.length).toBeLessThan(3);
  });

  it("costs two writes a run, as does each follower", async () => {
    const world = soloChain({ handlers: { export: takes("1s"), load: takes("1s"), report: takes("1s") } });
    await world.pass(1);
    const before = world.scheduler.writes;
    await world.pass("10d");
    expect(world.scheduler.writes - before).toBe(10 * 3 * 2);
  });

  it("is kept from deleteAfter while a job follows it", async () => {
    const world = soloChain({ first: { cron: undefined, at: "2027-01-04T16:00:00Z", deleteAfter: 0 } });
    await world.pass("2h");
    expect([world.days("report"), world.store.get("export")]).toEqual([["01-04"], expect.anything()]);
    world.store.delete("load");
    await world.pass("1s");
    expect(world.store.get("export")).toBeUndefined();
  });

  it("keeps what a new follower is owed, though a replica that has yet to see that one records the runs", async () => {
    const world = chain({ first: { cron: undefined, interval: 1 } });
    for (const name of ["load", "report"]) world.store.delete(name);
    world.add({ after: "export" }, undefined, "early");
    let lagMs = 0;
    world.startSolo({ watchLagMs: () => lagMs });
    await world.pass("5s");
    world.store.delete("early");
    await world.pass("5s");
    lagMs = 20_000;
    world.add({ after: "export", catchUp: "All" }, undefined, "late");
    const other = world.startSolo();
    await world.pass(0);
    other.kill();
    await world.pass("1m");
    const seconds = world.callsOf("late").map((call) => Number(call.for.slice(17, 19)));
    expect(seconds.slice(0, 30)).toEqual(Array.from({ length: 30 }, (_, index) => 11 + index));
  });

  it("hands on at once from jobs that are due together, and so reserves none of them", async () => {
    const world = createWorld();
    const names = world.addMany("export", 60, { cron: "5 15 * * *" });
    world.handlers["./load.js"] = () => {};
    for (const name of names) world.add({ after: name, handler: "./load.js" }, undefined, `load-${name}`);
    world.startReplica({ hasJournal: true, intercept: world.limitWrites(100) });
    await world.pass("299s");
    expect(names.filter((name) => world.status(name).reservation)).toEqual([]);
    await world.pass("4s");
    expect(world.callsOf("load")).toHaveLength(60);
  });
});
