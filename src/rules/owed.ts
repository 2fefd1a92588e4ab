// Every change of what a job owes. An occurrence is listed by the write that ends its run or passes it, and leaves the
// list by the write that records its repair or its dismissal. api/owed.ts reads the list.
import { isDeepStrictEqual } from "node:util";
import type { Lack } from "../api/jobs-above.js";
import { dayAt, isManualTime } from "../api/occurrence.js";
import {
  cadenceOfRange,
  countOf,
  firstOf,
  oldestFirst,
  only,
  partsIn,
  partsOutside,
  periodOf,
  timesOf,
  withoutParts,
  type OwedEntry,
} from "../api/owed-entry.js";
import { entryAt, entryOfRun, isFailure, listedAsOwed } from "../api/owed.js";
import { isSeries } from "../api/replays.js";
import { isDone, openRequests, type Owed, type Run, type ScheduledJobStatus } from "../api/scheduled-job.js";
import { timetableOf } from "../api/timetable.js";
import type { TimeRange } from "../schedule/cadence.js";
import { parseInstant } from "../schedule/instant.js";
import { rememberDismissed, rememberDone } from "./chains/remembered.js";
import { draftedJob, type Draft, type Situation } from "./draft.js";
import { withEntry } from "./entry-list.js";
import { markDismissed, markRepaired } from "./settled-runs.js";

/** One success clears all such failures, so a job that keeps failing need not list more than the latest. */
const MAX_UNTIL_NEXT_SUCCESS = 100;

// What becomes owed.

/** Updates what is owed for a run that is ending. Call before `lastRun` shows its end. */
export function settleRun(draft: Draft, run: Run): void {
  if (isDone(run)) settleDone(draft, run);
  else if (run.status === "Failed") oweFailure(draft, run);
  else if (isOwedOnceCancelled(draft, run)) oweUnlisted(draft, entryOfRun(draftedJob(draft), run, "Cancelled"));
}

/**
 * Cancelling one of the job's own requests changes nothing: that occurrence is either owed already, or was done before.
 * A run that follows a replay is different, because the upstream job has stopped owing the day.
 */
function isOwedOnceCancelled({ settings }: Situation, { reason, trigger, follows, scheduledAt }: Run): boolean {
  const followsReplay = follows !== undefined && trigger === "Replay" && !isManualTime(scheduledAt);
  return settings.catchUp === "All" && reason === "Cancelled" && (trigger === "Schedule" || followsReplay);
}

function oweFailure(draft: Draft, run: Run): void {
  const job = draftedJob(draft);
  const before = entryAt(job, listedAsOwed(job), firstOf(run));
  // What was owed until its own repair stays so, whatever `catchUp` has become since.
  const stays = (before && !before.untilNextSuccess) || needsOwnRepair(draft, run);
  owe(draft, { ...entryOfRun(job, run, "Failed"), untilNextSuccess: stays ? undefined : true });
}

/** Whether the failed run did work that no later occurrence does in its place. */
function needsOwnRepair({ settings }: Situation, run: Run): boolean {
  if (isManualTime(run.scheduledAt)) return hasArgs(run);
  return settings.catchUp === "All" || run.trigger === "Backfill";
}

function hasArgs({ args = {} }: Pick<Run, "args">): boolean {
  return Object.keys(args).length > 0;
}

/** Lists those of the entry's occurrences that are not listed yet. So a failure stays a failure. */
export function oweUnlisted(draft: Draft, added: OwedEntry): void {
  const job = draftedJob(draft);
  // A failure that any later success would clear gives way, since this occurrence needs a run of its own.
  const lasting = listedAsOwed(job).filter((entry) => added.through ?? !entry.untilNextSuccess);
  const listedTimes = partsIn(job, lasting, periodOf(added)).flatMap((entry) => timesOf(job, entry));
  const parts = listedTimes.reduce((left, time) => partsOutside(job, left, only(time)), [added]);
  for (const part of parts) owe(draft, part);
}

/** The entry as owed only because a job above lacks its day. */
export function blockedBy(entry: OwedEntry, { awaits, atFault }: Pick<Lack, "awaits" | "atFault">): OwedEntry {
  return { ...entry, reason: "Blocked", awaits, atFault };
}

/** Lists these parts of what is owed anew, each with the reason that it now has. */
export function relist(draft: Draft, parts: OwedEntry[]): void {
  for (const part of parts) replaceOwed(draft, part, part);
}

/** Lists an entry in place of a part of what is owed, which may have another time. */
export function replaceOwed(draft: Draft, part: OwedEntry, added: OwedEntry): void {
  const job = draftedJob(draft);
  store(draft, withoutParts(job, listedAsOwed(job), [part]));
  owe(draft, added);
}

/** Lists an entry, in place of whatever was listed for its first occurrence. */
function owe(draft: Draft, added: OwedEntry): void {
  store(draft, withEntry(draft, listedAsOwed(draftedJob(draft)), added));
}

// What stops being owed.

