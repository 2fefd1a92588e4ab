import type { Cursor, Owed, ScheduledJob } from "../resource/scheduled-job.js";
import { cadenceOf } from "../resource/settings.js";
import { jitterDelay, type Cadence, type Span } from "../time/cadence.js";
import { ScheduleError } from "../time/errors.js";

/** A job's occurrences, with the times at which jitter makes them due. */
export interface Timetable {
  cadence: Cadence;
  /** The first occurrence that has neither started nor been recorded. */
  next: number;
  dueAt(occurrence: number): number;
  /** That one and those after it, as far as they are due by `time`. */
  dueBy(time: number): Span | undefined;
}

export function timetableOf(job: ScheduledJob, cursor: Cursor, jitterMs: number): Timetable | undefined {
  const cadence = storedCadence(cursor, Date.parse(cursor.lastOccurrence));
  return cadence && timetable(job, cadence, { after: Date.parse(cursor.through), last: Infinity }, jitterMs);
}

export function backlogTimetable(job: ScheduledJob, owed: Owed, jitterMs: number): Timetable | undefined {
  const next = Date.parse(owed.next);
  const cadence = storedCadence(owed, next);
  return cadence && timetable(job, cadence, { after: next - 1, last: Date.parse(owed.last) }, jitterMs);
}

function timetable(
  { metadata }: ScheduledJob,
  cadence: Cadence,
  { after, last }: { after: number; last: number },
  jitterMs: number,
): Timetable {
  const next = cadence.next(after);
  const dueAt = (occurrence: number): number =>
    occurrence + jitterDelay(`${metadata.namespace}/${metadata.name}`, occurrence, jitterMs, cadence);
  return {
    cadence,
    next,
    dueAt,
    dueBy(time) {
      if (time < next) return undefined;
      const span = cadence.span(after, Math.min(time, last));
      // Jitter never reaches the next occurrence, so only the last one can still be waiting.
      return span && dueAt(span.last) > time ? cadence.span(after, span.last - 1) : span;
    },
  };
}

/** A zone that one Node version wrote into status may be unknown to another, which must not wedge the job. */
export const storedCadence: typeof cadenceOf = (timing, anchor) => {
  try {
    return cadenceOf(timing, anchor);
  } catch (error) {
    if (error instanceof ScheduleError) return undefined;
    throw error;
  }
};
