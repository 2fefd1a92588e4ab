import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { eventually, useNamespace } from "../support/cluster.js";
import { startPostgres } from "../support/postgres.js";
import { APP, CLI, gate, ownScheduler, startNode } from "../support/scheduler.js";

const namespace = useNamespace("containment");
const once = { retry: { maxAttempts: 1 } };

describe.concurrent("under work", () => {
  const cleanups = [];
  const shared = ownScheduler(namespace, (cleanup) => cleanups.push(cleanup));
  let work;
  beforeAll(() => (work = shared.start()).awaitLog("leading").then(() => {}));
  afterAll(() => Promise.all(cleanups.map((cleanup) => cleanup())));

  it.for([
    ["stray-rejection", "strayRejection", {}, { status: "Failed", error: "Error: stray rejection" }],
    ["throw-in-callback", "throwInCallback", {}, { status: "Failed", error: "Error: thrown in a callback" }],
    ["exit-1", "exit", { code: 1 }, { status: "Failed", error: "The handler called process.exit(1)." }],
    ["exit-0", "exit", { code: 0 }, { status: "Succeeded" }],
    [
      "exit-1-in-callback",
      "exitInCallback",
      { code: 1 },
      { status: "Failed", error: "The handler called process.exit(1)." },
    ],
    ["exit-0-in-callback", "exitInCallback", { code: 0 }, { status: "Succeeded" }],
    ["exit-code-0", "setExitCode", { code: 0 }, { status: "Succeeded" }],
    ["exit-with-code", "setExitCode", { code: 3, exit: true }, { error: "The handler called process.exit(3)." }],
    ["bystander", "nap", { ms: 3000 }, { status: "Succeeded" }],
  ])("%s ends that attempt alone", async ([name, handler, args, lastRun]) => {
    await shared.run(name, handler, { args, ...once });
    await shared.reaches(name, { lastRun });
    expect(work.child.exitCode).toBe(null);
  });

  it("awaits are tracked, which is how a stray error finds its run", async () => {
    await shared.run("awaits", "areAwaitsTracked");
    expect(await work.awaitLog("awaited")).toMatchObject({ tracked: true });
  });

  it("process.exitCode fails the attempt that set it, and no later one", async () => {
    await shared.run("sets-code", "setExitCode", { args: { code: 1 }, ...once });
    await shared.reaches("sets-code", {
      lastRun: { status: "Failed", error: "The handler set process.exitCode to 1." },
    });
    await shared.run("exits-later", "exit", once);
    await shared.reaches("exits-later", { lastRun: { status: "Succeeded" } });
  });

  it("process.exit(0) runs a catch around it, as the docs say, and the outcome stands", async () => {
    await shared.run("exits-in-try", "exitInTry", once);
    await shared.reaches("exits-in-try", { lastRun: { status: "Succeeded" } });
    await work.awaitLog("caught");
  });

  it("a handler that goes on working after a stray exception is not overlapped by its retry", async () => {
    await shared.run("goes-on", "strayWhileWorking", { retry: { maxAttempts: 2, backoff: 0 } });
    await shared.reaches("goes-on", { lastRun: { status: "Failed", error: "Error: stray while working" } });
    const steps = work.lines.filter(({ job, msg }) => job === "goes-on" && ["began", "returned"].includes(msg));
    expect(steps.map(({ msg }) => msg)).toEqual(["began", "returned", "began", "returned"]);
  });

  it("an exception that belongs to no run drains the process and ends it", async ({ onTestFinished }) => {
    const jobs = ownScheduler(namespace, onTestFinished);
    const own = jobs.start("--import", "boot.mjs");
    await jobs.run("drained", "nap", { args: { ms: 2000 } });
    await own.awaitLog("began");
    own.kill("SIGUSR2");
    expect(await own.exited).toBe(1);
    expect((await jobs.status("drained")).lastRun.status).toBe("Succeeded");
  });

  it("a handler that blocks for 45 s within its timeout costs one with a short timeout nothing", async ({
    onTestFinished,
  }) => {
    const jobs = ownScheduler(namespace, onTestFinished);
    const { file } = gate(onTestFinished).args;
    const own = jobs.start();
    await jobs.create("blocker", "touchAndBlock", { args: { file, ms: 45_000 } });
    await jobs.reaches("blocker", { observedGeneration: 1 });
    await jobs.run("bystander-2", "stepsAfterFile", { args: { file }, timeout: 25, ...once });
    await own.awaitLog("began");
    await jobs.request("blocker");
    for (const name of ["blocker", "bystander-2"]) {
      await jobs.reaches(name, { lastRun: { status: "Succeeded", attempts: 1 } }, { timeout: 100_000 });
    }
    expect(own.child.exitCode ?? own.child.signalCode).toBe(null);
  });

  it("jobs go on while nobody reads the log, which later says what it dropped", async ({ onTestFinished }) => {
    const jobs = ownScheduler(namespace, onTestFinished);
    const own = jobs.start();
    await own.awaitLog("leading");
    own.child.stdout.pause();
    await jobs.create("chatty", "chatter", { interval: 1, timeout: 5 });
    await eventually(async () => expect((await jobs.status("chatty")).claims).toBeGreaterThan(6));
    await jobs.edit("chatty", { suspend: true });
    await jobs.reaches("chatty", { observedGeneration: 2, lastRun: { status: "Succeeded" } });
    own.child.stdout.resume();
    expect((await own.awaitLog("log lines were dropped, because nobody read them")).dropped).toBeGreaterThan(0);
  });

  it("a query that hangs costs only its own job: the replica hands over, and exits after its other run", async ({
    onTestFinished,
  }) => {
    const postgres = await startPostgres();
    onTestFinished(postgres.close);
    const jobs = ownScheduler(namespace, onTestFinished);
    const { args, open } = gate(onTestFinished);
    const [leader, standby] = await jobs.startWithFrozenFollower();
    await jobs.run("report", "untilFile", { args });
    await jobs.run("poller", "slowQuery", { timeout: 1, args: { url: postgres.url } });
    await eventually(() => expect(leader.logged("began")).toHaveLength(2));
    standby.kill("SIGCONT");

    await standby.awaitLog("leading");
    await jobs.reaches("poller", { error: expect.stringMatching(/ignored its signal.*finish its other runs/) });
    expect(leader.child.exitCode).toBe(null);
    open();
    expect(await leader.exited).toBe(1);
    expect((await jobs.status("report")).lastRun).toMatchObject({ status: "Succeeded", attempts: 1 });
    await jobs.reaches("poller", {
      conditions: expect.arrayContaining([expect.objectContaining({ reason: "CrashBackoff" })]),
    });
    expect(standby.logged("began")).toEqual([]);
  });

  it("run-due lets the other runs finish beside a handler that hangs, and then fails", async ({ onTestFinished }) => {
    const jobs = ownScheduler(namespace, onTestFinished);
    await jobs.create("deaf", "deafNap", { interval: 1, timeout: 1, args: { ms: 3_600_000 } });
    await jobs.create("slow", "nap", { interval: 1, args: { ms: 36_000 } });
    await sleep(2000);
    const flags = ["-n", namespace.name, "--app", APP, "--scheduler", jobs.scheduler];
    const once = startNode([CLI, "run-due", ...flags], {}, onTestFinished);
    expect(await once.exited).toBe(1);
    expect(once.stderr).toContain("The handler of deaf ignored its timeout");
    expect((await jobs.status("slow")).lastRun).toMatchObject({ status: "Succeeded", attempts: 1 });
  });

  it.for([
    ["sleeps", "deafNap", 1, /ignoring its timeout/],
    ["spins", "spin", "SIGKILL", /blocking the process/],
  ])("a handler that %s past its timeout ends the process", async ([name, handler, exit, said], { onTestFinished }) => {
    const jobs = ownScheduler(namespace, onTestFinished);
    const first = jobs.start();
    await jobs.run(name, handler, { timeout: 1, args: { ms: 3_600_000 }, ...once });
    expect(await first.exited).toBe(exit);
    expect(JSON.stringify(first.lines) + first.stderr).toMatch(said);
    jobs.start();
    await jobs.reaches(name, {
      lastRun: { status: "Failed", error: expect.stringMatching(/mode: Job/) },
      crashes: { count: 1 },
    });
  });
});
