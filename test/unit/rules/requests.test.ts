import { describe, expect, it } from "vitest";
import { counted, createWorld, fail, soloWorld, takes } from "../../support/world.js";

const yearly = { cron: "@yearly" };
const annotate = (world, value) => world.store.patch("job", { annotations: { "scheduledjobs.dev/request": value } });

describe("a manual run", () => {
  it("starts for any new token, exactly once, also while suspended and across leaders", async () => {
    const world = soloWorld({ ...yearly, suspend: true });
    await world.pass(0);
    annotate(world, "go");
    await world.pass("1h");
    world.scheduler.kill();
    world.startSolo();
    await world.pass("1h");
    expect(world.calls).toMatchObject([{ trigger: "Manual", catchUp: false }]);
  });

  it("is not made again when a saved manifest puts an earlier request back", async () => {
    const world = soloWorld(yearly);
    for (const value of [undefined, "a", "b", "a", "c"]) {
      if (value) annotate(world, value);
      await world.pass(1);
    }
    expect([world.calls.length, world.status().requests.length]).toEqual([3, 3]);
  });

  it("is not made for a request that was there when the scheduler first saw the job", async () => {
    const world = createWorld();
    world.add(yearly);
    annotate(world, "copied");
    world.startSolo();
    await world.pass("1h");
    expect(world.calls).toEqual([]);
  });

  it("asked for during a scheduled run starts after it, each with an id and a key of its own", async () => {
    const world = soloWorld({ interval: "1h" }, takes("5m"));
    await world.pass("1h");
    await world.request();
    await world.request();
    await world.pass("20m");
    expect(world.times()).toEqual(["16:00:00", "16:05:00", "16:10:00"]);
    expect(new Set(world.calls.map(({ context }) => context.runId)).size).toBe(3);
    expect(new Set(world.calls.map(({ context }) => context.idempotencyKey)).size).toBe(3);
  });

  it.each(["Latest", "None", "All"])("makes an occurrence wait and go next under %s", async (catchUp) => {
    const world = soloWorld({ interval: "1h", catchUp }, takes("10m"));
    await world.pass("55m");
    await world.request();
    await world.request();
    await world.pass("30m");
    expect(world.calls.map(({ trigger }) => trigger)).toEqual(["Manual", "Schedule", "Manual"]);
    expect(world.times()).toEqual(["15:55:00", "16:05:00", "16:15:00"]);
  });

  it("gets its turn on a job whose every run gives way to the next", async () => {
    const world = soloWorld({ interval: "5s" }, fail);
    await world.pass(6);
    await world.request();
    await world.pass(5);
    expect(world.calls.map(({ trigger }) => trigger)).toEqual(["Schedule", "Manual"]);
  });

  it("is refused when a hundred are waiting, and so is a garbled request", async () => {
    const world = soloWorld(yearly, takes("1m"));
    for (let count = 0; count < 100; count++) await world.request();
    expect(await world.request()).toMatchObject({ status: "Refused", message: expect.stringMatching(/100 requests/) });
    annotate(world, '{"action":"Cancle"}');
    await world.pass(0);
    expect(world.status().requests.at(-1)).toMatchObject({
      status: "Refused",
      message: expect.stringMatching(/not a request/),
    });
    await world.pass("2h");
    expect(world.calls).toHaveLength(100);
  });
});

describe("a replay", () => {
  it("is a new run of the same occurrence, and the original stays Failed", async () => {
    const world = soloWorld({ interval: "1h" }, ({ trigger }) => trigger === "Schedule" && fail());
    await world.pass("70m");
    const original = world.status().lastRun;
    expect(await world.request({ action: "Replay", runId: original.id })).toMatchObject({
      status: "Done",
      succeeded: 1,
    });
    expect(world.runs()).toMatchObject([
      { status: "Succeeded", trigger: "Replay", retryOf: original.id, scheduledAt: original.scheduledAt },
      original,
    ]);
    expect(world.runs()[0].id).not.toBe(original.id);
    expect(world.calls.at(-1).context.idempotencyKey).toBe(world.calls[0].context.idempotencyKey);
  });

  it("of an unknown run, or one under way, is refused", async () => {
    const world = soloWorld({ interval: "1h" }, takes("10m"));
    await world.pass("1h");
    expect((await world.request({ action: "Replay", runId: "nope" })).message).toMatch(/no run nope/);
    expect((await world.request({ action: "Replay", runId: "job-20270104t160000" })).message).toMatch(/still Running/);
  });
});

