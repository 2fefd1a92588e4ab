// Where one occurrence stands in a job, as far as its status can tell. The jobs below it go by this. Status keeps only a
// few runs, so for most past occurrences it says no more than that the cursor has passed them.
import type { TimeRange } from "../schedule/cadence.js";
import { dayOf } from "./occurrence.js";
import { firstOf, only, partIn, periodOf, type OwedEntry } from "./owed-entry.js";
import { countUnlisted, isBlocked, owedBy } from "./owed.js";
import {
  isDone,
  isInitialised,
  openRun,
  runsOf,
  type HandedOutcome,
  type Run,
  type ScheduledJob,
} from "./scheduled-job.js";

/** How many entries `status.dismissed` and `status.backfilled` each hold. */
export const MAX_REMEMBERED = 300;

export type State =
  /** It is listed as owed. */
  | "owed"
  /** It is still to fall due, or waits, or is running. */
  | "coming"
  /** It was dismissed, or dropped with the backlog. */
  | "dismissed"
  /** The history shows that it was done. */
  | "done"
  /** There was nothing to do, as on an excluded date. */
  | "skipped"
  /** It should have been done and was not, but the job does not owe it, as under `catchUp: Latest`. */
  | "lost"
  /** The cursor has passed it, and nothing speaks against its having been done. */
  | "presumedDone"
  /** Status cannot tell, as for a time before the job was created. */
  | "unknown";

export interface Standing {
  state: State;
  /** The job where the trouble began, if that is known to be one further up. */
  atFault?: string;
  /** The job's later occurrences stand the same, up to this time at least. */
  until: number;
}

/** Something that status says of one occurrence, or of consecutive ones. */
export interface Mark extends TimeRange {
  state: State;
  atFault?: string;
  /** Set where status has the occurrences' own dates, and for a range their timing. */
  entry?: OwedEntry;
}

/** The reasons for which an occurrence that was not done is no loss to the jobs below. */
const NOT_WANTED = ["Excluded", "Replaced", "AlreadyPast", "Expired"];

/** For a run or a range that has ended without doing work that it should have done: the job where the trouble began. */
export function jobAtFault({ metadata }: ScheduledJob, run: Run): string | undefined {
  if (run.reason === "Upstream") return run.atFault;
  return isDone(run) || NOT_WANTED.includes(run.reason ?? "") ? undefined : metadata.name;
}

/** The time up to which each occurrence has started, waits to start, or is recorded. Undefined until that is known. */
export function accountedThrough(job: ScheduledJob): number | undefined {
  const { chainCursor, cursor } = job.status;
  const through = job.spec.after === undefined ? (chainCursor ?? cursor)?.through : chainCursor?.through;
  return through && isInitialised(job) ? Date.parse(through) : undefined;
}

/** `marks` are the job's own, from `marksOf`. */
export function standingOf(job: ScheduledJob, marks: Mark[], time: number): Standing {
  const nextMarkAt = marks.reduce((least, { from }) => (from > time ? Math.min(least, from) : least), Infinity);
  const mark = marks.find((each) => has(job, each, time));
  if (mark) return { state: mark.state, atFault: mark.atFault, until: Math.min(mark.to, nextMarkAt - 1) };

  const through = accountedThrough(job) ?? -Infinity;
  const forgotten = forgottenThrough(job, marks);
  if (time <= forgotten) return { state: "unknown", until: Math.min(forgotten, nextMarkAt - 1) };
  if (time <= through) return { state: "presumedDone", until: Math.min(through, nextMarkAt - 1) };
  return { state: "coming", until: nextMarkAt - 1 };
}

function has(job: ScheduledJob, { from, to, entry }: Mark, time: number): boolean {
  return from <= time && time <= to && (!entry || partIn(job, entry, only(time)) !== undefined);
}

/** The time up to which a missing mark proves nothing: the job is younger, or a list has had to drop its oldest entries. */
function forgottenThrough(job: ScheduledJob, marks: Mark[]): number {
  const { unrepaired, owed, dismissed = [] } = job.status;
  const oldestKept = [
    ...(countUnlisted(job) > 0 ? [unrepaired?.[0], owed?.[0]] : []),
    dismissed.length >= MAX_REMEMBERED ? dismissed[0] : undefined,
  ].flatMap((entry) => (entry ? firstOf(entry) : []));
  const isAllUnlisted = countUnlisted(job) > 0 && !marks.some(({ state }) => state === "owed");
  return Math.max(
    Date.parse(job.metadata.creationTimestamp),
    ...oldestKept,
    isAllUnlisted ? accountedThrough(job)! : 0,
  );
}

/** All that status says of single occurrences and ranges. Where two marks have the same time, the first in this list wins. */
export function marksOf(job: ScheduledJob, now: number): Mark[] {
  const { inbox = [], backlog = [], dismissed = [], backfilled = [] } = job.status;
  const markOf = (state: State, entry: OwedEntry, atFault?: string): Mark => ({
    ...periodOf(entry),
    state,
    atFault,
    entry,
  });
  const markOfRun = (state: State, run: Run | HandedOutcome): Mark =>
    markOf(state, { runId: "", scheduledAt: run.scheduledAt, reason: "Missed", ...dayOf(job, run) });
  const pending = [openRun(job.status) ?? [], inbox].flat();
  const runs = runsOf(job.status);
  return [
    ...owedBy(job, now).map((entry) =>
      markOf("owed", entry, isBlocked(entry) && entry.awaits ? entry.atFault : undefined),
    ),
    ...pending.map((run) => markOfRun("coming", run)),
    ...backlog.map(({ next, last }) => markOfPeriod("coming", { scheduledAt: next, through: last })),
    ...dismissed.map((entry) => markOf("dismissed", entry as OwedEntry)),
    ...backfilled.map((entry) => markOf("done", entry as OwedEntry)),
    ...runs.filter(isDone).map((run) => markOfRun(run.status === "Succeeded" ? "done" : "skipped", run)),
    ...runs
      .filter(isMadeUpFor)
      .map((run) => ((run.count ?? 1) > 1 ? markOfPeriod("done", run) : markOfRun("done", run))),
    ...runs.flatMap((run) => markOfUndone(job, run) ?? []),
  ];
}

function markOfPeriod(state: State, times: Pick<Run, "scheduledAt" | "through">, atFault?: string): Mark {
  return { ...periodOf(times), state, atFault };
}

function isMadeUpFor({ reason, repairedBy }: Run): boolean {
  return repairedBy !== undefined || reason === "CronJob";
}

function markOfUndone(job: ScheduledJob, run: Run): Mark | undefined {
  // A requested run that came to nothing says nothing of the scheduled one before it.
  if (run.trigger !== "Schedule" || run.reason === "AlreadyRan" || isDone(run) || isMadeUpFor(run)) return undefined;
  const atFault = jobAtFault(job, run);
  const isRange = (run.count ?? 1) > 1;
  if (!atFault) return markOfPeriod("skipped", run);
  const isDroppedBacklog = run.status === "Missed" && run.reason === "Cancelled";
  if (isDroppedBacklog || (run.dismissedBy && !isRange)) return markOfPeriod("dismissed", run);
  // Under `catchUp: All`, the parts of a range that are neither owed nor dismissed have been made up for.
  return isRange && job.spec.catchUp === "All" ? undefined : markOfPeriod("lost", run, atFault);
}
