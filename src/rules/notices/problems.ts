// What is wrong with a job, as far as that is worth a message, and whether it is well.
import { describeOverdue, healthOf, overdueMs } from "../../api/health.js";
import { lastDateOf } from "../../api/owed-entry.js";
import { isBlocked, isFailure, owedBy } from "../../api/owed.js";
import { notBeingReplayed } from "../../api/replays.js";
import {
  cronJobNameOf,
  findCondition,
  runsOf,
  type Notice,
  type Run,
  type ScheduledJob,
} from "../../api/scheduled-job.js";
import { LATE_AFTER_MS, readSettings } from "../../api/settings.js";
import { isSuspended } from "../../api/suspension.js";
import { MINUTE } from "../../schedule/duration.js";
import { optionalTime } from "../../schedule/instant.js";
import { nextDueAt } from "../schedule.js";

/** Longer than a rollout, during which the old leader cannot load a new job's handler. */
const NOT_READY_AFTER_MS = 15 * MINUTE;
/** Time for the catch-up to be asked for, as `resume --catch-up` does just after its resume. */
const BEHIND_AFTER_MS = MINUTE;
export const LIST_UNHEALTHY = "list --unhealthy";

/** `next` is the command that suits the cause, without the program's name and the namespace. */
export type Trouble = Pick<Notice, "problem" | "error" | "runId"> & { next: string };

/**
 * All that is wrong with the job now, the most pressing first. Its health names only one state, behind which an old
 * failure would hide a later outage.
 */
export function troublesOf(job: ScheduledJob, now: number): Trouble[] {
  if (isSuspended(job)) return [];
  const { failure, overdueMs: lateMs, behind } = healthOf(job, now);
  const runId = job.status.lastRun?.id;
  const troubles: (Trouble | undefined)[] = [
    failure && {
      problem: "failing",
      error: failure.error,
      runId: failure.runId ?? runId,
      next: nextForFailure(job, now),
    },
    notReady(job, now),
    lateMs > LATE_AFTER_MS ? overdue(job) : undefined,
    behind ? leftBehind(job, behind, now) : undefined,
  ];
  return troubles.filter((each) => each !== undefined);
}

/**
 * The problems that the job has or may come to have with no write to its status. It is quick, since the notifier asks
 * this of every job on a timer.
 */
export function creepingProblemsOf(job: ScheduledJob, now: number): Notice["problem"][] {
  if (isSuspended(job)) return [];
  const { owed = [] } = job.status;
  const isReady = findCondition(job.status, "Ready")?.status === "True";
  const problems: Notice["problem"][] = owed.map(({ reason }) => (reason === "Blocked" ? "blocked" : "behind"));
  if (!isReady) problems.push("not_ready");
  else if (overdueMs(job, now) > LATE_AFTER_MS) problems.push("overdue");
  return [...new Set(problems)];
}

/** Whether the job is overdue or not ready. A suspension can hide either, so an earlier success says nothing about them. */
export function isHeldUp(job: ScheduledJob, now: number): boolean {
  return creepingProblemsOf(job, now).some((problem) => problem === "overdue" || problem === "not_ready");
}

/** Whether the job has no problem and no retry, and owes nothing. */
export function isWell(job: ScheduledJob, now: number): boolean {
  const { isReady, state, failure, overdueMs: lateMs, owedCount } = healthOf(job, now);
  return (
    isReady && !failure && lateMs <= LATE_AFTER_MS && owedCount === 0 && state !== "missed" && state !== "retrying"
  );
}

export function troubleOfMiss(job: ScheduledJob, { id, count, scheduledAt, error }: Run, now: number): Trouble {
  const { name } = job.metadata;
  const next = healthOf(job, now).behind ? nextForOwed(job, now) : `history ${name} --status missed`;
  return { problem: "missed", error: `Missed ${count} from ${scheduledAt}: ${error}`, runId: id, next };
}

/** To run a handler again that hangs, crashes its process or never finishes would only repeat that. Its log says why. */
function nextForFailure(job: ScheduledJob, now: number): string {
  const { metadata, status } = job;
  const ready = findCondition(status, "Ready");
  const isInCrashBackoff = ready?.reason === "CrashBackoff";
  if (ready?.status === "False" && !isInCrashBackoff) return nextForNotReady(job, ready.reason);
  const hasTimedOut = runsOf(status).find((run) => run.status === "Failed")?.reason === "TimedOut";
  if (isInCrashBackoff || status.attempt?.hungAt || hasTimedOut) return `logs ${metadata.name}`;
  if (owedBy(job, now).some(isFailure)) return `catch-up ${metadata.name}`;
  return `${status.olderUnrepaired ? "dismiss" : "logs"} ${metadata.name}`;
}

function nextForOwed(job: ScheduledJob, now: number): string {
  const owed = owedBy(job, now).filter((entry) => !isBlocked(entry));
  const lacking = owed.find(({ awaits }) => awaits);
  // A catch-up leaves out a day that a job above has not done.
  if (lacking) return `backfill ${lacking.atFault} --from ${lacking.date} --to ${lastDateOf(job, lacking)}`;
  return `${owed.length > 0 ? "catch-up" : "dismiss"} ${job.metadata.name}`;
}

function notReady(job: ScheduledJob, now: number): Trouble | undefined {
  const ready = findCondition(job.status, "Ready");
  if (ready?.status !== "False") return undefined;
  const tellAt = Math.min(Date.parse(ready.lastTransitionTime) + NOT_READY_AFTER_MS, dueSince(job) + LATE_AFTER_MS);
  // `spec.suspend` has no effect while the job's CronJob runs the work itself. Whoever set it must hear that at once.
  if (now < tellAt && !job.spec.suspend) return undefined;
  return { problem: "not_ready", error: ready.message, next: nextForNotReady(job, ready.reason) };
}

function nextForNotReady(job: ScheduledJob, reason: string): string {
  return reason === "CronJobNotHandedOver" ? `adopt ${cronJobNameOf(job)}` : LIST_UNHEALTHY;
}

/** Since when a run has been due. If the schedule is invalid, this goes by the last valid one. */
function dueSince(job: ScheduledJob): number {
  const { cursor, inbox, timezone } = job.status;
  const status = { ...job.status, cursor: cursor && { ...cursor, paused: undefined } };
  return inbox?.[0]
    ? Date.parse(inbox[0].endedAt)
    : (nextDueAt({ job, status, settings: readSettings(job, timezone) }) ?? Infinity);
}

function overdue(job: ScheduledJob): Trouble {
  const { attempt, lastRun } = job.status;
  const isInHandler = attempt !== undefined && lastRun?.status === "Running";
  const next = isInHandler ? `logs ${job.metadata.name}` : LIST_UNHEALTHY;
  return { problem: "overdue", error: describeOverdue(job), runId: lastRun?.id, next };
}

/** A job that is catching up on all that it owes needs nobody. */
function leftBehind(job: ScheduledJob, error: string, now: number): Trouble | undefined {
  const owed = owedBy(job, now).filter((entry) => !isFailure(entry) && !isBlocked(entry));
  if (owed.length > 0 && notBeingReplayed(job, owed).length === 0) return undefined;
  const suspension = runsOf(job.status).find(({ reason }) => reason === "Suspended");
  const resumedAt = Math.max(optionalTime(suspension?.finishedAt) ?? 0, optionalTime(job.metadata.editedAt) ?? 0);
  return now < resumedAt + BEHIND_AFTER_MS ? undefined : { problem: "behind", error, next: nextForOwed(job, now) };
}
