// What the end of an attempt means for its run: whether the run is over, when it goes again, and whether that uses up
// one of its attempts.
import { statusLine } from "../lib/error-text.js";
import { timeoutOf, type Phase } from "../api/phase.js";
import type { EarlierAttempt, Run } from "../api/scheduled-job.js";
import { DAY, MINUTE } from "../schedule/duration.js";
import { formatInstant } from "../schedule/instant.js";
import { countCrash, throttle } from "./crashes.js";
import { setLastRun, type Draft } from "./draft.js";
import { CANCELLED, ignoredSignal, timedOut, type Ended, type Failure } from "./facts.js";
import { endRun } from "./history.js";

const MAX_BACKOFF_MS = 10 * MINUTE;
const MAX_EARLIER_ATTEMPTS = 10;
const KEEPS_PLACE_MS = DAY;
/** Free repeats are limited, so that a run that takes longer than the time between deploys still ends. */
const MAX_FREE_INTERRUPTIONS = 10;

const WHY_CANCELLED = {
  Cancelled: CANCELLED.error,
  Deleted: "The ScheduledJob was deleted.",
  Replaced: "Still going when the next occurrence was due, and overlap is Replace.",
};

export type CancelReason = keyof typeof WHY_CANCELLED;

/**
 * When a Deferred run stops holding back later occurrences. Counted from the whole minute,
 * so that a daily run that began a moment late does not cost the next day's as well.
 */
export function keepsPlaceUntil({ startedAt, scheduledAt }: Run): number {
  return Math.floor(Date.parse(startedAt ?? scheduledAt) / MINUTE) * MINUTE + KEEPS_PLACE_MS - 1;
}

/** Whether the run's next attempt makes up for one that was cut short through no fault of its own. */
export function isRepeat({ repeatAttempt, attempts }: Run): boolean {
  return repeatAttempt !== undefined && repeatAttempt === attempts;
}

/** Whether the run would go again under the same number, if its attempt were cut short through no fault of its own. */
export function canRepeatForFree({ interruptions = 0 }: Run, maxAttempts: number): boolean {
  // One attempt means at most once, whatever ended it.
  return maxAttempts > 1 && interruptions < MAX_FREE_INTERRUPTIONS;
}

export function recordOutcome(draft: Draft, phase: Phase, report: Ended): void {
  const { status, facts } = draft;
  const { attempt } = phase;
  const { outcome } = report;
  const claimedAt = hasUnknownStart(phase) ? report.startedAt : Date.parse(attempt.startedAt);
  const startedAt = report.startedAt ?? claimedAt;
  // The runner's clock may be wrong, and an end time in the future would delay the retry until then.
  const endedAt = Math.min(Math.max(report.endedAt ?? Infinity, claimedAt ?? -Infinity), facts.now);
  const run: Run = {
    ...phase.run,
    ...(hasUnknownStart(phase) && claimedAt !== undefined && { startedAt: formatInstant(claimedAt) }),
    error: undefined,
    reason: undefined,
    durationMs:
      report.endedAt === undefined || startedAt === undefined ? undefined : Math.max(0, report.endedAt - startedAt),
  };
  const busyUntil = (until: number): void => {
    const from = claimedAt === undefined ? run.scheduledAt : formatInstant(claimedAt);
    if (run.trigger === "Schedule") status.busy = { from, until: formatInstant(until) };
  };
  if (report.endedAt !== undefined) busyUntil(endedAt);

  const failure = outcome.kind === "failed" ? causeOf(phase, outcome, report.endedAt) : undefined;
  if (failure?.contention) throttle(draft, failure.contention);
  if (failure?.crashed && !failure.blameless) countCrash(draft, attempt.hungAt !== undefined);
  else if (outcome.kind !== "unstarted" && !failure?.blameless) status.crashes = undefined;

  if (outcome.kind === "succeeded") {
    endRun(draft, { ...run, status: "Succeeded" }, endedAt);
  } else if (outcome.kind === "skipped") {
    endRun(draft, { ...run, status: "Skipped", reason: "Declined", progress: { text: outcome.why } }, endedAt);
  } else if (attempt.stopping === "Cancelled") {
    const earlier = phase.run.reason === "Cancelled" ? undefined : phase.run.error;
    cancelRun(draft, { ...run, error: earlier }, attempt.replaced ? "Replaced" : "Cancelled", endedAt);
  } else if (outcome.kind === "deferred") {
    const nextAttemptAt = endedAt + outcome.deferMs;
    busyUntil(Math.max(endedAt, Math.min(nextAttemptAt, keepsPlaceUntil(run))));
    setLastRun(draft, { ...run, status: "Deferred", nextAttemptAt: formatInstant(nextAttemptAt) });
  } else if (failure) {
    const failed = { ...run, reason: failure.reason, error: statusLine(failure.error), stack: failure.stack };
    const times = {
      startedAt: startedAt === undefined ? undefined : formatInstant(startedAt),
      finishedAt: report.endedAt === undefined ? undefined : formatInstant(endedAt),
    };
    retryOrFail(draft, failed, failure, { endedAt, times });
  } else {
    setLastRun(draft, {
      ...run,
      status: "Retrying",
      attempts: (run.attempts ?? 1) - 1,
      reason: "Interrupted",
      error: "The scheduler claimed an attempt but could not start it in time.",
      nextAttemptAt: formatInstant(facts.now),
    });
  }
}

