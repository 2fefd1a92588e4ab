import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { DEV_VARIABLE } from "../../src/client/dev-jobs.js";
import { exec } from "../cluster/exec.js";
import { pauseAndCatchUp } from "./pause.js";

const CLI = "dist/cli/main.js";
/** Long enough for each of the example's frequent jobs to run once. */
const WATCH_MS = 22_000;

export async function tourWithoutCluster(obstacle: string, signal: AbortSignal): Promise<void> {
  const args = ["dev", "deploy/example/jobs.yaml", "--app", "deploy/example"];
  console.log(`${obstacle}\nInstead, here is the same engine with no cluster.`);
  console.log(`\n$ scheduledjobs ${args.join(" ")}`);
  const dev = spawn(process.execPath, [CLI, ...args], { stdio: ["ignore", "pipe", "inherit"] });
  const exited = once(dev, "exit");
  let devUrl: string | undefined;
  const lines = createInterface({ input: dev.stdout }).on("line", (line) => {
    devUrl ??= new RegExp(`${DEV_VARIABLE}=(http[\\w:/.-]+)`).exec(line)?.[1];
    console.log(line);
  });

  async function show(line: string): Promise<void> {
    console.log(`$ scheduledjobs ${line}`);
    const env = { ...process.env, [DEV_VARIABLE]: devUrl };
    await exec(process.execPath, [CLI, ...line.split(" ")], { env, show: true, signal });
  }

  try {
    await Promise.race([sleep(WATCH_MS, undefined, { signal }), exited]);
    // Without the variable, the commands would act on the user's own cluster.
    if (!devUrl) throw new Error("scheduledjobs dev did not start.");
    lines.removeAllListeners("line");
    await pauseAndCatchUp(show, signal);
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    dev.kill();
    await exited;
  }
}
