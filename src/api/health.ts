// How a job is doing. The metrics, the alerts, the commands and the dashboard all use this one definition.
import { DAY, HOUR, MINUTE } from "../schedule/duration.js";
import { optionalTime } from "../schedule/instant.js";
import { MAX_UNTAKEN } from "./chain.js";
import { countOf, firstOf, lastOf, type OwedEntry } from "./owed-entry.js";
import { describeBehind, describeBlocked, describeFailures } from "./owed-words.js";
import { countUnlisted, isBlocked, isFailure, owedBy } from "./owed.js";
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
import { isSuspended } from "./suspension.js";

const UNDELIVERED_AFTER_MS = 10 * MINUTE;
const LONGEST_WAIT_MS = DAY;
/** A job that is needed may be due at the end of the same date, in a zone that is up to 26 hours behind. */
const LONGEST_WAIT_FOR_NEEDS_MS = DAY + 26 * HOUR;

/** Worst first. */
export const NEEDS_ATTENTION = [
  "failing",
  "not-ready",
  "overdue",
  "retrying",
  "behind",
  "blocked",
  "missed",
  "unseen",
] as const;

export type HealthState =
  | (typeof NEEDS_ATTENTION)[number]
  | "waiting"
  | "suspended"
  | "completed"
  | "healthy"
  | "cancelled"
  | "skipped"
  | "dismissed"
  | "new";

export interface Health {
  /** The one thing that a person should know. */
  state: HealthState;
  /** What lies behind that state, unless all is well. */
  problem?: string;
  isReady: boolean;
  /** Set while a failure stands, with its run if the history still has it. */
  failure: { error: string | undefined; runId?: string } | undefined;
  /** Set while a job that is not suspended owes anything besides failures and blocked days: what that is. */
  behind: string | undefined;
  /** Set while a job that is not suspended owes days only because a job above it does. */
  blocked: { problem: string; atFault: string[] } | undefined;
  /** How many occurrences it owes, failures included. */
  owedCount: number;
  /** How long ago the job should have taken its next step, or 0. */
  overdueMs: number;
  /** For how long a run has waited for onRun or the archive, once that is longer than an acknowledgement can take. */
  undeliveredMs?: number;
}

export function healthOf(job: ScheduledJob, now: number): Health {
  const isReady = findCondition(job.status, "Ready")?.status === "True";
  const owed = owedBy(job, now);
  const facts = {
    isReady,
    failure: whyFailing(job, owed),
    behind: isSuspended(job) ? undefined : describeBehind(job, owed),
    blocked: isSuspended(job) ? undefined : whyBlocked(job, owed),
    owedCount: countOf(owed) + countUnlisted(job),
    overdueMs: isReady ? overdueMs(job, now) : 0,
  };
  const oldest = job.status.outbox?.[0]?.run;
  const waitedMs = now - (optionalTime(oldest?.foldedSince ?? oldest?.finishedAt) ?? now);
  return { ...facts, ...stateOf(job, facts), undeliveredMs: waitedMs > UNDELIVERED_AFTER_MS ? waitedMs : undefined };
}

/** Whether the job has an open run, a waiting request, or an upstream run to follow. */
export function isBusy({ status }: ScheduledJob): boolean {
  return openRun(status) !== undefined || openRequests(status).length > 0 || status.inbox !== undefined;
}

function stateOf(job: ScheduledJob, facts: Omit<Health, "state">): Pick<Health, "state" | "problem"> {
  const { status } = job;
  const ready = findCondition(status, "Ready");
  if (ready?.status === "False") return { state: "not-ready", problem: ready.message };
  if (!isInitialised(job)) return { state: "unseen", problem: `Not yet seen by the scheduler "${schedulerOf(job)}".` };
  if (facts.failure) return { state: "failing", problem: facts.failure.error };

  const waitsFor = ready?.reason === "Waiting" ? ready.message : undefined;
  if (facts.overdueMs > LATE_AFTER_MS) return { state: "overdue", problem: describeOverdue(job) };
  const error = retryError(status);
  if (error) return { state: "retrying", problem: error };
  if (facts.behind) return { state: "behind", problem: facts.behind };
  if (facts.blocked) return { state: "blocked", problem: facts.blocked.problem };
  if (waitsFor) return { state: "waiting", problem: waitsFor };
  if (isSuspended(job)) return { state: "suspended" };
  const newest = newestRun(status);
  if (newest?.status === "Missed" && newest.reason !== "Expired") return { state: "missed", problem: newest.error };
  const outcome = status.lastSuccess ? undefined : (status.lastRun ?? newest)?.status;
  if (outcome === "Cancelled") return { state: "cancelled" };
  if (!status.lastRun && newest?.reason === "Suspended") return { state: "skipped" };
  if (outcome === "Failed" && status.lastRun?.dismissedBy) return { state: "dismissed" };
  if (findCondition(status, "Completed")) return { state: "completed" };
  if (status.lastSuccess) return { state: "healthy" };
  return { state: outcome === "Skipped" ? "skipped" : "new" };
}

