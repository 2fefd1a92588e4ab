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

export const HANDOVER_SETTLES_MS = 6 * SECOND;

export function handoverProblem({ cronJob, specCheck }: Facts): Problem | undefined {
  return specCheck === "ready" && cronJob?.validationError
    ? { reason: "CronJobNotHandedOver", message: cronJob.validationError }
    : undefined;
}

/** The CronJob's controller may have been about to start a Job when it was suspended, and that Job must show first. */
export function handoverSettlesAt({ status, facts }: Situation): number {
  if (!facts.cronJob) return -Infinity;
  const ready = findCondition(status, "Ready");
  return (ready?.status === "True" ? Date.parse(ready.lastTransitionTime) : facts.now) + HANDOVER_SETTLES_MS;
}

/** Occurrences up to the last that the job's CronJob started are that one's own, and an interval goes on from it. */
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

/** A CronJob's Pod waits for ever. So under `follow`, one that cannot start is given up only for another that may. */
export function givesUpPodAt(situation: Situation): number {
  const { status, settings, facts } = situation;
  if (!settings.followed || status.attempt?.template !== settings.followed.template || status.inbox) return -Infinity;
  if (settings.after) return facts.upstream?.first?.status.nextRunAt ? Infinity : -Infinity;
  return nextDueAt(situation) ?? -Infinity;
}

/** What the CronJob's status would say, had it made these runs itself. */
export function cronJobTimesOf({ lastRun, lastSuccess }: ScheduledJobStatus): CronJobTimes {
  // A run that was refused its Job may be the CronJob's to make.
  const isOccurrence = lastRun?.trigger === "Schedule" && !lastRun.follows && lastRun.image !== undefined;
  const succeededAt = lastRun?.status === "Succeeded" ? lastRun.finishedAt : lastSuccess?.finishedAt;
  return {
    lastScheduleTime: isOccurrence ? lastRun.scheduledAt : undefined,
    lastSuccessfulTime: succeededAt && formatInstant(Math.floor(Date.parse(succeededAt) / SECOND) * SECOND),
  };
}

/** Those of the times that are later than what the CronJob shows, if any is. */
export function laterTimes(times: CronJobTimes, shown: CronJobTimes = {}): CronJobTimes | undefined {
  const later = (Object.entries(times) as [keyof CronJobTimes, string | undefined][]).filter(
    ([field, time = ""]) => Date.parse(time) > (Date.parse(shown[field] ?? "") || 0),
  );
  return later.length > 0 ? Object.fromEntries(later) : undefined;
}

/** What the owner of the CronJob would want to know of a job that is ready. */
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
