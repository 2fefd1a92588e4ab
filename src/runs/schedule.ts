import { REQUEST_ANNOTATION } from "../resource/names.js";
import { requestId } from "../resource/request.js";
import { hasEnded, type Cursor, type ScheduledJob } from "../resource/scheduled-job.js";
import type { Settings, Timing } from "../resource/settings.js";
import { formatInstant } from "../time/instant.js";
import { hasCome, type Draft } from "./draft.js";
import { endRun, recordNotRun, type PassReason } from "./history.js";
import { timetableOf, type Timetable } from "./timetable.js";

export function timetable({ job, status, settings }: Draft): Timetable | undefined {
  return status.cursor && timetableOf(job, status.cursor, settings.jitterMs);
}

/** On first sight of a resource. Whatever it brought along, from a backup or a copy, is history and starts nothing. */
export function adopt(draft: Draft): void {
  const { metadata } = draft.job;
  if (draft.status.cursor?.uid === metadata.uid) return;
  const { lastRun, history, lastSuccess, conditions, claims } = draft.status;
  const request = metadata.annotations?.[REQUEST_ANNOTATION];
  const created = metadata.creationTimestamp;
  const timing = draft.settings.problem?.reason === "InvalidSchedule" ? {} : draft.settings.timing;
  const cursor = { uid: metadata.uid, through: created, lastOccurrence: created, ...timing, paused: pauseOf(draft) };
  draft.status = {
    ...{ lastRun, history, lastSuccess, conditions, claims },
    observedGeneration: -1,
    cursor,
    lastRequest: request ? requestId(request) : undefined,
  };
  // If it was edited before any scheduler saw it, the schedule may not be the one that it was created with.
  if (metadata.generation > 1) resetCursor(draft, cursor);
  if (lastRun && !hasEnded(lastRun)) {
    endRun(draft, {
      ...lastRun,
      status: "Failed",
      reason: "Interrupted",
      error: "Restored from a copy made in mid-run.",
    });
  }
}

/** Follows an edit of the schedule, a suspension or a resume. None of them may make anything fire, or vanish. */
export function followSpec(draft: Draft): void {
  const { status, settings } = draft;
  const before = status.cursor;
  if (!before) return;
  const paused = pauseOf(draft);
  const timing = settings.problem?.reason === "InvalidSchedule" ? before : settings.timing;
  const resumed = before.paused !== undefined && before.paused !== paused;
  if (resumed || !sameTiming(before, timing)) {
    const { uid, through, lastOccurrence } = resetCursor(draft, before);
    const { cron, timezone, intervalSeconds } = timing;
    status.cursor = {
      uid,
      through,
      lastOccurrence,
      cron,
      timezone,
      intervalSeconds,
      paused,
    };
  } else if (before.paused !== paused) {
    status.cursor = { ...before, paused };
  }
}

/** Records all that was still owed, and moves the cursor to now. It never moves back, even when the clock does. */
function resetCursor(draft: Draft, cursor: Cursor): Cursor {
  const { now } = draft.facts;
  const through = Date.parse(cursor.through);
  // By nominal time: an occurrence that jitter still holds back is left behind as well.
  recordNotRun(
    draft,
    timetable(draft)?.cadence.span(through, now),
    cursor.paused === "Suspended" ? "Suspended" : "ScheduleChanged",
  );
  return (draft.status.cursor = { ...cursor, ...draft.status.cursor, through: formatInstant(Math.max(through, now)) });
}

function pauseOf({ settings }: Draft): Cursor["paused"] {
  if (settings.suspend) return "Suspended";
  return settings.problem?.reason === "InvalidSchedule" ? "InvalidSchedule" : undefined;
}

function sameTiming(a: Timing, b: Timing): boolean {
  return a.cron === b.cron && a.timezone === b.timezone && a.intervalSeconds === b.intervalSeconds;
}

export const LATE_AFTER_MS = 60_000;

export interface Occurrence {
  scheduledAt: number;
  catchUp: boolean;
}

function activeTimetable(draft: Draft): Timetable | undefined {
  return draft.status.cursor?.paused ? undefined : timetable(draft);
}