export function describeOverdue(job: ScheduledJob): string {
  const ready = findCondition(job.status, "Ready");
  if (ready?.reason === "Waiting") return ready.message;
  const run = openRun(job.status);
  return (
    run?.error ?? `A run is due, but the scheduler "${schedulerOf(job)}" has not ${run ? "moved it on" : "started it"}.`
  );
}

/** The newest run or range. Undefined if that is a miss that has been dealt with, or whose time has been corrected. */
export function newestRun(status: ScheduledJobStatus): Run | undefined {
  const [newest] = runsOf(status);
  const isSettledMiss = newest?.status === "Missed" && (newest.repairedBy ?? newest.dismissedBy) !== undefined;
  return isSettledMiss || (newest && isCorrected(newest, status)) ? undefined : newest;
}

function isCorrected({ reason, scheduledAt }: Run, { cursor }: ScheduledJobStatus): boolean {
  return (reason === "AlreadyPast" || reason === "Expired") && cursor?.at !== scheduledAt;
}

function whyFailing({ status }: ScheduledJob, owed: OwedEntry[]): Health["failure"] {
  const ready = findCondition(status, "Ready");
  if (ready?.reason === "CrashBackoff") return { error: ready.message };
  if (status.attempt?.hungAt) return { error: status.lastRun?.error, runId: status.lastRun?.id };
  const runs = runsOf(status);
  // One run that is replaced may have been slow. If each is, the job never gets its work done.
  const [newest, former] = runs.filter((run) => hasEnded(run) && !run.through);
  if (newest?.reason === "Replaced" && former?.reason === "Replaced") return { error: newest.error };
  const latest = owed.findLast(isFailure);
  if (!latest && !status.olderUnrepaired) return undefined;
  const run = latest && runs.find((each) => each.status === "Failed" && firstOf(each) === lastOf(latest));
  return { error: describeFailures(status, owed) ?? latest?.error, runId: run?.id };
}

/** `atFault` is empty once all the days are unblocked, and only have to run. */
function whyBlocked(job: ScheduledJob, owed: OwedEntry[]): Health["blocked"] {
  const problem = describeBlocked(job, owed);
  if (!problem) return undefined;
  const waiting = owed.filter((entry) => isBlocked(entry) && entry.awaits);
  return { problem, atFault: [...new Set(waiting.map(({ atFault }) => atFault!))] };
}

/** Why the open run needs another attempt, from when one fails until the run ends or defers. */
export function retryError(status: ScheduledJobStatus): string | undefined {
  const run = openRun(status);
  if (!run || status.attempt?.stopping === "Cancelled") return undefined;
  const isLaterAttempt = status.attempt !== undefined && (run.attempts ?? 1) > 1;
  if (run.error || !isLaterAttempt) return run.error;
  return run.earlierAttempts?.at(-1)?.error ?? "An earlier attempt failed.";
}

/** `nextRunAt` alone cannot show that a job is overdue, because it stays in the past while a healthy run is going. */
export function overdueMs(job: ScheduledJob, now: number): number {
  const { nextRunAt, attempt } = job.status;
  const dueAt = nextRunAt === undefined ? Infinity : Date.parse(nextRunAt);
  // A backlog that only grows, or a run that defers for ever, would otherwise always look busy.
  const longestWaitMs = job.spec.needs?.length ? LONGEST_WAIT_FOR_NEEDS_MS : LONGEST_WAIT_MS;
  const waitedTooLong = dueAt + Math.max(longestWaitMs, (attempt?.timeoutSeconds ?? 0) * 1000);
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
  if (findCondition(job.status, "Ready")?.reason === "Waiting") return isFeedFull(job.status) ? undefined : Infinity;
  const reservation = reservationOf(job);
  if (reservation) return recordDeadline(reservation);
  const run = openRun(job.status);
  return run && Date.parse(run.nextAttemptAt ?? run.scheduledAt);
}

/** Such a job starts nothing until a follower has caught up, and nothing limits how long that takes. */
function isFeedFull({ feed }: ScheduledJobStatus): boolean {
  return (feed?.outcomes?.length ?? 0) >= MAX_UNTAKEN;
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
