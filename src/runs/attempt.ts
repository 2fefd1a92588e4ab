import { createHash } from "node:crypto";
import { statusLine } from "../lib/error-text.js";
import type { Attempt, Run } from "../resource/scheduled-job.js";
import { formatDuration } from "../time/duration.js";
import { formatInstant } from "../time/instant.js";
import { hasCome, setLastRun, type Draft } from "./draft.js";
import {
  CANCELLED,
  GONE_AFTER_TIMEOUT_MS,
  interrupted,
  OVERRUN_MS,
  timedOut,
  timeoutOf,
  type Ended,
  type Failure,
  type Report,
} from "./facts.js";
import { endRun } from "./history.js";

const STILL_BUSY = "The handler has not returned, so the job stays busy. ";

/** Brings status up to what is known of the attempt under way. */
export function followAttempt(draft: Draft): void {
  const { attempt, lastRun: run } = draft.status;
  const { report, now } = draft.facts;
  if (!attempt || !run || !report) return;
  switch (report.state) {
    case "ended":
      return recordOutcome(draft, run, attempt, report);
    case "elsewhere":
      return giveUpIfUnseen(draft, run, attempt, report.seenAlive);
    case "held":
      if (attempt.batchJobUid) return;
      draft.status.attempt = { ...attempt, batchJobUid: report.uid, startedAt: formatInstant(now) };
      return setLastRun(draft, { ...run, status: "Queued" });
    case "pending":
      return awaitPod(draft, run, attempt, report);
    case "running":
      if (!attempt.process) return followPod(draft, run, attempt, report);
      return showTrouble(draft, run, report.trouble && { ...report.trouble, error: STILL_BUSY + report.trouble.error });
  }
}

function showTrouble(draft: Draft, run: Run, trouble: Pick<Failure, "reason" | "error"> | undefined): void {
  const error = trouble && statusLine(trouble.error);
  if (trouble && error !== run.error) setLastRun(draft, { ...run, reason: trouble.reason, error });
}

function awaitPod(draft: Draft, run: Run, attempt: Attempt, { since, cause }: Report & { state: "pending" }): void {
  if (attempt.stopping || run.status !== "Queued") return;
  const { startTimeoutMs } = draft.settings;
  if (hasCome(draft, since + startTimeoutMs)) {
    draft.status.attempt = { ...attempt, stopping: "PodNotStarted" };
    const error = `The Pod did not start within ${formatDuration(startTimeoutMs)}${cause ? `: ${cause}` : "."}`;
    showTrouble(draft, run, { reason: "PodNotStarted", error });
  } else if (cause && !run.error) {
    // Only the first cause is shown, because the kubelet alternates between wordings of it.
    showTrouble(draft, run, { reason: "PodNotStarted", error: `Waiting for the Pod: ${cause}` });
  }
}

function followPod(draft: Draft, run: Run, attempt: Attempt, report: Report & { state: "running" }): void {
  if (run.status !== "Running") {
    attempt = draft.status.attempt = { ...attempt, startedAt: formatInstant(report.since) };
    run = { ...run, status: "Running", ...(!attempt.stopping && { error: undefined, reason: undefined }) };
    setLastRun(draft, run);
  }
  // The Pod keeps its own timeout. This is for one that never gets as far as the handler, or cannot end itself.
  if (!attempt.stopping && hasCome(draft, timeoutOf(attempt) + OVERRUN_MS)) {
    attempt = draft.status.attempt = { ...attempt, stopping: "TimedOut" };
    showTrouble(draft, run, timedOut(attempt.timeoutSeconds, false));
  }
  giveUpIfUnseen(draft, draft.status.lastRun ?? run, attempt, report.seenAlive);
}

function giveUpIfUnseen(draft: Draft, run: Run, attempt: Attempt, seenAlive: boolean): void {
  if (!hasCome(draft, timeoutOf(attempt) + GONE_AFTER_TIMEOUT_MS) || seenAlive) return;
  const cause = `${attempt.process?.name ?? run.batchJob} could not be seen alive a minute after the timeout`;
  const outcome: Failure = attempt.process
    ? interrupted(`The scheduler ${cause}`, false)
    : { kind: "failed", reason: "Interrupted", error: `The Pod of ${cause}.` };
  recordOutcome(draft, run, attempt, { state: "ended", outcome });
}

const MAX_BACKOFF_MS = 10 * 60_000;
const KEEPS_PLACE_MS = 24 * 3_600_000;

/**
 * When a Deferred run stops holding back later occurrences. Counted from the whole minute,
 * so that a daily run that began a moment late does not cost the next day's as well.
 */
