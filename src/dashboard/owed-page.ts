// What a job owes, one occurrence at a time, so that each can be opened, run and dismissed.
import { cadenceOfRange, countOf, firstOf, lastOf, only, partIn, partsIn, type OwedEntry } from "../api/owed-entry.js";
import { WHAT_HAPPENED } from "../api/owed-words.js";
import { countUnlisted, findOwed, isFailure, owedBy } from "../api/owed.js";
import { notBeingReplayed } from "../api/replays.js";
import type { ScheduledJob } from "../api/scheduled-job.js";
import { parseTime } from "../lib/parse-time.js";
import type { OwedOccurrence, OwedPage } from "./views.js";

const PAGE_SIZE = 5;

/** The newest occurrences that are earlier than the query's `before`. */
export function owedPage(job: ScheduledJob, query: URLSearchParams, now: number): OwedPage {
  const all = owedBy(job, now);
  const before = parseTime(query.get("before")) ?? Infinity;
  const left = partsIn(job, all, { from: -Infinity, to: before - 1 });
  const newest = left
    .toSorted((a, b) => lastOf(a) - lastOf(b))
    .slice(-PAGE_SIZE)
    .flatMap((entry) => lastOccurrencesOf(job, entry))
    .sort((a, b) => firstOf(b) - firstOf(a))
    .slice(0, PAGE_SIZE);
  return {
    occurrences: newest.map((entry) => toOccurrence(job, entry)),
    hasOlder: countOf(left) > newest.length,
    unlisted: countUnlisted(job),
    isAllFailures: all.every(isFailure) && !job.status.olderOwed,
    awaitingReplay: countOf(notBeingReplayed(job, all)),
  };
}

/** The occurrence that a run's id stands for, if it is owed. */
export function owedOccurrenceOf(job: ScheduledJob, runId: string): OwedOccurrence | undefined {
  const entry = findOwed(job, runId);
  return entry && toOccurrence(job, entry);
}

/** A range may have a year of minutes, so this walks back from its end. */
function lastOccurrencesOf(job: ScheduledJob, entry: OwedEntry): OwedEntry[] {
  const cadence = cadenceOfRange(job, entry);
  if (!cadence) return [entry];
  const found: OwedEntry[] = [];
  let time: number | undefined = lastOf(entry);
  while (time !== undefined && found.length < PAGE_SIZE) {
    found.push(partIn(job, entry, only(time))!);
    time = cadence.span(firstOf(entry) - 1, time - 1)?.last;
  }
  return found;
}

function toOccurrence(job: ScheduledJob, entry: OwedEntry): OwedOccurrence {
  const { runId, scheduledAt, date, reason, error, args, awaits, atFault } = entry;
  return {
    scheduledAt,
    date,
    reason,
    whatHappened: WHAT_HAPPENED[reason],
    error,
    args,
    // Status has no record of a suspension until it ends.
    runId: findOwed(job, runId) && runId,
    atFault: awaits && atFault,
    isBeingReplayed: notBeingReplayed(job, [entry]).length === 0,
  };
}
