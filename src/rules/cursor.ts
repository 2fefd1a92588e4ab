// `status.cursor` says how far the schedule has been accounted for: each occurrence up to it has started or is recorded
// as not run. These rules move the cursor, also after an edit, a suspension or a restore.
import { REQUEST_ANNOTATION } from "../api/names.js";
import { requestId } from "../api/request.js";
import { openRun, runsOf, type Cursor, type Owed } from "../api/scheduled-job.js";
import { LATE_AFTER_MS, type Problem, type Settings } from "../api/settings.js";
import { isSameTiming, namedStart, timingOf, type Timing } from "../api/timing.js";
import type { Span } from "../schedule/cadence.js";
import { MINUTE, SECOND } from "../schedule/duration.js";
import { formatInstant, optionalTime } from "../schedule/instant.js";
import type { Draft, Scheduled, Situation } from "./draft.js";
import { endRun, recordRange, type NotRunReason } from "./history.js";
import { backlogTimetable, exclusionsOf, timetableOf, type Timetable } from "./timetable.js";
import { hasCome } from "./wake.js";

/** Two leaders' clocks may each be a minute off the API server's, in opposite directions. */
const CLOCK_TOLERANCE_MS = 2 * MINUTE;
/** Each edit or suspension of a job that is behind adds an entry, and status cannot grow for ever. */
const MAX_BACKLOG_ENTRIES = 100;

/** The last timetable that was built, because one decision asks for the same one a dozen times. */
let latest: { cursor: Cursor; jitterMs: number; table: Timetable | undefined } | undefined;

export function cursorTimetable({ job, status: { cursor }, settings: { jitterMs } }: Scheduled): Timetable | undefined {
  if (!cursor) return undefined;
  if (latest?.cursor !== cursor || latest.jitterMs !== jitterMs)
    latest = { cursor, jitterMs, table: timetableOf(job, cursor, jitterMs) };
  return latest.table;
}

export function moveCursor({ status }: Scheduled, occurrence: number): void {
  const { cursor } = status;
  if (!cursor) return;
  const through = formatInstant(occurrence);
  // A one-off's time may be earlier than an occurrence of the job's previous schedule.
  const isLatest = !cursor.at || occurrence > Date.parse(cursor.lastOccurrence);
  status.cursor = { ...cursor, through, lastOccurrence: isLatest ? through : cursor.lastOccurrence };
}

/** Records the cursor's next occurrences as never to start, and moves it past them. */
export function recordNotRun(draft: Draft, span: Span | undefined, reason: NotRunReason): void {
  for (const part of span ? (cursorTimetable(draft)?.split(span) ?? []) : []) {
    recordRange(draft, part, part.isExcluded ? "Excluded" : reason, draft.status.cursor?.lastOccurrence);
    moveCursor(draft, part.last);
  }
}

/**
 * Sets up status for a new resource. A status that came from a backup or a copy is kept as history, and starts nothing.
 */
export function initialise(draft: Draft): void {
  const { metadata } = draft.job;
  const { lastRun, history, lastSuccess, unrepaired, olderUnrepaired, conditions, claims } = draft.status;
  const request = metadata.annotations?.[REQUEST_ANNOTATION];
  const created = metadata.creationTimestamp;
  const timing =
    draft.settings.problem?.reason === "InvalidSchedule" ? {} : { ...draft.settings.timing, ...draft.settings.bounds };
  const paused = pauseOf(draft);
  draft.status = {
    lastRun,
    history,
    lastSuccess,
    unrepaired,
    olderUnrepaired,
    conditions,
    claims,
    observedGeneration: -1,
    cursor: { uid: metadata.uid, through: created, lastOccurrence: created, ...timing, paused },
    lastRequest: request ? requestId(request) : undefined,
  };
  // If the job was edited before any scheduler saw it, its schedule may not have applied since its creation.
  if (draft.status.cursor?.at) placeOneOff(draft, isLeftOver(draft) ? "Expired" : "AlreadyPast");
  else if (metadata.generation > 1) resetCursor(draft);
  placeIntervalStart(draft);
  const run = openRun(draft.status);
  const error = "Restored from a copy made in mid-run.";
  if (run) endRun(draft, { ...run, status: "Failed", reason: "Interrupted", error });
}

/**
 * Applies an edit of the schedule, a suspension or a resume. None may start a past occurrence, or lose one unrecorded.
 */
