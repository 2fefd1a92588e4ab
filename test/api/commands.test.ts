import { execFile } from "node:child_process";
import { chmodSync, mkdtempSync, rmSync, symlinkSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { beforeAll, describe, expect, it } from "vitest";
import { exec } from "../../e2e/cluster/exec.js";
import { clusterJobs } from "../../src/client/cluster-jobs.js";
import { Api } from "../../src/kube/client/api.js";
import { connect } from "../../src/kube/client/connection.js";
import { GROUP, PLURAL, REQUEST_ANNOTATION } from "../../src/api/names.js";
import { accountWith, linkToCluster } from "../support/access.js";
import { api, eventually, kubeconfig, useNamespace } from "../support/cluster.js";
import { CLI, gate, ownScheduler } from "../support/scheduler.js";

const namespace = useNamespace("commands");
const began = (job, ...replicas) =>
  replicas.flatMap((replica) => replica.logged("began")).filter((line) => line.job === job);
const annotationOf = async (name) =>
  (await api.get(namespace.path(PLURAL, name))).metadata.annotations?.[REQUEST_ANNOTATION];

// The commands run as an account that has only the permissions that they are documented to need.
let operator;
beforeAll(async () => {
  operator = await accountWith(namespace, "operator", [
    { apiGroups: [GROUP], resources: [PLURAL], verbs: ["get", "list", "patch"] },
  ]);
});

/** Resolves to how the command ended. Meanwhile `child` is its process. */
function sj(command, config = operator) {
  let child;
  const args = [CLI, ...command.split(" "), "-n", namespace.name, "--kubeconfig", config];
  const ended = new Promise((done) => {
    child = execFile(process.execPath, args, { timeout: 110_000 }, (_, stdout, stderr) =>
      done({ code: child.exitCode, stdout, stderr }),
    );
  });
  let [printed, complaints] = ["", ""];
  child.stdout.on("data", (chunk) => (printed += chunk));
  child.stderr.on("data", (chunk) => (complaints += chunk));
  const prints = (pattern) => eventually(() => expect(printed, complaints).toMatch(pattern));
  return Object.assign(ended, { child, prints });
}
async function json(command) {
  const { code, stdout, stderr } = await sj(`${command} -o json`);
  expect(code, stderr).toBe(0);
  return JSON.parse(stdout);
}
const failure = (pattern) => ({ code: 1, stderr: expect.stringMatching(pattern) });

function scratch(finished) {
  const folder = mkdtempSync(join(tmpdir(), "scheduledjobs-commands-"));
  finished(() => rmSync(folder, { recursive: true }));
  return folder;
}

describe.concurrent("when schedulers come and go", () => {
  it("a request is withdrawn, after a wait or on Ctrl-C, and never runs", async ({ onTestFinished }) => {
    const jobs = ownScheduler(namespace, onTestFinished);
    await Promise.all([jobs.create("left", "ok"), jobs.create("interrupted", "ok")]);
    const first = jobs.start();
    for (const name of ["left", "interrupted"]) await jobs.reaches(name, { observedGeneration: 1 });
    first.kill("SIGTERM");
    await first.exited;
    await jobs.create("unseen", "ok");

    const [left, unseen, interrupted] = ["left", "unseen", "interrupted"].map((name) => sj(`trigger ${name}`));
    await eventually(async () => expect(await annotationOf("interrupted")).toBeDefined());
    interrupted.child.kill("SIGINT");
    expect(await interrupted).toMatchObject(failure(/Interrupted\. The request was withdrawn/));
    expect(await left).toMatchObject(failure(new RegExp(`No scheduler answered.*"${jobs.scheduler}".*withdrawn`)));
    expect(await unseen).toMatchObject(failure(/No scheduler answered.*Nothing was requested/));

    const second = jobs.start();
    await second.awaitLog("leading");
    expect((await sj("trigger unseen --wait")).code).toBe(0);
    await eventually(() => expect(second.logged("began").map(({ job }) => job)).toEqual(["unseen"]));
    expect([await annotationOf("left"), await annotationOf("interrupted")]).toEqual([undefined, undefined]);
  });

  it("a request's guard ignores other changes of status, and notices every rival", async ({ onTestFinished }) => {
    await ownScheduler(namespace, onTestFinished).create("guarded", "ok");
    const jobs = clusterJobs(new Api(await connect({ kubeconfig: operator, namespace: namespace.name })));
    const setStatus = (status) => api.patch(namespace.path(PLURAL, "guarded", "status"), { status });
    const bare = await jobs.read("guarded");
    await api.patch(namespace.path(PLURAL, "guarded"), { metadata: { annotations: { team: "billing" } } });
    expect(await jobs.swapRequest(bare, "would-drop-team")).toBe(false);

    const empty = await jobs.read("guarded");
    await setStatus({ claims: 7 });
    expect([await jobs.swapRequest(empty, "first"), await jobs.swapRequest(empty, "rival")]).toEqual([true, false]);
    const placed = await jobs.read("guarded");
    await setStatus({ lastRequest: "taken-meanwhile" });
    expect(await jobs.swapRequest(placed, undefined)).toBe(false);
    expect((await jobs.read("guarded")).metadata.annotations).toEqual({
      team: "billing",
      [REQUEST_ANNOTATION]: "first",
    });
  });

  it("a backfill goes on across a kill -9 of the leader, and --wait across a cut link", async ({ onTestFinished }) => {
    const jobs = ownScheduler(namespace, onTestFinished);
    const [[leader, follower], link] = await Promise.all([
      jobs.startWithFrozenFollower(),
      linkToCluster(onTestFinished),
    ]);
    const spec = { cron: "0 2 * * *", interval: undefined, timezone: "America/New_York", retry: { backoff: 0 } };
    const fifthDay = gate(onTestFinished);
    const args = { ...fifthDay.args, date: "2024-03-05" };
    await jobs.create("nightly", "onOneDateUntilFile", { ...spec, suspend: true, args });

    const backfill = sj("backfill nightly --from 2024-03-01 --to 2024-03-20 --wait", link.kubeconfig);
    await backfill.prints(/backfilling 20 runs from 2024-03-01T05:00:00Z to 2024-03-21T03:59:59Z[^]*4\/20 done/);
    await eventually(() => expect(began("nightly", leader)).toHaveLength(5));
    leader.kill();
    link.silence();
    follower.kill("SIGCONT");
    await eventually(() => expect(began("nightly", follower)).toHaveLength(1));
    fifthDay.open();
    const { code, stdout } = await backfill;
    expect(stdout).toMatch(/not answering; still waiting[^]*20 runs: 20 succeeded, 0 failed\n$/);
    expect(code).toBe(0);

    const starts = began("nightly", leader, follower);
    const days = Array.from({ length: 20 }, (_, day) => `2024-03-${String(day + 1).padStart(2, "0")}`);
    expect([...new Set(starts.map(({ scheduledAt }) => scheduledAt.slice(0, 10)))]).toEqual(days);
    // Only the attempt that died with the leader is made again.
    expect(starts).toHaveLength(21);
  });
});

describe("with a scheduler", () => {
  let jobs, scheduler;
  beforeAll(async () => {
    const cleanups = [];
    jobs = ownScheduler(namespace, (cleanup) => cleanups.push(cleanup));
    scheduler = jobs.start();
    await scheduler.awaitLog("leading");
    return () => Promise.all(cleanups.map((cleanup) => cleanup()));
  });

  it("ten triggers at once all run, on a job whose status changes every second", async () => {
    await jobs.create("busy", "ok", { interval: 1 });
    const answers = await Promise.all(Array.from({ length: 10 }, () => json("trigger busy --wait")));
    await jobs.delete("busy");
    expect(answers).toMatchObject(Array(10).fill({ job: "busy", request: { status: "Done", succeeded: 1 } }));
    const manual = began("busy", scheduler).filter(({ trigger }) => trigger === "Manual");
    expect(manual.map(({ runId }) => runId).sort()).toEqual(answers.map(({ request }) => request.runId).sort());
  });

  it("a failure is the exit status, stays text in the tables, and can be replayed", async () => {
    await jobs.create("rates", "fail", { retry: { maxAttempts: 1 }, args: { message: "503 \u202eevil\x9b31m" } });
    const failed = await sj("trigger rates --wait");
    expect(failed).toMatchObject({ code: 1, stdout: expect.stringMatching(/Failed \([\d.]+m?s\): Error: 503/) });
    const [original] = await json("history rates");

    await jobs.edit("rates", { handler: "./jobs.mjs#ok" });
    const { run } = await json(`replay rates ${original.id} --wait`);
    expect(run).toMatchObject({ status: "Succeeded", retryOf: original.id, scheduledAt: original.scheduledAt });
    expect(await json("history --status failed,cancelled")).toEqual([{ ...original, repairedBy: run.id }]);
    expect(await json("history rates --limit 1")).toEqual([{ job: "rates", namespace: namespace.name, ...run }]);

    const { stdout } = await sj("history rates");
    expect(stdout).toMatch(
      /^RUN +TRIGGER +SCHEDULED +STATUS +ATTEMPTS +DURATION +AGE +BY +SETTLED +ERROR\n.*Replay.*\n.*Failed.*repaired by.*503/,
    );
    expect((stdout + failed.stdout).replaceAll("\n", "")).not.toMatch(/[\p{Cc}\u202e]/u);
    expect(await sj("replay rates no-such-run")).toMatchObject(failure(/no run "no-such-run" in the history of rates/));
  });

  it("cancel stops a backfill in full flow, and the command that waits for it fails", async () => {
    await jobs.create("minutely", "ok", { cron: "* * * * *", interval: undefined, suspend: true });
    expect(await sj("backfill minutely --from 2024-01-01 --to 2024-01-31")).toMatchObject(
      failure(/44640 runs, over the limit of 10000/),
    );
    const backfill = sj("backfill minutely --from 2024-01-01 --to 2024-01-05 --wait");
    await backfill.prints(/[1-9]\d*\/7200 done/);
    expect((await sj("cancel minutely")).stdout).toMatch(/Requests cancelled: 1/);
    expect(await backfill).toMatchObject({ code: 1, stdout: expect.stringMatching(/7200 runs: .* \d+ cancelled\n$/) });
  });

  it("cancel --force frees a job whose handler does not listen", async ({ onTestFinished }) => {
    await jobs.create("deaf", "deafNap", { args: { ms: 3_600_000 } });
    const waiting = sj("trigger deaf --wait");
    await waiting.prints(/Running/);
    expect((await json("cancel deaf --force")).run.status).toBe("Cancelled");
    expect((await waiting).code).toBe(1);
    onTestFinished(() => jobs.delete("deaf"));
  });

  it("a job that is unknown, not ready or deleted meanwhile is an error that says so", async () => {
    await Promise.all([jobs.create("broken", "missing"), jobs.create("doomed", "nap", { args: { ms: 3_600_000 } })]);
    const doomed = sj("trigger doomed --wait");
    expect(await sj("history borken")).toMatchObject(failure(/no ScheduledJob "borken".*Did you mean "broken"\?/));
    expect(await sj("suspend ..")).toMatchObject(failure(/no ScheduledJob "\.\."/));
    expect(await sj("trigger broken")).toMatchObject(failure(/broken is not ready \(InvalidHandler\).*missing/));
    await doomed.prints(/Running/);
    await jobs.delete("doomed");
    expect(await doomed).toMatchObject(failure(/doomed has been deleted/));
  });

  it("suspend, resume and list work as a kubectl plugin too", async ({ onTestFinished }) => {
    const folder = scratch(onTestFinished);
    // As npm links a bin, which it also makes executable.
    chmodSync(CLI, 0o755);
    symlinkSync(CLI, join(folder, "kubectl-scheduledjobs"));
    const env = { ...process.env, KUBECONFIG: kubeconfig, PATH: folder + delimiter + process.env.PATH };
    const plugin = (...args) => exec("kubectl", ["scheduledjobs", ...args, "-n", namespace.name], { env });

    await jobs.create("digest", "ok");
    expect(await plugin("suspend", "digest")).toBe("scheduledjob/digest suspended\n");
    await jobs.reaches("digest", { observedGeneration: 2 });
    expect((await sj("list")).stdout).toMatch(/^NAME +SCHEDULE .*\n[^]*digest +every 365d +- +True +- +- +suspended/);
    const result = { job: "digest", suspended: false, changed: true, owed: [], message: "resumed", ok: true };
    expect(await json("resume digest")).toEqual({
      context: expect.any(String),
      namespace: namespace.name,
      ...result,
      jobs: [result],
    });
    await jobs.reaches("digest", { observedGeneration: 3 });
    expect(await json("list")).toContainEqual(
      expect.objectContaining({ name: "digest", ready: true, suspended: false, nextRunAt: expect.any(String) }),
    );
  });

  it("somebody who may only read is told so at once", async () => {
    const reader = await accountWith(namespace, "reader", [
      { apiGroups: [GROUP], resources: [PLURAL], verbs: ["get"] },
    ]);
    await jobs.create("guarded-by-rbac", "ok");
    expect(await sj("trigger guarded-by-rbac", reader)).toMatchObject(failure(/forbidden.*cannot patch/));
  });
});
