import type { Run } from "../api/scheduled-job.js";
import { durationOf, summariseAll, timeOf, type JobSummary } from "../client/job-state.js";
import { historyOf } from "../client/jobs-client.js";
import { statusLine } from "../lib/error-text.js";
import { parseTime } from "../lib/parse-time.js";
import { describeRequester } from "../api/request.js";
import { NEEDS_ATTENTION } from "../api/health.js";
import { countOf } from "../api/owed-entry.js";
import { ARCHIVE_VARIABLE } from "../api/names.js";
import { findRuns, type FoundRun } from "../client/history.js";
import type { Jobs } from "../client/jobs.js";
import { openJobs, type JobCommandOptions } from "./open-jobs.js";
import { age, elapsed, note, printJson, printTable } from "./terminal.js";

export async function list(options: JobCommandOptions & { unhealthy?: boolean }): Promise<void> {
  const { jobs } = await openJobs(options);
  const now = Date.now();
  const summaries = (await summariseAll(jobs, await jobs.list(), now)).filter(
    ({ health }) => !options.unhealthy || NEEDS_ATTENTION.some((state) => state === health),
  );
  if (options.output) return printJson(summaries);
  if (summaries.length === 0)
    return note(`No ${options.unhealthy ? "unhealthy " : ""}ScheduledJobs found in ${describeScope(jobs)}.`);

  printTable(summaries, {
    ...(options.allNamespaces && { NAMESPACE: ({ namespace }) => namespace }),
    NAME: ({ name }) => name,
    SCHEDULE: ({ schedule }) => schedule,
    TIMEZONE: ({ timezone }) => timezone ?? "-",
    READY: ({ ready }) => (ready === null ? "Unknown" : ready ? "True" : "False"),
    STATUS: ({ due, lastRun, notRun }) => (due ? "Due" : (lastRun?.status ?? notRun ?? "-")),
    "LAST RUN": ({ lastRun }) => (lastRun ? `${age(now - timeOf(lastRun))} ago` : "-"),
    "NEXT RUN": (summary) => nextRun(summary, now),
    AGE: ({ createdAt }) => age(now - Date.parse(createdAt)),
    HEALTH: ({ health }) => health,
    ...(summaries.some(countOwed) && { OWED: (summary: JobSummary) => countOwed(summary) || "-" }),
    ...(summaries.some(({ suspension }) => suspension) && {
      SUSPENSION: (summary: JobSummary) => describeSuspension(summary, now),
    }),
    ...(summaries.some(({ upstream }) => upstream) && { UPSTREAM: ({ upstream }: JobSummary) => upstream ?? "-" }),
    ERROR: ({ error, problem }) => problem ?? error,
  });
}

function countOwed({ owed, olderOwed = 0 }: JobSummary): number {
  return countOf(owed) + olderOwed;
}

function describeScope({ namespace }: Jobs): string {
  return namespace ? `the namespace ${namespace}` : "any namespace";
}

function describeSuspension({ suspension: { by, onBehalfOf, at, reason } = {} }: JobSummary, now: number): string {
  const suspendedAt = parseTime(at);
  const when = suspendedAt !== undefined && suspendedAt <= now && `${age(now - suspendedAt)} ago`;
  const who = [by && `by ${describeRequester({ requestedBy: by, onBehalfOf })}`, when].filter(Boolean).join(", ");
  return statusLine([who, reason].filter(Boolean).join(": "), 200) || "-";
}

function nextRun({ suspended, suspendedIn, runByCronJob, due, nextRunAt }: JobSummary, now: number): string {
  if (runByCronJob) return "by its CronJob";
  if (suspended) return suspendedIn ? `suspended (${suspendedIn.join(", ")})` : "suspended";
  if (!nextRunAt) return "-";
  // A reserved run may well have started, so it must not look late.
  if (due) return "now";
  const wait = Date.parse(nextRunAt) - now;
  return wait > -1000 ? `in ${age(wait)}` : `due ${age(-wait)} ago`;
}

export type HistoryOptions = JobCommandOptions & {
  limit: number;
  status?: Run["status"][];
  from?: string;
  to?: string;
};

export async function history(name: string | undefined, options: HistoryOptions): Promise<void> {
  const { jobs, openArchive } = await openJobs(options);
  const archive = await openArchive();
  const isOne = name !== undefined && !options.allNamespaces && !options.selector;
  const listed = isOne ? [await jobs.read(name)].flatMap((job) => job ?? []) : await jobs.list();
  const existing = listed.filter(({ metadata }) => metadata.name === (name ?? metadata.name));
  const names = options.selector
    ? existing.map(({ metadata }) => metadata.name)
    : name === undefined
      ? undefined
      : [name];
  const wanted = { ...options, limit: options.limit + 1 };
  const found = await (isOne
    ? historyOf(jobs, name, archive, wanted)
    : findRuns({ namespace: jobs.namespace, jobs: existing, names }, archive, wanted));
  const rows = found.slice(0, options.limit);
  if (!archive && (options.from ?? options.to))
    note(`Only what status keeps is searched. To reach the archive, set ${ARCHIVE_VARIABLE}.`);
  if (options.output)
    return printJson(
      rows.map(({ job, namespace, run, handler, args }) => ({ job, namespace, ...run, handler, givenArgs: args })),
    );
  if (rows.length === 0) return note(`No ${options.status ? "such " : ""}runs found in ${describeScope(jobs)}.`);

  const now = Date.now();
  const ifAny = (title: string, cell: (row: FoundRun) => string | undefined): object =>
    rows.some(cell) ? { [title]: (row: FoundRun) => cell(row) ?? "-" } : {};
  printTable<FoundRun>(rows, {
    ...(options.allNamespaces && { NAMESPACE: ({ namespace }) => namespace }),
    ...(name === undefined && { JOB: ({ job }) => job }),
    RUN: ({ run }) => run.id,
    TRIGGER: ({ run }) => run.trigger,
    SCHEDULED: ({ run }) =>
      (run.count ?? 1) > 1 ? `${run.scheduledAt} to ${run.through}` : run.scheduledAt.replace(/\.\d+Z$/, "Z"),
    STATUS: ({ run }) => ((run.count ?? 1) > 1 ? `${run.status} (${run.count})` : run.status),
    ATTEMPTS: ({ run }) => run.attempts ?? "-",
    DURATION({ run }) {
      const duration = durationOf(
        run,
        existing.find(({ status }) => status.lastRun?.id === run.id),
        now,
      );
      return duration === undefined ? "-" : elapsed(duration, run.batchJob !== undefined);
    },
    AGE: ({ run }) => age(now - timeOf(run)),
    ...ifAny("BY", ({ run }) => describeRequester(run)),
    ...ifAny("ARGS", ({ run, args = run.args }) =>
      args && Object.keys(args).length > 0 ? statusLine(JSON.stringify(args), 60) : undefined,
    ),
    ...ifAny("SUMMARY", ({ run }) => run.summary ?? run.progress?.text),
    ...ifAny("SETTLED", ({ run }) =>
      run.repairedBy ? `repaired by ${run.repairedBy}` : run.dismissedBy && `dismissed by ${run.dismissedBy}`,
    ),
    ERROR: ({ run }) => run.error ?? run.reason,
  });
  if (found.length > rows.length) note("There are more: raise --limit to see them.");
}
