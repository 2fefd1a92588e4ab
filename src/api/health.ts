// How a job is doing. The metrics, the alerts, the commands and the dashboard all use this one definition.
import { DAY, MINUTE } from "../schedule/duration.js";
import { optionalTime } from "../schedule/instant.js";
import { describeUnrepaired, standingFailures } from "./failures.js";
import { deadlineOf, phaseOf, recordDeadline, reservationOf } from "./phase.js";
import {
  findCondition,
  hasEnded,
  isInitialised,
  openRequests,
  openRun,
  runsOf,
  schedulerOf,
  type Run,
  type ScheduledJob,
  type ScheduledJobStatus,
} from "./scheduled-job.js";
import { LATE_AFTER_MS, NO_TIMEOUT_MS, readSettings } from "./settings.js";

const UNDELIVERED_AFTER_MS = 10 * MINUTE;
const LONGEST_WAIT_MS = DAY;

/** Worst first. */
export const NEEDS_ATTENTION = ["failing", "not-ready", "overdue", "retrying", "missed", "unseen"] as const;

export type HealthState =
  | (typeof NEEDS_ATTENTION)[number]
  | "waiting"
  | "suspended"
  | "completed"
  | "healthy"
  | "cancelled"
  | "skipped"
  | "new";

export interface Health {
  /** The one thing that a person should know. */
  state: HealthState;
  /** What lies behind that state, unless all is well. */
  problem?: string;
  isReady: boolean;
  /** Set while a failure stands, with its run if the history still has it. */
  failure: { error: string | undefined; runId?: string } | undefined;
  /** How long ago the job should have taken its next step, or 0. */
  overdueMs: number;
  /** For how long a run has waited for onRun or the archive, once that is longer than an acknowledgement can take. */
  undeliveredMs?: number;
}

export function healthOf(job: ScheduledJob, now: number): Health {
  const isReady = findCondition(job.status, "Ready")?.status === "True";
  const facts = { isReady, failure: whyFailing(job), overdueMs: isReady ? overdueMs(job, now) : 0 };
  const oldest = job.status.outbox?.[0]?.run;
  const waitedMs = now - (optionalTime(oldest?.foldedSince ?? oldest?.finishedAt) ?? now);
  return { ...facts, ...stateOf(job, facts), undeliveredMs: waitedMs > UNDELIVERED_AFTER_MS ? waitedMs : undefined };
}

/** Whether the job has an open run, a waiting request, or an upstream run to follow. */
export function isBusy({ status }: ScheduledJob): boolean {
  return openRun(status) !== undefined || openRequests(status).length > 0 || status.inbox !== undefined;
}

function stateOf(job: ScheduledJob, facts: Omit<Health, "state">): Pick<Health, "state" | "problem"> {
  const { spec, status } = job;
  const scheduler = `the scheduler "${schedulerOf(job)}"`;
  const ready = findCondition(status, "Ready");
  if (ready?.status === "False") return { state: "not-ready", problem: ready.message };
  if (!isInitialised(job)) return { state: "unseen", problem: `Not yet seen by ${scheduler}.` };
  if (facts.failure) return { state: "failing", problem: facts.failure.error };

  const waitsFor = ready?.reason === "Waiting" ? ready.message : undefined;
  const run = openRun(status);
  if (facts.overdueMs > LATE_AFTER_MS) {
    const unexplained = `A run is due, but ${scheduler} has not ${run ? "moved it on" : "started it"}.`;
    return { state: "overdue", problem: waitsFor ?? run?.error ?? unexplained };
  }
  if (run?.error) return { state: "retrying", problem: run.error };
  if (waitsFor) return { state: "waiting", problem: waitsFor };
  if (spec.suspend) return { state: "suspended" };
  const newest = newestRun(status);
  if (newest?.status === "Missed" && newest.reason !== "Expired") return { state: "missed", problem: newest.error };
  const outcome = status.lastSuccess ? undefined : (status.lastRun ?? newest)?.status;
  if (outcome === "Cancelled") return { state: "cancelled" };
  if (findCondition(status, "Completed")) return { state: "completed" };
  if (status.lastSuccess) return { state: "healthy" };
  return { state: outcome === "Skipped" ? "skipped" : "new" };
}