export function applySpec(draft: Draft): void {
  const { status, settings } = draft;
  const before = status.cursor;
  if (!before) return;
  const paused = pauseOf(draft);
  const isInvalid = settings.problem?.reason === "InvalidSchedule";
  const timing = timingOf(isInvalid || settings.awaitsSchedule ? before : settings.timing);
  const isEdited = !isSameTiming(before, timing);
  if (!isEdited && before.paused === paused) return;
  if (!before.paused && settings.catchUp === "All") keepBacklog(draft, before);
  if (isEdited || before.paused) resetCursor(draft);
  status.cursor = { ...before, ...status.cursor, ...timing, paused };
  if (timing.at && timing.at !== before.at) placeOneOff(draft, "AlreadyPast");
  if (timing.startAt !== before.startAt && !paused && !before.paused) placeIntervalStart(draft);
}

/**
 * Applies an edit of `endAt` or `except`. The cadence and the backlog stay, and a past time that was excluded stays so.
 */
export function applyBounds(draft: Draft): void {
  const { status, settings, facts } = draft;
  const before = status.cursor;
  if (!before || settings.problem?.reason === "InvalidSchedule") return;
  const { endAt, except } = settings.bounds;
  const owedFrom = Date.parse(status.backlog?.[0]?.next ?? before.through);
  if (hasBounds(before, settings.bounds)) {
    if (before.closed?.every(({ to }) => Date.parse(to) < owedFrom)) status.cursor = { ...before, closed: undefined };
    return;
  }
  const hasEnded = before.endAt !== undefined && Date.parse(before.endAt) < editedAt(draft);
  if (hasEnded && !(endAt && before.endAt && endAt <= before.endAt)) {
    if (!before.paused && settings.catchUp === "All") keepBacklog(draft, before);
    resetCursor(draft);
  }
  // The sort makes the map below keep the longest of the exclusions that begin at the same time.
  const passed = exclusionsOf(before, cursorTimetable(draft)?.cadence)
    .filter(({ from, to }) => from <= facts.now && to >= owedFrom)
    .sort((a, b) => a.to - b.to);
  const closed = [...new Map(passed.map(({ from, to }) => [from, formatInstant(Math.min(to, facts.now))]))].map(
    ([from, to]) => ({ from: formatInstant(from), to }),
  );
  status.cursor = { ...before, ...status.cursor, endAt, except, closed: closed.length > 0 ? closed : undefined };
}

export function hasBounds(cursor: Cursor, { endAt, except }: Settings["bounds"]): boolean {
  return cursor.endAt === endAt && cursor.except?.join() === except?.join();
}

/**
 * Places the cursor for a one-off, which runs unless its time was over a minute past when the user set it. How long a
 * scheduler then took to see the job does not matter.
 */
function placeOneOff(draft: Draft, ifPast: NotRunReason): void {
  const { job, status, facts } = draft;
  const { cursor } = status;
  if (!cursor?.at) return;

  const at = Date.parse(cursor.at);
  // A restored copy has the original's history, which may show that this time has run.
  const hasRun = runsOf(status).some(
    ({ trigger, scheduledAt }) => trigger === "Schedule" && Date.parse(scheduledAt) === at,
  );
  const isOwed = (owed: Owed): boolean =>
    Date.parse(owed.next) <= at && backlogTimetable(job, cursor, owed, 0)?.cadence.next(at - 1) === at;
  const isOnRecord = hasRun || status.backlog?.some(isOwed);
  status.cursor = { ...cursor, through: formatInstant(Math.min(isOnRecord ? Infinity : at - 1, facts.now)) };
  if (!isOnRecord && editedAt(draft) - at > LATE_AFTER_MS)
    recordNotRun(draft, { first: at, last: at, count: 1 }, ifPast);
}

/** An interval's `startAt` gets the same minute of grace as a one-off, unless an occurrence since then is on record. */
function placeIntervalStart(draft: Draft): void {
  const { job, status } = draft;
  const { cursor } = status;
  const start = cursor && !cursor.at ? namedStart(cursor) : undefined;
  if (!cursor || start === undefined || Math.abs(editedAt(draft) - start) > LATE_AFTER_MS) return;
  const times = runsOf(status).flatMap((run) => (run.trigger === "Schedule" ? (run.through ?? run.scheduledAt) : []));
  if (cursor.lastOccurrence !== job.metadata.creationTimestamp) times.push(cursor.lastOccurrence);
  if (status.backlog || times.some((time) => Date.parse(time) >= start)) return;
  status.cursor = { ...cursor, through: formatInstant(Math.min(Date.parse(cursor.through), start - 1)) };
}

