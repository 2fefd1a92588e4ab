// Real `scheduledjobs work` processes on the test cluster, judged by what their handlers print.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { expect, onTestFinished } from "vitest";
import { eventually, kubeconfig, type Namespace } from "./cluster.js";
import { jobsIn } from "./jobs.js";

export const CLI = resolve("dist/cli/main.js");
/** Its handlers are in jobs.mjs. */
export const APP = resolve("test/fixtures/app");

/** A Node process that is killed when the test ends. `lines` are the JSON lines of its standard output. */
export function startNode(args: string[], { cwd = ".", env = {} } = {}, finished = onTestFinished) {
  const child = spawn(process.execPath, args, { cwd, env: { ...process.env, KUBECONFIG: kubeconfig, ...env } });
  const exited = once(child, "close").then(([code, signal]) => code ?? signal);
  const node = {
    child,
    exited,
    lines: [],
    stderr: "",
    kill: (signal = "SIGKILL") => child.kill(signal),
    logged: (msg: string) => node.lines.filter((line) => line.msg === msg),
    awaitLog: (msg: string) =>
      eventually(() => node.logged(msg).at(-1) ?? expect.fail(`no "${msg}" yet. ${node.stderr}`)),
  };
  createInterface({ input: child.stdout }).on(
    "line",
    (line) => line.startsWith("{") && node.lines.push(JSON.parse(line)),
  );
  child.stderr.on("data", (chunk) => (node.stderr += chunk));
  finished(async () => {
    child.kill("SIGKILL");
    await exited;
  });
  return node;
}

export function startWork(namespace: Namespace, flags: string[] = [], finished = onTestFinished, env = {}, cli = CLI) {
  return startNode(
    [cli, "work", "--kubeconfig", kubeconfig, "-n", namespace.name, "--app", APP, "--port", "0", ...flags],
    { env },
    finished,
  );
}

let schedulers = 0;

/** A scheduler name of its own, so that tests can share a namespace and run at the same time. */
export function ownScheduler(namespace: Namespace, finished) {
  const scheduler = `scheduler-${++schedulers}`;
  const jobs = jobsIn(namespace);
  const create = (name: string, handler: string, spec = {}) =>
    jobs.create(name, { interval: "365d", handler: `./jobs.mjs#${handler}`, scheduler, ...spec });
  const start = (...flags: string[]) => startWork(namespace, ["--scheduler", scheduler, ...flags], finished);
  return {
    ...jobs,
    scheduler,
    create,
    start,
    /** Creates a job and asks for one run. */
    run: (name: string, handler: string, spec = {}) => create(name, handler, spec).then(() => jobs.request(name)),
    /** A leader and a follower. */
    async startPair(...leaderFlags: string[]) {
      const leader = start(...leaderFlags);
      await leader.awaitLog("leading");
      const follower = start();
      await follower.awaitLog("started");
      return [leader, follower];
    },
    /**
     * Like `startPair`, but the follower is frozen until it gets SIGCONT. On a busy machine one renewal can take longer
     * than the Lease lasts, and the follower would then begin the runs that a test means for the leader.
     */
    async startWithFrozenFollower(...leaderFlags: string[]) {
      const [leader, follower] = await this.startPair(...leaderFlags);
      follower.kill("SIGSTOP");
      return [leader, follower];
    },
  };
}

/** A file that holds a handler until the test opens it. */
export function gate(finished) {
  const folder = mkdtempSync(join(tmpdir(), "scheduledjobs-gate-"));
  finished(() => rmSync(folder, { recursive: true }));
  return { args: { file: join(folder, "open") }, open: () => writeFileSync(join(folder, "open"), "") };
}
