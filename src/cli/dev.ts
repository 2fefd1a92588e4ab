import { once } from "node:events";
import { basename, resolve } from "node:path";
import { createInterface } from "node:readline";
import { systemClock } from "../lib/system-clock.js";
import { nearMiss } from "../lib/near-miss.js";
import type { Waiting } from "../client/polling.js";
import { submit } from "../client/submit.js";
import { quote } from "../schedule/errors.js";
import { createLogger } from "../manager/logger.js";
import { DEV_VARIABLE } from "../client/dev-jobs.js";
import { serveClients } from "../dev/client-server.js";
import { openDevArchive } from "../client/history.js";
import { memoryJobs } from "../client/memory-jobs.js";
import { assertZone } from "../schedule/zone.js";
import { serveDashboard } from "../dashboard/server.js";
import type { DevOptions } from "../dev/messages.js";
import { say } from "../dev/readable-log.js";
import { Sessions } from "../dev/sessions.js";
import { watchFiles } from "../dev/watch-files.js";
import { Workspace } from "../dev/workspace.js";

export type DevCommandOptions = DevOptions & { port: number; anyPort: boolean };

const DOWN = "The app has stopped, so nothing runs. Save a file to start it again.";

export async function dev({ port, anyPort, ...options }: DevCommandOptions): Promise<never> {
  if (options.timezone !== undefined) assertZone(options.timezone);
  const clock = systemClock();
  const workspace = new Workspace(clock, options.timezone);
  const sessions = new Sessions(options, workspace);
  const jobs = memoryJobs(workspace.store);
  const signalled = firstSignal();

  const place = { name: basename(resolve(options.app)), detail: "dev, no cluster" };
  const warnings = (): string[] => (sessions.isAlive ? workspace.problems : [DOWN]);
  const archive = await openDevArchive();
  const { url } = await serveDashboard(
    { jobs, readLog: workspace.logs.read, place, warnings, archive, log: createLogger(process.stderr) },
    { port, anyPort },
  );
  say(`Dashboard: ${url}`);
  // Handlers inherit it.
  process.env[DEV_VARIABLE] = await serveClients(jobs, workspace.logs.read);
  say(`For the commands, and your app's createClient: ${DEV_VARIABLE}=${process.env[DEV_VARIABLE]}`);

  let turns = Promise.resolve();
  let exitCode = 0;
  if (options.files.includes("-")) {
    // Standard input can be read only once, and is then not there to type into. So a problem cannot be fixed either.
    const failed = new Promise<number>((fail) => {
      sessions.on("died", () => fail(1)).on("loaded", () => workspace.problems.length > 0 && fail(1));
    });
    sessions.start();
    exitCode = await Promise.race([signalled, failed]);
  } else {
    await watchFiles(options, (file) => {
      say(`${file} changed; reloading`, { style: "cyan" });
      turns = turns.then(() => sessions.stop("The code was reloaded in mid-run")).then(() => sessions.start());
    });
    sessions.on("died", () => say(DOWN, { style: "red" }));
    turns = turns.then(() => sessions.start());
    void Promise.race([once(sessions, "loaded"), once(sessions, "died")]).then(() => {
      say("Type a job's name to run it now. Saving a file reloads. Ctrl-C stops.", { style: "cyan" });
      createInterface({ input: process.stdin }).on("line", (line) => {
        if (!sessions.isAlive) say(DOWN, { style: "red" });
        else if (line.trim()) void runTyped({ jobs, clock }, line.trim());
      });
    });
    await signalled;
  }
  return turns.then(() => sessions.stop("dev was stopped in mid-run")).then(() => process.exit(exitCode));
}

/** A second signal does not wait for handlers. Nor is there a reason to go on once nobody reads the output. */
function firstSignal(): Promise<number> {
  return new Promise((resolve) => {
    let count = 0;
    for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) {
      process.on(signal, () => (count++ === 0 ? resolve(0) : process.exit(130)));
    }
    process.stdout.on("error", () => resolve(0));
  });
}

/** Runs the job whose name was typed. */
async function runTyped(waiting: Waiting, name: string): Promise<void> {
  const names = await waiting.jobs.names();
  if (!names.includes(name)) {
    const near = nearMiss(name, names);
    const hint = near ? `Did you mean ${near}?` : `The jobs are: ${names.join(", ") || "(none)"}`;
    return say(`There is no job ${quote(name)}. ${hint}`, { style: "yellow" });
  }
  try {
    const { request } = await submit(waiting, name, { action: "Trigger" });
    if (!request.runId) say("will run when its turn comes", { job: name });
  } catch (error) {
    say((error as Error).message, { style: "yellow" });
  }
}
