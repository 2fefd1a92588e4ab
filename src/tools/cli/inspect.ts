import type { Run } from "../../resource/scheduled-job.js";
import { durationOf, summarise, timeOf, type JobSummary } from "../../sdk/client/job-state.js";
import { historyOf } from "../../sdk/client/jobs-client.js";
import { findJob, type Jobs } from "../../sdk/client/jobs.js";
import { openJobs, type JobCommandOptions } from "./open-jobs.js";
import { age, elapsed, note, printJson, printTable } from "./terminal.js";

export async function list(options: JobCommandOptions): Promise<void> {
  const { jobs } = await openJobs(options);
  const now = Date.now();
  const summaries = (await jobs.list()).map((job) => summarise(job, now));
  if (options.output) return printJson(summaries);
  if (summaries.length === 0) return note(`No ScheduledJobs found in ${placeOf(jobs)}.`);

  printTable(summaries, {
    ...(options.allNamespaces && { NAMESPACE: ({ namespace }) => namespace }),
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

function placeOf({ namespace }: Jobs): string {
  return namespace ? `the namespace ${namespace}` : "any namespace";
}

function nextRun({ suspended, nextRunAt }: JobSummary, now: number): string {
  if (suspended) return "suspended";
  if (!nextRunAt) return "-";
  const wait = Date.parse(nextRunAt) - now;
  return wait > -1000 ? `in ${age(wait)}` : `due ${age(-wait)} ago`;
}

export type HistoryOptions = JobCommandOptions & { limit: number; status?: Run["status"][] };

export async function history(name: string | undefined, options: HistoryOptions): Promise<void> {
  const { jobs } = await openJobs(options);
  const isOne = name !== undefined && !options.allNamespaces && !options.selector;
  const chosen = isOne
    ? [await findJob(jobs, name)]
    : (await jobs.list()).filter(({ metadata }) => metadata.name === (name ?? metadata.name));
  const found = historyOf(chosen, options);
  const rows = found.slice(0, options.limit);
  if (options.output)
    return printJson(
      rows.map(({ job, run }) => ({ job: job.metadata.name, namespace: job.metadata.namespace, ...run })),
    );
  if (rows.length === 0) return note(`No ${options.status ? "such " : ""}runs found in ${placeOf(jobs)}.`);

  const now = Date.now();
  printTable(rows, {
    ...(options.allNamespaces && { NAMESPACE: ({ job }) => job.metadata.namespace }),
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
    ...(rows.some(({ run }) => run.requestedBy) && { BY: ({ run }) => run.requestedBy ?? "-" }),
    ERROR: ({ run }) => run.error ?? run.reason,
  });
  if (found.length > rows.length) note(`${found.length - rows.length} more: raise --limit to see them.`);
}
