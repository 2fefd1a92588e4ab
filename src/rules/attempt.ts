// Every transition of an attempt, from its claim to its outcome. Apart from this file, only `startReserved` sets `status.attempt`.
import { statusLine } from "../lib/error-text.js";
import { deadlineOf, goneAt, phaseOf, type Phase } from "../api/phase.js";
import { isDeleted, openRun, type Attempt, type Run } from "../api/scheduled-job.js";
import { formatDuration } from "../schedule/duration.js";
import { formatInstant } from "../schedule/instant.js";
import { givesUpPodAt } from "./jobs/cron-job.js";
import { setLastRun, type Draft, type Situation } from "./draft.js";
import { ignoredSignal, interrupted, timedOut, type Ended, type Failure, type Observation } from "./facts.js";
import { kubeJobName } from "./invocation.js";
import { cancelRun, isRepeat, recordOutcome, type CancelReason } from "./outcome.js";
import { hasCome, wakeAt } from "./wake.js";

const STILL_BUSY = "The handler has not returned, so the job stays busy. ";

export function claimAttempt(draft: Draft, run: Omit<Run, "status">): void {
  const { status, settings, facts } = draft;
  const inProcess = settings.mode === "InProcess";
  status.reservation = undefined;
  status.claims = (status.claims ?? 0) + 1;
  status.attempt = {
    claim: status.claims,
    startedAt: formatInstant(facts.now),
    timeoutSeconds: settings.timeoutMs / 1000,
    process: inProcess ? facts.process : undefined,
    template: settings.followed?.template,
  };
  setLastRun(draft, {
    ...run,
    status: inProcess ? "Running" : "Claimed",
    runner: facts.process.name,
    image: inProcess ? facts.process.image : undefined,
    resumedFrom: run.checkpoint,
    generation: facts.delivery ? draft.job.metadata.generation : undefined,
    batchJob: inProcess ? undefined : kubeJobName(draft.job, run.id, status.claims),
    error: undefined,
    stack: undefined,
    reason: undefined,
    nextAttemptAt: undefined,
    repeatAttempt: undefined,
    durationMs: undefined,
  });
}

/** Updates status with what is known of the attempt under way, and enforces the deadline of its phase. */
export function advanceAttempt(draft: Draft): void {
  const { observation } = draft.facts;
  const notes = observation && "notes" in observation.report && observation.report.notes;
  // Progress may come every other second, so it is left out of `changes` and causes no event.
  if (notes && draft.status.lastRun) draft.status.lastRun = { ...draft.status.lastRun, ...notes };
  const phase = phaseOf(draft.status);
  if (!phase || !observation) return;
  if (observation.report.state === "ended") return endAttempt(draft, phase, observation.report);
  if (isGone(draft, phase, observation))
    return endAttempt(draft, phase, { state: "ended", outcome: goneFailure(phase) });
  switch (phase.name) {
    case "inProcess":
      return showLocalTrouble(draft, phase, observation);
    case "creating":
      return awaitJob(draft, phase, observation);
    case "starting":
      return awaitPod(draft, phase, observation);
    case "inPod":
      return enforceTimeout(draft, phase, observation);
    case "stopping":
      if (phase.run.status === "Queued") return void noteRunning(draft, phase, observation);
      return showLocalTrouble(draft, phase, observation);
    default:
      return phase satisfies never;
  }
}

/**
 * Ends the open run as Cancelled, or tells it to stop if its handler may be running. Returns whether the run has ended.
 */
export function cancelOpenRun(draft: Draft, reason: CancelReason, force = false): boolean {
  const phase = phaseOf(draft.status);
  // A Job that status has not recorded is never unsuspended, so there is nothing to wait for.
  if (phase && phase.name !== "creating" && !force) {
    const attempt = { ...phase.attempt, replaced: reason === "Replaced" || undefined };
    if (reason !== "Deleted") tellToStop(draft, { ...phase, attempt }, "Cancelled");
    return false;
  }
  const run = openRun(draft.status);
  draft.status.attempt = undefined;
  if (run) cancelRun(draft, run, reason);
  return true;
}

/**
 * Cancels the open run under `overlap: Replace`. An attempt that is already stopping keeps its reason. A run that waits
 * to retry a failure is left alone, and ends as Failed when the next run is claimed.
 */
export function replaceOpenRun(draft: Draft): void {
  const { attempt, lastRun } = draft.status;
  const hasFailed = lastRun?.status === "Retrying" && !isRepeat(lastRun);
  if (!attempt?.stopping && !hasFailed) cancelOpenRun(draft, "Replaced");
}

/** The deadline of the phase, extended by time that is not held against the attempt. */
export function enforcedDeadline(situation: Situation, phase: Phase): number {
  const { settings, facts } = situation;
  const deadline = deadlineOf(phase, settings);
  if (phase.name !== "creating" && phase.name !== "starting") return deadline;
  // While no scheduler was there to create or unsuspend the Job, the attempt was not failing to start.
  const report = facts.observation?.report;
  const since = report?.state === "pending" ? Math.min(report.since, facts.now) : (facts.leadingSince ?? 0);
  return Math.max(deadline, since + settings.startTimeoutMs, phase.name === "starting" ? givesUpPodAt(situation) : 0);
}

/**
 * Whether the attempt is past its deadline. The watch cache may be stale, so that takes a direct read after the
 * deadline. If reads fail, the deadline is enforced without one.
 */
