// A job's runs, from its status and, where that reaches no further, from the archive.
import { comesAfter, placeOf } from "../archive/order.js";
import type { ArchivedRun, ArchiveReader, RunQuery } from "../archive/reader.js";
import { ARCHIVE_VARIABLE, DEV_ARCHIVE_NAMESPACE } from "../api/names.js";
import { hasEnded, runsOf, type Run, type ScheduledJob } from "../api/scheduled-job.js";
import { quote } from "../schedule/errors.js";
import { parseEnd, toTime } from "../schedule/instant.js";
import type { HistoryOptions } from "./client.js";
import { timeOf } from "./job-state.js";
import { parseTime } from "../lib/parse-time.js";

const DEFAULT_LIMIT = 1000;

export type Archive = Pick<ArchiveReader, "runs" | "totals" | "days" | "namespaces" | "jobs" | "close">;

export type FoundRun = Pick<ArchivedRun, "namespace" | "job" | "run"> & Partial<ArchivedRun>;

/** Undefined without its variable. */
export async function openArchive(scheduler?: string): Promise<Archive | undefined> {
  const url = process.env[ARCHIVE_VARIABLE];
  return url ? new (await import("../archive/reader.js")).ArchiveReader(url, scheduler) : undefined;
}

/** Under `dev` jobs are in the namespace "default", and their runs are archived apart from a cluster's. */
export async function openDevArchive(): Promise<Archive | undefined> {
  const archive = await openArchive();
  const shown = <T>(found: T[]): T[] => found.map((each) => ({ ...each, namespace: "default" }));
  const stored = (name: string): string => name.replace(/^default/, DEV_ARCHIVE_NAMESPACE);
  return (
    archive && {
      async runs({ after, ...query }) {
        const place = after && { ...after, name: stored(after.name) };
        return shown(await archive.runs({ ...query, after: place, namespace: DEV_ARCHIVE_NAMESPACE }));
      },
      totals: (query) =>
        archive.totals({ ...query, except: query.except.map(stored), namespace: DEV_ARCHIVE_NAMESPACE }),
      days: (_namespace, ...rest) => archive.days(DEV_ARCHIVE_NAMESPACE, ...rest),
      jobs: async (_namespaces, part) => shown(await archive.jobs([DEV_ARCHIVE_NAMESPACE], part)),
      namespaces: () => Promise.resolve([]),
      close: () => archive.close(),
    }
  );
}

type Times = { from: number; to?: number };

export type Wanted = Pick<RunQuery, "status" | "words" | "after" | "limit"> & { period?: Times };

export interface Scope {
  namespace: string | string[];
  /** The jobs that exist. */
  jobs: ScheduledJob[];
  /** Which jobs to look for in the archive. Undefined for all, deleted ones included. */
  names?: string[];
}

/** Newest first. */
export async function findRuns(
  scope: Scope,
  archive: Archive | undefined,
  options: HistoryOptions,
): Promise<FoundRun[]> {
  const { jobs, names } = scope;
  const { status, limit = DEFAULT_LIMIT } = options;
  const period = periodOf(options, (names?.length === 1 && jobs[0]?.status.timezone) || "UTC");
  // Only a period, or a job that is gone, needs the archive, so plain history works while that is down.
  const reachesBack = period !== undefined || (names !== undefined && jobs.length === 0);
  const found = await collectRuns(scope, reachesBack ? archive : undefined, { status, limit, period });
  return found.sort((a, b) => timeOf(b.run) - timeOf(a.run)).slice(0, limit);
}

/** In no order: those that status has, and the archive's first `limit`. */
export async function collectRuns(
  { namespace, jobs, names }: Scope,
  archive: Archive | undefined,
  { period, ...wanted }: Wanted,
): Promise<FoundRun[]> {
  const { status, words = [], after } = wanted;
  const archived = (await archive?.runs({ namespace, jobs: names, ...wanted, ...period })) ?? [];
  const known = new Set(archived.map(({ namespace, job, run }) => `${namespace}/${job}/${run.id}`));
  const isWanted = (run: Run, { metadata, spec }: ScheduledJob): boolean =>
    (status?.includes(run.status) ?? true) &&
    (!period || isIn(run, period)) &&
    (!after || comesAfter(placeOf({ ...metadata, run }), after)) &&
    words.every((word) => mentions(run, { ...spec.args, ...run.args }, word));
  const recent = jobs.flatMap((job) => {
    const { namespace, name } = job.metadata;
    return (
      runsOf(job.status)
        .filter((run) => isWanted(run, job) && !known.has(`${namespace}/${name}/${run.id}`))
        // The archive keeps a range of occurrences in parts, where status has one record for the whole range.
        .filter(
          (run) =>
            !run.through ||
            !archived.some((each) => each.namespace === namespace && each.job === name && isPartOf(each.run, run)),
        )
        .map((run) => ({ namespace, job: name, run }))
    );
  });
  return [...recent, ...archived];
}

function mentions({ id, error, summary, requestedBy, onBehalfOf }: Run, args: object, word: string): boolean {
  return [id, error, summary, requestedBy, onBehalfOf, JSON.stringify(args)]
    .join(" ")
    .toLowerCase()
    .includes(word.toLowerCase());
}

export function periodOf({ from, to }: HistoryOptions, timezone: string): Times | undefined {
  if (from === undefined && to === undefined) return undefined;
  const first = from === undefined ? 0 : toTime(from, timezone);
  const last = typeof to === "string" ? parseEnd(to, timezone) + 999 : to && toTime(to);
  if (last !== undefined && last < first)
    throw new Error(`--from ${quote(from)} is later than --to ${quote(to)}. Swap them.`);
  return { from: first, to: last };
}

function isIn(run: Run, { from, to = Infinity }: Times): boolean {
  const first = Date.parse(run.scheduledAt);
  const last = Date.parse(run.through ?? run.scheduledAt);
  const finished = parseTime(run.finishedAt);
  const wasDue = first <= to && (last >= from || !hasEnded(run));
  return wasDue || (finished !== undefined && from <= finished && finished <= to);
}

function isPartOf(part: Run, { reason, scheduledAt, through = "" }: Run): boolean {
  return part.reason === reason && part.scheduledAt >= scheduledAt && part.scheduledAt <= through;
}
