// A rollback to 0.3.0 after a handler has hung. That release knows neither `attempt.hungAt` nor `crashes.hung`.
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { describe, expect, it } from "vitest";
import { useNamespace } from "../support/cluster.js";
import { previousRelease } from "../support/released.js";
import { gate, ownScheduler, startWork } from "../support/scheduler.js";

const namespace = useNamespace("hang-rollback");
const HANGS = { timeout: 1, args: { ms: 3_600_000 } };
const MENDED = { timeout: "1m", args: { ms: 1 } };
const PATIENT = { timeout: 120_000 };

const startPrevious = ({ scheduler }, finished) =>
  startWork(namespace, ["--scheduler", scheduler], finished, {}, join(previousRelease(), "dist/cli/main.js"));
const attemptsBegun = (replica) => replica.logged("began").map(({ job, attempt }) => `${job} ${attempt}`);

describe.concurrent("after a rollback", { timeout: 300_000 }, () => {
  it("a hung attempt holds its job until its process has gone, and is then retried", async ({ onTestFinished }) => {
    const jobs = ownScheduler(namespace, onTestFinished);
    const longRun = gate(onTestFinished);
    const current = jobs.start("--grace", "5m");
    await jobs.run("long", "untilFile", { args: longRun.args });
    await jobs.reaches("long", { lastRun: { status: "Running" } });
    await jobs.run("hung", "deafNap", { ...HANGS, retry: { maxAttempts: 2, backoff: 1 } });
    await jobs.reaches("hung", { attempt: { hungAt: expect.any(String) } }, PATIENT);

    const previous = startPrevious(jobs, onTestFinished);
    await previous.awaitLog("started");
    current.kill("SIGTERM");
    await previous.awaitLog("leading");
    await jobs.edit("hung", MENDED);
    await jobs.reaches("hung", { observedGeneration: 2, attempt: { hungAt: expect.any(String) } });
    await sleep(3000);
    expect(attemptsBegun(previous)).toEqual([]);

    longRun.open();
    await jobs.reaches("long", { lastRun: { status: "Succeeded", attempts: 1 } });
    await current.exited;
    const status = await jobs.reaches("hung", { lastRun: { status: "Succeeded", attempts: 2 } }, PATIENT);
    expect(status.lastRun.earlierAttempts).toMatchObject([{ attempt: 1, reason: "TimedOut" }]);
    expect(status.attempt).toBeUndefined();
    expect(attemptsBegun(previous)).toEqual(["hung 2"]);
  });

  it("a job that is held back for a hang runs again, and its count of crashes ends", async ({ onTestFinished }) => {
    const jobs = ownScheduler(namespace, onTestFinished);
    const replicas = await jobs.startPair();
    await jobs.run("held", "deafNap", { ...HANGS, retry: { maxAttempts: 1 } });
    await jobs.reaches("held", { lastRun: { status: "Failed" }, crashes: { count: 1, hung: true } }, PATIENT);
    for (const replica of replicas) replica.kill("SIGTERM");
    await Promise.all(replicas.map(({ exited }) => exited));

    const previous = startPrevious(jobs, onTestFinished);
    await jobs.edit("held", { ...MENDED, interval: 2 });
    const status = await jobs.reaches("held", { lastRun: { trigger: "Schedule", status: "Succeeded" } }, PATIENT);
    expect(status.crashes).toBeUndefined();
    expect(status.history).toContainEqual(expect.objectContaining({ status: "Failed", reason: "TimedOut" }));
    expect(attemptsBegun(previous)[0]).toBe("held 1");
  });
});
