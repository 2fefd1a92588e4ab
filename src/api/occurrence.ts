// What identifies an occurrence besides its time: the id of its run, and the day that it is for.
import { parseTime } from "../lib/parse-time.js";
import { SECOND } from "../schedule/duration.js";
import { dateInZone, formatInstant, shiftedDate } from "../schedule/instant.js";
import { isZone, zonePeriods } from "../schedule/zone.js";
import type { Run, ScheduledJob } from "./scheduled-job.js";
import { storedCadence, timingOf, type StoredTiming } from "./timing.js";

const TIME_IN_RUN_ID = /-(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)(-[a-z-]+\d+)?$/;

/** What a handler gets as `context.date` and `context.timezone`. */
export type Day = Record<"date" | "timezone", string>;

/** The id of a scheduled run, such as `billing-20270105t070000`. A requested run's id adds a suffix. */
export function occurrenceId(job: ScheduledJob, scheduledAt: number): string {
  return `${job.metadata.name}-${formatInstant(scheduledAt).slice(0, 19).replace(/[-:]/g, "").toLowerCase()}`;
}

/** The scheduled time that a run's id spells, whether or not the id has a request's suffix. */
export function timeInRunId(runId: string): number | undefined {
  const [, year, month, day, hour, minute, second] = TIME_IN_RUN_ID.exec(runId) ?? [];
  return year ? parseTime(`${year}-${month}-${day}T${hour}:${minute}:${second}Z`) : undefined;
}

/** Whether this is the time of a manually triggered run. Unlike an occurrence, such a time is never a whole second. */
export function isManualTime(scheduledAt: string): boolean {
  return Date.parse(scheduledAt) % SECOND !== 0;
}

/** The day that a time has under a timing, which by default is the job's present one. */
export function dayAt(job: ScheduledJob, time: number, timing: StoredTiming = job.status.cursor ?? {}): Day {
  const { timezone = "UTC" } = timing;
  // A zone that another Node version stored may be unknown to this one, and that must not leave the job stuck.
  if (!isZone(timezone)) return { date: dateInZone(time, "UTC"), timezone };
  return { date: dateBeforeShift(job, time, timing) ?? dateInZone(time, timezone), timezone };
}

/** The day of a run. A run stores its day only in a chain, or where the job's present timing would give another. */
export function dayOf(job: ScheduledJob, run: Pick<Run, "scheduledAt" | "date" | "timezone">): Day {
  const { scheduledAt, date, timezone } = run;
  return date && timezone ? { date, timezone } : dayAt(job, Date.parse(scheduledAt));
}

/** The day that the schedule meant, if daylight saving has moved the occurrence past midnight. */
export function dateBeforeShift(job: ScheduledJob, time: number, timing: StoredTiming): string | undefined {
  const { timezone = "UTC", anchor } = timing;
  if (zonePeriods(timezone)(time).formerOffset === undefined) return undefined;
  const cadence = storedCadence(job, { ...timingOf(timing), anchor }, formatInstant(time));
  return cadence && shiftedDate(time, timezone, cadence);
}
