// What a follower owes because of the jobs above it: after an edit of the chain, a failure above, or a suspension.
import { describe, expect, it } from "vitest";
import { healthOf } from "../../../src/api/health.js";
import { troublesOf } from "../../../src/rules/notices/problems.js";
import { takes } from "../../support/world.js";
import { ALL, backfill, NIGHTLY, pipeline } from "../../support/pipeline.js";

const CHAIN = { export: NIGHTLY, load: { after: "export" }, report: { after: "load" } };

describe("no gap is silent", () => {
  it("when after is moved while the former upstream job runs", async () => {
    const world = pipeline(CHAIN, { load: takes("30m") });
    await world.passTo("01-05T02:10");
    world.edit({ after: "export" }, "report");
    await world.pass("1m");
    expect([world.health("report"), world.owed("report")]).toEqual(["behind", ["01-05 Missed"]]);
    expect(world.runs("report")).toMatchObject([{ status: "Missed", reason: "ChainBroken" }]);

    await world.pass("1d");
    expect(world.days("report")).toEqual(["01-06"]);
    await world.request({ action: "CatchUp" }, "report");
    expect([world.days("report"), world.health("report")]).toEqual([["01-06", "01-05"], "healthy"]);
  });

  it.each([
    ["0 2 * * *", "01-06T03:00", ["01-06 Missed"], ["01-05", "01-07"]],
    ["0 23 * * *", "01-06T03:00", [], ["01-05", "01-06"]],
    ["0 6 * * *", "01-05T05:00", [], ["01-05", "01-06"]],
  ])("when a 04:00 cron becomes after a job of %j, at %s", async (cron, at, owed, days) => {
    const world = pipeline({ export: { cron }, report: { cron: "0 4 * * *" } });
    await world.passTo(at);
    world.edit({ cron: undefined, after: "export" }, "report");
    await world.passTo("01-07T03:00");
    expect([world.owed("report"), world.days("report")]).toEqual([owed, days]);
  });

  it("when after is mistyped for two days, for the jobs below as well", async () => {
    const world = pipeline(CHAIN);
    await world.passTo("01-05T12:00");
    world.edit({ after: "exprot" }, "load");
    await world.pass("2d");
    world.edit({ after: "export" }, "load");
    await world.pass("1m");
    expect([world.owed("load"), world.owed("report")]).toEqual([["01-06 Missed x2"], ["01-06 Blocked by load x2"]]);
    await world.request({ action: "CatchUp" }, "load");
    expect([world.days("report"), world.health("report")]).toEqual([["01-05", "01-06", "01-07"], "healthy"]);
  });

  it("when a mistyped follower is given a schedule of its own", async () => {
    const world = pipeline(CHAIN);
    await world.passTo("01-05T12:00");
    world.edit({ after: "exprot" }, "load");
    await world.pass("2d");
    world.edit({ after: undefined, cron: "0 3 * * *" }, "load");
    await world.pass("1m");
    expect([world.owed("load"), world.status("load").chainCursor]).toEqual([["01-06 Missed x2"], undefined]);
  });

  it("when the upstream job is created again in mid-run, and the backfill that it names mends that", async () => {
    const world = pipeline(CHAIN, { export: takes("30m") });
    await world.passTo("01-05T02:10");
    world.store.delete("export");
    world.create("export", NIGHTLY);
    await world.pass("1h");
    expect(healthOf(world.store.get("load"), world.clock.now())).toMatchObject({
      state: "behind",
      problem: expect.stringContaining("`scheduledjobs backfill export --from 2027-01-05 --to 2027-01-05 -n default`"),
    });
    await world.request(backfill("01-05"), "export");
    await world.pass("1h");
    expect(["load", "report"].map(world.health)).toEqual(["healthy", "healthy"]);
    expect(world.days("report")).toEqual(["01-05"]);
  });

  it("when the upstream job is created again with its follower 150 behind", async () => {
    const everyMinute = { cron: "* * * * *" };
    const world = pipeline({ export: everyMinute, load: { after: "export", handler: "./missing.js" } });
    await world.pass("9030s");
    world.store.delete("export");
    world.create("export", everyMinute);
    world.edit({ handler: "./load.js" }, "load");
    await world.pass("1s");
    expect([world.callsOf("load").length, world.owed("load")]).toEqual([100, ["01-04 Missed by export x50"]]);
  });

  it("when the new chain's next date fell due before the job's last occurrence", async () => {
    const world = pipeline({
      west: { cron: "0 21 * * *", timezone: "America/New_York" },
      east: { cron: "0 9 * * *", timezone: "Asia/Tokyo" },
      report: { after: "west" },
    });
    await world.passTo("01-06T07:00");
    world.edit({ after: "east" }, "report");
    await world.pass("1d");
    expect([world.days("report"), world.owed("report")]).toEqual([["01-04", "01-05", "01-07"], ["01-06 Missed"]]);
  });

  it("but an excluded date, an edit of the first job's cron and a new follower make none", async () => {
    const world = pipeline({ ...CHAIN, export: { ...NIGHTLY, except: ["2027-01-06"] } });
    await world.passTo("01-05T12:00");
    world.edit({ after: "exprot" }, "load");
    await world.pass("1d");
    world.edit({ after: "export" }, "load");
    await world.pass("1d");
    world.edit({ cron: "0 * * * *" }, "export");
    world.edit({ after: "export" }, "report");
    world.create("audit", { after: "later" });
    await world.pass("1m");
    world.create("later", { interval: "1h" });
    await world.pass("1m");
    expect(["load", "report", "audit"].flatMap(world.owed)).toEqual([]);
  });

  it("and a job that is moved to one far behind runs no day again", async () => {
    const world = pipeline({ ...CHAIN, slow: { after: "export", handler: "./missing.js" } });
    await world.pass("20d");
    world.edit({ after: "slow" }, "report");
    world.edit({ handler: "./slow.js" }, "slow");
    await world.pass("1d");
    expect([world.days("report"), world.owed("report")]).toEqual([world.days("export"), []]);
  });

  it("and one whose own cron had never fired follows all that such a job goes on to run", async () => {
    const world = pipeline({ export: { ...NIGHTLY, handler: "./missing.js" } });
    await world.pass("3d");
    world.create("report", { cron: "@yearly" });
    await world.pass("1m");
    world.edit({ cron: undefined, after: "export" }, "report");
    await world.pass("1m");
    world.edit({ handler: "./export.js" }, "export");
    await world.pass("1m");
    expect(world.days("report")).toEqual(["01-05", "01-06", "01-07"]);
  });

  it("and two skips of one occurrence have distinct ids", async () => {
    const world = pipeline({ export: NIGHTLY, other: NIGHTLY, load: { after: "export" } }, { other: takes("30m") });
    world.fails("export", "01-05");
    await world.passTo("01-05T02:10");
    world.edit({ after: "other" }, "load");
    await world.request({ action: "Cancel" }, "other");
    const skips = world.runs("load").filter(({ reason }) => reason === "Upstream");
    expect([skips.length, new Set(skips.map(({ id }) => id)).size]).toEqual([2, 2]);
  });
});

