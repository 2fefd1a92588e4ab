// `status.cursor` says how far the schedule has been accounted for: each occurrence up to it has started or is recorded
// as not run. These rules move the cursor, also after an edit, a suspension or a restore.
import { statusLine } from "../lib/error-text.js";
import { suspensionOf } from "../api/suspension.js";
import { REQUEST_ANNOTATION } from "../api/names.js";
import { entryAt, listedAsOwed } from "../api/owed.js";
import { requestId } from "../api/request.js";
import { openRun, runsOf, type BacklogEntry, type Cursor } from "../api/scheduled-job.js";
import { LATE_AFTER_MS, type Problem, type Settings } from "../api/settings.js";
import { isSameTiming, namedStart, timingOf, type Timing } from "../api/timing.js";
import type { Span } from "../schedule/cadence.js";
import { MINUTE, SECOND } from "../schedule/duration.js";
import { formatInstant, optionalTime } from "../schedule/instant.js";
import { keepDays } from "./days.js";
import { draftedJob, type Draft, type Scheduled, type Situation } from "./draft.js";
import { endRun, passOver, type Cause, type NotRunReason } from "./history.js";
import { forgetFutureOccurrences, storeDays } from "./owed.js";
import { backlogTimetable, exclusionsOf, timetableOf, type Timetable } from "../api/timetable.js";
import { hasCome } from "./wake.js";

/** Two leaders' clocks may each be a minute off the API server's, in opposite directions. */
const CLOCK_TOLERANCE_MS = 2 * MINUTE;
/** Each edit or suspension of a job that has a backlog adds an entry, and status cannot grow for ever. */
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
export function recordNotRun(draft: Draft, span: Span | undefined, cause: Cause): void {
  const { cursor } = draft.status;
  if (!span || !cursor) return;
  // The occurrences of a pause go by the policy that the job had when they fell due, which may have just been edited.
  const isOwing = cursor.paused ? cursor.owing === true : draft.settings.catchUp === "All";
  for (const part of cursorTimetable(draft)?.split(span) ?? []) {
    passOver(draft, part, cause, { timing: cursor, isOwing, after: draft.status.cursor?.lastOccurrence });
    moveCursor(draft, part.last);
  }
}

/** Lists what is owed so far in the present pause. `cursor.owing` says that the pause is under `catchUp: All`. */
export function recordPauseSoFar(draft: Draft, until = draft.facts.now): void {
  const { cursor } = draft.status;
  if (cursor?.paused && cursor.owing) recordPassed(draft, until);
}

/** A follower learns of a pause above it only from what is recorded, so a job that has one records its pause as it goes. */
export function recordPauseForFollowers(draft: Draft): void {
  if (tellsFollowersOfPause(draft)) recordPassed(draft, draft.facts.now);
}

/** A CronJob can take the work back during a pause, so there it is not known in time whether an occurrence was run. */
export function tellsFollowersOfPause({ status, facts }: Situation): boolean {
  return status.cursor?.paused !== undefined && Boolean(facts.followers?.jobs.length) && !facts.cronJob;
}

/** Records the occurrences between the cursor and `until` as passed over, for a pause or else for an edit. */
function recordPassed(draft: Draft, until: number): void {
  const reason = draft.status.cursor?.paused === "Suspended" ? "Suspended" : "ScheduleChanged";
  recordNotRun(draft, unaccountedUntil(draft, until), reason);
}

/**
 * Sets up status for a new resource. A status that came from a backup or a copy is kept as history, and starts nothing.
 */
