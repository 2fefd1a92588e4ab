// Which occurrence starts next, and which occurrences never will because they are excluded, late or overlapping.
import type { Lack } from "../api/jobs-above.js";
import { dayAt, type Day } from "../api/occurrence.js";
import { findCondition, openRun, type BacklogEntry, type ScheduledJob } from "../api/scheduled-job.js";
import { LATE_AFTER_MS, type Settings } from "../api/settings.js";
import type { TimeRange } from "../schedule/cadence.js";
import { HOUR } from "../schedule/duration.js";
import { excludedUntil } from "../schedule/exclusions.js";
import { formatInstant, optionalTime } from "../schedule/instant.js";
import { cursorTimetable, moveCursor, recordNotRun } from "./cursor.js";
import type { Draft, Scheduled, Situation } from "./draft.js";
import { followerBlockingFeed } from "./chains/feed.js";
import { passOver, recordRange, type Cause, type NotRunReason } from "./history.js";
import { backlogTimetable, timetableOf, type Timetable } from "../api/timetable.js";
import { hasCome, wakeAt } from "./wake.js";

export interface Occurrence {
  scheduledAt: number;
  catchUp: boolean;
  /** When the oldest occurrence that waits fell due. A frequent job so keeps its place in the limiter's queue. */
  dueSince: number;
}

/** Where the next occurrence comes from: the backlog, and after it the cursor. */
interface Source {
  table: Timetable;
  backlogEntry?: BacklogEntry;
}

function backlogSources({ job, status, settings }: Scheduled): Required<Source>[] {
  return (status.backlog ?? []).flatMap((backlogEntry) => {
    const table = status.cursor && backlogTimetable(job, status.cursor, backlogEntry, settings.jitterMs);
    return table ? { table, backlogEntry } : [];
  });
}

function activeSource(situation: Scheduled): Source | undefined {
  if (situation.status.cursor?.paused) return undefined;
  const table = cursorTimetable(situation);
  return backlogSources(situation)[0] ?? (table && { table });
}

/** When the next occurrence that is not excluded is due, jitter included. */
export function nextDueAt(situation: Scheduled): number | undefined {
  const table = activeSource(situation)?.table;
  const dueAt = table?.dueAt(firstIncluded(table));
  return dueAt === Infinity ? undefined : dueAt;
}

/** Every job is decided again when an occurrence falls due, whether that will start it, skip it or replace a run. */
export function wakeForNextOccurrence(situation: Situation): void {
  const { settings, facts } = situation;
  const dueAt = nextDueAt(situation);
  wakeAt(situation, dueAt);
  // While an occurrence waits, `dueAt` is in the past. The next one to fall due may supersede it or replace the run.
  if (settings.overlap === "Replace" || (dueAt !== undefined && dueAt <= facts.now)) {
    const table = cursorTimetable(situation);
    wakeAt(situation, table?.dueAt(table.notDueBy(facts.now)));
  }
}

/** Whether no occurrence is left to start. */
export function hasNoOccurrenceLeft(situation: Situation): boolean {
  const table = cursorTimetable(situation);
  return !situation.status.backlog && table !== undefined && firstIncluded(table) === Infinity;
}

function firstIncluded(table: Timetable): number {
  return table.exclusions.length > 0 ? table.nextIncluded(table.next - 1) : table.next;
}

/** Records the excluded occurrences that are due, up to the first occurrence that is not excluded. */
export function skipExcluded(draft: Draft): void {
  const source = activeSource(draft);
  if (!source?.table.exclusions.length) return;
  const { table, backlogEntry } = source;
  const until = excludedUntil(table.exclusions, table.next);
  if (until === undefined) return;
  const first = table.cadence.span(table.next - 1, Math.min(until, table.notDueBy(draft.facts.dueBy) - 1));
  if (!first) return wakeAt(draft, recordExcludedAt(table, until));
  if (backlogEntry) {
    recordRange(draft, first, "Excluded");
    shortenBacklog(draft, { table, backlogEntry }, first.last);
  } else {
    recordNotRun(draft, first, "Excluded");
  }
  skipExcluded(draft);
}