export function keepsPlaceUntil({ startedAt, scheduledAt }: Run): number {
  return Math.floor(Date.parse(startedAt ?? scheduledAt) / 60_000) * 60_000 + KEEPS_PLACE_MS - 1;
}

/** Records how the attempt ended, and what follows for its run. */
export function recordOutcome(draft: Draft, before: Run, attempt: Attempt, report: Ended): void {
  const { status, facts } = draft;
  const { outcome } = report;
  const claimedAt = Date.parse(attempt.startedAt);
  const endedAt = report.endedAt === undefined ? facts.now : Math.max(report.endedAt, claimedAt);
  const run: Run = {
    ...before,
    error: undefined,
    reason: undefined,
    durationMs:
      report.endedAt === undefined ? undefined : Math.max(0, report.endedAt - (report.startedAt ?? claimedAt)),
  };
  const busyUntil = (until: number): void => {
    if (run.trigger === "Schedule") status.busy = { from: attempt.startedAt, until: formatInstant(until) };
  };
  status.attempt = undefined;
  if (report.endedAt !== undefined) busyUntil(endedAt);
  if (outcome.kind !== "unstarted") noteCrash(draft, outcome.kind === "failed" && outcome.crashed === true);

  if (outcome.kind === "succeeded") {
    endRun(draft, { ...run, status: "Succeeded" }, endedAt);
  } else if (attempt.stopping === "Cancelled") {
    endRun(draft, { ...run, status: "Cancelled", ...CANCELLED }, endedAt);
  } else if (outcome.kind === "deferred") {
    const nextAttemptAt = endedAt + outcome.deferMs;
    busyUntil(Math.max(endedAt, Math.min(nextAttemptAt, keepsPlaceUntil(run))));
    setLastRun(draft, { ...run, status: "Deferred", nextAttemptAt: formatInstant(nextAttemptAt) });
  } else if (outcome.kind === "unstarted") {
    setLastRun(draft, {
      ...run,
      status: "Retrying",
      attempts: (run.attempts ?? 1) - 1,
      reason: "Interrupted",
      error: "The scheduler claimed an attempt but could not start it in time.",
      nextAttemptAt: formatInstant(facts.now),
    });
  } else {
    // An attempt that was stopped for a reason keeps it: how it then died is only the consequence.
    const overran = outcome.crashed && (before.reason === "TimedOut" || (report.endedAt ?? 0) > timeoutOf(attempt));
    const failure = overran ? timedOut(attempt.timeoutSeconds, true) : outcome;
    const { reason, error } = attempt.stopping ? before : { ...failure, error: statusLine(failure.error) };
    retryOrFail(draft, { ...run, reason, error }, outcome, endedAt);
  }
}

function retryOrFail(draft: Draft, run: Run, failure: Failure, endedAt: number): void {
  const { maxAttempts, backoffMs } = draft.settings;
  const attempts = run.attempts ?? 1;
  if (failure.permanent || attempts >= maxAttempts) return endRun(draft, { ...run, status: "Failed" }, endedAt);
  const waitMs = Math.min(backoffMs * 2 ** (attempts - 1), Math.max(MAX_BACKOFF_MS, backoffMs));
  const heldUntil = draft.status.crashes ? Date.parse(draft.status.crashes.holdUntil) : 0;
  setLastRun(draft, {
    ...run,
    status: "Retrying",
    nextAttemptAt: formatInstant(Math.max(endedAt + waitMs, heldUntil)),
  });
}

const FIRST_HOLD_MS = 30_000;
const MAX_HOLD_MS = 3_600_000;

/** One crash may be anybody's fault. From the second in a row, the job is held back for longer each time. */
export function noteCrash({ job, status, facts }: Draft, crashed: boolean): void {
  if (!crashed) {
    status.crashes = undefined;
    return;
  }
  const count = (status.crashes?.count ?? 0) + 1;
  const longest = count < 2 ? 0 : Math.min(FIRST_HOLD_MS * 2 ** (count - 2), MAX_HOLD_MS);
  // A job that only died alongside the culprit must not keep coming back at the same moment as it.
  const spread = createHash("sha256").update(`${job.metadata.name}/${count}`).digest().readUInt8() / 255;
  status.crashes = { count, holdUntil: formatInstant(facts.now + Math.round(longest * (1 - spread / 2))) };
}

export function isHeldBack(draft: Draft): boolean {
  const { crashes } = draft.status;
  return crashes !== undefined && crashes.count > 1 && !hasCome(draft, Date.parse(crashes.holdUntil));
}
