import type { Attempt, Run, ScheduledJob } from "../../resource/scheduled-job.js";
import type { Settings } from "../../resource/settings.js";
import { timeoutOf, type Report } from "../../runs/facts.js";
import { invocationOf } from "../../runs/invocation.js";
import { sortFinishedJobs } from "../../runs/retention.js";
import type { BatchJob, BatchStore } from "../ports.js";

/** Why a Pod was never created shows only in Events, which no cache holds. So a Pod that is slow to start is looked up. */
export const PENDING_PERIOD_MS = 10_000;

interface Moment {
  run: Run;
  attempt: Attempt;
  settings: Settings;
  now: number;
}

export interface Observation {
  report: Report;
  batchJob?: BatchJob;
}

/**
 * A stalled ex-leader can create a Job at any later time, when its name is free again. So a Job is created
 * suspended, and only one whose UID is recorded in status is released. A recorded Job is never created again.
 */
export async function observeBatchAttempt(batch: BatchStore, job: ScheduledJob, moment: Moment): Promise<Observation> {
  const { run, attempt } = moment;
  const name = run.batchJob ?? "";
  const uid = attempt.batchJobUid;
  if (!uid) {
    const created = await batch.create(job, name, attempt.claim, invocationOf(job, run, attempt));
    if (!("refused" in created)) return { report: { state: "held", uid: created.uid }, batchJob: created };
    const error = `The Job could not be created: ${created.refused}`;
    return { report: { state: "ended", outcome: { kind: "failed", reason: "PodNotStarted", error } } };
  }
  const cached = batch.cached(job).find((each) => each.uid === uid);
  const batchJob = cached && isGoodEnough(cached, job, moment) ? cached : await batch.read(name, uid);
  if (batchJob) return { report: batchJob.report, batchJob };
  const error = `The Job ${name} was deleted before its outcome was recorded.`;
  return { report: { state: "ended", outcome: { kind: "failed", reason: "Interrupted", error } } };
}

/** A Pod that a cache shows going may have ended long ago. On its word alone, nothing is skipped or given up. */
function isGoodEnough({ report, inferred }: BatchJob, { status }: ScheduledJob, moment: Moment): boolean {
  const { run, attempt, settings, now } = moment;
  if (report.state !== "pending" && report.state !== "running") return !inferred;
  const maySkip = run.trigger === "Schedule" && settings.catchUp !== "All" && Date.parse(status.nextRunAt ?? "") <= now;
  const overdueAt =
    report.state === "pending"
      ? report.since + Math.min(PENDING_PERIOD_MS, settings.startTimeoutMs)
      : timeoutOf(attempt);
  return !inferred && !maySkip && now < overdueAt;
}

/** Makes the Jobs follow a status that is stored. */
export async function steerBatchJobs(
  batch: BatchStore,
  job: ScheduledJob,
  observed: BatchJob | undefined,
): Promise<void> {
  const { attempt } = job.status;
  if (observed && observed.uid === attempt?.batchJobUid) {
    if (attempt.stopping) {
      if (observed.active) await batch.stop(observed);
    } else if (!observed.released && !observed.deleting) {
      await batch.release(observed);
    }
  }
  const jobs = batch.cached(job);
  if (jobs.length === 0) return;
  const { kept, surplus } = sortFinishedJobs(job.status, jobs);
  for (const each of kept) if (each.active) await batch.stop(each);
  for (const each of surplus) if (!each.deleting) await batch.remove(each);
}