/** When to record an exclusion that lasts `until`. At most hourly, so that a frequent job's day off costs few writes. */
function recordExcludedAt(table: Timetable, until: number): number {
  const { last } = table.cadence.span(table.next - 1, Math.min(until, table.next + HOUR)) ?? { last: table.next };
  return table.dueAt(last);
}

/** The last occurrence that is due by `time` and not excluded. */
function lastRunnable(table: Timetable, time: number): number | undefined {
  return table.split(table.dueBy(time)).findLast(({ isExcluded }) => !isExcluded)?.last;
}

/** Under `overlap: Replace`: whether an occurrence that could start has fallen due since the open run began. */
export function isDueToReplace(situation: Situation): boolean {
  const { status, settings, facts } = situation;
  const run = openRun(status);
  if (settings.overlap !== "Replace" || run?.trigger !== "Schedule") return false;
  if (status.cursor?.paused || status.cronJob?.suspended) return false;
  const table = cursorTimetable(situation);
  const last = table && lastRunnable(table, facts.dueBy);
  const dueAt = table && last ? table.dueAt(last) : -Infinity;
  return dueAt > Date.parse(run.startedAt ?? run.scheduledAt) && facts.now < tooLateAt(situation, dueAt);
}

/** The occurrence that is to start next, if one is due. */
export function dueOccurrence(situation: Situation): Occurrence | undefined {
  const { settings, facts } = situation;
  const table = activeSource(situation)?.table;
  const first = table ? firstIncluded(table) : Infinity;
  if (!table || table.dueAt(first) > facts.dueBy) return undefined;
  // `catchUp: All` takes the oldest occurrence, and so need not scan the rest of a long backlog for each run.
  const scheduledAt = settings.catchUp === "All" ? first : (lastRunnable(table, facts.dueBy) ?? first);
  const dueAt = table.dueAt(scheduledAt);
  const isLate = dueAt < (facts.leadingSince ?? 0) || readyAt(situation, dueAt) - dueAt > LATE_AFTER_MS;
  return { scheduledAt, catchUp: isLate || table.cadence.isShifted(scheduledAt), dueSince: table.dueAt(first) };
}

/**
 * Accounts for the occurrence that starts, and for those that it supersedes. Gives the day of one from the backlog, whose
 * timing may not be the present one.
 */
export function takeOccurrence(draft: Draft, { scheduledAt }: Occurrence): Day | undefined {
  const source = activeSource(draft);
  if (!source) return undefined;
  const { table, backlogEntry } = source;
  if (backlogEntry) {
    shortenBacklog(draft, { table, backlogEntry }, scheduledAt);
    return dayAt(draft.job, scheduledAt, backlogEntry);
  }
  recordNotRun(draft, table.cadence.span(table.next - 1, scheduledAt - 1), "Superseded");
  moveCursor(draft, scheduledAt);
  return undefined;
}

/**
 * Moves the cursor or the backlog past a reserved occurrence. Returns false if the occurrence was no longer the next,
 * as in a status in which an earlier release has moved the cursor.
 */
export function passOccurrence(scheduled: Scheduled, scheduledAt: number): boolean {
  const [oldest] = backlogSources(scheduled);
  if (oldest?.table.next === scheduledAt) shortenBacklog(scheduled, oldest, scheduledAt);
  else if (cursorTimetable(scheduled)?.next === scheduledAt) moveCursor(scheduled, scheduledAt);
  else return false;
  return true;
}

/** The first moment at which something that fell due at `dueAt` is past the job's `startingDeadline`. */
function tooLateAt(situation: Situation, dueAt: number): number {
  const deadline = dueAt + situation.settings.startingDeadlineMs + 1;
  const wait = waitForNeeds(situation);
  return wait && wait.from < deadline ? deadline + Math.max(0, wait.to - Math.max(wait.from, dueAt)) : deadline;
}

/** What fell due up to this time is past the job's `startingDeadline` now. */
function latestTooLate(situation: Situation): number {
  const time = situation.facts.now - situation.settings.startingDeadlineMs - 1;
  const wait = waitForNeeds(situation);
  if (!wait || wait.to <= time) return time;
  return time - (Math.min(wait.to, situation.facts.now) - wait.from);
}