function isOverdue(situation: Situation, phase: Phase, { confirmedAt, callError }: Observation): boolean {
  const deadline = enforcedDeadline(situation, phase);
  return hasCome(situation, deadline) && (deadline <= confirmedAt || callError !== undefined);
}

/** Whether the attempt's runner still cannot be seen alive, at a time when it must have stopped. */
function isGone(situation: Situation, { attempt }: Phase, { report, confirmedAt }: Observation): boolean {
  const deadline = goneAt(attempt);
  wakeAt(situation, deadline);
  return "seenAlive" in report && !report.seenAlive && confirmedAt >= deadline;
}

function goneFailure({ run, attempt }: Phase): Failure {
  const cause = `${attempt.process?.name ?? run.batchJob} could not be seen alive a minute after the timeout`;
  if (attempt.process) return interrupted(`The scheduler ${cause}`);
  return { kind: "failed", reason: "Interrupted", error: `The Pod of ${cause}.` };
}

function awaitJob(draft: Draft, phase: Phase, observation: Observation): void {
  const { report, callError } = observation;
  if (report.state === "held") {
    draft.status.attempt = { ...phase.attempt, batchJobUid: report.uid, startedAt: formatInstant(draft.facts.now) };
    setLastRun(draft, { ...phase.run, status: "Queued", image: report.image, error: undefined, reason: undefined });
  } else if (isOverdue(draft, phase, observation)) {
    endAttempt(draft, phase, { state: "ended", outcome: notStarted(draft, "The Job could not be created", callError) });
  } else {
    showFirstCause(draft, phase, callError && `Waiting to create the Job: ${callError}`);
  }
}

function awaitPod(draft: Draft, phase: Phase, observation: Observation): void {
  if (noteRunning(draft, phase, observation)) return;
  const { report, callError } = observation;
  const cause = (report.state === "pending" ? report.cause : undefined) ?? callError;
  if (isOverdue(draft, phase, observation)) {
    tellToStop(draft, phase, "PodNotStarted");
    showTrouble(draft, phase, notStarted(draft, "The Pod did not start", cause));
  } else {
    showFirstCause(draft, phase, cause && `Waiting for the Pod: ${cause}`);
  }
}

/** Marks the run Running if the handler's container has started, and returns whether it has. */
function noteRunning(draft: Draft, { run, attempt }: Phase, { report }: Observation): boolean {
  if (report.state !== "running") return false;
  draft.status.attempt = { ...attempt, startedAt: formatInstant(Math.min(report.since, draft.facts.now)) };
  setLastRun(draft, { ...run, status: "Running", ...(!attempt.stopping && { error: undefined, reason: undefined }) });
  return true;
}

/** A handler's Pod enforces its own timeout. This stops a command's Pod, and a handler's Pod that cannot end itself. */
function enforceTimeout(draft: Draft, phase: Phase, observation: Observation): void {
  const { report, confirmedAt } = observation;
  // A command counts as running from its first init container, so a later container can still fail to start.
  const isStuck = report.state === "pending" && report.cause;
  if (isStuck && Math.max(report.since + draft.settings.startTimeoutMs, givesUpPodAt(draft)) <= confirmedAt) {
    tellToStop(draft, phase, "PodNotStarted");
    showTrouble(draft, phase, notStarted(draft, "A container did not start", report.cause));
  } else if (isOverdue(draft, phase, observation)) {
    tellToStop(draft, phase, "TimedOut");
    showTrouble(draft, phase, timedOut(phase.attempt.timeoutSeconds, false));
  }
}

function tellToStop({ status, facts }: Draft, { attempt }: Phase, why: NonNullable<Attempt["stopping"]>): void {
  status.attempt = { ...attempt, stopping: why, stoppingSince: attempt.stoppingSince ?? formatInstant(facts.now) };
}

function endAttempt(draft: Draft, phase: Phase, ended: Ended): void {
  draft.status.attempt = undefined;
  recordOutcome(draft, phase, ended);
  if (isDeleted(draft.job)) cancelOpenRun(draft, "Deleted");
}

function notStarted({ settings }: Situation, what: string, cause: string | undefined): Failure {
  const error = `${what} within ${formatDuration(settings.startTimeoutMs)}${cause ? `: ${cause}` : "."}`;
  return { kind: "failed", reason: "PodNotStarted", error };
}

/** Only the first cause is shown, because Kubernetes alternates between wordings of it. */
function showFirstCause(draft: Draft, phase: Phase, error: string | undefined): void {
  if (error && !phase.run.error) showTrouble(draft, phase, { reason: "PodNotStarted", error });
}

function showLocalTrouble(draft: Draft, phase: Phase, { report }: Observation): void {
  const { attempt } = phase;
  if (!attempt.process || report.state !== "running") return;
  const { trouble, hungAt } = report;
  if (hungAt !== undefined) {
    draft.status.attempt = { ...attempt, hungAt: formatInstant(hungAt) };
    showTrouble(draft, phase, ignoredSignal(attempt.timeoutSeconds));
  } else if (trouble) {
    showTrouble(draft, phase, { ...trouble, error: STILL_BUSY + trouble.error });
  }
}

function showTrouble(draft: Draft, { run }: Phase, trouble: Pick<Failure, "reason" | "error">): void {
  const error = statusLine(trouble.error);
  if (error !== run.error) setLastRun(draft, { ...run, reason: trouble.reason, error });
}
