import { expect, it, vi } from "vitest";
import { defineSchedule } from "../../../src/index.js";
import { toManifest } from "../../../src/api/scheduled-job.js";
import { createTestScheduler } from "../../../src/testing/index.js";

const atNine = (handler) => defineSchedule((schedule) => schedule.call(handler).name("report").dailyAt("09:00"));
const now = "2027-01-01T00:00:00Z";

it("runDue dispatches at 09:00, skips the same call again, and has nothing due at 09:01", async () => {
  const handler = vi.fn();
  const scheduler = createTestScheduler(atNine(handler));
  expect(await scheduler.runDue(new Date("2027-01-04T09:00:00Z"))).toEqual({ due: 1, dispatched: 1, skipped: 0 });
  expect(await scheduler.runDue(new Date("2027-01-04T09:00:00Z"))).toEqual({ due: 1, dispatched: 0, skipped: 1 });
  expect(await scheduler.runDue(new Date("2027-01-04T09:01:00Z"))).toEqual({ due: 0, dispatched: 0, skipped: 0 });
  expect(handler).toHaveBeenCalledOnce();
  expect(handler.mock.calls[0][0].catchUp).toBe(false);
});

it("advance runs a year of a daily job, and history keeps every run", async () => {
  const scheduler = createTestScheduler(
    atNine(() => {}),
    { now, timezone: "Europe/London" },
  );
  await scheduler.advance("365d");
  expect(scheduler.history()).toHaveLength(365);
  expect(scheduler.history("report")[0]).toMatchObject({ jobName: "report", scheduledAt: "2027-12-31T09:00:00Z" });
  expect(scheduler.now()).toEqual(new Date("2028-01-01T00:00:00Z"));
});

it("shows downtime, retries and a replay", async () => {
  const handler = vi.fn().mockRejectedValue(new Error("down"));
  const scheduler = createTestScheduler(atNine(handler), { now });
  scheduler.downtime("3d");
  await scheduler.advance("1m");
  const [failed, missed] = scheduler.history();
  expect(failed).toMatchObject({ status: "Failed", attempts: 3, catchUp: true });
  expect(missed).toMatchObject({ status: "Missed", count: 2 });
  handler.mockResolvedValue(undefined);
  await scheduler.replay("report", failed.id);
  expect(scheduler.history()[0]).toMatchObject({ status: "Succeeded", retryOf: failed.id });
  await scheduler.backfill("report", { from: missed.scheduledAt, to: missed.through });
  expect(scheduler.history().filter(({ trigger }) => trigger === "Backfill")).toHaveLength(2);
});

it("waits for a Job-mode class that takes real time, built through resolve, and tells onRun of each change", async () => {
  class Backup {
    constructor(target) {
      this.target = target;
    }
    async handle() {
      await new Promise((resolve) => setTimeout(resolve, 5));
      this.target.push("done");
    }
  }
  const target = [];
  const seen = [];
  const scheduler = createTestScheduler(
    defineSchedule((schedule) => schedule.job(Backup).daily()),
    { resolve: (Class) => new Class(target), onRun: ({ status }) => seen.push(status) },
  );
  expect(await scheduler.runDue(now)).toEqual({ due: 1, dispatched: 1, skipped: 0 });
  await scheduler.trigger("backup");
  expect(target).toEqual(["done", "done"]);
  expect(seen).toEqual(Array(2).fill(["Claimed", "Queued", "Running", "Succeeded"]).flat());
});

it("throws for a job that cannot run, a bad option, an unknown name and a refused request", async () => {
  const missing = createTestScheduler([toManifest("gone", { interval: 1, handler: "./gone.js" })]);
  await expect(missing.advance(1)).rejects.toThrow(/gone is not ready: There is no file/);
  const never = defineSchedule((schedule) =>
    schedule
      .call(() => {})
      .name("never")
      .daily()
      .retry({ maxAttempts: 0 }),
  );
  expect(() => createTestScheduler(never)).toThrow(/never: .*maxAttempts/);
  const scheduler = createTestScheduler(atNine(() => {}));
  expect(() => scheduler.history("reprot")).toThrow(/no job reprot.*report/);
  await expect(scheduler.replay("report", "nope")).rejects.toThrow(/no run nope/);
});

it("replays each failure from its checkpoint, and dismisses another", async () => {
  const resumed = [];
  async function bill({ trigger, resumeFrom, checkpoint }) {
    if (trigger === "Replay") return void resumed.push(resumeFrom);
    await checkpoint(20);
    throw new Error("declined");
  }
  const schedule = defineSchedule((each) => each.call(bill).name("bill").daily().catchUp("All"));
  const scheduler = createTestScheduler(schedule, { now: "2027-01-04T12:00:00Z" });
  await scheduler.advance("3d");
  await scheduler.dismiss("bill", "bill-20270106t000000");
  expect((await scheduler.client.get("bill")).failures).toHaveLength(2);
  await scheduler.replayFailed("bill", { resume: true });
  expect([resumed, await scheduler.client.replayFailed("bill")]).toEqual([[20, 20], undefined]);
});
