// checkpoint, progress, skip and around, on the real engine.
import { describe, expect, it } from "vitest";
import { decodeResult, encodeResult } from "../../../src/rules/jobs/termination-message.js";
import { createTestScheduler } from "../../../src/testing/index.js";
import { defineSchedule } from "../../../src/index.js";
import { createWorld, fail, soloWorld, takes } from "../../support/world.js";

const ONCE = { cron: "1 15 * * *" };
const resumes = (world) => world.calls.map(({ context }) => context.resumeFrom);

describe.each(["InProcess", "Job"])("in mode %s", (mode) => {
  it.each([
    ["an error", fail],
    ["a timeout", takes("1h")],
    ["a deferral", ({ defer }) => defer(1)],
  ])("%s loses no checkpoint", async (_, end) => {
    const world = soloWorld({ ...ONCE, mode, timeout: 1 }, async (context, sleep) => {
      if (context.resumeFrom) return;
      await context.checkpoint({ customer: 1 });
      await context.checkpoint({ customer: 2 });
      return end(context, sleep);
    });
    await world.pass("2m");
    expect(resumes(world)).toEqual([undefined, { customer: 2 }]);
    expect(world.status().lastRun.status).toBe("Succeeded");
  });

  it("a later run starts afresh, and gets the last checkpoint of a run that succeeded", async () => {
    const world = soloWorld({ interval: "1m", mode, retry: { maxAttempts: 1 } }, async ({ checkpoint }) => {
      await checkpoint(world.calls.length - 1);
      if (world.calls.length === 2) await fail();
    });
    await world.pass("4m");
    expect(resumes(world)).toEqual(Array(4).fill(undefined));
    expect(world.calls.map(({ context }) => context.lastSuccess?.checkpoint)).toEqual([undefined, 0, 0, 2]);
  });

  it("progress shows while the run goes, and its last text stays, masked", async () => {
    const world = soloWorld({ ...ONCE, mode }, async ({ progress }, sleep) => {
      progress("invoicing", { done: 1, total: 300 });
      await sleep(10);
      progress("sent to postgres://app:hunter2@db/shop");
    });
    await world.pass(65);
    expect(world.status().lastRun.progress).toEqual({ text: "invoicing", done: 1, total: 300 });
    await world.pass(10);
    expect(world.status().lastRun.summary).toBe("sent to postgres://app:***@db/shop");
    expect(world.status().lastRun).not.toHaveProperty("progress");
  });

  it("skip records the reason, leaves lastSuccess, and pushes no success out of the history", async () => {
    const world = soloWorld({ interval: "1m", mode }, ({ skip }) => world.calls.length > 1 && skip("holiday"));
    await world.pass("20m");
    expect(world.status()).toMatchObject({
      lastRun: { status: "Skipped", reason: "Declined", summary: "holiday" },
      lastSuccess: { scheduledAt: "2027-01-04T15:01:00Z" },
    });
    expect(world.status().history.at(-1).status).toBe("Succeeded");
  });
});

describe("a run that checkpoints each second", () => {
  async function counting(heeds) {
    const world = createWorld();
    const done = [];
    world.add({ ...ONCE, retry: { backoff: 0 } }, async (context, sleep) => {
      for (let next = context.resumeFrom ?? 0; next < 60; next++) {
        if (heeds) context.signal.throwIfAborted();
        await sleep(1);
        done.push(next);
        await context.checkpoint(next + 1);
      }
    });
    const first = world.startReplica();
    await world.pass(1);
    world.startReplica();
    await world.pass(80);
    return { ...world, first, done };
  }

  it.each([true, false])("repeats nothing after a deploy (heeds its signal: %s)", async (heeds) => {
    const world = await counting(heeds);
    void world.first.engine.stop(5000).then(world.first.kill);
    await world.pass("3m");
    expect([world.done, world.calls.length]).toEqual([[...Array(60).keys()], 2]);
  });

  it("repeats at most two seconds after a crash", async () => {
    const world = await counting(true);
    world.first.kill();
    await world.pass("3m");
    expect(world.status().lastRun).toMatchObject({ status: "Succeeded", attempts: 2 });
    expect(world.done.length - 60).toBeLessThanOrEqual(2);
  });
});