/** Skips what fell due while a scheduled run really held the job. Any other lost time is downtime. */
export function skipOverlaps(draft: Draft): void {
  const { status, facts } = draft;
  if (status.busy) {
    const until = Date.parse(status.busy.until);
    skipBetween(draft, Date.parse(status.busy.from), Math.min(until, facts.now));
    // Only a deferral reaches into the future. Otherwise a later `until` is just another machine's clock.
    if (status.lastRun?.status !== "Deferred" || until <= facts.now) status.busy = undefined;
  }
  const going = facts.report?.state === "pending" || (facts.report?.state === "running" && facts.report.seenAlive);
  if (status.attempt && going && status.lastRun?.trigger === "Schedule") {
    skipBetween(draft, Date.parse(status.attempt.startedAt), facts.now);
  }
}

function skipBetween(draft: Draft, from: number, until: number): void {
  const table = activeTimetable(draft);
  if (draft.settings.catchUp === "All" || !table) return;
  const due = table.dueBy(until);
  if (!due || table.dueAt(due.last) <= from) return;
  recordNotRun(draft, table.dueBy(from), "Superseded");
  recordNotRun(draft, timetable(draft)?.dueBy(until), "Overlap");
}

/** The occurrence that is to start next, if one is due. Those that never will are recorded on the way. */
export function dueOccurrence(draft: Draft): Occurrence | undefined {
  const { settings, facts } = draft;
  let table = activeTimetable(draft);
  const due = table?.dueBy(facts.dueBy);
  if (!table || !due) return undefined;

  if (settings.catchUp !== "All") {
    const refusal = lateness(draft, table.dueAt(due.last));
    if (refusal) recordNotRun(draft, due, refusal);
    else if (due.count > 1) recordNotRun(draft, table.cadence.span(due.first - 1, due.last - 1), "Superseded");
  } else {
    const expiredBy = Math.min(facts.now - settings.startingDeadlineMs - 1, facts.dueBy);
    recordNotRun(draft, table.dueBy(expiredBy), "StartingDeadline");
  }

  table = timetable(draft) ?? table;
  if (table.next > due.last) return undefined;
  const dueAt = table.dueAt(table.next);
  return {
    scheduledAt: table.next,
    catchUp:
      dueAt < (facts.leadingSince ?? 0) || facts.now - dueAt > LATE_AFTER_MS || table.cadence.isShifted(table.next),
  };
}

function lateness(draft: Draft, dueAt: number): PassReason | undefined {
  const { settings, facts } = draft;
  if (facts.now - dueAt > settings.startingDeadlineMs) return "StartingDeadline";
  if (settings.catchUp === "None" && facts.now - dueAt - timeBehindRequest(draft, dueAt) > LATE_AFTER_MS) {
    return "TooLate";
  }
  return undefined;
}

/** An occurrence is promised the next turn after a requested run, so that wait is not held against it. */
function timeBehindRequest({ status: { lastRun } }: Draft, dueAt: number): number {
  if (!lastRun?.startedAt || !lastRun.finishedAt || lastRun.trigger === "Schedule") return 0;
  return Math.max(0, Date.parse(lastRun.finishedAt) - Math.max(dueAt, Date.parse(lastRun.startedAt)));
}

/** When the next occurrence is due, which is also when the job is decided again. */
export function planNextOccurrence(draft: Draft): number | undefined {
  const table = activeTimetable(draft);
  if (!table) return undefined;
  const dueAt = table.dueAt(table.next);
  hasCome(draft, dueAt);
  return dueAt;
}

/** Whether an occurrence fell due in the minute up to `at`, dealt with or not, or an older one still waits. */
export function isDue(job: ScheduledJob, settings: Settings, at: number): boolean {
  const { uid, creationTimestamp } = job.metadata;
  const cursor = job.status.cursor ?? { uid, through: creationTimestamp, lastOccurrence: creationTimestamp };
  const table = timetableOf(
    job,
    { uid, through: creationTimestamp, lastOccurrence: cursor.lastOccurrence, ...settings.timing },
    settings.jitterMs,
  );
  const latest = table?.dueBy(at)?.last;
  if (!table || latest === undefined) return false;
  return at - table.dueAt(latest) < LATE_AFTER_MS || (!settings.suspend && latest > Date.parse(cursor.through));
}