describe("a day that a job above owes", () => {
  async function afterFailures(jobs: object = CHAIN, days = ["01-05"]) {
    const world = pipeline(jobs);
    world.fails("export", ...days);
    await world.passTo(`${days.at(-1)}T12:00`);
    world.fails("export");
    return world;
  }
  const NINE_NIGHTS = Array.from({ length: 9 }, (_, index) => `01-${String(5 + index).padStart(2, "0")}`);

  it("is Blocked, names the job at fault, and runs once when that is repaired", async () => {
    const world = await afterFailures(CHAIN, NINE_NIGHTS);
    expect(["export", "load", "report"].map(world.health)).toEqual(["failing", "blocked", "blocked"]);
    expect(world.owed("report")).toEqual(["01-05 Blocked by export x9"]);
    expect(world.status("report")).toMatchObject({
      owedCount: 9,
      error: "9 runs, the latest for 2027-01-13, are blocked until export has done that day.",
    });
    await world.request({ action: "CatchUp" }, "export");
    expect([world.days("report"), world.health("report")]).toEqual([NINE_NIGHTS, "healthy"]);
  });

  it("runs once if a catch-up of its own is going when the repair arrives", async () => {
    const world = pipeline(CHAIN, { export: takes("10m"), load: takes("30m") });
    world.fails("load", "01-05");
    world.fails("export", "01-06");
    await world.passTo("01-06T12:00");
    for (const name of ["load", "export"]) {
      world.fails(name);
      await world.request({ action: "CatchUp" }, name);
    }
    await world.pass("3h");
    expect([world.days("load"), world.health("load")]).toEqual([["01-05", "01-05", "01-06"], "healthy"]);
  });

  it("goes when its repair is declined, or a job between excludes it", async () => {
    const declining = pipeline(CHAIN, { export: ({ skip }) => skip("no orders") });
    declining.fails("export", "01-05");
    await declining.pass("1d");
    declining.fails("export");
    await declining.request({ action: "CatchUp" }, "export");
    const excluding = await afterFailures({ ...CHAIN, load: { after: "export", except: ["2027-01-05"] } });
    expect([declining.owed("report"), excluding.owed("report")]).toEqual([[], []]);
  });

  it("goes when that is dismissed, however old", async () => {
    const world = await afterFailures({ ...CHAIN, export: { ...NIGHTLY, historyLimit: { succeeded: 0, failed: 0 } } });
    await world.pass("10d");
    await world.request({ action: "Dismiss" }, "export");
    expect(["load", "report"].map(world.health)).toEqual(["healthy", "healthy"]);
    expect(world.days("report")).not.toContain("01-05");
    expect((await world.request(backfill("01-05"), "report")).message).toContain("has not done 2027-01-05");
  });

  it("is Behind, with the backfill to run, when the other just stops owing it", async () => {
    const world = await afterFailures({ ...CHAIN, export: { ...NIGHTLY, catchUp: "Latest" } });
    expect(world.health("load")).toBe("blocked");
    await world.pass("30d");
    expect([world.health("load"), world.owed("report")]).toEqual(["behind", ["01-05 Blocked by load"]]);
    expect(world.status("load").error).toContain("backfill export --from 2027-01-05 --to 2027-01-05");
    expect(await world.request({ action: "CatchUp" }, "load")).toMatchObject({ total: 0, leftOut: 1 });
    await world.request(backfill("01-05"), "export");
    expect(["load", "report"].map(world.health)).toEqual(["healthy", "healthy"]);
  });

  it("is Behind when the repair meets a suspension, or is made alone", async () => {
    const world = await afterFailures(CHAIN, ["01-05", "01-06"]);
    await world.request({ action: "Replay", runId: "export-20270106t020000", alone: true }, "export");
    for (const name of Object.keys(CHAIN)) world.edit({ suspend: true }, name);
    await world.request({ action: "ReplayFailed" }, "export");
    for (const name of Object.keys(CHAIN)) world.edit({ suspend: false }, name);
    await world.pass("1m");
    expect([world.health("load"), world.owed("load")]).toEqual(["behind", ["01-05 Suspended", "01-06 Missed"]]);
    await world.request({ action: "CatchUp" }, "load");
    expect([world.days("report"), world.health("report")]).toEqual([["01-05", "01-06"], "healthy"]);
  });

  it("is Blocked as it falls in a suspension above, in one entry", async () => {
    const world = pipeline({ ...CHAIN, export: { cron: "* * * * *" } });
    await world.pass("30s");
    world.edit({ suspend: true }, "export");
    await world.pass("10h");
    expect([world.health("report"), world.owed("report")]).toEqual(["blocked", ["01-04 Blocked by export x600"]]);
    expect(world.scheduler.writes).toBeLessThan(50);
  });

  it("is Behind as it falls in a pause of a job under Latest, which costs a few writes an hour", async () => {
    const world = pipeline({ ...CHAIN, export: { cron: "* * * * *", catchUp: "Latest" } });
    await world.pass("30s");
    world.edit({ cron: "every minute" }, "export");
    await world.pass("10h");
    expect([world.health("load"), world.owed("load")]).toEqual(["behind", ["01-04 Missed by export x600"]]);
    expect(world.scheduler.writes).toBeLessThan(50);
  });

  it("reaches a job under All through one that is not", async () => {
    const world = await afterFailures({ ...CHAIN, load: { after: "export", catchUp: "Latest" } });
    await world.pass("10d");
    expect([world.owed("load"), world.owed("report")]).toEqual([[], ["01-05 Blocked by export"]]);
    await world.request({ action: "Dismiss" }, "export");
    expect(world.owed("report")).toEqual([]);
  });

  it("is left out of a backfill, with the cause, unless that is forced", async () => {
    const world = await afterFailures(CHAIN, ["01-06"]);
    await world.pass("1d");
    const before = world.calls.length;
    expect(await world.request(backfill("01-05", "01-07"), "load")).toMatchObject({
      status: "Done",
      succeeded: 2,
      leftOut: 1,
      message: expect.stringMatching(/^1 run is left out. export owes 2027-01-06: run `scheduledjobs catch-up export /),
    });
    expect(world.calls.slice(before).map(({ context }) => context.date)).not.toContain("2027-01-06");
    expect(world.runs("load").find(({ trigger, reason }) => trigger === "Backfill" && reason)).toMatchObject({
      status: "Skipped",
      atFault: "export",
    });

    // The day after a backfill's last is no part of it.
    expect(await world.request(backfill("01-05"), "load")).not.toHaveProperty("leftOut");

    const replay = { action: "Replay", runId: "load-20270106t020000" };
    expect(await world.request(replay, "load")).toMatchObject({ status: "Refused" });
    await world.request({ ...replay, ignoresAbove: true }, "load");
    expect([world.days("report").at(-1), world.health("report")]).toEqual(["01-06", "healthy"]);
  });
});

it("a job that waits for a slow follower is overdue", async () => {
  const world = pipeline({ export: { cron: "* * * * *" }, load: { after: "export", ...ALL } }, { load: takes("50m") });
  await world.pass("4h");
  expect(troublesOf(world.store.get("export"), world.clock.now())[0]).toMatchObject({
    problem: "overdue",
    error: expect.stringMatching(/^Waiting for load/),
  });
});

describe("a blocked job's notice", () => {
  async function blockedWith(selects, stopExport = (world) => world.fails("export", "01-05")) {
    const sent = [];
    const destinations = Object.entries(selects).map(([name, jobs]: [string, string[]]) => ({
      name,
      gathers: false,
      wants: (job) => jobs.includes(job.metadata.name),
      send: async ([message]) => void sent.push(`${name}: ${message.name} ${message.type.slice("job.".length)}`),
    }));
    const world = pipeline({ export: NIGHTLY, load: { after: "export" } }, {}, { destinations });
    await world.pass(0);
    stopExport(world);
    await world.passTo("01-05T02:10");
    return { world, sent };
  }

  it("goes only to a destination that does not hear of the job at fault", async () => {
    const { world, sent } = await blockedWith({ all: ["export", "load"], loaders: ["load"] });
    world.fails("export");
    await world.request({ action: "CatchUp" }, "export");
    await world.pass("10m");
    expect(sent.sort()).toEqual([
      "all: export failing",
      "all: export recovered",
      "loaders: load blocked",
      "loaders: load recovered",
    ]);
  });

  it("goes to all if the job at fault is suspended and has no notice, and gives way to a failure of its own", async () => {
    const { world, sent } = await blockedWith({ all: ["export", "load"] }, (world) =>
      world.edit({ suspend: true }, "export"),
    );
    world.fails("load", "01-05");
    await world.request({ action: "Trigger" }, "load");
    await world.pass("1m");
    expect(sent).toEqual(["all: load blocked", "all: load failing"]);
  });
});
