import { describe, expect, it } from "vitest";
import { createWorld, soloWorld } from "../../support/world.js";

describe("a schedule", () => {
  it("waits for its first time after creation, and costs two writes a run and none while idle", async () => {
    const world = soloWorld({ cron: "0 * * * *" });
    await world.pass("59m");
    expect(world.calls).toEqual([]);
    expect(world.scheduler.writes).toBe(1);
    expect(world.status()).toMatchObject({
      observedGeneration: 1,
      schedule: "0 * * * *",
      timezone: "UTC",
      nextRunAt: "2027-01-04T16:00:00Z",
    });
    await world.pass("3h");
    expect(world.times()).toEqual(["16:00:00", "17:00:00", "18:00:00"]);
    expect(world.scheduler.writes).toBe(1 + 3 * 2);
    expect(world.status().lastRun).toMatchObject({ id: "job-20270104t180000", status: "Succeeded", catchUp: false });
  });

  it("edited at 15:00 from 20:00 to 09:00, runs nothing until 09:00 tomorrow", async () => {
    const world = soloWorld({ cron: "0 20 * * *" }, undefined, "2027-01-04T08:00:00Z");
    await world.pass("7h");
    world.edit({ cron: "0 9 * * *" });
    await world.pass("19h");
    expect(world.calls.map(({ at }) => at)).toEqual(["2027-01-05T09:00:00Z"]);
    expect(world.status().history).toBeUndefined();
  });

  it("fires nothing because its zone changed", async () => {
    const world = soloWorld({ cron: "0 16 * * *" }, undefined, "2027-01-04T01:00:00Z");
    await world.pass("14h");
    world.edit({ timezone: "Asia/Tokyo" });
    await world.pass("17h");
    expect(world.calls.map(({ at }) => at)).toEqual(["2027-01-05T07:00:00Z"]);
  });

  it("uses the scheduler's zone where it names none", async () => {
    const world = createWorld();
    world.add({ cron: "0 11 * * *" });
    world.startSolo({ timezone: "America/New_York" });
    await world.pass("2h");
    expect(world.times()).toEqual(["16:00:00"]);
  });

  it("keeps its cadence through any other edit, and counts a new interval from the last occurrence", async () => {
    const world = soloWorld({ interval: "10m" });
    await world.pass("15m");
    world.edit({ args: { a: 1 }, timeout: "5m" });
    await world.pass("12m");
    world.edit({ interval: "3m" });
    await world.pass("6m");
    expect(world.times()).toEqual(["15:10:00", "15:20:00", "15:29:00", "15:32:00"]);
  });

  it("records what an edit during downtime left behind", async () => {
    const world = soloWorld({ interval: "10m" });
    await world.pass("1m");
    world.scheduler.kill();
    await world.pass("30m");
    world.edit({ interval: "1h" });
    world.startSolo();
    await world.pass(0);
    expect(world.calls).toEqual([]);
    expect(world.runs()).toMatchObject([{ status: "Missed", reason: "ScheduleChanged", count: 3 }]);
  });

  it("edited before any scheduler saw it, fires nothing and records what it may have owed", async () => {
    const world = createWorld();
    world.add({ interval: "1h" });
    await world.pass("25m");
    world.edit({ interval: "10m" });
    world.startSolo();
    await world.pass("5m");
    expect(world.times()).toEqual(["15:30:00"]);
    expect(world.runs()[1]).toMatchObject({ status: "Missed", reason: "ScheduleChanged", count: 2 });
  });

  it("suspended across 10,000 occurrences, gives one Skipped stretch and then each later occurrence once", async () => {
    const world = soloWorld({ interval: 1, suspend: true });
    await world.pass(10_000);
    expect(world.status().nextRunAt).toBeUndefined();
    expect(world.condition("Ready").status).toBe("True");
    expect(world.scheduler.writes).toBe(1);
    world.edit({ suspend: false });
    await world.pass(3);
    expect(world.times()).toEqual(["17:46:41", "17:46:42", "17:46:43"]);
    expect(world.runs().at(-1)).toMatchObject({ status: "Skipped", reason: "Suspended", count: 10_000 });
  });

  it("toggled many times, gives one Skipped stretch", async () => {
    const world = soloWorld({ interval: "1m" });
    await world.pass(30);
    for (let toggle = 0; toggle < 20; toggle++) {
      world.edit({ suspend: true });
      await world.pass(59);
      world.edit({ suspend: false });
      await world.pass(1);
    }
    await world.pass("2m");
    expect(world.times()).toEqual(["15:21:00", "15:22:00"]);
    expect(world.runs().slice(2)).toMatchObject([{ status: "Skipped", count: 20, through: "2027-01-04T15:20:00Z" }]);
  });

  it("has the same occurrences when the process restarts ten times within one interval", async () => {
    const world = soloWorld({ interval: "1h" });
    let { scheduler } = world;
    for (let restart = 0; restart < 10; restart++) {
      await world.pass("5m");
      scheduler.kill();
      scheduler = world.startSolo();
    }
    await world.pass("80m");
    expect(world.times()).toEqual(["16:00:00", "17:00:00"]);
  });

  it("runs once and on time when it is 30 days away", async () => {
    const world = soloWorld({ cron: "@monthly" }, undefined, "2027-01-02T00:00:00Z");
    await world.pass("31d");
    expect(world.calls.map(({ at }) => at)).toEqual(["2027-02-01T00:00:00Z"]);
  });

  it.each([
    ["forward", 3_600_000, ["15:20:00", "16:20:00", "16:40:00", "17:00:00", "17:20:00", "17:40:00"]],
    ["back", -3_600_000, ["15:20:00", "15:40:00"]],
  ])("repeats nothing and goes on when the wall clock steps an hour %s", async (_, step, expected) => {
    const world = soloWorld({ cron: "*/20 * * * *" });
    await world.pass("25m");
    world.clock.step(step);
    await world.pass("80m");
    expect(world.times("for")).toEqual(expected);
  });

  it.each([
    ["2027-03-14T04:59:59Z", "23h", 1380],
    ["2027-11-07T03:59:59Z", "25h", 1500],
  ])("of every minute follows real time on the daylight-saving day from %s", async (start, day, count) => {
    const world = soloWorld({ cron: "* * * * *", timezone: "America/New_York" }, undefined, start);
    await world.pass(day);
    expect(new Set(world.calls.map((call) => call.for)).size).toBe(count);
    expect(world.scheduler.writes).toBe(1 + count * 2);
  });

  it("marks a run that was shifted out of a gap as a catch-up", async () => {
    const world = soloWorld({ cron: "30 2 * * *", timezone: "America/New_York" }, undefined, "2027-03-14T00:00:00Z");
    await world.pass("2d");
    expect(world.calls).toMatchObject([
      { at: "2027-03-14T07:30:00Z", catchUp: true },
      { at: "2027-03-15T06:30:00Z", catchUp: false },
    ]);
  });

  it("with jitter starts late but within the interval, keeps scheduledAt, and is not late for it", async () => {
    const world = soloWorld({ interval: "10m", jitter: "1h", catchUp: "None", startingDeadline: 1 });
    await world.pass("209m59s");
    const delays = world.calls.map((call) => Date.parse(call.at) - Date.parse(call.for));
    expect(world.calls.map((call) => Date.parse(call.for) % 600_000)).toEqual(Array(20).fill(0));
    expect(Math.max(...delays)).toBeLessThan(600_000);
    expect(new Set(delays).size).toBeGreaterThan(15);
    expect(world.calls.some(({ catchUp }) => catchUp)).toBe(false);
  });

  it("that belongs to another scheduler is left alone", async () => {
    const world = soloWorld({ interval: 1, scheduler: "other" });
    await world.pass(5);
    expect(world.status()).toEqual({ observedGeneration: -1 });
  });

  it("restored with its status and a request, keeps its history and fires nothing", async () => {
    const original = soloWorld({ cron: "0 * * * *" }, () => original.calls.length > 1 && new Promise(() => {}));
    await original.pass("2h");
    const world = createWorld("2027-02-01T10:30:00Z");
    world.add({ interval: "1d" }, undefined, "other");
    world.add({ cron: "0 * * * *" });
    const restored = world.store.patch("job", { annotations: { "scheduledjobs.dev/request": "old" } });
    await world.store.writeStatus(restored, original.status());
    world.startSolo();
    await world.pass("31m");
    expect(world.times()).toEqual(["11:00:00"]);
    expect(world.runs().map(({ status }) => status)).toEqual(["Succeeded", "Failed", "Succeeded"]);
  });
});

