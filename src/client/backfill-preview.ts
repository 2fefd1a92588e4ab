// What a backfill would run, for `backfill --dry-run` and for the page's question before it.
import { firstOfChain, type Find } from "../api/chain.js";
import { JobsAbove } from "../api/jobs-above.js";
import type { ScheduledJob } from "../api/scheduled-job.js";
import { readSettings } from "../api/settings.js";
import { leftOutOfPlan, type LeftOut } from "../rules/chains/left-out.js";
import { planBackfill } from "../rules/requests/backfill.js";

export interface BackfillPreview {
  /** How many occurrences the period has, those that are left out included. */
  total: number;
  /** The occurrences that a job above has not done. */
  leftOut: LeftOut[];
}

export function previewBackfill(
  job: ScheduledJob,
  find: Find<ScheduledJob>,
  period: { from: string; to: string },
  now: number,
): BackfillPreview {
  const settings = readSettings(job, job.status.timezone);
  const plan = planBackfill({ settings, first: firstOfChain(job, find), now }, period);
  return { total: plan.total, leftOut: leftOutOfPlan(job, JobsAbove.of(job, find, now), plan, plan.total) };
}
