// One entry of what a job owes: a single occurrence, or a range of consecutive ones. A range stores the timing that made
// its occurrences, so it can be counted, cut and joined whatever the job's schedule has become since.
import { upcoming, type Cadence, type Span, type TimeRange } from "../schedule/cadence.js";
import { periodOfDate } from "../schedule/exclusions.js";
import { formatInstant } from "../schedule/instant.js";
import { dayAt, isManualTime, occurrenceId, type Day } from "./occurrence.js";
import { runsOf, type Owed, type OwedReason, type ScheduledJob } from "./scheduled-job.js";
import { isSameTiming, storedCadence, timingOf, type StoredTiming } from "./timing.js";

/** An entry as `owedBy` gives it. Version 0.3.0 stored neither of these fields. */
export type OwedEntry = Owed & { reason: OwedReason; date: string };

type Times = Pick<Owed, "scheduledAt" | "through">;

export function firstOf({ scheduledAt }: Times): number {
  return Date.parse(scheduledAt);
}

export function lastOf({ scheduledAt, through = scheduledAt }: Times): number {
  return Date.parse(through);
}

export function periodOf(entry: Times): TimeRange {
  return { from: firstOf(entry), to: lastOf(entry) };
}

/** The period that holds just this time. */
export function only(time: number): TimeRange {
  return { from: time, to: time };
}

export function overlaps(entry: Times, { from, to }: TimeRange): boolean {
  return firstOf(entry) <= to && from <= lastOf(entry);
}

export function oldestFirst(a: Times, b: Times): number {
  return firstOf(a) - firstOf(b);
}

/** How many occurrences these are. */
export function countOf(entries: Pick<Owed, "count">[]): number {
  return entries.reduce((sum, { count = 1 }) => sum + count, 0);
}

export function cadenceOfRange(job: ScheduledJob, entry: Owed): Cadence | undefined {
  return entry.through ? storedCadence(job, entry, entry.scheduledAt) : undefined;
}

/** The day of one of the entry's occurrences. */
export function dayIn(job: ScheduledJob, entry: OwedEntry, time: number): Day {
  const { date, timezone = "UTC" } = entry;
  return time === firstOf(entry) ? { date, timezone } : dayAt(job, time, entry);
}

/** The date of the entry's last occurrence. */
export function lastDateOf(job: ScheduledJob, entry: OwedEntry): string {
  return dayIn(job, entry, lastOf(entry)).date;
}

/** An entry for consecutive occurrences of a timing. */
export function entryOfSpan(job: ScheduledJob, span: Span, timing: StoredTiming, reason: OwedReason): OwedEntry {
  const { first, last, count } = span;
  const single = {
    runId: occurrenceId(job, first),
    scheduledAt: formatInstant(first),
    reason,
    ...dayAt(job, first, timing),
  };
  return count === 1 ? single : { ...single, through: formatInstant(last), count, ...timingOfRange(job, timing) };
}

/** An interval of days counts from the job's creation. A restore changes that time, so a range keeps it as `anchor`. */
function timingOfRange(job: ScheduledJob, timing: StoredTiming): StoredTiming {
  const countsFromCreation = timing.intervalSeconds && timing.timezone && !timing.startAt;
  const anchor = countsFromCreation ? (timing.anchor ?? job.metadata.creationTimestamp) : undefined;
  return { ...timingOf(timing), anchor };
}

/** An entry for the occurrences of a timing in a period. Undefined if it has none there. */
export function entryOfPeriod(
  job: ScheduledJob,
  { from, to }: TimeRange,
  timing: StoredTiming,
  reason: OwedReason,
): OwedEntry | undefined {
  const span = storedCadence(job, timing, formatInstant(from))?.span(from - 1, to);
  return span && entryOfSpan(job, span, timing, reason);
}

/** The entry's occurrences in a period, as an entry. Undefined if it has none there. */
export function partIn(job: ScheduledJob, entry: OwedEntry, period: TimeRange): OwedEntry | undefined {
  if (!overlaps(entry, period)) return undefined;
  const [first, last] = [firstOf(entry), lastOf(entry)];
  if (period.from <= first && last <= period.to) return entry;
  const span = cadenceOfRange(job, entry)?.span(Math.max(period.from, first) - 1, Math.min(period.to, last));
  if (!span) return undefined;
  const part = entryOfSpan(job, span, entry, entry.reason);
  return {
    ...part,
    runId: span.first === first ? entry.runId : part.runId,
    // A range keeps only the error of its last occurrence.
    error: span.last === last ? entry.error : errorInHistory(job, span.last),
    untilNextSuccess: entry.untilNextSuccess,
    awaits: entry.awaits,
    atFault: entry.atFault,
  };
}