export function initialise(draft: Draft): void {
  const { metadata } = draft.job;
  // A copy of a job that was paused owes what has fallen in that pause.
  recordPauseSoFar(draft, Date.parse(metadata.creationTimestamp));
  const { lastRun, history, lastSuccess, conditions, claims } = draft.status;
  const { unrepaired, owed, dismissed, backfilled, olderUnrepaired, olderOwed } = draft.status;
  const request = metadata.annotations?.[REQUEST_ANNOTATION];
  const created = metadata.creationTimestamp;
  const timing =
    draft.settings.problem?.reason === "InvalidSchedule" ? {} : { ...draft.settings.timing, ...draft.settings.bounds };
  draft.status = {
    lastRun,
    history,
    lastSuccess,
    unrepaired,
    owed,
    dismissed,
    backfilled,
    olderUnrepaired,
    olderOwed,
    conditions,
    claims,
    observedGeneration: -1,
    cursor: { uid: metadata.uid, through: created, lastOccurrence: created, ...timing, ...pauseOf(draft) },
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
  applyTimingAndPause(draft);
  keepReasonForSuspension(draft);
}

/** A resume removes the annotation with the reason, and only then is the suspension recorded. */
function keepReasonForSuspension({ job, status }: Draft): void {
  const reason = suspensionOf(job)?.reason;
  const suspendedBecause = reason && statusLine(reason);
  if (status.cursor && status.cursor.suspendedBecause !== suspendedBecause)
    status.cursor = { ...status.cursor, suspendedBecause };
}

function applyTimingAndPause(draft: Draft): void {
  const { status, settings } = draft;
  const before = status.cursor;
  if (!before) return;
  const { paused, owing } = pauseOf(draft);
  const isInvalid = settings.problem?.reason === "InvalidSchedule";
  const timing = timingOf(isInvalid || settings.awaitsSchedule ? before : settings.timing);
  const isEdited = !isSameTiming(before, timing);
  if (!isEdited && before.paused === paused) return applyOwing(draft, owing);
  if (!before.paused && settings.catchUp === "All") keepBacklog(draft, before);
  if (isEdited || before.paused) resetCursor(draft);
  if (isEdited) storeDays(draft);
  const unedited = { ...draftedJob(draft), status: { ...status } };
  status.cursor = { ...before, ...status.cursor, ...timing, paused, owing };
  if (isEdited) keepDays(draft, unedited);
  if (timing.at && timing.at !== before.at) placeOneOff(draft, "AlreadyPast");
  if (timing.startAt !== before.startAt && !paused && !before.paused) placeIntervalStart(draft);
}

/** Applies an edit of `catchUp` to a pause that goes on. What has fallen in the pause so far keeps the old policy. */
function applyOwing(draft: Draft, owing: Cursor["owing"]): void {
  const { status, facts } = draft;
  if (!status.cursor || status.cursor.owing === owing) return;
  if (status.cursor.paused) recordPassed(draft, facts.now);
  status.cursor = { ...status.cursor, owing };
}

/**
 * Applies an edit of `endAt` or `except`. The cadence and the backlog stay, and a past time that was excluded stays so.
 */
export function applyBounds(draft: Draft): void {
  const { status, settings, facts } = draft;
  const before = status.cursor;
  if (!before || settings.problem?.reason === "InvalidSchedule") return;
  const { endAt, except } = settings.bounds;
  const unaccountedFrom = Date.parse(status.backlog?.[0]?.next ?? before.through);
  if (hasBounds(before, settings.bounds)) {
    if (before.closed?.every(({ to }) => Date.parse(to) < unaccountedFrom))
      status.cursor = { ...before, closed: undefined };
    return;
  }
  // What a pause has made owed so far stays owed, whatever the edit excludes.
  recordPauseSoFar(draft);
  const hasEnded = before.endAt !== undefined && Date.parse(before.endAt) < editedAt(draft);
  if (hasEnded && !(endAt && before.endAt && endAt <= before.endAt)) {
    if (!before.paused && settings.catchUp === "All") keepBacklog(draft, before);
    resetCursor(draft);
  }
  // The sort makes the map below keep the longest of the exclusions that begin at the same time.
  const passed = exclusionsOf(before, cursorTimetable(draft)?.cadence)
    .filter(({ from, to }) => from <= facts.now && to >= unaccountedFrom)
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
  const hasIt = (entry: BacklogEntry): boolean =>
    Date.parse(entry.next) <= at && backlogTimetable(job, cursor, entry, 0)?.cadence.next(at - 1) === at;
  const isOnRecord = hasRun || status.backlog?.some(hasIt) || entryAt(job, listedAsOwed(draftedJob(draft)), at);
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

/** The occurrences between the cursor and a time, including one that jitter still delays. */
function unaccountedUntil(situation: Situation, until: number): Span | undefined {
  const table = cursorTimetable(situation);
  return table && table.next < Infinity ? table.cadence.span(table.next - 1, until) : undefined;
}

function keepBacklog(draft: Draft, timing: Timing): void {
  const { backlog = [] } = draft.status;
  const span = unaccountedUntil(draft, draft.facts.now);
  if (!span) return;
  if (backlog.length >= MAX_BACKLOG_ENTRIES) return recordNotRun(draft, span, "ScheduleChanged");
  const entry: BacklogEntry = {
    next: formatInstant(span.first),
    last: formatInstant(span.last),
    ...timingOf(timing),
  };
  draft.status.backlog = [...backlog, entry];
  moveCursor(draft, span.last);
}

/**
 * Records the occurrences up to now as not run, and moves the cursor to now. A clock that is a little behind does not
 * move the cursor back.
 */
function resetCursor(draft: Draft): void {
  if (cursorProblem(draft)) discardFutureTimes(draft);
  recordPassed(draft, draft.facts.now);
  const { cursor } = draft.status;
  if (!cursor) return;
  const through = Math.max(Date.parse(cursor.through), Date.parse(cursor.lastOccurrence), draft.facts.now);
  draft.status.cursor = { ...cursor, through: formatInstant(through) };
}

/** Resets each time in status that a fast clock wrote, and that would go on affecting the job. */
function discardFutureTimes(draft: Draft): void {
  const { status, facts } = draft;
  const now = formatInstant(Math.floor(facts.now / SECOND) * SECOND);
  const isPast = (time: string | undefined): boolean => Date.parse(time ?? now) <= facts.now;
  if (status.cursor) status.cursor = { ...status.cursor, through: now, lastOccurrence: now };
  if (!isPast(status.lastSuccess?.scheduledAt)) {
    const run = runsOf(status).find((each) => each.status === "Succeeded" && isPast(each.scheduledAt));
    status.lastSuccess = run && { scheduledAt: run.scheduledAt, finishedAt: run.finishedAt ?? now };
  }
  if (status.lastRun?.nextAttemptAt) status.lastRun = { ...status.lastRun, nextAttemptAt: now };
  const backlog = status.backlog
    ?.filter(({ next }) => isPast(next))
    .map((entry) => (isPast(entry.last) ? entry : { ...entry, last: now }));
  status.backlog = backlog?.length ? backlog : undefined;
  Object.assign(status, { busy: undefined, crashes: undefined, throttle: undefined });
  forgetFutureOccurrences(draft);
}

/** When the spec was last written, which may be long before a scheduler sees it. */
function editedAt({ job: { metadata }, facts }: Situation): number {
  return optionalTime(metadata.generation > 1 ? metadata.editedAt : metadata.creationTimestamp) ?? facts.now;
}

function pauseOf({ settings }: Situation): Pick<Cursor, "paused" | "owing"> {
  const owing = settings.catchUp === "All" || undefined;
  if (settings.suspend) return { paused: "Suspended", owing };
  return settings.problem?.reason === "InvalidSchedule" ? { paused: "InvalidSchedule", owing } : {};
}
