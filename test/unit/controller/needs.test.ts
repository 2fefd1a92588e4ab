import { describe, expect, it } from "vitest";
import { backfill, NIGHTLY, pipeline } from "../../support/pipeline.js";
import { takes } from "../../support/world.js";

const REPORT = { cron: "0 6 * * *", needs: ["payments"] };
const PAIR = { payments: { cron: "0 5 * * *" }, report: REPORT };
const startsOf = (world, name) => world.callsOf(name).map(({ at }) => at.slice(5, 16));

describe("an occurrence waits for the one of the same date", () => {
  it.each([
    ["the last before it", { cron: "0 5 * * *" }, "01-05T06:30"],
    ["the one at its own time", { cron: "0 6,7,8 * * *" }, "01-05T07:30"],
    ["the first after it", { cron: "0 7,9 * * *" }, "01-05T08:30"],
    ["in that job's own zone", { cron: "0 22 * * *", timezone: "America/New_York" }, "01-06T04:30"],
    ["none on a day without one", { cron: "0 5 * * MON" }, "01-05T06:00"],
    ["none on an excluded day", { cron: "0 7 * * *", except: ["2027-01-05"] }, "01-05T06:00"],
    ["none of a manual job", { manual: true }, "01-05T06:00"],
  ])("%s", async (_which, payments, start) => {
    const world = pipeline({ payments: { ...payments, timeout: "2h" }, report: REPORT }, { payments: takes("90m") });
    await world.passTo("01-06T05:00");
    expect(startsOf(world, "report")).toEqual([start]);
    expect(world.callsOf("report")[0]).toMatchObject({ trigger: "Schedule", for: "2027-01-05T06:00:00Z" });
  });

  it("and says for whom, through a deploy", async () => {
    const world = pipeline({ payments: { cron: "0 9 * * *" }, report: REPORT });
    await world.passTo("01-05T07:00");
    expect([world.health("report"), world.status("report").error]).toEqual([
      "waiting",
      "Waiting for payments to do 2027-01-05.",
    ]);
    world.scheduler.kill();
    world.startSolo();
    await world.passTo("01-05T10:00");
    expect([startsOf(world, "report"), world.health("report")]).toEqual([["01-05T09:00"], "healthy"]);
  });

  it("and that wait does not count toward startingDeadline, though downtime does", async () => {
    const world = pipeline({ payments: { cron: "0 9 * * *" }, report: { ...REPORT, startingDeadline: "10m" } });
    await world.passTo("01-06T05:00");
    expect([startsOf(world, "report"), world.status("report").needsWait]).toEqual([["01-05T09:00"], undefined]);
    world.scheduler.kill();
    await world.passTo("01-06T07:00");
    world.startSolo();
    await world.passTo("01-06T10:00");
    expect(world.owed("report")).toEqual(["01-06 Missed"]);
  });

  it("but a triggered run needs nothing, and a declined day counts as done", async () => {
    const world = pipeline(PAIR, { payments: ({ skip }) => skip("no payments") });
    await world.request({ action: "Trigger" }, "report");
    await world.pass("1d");
    expect(world.days("report")).toEqual(["01-04", "01-05"]);
  });
});

