// The rules for a job that runs in place of a CronJob.
import { findCondition, type ScheduledJobStatus } from "../../api/scheduled-job.js";
import { readSettings, type Problem } from "../../api/settings.js";
import { displayTiming } from "../../api/timing.js";
import { SECOND } from "../../schedule/duration.js";
import { formatInstant } from "../../schedule/instant.js";
import { cursorTimetable, moveCursor, recordNotRun } from "../cursor.js";
import type { Draft, Situation } from "../draft.js";
import type { CronJobTimes, Facts } from "../facts.js";
import { nextDueAt } from "../schedule.js";
import { hasCome } from "../wake.js";

export const HANDOVER_SETTLES_MS = 6 * SECOND;

export function handoverProblem({ cronJob, specCheck }: Facts): Problem | undefined {
  return specCheck === "ready" && cronJob?.validationError
    ? { reason: "CronJobNotHandedOver", message: cronJob.validationError }
    : undefined;
}

/**
 * Whether the job became ready too recently to start a run. The CronJob controller may have been about to create a
 * Job when the CronJob was suspended, and that Job needs time to show on the watch.
 */
export function isHandoverSettling(situation: Situation): boolean {
  const { status, facts } = situation;
  if (!facts.cronJob) return false;
  const ready = findCondition(status, "Ready");
  const readySince = ready?.status === "True" ? Date.parse(ready.lastTransitionTime) : facts.now;
  return !hasCome(situation, readySince + HANDOVER_SETTLES_MS);
}

/** Skips the occurrences up to the last one that the CronJob itself started. An interval then counts from that one. */
export function skipCronJobRuns(draft: Draft): void {
  const { job, status, facts } = draft;
  const through = facts.cronJob?.through;
  if (through === undefined || !status.cursor || status.cursor.paused) return;
  const isAhead = through > Date.parse(status.cursor.through);
  if (!status.cursor.intervalSeconds) {
    const table = isAhead ? cursorTimetable(draft) : undefined;
    return recordNotRun(draft, table?.cadence.span(Date.parse(status.cursor.through), through), "CronJob");
  }
  if (isAhead) moveCursor(draft, through);
  else if (status.cursor.lastOccurrence === job.metadata.creationTimestamp) {
    status.cursor = { ...status.cursor, lastOccurrence: formatInstant(through) };
  }
}

/**
 * The earliest time to give up on a Pod that cannot start. A CronJob would wait for ever, so under `job.follow` the Pod
 * is given up only when another run or an edited template can take its place.
 */
export function givesUpPodAt(situation: Situation): number {
  const { status, settings, facts } = situation;
  if (!settings.followed || status.attempt?.template !== settings.followed.template || status.inbox) return -Infinity;
  if (settings.after) return facts.upstream?.first?.status.nextRunAt ? Infinity : -Infinity;
  return nextDueAt(situation) ?? -Infinity;
}

/** What the CronJob's status would say, had it made these runs itself. */
export function cronJobTimesOf({ lastRun, lastSuccess }: ScheduledJobStatus): CronJobTimes {
  // `image` is set once the run has a Job. An occurrence that never got one is left for a resumed CronJob to run.
  const isOccurrence = lastRun?.trigger === "Schedule" && !lastRun.follows && lastRun.image !== undefined;
  const succeededAt = lastRun?.status === "Succeeded" ? lastRun.finishedAt : lastSuccess?.finishedAt;
  return {
    lastScheduleTime: isOccurrence ? lastRun.scheduledAt : undefined,
    lastSuccessfulTime: succeededAt && formatInstant(Math.floor(Date.parse(succeededAt) / SECOND) * SECOND),
  };
}

/** The times that are later than those in the CronJob's status. Undefined if none is. */
export function laterTimes(times: CronJobTimes, shown: CronJobTimes = {}): CronJobTimes | undefined {
  const later = (Object.entries(times) as [keyof CronJobTimes, string | undefined][]).filter(
    ([field, time]) => time !== undefined && Date.parse(time) > (shown[field] ? Date.parse(shown[field]) : 0),
  );
  return later.length > 0 ? Object.fromEntries(later) : undefined;
}

/** Warnings about the CronJob, to add to the message of the Ready condition. */
export function cronJobRemarks({ job, settings, facts }: Situation): string[] {
  const { followed, refusal } = facts.cronJob ?? {};
  const remarks = refusal ? [`The CronJob's status cannot be kept, so a resume may repeat a run: ${refusal}`] : [];
  if (!followed || job.spec.job?.follow || settings.after) return remarks;
  const { cron, interval, manual, timezone } = followed;
  const theirs = displayTiming(readSettings({ spec: { cron, interval, manual } }));
  if (theirs === displayTiming(settings) && (!cron || !timezone || timezone === settings.timing.timezone))
    return remarks;
  const zone = cron && timezone ? ` in ${timezone}` : "";
  return [...remarks, `The CronJob has the schedule "${theirs}"${zone}, which this job ignores without job.follow.`];
}