/** Cancels a run that has no attempt going. Its earlier error is kept in the new one. */
export function cancelRun(draft: Draft, run: Run, reason: CancelReason, endedAt = draft.facts.now): void {
  const { status } = draft;
  if (status.busy) {
    status.busy = { ...status.busy, until: formatInstant(Math.min(Date.parse(status.busy.until), endedAt)) };
  }
  const why = WHY_CANCELLED[reason];
  const error = run.error ? statusLine(`${why} Before that: ${run.error}`) : why;
  endRun(draft, { ...run, status: "Cancelled", reason, error }, endedAt);
}

/**
 * Whether this is a reserved run whose start time is not in status. `attempt.startedAt` is then only an upper
 * bound.
 */
function hasUnknownStart({ run, attempt }: Phase): boolean {
  return attempt.journal !== undefined && run.startedAt === undefined;
}

/** The failure to record. If the attempt had already timed out or thrown, that is the cause, however it then ended. */
function causeOf(phase: Phase, failure: Failure, endedAt = 0): Failure {
  const { run, attempt } = phase;
  const charged = { ...failure, blameless: false };
  if (attempt.stopping && attempt.stopping !== "Cancelled") {
    return { ...charged, reason: attempt.stopping, error: run.error ?? failure.error };
  }
  if (!attempt.process || failure.reason !== "Interrupted") return failure;
  if (attempt.hungAt) {
    // Assume that the process ended itself because of the hang, unless it is known to have been told to stop.
    const crashed = failure.crashed ?? true;
    return { ...charged, ...ignoredSignal(attempt.timeoutSeconds), crashed, contention: undefined };
  }
  if (hasUnknownStart(phase)) {
    const error = `The scheduler ${attempt.process.name} is gone, and the journal does not say whether it had started this run.`;
    return { ...failure, error };
  }
  // The runner wrote that it was shutting down, and then exited with the handler still running.
  if (run.reason === "Interrupted") return { ...failure, blameless: true, contention: undefined };
  if (run.reason === "HandlerError") return charged;
  const overran = run.reason === "TimedOut" || (failure.crashed && !failure.blameless && endedAt > timeoutOf(attempt));
  return overran ? { ...charged, ...timedOut(attempt.timeoutSeconds, true), contention: undefined } : failure;
}

function retryOrFail(
  draft: Draft,
  run: Run,
  failure: Failure,
  { endedAt, times }: { endedAt: number; times: Pick<EarlierAttempt, "startedAt" | "finishedAt"> },
): void {
  const { maxAttempts, backoffMs } = draft.settings;
  const { attempts = 1, interruptions = 0, reason, error, resumedFrom } = run;
  const ended = { attempt: attempts, ...times, reason, error, resumedFrom };
  const earlierAttempts = [...(run.earlierAttempts ?? []), ended].slice(-MAX_EARLIER_ATTEMPTS);
  // A failure that the CronJob's podFailurePolicy ignores is repeated even if only one attempt is allowed.
  if (failure.blameless && canRepeatForFree(run, failure.ignored ? Infinity : maxAttempts)) {
    const repeat = { interruptions: interruptions + 1, repeatAttempt: attempts, nextAttemptAt: formatInstant(endedAt) };
    return setLastRun(draft, { ...run, status: "Retrying", earlierAttempts, ...repeat });
  }
  if (failure.permanent || attempts >= maxAttempts) return endRun(draft, { ...run, status: "Failed" }, endedAt);
  // A first crash may be any job's doing, and waiting would not help, so the retry is immediate.
  const isCrash = failure.crashed && !failure.blameless && failure.reason === "Interrupted";
  const isFirstCrash = isCrash && draft.status.crashes?.count === 1;
  const waitMs = isFirstCrash ? 0 : Math.min(backoffMs * 2 ** (attempts - 1), Math.max(MAX_BACKOFF_MS, backoffMs));
  const crashBackoffUntil = draft.status.crashes ? Date.parse(draft.status.crashes.holdUntil) : 0;
  const nextAttemptAt = formatInstant(Math.max(endedAt + waitMs, crashBackoffUntil));
  setLastRun(draft, { ...run, status: "Retrying", earlierAttempts, nextAttemptAt });
}