/** A run has succeeded, or its handler has declined it. */
function settleDone(draft: Draft, run: Run): void {
  const job = draftedJob(draft);
  const listed = listedAsOwed(job);
  const left = partsOutside(job, listed, only(firstOf(run))).flatMap((entry) => {
    const cleared = run.status === "Succeeded" ? periodClearedBy(draft, run, entry) : undefined;
    return cleared ? partsOutside(job, [entry], cleared) : entry;
  });
  if (listed.length > 0) store(draft, left);
  rememberDone(draft, run);
  markRepaired(draft, run, { before: listed, after: left });
}

/** The period in which a success clears the entry's occurrences, although it did not run for them. */
function periodClearedBy(situation: Situation, success: Run, entry: OwedEntry): TimeRange | undefined {
  const { status } = situation;
  if (!entry.untilNextSuccess)
    return isManualTime(entry.scheduledAt) && isDeepStrictEqual(entry.args, success.args)
      ? only(firstOf(entry))
      : undefined;

  // A failure that an open series may yet replay is kept, even if a later run succeeds meanwhile.
  const awaitsReplay = openRequests(status).some(
    (each) => isSeries(each) && firstOf(entry) <= Date.parse(each.through),
  );
  if (awaitsReplay) return undefined;
  const to = firstOf(success);
  if (!isManualTime(success.scheduledAt) || !hasComingOccurrence(situation)) return { from: -Infinity, to };

  // A triggered run does today's work, so it stands in only for a failure of the same date.
  const job = draftedJob(situation);
  const { date, timezone } = dayAt(job, to);
  if (!entry.through) return entry.date === date ? { from: -Infinity, to } : undefined;
  return { from: parseInstant(date, timezone, cadenceOfRange(job, entry)), to };
}

function hasComingOccurrence({ job, status, settings }: Situation): boolean {
  const table = status.cursor && timetableOf(job, status.cursor, 0);
  return settings.after !== undefined || (table !== undefined && table.nextIncluded(table.next - 1) < Infinity);
}

/** Removes these occurrences, which must be parts of what is listed, and lowers the counts of older ones by `unlisted`. */
export function dismiss(draft: Draft, parts: OwedEntry[], { unlisted, by }: { unlisted: number; by: string }): void {
  const { status } = draft;
  const job = draftedJob(draft);
  store(draft, withoutParts(job, listedAsOwed(job), parts));
  markDismissed(draft, parts, by);
  rememberDismissed(draft, parts);

  const { olderUnrepaired = 0, olderOwed = 0 } = status;
  const failures = Math.min(unlisted, olderUnrepaired);
  status.olderUnrepaired = olderUnrepaired - failures || undefined;
  status.olderOwed = Math.max(0, olderOwed - (unlisted - failures)) || undefined;
}

/** Drops the occurrences that a fast clock listed before their time. They will fall due again. */
export function forgetFutureOccurrences(draft: Draft): void {
  const job = draftedJob(draft);
  store(draft, partsOutside(job, listedAsOwed(job), { from: draft.facts.now + 1, to: Infinity }));
}

// How it is stored.

/** Version 0.3.0 stored no day with a failure. This adds it, before an edit changes what that day would be. */
export function storeDays(draft: Draft): void {
  store(draft, listedAsOwed(draftedJob(draft)));
}

function store({ status }: Draft, entries: OwedEntry[]): void {
  const dropped = new Set(entries.filter((entry) => entry.untilNextSuccess).slice(0, -MAX_UNTIL_NEXT_SUCCESS));
  const failures = entries.filter((entry) => isFailure(entry) && !dropped.has(entry));
  const others = entries.filter((entry) => !isFailure(entry));
  status.unrepaired = failures.length > 0 ? failures : undefined;
  status.owed = others.length > 0 ? others : undefined;
}

type Lists = Pick<ScheduledJobStatus, "unrepaired" | "owed" | "olderUnrepaired" | "olderOwed">;

/** To make room in status: drops the error and the checkpoint of the oldest entry that has one. */
export function dropOldestDetails(status: Lists): Lists | undefined {
  for (const list of ["owed", "unrepaired"] as const) {
    const entries = status[list] ?? [];
    const index = entries.findIndex(({ error, checkpoint }) => error ?? checkpoint);
    if (index >= 0) return { [list]: entries.with(index, withoutDetails(entries[index]!)) };
  }
  return undefined;
}

export function withoutDetails(entry: Owed): Owed {
  return { ...entry, error: undefined, checkpoint: undefined };
}

/** To make room in status: turns the oldest entry into a count. The newest of each list stays. */
export function countOldest({
  unrepaired = [],
  owed = [],
  olderUnrepaired = 0,
  olderOwed = 0,
}: Lists): Lists | undefined {
  const [oldest] = [unrepaired, owed].flatMap((list) => (list.length > 1 ? list[0]! : [])).sort(oldestFirst);
  if (!oldest) return undefined;
  if (oldest === owed[0]) return { owed: owed.slice(1), olderOwed: olderOwed + countOf([oldest]) };
  // No success could clear the count, so a failure that any success would clear is not counted.
  const counted = oldest.untilNextSuccess ? 0 : countOf([oldest]);
  return { unrepaired: unrepaired.slice(1), olderUnrepaired: olderUnrepaired + counted || undefined };
}
