// A job's runs, from its status and, where that reaches no further, from the archive.
import type { ArchivedRun, ArchiveReader } from "../../adapters/postgres/reader.js";
import { ARCHIVE_VARIABLE } from "../../resource/names.js";
import { hasEnded, runsOf, type Run, type ScheduledJob } from "../../resource/scheduled-job.js";
import { quote } from "../../time/errors.js";
import { parseEnd, toTime } from "../../time/instant.js";
import type { HistoryOptions } from "./client.js";
import { timeOf } from "./job-state.js";

const DEFAULT_LIMIT = 1000;

export type Archive = Pick<ArchiveReader, "runs" | "days" | "close">;

export type FoundRun = Pick<ArchivedRun, "namespace" | "job" | "run"> & Partial<ArchivedRun>;

/** Undefined without its variable. With `fixedNamespace`, that stands for every namespace. */
export async function openArchive(fixedNamespace?: string): Promise<Archive | undefined> {
  const url = process.env[ARCHIVE_VARIABLE];
  if (!url) return undefined;
  const reader = new (await import("../../adapters/postgres/reader.js")).ArchiveReader(url);
  if (!fixedNamespace) return reader;
  return {
    runs: async (query) =>
      (await reader.runs({ ...query, namespace: fixedNamespace })).map((each) => ({
        ...each,
        namespace: query.namespace,
      })),
    days: (_namespace, ...rest) => reader.days(fixedNamespace, ...rest),
    close: () => reader.close(),
  };
}

export interface Scope {
  namespace: string;
  /** The jobs that exist. */
  jobs: ScheduledJob[];
  /** Which jobs to look for in the archive. Undefined for all, deleted ones included. */
  names?: string[];
}

/** Newest first. Only a period, or a job that is gone, needs the archive, so plain history works while that is down. */
export async function findRuns(
  { namespace, jobs, names }: Scope,
  archive: Archive | undefined,
  options: HistoryOptions,
): Promise<FoundRun[]> {
  const { status, limit = DEFAULT_LIMIT } = options;
  const period = periodOf(options, (names?.length === 1 && jobs[0]?.status.timezone) || "UTC");
  const reachesBack = period !== undefined || (names !== undefined && jobs.length === 0);
  const archived =
    reachesBack && archive ? await archive.runs({ namespace, jobs: names, status, limit, ...period }) : [];
  const known = new Set(archived.map(({ namespace, job, run }) => `${namespace}/${job}/${run.id}`));
  const isWanted = (run: Run): boolean => (status?.includes(run.status) ?? true) && (!period || isIn(run, period));
  const recent = jobs.flatMap(({ metadata: { namespace, name }, status }) =>
    runsOf(status)
      .filter((run) => isWanted(run) && !known.has(`${namespace}/${name}/${run.id}`))
      // The archive has a stretch in parts, of which status has the sum.
      .filter((run) => !run.through || !archived.some((each) => each.job === name && isPartOf(each.run, run)))
      .map((run) => ({ namespace, job: name, run })),
  );
  return [...recent, ...archived].sort((a, b) => timeOf(b.run) - timeOf(a.run)).slice(0, limit);
}

function periodOf(
  { from, to }: HistoryOptions,
  timezone: string,
): { from: number; to: number | undefined } | undefined {
  if (from === undefined && to === undefined) return undefined;
  const first = from === undefined ? 0 : toTime(from, timezone);
  const last = typeof to === "string" ? parseEnd(to, timezone) + 999 : to && toTime(to);
  if (last !== undefined && last < first)
    throw new Error(`--from ${quote(from)} is later than --to ${quote(to)}. Swap them.`);
  return { from: first, to: last };
}

function isIn(run: Run, { from, to = Infinity }: { from: number; to?: number }): boolean {
  const [first, last, finished] = [run.scheduledAt, run.through ?? run.scheduledAt, run.finishedAt ?? ""].map(
    Date.parse,
  ) as [number, number, number];
  return (first <= to && (last >= from || !hasEnded(run))) || (from <= finished && finished <= to);
}

function isPartOf(part: Run, { reason, scheduledAt, through = "" }: Run): boolean {
  return part.reason === reason && part.scheduledAt >= scheduledAt && part.scheduledAt <= through;
}
