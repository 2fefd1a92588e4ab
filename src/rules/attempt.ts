// Every transition of an attempt, from its claim to its outcome. Nothing else sets `status.attempt`.
import { statusLine } from "../lib/error-text.js";
import { deadlineOf, goneAt, phaseOf, type Phase } from "../api/phase.js";
import { isDeleted, openRun, type Attempt, type Run, type ScheduledJobStatus } from "../api/scheduled-job.js";
import { formatDuration } from "../schedule/duration.js";
import { formatInstant } from "../schedule/instant.js";
import { givesUpPodAt } from "./jobs/cron-job.js";
import { setLastRun, type Draft, type Situation } from "./draft.js";
import {
  ignoredSignal,
  interrupted,
  timedOut,
  type Ended,
  type Failure,
  type Observation,
  type ReservedStart,
} from "./facts.js";
import { kubeJobName } from "./invocation.js";
import { cancelRun, isRepeat, recordOutcome, type CancelReason } from "./outcome.js";

const UNWANTED = "The job was suspended or rescheduled, and the journal does not say whether this run had started.";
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

/** Puts an attempt in the place of the status's reservation. */
export function beginReservedAttempt(
  status: ScheduledJobStatus,
  run: Omit<Run, "status">,
  { at, noticedAt }: ReservedStart,
  isCancelled = false,
): void {
  const { claims, timeoutSeconds, process, page, slot } = status.reservation!;
  const startedAt = formatInstant(at ?? noticedAt);
  const stopping = isCancelled ? "Cancelled" : undefined;
  status.reservation = undefined;
  status.claims = claims + 1;
  status.attempt = { claim: status.claims, startedAt, timeoutSeconds, process, journal: { page, slot }, stopping };
  status.lastRun = {
    status: "Running",
    attempts: 1,
    runner: process.name,
    image: process.image,
    startedAt: at === undefined ? at : startedAt,
    error: isCancelled ? UNWANTED : undefined,
    ...run,
  };
}

/** Brings status up to what is known of the attempt under way, and holds it to the deadline of its phase. */
export function advanceAttempt(draft: Draft): void {
  const { observation } = draft.facts;
  const notes = observation && "notes" in observation.report && observation.report.notes;
  // No change of the run that anyone is told of, since it may come every other second.
  if (notes && draft.status.lastRun) draft.status.lastRun = { ...draft.status.lastRun, ...notes };
  const phase = phaseOf(draft.status);
  if (!phase || !observation) return;
  if (observation.report.state === "ended") return endAttempt(draft, phase, observation.report);
  if (isGone(phase, observation)) return endAttempt(draft, phase, { state: "ended", outcome: unseen(phase) });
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

/** Ends the open run as Cancelled, or where its handler may be going tells it to stop. Says whether it has ended. */
export function cancelOpenRun(draft: Draft, reason: CancelReason, force = false): boolean {
  const phase = phaseOf(draft.status);
  // A Job that has not been recorded is never released, so there is nothing to wait for.
  if (phase && phase.name !== "creating" && !force) {
    if (reason !== "Deleted")
      tellToStop(
        draft,
        { ...phase, attempt: { ...phase.attempt, replaced: reason === "Replaced" || undefined } },
        "Cancelled",
      );
    return false;
  }
  const run = openRun(draft.status);
  draft.status.attempt = undefined;
  if (run) cancelRun(draft, run, reason);
  return true;
}

/** An attempt that is already stopping keeps its reason. A run that waits to retry gives way as Failed, when it does. */
export function replaceOpenRun(draft: Draft): void {
  const { attempt, lastRun } = draft.status;
  const hasFailed = lastRun?.status === "Retrying" && !isRepeat(lastRun);
  if (!attempt?.stopping && !hasFailed) cancelOpenRun(draft, "Replaced");
}

/** The phase's deadline, as this leader holds the attempt to it. */
export function enforcedDeadline(situation: Situation, phase: Phase): number {
  const { settings, facts } = situation;
  const deadline = deadlineOf(phase, settings);
  if (phase.name !== "creating" && phase.name !== "starting") return deadline;
  // Time in which no scheduler was there to create or release the Job is downtime, and no failure to start.
  const report = facts.observation?.report;
  const since = report?.state === "pending" ? Math.min(report.since, facts.now) : (facts.leadingSince ?? 0);
  return Math.max(deadline, since + settings.startTimeoutMs, phase.name === "starting" ? givesUpPodAt(situation) : 0);
}

/** A cache alone proves nothing: what it shows going may have ended long ago. But calls that fail excuse nothing. */
function isOverdue(situation: Situation, phase: Phase, { confirmedAt, callError }: Observation): boolean {
  const deadline = enforcedDeadline(situation, phase);
  return deadline <= situation.facts.now && (deadline <= confirmedAt || callError !== undefined);
}

function isGone({ attempt }: Phase, { report, confirmedAt }: Observation): boolean {
  return "seenAlive" in report && !report.seenAlive && confirmedAt >= goneAt(attempt);
}

function unseen({ run, attempt }: Phase): Failure {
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

/** Says whether the handler's container has started. */
function noteRunning(draft: Draft, { run, attempt }: Phase, { report }: Observation): boolean {
  if (report.state !== "running") return false;
  draft.status.attempt = { ...attempt, startedAt: formatInstant(Math.min(report.since, draft.facts.now)) };
  setLastRun(draft, { ...run, status: "Running", ...(!attempt.stopping && { error: undefined, reason: undefined }) });
  return true;
}

/** A handler's Pod keeps its own timeout. This is for a command's, and for one that cannot end itself. */
function enforceTimeout(draft: Draft, phase: Phase, observation: Observation): void {
  const { report, confirmedAt } = observation;
  // A command's init containers count as its run, and the container after them may never start.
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