describe("a bad job", () => {
  it.each([
    [{ cron: "0 0 31 2 *" }, /0 0 31 2 \*.*never/],
    [{ cron: "@daily", timezone: "Americas/Vancouver" }, /Americas\/Vancouver.*America\/Vancouver/],
    [{ interval: "1m", timeout: "99999d" }, /timeout: .*99999d/],
  ])("%j is not Ready and Stalled at once, while others go on", async (spec, message) => {
    const world = soloWorld(spec);
    world.add({ interval: "1m" }, undefined, "good");
    await world.pass(0);
    expect(world.condition("Ready")).toMatchObject({
      status: "False",
      reason: "InvalidSchedule",
      message: expect.stringMatching(message),
    });
    expect(world.condition("Stalled").status).toBe("True");
    expect(world.status().error).toMatch(message);
    await world.pass("2m");
    expect(world.calls.map(({ job }) => job)).toEqual(["good", "good"]);
  });

  it("once mended fires nothing, and records what the mistake cost", async () => {
    const world = soloWorld({ cron: "0 * * * *" });
    await world.pass("1m");
    world.edit({ cron: "0 * * *" });
    await world.pass("2h");
    world.edit({ cron: "0 * * * *" });
    await world.pass("1h");
    expect(world.times()).toEqual(["18:00:00"]);
    expect(world.runs()[1]).toMatchObject({ status: "Missed", count: 2 });
    expect(world.condition("Stalled")).toBeUndefined();
  });

  it("with args over 16 KiB says so", async () => {
    const world = soloWorld({ interval: 1, args: { text: "x".repeat(16 * 1024) } });
    await world.pass(2);
    expect(world.condition("Ready").message).toMatch(/args is 16395 bytes/);
    expect(world.calls).toEqual([]);
  });

  it("whose handler comes with the next leader is caught up as after downtime", async () => {
    const world = soloWorld({ interval: "10m", handler: "./new.js" });
    await world.pass("25m");
    expect(world.condition("Ready")).toMatchObject({ status: "False", reason: "InvalidHandler" });
    expect(world.condition("Stalled")).toBeUndefined();
    world.scheduler.kill();
    world.handlers["./new.js"] = () => {};
    world.startSolo();
    await world.pass(0);
    expect(world.calls).toMatchObject([{ for: "2027-01-04T15:20:00Z", catchUp: true }]);
  });
});