describe("a backfill", () => {
  const backfill = (from, to) => ({ action: "Backfill", from, to });

  it("runs each past occurrence once, in order, across a change of leader, without moving lastSuccess back", async () => {
    const world = soloWorld({ cron: "0 16 * * *", mode: "Job" }, takes("1m"));
    await world.pass("2h");
    expect(await world.request(backfill("2026-12-29T16:00:00Z", "2027-01-02T16:00:00Z"))).toMatchObject({ total: 5 });
    await world.pass("150s");
    world.scheduler.kill();
    world.startSolo();
    await world.pass("5m");
    expect(world.calls.slice(1).map((call) => call.for.slice(5, 10))).toEqual([
      "12-29",
      "12-30",
      "12-31",
      "01-01",
      "01-02",
    ]);
    expect(world.status().requests).toMatchObject([{ status: "Done", succeeded: 5, failed: 0 }]);
    expect(world.status().lastSuccess.scheduledAt).toBe("2027-01-04T16:00:00Z");
  });

  it("never runs an occurrence early", async () => {
    const world = soloWorld({ interval: "1h" });
    await world.request(backfill("2027-01-04T13:30:00Z", "2027-02-01T00:00:00Z"));
    expect(world.times("for")).toEqual(["14:00:00", "15:00:00"]);
  });

  it.each([
    ["2020-01-01T00:00:00Z", "2027-01-01T00:00:00Z", /over the limit of 10000/],
    ["2027-01-02T00:00:00Z", "2027-01-01T00:00:00Z", /no past occurrence/],
    ["yesterday", "2027-01-01T00:00:00Z", /yesterday.*not a valid/],
  ])("from %s to %s is refused", async (from, to, message) => {
    const world = soloWorld({ cron: "* * * * *" });
    expect(await world.request(backfill(from, to))).toMatchObject({
      status: "Refused",
      message: expect.stringMatching(message),
    });
  });
});

describe("a cancel", () => {
  it.each(["InProcess", "Job"])("aborts the run (%s) now, with no retry, and drops what was waiting", async (mode) => {
    const world = soloWorld({ ...yearly, mode }, takes("30m"));
    await world.request();
    await world.request();
    await world.request({ action: "Cancel" });
    expect(world.status().lastRun).toMatchObject({ status: "Cancelled", attempts: 1 });
    await world.pass("2h");
    expect(world.calls).toHaveLength(1);
  });

  it("ends a Deferred run, and frees the occurrences that it held", async () => {
    const world = soloWorld({ interval: "1h" }, (context) => world.calls.length === 1 && context.defer("5h"));
    await world.pass("90m");
    await world.request({ action: "Cancel" });
    await world.pass("30m");
    expect(world.runs().map(({ status }) => status)).toEqual(["Succeeded", "Cancelled"]);
  });

  it("leaves a run Succeeded whose handler never looked at its signal and did all its work", async () => {
    const world = soloWorld(yearly, (_, sleep) => sleep("1m"));
    await world.request();
    await world.request({ action: "Cancel" });
    await world.pass("1m");
    expect(world.status().lastRun.status).toBe("Succeeded");
  });

  it("with force frees a job whose runner is lost", async () => {
    const world = soloWorld(yearly, takes("30m"));
    await world.request();
    world.scheduler.unseen = true;
    world.scheduler.kill();
    world.startSolo();
    await world.request({ action: "Cancel" });
    await world.pass("5m");
    expect(world.status().lastRun.status).toBe("Running");
    await world.request({ action: "Cancel", force: true });
    expect(world.status().lastRun.status).toBe("Cancelled");
    await world.request();
    expect(world.calls).toHaveLength(2);
  });

  it("with force, an overdue run waits for the handler in the leader's own process", async () => {
    const handler = counted((_context, sleep) => sleep("10m"));
    const world = soloWorld({ interval: "1m", catchUp: "All" }, handler);
    await world.pass("3m");
    await world.request({ action: "Cancel", force: true });
    expect([world.status().lastRun.status, world.calls[0].context.signal.aborted]).toEqual(["Cancelled", true]);
    await world.pass("9m");
    expect([world.times(), handler.most]).toEqual([["15:01:00", "15:11:00"], 1]);
  });
});

describe("a request that names its run", () => {
  async function backfilling() {
    const world = soloWorld({ cron: "0 9 * * *" }, takes("10m"));
    const backfill = await world.request({
      action: "Backfill",
      from: "2027-01-01T00:00:00Z",
      to: "2027-01-03T23:00:00Z",
    });
    return { ...world, backfill, first: world.status().lastRun };
  }

  it("cancels only that run, and the backfill goes on", async () => {
    const world = await backfilling();
    await world.request({ action: "CancelOne", id: world.first.id });
    await world.pass("1h");
    expect(world.runs().map(({ status }) => status)).toEqual(["Succeeded", "Succeeded", "Cancelled"]);
  });

  it.each([(id) => ({ action: "CancelOne", id }), (runId) => ({ action: "Retry", runId })])(
    "is refused once that has ended (%#)",
    async (ask) => {
      const world = await backfilling();
      await world.pass("11m");
      expect(await world.request(ask(world.first.id))).toMatchObject({
        status: "Refused",
        message: expect.stringContaining("already ended"),
      });
      expect(world.status().attempt.stopping).toBeUndefined();
    },
  );

  it("or its request, takes that one's run along and leaves other requests", async () => {
    const world = await backfilling();
    await world.request();
    await world.request({ action: "CancelOne", id: world.backfill.id });
    await world.pass("1h");
    expect(world.runs()).toMatchObject([{ trigger: "Manual", status: "Succeeded" }, { status: "Cancelled" }]);
  });
});