/** The job's latest wait for the jobs that it needs, during which its deadline stands still. */
function waitForNeeds({ status: { needsWait } }: Situation): TimeRange | undefined {
  return needsWait && { from: Date.parse(needsWait.since), to: optionalTime(needsWait.until) ?? Infinity };
}

/** Records the occurrences that are too late to start. */
export function dropLate(draft: Draft): void {
  const { settings, facts } = draft;
  if (draft.status.cursor?.paused) return;
  if (settings.catchUp === "All") return dropPastDeadline(draft);
  const table = cursorTimetable(draft);
  const last = table && lastRunnable(table, facts.dueBy);
  const reason = table && last && lateness(draft, table.dueAt(last));
  if (reason) recordNotRun(draft, table.dueBy(facts.dueBy), reason);
}

/** Under `catchUp: All` each occurrence has a deadline of its own, and the oldest that is left expires next. */
function dropPastDeadline(draft: Draft): void {
  const { settings, facts } = draft;
  dropDue(draft, Math.min(latestTooLate(draft), facts.dueBy), "StartingDeadline");
  const oldest = settings.startingDeadlineMs < Infinity ? dueOccurrence(draft) : undefined;
  if (oldest) wakeAt(draft, tooLateAt(draft, oldest.dueSince));
}

/** Records every occurrence that is due by `time` as never to start. */
export function dropDue(draft: Draft, time: number, cause: Cause): void {
  dropBacklog(draft, time, cause);
  if (!draft.status.cursor?.paused) recordNotRun(draft, cursorTimetable(draft)?.dueBy(time), cause);
}

/** Records as blocked the occurrence that is to start next, and those that are due after it up to the one at `until`. */
export function blockOccurrences(draft: Draft, until: number, lack: Lack): void {
  const { table } = activeSource(draft)!;
  const { last } = table.cadence.span(table.next - 1, Math.min(until, draft.facts.dueBy))!;
  dropDue(draft, Math.min(table.dueAt(last), draft.facts.dueBy), lack);
}

/** The day of the occurrence that is to start next. */
export function dayOfOccurrence(situation: Situation, { scheduledAt }: Occurrence): Day {
  return dayAt(situation.job, scheduledAt, activeSource(situation)?.backlogEntry ?? situation.status.cursor);
}

export function dropBacklog(draft: Draft, dueBy: number, cause: Cause): void {
  for (const source of backlogSources(draft)) {
    const span = source.table.dueBy(dueBy);
    if (!span) continue;
    const passing = { timing: source.backlogEntry, isOwing: draft.settings.catchUp === "All" };
    for (const part of source.table.split(span)) passOver(draft, part, cause, passing);
    shortenBacklog(draft, source, span.last);
  }
}

function shortenBacklog({ status }: Scheduled, { table, backlogEntry }: Required<Source>, through: number): void {
  const next = table.cadence.next(through);
  const rest = next === Infinity ? [] : [{ ...backlogEntry, next: formatInstant(next) }];
  const backlog = status.backlog?.flatMap((each) => (each === backlogEntry ? rest : each));
  status.backlog = backlog?.length ? backlog : undefined;
}

/**
 * Skips the occurrences that fell due while a scheduled run is known to have been going. Any other lost time counts as
 * downtime, which `catchUp` deals with.
 */
export function skipOverlaps(draft: Draft): void {
  const { status, facts } = draft;
  if (status.busy) {
    const until = Date.parse(status.busy.until);
    skipBetween(draft, Date.parse(status.busy.from), Math.min(until, facts.now));
    // Only a deferral reaches into the future. Otherwise a later `until` is just another machine's clock.
    if (status.lastRun?.status !== "Deferred" || until <= facts.now) status.busy = undefined;
    // Wake just after the period, so that the write that clears it can also claim the next occurrence.
    else wakeAt(draft, until + 1);
  }
  if (!status.attempt || !facts.observation || !skipsOverlaps(draft) || followerBlockingFeed(draft)) return;
  // A Pod that never started is being stopped, perhaps to make way for the very occurrence that would be skipped.
  if (status.attempt.stopping === "PodNotStarted") return;
  const { report, confirmedAt } = facts.observation;
  if (report.state === "pending" || (report.state === "running" && report.seenAlive)) {
    skipBetween(draft, Date.parse(status.attempt.startedAt), Math.min(confirmedAt, facts.now));
  }
}

