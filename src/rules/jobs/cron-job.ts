// The rules for a job that takes its settings from a CronJob, or could. handover.ts says which of the two has the work.
import { readSettings } from "../../api/settings.js";
import { displayTiming } from "../../api/timing.js";
import type { Situation } from "../draft.js";
import { nextDueAt } from "../schedule.js";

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

/** Warnings about the CronJob, to add to the message of the Ready condition. */
export function cronJobRemarks({ job, settings, facts }: Situation): string[] {
  const { followed, refusal } = facts.cronJob ?? {};
  const remarks = refusal
    ? [`The CronJob's status cannot be kept, so it may repeat a run if it takes the work back: ${refusal}`]
    : [];
  if (!followed || job.spec.job?.follow || settings.after) return remarks;
  const { cron, interval, manual, timezone } = followed;
  const theirs = displayTiming(readSettings({ spec: { cron, interval, manual } }));
  if (theirs === displayTiming(settings) && (!cron || !timezone || timezone === settings.timing.timezone))
    return remarks;
  const zone = cron && timezone ? ` in ${timezone}` : "";
  return [...remarks, `The CronJob has the schedule "${theirs}"${zone}, which this job ignores without job.follow.`];
}
