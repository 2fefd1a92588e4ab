import { describe, expect, it } from "vitest";
import { PermanentError } from "../../../src/index.js";
import { fail, soloWorld, takes } from "../../support/world.js";

const daily = { cron: "0 16 * * *" };

describe.each(["InProcess", "Job"])("in mode %s", (mode) => {
  it("a failure is retried after a wait that doubles up to ten minutes", async () => {
    const world = soloWorld({ ...daily, mode, retry: { maxAttempts: 5, backoff: "3m" } }, fail);
    await world.pass("1h1m");
    expect(world.status().lastRun).toMatchObject({
      status: "Retrying",
      reason: "HandlerError",
      nextAttemptAt: "2027-01-04T16:03:00Z",
    });
    await world.pass("2h");
    expect(world.times()).toEqual(["16:00:00", "16:03:00", "16:09:00", "16:19:00", "16:29:00"]);
    expect(new Set(world.calls.map(({ context }) => context.idempotencyKey)).size).toBe(1);
    expect(world.status().lastRun).toMatchObject({ status: "Failed", attempts: 5, error: "Error: boom" });
    expect(world.condition("Ready").status).toBe("True");
  });

  it("a backoff longer than ten minutes stays as it is", async () => {
    const world = soloWorld({ ...daily, mode, retry: { backoff: "1h" } }, fail);
    await world.pass("5h");
    expect(world.times()).toEqual(["16:00:00", "17:00:00", "18:00:00"]);
  });

  it("PermanentError ends the run without retries", async () => {
    const world = soloWorld({ ...daily, mode }, () => Promise.reject(new PermanentError("no such customer")));
    await world.pass("2h");
    expect(world.status().lastRun).toMatchObject({
      status: "Failed",
      attempts: 1,
      error: "PermanentError: no such customer",
    });
  });

  it("defer runs the handler again without using up an attempt", async () => {
    const world = soloWorld(
      { ...daily, mode, retry: { maxAttempts: 1 } },
      (context) => world.calls.length < 3 && context.defer("5m"),
    );
    await world.pass("2h");
    expect(world.times()).toEqual(["16:00:00", "16:05:00", "16:10:00"]);
    expect(world.status().lastRun).toMatchObject({ status: "Succeeded", attempts: 1 });
  });

  it("a timeout aborts the signal, and the attempt is retried", async () => {
    const world = soloWorld({ ...daily, mode, timeout: "1m" }, takes("1h"));
    await world.pass("2h");
    expect(world.times()).toEqual(["16:00:00", "16:01:10", "16:02:30"]);
    expect(world.calls[0].context.signal.reason.name).toBe("TimeoutError");
    expect(world.status().lastRun).toMatchObject({ status: "Failed", reason: "TimedOut", durationMs: 60_000 });
  });
});

it("a handler that ignores its timeout keeps the job busy, and status says so", async () => {
  const world = soloWorld({ interval: "10m", timeout: "1m" }, (_, sleep) => sleep("25m"));
  await world.pass("34m");
  expect(world.calls).toHaveLength(1);
  expect(world.status().lastRun).toMatchObject({ status: "Running", reason: "TimedOut" });
  expect(world.status().error).toMatch(/stays busy.*mode: Job/);
  await world.pass("1m");
  expect(world.status().lastRun).toMatchObject({ status: "Retrying", reason: "TimedOut" });
});

it("the context carries the occurrence, its own copy of args, and the last success", async () => {
  const world = soloWorld({ interval: "1h", args: { list: [1] } }, ({ args }, sleep) => args.list.push(2) && sleep(3));
  await world.pass("2h");
  expect(world.calls[0].context.lastSuccess).toBeUndefined();
  expect(world.calls[1].context).toMatchObject({
    jobName: "job",
    runId: "job-20270104t170000",
    scheduledAt: new Date("2027-01-04T17:00:00Z"),
    idempotencyKey: "default/job/2027-01-04T17:00:00Z",
    lastSuccess: { scheduledAt: new Date("2027-01-04T16:00:00Z"), finishedAt: new Date("2027-01-04T16:00:03Z") },
    trigger: "Schedule",
    attempt: 1,
    catchUp: false,
    args: { list: [1, 2] },
  });
});

it("LastRunSucceeded is still False while a new run is under way after a failed one", async () => {
  const world = soloWorld({ interval: "1h", retry: { maxAttempts: 1 } }, (_, sleep) =>
    world.calls.length === 1 ? fail() : sleep("1m"),
  );
  await world.pass("2h");
  expect(world.status().lastRun.status).toBe("Running");
  expect(world.condition("LastRunSucceeded")).toMatchObject({ status: "False", message: "Error: boom" });
  await world.pass("1m");
  expect(world.condition("LastRunSucceeded").status).toBe("True");
});

it("successes never push a failure out of the history, and every ended run is one log line", async () => {
  const world = soloWorld({ interval: "1m", retry: { maxAttempts: 1 } }, () => world.calls.length <= 30 && fail());
  await world.pass("100m");
  expect(world.status().history.map(({ status }) => status)).toEqual([
    ...Array(5).fill("Succeeded"),
    ...Array(20).fill("Failed"),
  ]);
  const ended = world.logs.filter(({ msg }) => msg === "run ended");
  expect(ended).toHaveLength(100);
  expect(ended.at(-1)).toMatchObject({ handler: "./job.js", run: world.status().lastRun });
});

it.each([
  ["a 1 MB message", new Error("é".repeat(1 << 20)), `Error: ${"é".repeat(120)} ... ${"é".repeat(123)}`],
  ["a string", "just\ntext", "just text"],
  ["undefined", undefined, "undefined was thrown"],
  ["an empty string", "", "An empty string was thrown"],
  ["a frozen error", Object.freeze(new RangeError("cold")), "RangeError: cold"],
  ["an object with credentials", { status: 503, token: "s3cret" }, "An object was thrown, with status, token"],
  [
    "an error with a cause",
    new TypeError("fetch failed", { cause: new Error("ECONNREFUSED") }),
    "TypeError: fetch failed (Error: ECONNREFUSED)",
  ],
  [
    "a URL with a password",
    new Error("no postgres://app:p@ss/word@db/x?password=two&a=b"),
    "Error: no postgres://app:***@db/x?password=***&a=b",
  ],
  ["terminal escapes and half an emoji", new Error("\u001b[31mred\u0000\ud83d"), "Error: red"],
])("throwing %s gives a short, valid error line", async (_, thrown, error) => {
  const world = soloWorld({ interval: "1m", retry: { maxAttempts: 1 } }, () => Promise.reject(thrown));
  await world.pass("1m");
  expect(world.status().lastRun).toMatchObject({ status: "Failed", error });
});
