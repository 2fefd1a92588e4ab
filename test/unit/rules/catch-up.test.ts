import { describe, expect, it } from "vitest";
import { createWorld, fail, soloWorld, takes } from "../../support/world.js";

async function afterDowntime(spec, downtime, handler?) {
  const world = createWorld();
  world.add(spec, handler);
  await world.pass(downtime);
  const scheduler = world.startSolo();
  await world.pass(0);
  return { ...world, scheduler };
}

describe("after downtime", () => {
  it("of a year with interval 1s, there is one catch-up and one Missed stretch, in one write", async () => {
    const world = await afterDowntime({ interval: "1s" }, "365d");
    expect(world.calls).toHaveLength(1);
    expect(world.runs()).toMatchObject([
      { status: "Succeeded", scheduledAt: "2028-01-04T15:00:00Z" },
      {
        status: "Missed",
        count: 365 * 86_400 - 1,
        scheduledAt: "2027-01-04T15:00:01Z",
        through: "2028-01-04T14:59:59Z",
      },
    ]);
    expect(world.scheduler.writes).toBe(2);
  });

  it("All runs every occurrence, oldest first, one at a time", async () => {
    const world = await afterDowntime({ interval: "10m", catchUp: "All" }, "35m", takes("2m"));
    await world.pass("16m");
    expect(world.times("for")).toEqual(["15:10:00", "15:20:00", "15:30:00", "15:40:00", "15:50:00"]);
    expect(world.times()).toEqual(["15:35:00", "15:37:00", "15:39:00", "15:41:00", "15:50:00"]);
    expect(world.calls.map(({ catchUp }) => catchUp)).toEqual([true, true, true, false, false]);
  });

  it.each([
    [{ catchUp: "None" }, "21m", ["15:20:00"], { reason: "Superseded", count: 1 }],
    [{ catchUp: "None" }, "21m1s", [], { reason: "TooLate", count: 2 }],
    [{ startingDeadline: "5m" }, "25m", ["15:20:00"], { reason: "Superseded", count: 1 }],
    [{ startingDeadline: "5m" }, "25m1s", [], { reason: "StartingDeadline", count: 2 }],
    [
      { startingDeadline: "15m", catchUp: "All" },
      "35m",
      ["15:20:00", "15:30:00"],
      { reason: "StartingDeadline", count: 1 },
    ],
  ])("%j down for %s runs %j and records the rest", async (spec, downtime, ran, missed) => {
    const world = await afterDowntime({ interval: "10m", ...spec }, downtime);
    expect(world.times("for")).toEqual(ran);
    expect(world.runs().slice(ran.length)).toMatchObject([{ status: "Missed", ...missed }]);
  });
});

describe("an occurrence that falls due", () => {
  it.each(["InProcess", "Job"])("during a scheduled run (%s) is logged, Skipped, and never runs", async (mode) => {
    const world = soloWorld({ interval: "10m", mode }, takes("25m"));
    await world.pass("41m");
    expect(world.times()).toEqual(["15:10:00", "15:40:00"]);
    expect(world.runs().map(({ status, reason, count }) => [status, reason, count])).toEqual([
      ["Running", undefined, undefined],
      ["Skipped", "Overlap", 2],
      ["Succeeded", undefined, undefined],
    ]);
    expect(world.logs.filter(({ run }) => run?.status === "Skipped")).toHaveLength(2);
  });

  it("after the runner died counts as downtime, and the dead run gives way to it", async () => {
    const world = soloWorld({ interval: "10m" }, takes("1h"));
    await world.pass("25m");
    world.scheduler.kill();
    await world.pass("10m");
    world.startSolo();
    await world.pass(0);
    expect(world.times("for")).toEqual(["15:10:00", "15:30:00"]);
    expect(world.runs().map(({ status, reason }) => `${status} ${reason}`)).toEqual([
      "Running undefined",
      "Skipped Overlap",
      "Failed Interrupted",
    ]);
  });

  it("after a run ended that could not be recorded counts as downtime", async () => {
    const world = soloWorld({ interval: "10m" }, takes("15m"));
    await world.pass("11m");
    world.scheduler.cutOff = true;
    await world.pass("22m");
    world.scheduler.cutOff = false;
    await world.pass("10s");
    expect(world.times("for")).toEqual(["15:10:00", "15:30:00"]);
    expect(world.runs().slice(1)).toMatchObject([
      { status: "Skipped", scheduledAt: "2027-01-04T15:20:00Z", count: 1 },
      { status: "Succeeded", finishedAt: "2027-01-04T15:25:00Z" },
    ]);
  });

  it("while a run waits to retry ends that run Failed", async () => {
    const world = soloWorld({ interval: "1m", retry: { maxAttempts: 9, backoff: "25s" } }, fail);
    await world.pass("2m");
    expect(world.times()).toEqual(["15:01:00", "15:01:25", "15:02:00"]);
    expect(world.runs()[1]).toMatchObject({ status: "Failed", attempts: 2, error: "Error: boom" });
  });

  it("under All waits for every attempt of the run before it", async () => {
    const world = soloWorld({ interval: "1m", catchUp: "All", retry: { backoff: "25s" } }, fail);
    await world.pass("2m15s");
    expect(world.times()).toEqual(["15:01:00", "15:01:25", "15:02:15", "15:02:15"]);
    expect(world.calls.map(({ attempt }) => attempt)).toEqual([1, 2, 3, 1]);
  });

  it("while a run is Deferred is Skipped, for 24 h at most", async () => {
    const world = soloWorld({ cron: "0 */6 * * *" }, (context) => context.defer("5h"));
    await world.pass("27h");
    expect(world.calls.map((call) => call.for.slice(5, 13))).toEqual([...Array(5).fill("01-04T18"), "01-05T18"]);
    expect(world.calls.every(({ attempt }) => attempt === 1)).toBe(true);
    expect(world.runs().slice(1)).toMatchObject([
      { status: "Skipped", count: 3 },
      { status: "Failed", reason: "DeferredTooLong" },
    ]);
  });
});

describe.each(["InProcess", "Job"])("context.catchUp of a later attempt (%s)", (mode) => {
  const spec = { interval: "1h", mode, retry: { backoff: "5m" } };
  const again = { retried: fail, deferred: (context) => context.defer("5m") };

  it.each(["retried", "deferred"])("turns true once another leader has the %s occurrence", async (how) => {
    const world = soloWorld(spec, again[how]);
    await world.pass("66m");
    world.scheduler.kill();
    world.startSolo();
    await world.pass(how === "retried" ? "9m" : "4m");
    expect(world.calls.map(({ catchUp }) => catchUp)).toEqual([false, false, true]);
    expect(world.status().lastRun.catchUp).toBe(true);
  });

  it("stays false for a requested run", async () => {
    const world = soloWorld(spec, fail);
    await world.request();
    await world.pass("1m");
    world.scheduler.kill();
    world.startSolo();
    await world.pass("5m");
    expect(world.calls.map(({ catchUp }) => catchUp)).toEqual([false, false]);
  });
});

it("the retry of an occurrence whose leader died in mid-run is a catch-up", async () => {
  const world = soloWorld({ interval: "1h" }, takes("2m"));
  await world.pass("61m");
  world.scheduler.kill();
  world.startSolo();
  await world.pass("1m");
  expect(world.calls).toMatchObject([
    { attempt: 1, catchUp: false },
    { attempt: 2, catchUp: true },
  ]);
});
