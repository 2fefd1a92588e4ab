import { hasEnded, runsOf, type ScheduledJob } from "../api/scheduled-job.js";
import { readSettings } from "../api/settings.js";
import { timetableOf, type Timetable } from "../api/timetable.js";
import { DAY, HOUR, MINUTE } from "../schedule/duration.js";
import type { Timeline } from "./views.js";
import { parseTime } from "../lib/parse-time.js";

export const REACHES = [MINUTE, 15 * MINUTE, 3 * HOUR, DAY, 7 * DAY];
/** How many marks fit between now and the end of a timeline. */
const RESOLUTION = 40;

export function timelineOf(job: ScheduledJob, now: number, reach: number): Timeline {
  const past = runsOf(job.status)
    .map((run) => {
      const from = Date.parse(run.startedAt ?? run.scheduledAt);
      const to = hasEnded(run) ? Date.parse(run.through ?? run.finishedAt ?? run.scheduledAt) : now;
      return { id: run.id, status: run.status, from, to, count: run.count };
    })
    .filter(({ to }) => to >= now - reach);

  const successes = job.status.history?.filter(({ status }) => status === "Succeeded") ?? [];
  const oldest = successes.at(-1) ?? job.status.lastRun;
  const hasForgotten = oldest && job.status.lastSuccess && successes.length >= readSettings(job).historyLimit.succeeded;
  const keptFrom = hasForgotten ? Date.parse(oldest.startedAt ?? oldest.scheduledAt) : undefined;
  return { past, keptFrom, ...comingRuns(job, now, reach) };
}

function comingRuns(job: ScheduledJob, now: number, reach: number): Omit<Timeline, "past"> {
  const table = job.status.nextRunAt && !job.spec.suspend && timetable(job);
  if (!table) return { coming: [], dense: false };
  const coming: number[] = [];
  let dense = false;
  // Nothing else starts while a run waits to go again.
  const freeAt = Math.max(now, parseTime(job.status.lastRun?.nextAttemptAt) ?? now);
  if (freeAt > now && freeAt <= now + reach) coming.push(freeAt);
  // An occurrence whose time has passed may still be waiting out its jitter.
  let time = table.nextIncluded(table.dueAt(table.next) > freeAt ? table.next - 1 : freeAt);
  while (time <= now + reach) {
    coming.push(table.dueAt(time));
    const following = table.nextIncluded(time + Math.floor(reach / RESOLUTION));
    dense ||= following !== table.nextIncluded(time);
    time = following;
  }
  return { coming, dense };
}

/** The shortest reach at which the typical job shows a run to each side. */
export function fittingReach(jobs: ScheduledJob[]): number {
  const periods = jobs
    .map(timetable)
    .flatMap((table) => (table && table.next < Infinity ? [table.cadence.next(table.next) - table.next] : []))
    .sort((a, b) => a - b);
  const typical = periods[Math.floor(periods.length / 2)] ?? DAY;
  return REACHES.find((reach) => reach >= typical) ?? 7 * DAY;
}

function timetable(job: ScheduledJob): Timetable | undefined {
  return job.status.cursor && timetableOf(job, job.status.cursor, readSettings(job).jitterMs);
}
