// Reads the `from` and `to` that people give to a backfill, a catch-up or a dismissal. Both ends are included, so a bare
// date as `to` takes in that whole day.
import { cadenceOfRange, partIn, type OwedEntry } from "../api/owed-entry.js";
import { owedBy } from "../api/owed.js";
import type { RequestOf } from "../api/request.js";
import type { ScheduledJob } from "../api/scheduled-job.js";
import { cursorCadence } from "../api/timetable.js";
import type { Cadence, TimeRange } from "../schedule/cadence.js";
import { SECOND } from "../schedule/duration.js";
import { quote } from "../schedule/errors.js";
import { formatInstant, parseEnd, parseInstant, toTime } from "../schedule/instant.js";
import type { Period } from "./client.js";

/**
 * Text with no offset is read in the zone of `job`. The schedule of `job` says where a date begins.
 * A follower has no zone or schedule of its own: to backfill a follower, pass the first job of its chain as `job`.
 */
export function backfillRequest(job: ScheduledJob, period: Required<Period>): RequestOf<"Backfill"> {
  const { from, to } = readPeriod(period, job.status.timezone ?? "UTC", cursorCadence(job));
  return { action: "Backfill", from: formatInstant(from), to: formatInstant(to) };
}

/** What the job owes in the period. Each entry is matched in its own zone, so a date means the `date` that it shows. */
export function owedInPeriod(job: ScheduledJob, now: number, period: Period): OwedEntry[] {
  const owed = owedBy(job, now);
  if (period.from === undefined && period.to === undefined) return owed;
  // A mistyped period is an error even where nothing is owed.
  readPeriod(period, job.status.timezone ?? "UTC");
  return owed.flatMap((entry) => {
    if (!entry.through) return hasSingle(period, entry) ? entry : [];
    return partIn(job, entry, readPeriod(period, entry.timezone ?? "UTC", cadenceOfRange(job, entry))) ?? [];
  });
}

/** A bare date is compared with the entry's own, since daylight saving may have moved its time past midnight. */
function hasSingle(period: Period, { scheduledAt, date, timezone = "UTC" }: OwedEntry): boolean {
  const { from, to } = readPeriod(period, timezone);
  const time = Date.parse(scheduledAt);
  const isAfterStart = isDate(period.from) ? period.from <= date : from <= time;
  // The time of a triggered run has milliseconds, which the commands do not show.
  const isBeforeEnd = isDate(period.to) ? date <= period.to : time < to + SECOND;
  return isAfterStart && isBeforeEnd;
}

function isDate(end: Period["from"]): end is string {
  return typeof end === "string" && !end.includes(":");
}

function readPeriod({ from, to }: Period, timezone: string, cadence?: Cadence): TimeRange {
  const first = typeof from === "string" ? parseInstant(from, timezone, cadence) : from && toTime(from);
  const last = typeof to === "string" ? parseEnd(to, timezone, cadence) : to && toTime(to);
  const range = { from: first ?? -Infinity, to: last ?? Infinity };
  if (range.to < range.from) throw new Error(`--from ${quote(from)} is later than --to ${quote(to)}. Swap them.`);
  return range;
}
