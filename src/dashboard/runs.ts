// Runs beyond one job's status: those of a period, one that only the archive has, and those that follow it.
import { dayOf, timeInRunId } from "../api/occurrence.js";
import { keyOf, runsOf, type Run, type ScheduledJob } from "../api/scheduled-job.js";
import { placeOf, type Place } from "../archive/order.js";
import { collectRuns, periodOf, type Archive, type FoundRun, type Scope, type Wanted } from "../client/history.js";
import { parseTime } from "../lib/parse-time.js";
import { SECOND } from "../schedule/duration.js";
import { owedOccurrenceOf } from "./owed-page.js";
import type { Showing } from "./present.js";
import { periodIn, wordsOf, zoneOf } from "./query.js";
import type { RunLookup, RunRow, RunsPage, RunTotals, ShownRun } from "./views.js";

const PAGE_SIZE = 50;
/** Of how many followers a run's panel shows the runs. The job's own card links to all of them. */
const FOLLOWERS_SHOWN = 20;
/** An archive that is up stores a run within this time of its end. */
const ARCHIVED_WITHIN_MS = 10 * SECOND;

/** Latest occurrence first. A page begins after a run and not at a number, so runs that end meanwhile repeat no row. */
export async function runsPage(
  scope: Scope,
  archive: Archive | undefined,
  { query, find, setting }: Showing,
): Promise<Omit<RunsPage, "namespaces">> {
  const status = (query.get("status") || undefined)?.split(",") as Run["status"][] | undefined;
  const after = decodePlace(query.get("after"));
  const found = await collectRuns(scope, archive, { ...searchOf(query), status, after, limit: PAGE_SIZE + 1 });
  const rows = found
    .map((each) => ({ each, ...placeOf(each) }))
    .sort((a, b) => b.scheduledAt - a.scheduledAt || (a.name < b.name ? -1 : 1))
    .slice(0, PAGE_SIZE);
  return {
    rows: rows.map(({ each }) => rowOf(each, find)),
    next: found.length > PAGE_SIZE ? encodePlace(rows.at(-1)!) : undefined,
    awaited: setting.hasArchive ? scope.jobs.reduce((sum, job) => sum + countAwaited(job, setting.now), 0) : 0,
  };
}

/** Counts occurrences, so a range counts for each that it has. */
export async function runTotals(scope: Scope, archive: Archive | undefined, { query }: Showing): Promise<RunTotals> {
  const search = searchOf(query);
  const inStatus = await collectRuns(scope, undefined, { ...search, limit: Infinity });
  // The archive keeps a range in parts, under other ids, so with an archive the ranges in status are left out.
  const counted = inStatus.filter(({ run }) => !archive || !run.through);
  const totals: RunTotals = {
    ...(await archive?.totals({
      namespace: scope.namespace,
      jobs: scope.names,
      words: search.words,
      ...search.period,
      except: counted.map((each) => placeOf(each).name),
    })),
  };
  for (const { run } of counted) totals[run.status] = (totals[run.status] ?? 0) + (run.count ?? 1);
  return totals;
}

/** A run's id has its time, so it is found whichever days are chosen. */
function searchOf(query: URLSearchParams): Pick<Wanted, "words" | "period"> {
  const words = wordsOf(query.get("q"));
  const time = words.map(timeInRunId).find((each) => each !== undefined);
  return {
    words,
    period: time === undefined ? periodOf(periodIn(query), zoneOf(query)) : { from: time, to: time + SECOND - 1 },
  };
}

function encodePlace({ scheduledAt, name }: Place): string {
  return `${scheduledAt}/${name}`;
}

function decodePlace(text: string | null): Place | undefined {
  const [, time, name] = /^(\d{1,15})\/(.+)$/.exec(text ?? "") ?? [];
  return name ? { scheduledAt: Number(time), name } : undefined;
}

/** The runs that the job's history has dropped, and that its outbox still holds for the archive. */
function countAwaited({ status }: ScheduledJob, now: number): number {
  const kept = status.outbox && runsOf(status).map(({ id }) => id);
  const isLate = ({ finishedAt }: Run): boolean => now - (parseTime(finishedAt) ?? now) > ARCHIVED_WITHIN_MS;
  const awaited = (status.outbox ?? []).filter(
    ({ run }) => run.foldedSince !== undefined || (isLate(run) && !kept!.includes(run.id)),
  );
  return awaited.reduce((sum, { run }) => sum + (run.count ?? 1), 0);
}

function rowOf(found: FoundRun, find: Showing["find"]): RunRow {
  const job = keyOf({ namespace: found.namespace, name: found.job });
  return { job, run: shown(found), isDeleted: !find(job) };
}

function shown({ run, args }: FoundRun): ShownRun {
  return { ...run, givenArgs: args };
}

export async function archivedRun(
  { namespace, name }: { namespace: string; name: string },
  runId: string,
  archive: Archive | undefined,
): Promise<ShownRun | undefined> {
  return (await archive?.runs({ namespace, jobs: [name], runId, limit: 1 }))?.map(shown)[0];
}

/** The date that a run of the job is for, if anything is known of it. */
export async function dateOfRun(
  job: ScheduledJob,
  runId: string,
  archive: Archive | undefined,
): Promise<string | undefined> {
  const run = runsOf(job.status).find(({ id }) => id === runId);
  if (run) return dayOf(job, run).date;
  const owed = owedOccurrenceOf(job, runId);
  if (owed) return owed.date;
  const archived = await archivedRun(job.metadata, runId, archive);
  return archived && dayOf(job, archived).date;
}

export async function lookUpRun(
  subject: { namespace: string; name: string; job: ScheduledJob | undefined; followers: ScheduledJob[] },
  archive: Archive | undefined,
  { query, find }: Showing,
): Promise<RunLookup> {
  const runId = query.get("run") ?? "";
  const archived = await archivedRun(subject, runId, archive);
  const run = archived ?? (subject.job && runsOf(subject.job.status).find(({ id }) => id === runId));
  const owed = subject.job && owedOccurrenceOf(subject.job, runId);
  const jobs = subject.followers.slice(0, FOLLOWERS_SHOWN);
  if (!run || jobs.length === 0) return { archived, owed, following: [] };
  const time = Date.parse(run.scheduledAt);
  const scope = { namespace: subject.namespace, jobs, names: jobs.map(({ metadata }) => metadata.name) };
  const sameTime = await collectRuns(scope, archive, { period: { from: time, to: time }, limit: 1000 });
  const following = sameTime.filter((each) => each.run.follows === runId).map((each) => rowOf(each, find));
  return { archived, owed, following };
}
