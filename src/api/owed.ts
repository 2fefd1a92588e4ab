// What a job owes: the occurrences that should have been done and were not. Health, the commands and the metrics all
// ask here. rules/owed.ts is the only code that changes it.
//
// Status has it in two lists, because version 0.3.0 takes every entry of `unrepaired` for a failure. Here they are one.
import { dayAt, dayOf, occurrenceId, timeInRunId } from "./occurrence.js";
import {
  entryOfSpan,
  firstOf,
  oldestFirst,
  only,
  overlaps,
  partIn,
  partsIn,
  periodOf,
  type OwedEntry,
} from "./owed-entry.js";
import {
  isInitialised,
  runsOf,
  type Cursor,
  type Owed,
  type OwedReason,
  type Run,
  type ScheduledJob,
} from "./scheduled-job.js";
import { timetableOf } from "./timetable.js";

/** All that the job owes, oldest first. */
export function owedBy(job: ScheduledJob, now: number): OwedEntry[] {
  const { cursor } = job.status;
  const listed = listedAsOwed(job);
  return cursor?.owing && isInitialised(job) ? [...listed, ...owedInPause(job, cursor, now)].sort(oldestFirst) : listed;
}

/** The failures that the job owes, oldest first. */
export function failuresOf(job: ScheduledJob): OwedEntry[] {
  return listedAsOwed(job).filter(isFailure);
}

export function isFailure({ reason }: OwedEntry): boolean {
  return reason === "Failed";
}

/** Whether the job owes this only because a job above it does, or did until just now. */
export function isBlocked({ reason }: OwedEntry): boolean {
  return reason === "Blocked";
}

/** Whether it was blocked, and the job above has since done the day. */
export function isUnblocked(entry: OwedEntry): boolean {
  return isBlocked(entry) && entry.awaits === undefined;
}

/** How many occurrences the job owes that status had no room to list. */
export function countUnlisted({ status }: ScheduledJob): number {
  return (status.olderUnrepaired ?? 0) + (status.olderOwed ?? 0);
}

/** What status lists, oldest first. That leaves out the occurrences of a pause that is still going on. */
export function listedAsOwed(job: ScheduledJob): OwedEntry[] {
  const { unrepaired = [], owed = [] } = job.status;
  const listed = [...unrepaired, ...owed].map((stored) => toEntry(job, stored));
  return [...listed, ...failuresOnlyInHistory(job, listed)].sort(oldestFirst);
}

/** Version 0.3.0 listed only failures, and kept no day for them. */
function toEntry(job: ScheduledJob, stored: Owed): OwedEntry {
  if (stored.reason && stored.date) return stored as OwedEntry;
  const run = runsOf(job.status).find(({ id }) => id === stored.runId);
  const day = stored.through ? { date: dayAt(job, firstOf(stored), stored).date } : dayOf(job, run ?? stored);
  return { ...stored, reason: "Failed", ...day };
}

/** Up to version 0.3.0, a failure that any later success would clear was not listed. It stood while history had it. */
function failuresOnlyInHistory(job: ScheduledJob, listed: OwedEntry[]): OwedEntry[] {
  const { lastRun, history = [], lastSuccess } = job.status;
  const succeededThrough = lastSuccess ? firstOf(lastSuccess) : -Infinity;
  const found: OwedEntry[] = [];
  for (const run of lastRun ? [lastRun, ...history] : history) {
    if (run.status !== "Failed" || run.repairedBy || run.dismissedBy || firstOf(run) <= succeededThrough) continue;
    // Nearly every scheduled failure is in a listed range, and this finds that without working out the range's times.
    if (run.trigger === "Schedule" && listed.some((entry) => overlaps(entry, only(firstOf(run))))) continue;
    if (!entryAt(job, [...listed, ...found], firstOf(run)))
      found.push({ ...entryOfRun(job, run, "Failed"), untilNextSuccess: true });
  }
  return found;
}

/**
 * The cursor stands still while a job is paused, so that a pause is recorded as one range when it ends. The occurrences
 * that have fallen in it are owed before then.
 */
function owedInPause(job: ScheduledJob, cursor: Cursor, now: number): OwedEntry[] {
  const table = cursor.paused && timetableOf(job, cursor, 0);
  if (!table) return [];
  const reason = cursor.paused === "Suspended" ? "Suspended" : "Missed";
  const parts = table.split(table.dueBy(now)).filter(({ isExcluded }) => !isExcluded);
  return parts.map((part) => entryOfSpan(job, part, cursor, reason));
}

export function entryOfRun(job: ScheduledJob, run: Run, reason: OwedReason): OwedEntry {
  const { id, scheduledAt, error, checkpoint, args } = run;
  return { runId: id, scheduledAt, reason, ...dayOf(job, run), error, checkpoint, args };
}

/** The one of these entries that has the occurrence at `time`. */
export function entryAt(job: ScheduledJob, entries: OwedEntry[], time: number): OwedEntry | undefined {
  return entries.find((entry) => partIn(job, entry, only(time)));
}

/** The run's occurrence as an entry, if it is owed. If status no longer has the run, its time is read from its id. */
export function findOwed(job: ScheduledJob, runId: string): OwedEntry | undefined {
  const entries = listedAsOwed(job);
  const known = runsOf(job.status).find(({ id }) => id === runId) ?? entries.find((each) => each.runId === runId);
  const time = known ? firstOf(known) : timeOfScheduledRun(job, runId);
  return time === undefined ? undefined : partsIn(job, entries, only(time))[0];
}

/** What is owed of one run, or of one range in the history. */
export function owedForRun(job: ScheduledJob, runId: string): OwedEntry[] {
  const range = runsOf(job.status).find(({ id, through }) => id === runId && through);
  if (range) return partsIn(job, listedAsOwed(job), periodOf(range)).filter((entry) => !isFailure(entry));
  const owed = findOwed(job, runId);
  return owed ? [owed] : [];
}

function timeOfScheduledRun(job: ScheduledJob, runId: string): number | undefined {
  const time = timeInRunId(runId);
  return time !== undefined && occurrenceId(job, time) === runId ? time : undefined;
}