it("10,000 calls in 10 s cost at most a write a second", async () => {
  const world = soloWorld(ONCE, async ({ checkpoint, progress }, sleep) => {
    for (let done = 1; done <= 10_000; done++) {
      progress("counting", { done });
      void checkpoint(done);
      if (done % 1000 === 0) await sleep(1);
    }
  });
  await world.pass(59);
  const { writes } = world.scheduler;
  await world.pass(20);
  expect(world.status().lastSuccess.checkpoint).toBe("10000");
  expect(world.scheduler.writes - writes).toBeLessThanOrEqual(10);
});

it.each([
  ["x".repeat(1023), /1025 bytes, over the limit of 1 KiB/],
  [undefined, /value is undefined, which is not JSON/],
  [1n, /BigInt/],
])("a checkpoint that cannot be kept fails the run, and says why (%#)", async (value, error) => {
  const world = soloWorld(ONCE, ({ checkpoint }) => checkpoint(value));
  await world.pass("3m");
  expect(world.status().lastRun).toMatchObject({ status: "Failed", error: expect.stringMatching(error) });
});

it("the largest notes and error fit in a Pod's termination message", () => {
  const notes = {
    checkpoint: JSON.stringify('"'.repeat(511)),
    progress: { text: "\\".repeat(200), done: 1, total: 2 },
  };
  const outcome = { kind: "failed", reason: "HandlerError", error: '"'.repeat(500), permanent: false };
  const message = encodeResult({ outcome, notes, startedAt: 1, endedAt: 2 });
  expect(Buffer.byteLength(message)).toBeLessThan(4096);
  expect(decodeResult(message)).toMatchObject({ notes, ended: { outcome } });
});

describe("around", () => {
  async function wrapped(around, handler) {
    const world = soloWorld({ ...ONCE, retry: { maxAttempts: 1 } }, handler);
    world.hooks.around = around;
    await world.pass("2m");
    return world.status().lastRun;
  }

  it("sees the context and the real error", async () => {
    const [error, seen] = [new RangeError("too far"), []];
    await wrapped(
      ({ runId }, run) => run().catch((caught) => seen.push(runId, caught === error)),
      () => Promise.reject(error),
    );
    expect(seen).toEqual(["job-20270104t150100", true]);
  });

  it.each([
    ["swallows the error", (_, run) => run().catch(() => {}), fail, { status: "Failed" }],
    ["forgets to await", (_, run) => void run(), (_, sleep) => sleep(5).then(fail), { status: "Failed" }],
    ["drops the result", async (_, run) => void (await run()), ({ skip }) => skip("no"), { status: "Skipped" }],
    ["fails afterwards", (_, run) => run().then(fail), () => {}, { status: "Succeeded" }],
    [
      "never calls run",
      () => {},
      () => {},
      { status: "Failed", error: expect.stringContaining("without calling run") },
    ],
  ])("that %s cannot make the outcome wrong", async (_, around, handler, outcome) => {
    expect(await wrapped(around, handler)).toMatchObject(outcome);
  });
});

it("the testing kit's interrupt shows a handler that does not resume", async () => {
  const sent = [];
  async function startsOver({ checkpoint }) {
    for (const customer of [1, 2, 3]) {
      sent.push(customer);
      await checkpoint(customer);
    }
  }
  const scheduler = createTestScheduler(defineSchedule((schedule) => schedule.call(startsOver).name("a").manual()));
  scheduler.interrupt("a", { afterCheckpoints: 2 });
  await scheduler.trigger("a");
  expect(sent).toEqual([1, 2, 1, 2, 3]);
  expect(scheduler.history("a")).toMatchObject([{ status: "Succeeded", attempts: 1, interruptions: 1 }]);
});
