// Runs beyond one job's status: those of a period, one that only the archive has, and those that follow it.
import { keyOf, runsOf, type Run, type ScheduledJob } from "../api/scheduled-job.js";
import { collectRuns, periodOf, type Archive, type FoundRun, type Scope } from "../client/history.js";
import { assertZone } from "../schedule/zone.js";
import { wordsOf, type Showing } from "./present.js";
import type { RunLookup, RunRow, RunsPage, ShownRun } from "./views.js";
import { parseTime } from "../lib/parse-time.js";

const PAGE_SIZE = 50;
/** Each page reads all those before it. */
const LAST_PAGE = 200;
/** A long chain's job has few followers, and a tenant's none. The page links to the jobs of any more. */
const FOLLOWERS_SHOWN = 20;

/** Latest occurrence first. */
export async function runsPage(
  scope: Scope,
  archive: Archive | undefined,
  { query, find }: Showing,
): Promise<Omit<RunsPage, "namespaces">> {
  const [from, to, status] = ["from", "to", "status"].map((field) => query.get(field) || undefined);
  if (from && to && from > to) throw new Error("The period ends before it begins.");
  const page = Math.max(1, Math.floor(Number(query.get("page"))) || 1);
  if (page > LAST_PAGE) throw new Error(`Only ${LAST_PAGE} pages can be turned. Choose a shorter period, or search.`);
  const end = page * PAGE_SIZE;
  const found = await collectRuns(scope, archive, {
    period: periodOf({ from, to }, zoneOf(query)),
    status: status?.split(",") as Run["status"][] | undefined,
    words: wordsOf(query),
    limit: end + 1,
  });
  const rows = inArchiveOrder(found).slice(end - PAGE_SIZE, end);
  return { page, hasMore: found.length > end, rows: rows.map((each) => rowOf(each, find)) };
}

/** The page says in which zone its dates are. */
export function zoneOf(query: URLSearchParams): string {
  const zone = query.get("zone") || "UTC";
  assertZone(zone);
  return zone;
}

/** Exactly the order of the archive's query, so that no run falls between two pages. */
function inArchiveOrder(found: FoundRun[]): FoundRun[] {
  const keyed = found.map((each) => ({
    each,
    scheduledAt: Date.parse(each.run.scheduledAt),
    finishedAt: parseTime(each.run.finishedAt) ?? Number.MAX_SAFE_INTEGER,
    name: `${each.namespace}/${each.run.id}`,
  }));
  keyed.sort((a, b) => b.scheduledAt - a.scheduledAt || b.finishedAt - a.finishedAt || (a.name < b.name ? -1 : 1));
  return keyed.map(({ each }) => each);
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

export async function lookUpRun(
  subject: { namespace: string; name: string; job: ScheduledJob | undefined; followers: ScheduledJob[] },
  archive: Archive | undefined,
  { query, find }: Showing,
): Promise<RunLookup> {
  const runId = query.get("run") ?? "";
  const archived = await archivedRun(subject, runId, archive);
  const run = archived ?? (subject.job && runsOf(subject.job.status).find(({ id }) => id === runId));
  const jobs = subject.followers.slice(0, FOLLOWERS_SHOWN);
  if (!run || jobs.length === 0) return { archived, following: [] };
  const time = Date.parse(run.scheduledAt);
  const scope = { namespace: subject.namespace, jobs, names: jobs.map(({ metadata }) => metadata.name) };
  const sameTime = await collectRuns(scope, archive, { period: { from: time, to: time }, limit: 1000 });
  const following = sameTime.filter((each) => each.run.follows === runId).map((each) => rowOf(each, find));
  return { archived, following };
}
