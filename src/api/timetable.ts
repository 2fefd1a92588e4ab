// Turns a stored cursor or backlog entry into a timetable, which answers the rules' questions about occurrences.
import type { Cursor, BacklogEntry, ScheduledJob } from "./scheduled-job.js";
import { storedCadence, unlessUnknown } from "./timing.js";
import { jitterDelay, within, type Cadence, type Span, type TimeRange } from "../schedule/cadence.js";
import { nextIncluded, parseExclusions, splitSpan } from "../schedule/exclusions.js";
import { END_OF_TIME } from "../schedule/instant.js";

/** A job's occurrences, with the times at which jitter makes them due. */
export interface Timetable {
  cadence: Cadence;
  exclusions: TimeRange[];
  /** The first occurrence that has neither started nor been recorded. Infinity if none is left. */
  next: number;
  dueAt(occurrence: number): number;
  /** The occurrences from `next` on that are due by `time`. */
  dueBy(time: number): Span | undefined;
  /** The first occurrence that is not yet due at `time`. Quick, however many are due. */
  notDueBy(time: number): number;
  /** The first occurrence later than `after` that is not excluded. */
  nextIncluded(after: number): number;
  split(span: Span | undefined): (Span & { isExcluded: boolean })[];
}

export function timetableOf(job: ScheduledJob, cursor: Cursor, jitterMs: number): Timetable | undefined {
  // The cursor may still hold an earlier schedule's `endAt` and exclusions, which do not apply to a one-off.
  const bounds: Partial<Cursor> = cursor.at ? {} : cursor;
  // The end is applied afterwards, so that it does not change the last occurrence's jitter.
  const cadence = storedCadence(job, withoutEnd(cursor), cursor.lastOccurrence);
  const last = bounds.endAt ? Date.parse(bounds.endAt) : undefined;
  return cadence && timetable(job, bounds, { cadence, after: Date.parse(cursor.through), last, jitterMs });
}

/** The job's present exclusions apply to its backlog too. */
export function backlogTimetable(
  job: ScheduledJob,
  cursor: Cursor,
  entry: BacklogEntry,
  jitterMs: number,
): Timetable | undefined {
  const cadence = storedCadence(job, entry, entry.next);
  const [after, last] = [Date.parse(entry.next) - 1, Date.parse(entry.last)];
  return cadence && timetable(job, cursor, { cadence, after, last, jitterMs });
}

function timetable(
  { metadata }: ScheduledJob,
  bounds: Partial<Cursor>,
  { cadence: whole, after, last, jitterMs }: { cadence: Cadence; after: number; last?: number; jitterMs: number },
): Timetable {
  const cadence = within(whole, { to: last });
  const exclusions = exclusionsOf(bounds, whole);
  const next = cadence.next(after);
  const dueAt = (occurrence: number): number =>
    occurrence === Infinity
      ? Infinity
      : Math.min(
          occurrence + jitterDelay(`${metadata.namespace}/${metadata.name}`, occurrence, jitterMs, whole),
          END_OF_TIME,
        );
  return {
    cadence,
    exclusions,
    next,
    dueAt,
    dueBy(time) {
      if (time < next) return undefined;
      const span = cadence.span(after, time);
      // Jitter never reaches the next occurrence, so only the last one can still be waiting.
      return span && dueAt(span.last) > time ? cadence.span(after, span.last - 1) : span;
    },
    notDueBy(time) {
      const waiting = cadence.span(Math.max(after, time - jitterMs), time)?.last;
      return waiting !== undefined && dueAt(waiting) > time ? waiting : cadence.next(Math.max(after, time));
    },
    nextIncluded: (time) => nextIncluded(cadence, exclusions, time),
    split: (span) => splitSpan(cadence, exclusions, span),
  };
}

export function exclusionsOf(
  { except, timezone, closed = [] }: Pick<Cursor, "except" | "timezone" | "closed">,
  cadence: Cadence | undefined,
): TimeRange[] {
  const lifted = closed.map(({ from, to }) => ({ from: Date.parse(from), to: Date.parse(to) }));
  return [...(unlessUnknown(() => parseExclusions(except, timezone, cadence)) ?? []), ...lifted];
}

/** The cadence of the schedule in the cursor, past and future, without its `endAt`. */
export function cursorCadence(job: ScheduledJob): Cadence | undefined {
  const { cursor } = job.status;
  return cursor && storedCadence(job, withoutEnd(cursor), cursor.lastOccurrence);
}

function withoutEnd(cursor: Cursor): Cursor {
  return cursor.endAt === undefined ? cursor : { ...cursor, endAt: undefined };
}
