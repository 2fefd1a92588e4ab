import { setTimeout as sleep } from "node:timers/promises";
import { hasEnded } from "../api/scheduled-job.js";
import { findRun } from "../client/job-state.js";
import { findJob } from "../client/jobs.js";
import type { ReadPositions, RunLog } from "../client/run-log.js";
import { openJobs, type JobCommandOptions } from "./open-jobs.js";
import { printable } from "../lib/printable.js";
import { note, printJson } from "./terminal.js";

const FOLLOW_POLL_MS = 1000;

export type LogsOptions = JobCommandOptions & { follow?: boolean };

export async function logs(name: string, runId: string | undefined, options: LogsOptions): Promise<void> {
  const { jobs, readLog } = await openJobs(options);
  let job = await findJob(jobs, name);
  let run = findRun(job, runId);
  const print = linePrinter(run.id);
  const seen = options.follow ? (new Map() as ReadPositions) : undefined;

  let log = await readLog(job, run, { positions: seen });
  let hasLines = log.lines.length > 0;
  // One look more after the end, because the last lines can reach the log after the status.
  for (let looksLeft = options.follow && !hasEnded(run) ? 2 : 0; looksLeft > 0; looksLeft -= Number(hasEnded(run))) {
    print(log);
    await sleep(FOLLOW_POLL_MS);
    job = await findJob(jobs, name);
    run = findRun(job, run.id);
    log = await readLog(job, run, { positions: seen });
    hasLines ||= log.lines.length > 0;
  }
  if (!hasLines) throw new Error(`There is no log of ${run.id}. ${log.notes.join(" ") || "It is still empty."}`);
  if (options.output) return printJson({ job: name, runId: run.id, ...log });
  print(log);
  for (const each of log.notes) note(`note: ${each}`);
}

function linePrinter(runId: string): (log: RunLog) => void {
  let source: string | undefined;
  return ({ lines }) => {
    for (const line of lines) {
      if (line.source !== source) note(`==> ${runId} in Pod ${(source = line.source)}`);
      const text = `${line.time} ${(line.level?.toUpperCase() ?? "").padEnd(5)} ${line.text}`;
      console.log(text.split("\n").map(printable).join("\n    "));
    }
  };
}