/** The entry's occurrences on a date, if they are of another schedule than `present`. */
export function partOfOtherSchedule(
  job: ScheduledJob,
  entry: OwedEntry,
  date: string,
  present: Cadence,
): OwedEntry | undefined {
  const single = entry.date === date && !isManualTime(entry.scheduledAt) ? entry : undefined;
  const part = entry.through
    ? partIn(job, entry, periodOfDate(date, entry.timezone, cadenceOfRange(job, entry)))
    : single;
  return part && present.next(firstOf(part) - 1) !== firstOf(part) ? part : undefined;
}

function errorInHistory({ status }: ScheduledJob, time: number): string | undefined {
  return runsOf(status).find((run) => run.status === "Failed" && firstOf(run) === time)?.error;
}

/** The occurrences of these entries in a period. */
export function partsIn(job: ScheduledJob, entries: OwedEntry[], period: TimeRange): OwedEntry[] {
  return entries.flatMap((entry) => partIn(job, entry, period) ?? []);
}

/** What is left of these entries without their occurrences in a period. */
export function partsOutside(job: ScheduledJob, entries: OwedEntry[], period: TimeRange): OwedEntry[] {
  const before = { from: -Infinity, to: period.from - 1 };
  const after = { from: period.to + 1, to: Infinity };
  return entries.flatMap((entry) =>
    partIn(job, entry, period) ? [before, after].flatMap((side) => partIn(job, entry, side) ?? []) : entry,
  );
}

/**
 * The parts of today's entries that lie in the periods which somebody saw as owed. An entry counts only if it has a
 * period's first or last time. That spares a triggered run, or another schedule's occurrence, in the midst of the period.
 */
export function partsSeenIn(job: ScheduledJob, entries: OwedEntry[], periods: TimeRange[]): OwedEntry[] {
  return entries.flatMap((entry) =>
    periodsWithAnEndIn(job, entry, periods).flatMap((each) => partIn(job, entry, each) ?? []),
  );
}

/** What is left of these entries without some of their parts. */
export function withoutParts(job: ScheduledJob, entries: OwedEntry[], parts: OwedEntry[]): OwedEntry[] {
  const periods = parts.map(periodOf);
  return entries.flatMap((entry) =>
    periodsWithAnEndIn(job, entry, periods).reduce((left, period) => partsOutside(job, left, period), [entry]),
  );
}

/** The periods that begin or end with an occurrence of the entry. */
function periodsWithAnEndIn(job: ScheduledJob, entry: OwedEntry, periods: TimeRange[]): TimeRange[] {
  const [first, last] = [firstOf(entry), lastOf(entry)];
  const has = (time: number): boolean => first <= time && time <= last && partIn(job, entry, only(time)) !== undefined;
  return periods.filter(({ from, to }) => has(from) || has(to));
}

/** The time of each of the entry's occurrences. */
export function timesOf(job: ScheduledJob, entry: Owed): number[] {
  const cadence = cadenceOfRange(job, entry);
  return cadence ? upcoming(cadence, firstOf(entry) - 1, entry.count ?? 1) : [firstOf(entry)];
}

/**
 * Both entries as one range, if they are alike and `later` begins at the occurrence after `earlier`. A single occurrence
 * stores no timing, so to join two of those the caller gives the `timings` that may have made them.
 */
export function joined(
  job: ScheduledJob,
  [earlier, later]: [OwedEntry, OwedEntry],
  timings: StoredTiming[],
): OwedEntry | undefined {
  const mustStayAlone = (entry: Owed): boolean =>
    entry.checkpoint !== undefined || entry.args !== undefined || isManualTime(entry.scheduledAt);
  const isAlike = (["reason", "untilNextSuccess", "awaits", "atFault"] as const).every(
    (field) => earlier[field] === later[field],
  );
  if (!isAlike || mustStayAlone(earlier) || mustStayAlone(later)) return undefined;

  const ranges = [earlier, later].filter(({ through }) => through);
  const timing = (ranges.length > 0 ? ranges : timings).find(
    (each) => ranges.every((range) => isSameTiming(range, each)) && areConsecutive(job, [earlier, later], each),
  );
  return (
    timing && {
      ...earlier,
      ...timingOfRange(job, timing),
      through: later.through ?? later.scheduledAt,
      count: countOf([earlier, later]),
      error: later.error,
    }
  );
}

function areConsecutive(job: ScheduledJob, [earlier, later]: [Owed, Owed], timing: StoredTiming): boolean {
  if ([earlier, later].some(({ timezone = "UTC" }) => timezone !== (timing.timezone ?? "UTC"))) return false;
  const cadence = storedCadence(job, { ...timingOf(timing), anchor: timing.anchor }, earlier.scheduledAt);
  return cadence?.next(firstOf(earlier) - 1) === firstOf(earlier) && cadence.next(lastOf(earlier)) === firstOf(later);
}
