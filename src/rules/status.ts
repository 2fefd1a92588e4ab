// The parts of status that are for people. Rules read only since when a condition has held.
import { isDeepStrictEqual } from "node:util";
import { statusLine } from "../lib/error-text.js";
import { describeUnrepaired } from "../api/failures.js";
import { isBusy, newestRun } from "../api/health.js";
import { deadlineOf, EXPLAIN_AFTER_MS, goneAt, phaseOf, type Phase } from "../api/phase.js";
import { findCondition, openRun, type ScheduledJob, type ScheduledJobStatus } from "../api/scheduled-job.js";
import { describeGroup, type Problem } from "../api/settings.js";
import { displayTiming } from "../api/timing.js";
import { formatInstant } from "../schedule/instant.js";
import { crashesAtFault, heldUntil } from "./crashes.js";
import { cronJobRemarks } from "./jobs/cron-job.js";
import { setCondition, type Draft, type Situation } from "./draft.js";
import { HOW_TO_MEND_A_HANG } from "./facts.js";
import { trimHistory } from "./history.js";
import { nextInInbox } from "./chains/inbox.js";
import { drafted } from "./repairs.js";
import { hasNoOccurrenceLeft, nextDueAt } from "./schedule.js";
import { awaitedTaker } from "./start.js";

const FORCE = "If it is surely gone, cancel --force frees the job now.";

/** The leader's verdict on the spec, and what comes next. `isDue`: something would start if nothing held it. */
export function presentSpec(draft: Draft, problem: Problem | undefined, isDue: boolean): void {
  const { status, settings } = draft;
  status.observedGeneration = draft.job.metadata.generation;
  status.schedule = displayTiming(settings);
  status.timezone = settings.timing.timezone;
  setCondition(draft, "Ready", !problem, problem ?? readyBecause(draft, isDue));
  if (problem?.reason === "InvalidSchedule") setCondition(draft, "Stalled", true, problem);
  else status.conditions = status.conditions?.filter(({ type }) => type !== "Stalled");

  const isOver = !problem && hasNoOccurrenceLeft(draft) && !isBusy({ ...draft.job, status });
  if (isOver)
    setCondition(draft, "Completed", true, { reason: "NoOccurrenceLeft", message: "The job has no occurrence left." });
  else status.conditions = status.conditions?.filter(({ type }) => type !== "Completed");
  const following = nextInInbox(draft, "scheduled");
  const dueAt = problem ? undefined : following ? Date.parse(following.endedAt) : nextDueAt(draft);
  status.nextRunAt = dueAt === undefined ? undefined : formatInstant(Math.max(dueAt, heldUntil(draft)));
}

/** What any replica keeps right when it writes. */
export function presentRuns(draft: Draft): void {
  const { status, settings } = draft;
  const history = trimHistory(status.history ?? [], settings.historyLimit);
  status.history = history.length > 0 ? history : undefined;
  const ready = findCondition(status, "Ready");
  const newest = newestRun(status);
  const isPassed = (newest?.status === "Missed" || newest?.reason === "Upstream") && !openRun(status);
  const passed = isPassed ? statusLine(`${newest.status}: ${newest.error}`) : undefined;
  const owed = (status.unrepaired ?? status.olderUnrepaired) ? describeUnrepaired(drafted(draft)) : undefined;
  const isHeld = ready?.status === "False" || ready?.reason === "Waiting";
  status.error = isHeld
    ? ready.message
    : (openRun(status)?.error ?? (owed && statusLine(owed)) ?? status.lastRun?.error ?? passed);
  status.notRun = status.lastRun ? undefined : newest?.status;
}

/** The stored status, which says that the next was refused. Undefined if it says so already. */
export function withRefusal(
  job: ScheduledJob,
  { notice }: ScheduledJobStatus,
  cause: string,
  now: number,
): ScheduledJobStatus | undefined {
  const { generation } = job.metadata;
  const isShown = findCondition(job.status, "Ready")?.reason === "StatusRefused";
  if (isShown && job.status.observedGeneration === generation && isDeepStrictEqual(notice, job.status.notice))
    return undefined;
  const message = statusLine(`The API server refuses this job's next status, so it cannot go on: ${cause}`);
  const status = { ...job.status, observedGeneration: generation, error: message, notice };
  setCondition({ status, facts: { now } }, "Ready", false, { reason: "StatusRefused", message });
  return status;
}