/** The newest run or range. Undefined if that is the miss of a one-off whose time has been corrected since. */
export function newestRun(status: ScheduledJobStatus): Run | undefined {
  const [newest] = runsOf(status);
  return newest && isCorrected(newest, status) ? undefined : newest;
}

function isCorrected({ reason, scheduledAt }: Run, { cursor }: ScheduledJobStatus): boolean {
  return (reason === "AlreadyPast" || reason === "Expired") && cursor?.at !== scheduledAt;
}

function whyFailing(job: ScheduledJob): Health["failure"] {
  const { status } = job;
  const ready = findCondition(status, "Ready");
  if (ready?.reason === "CrashBackoff") return { error: ready.message };
  if (status.attempt?.hungAt) return { error: status.lastRun?.error, runId: status.lastRun?.id };
  const runs = runsOf(status);
  // One run that is replaced may have been slow. If each is, the job never gets its work done.
  const [newest, former] = runs.filter((run) => hasEnded(run) && !run.through);
  if (newest?.reason === "Replaced" && former?.reason === "Replaced") return { error: newest.error };
  const latest = standingFailures(job).at(-1);
  if (latest || status.olderUnrepaired) {
    const run = runs.find(
      (each) => each.status === "Failed" && each.scheduledAt === (latest?.through ?? latest?.scheduledAt),
    );
    return { error: describeUnrepaired(job) ?? latest?.error, runId: run?.id };
  }
  // `historyLimit` may have dropped the failure, so fall back on the condition. If the history does have failures, the
  // condition would mislead: a failed backfill of an old occurrence sets it too.
  const last = runs.some((run) => run.status === "Failed") ? undefined : findCondition(status, "LastRunSucceeded");
  return last?.status === "False" && last.reason !== "Cancelled" && last.reason !== "Dismissed"
    ? { error: last.message }
    : undefined;
}

/** `nextRunAt` alone cannot show that a job is overdue, because it stays in the past while a healthy run is going. */
function overdueMs(job: ScheduledJob, now: number): number {
  const { nextRunAt, attempt } = job.status;
  const dueAt = nextRunAt === undefined ? Infinity : Date.parse(nextRunAt);
  // A backlog that only grows, or a run that defers for ever, would otherwise always look busy.
  const waitedTooLong = dueAt + Math.max(LONGEST_WAIT_MS, (attempt?.timeoutSeconds ?? 0) * 1000);
  return Math.max(0, now - Math.min(nextStepBy(job) ?? dueAt, waitedTooLong));
}

/** By when the job's open or reserved run should move on. Undefined if the job only waits for its next occurrence. */
function nextStepBy(job: ScheduledJob): number | undefined {
  const phase = phaseOf(job.status);
  // With no timeout, a run that hangs would skip every later occurrence in silence.
  const hasNoEnd = phase?.name === "inPod" && phase.attempt.timeoutSeconds * 1000 === NO_TIMEOUT_MS;
  if (hasNoEnd && runsOf(job.status)[0]?.reason === "Overlap")
    return Date.parse(phase.attempt.startedAt) + LONGEST_WAIT_MS;
  // Creating a Job should take only a moment, even though the attempt keeps trying until `startTimeout`.
  if (phase)
    return phase.name === "creating" ? Date.parse(phase.attempt.startedAt) : deadlineOf(phase, readSettings(job));
  if (findCondition(job.status, "Ready")?.reason === "Waiting") return Infinity;
  const reservation = reservationOf(job);
  if (reservation) return recordDeadline(reservation);
  const run = openRun(job.status);
  return run && Date.parse(run.nextAttemptAt ?? run.scheduledAt);
}

/**
 * When the newest of these runs was recorded Missed. An occurrence that was superseded within a minute does not count,
 * since any change of leader may cost a frequent job that much.
 */
export function lastMissedAt(runs: Run[], status?: ScheduledJobStatus): number | undefined {
  const times = runs.flatMap((run) => {
    const { reason, scheduledAt, finishedAt = scheduledAt } = run;
    if (run.status !== "Missed" || reason === "Expired" || (status && isCorrected(run, status))) return [];
    const recordedAt = Date.parse(finishedAt);
    return reason === "Superseded" && recordedAt - Date.parse(scheduledAt) <= LATE_AFTER_MS ? [] : [recordedAt];
  });
  return times.length > 0 ? Math.max(...times) : undefined;
}