describe("a day that a needed job owes", () => {
  const DIAMOND = {
    orders: NIGHTLY,
    payments: { cron: "0 5 * * *" },
    report: { after: "orders", needs: ["payments"] },
    mail: { after: "report" },
  };

  it.each([
    ["a cron", { ...PAIR, mail: { after: "report" } }],
    ["after", DIAMOND],
  ])("is Blocked while later ones go on, and runs once on its repair, with %s", async (_kind, jobs) => {
    const world = pipeline(jobs);
    world.fails("payments", "01-05");
    await world.pass("9d");
    expect([world.health("report"), world.owed("mail")]).toEqual(["blocked", ["01-05 Blocked by payments"]]);
    expect(world.days("mail")).toHaveLength(8);

    world.fails("payments");
    await world.request({ action: "ReplayFailed" }, "payments");
    await world.pass("1h");
    expect(world.days("mail").slice(8)).toEqual(["01-05"]);
    expect(["report", "mail"].map(world.health)).toEqual(["healthy", "healthy"]);
  });

  it("runs only when both the job that it follows and the one that it needs are repaired", async () => {
    const world = pipeline(DIAMOND);
    for (const name of ["orders", "payments"]) world.fails(name, "01-05");
    await world.pass("1d");
    for (const name of ["orders", "payments"]) {
      expect(world.days("report")).toEqual([]);
      world.fails(name);
      await world.request({ action: "CatchUp" }, name);
    }
    expect([world.days("report"), world.owed("report")]).toEqual([["01-05"], []]);
  });

  it.each(["01-05T05:30", "01-20T12:00"])("goes when that job dismisses it at %s", async (time) => {
    const world = pipeline(PAIR);
    world.fails("payments", "01-05");
    await world.passTo(time);
    await world.request({ action: "Dismiss" }, "payments");
    await world.pass("2d");
    expect([world.days("report").includes("01-05"), world.health("report")]).toEqual([false, "healthy"]);
  });

  it.each([
    ["suspended", { suspend: true }, { suspend: false }],
    ["not ready", { handler: "./missing.js" }, { handler: "./payments.js" }],
  ])("is Blocked while that job is %s", async (_state, edit, undo) => {
    const world = pipeline({ ...PAIR, payments: { cron: "0 9 * * *" } });
    await world.passTo("01-05T07:00");
    world.edit(edit, "payments");
    await world.pass("2d");
    expect(world.owed("report")).toEqual(["01-05 Blocked by payments x3"]);
    world.edit(undo, "payments");
    await world.request({ action: "CatchUp" }, "payments");
    await world.pass("3h");
    expect([world.days("report"), world.owed("report")]).toEqual([["01-05", "01-06", "01-07"], []]);
  });

  it("stays Blocked through an edit of that job's time and zone", async () => {
    const world = pipeline(PAIR);
    world.fails("payments", "01-05");
    await world.pass("10d");
    world.edit({ cron: "0 1 * * *", timezone: "Asia/Tokyo" }, "payments");
    await world.pass("1d");
    expect(world.owed("report")).toEqual(["01-05 Blocked by payments"]);
  });

  it("is Behind if that job is created again, until it is backfilled there", async () => {
    const world = pipeline(PAIR);
    world.fails("payments", "01-05");
    await world.pass("1d");
    world.store.delete("payments");
    await world.pass("1m");
    expect(world.condition("Ready", "report")).toMatchObject({ status: "False", reason: "InvalidAfter" });
    world.create("payments", PAIR.payments);
    await world.pass("1m");
    expect([world.health("report"), world.owed("report")]).toEqual(["behind", ["01-05 Missed by payments"]]);
    world.fails("payments");
    await world.request(backfill("01-05"), "payments");
    expect([world.days("report"), world.health("report")]).toEqual([["01-05"], "healthy"]);
  });

  it.each([
    ["its own suspension", { suspend: true }, "01-05 Suspended"],
    ["an edit that drops needs", { needs: undefined }, "01-05 Missed"],
  ])("does not start by itself after %s", async (_what, edit, owed) => {
    const world = pipeline(PAIR);
    world.fails("payments", "01-05");
    await world.pass("1d");
    world.edit(edit, "report");
    world.fails("payments");
    await world.request({ action: "CatchUp" }, "payments");
    expect([world.days("report"), world.owed("report")]).toEqual([[], [owed]]);
  });

  it("stays owed, and stops, when its repair is cancelled", async () => {
    const world = pipeline(PAIR, { report: takes("50m") });
    world.fails("payments", "01-05", "01-06", "01-07");
    await world.pass("3d");
    world.fails("payments");
    await world.request({ action: "CatchUp" }, "payments");
    await world.request({ action: "Cancel" }, "report");
    await world.pass("3h");
    expect([world.days("report"), world.owed("report")]).toEqual([["01-05"], ["01-05 Cancelled x3"]]);
  });

  it.each([
    ["report", "payments"],
    ["payments", "report"],
  ])("is caught up after an outage of both, if %s is asked before %s", async (...order) => {
    const world = pipeline(PAIR, { payments: takes("10m") });
    await world.pass(1);
    for (const name of order) world.edit({ suspend: true }, name);
    await world.pass("3d");
    for (const name of order) {
      world.edit({ suspend: false }, name);
      await world.request({ action: "CatchUpSuspension" }, name);
    }
    await world.pass("1h");
    expect(startsOf(world, "report")).toEqual(["01-07T15:10", "01-07T15:20", "01-07T15:30"]);
    expect(order.map(world.health)).toEqual(["healthy", "healthy"]);
  });

  it("of a minutely job for a year is one entry", async () => {
    const world = pipeline({ payments: { cron: "* * * * *" }, report: { ...REPORT, cron: "* * * * *" } });
    await world.pass(1);
    world.edit({ suspend: true }, "payments");
    await world.pass(1);
    world.scheduler.kill();
    await world.pass("365d");
    world.startSolo();
    await world.pass(1);
    expect(world.owed("report")).toEqual([`01-04 Blocked by payments x${365 * 1440}`]);
  });
});

it.each([
  [{ report: { ...REPORT, catchUp: "Latest" } }, "this job must have catchUp: All"],
  [{ payments: { ...NIGHTLY, catchUp: "Latest" } }, "payments must have catchUp: All"],
  [{ report: { ...REPORT, needs: ["payments", "nope"] } }, "there is no job nope"],
  [{ payments: { ...NIGHTLY, scheduler: "other" } }, 'payments belongs to the scheduler "other"'],
  [{ payments: { after: "report" } }, "report waits for payments waits for report, which is a cycle"],
  [{ report: { ...REPORT, needs: ["report"] } }, "report waits for report, which is a cycle"],
])("a job is not ready with %j, and loses no day to that", async (specs, message) => {
  const world = pipeline({ ...PAIR, ...specs });
  await world.pass(1);
  expect(world.condition("Ready", "report")).toMatchObject({
    status: "False",
    reason: "InvalidAfter",
    message: expect.stringContaining(message),
  });
  world.create("payments", PAIR.payments);
  world.create("report", REPORT);
  await world.pass("1d");
  expect(world.days("report")).toEqual(["01-05"]);
});

it("a job that is needed is kept from deleteAfter, and costs two writes a run", async () => {
  const once = { at: "2027-01-04T16:00:00Z", deleteAfter: 0 };
  const world = pipeline({ ...PAIR, once, report: { ...REPORT, needs: ["payments", "once"] } });
  await world.pass("1d");
  const before = world.scheduler.writes;
  await world.pass("10d");
  expect([world.store.get("once"), world.scheduler.writes - before]).toEqual([expect.anything(), 10 * 2 * 2]);
});
