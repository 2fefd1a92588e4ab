// A timing is the fields that determine a job's occurrences. A change to any of them is an edit of the schedule.
import { dayCadence, intervalCadence, onceCadence, within, type Cadence } from "../schedule/cadence.js";
import { cronCadence } from "../schedule/cron.js";
import { DAY, formatDuration, SECOND } from "../schedule/duration.js";
import { ScheduleError } from "../schedule/errors.js";
import { nextIncluded, parseExclusions } from "../schedule/exclusions.js";
import { END_OF_TIME } from "../schedule/instant.js";
import { assertZone } from "../schedule/zone.js";
import type { Cursor, ScheduledJob } from "./scheduled-job.js";

const FIELDS = ["cron", "timezone", "intervalSeconds", "at", "startAt"] as const;

export type Timing = Pick<Cursor, (typeof FIELDS)[number]>;

/** A timing in status. `anchor` is the time from which an interval with a zone counts, if not the job's creation. */
export type StoredTiming = Timing & { anchor?: string };

/**
 * Picks the timing's fields. Absent ones are set to undefined, so that spreading the result replaces a whole timing.
 */
export function timingOf({ cron, timezone, intervalSeconds, at, startAt }: Timing): Timing {
  return { cron, timezone, intervalSeconds, at, startAt };
}

/** The timing of a chain's first job, in the form that the jobs below it store. */
export function timingOfChain({ metadata, status }: ScheduledJob): StoredTiming {
  return { ...timingOf(status.cursor ?? {}), anchor: metadata.creationTimestamp };
}

export function isSameTiming(a: Timing, b: Timing): boolean {
  return FIELDS.every((field) => a[field] === b[field]);
}

/** Undefined for a timing with no occurrences. `anchor` is any one occurrence of an interval that has no start. */
export function cadenceOf(timing: Timing & { endAt?: string }, anchor: number): Cadence | undefined {
  const { cron, timezone, intervalSeconds, at, startAt, endAt } = timing;
  const [from, to = END_OF_TIME] = [startAt, endAt].map((time) => (time ? Date.parse(time) : undefined));
  if (at) return onceCadence(Date.parse(at));
  if (cron !== undefined) return within(cronCadence(cron, timezone ?? "UTC"), { from, to });
  if (!intervalSeconds) return undefined;
  const intervalMs = intervalSeconds * SECOND;
  if (!timezone) return within(intervalCadence(intervalMs, from ?? anchor), { from, to });
  assertZone(timezone);
  return within(dayCadence(Math.ceil(intervalMs / DAY), from ?? anchor, timezone), { from, to });
}

/** When a job that is created at `now` would run next, up to `count` times. */
export function comingTimes(timing: Timing & Pick<Cursor, "endAt" | "except">, now: number, count: number): number[] {
  const cadence = cadenceOf(timing, now);
  const exclusions = parseExclusions(timing.except, timing.timezone, cadence);
  const times: number[] = [];
  while (cadence && times.length < count) {
    const next = nextIncluded(cadence, exclusions, times.at(-1) ?? now);
    if (next === Infinity) break;
    times.push(next);
  }
  return times;
}

export function displayTiming({
  timing,
  isManual,
  after,
}: {
  timing: Timing;
  isManual: boolean;
  after?: string;
}): string | undefined {
  const { cron, intervalSeconds, at } = timing;
  if (isManual) return "manual";
  if (after) return `after ${after}`;
  if (at) return `at ${at}`;
  return cron ?? (intervalSeconds ? `every ${formatDuration(intervalSeconds * SECOND)}` : undefined);
}

/**
 * A one-off's time, or an interval's `startAt`. Such a time still runs if it was up to a minute past when it was set.
 */
export function namedStart({ at, startAt, intervalSeconds }: Timing): number | undefined {
  const time = at ?? (intervalSeconds ? startAt : undefined);
  return time === undefined ? undefined : Date.parse(time);
}

/**
 * The cadence of a timing in status. A plain interval counts from `occurrence`. An interval with a zone counts from the
 * job's creation, because one occurrence that daylight saving shifted would otherwise shift all later ones.
 */
export function storedCadence(
  job: ScheduledJob,
  timing: StoredTiming & { endAt?: string },
  occurrence: string,
): Cadence | undefined {
  return unlessUnknown(() =>
    cadenceOf(timing, Date.parse(timing.timezone ? (timing.anchor ?? job.metadata.creationTimestamp) : occurrence)),
  );
}

/**
 * Undefined if `read` throws a ScheduleError. A zone that one Node version wrote into status may be unknown to another,
 * and that must not leave the job stuck.
 */
export function unlessUnknown<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (error instanceof ScheduleError) return undefined;
    throw error;
  }
}
