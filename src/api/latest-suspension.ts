// What `resume --catch-up` runs under `catchUp: Latest`, where a suspension leaves nothing owed.
import { formatInstant } from "../schedule/instant.js";
import { firstOf, lastOf } from "./owed-entry.js";
import { entryAt, listedAsOwed } from "./owed.js";
import { runsOf, type Run, type ScheduledJob } from "./scheduled-job.js";
import { timetableOf } from "./timetable.js";

/** The record of the job's last suspension, unless an occurrence has run or been missed since. */
export function latestSuspension(newestFirst: Run[]): Run | undefined {
  const latest = newestFirst.find(({ trigger, reason }) => trigger === "Schedule" && reason !== "Excluded");
  return latest?.reason === "Suspended" ? latest : undefined;
}

/**
 * The most recent occurrence that fell in a suspension, which is all that `catchUp: Latest` makes up for. Undefined if it
 * has had a run, or a later occurrence has.
 */
export function latestSuspendedOccurrence(job: ScheduledJob, now: number): number | undefined {
  const time = latestInPause(job, now) ?? latestOnRecord(job);
  if (time === undefined) return undefined;
  const hasHadRun =
    runsOf(job.status).some((run) => !run.through && firstOf(run) === time) ||
    job.status.lastSuccess?.scheduledAt === formatInstant(time) ||
    entryAt(job, listedAsOwed(job), time) !== undefined;
  return hasHadRun ? undefined : time;
}

function latestInPause(job: ScheduledJob, now: number): number | undefined {
  const { cursor } = job.status;
  const table = cursor?.paused === "Suspended" ? timetableOf(job, cursor, 0) : undefined;
  return table?.split(table.dueBy(now)).findLast(({ isExcluded }) => !isExcluded)?.last;
}

function latestOnRecord({ status }: ScheduledJob): number | undefined {
  const record = latestSuspension(runsOf(status));
  return record && !record.repairedBy && !record.dismissedBy ? lastOf(record) : undefined;
}