/** From then on, status says so if the attempt's runner cannot be seen. A handover alone hides one for a while. */
export function explainUnseenAt({ facts }: Situation, { attempt }: Phase): number {
  return Math.max(Date.parse(attempt.startedAt), facts.leadingSince ?? 0) + EXPLAIN_AFTER_MS;
}

function readyBecause(situation: Situation, isDue: boolean): { reason: string; message: string } {
  const { crashes } = situation.status;
  const phase = phaseOf(situation.status);
  const holdup = phase ? attemptHoldup(situation, phase) : isDue ? startHoldup(situation) : takerHoldup(situation);
  if (holdup) return { reason: "Waiting", message: statusLine(holdup) };
  if (situation.settings.suspend) {
    return { reason: "Suspended", message: "No occurrence starts until suspend is cleared." };
  }
  if (crashes && crashesAtFault(crashes) > 0) {
    const { count, holdUntil, hung } = crashes;
    const message = hung
      ? `The handler ignored its signal, and its process had to be ended, so the next attempt waits until ${holdUntil}. ${HOW_TO_MEND_A_HANG}`
      : `The scheduler died under ${count} attempts in a row, so the next waits until ${holdUntil}. With mode: Job, a crash stays in the job's own Pod.`;
    return { reason: "CrashBackoff", message };
  }
  return { reason: "Scheduled", message: ["The job is valid and scheduled.", ...cronJobRemarks(situation)].join(" ") };
}

function takerHoldup(situation: Situation): string | undefined {
  const taker = awaitedTaker(situation);
  return taker && `Waiting for ${taker} to take the runs that have ended, before more are made.`;
}

function startHoldup({ job, status, settings, facts }: Situation): string | undefined {
  if (facts.predecessor) return `Waiting for ${facts.predecessor}, the run of a deleted job of this name, to end.`;
  if (facts.cronJob?.activeJob)
    return `Waiting for ${facts.cronJob.activeJob}, a Job that the CronJob itself started, to end.`;
  if (facts.occupied) return `Waiting for the handler of an earlier run to return, in ${facts.process.name}.`;
  if (!status.waitingSince) return undefined;
  return facts.turn.throttled
    ? `Waiting its turn: the scheduler crashed under many runs of ${job.spec.handler}, so for now fewer go at once. Set concurrency.limit to what fits.`
    : `Waiting its turn: ${describeGroup(job)} is at this job's concurrency limit of ${settings.concurrencyLimit}.`;
}

/** Why an attempt that should be over still holds the job. Before it has started, the run's own error says why. */
function attemptHoldup(situation: Situation, phase: Phase): string | undefined {
  const { observation, now } = situation.facts;
  if (!observation || phase.name === "creating" || phase.name === "starting") return undefined;
  const { report, callError } = observation;
  const runner = phase.attempt.process?.name ?? `the Job ${phase.run.batchJob}`;
  if (phase.attempt.hungAt) return `${phase.run.error} The job waits for ${runner} to finish its other runs and exit.`;
  const isOverdue = deadlineOf(phase, situation.settings) <= now;
  if (isOverdue && phase.name === "stopping") {
    return `Waiting for ${runner} to stop${callError ? `: ${callError}` : ""}. ${FORCE}`;
  }
  if (now < explainUnseenAt(situation, phase)) return undefined;
  if (callError) return `Waiting for news of ${runner}: ${callError}`;
  if (report.state === "pending" && report.cause) return `Waiting for ${runner}: ${report.cause}`;
  if ("seenAlive" in report && !report.seenAlive) {
    return `Waiting for ${runner}, which cannot be seen alive, until ${formatInstant(goneAt(phase.attempt))}. ${FORCE}`;
  }
  // A runner that can still write shows its own trouble.
  if (isOverdue && !phase.run.error) return `Waiting for ${runner}, which is past the timeout but may be blocked.`;
  return undefined;
}