/** Whether `deleteAfter` had run out before the job was created, as when an app upserts a one-off at every start. */
export function isLeftOver({ job, status: { cursor }, settings }: Scheduled): boolean {
  const end = optionalTime(cursor?.at ?? cursor?.endAt);
  return end !== undefined && end + settings.deleteAfterMs <= Date.parse(job.metadata.creationTimestamp);
}

/**
 * Skips an occurrence that a predecessor (a deleted job of the same name) has run. The minute of grace for a one-off or
 * a `startAt` would otherwise run it twice.
 */
export function skipPredecessorRuns(draft: Draft): void {
  const { predecessorRanFor, predecessor } = draft.facts;
  if (predecessorRanFor === undefined || predecessor || draft.status.cursor?.paused) return;
  const table = cursorTimetable(draft);
  const span = table?.cadence.span(table.next - 1, predecessorRanFor);
  if (span?.last === predecessorRanFor) recordNotRun(draft, span, "AlreadyRan");
}

/** A leader whose clock was ahead leaves the cursor in the future. Nothing runs until then, so the job is not ready. */
export function cursorProblem(situation: Situation): Problem | undefined {
  const { cursor } = situation.status;
  if (!cursor || hasCome(situation, Date.parse(cursor.through) - CLOCK_TOLERANCE_MS)) return undefined;
  return {
    reason: "CursorAhead",
    message: `A clock was ahead, so all occurrences up to ${cursor.through} count as done. To go on from now, suspend the job and resume it. Those that ran early then run again.`,
  };
}

/** The occurrences between the cursor and now, including one that jitter still delays. */
function owedNow(situation: Situation): Span | undefined {
  const table = cursorTimetable(situation);
  return table && table.next < Infinity ? table.cadence.span(table.next - 1, situation.facts.now) : undefined;
}

function keepBacklog(draft: Draft, timing: Timing): void {
  const { backlog = [] } = draft.status;
  const span = owedNow(draft);
  if (!span) return;
  if (backlog.length >= MAX_BACKLOG_ENTRIES) return recordNotRun(draft, span, "ScheduleChanged");
  const owed: Owed = {
    next: formatInstant(span.first),
    last: formatInstant(span.last),
    ...timingOf(timing),
  };
  draft.status.backlog = [...backlog, owed];
  moveCursor(draft, span.last);
}

/**
 * Records the occurrences up to now as not run, and moves the cursor to now. A clock that is a little behind does not
 * move the cursor back.
 */
function resetCursor(draft: Draft): void {
  if (cursorProblem(draft)) discardFutureTimes(draft);
  recordNotRun(draft, owedNow(draft), draft.status.cursor?.paused === "Suspended" ? "Suspended" : "ScheduleChanged");
  const { cursor } = draft.status;
  if (!cursor) return;
  const through = Math.max(Date.parse(cursor.through), Date.parse(cursor.lastOccurrence), draft.facts.now);
  draft.status.cursor = { ...cursor, through: formatInstant(through) };
}

/** Resets each time in status that a fast clock wrote, and that would go on affecting the job. */
function discardFutureTimes({ status, facts }: Draft): void {
  const now = formatInstant(Math.floor(facts.now / SECOND) * SECOND);
  const isPast = (time: string | undefined): boolean => Date.parse(time ?? now) <= facts.now;
  if (status.cursor) status.cursor = { ...status.cursor, through: now, lastOccurrence: now };
  if (!isPast(status.lastSuccess?.scheduledAt)) {
    const run = runsOf(status).find((each) => each.status === "Succeeded" && isPast(each.scheduledAt));
    status.lastSuccess = run && { scheduledAt: run.scheduledAt, finishedAt: run.finishedAt ?? now };
  }
  if (status.lastRun?.nextAttemptAt) status.lastRun = { ...status.lastRun, nextAttemptAt: now };
  Object.assign(status, { busy: undefined, crashes: undefined, throttle: undefined, backlog: undefined });
}

/** When the spec was last written, which may be long before a scheduler sees it. */
function editedAt({ job: { metadata }, facts }: Situation): number {
  return optionalTime(metadata.generation > 1 ? metadata.editedAt : metadata.creationTimestamp) ?? facts.now;
}

function pauseOf({ settings }: Situation): Cursor["paused"] {
  if (settings.suspend) return "Suspended";
  return settings.problem?.reason === "InvalidSchedule" ? "InvalidSchedule" : undefined;
}
