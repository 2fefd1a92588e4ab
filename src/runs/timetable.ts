import type { Cursor, ScheduledJob } from "../resource/scheduled-job.js";
import { cadenceOf } from "../resource/settings.js";
import { jitterDelay, type Cadence, type Span } from "../time/cadence.js";
import { ScheduleError } from "../time/errors.js";

/** A job's occurrences, with the times at which jitter makes them due. */
export interface Timetable {
  cadence: Cadence;
  /** The first occurrence that the cursor has not passed. */
  next: number;
  dueAt(occurrence: number): number;
  /** The occurrences that the cursor has not passed and that are due by `time`. */
  dueBy(time: number): Span | undefined;
}

export function timetableOf({ metadata }: ScheduledJob, cursor: Cursor, jitterMs: number): Timetable | undefined {
  const cadence = storedCadence(cursor, Date.parse(cursor.lastOccurrence));
  if (!cadence) return undefined;
  const through = Date.parse(cursor.through);
  const next = cadence.next(through);
  const dueAt = (occurrence: number): number =>
    occurrence + jitterDelay(`${metadata.namespace}/${metadata.name}`, occurrence, jitterMs, cadence);
  return {
    cadence,
    next,
    dueAt,
    dueBy(time) {
      if (time < next) return undefined;
      const span = cadence.span(through, time);
      // Jitter never reaches the next occurrence, so only the last one can still be waiting.
      return span && dueAt(span.last) > time ? cadence.span(through, span.last - 1) : span;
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
