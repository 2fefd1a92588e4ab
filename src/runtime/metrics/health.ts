// What the alerts mean, as pure functions of a job's status.
import { findCondition, hasEnded, runsOf, type Run, type ScheduledJob } from "../../resource/scheduled-job.js";
import { readSettings } from "../../resource/settings.js";
import { GONE_AFTER_TIMEOUT_MS, timeoutOf } from "../../runs/facts.js";
import { LATE_AFTER_MS } from "../../runs/schedule.js";

/** Long enough for the alert to fire and be delivered. */
const OVERTAKEN_FAILURE_MS = 15 * 60_000;
const LONGEST_WAIT_MS = 24 * 3_600_000;

export function isReady({ status }: ScheduledJob): boolean {
  return findCondition(status, "Ready")?.status === "True";
}

/**
 * Whether the job's newest work has failed. LastRunSucceeded would not do: a cancel or a failed backfill
 * clears it, and the replay of some older run sets it.
 */
export function isFailing({ spec, status }: ScheduledJob, now: number): boolean {
  if (findCondition(status, "Ready")?.reason === "CrashBackoff") return true;
  const failures = runsOf(status).filter((run) => run.status === "Failed");
  if (failures.length === 0) {
    // historyLimit may have dropped the failure.
    const last = findCondition(status, "LastRunSucceeded");
    return last?.status === "False" && last.reason !== "Cancelled";
  }
  const succeededThrough = status.lastSuccess ? Date.parse(status.lastSuccess.scheduledAt) : -Infinity;
  return failures.some(({ scheduledAt, finishedAt = "", trigger }) => {
    const occurrence = Date.parse(scheduledAt);
    if (occurrence >= succeededThrough) return occurrence > succeededThrough;
    // Where every occurrence counts, the success of a later one makes up for nothing.
    return spec.catchUp === "All" && trigger === "Schedule" && now - Date.parse(finishedAt) < OVERTAKEN_FAILURE_MS;
  });
}

/** For how long the job should have moved on. nextRunAt alone cannot say: it stays in the past behind a healthy run. */
export function overdueMs(job: ScheduledJob, now: number): number {
  if (!isReady(job)) return 0;
  const { nextRunAt, lastRun, attempt } = job.status;
  const dueAt = nextRunAt === undefined ? Infinity : Date.parse(nextRunAt);
  if (!lastRun || hasEnded(lastRun)) return Math.max(0, now - dueAt);
  // A backlog that only grows, or a run that defers for ever, would otherwise always look busy.
  const waitedTooLong = dueAt + Math.max(LONGEST_WAIT_MS, (attempt?.timeoutSeconds ?? 0) * 1000);
  return Math.max(0, now - Math.min(nextStepBy(job, lastRun), waitedTooLong));
}

function nextStepBy(job: ScheduledJob, run: Run): number {
  const { attempt } = job.status;
  if (!attempt) return Date.parse(run.nextAttemptAt ?? run.scheduledAt);
  if (run.status === "Claimed") return Date.parse(attempt.startedAt);
  if (run.status === "Queued") return Date.parse(attempt.startedAt) + readSettings(job).startTimeoutMs;
  return timeoutOf(attempt) + GONE_AFTER_TIMEOUT_MS;
}

/**
 * When the newest of these runs was recorded Missed. A gap of up to a minute that a later occurrence closed is
 * left out, since any handover may cost a frequent job that much.
 */
export function lastMissedAt(runs: Run[]): number | undefined {
  const times = runs.flatMap(({ status, reason, scheduledAt, finishedAt = scheduledAt }) => {
    if (status !== "Missed") return [];
    const recordedAt = Date.parse(finishedAt);
    return reason === "Superseded" && recordedAt - Date.parse(scheduledAt) <= LATE_AFTER_MS ? [] : [recordedAt];
  });
  return times.length > 0 ? Math.max(...times) : undefined;
}
