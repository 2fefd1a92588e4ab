import { Api } from "../../adapters/kube/client/api.js";
import { connect } from "../../adapters/kube/client/connection.js";
import { runsOf, type Run } from "../../resource/scheduled-job.js";
import { clusterJobs } from "../../sdk/client/cluster-jobs.js";
import { clusterLogs } from "../../sdk/client/cluster-logs.js";
import { durationOf, findRun, summarise, timeOf, type JobSummary } from "../../sdk/client/job-state.js";
import { findJob } from "../../sdk/client/jobs.js";
import { openJobs, type JobCommandOptions } from "./open-jobs.js";
import { age, elapsed, note, printable, printJson, printTable } from "./terminal.js";

export async function list(options: JobCommandOptions): Promise<void> {
  const jobs = await openJobs(options);
  const now = Date.now();
  const summaries = (await jobs.list()).map((job) => summarise(job, now));
  if (options.output) return printJson(summaries);
  if (summaries.length === 0) return note(`No ScheduledJobs found in the namespace ${jobs.namespace}.`);

  printTable(summaries, {
    NAME: ({ name }) => name,
    SCHEDULE: ({ schedule }) => schedule,
    TIMEZONE: ({ timezone }) => timezone ?? "-",
    READY: ({ ready }) => (ready === null ? "Unknown" : ready ? "True" : "False"),
    STATUS: ({ lastRun }) => lastRun?.status ?? "-",
    "LAST RUN": ({ lastRun }) => (lastRun ? `${age(now - timeOf(lastRun))} ago` : "-"),
    "NEXT RUN": (summary) => nextRun(summary, now),
    AGE: ({ createdAt }) => age(now - Date.parse(createdAt)),
    HEALTH: ({ health }) => health,
    ERROR: ({ error, problem }) => problem ?? error,
  });
}

function nextRun({ suspended, nextRunAt }: JobSummary, now: number): string {
  if (suspended) return "suspended";
  if (!nextRunAt) return "-";
  const wait = Date.parse(nextRunAt) - now;
  return wait > -1000 ? `in ${age(wait)}` : `due ${age(-wait)} ago`;
}

export type HistoryOptions = JobCommandOptions & { limit: number; status?: Run["status"][] };

export async function history(name: string | undefined, options: HistoryOptions): Promise<void> {
  const jobs = await openJobs(options);
  const found = (name === undefined ? await jobs.list() : [await findJob(jobs, name)])
    .flatMap((job) => runsOf(job.status).map((run) => ({ job, run })))
    .filter(({ run }) => options.status?.includes(run.status) ?? true)
    .sort((a, b) => timeOf(b.run) - timeOf(a.run));
  const rows = found.slice(0, options.limit);
  if (options.output) return printJson(rows.map(({ job, run }) => ({ job: job.metadata.name, ...run })));
  if (rows.length === 0)
    return note(`No ${options.status ? "such " : ""}runs found in the namespace ${jobs.namespace}.`);

  const now = Date.now();
  printTable(rows, {
    ...(name === undefined && { JOB: ({ job }) => job.metadata.name }),
    RUN: ({ run }) => run.id,
    TRIGGER: ({ run }) => run.trigger,
    SCHEDULED: ({ run }) =>
      (run.count ?? 1) > 1 ? `${run.scheduledAt} to ${run.through}` : run.scheduledAt.replace(/\.\d+Z$/, "Z"),
    STATUS: ({ run }) => ((run.count ?? 1) > 1 ? `${run.status} (${run.count})` : run.status),
    ATTEMPTS: ({ run }) => run.attempts ?? "-",
    DURATION({ job, run }) {
      const duration = durationOf(run, job, now);
      return duration === undefined ? "-" : elapsed(duration);
    },
    AGE: ({ run }) => age(now - timeOf(run)),
    ERROR: ({ run }) => run.error ?? run.reason,
  });
  if (found.length > rows.length) note(`${found.length - rows.length} more: raise --limit to see them.`);
}

export async function logs(name: string, runId: string | undefined, options: JobCommandOptions): Promise<void> {
  const api = new Api(await connect(options));
  const job = await findJob(clusterJobs(api), name);
  const run = findRun(job, runId);
  const { lines, notes } = await clusterLogs(api)(job, run);
  if (lines.length === 0) throw new Error(`There is no log of ${run.id}. ${notes.join(" ") || "It is still empty."}`);
  if (options.output) return printJson({ job: name, runId: run.id, lines, notes });

  let source: string | undefined;
  for (const line of lines) {
    if (line.source !== source) note(`==> ${run.id} in Pod ${(source = line.source)}`);
    const text = `${line.time} ${(line.level?.toUpperCase() ?? "").padEnd(5)} ${line.text}`;
    console.log(text.split("\n").map(printable).join("\n    "));
  }
  for (const each of notes) note(`note: ${each}`);
}
