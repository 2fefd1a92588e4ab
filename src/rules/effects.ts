// What the controller must do to make the world match status. Effects come only from a status that is stored, so
// nothing starts before its claim is safe.
import { goneAt, phaseOf, type Phase } from "../api/phase.js";
import { isInitialised, isDeleted, runsOf } from "../api/scheduled-job.js";
import { SECOND } from "../schedule/duration.js";
import { enforcedDeadline } from "./attempt.js";
import { cronJobTimesOf, laterTimes } from "./jobs/handover.js";
import type { Situation } from "./draft.js";
import type { KubeJob, CronJobTimes, Observation } from "./facts.js";
import { nextDueAt, skipsOverlaps } from "./schedule.js";
import { wakeAt } from "./wake.js";

export type Effect =
  /** `start` and `abort` apply to the handler in this process. */
  | { kind: "start" }
  | { kind: "abort" }
  /** Ask what has become of the process that runs the attempt. */
  | { kind: "checkLiveness" }
  | KubeJobEffect;

/** `reattach` makes the ScheduledJob own a Job again, once the outcome of that Job's attempt is recorded. */
export type KubeJobEffect =
  | { kind: "create" | "read" }
  | { kind: "updateCronJob"; times: CronJobTimes }
  | { kind: "unsuspend" | "stop" | "reattach" | "remove"; kubeJob: KubeJob };

/** How many finished Jobs stay for their logs. */
const KEPT = { succeeded: 3, failed: 5 };

/**
 * How often to poll for what no watch shows: whether another process is alive, why a Pod was never created, and whether
 * a Pod has outlived its deletion grace period.
 */
const POLL_MS = { elsewhere: SECOND, changing: 10 * SECOND, running: 60 * SECOND };

export function effectsOf(stored: Situation): Effect[] {
  const { job, facts } = stored;
  const phase = phaseOf(stored.status);
  const effects: Effect[] = facts.occupied ? [{ kind: "abort" }] : [];
  if (phase && facts.observation) effects.push(...attemptEffects(stored, phase, facts.observation));
  if (facts.leadingSince === undefined || !isInitialised(job)) return effects;
  effects.push(...cleanUp(stored));
  const { cronJob } = facts;
  const times = cronJob?.times && !cronJob.validationError && laterTimes(cronJobTimesOf(job), cronJob.times);
  if (times) effects.push({ kind: "updateCronJob", times });
  return effects;
}

/** Asks to be woken for the next read of the attempt. Unlike effects, this goes by the status that is being drafted. */
export function wakeToConfirmAttempt(situation: Situation): void {
  const phase = phaseOf(situation.status);
  const { observation } = situation.facts;
  if (phase && observation) wakeAt(situation, confirmAt(situation, phase, observation));
}

/** When the attempt's state must next be read directly, rather than taken from a cache. */
function confirmAt(situation: Situation, phase: Phase, { report, confirmedAt }: Observation): number {
  const { attempt, name } = phase;
  if (report.state === "ended" || name === "creating") return Infinity;
  if (attempt.process && attempt.process.id === situation.facts.process.id) return Infinity;
  if (report.state === "unknown") return -Infinity;
  const podPeriodMs = name === "inPod" ? POLL_MS.running : POLL_MS.changing;
  const periodMs = attempt.process ? POLL_MS.elsewhere : podPeriodMs;
  const poll = Math.max(confirmedAt, Math.min(Date.parse(attempt.startedAt), situation.facts.now)) + periodMs;
  // Rules act on these times only once a read from after them confirms the attempt's state.
  const overlap = !attempt.process && skipsOverlaps(situation) ? nextDueAt(situation) : undefined;
  const decisive = [enforcedDeadline(situation, phase), goneAt(attempt), overlap ?? Infinity];
  return Math.min(poll, ...decisive.filter((time) => time > confirmedAt));
}

function attemptEffects(stored: Situation, phase: Phase, observation: Observation): Effect[] {
  const { report, kubeJob } = observation;
  const needsConfirming = confirmAt(stored, phase, observation) <= stored.facts.now;
  if (phase.attempt.process) {
    if (report.state === "claimed") return [{ kind: "start" }];
    if (report.state === "running" && phase.name === "stopping") return [{ kind: "abort" }];
    return needsConfirming ? [{ kind: "checkLiveness" }] : [];
  }
  if (phase.name === "creating")
    return report.state === "unknown" && !isDeleted(stored.job) ? [{ kind: "create" }] : [];
  const kind = kubeJob && nextKubeJobStep(stored, phase, kubeJob);
  return [...(kind ? [{ kind, kubeJob }] : []), ...(needsConfirming ? [{ kind: "read" } as const] : [])];
}

function nextKubeJobStep(
  { job }: Situation,
  phase: Phase,
  kubeJob: KubeJob,
): "unsuspend" | "stop" | "remove" | undefined {
  const { wasUnsuspended, deleting, suspendedAgain, active } = kubeJob;
  if (!deleting && (suspendedAgain || (!wasUnsuspended && isDeleted(job)))) return "remove";
  if (phase.name === "stopping") return active ? "stop" : undefined;
  return wasUnsuspended || deleting ? undefined : "unsuspend";
}

/** Keeps the newest Jobs of ended attempts for their logs, and removes the rest. */
function cleanUp({ job, status, settings, facts }: Situation): KubeJobEffect[] {
  // A Job with a higher claim than status knows is left alone: it is this status that is stale.
  const firstOpenClaim = status.attempt?.claim ?? (status.claims ?? 0) + 1;
  const finished = facts.kubeJobs.filter(({ claim }) => claim < firstOpenClaim).sort((a, b) => b.claim - a.claim);
  if (finished.length === 0) return [];
  const runs = runsOf(status);
  const room = { ...(settings.followed?.keptJobs ?? KEPT) };
  const isKept = ({ runId, name, wasUnsuspended, suspendedAgain, detached, report }: KubeJob): boolean => {
    // Owned Jobs are left to the garbage collector, which respects a user's request to orphan them.
    if (isDeleted(job)) return !detached;
    const run = runs.find(({ id }) => id === runId);
    if (!run || !wasUnsuspended || suspendedAgain) return false;
    // A Pod that defers or skips exits with an error, because a Complete Job would count as a success if its Pod were
    // lost. Keeping such a Job would show a failure that is none.
    if (report.state === "ended" && ["deferred", "skipped"].includes(report.outcome.kind)) return false;
    if (run.status === "Succeeded" && run.batchJob === name) return room.succeeded-- > 0;
    // Under `job.follow`, remove a failed Job once its failure is settled, or alerts on failed Jobs would keep firing.
    const isSettled = run.status === "Succeeded" || (run.repairedBy ?? run.dismissedBy) !== undefined;
    return !(settings.followed && isSettled) && room.failed-- > 0;
  };
  return finished.flatMap((kubeJob): KubeJobEffect[] => {
    if (kubeJob.deleting) return [];
    if (!isKept(kubeJob)) return [{ kind: "remove", kubeJob }];
    if (kubeJob.active) return [{ kind: "stop", kubeJob }];
    return kubeJob.detached ? [{ kind: "reattach", kubeJob }] : [];
  });
}
