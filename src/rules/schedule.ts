// Which occurrence starts next, and which never will.
import { findCondition, openRun, type Owed, type ScheduledJob } from "../api/scheduled-job.js";
import { LATE_AFTER_MS, type Settings } from "../api/settings.js";
import { HOUR } from "../schedule/duration.js";
import { excludedUntil } from "../schedule/exclusions.js";
import { formatInstant } from "../schedule/instant.js";
import { cursorTimetable, moveCursor, recordNotRun } from "./cursor.js";
import type { Draft, Scheduled, Situation } from "./draft.js";
import { fullFeed } from "./chains/feed.js";
import { recordRange, type NotRunReason } from "./history.js";
import { backlogTimetable, timetableOf, type Timetable } from "./timetable.js";

export interface Occurrence {
  scheduledAt: number;
  catchUp: boolean;
  /** When the job first had an occurrence due, which keeps a frequent job its place in line. */
  dueSince: number;
}

/** Where the next occurrence comes from: the backlog, and after it the cursor. */
interface Source {
  table: Timetable;
  owed?: Owed;
}

function backlogSources({ job, status, settings }: Scheduled): Required<Source>[] {
  return (status.backlog ?? []).flatMap((owed) => {
    const table = status.cursor && backlogTimetable(job, status.cursor, owed, settings.jitterMs);
    return table ? { table, owed } : [];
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

/** When the first occurrence that is not yet due will be. */
export function nextAfterNow(situation: Situation): number | undefined {
  const table = cursorTimetable(situation);
  return table?.dueAt(table.notDueBy(situation.facts.now));
}

/** Whether no occurrence is left to start. */
export function hasNoOccurrenceLeft(situation: Situation): boolean {
  const table = cursorTimetable(situation);
  return !situation.status.backlog && table !== undefined && firstIncluded(table) === Infinity;
}

function firstIncluded(table: Timetable): number {
  return table.exclusions.length > 0 ? table.nextIncluded(table.next - 1) : table.next;
}

/** Records the excluded occurrences that have come, as far as nothing else is due before them. */
export function skipExcluded(draft: Draft): void {
  const source = activeSource(draft);
  if (!source?.table.exclusions.length) return;
  const { table, owed } = source;
  const until = excludedUntil(table.exclusions, table.next);
  if (until === undefined) return;
  const first = table.cadence.span(table.next - 1, Math.min(until, table.notDueBy(draft.facts.dueBy) - 1));
  if (!first) return;
  if (owed) {
    recordRange(draft, first, "Excluded");
    shortenBacklog(draft, { table, owed }, first.last);
  } else {
    recordNotRun(draft, first, "Excluded");
  }
  skipExcluded(draft);
}

/** When to record the next occurrence, if it is excluded. At most hourly, so that a frequent job's day off is cheap. */
export function skipExcludedAt(situation: Situation): number | undefined {
  const table = activeSource(situation)?.table;
  const until = table && excludedUntil(table.exclusions, table.next);
  if (!table || until === undefined) return undefined;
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
  if (settings.overlap !== "Replace" || run?.trigger !== "Schedule" || status.cursor?.paused) return false;
  const table = cursorTimetable(situation);
  const last = table && lastRunnable(table, facts.dueBy);
  const dueAt = table && last ? table.dueAt(last) : -Infinity;
  return dueAt > Date.parse(run.startedAt ?? run.scheduledAt) && facts.now - dueAt <= settings.startingDeadlineMs;
}

/** The occurrence that is to start next, if one is due. */
export function dueOccurrence(situation: Situation): Occurrence | undefined {
  const { settings, facts } = situation;
  const table = activeSource(situation)?.table;
  const first = table ? firstIncluded(table) : Infinity;
  if (!table || table.dueAt(first) > facts.dueBy) return undefined;
  // Working off a backlog must not look through all the rest of it for each run.
  const scheduledAt = settings.catchUp === "All" ? first : (lastRunnable(table, facts.dueBy) ?? first);
  const dueAt = table.dueAt(scheduledAt);
  const isLate = dueAt < (facts.leadingSince ?? 0) || readyAt(situation, dueAt) - dueAt > LATE_AFTER_MS;
  return { scheduledAt, catchUp: isLate || table.cadence.isShifted(scheduledAt), dueSince: table.dueAt(first) };
}

/** Accounts for the occurrence that starts, and for those that it supersedes. */
export function takeOccurrence(draft: Draft, { scheduledAt }: Occurrence): void {
  const source = activeSource(draft);
  if (!source) return;
  const { table, owed } = source;
  if (owed) return shortenBacklog(draft, { table, owed }, scheduledAt);
  recordNotRun(draft, table.cadence.span(table.next - 1, scheduledAt - 1), "Superseded");
  moveCursor(draft, scheduledAt);
}

/** Accounts for a reserved occurrence, and says whether it was still owed: an earlier version may have moved the cursor. */
export function passOccurrence(scheduled: Scheduled, scheduledAt: number): boolean {
  const [oldest] = backlogSources(scheduled);
  if (oldest?.table.next === scheduledAt) shortenBacklog(scheduled, oldest, scheduledAt);
  else if (cursorTimetable(scheduled)?.next === scheduledAt) moveCursor(scheduled, scheduledAt);
  else return false;
  return true;
}

/** When the occurrence that is due passes its `startingDeadline`. */
export function tooLateAt(situation: Situation): number | undefined {
  const { startingDeadlineMs } = situation.settings;
  const occurrence = startingDeadlineMs < Infinity ? dueOccurrence(situation) : undefined;
  return occurrence && activeSource(situation)!.table.dueAt(occurrence.scheduledAt) + startingDeadlineMs + 1;
}

/** Records what is too late to start. */
export function dropLate(draft: Draft): void {
  const { settings, facts } = draft;
  if (draft.status.cursor?.paused) return;
  if (settings.catchUp === "All") {
    return dropDue(draft, Math.min(facts.now - settings.startingDeadlineMs - 1, facts.dueBy), "StartingDeadline");
  }
  const table = cursorTimetable(draft);
  const last = table && lastRunnable(table, facts.dueBy);
  const reason = table && last && lateness(draft, table.dueAt(last));
  if (reason) recordNotRun(draft, table.dueBy(facts.dueBy), reason);
}

/** Records every occurrence that is due by `time` as never to start. */
export function dropDue(draft: Draft, time: number, reason: NotRunReason): void {
  dropBacklog(draft, time, reason);
  if (!draft.status.cursor?.paused) recordNotRun(draft, cursorTimetable(draft)?.dueBy(time), reason);
}

export function dropBacklog(draft: Draft, dueBy: number, reason: NotRunReason): void {
  for (const source of backlogSources(draft)) {
    const span = source.table.dueBy(dueBy);
    if (!span) continue;
    recordRange(draft, span, reason);
    shortenBacklog(draft, source, span.last);
  }
}

function shortenBacklog({ status }: Scheduled, { table, owed }: Required<Source>, through: number): void {
  const next = table.cadence.next(through);
  const rest = next === Infinity ? [] : [{ ...owed, next: formatInstant(next) }];
  const backlog = status.backlog?.flatMap((each) => (each === owed ? rest : each));
  status.backlog = backlog?.length ? backlog : undefined;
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
  if (!status.attempt || !facts.observation || !skipsOverlaps(draft) || fullFeed(draft)) return;
  // Its Pod is being given up, perhaps for that very occurrence.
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

export function lateness(situation: Situation, dueAt: number): NotRunReason | undefined {
  const { settings, facts } = situation;
  if (facts.now - dueAt > settings.startingDeadlineMs) return "StartingDeadline";
  const lateMs = readyAt(situation, dueAt) - dueAt - timeBehindRequest(situation, dueAt);
  return settings.catchUp === "None" && lateMs > LATE_AFTER_MS ? "TooLate" : undefined;
}

/** When the run would have started but for its concurrency group. That wait is not held against it. */
export function readyAt(situation: Situation, dueAt: number): number {
  const { status, facts } = situation;
  if (status.waitingSince) return Date.parse(status.waitingSince);
  return inEarlierLineSince(situation, dueAt) ?? facts.turn.since ?? facts.now;
}

/** Under overload, a leader can go before it has stored that a job waits. One that was ready and idle then, did wait. */
function inEarlierLineSince({ job: { status }, facts }: Situation, dueAt: number): number | undefined {
  const ready = findCondition(status, "Ready");
  const wasIdle = !status.lastRun || Date.parse(status.lastRun.finishedAt ?? "") <= dueAt;
  if (!wasIdle || ready?.reason !== "Scheduled") return undefined;
  const since = Math.max(dueAt, Date.parse(ready.lastTransitionTime), facts.ledSince ?? Infinity);
  return since < (facts.leadingSince ?? 0) ? since : undefined;
}

/** An occurrence is promised the next turn after a requested run or one that it replaces, so that wait is not held against it either. */
function timeBehindRequest({ status: { lastRun } }: Situation, dueAt: number): number {
  if (!lastRun?.finishedAt || (lastRun.trigger === "Schedule" && lastRun.reason !== "Replaced")) return 0;
  return Math.max(
    0,
    Date.parse(lastRun.finishedAt) - Math.max(dueAt, Date.parse(lastRun.startedAt ?? lastRun.finishedAt)),
  );
}

/** Whether an occurrence fell due in the minute up to `at`, dealt with or not, or an older one still waits. */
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