/** Whether an occurrence that falls due during `lastRun` is skipped, and does not wait. */
export function skipsOverlaps({ status, settings }: Situation): boolean {
  return settings.catchUp !== "All" && settings.overlap === "Skip" && status.lastRun?.trigger === "Schedule";
}

function skipBetween(draft: Draft, from: number, until: number): void {
  const { settings, status } = draft;
  if (settings.catchUp === "All" || settings.overlap === "Replace" || status.cursor?.paused) return;
  const table = cursorTimetable(draft);
  const due = table?.dueBy(until);
  if (!table || !due || table.dueAt(due.last) <= from) return;
  recordNotRun(draft, table.dueBy(from), "Superseded");
  recordNotRun(draft, cursorTimetable(draft)?.dueBy(until), "Overlap");
}

/** Why something that fell due at `dueAt` is too late to start, if it is. */
export function lateness(situation: Situation, dueAt: number): NotRunReason | undefined {
  const { settings } = situation;
  if (hasCome(situation, tooLateAt(situation, dueAt))) return "StartingDeadline";
  const lateMs = readyAt(situation, dueAt) - dueAt - timeBehindRequest(situation, dueAt);
  return settings.catchUp === "None" && lateMs > LATE_AFTER_MS ? "TooLate" : undefined;
}

/**
 * When the run would have started if its concurrency group had had room. Waiting for the group does not make a run
 * late.
 */
export function readyAt(situation: Situation, dueAt: number): number {
  const { status, facts } = situation;
  if (status.waitingSince) return Date.parse(status.waitingSince);
  return queuedUnderEarlierLeaderSince(situation, dueAt) ?? facts.turn.since ?? facts.now;
}

/**
 * Under overload, a leader can stop before it has stored `waitingSince`. A job that was ready and idle under that
 * leader is taken to have been queued since it fell due.
 */
function queuedUnderEarlierLeaderSince({ job: { status }, facts }: Situation, dueAt: number): number | undefined {
  const ready = findCondition(status, "Ready");
  const wasIdle = !status.lastRun || (optionalTime(status.lastRun.finishedAt) ?? Infinity) <= dueAt;
  if (!wasIdle || ready?.reason !== "Scheduled") return undefined;
  const since = Math.max(dueAt, Date.parse(ready.lastTransitionTime), facts.ledSince ?? Infinity);
  return since < (facts.leadingSince ?? 0) ? since : undefined;
}

/**
 * How long the occurrence waited for a requested run, or for a run that it replaced. That wait does not make it late.
 */
function timeBehindRequest({ status: { lastRun } }: Situation, dueAt: number): number {
  if (!lastRun?.finishedAt || (lastRun.trigger === "Schedule" && lastRun.reason !== "Replaced")) return 0;
  return Math.max(
    0,
    Date.parse(lastRun.finishedAt) - Math.max(dueAt, Date.parse(lastRun.startedAt ?? lastRun.finishedAt)),
  );
}

/** Whether an occurrence fell due in the minute up to `at`, even if it has run, or an older one still waits. */
export function isDue(job: ScheduledJob, settings: Settings, at: number): boolean {
  if (job.status.backlog && !settings.suspend) return true;
  const { uid, creationTimestamp } = job.metadata;
  const cursor = job.status.cursor ?? { uid, through: creationTimestamp, lastOccurrence: creationTimestamp };
  const table = timetableOf(
    job,
    { uid, through: creationTimestamp, lastOccurrence: cursor.lastOccurrence, ...settings.timing, ...settings.bounds },
    settings.jitterMs,
  );
  const latest = table?.dueBy(at)?.last;
  if (!table || latest === undefined) return false;
  return at - table.dueAt(latest) < LATE_AFTER_MS || (!settings.suspend && latest > Date.parse(cursor.through));
}
