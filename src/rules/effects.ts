// What has to be done in the world so that it follows status. Only a status that is stored has effects.
import { goneAt, phaseOf, type Phase } from "../api/phase.js";
import { isInitialised, isDeleted, runsOf } from "../api/scheduled-job.js";
import { SECOND } from "../schedule/duration.js";
import { enforcedDeadline } from "./attempt.js";
import { cronJobTimesOf, laterTimes } from "./jobs/cron-job.js";
import type { Situation } from "./draft.js";
import type { KubeJob, CronJobTimes, Observation } from "./facts.js";
import { nextDueAt, skipsOverlaps } from "./schedule.js";

export type Effect =
  /** These two are about the handler in this process. */
  | { kind: "start" }
  | { kind: "abort" }
  /** Ask what has become of the process that runs the attempt. */
  | { kind: "checkLiveness" }
  | KubeJobEffect;

/** `reattach` hands the Job of an attempt whose outcome is recorded back to its ScheduledJob. */
export type KubeJobEffect =
  | { kind: "create" | "read" }
  | { kind: "updateCronJob"; times: CronJobTimes }
  | { kind: "unsuspend" | "stop" | "reattach" | "remove"; kubeJob: KubeJob };

/** How many finished Jobs stay for their logs. */
const KEPT = { succeeded: 3, failed: 5 };

/** No watch tells of another process, of why a Pod was never made, or of a Pod that passes its deletion grace. */
const POLL_MS = { elsewhere: SECOND, changing: 10 * SECOND, running: 60 * SECOND };

export function effectsOf(stored: Situation): Effect[] {
  const { job, facts } = stored;
  const phase = phaseOf(stored.status);
  const effects: Effect[] = facts.occupied ? [{ kind: "abort" }] : [];
  if (phase && facts.observation) effects.push(...attemptEffects(stored, phase, facts.observation));
  if (facts.leadingSince === undefined || !isInitialised(job)) return effects;
  effects.push(...cleanUp(stored));
  const { cronJob } = facts;
  const times = cronJob?.times && !cronJob.validationError && laterTimes(cronJobTimesOf(stored.status), cronJob.times);
  if (times) effects.push({ kind: "updateCronJob", times });
  return effects;
}

/** When what is known of the attempt has to be confirmed next. */
export function confirmAt(situation: Situation, phase: Phase, { report, confirmedAt }: Observation): number {
  const { attempt, name } = phase;
  if (report.state === "ended" || name === "creating") return Infinity;
  if (attempt.process && attempt.process.id === situation.facts.process.id) return Infinity;
  if (report.state === "unknown") return -Infinity;
  const periodMs = POLL_MS[attempt.process ? "elsewhere" : name === "inPod" ? "running" : "changing"];
  const poll = Math.max(confirmedAt, Math.min(Date.parse(attempt.startedAt), situation.facts.now)) + periodMs;
  const overlap = !attempt.process && skipsOverlaps(situation) ? nextDueAt(situation) : undefined;
  const decisive = [enforcedDeadline(situation, phase), goneAt(attempt), overlap ?? Infinity];
  return Math.min(poll, ...decisive.filter((time) => time > confirmedAt));
}

function attemptEffects(stored: Situation, phase: Phase, observation: Observation): Effect[] {
  const { report, kubeJob } = observation;
  const isDoubted = confirmAt(stored, phase, observation) <= stored.facts.now;
  if (phase.attempt.process) {
    if (report.state === "claimed") return [{ kind: "start" }];
    if (report.state === "running" && phase.name === "stopping") return [{ kind: "abort" }];
    return isDoubted ? [{ kind: "checkLiveness" }] : [];
  }
  if (phase.name === "creating")
    return report.state === "unknown" && !isDeleted(stored.job) ? [{ kind: "create" }] : [];
  const kind = kubeJob && steer(stored, phase, kubeJob);
  return [...(kind ? [{ kind, kubeJob }] : []), ...(isDoubted ? [{ kind: "read" } as const] : [])];
}

function steer({ job }: Situation, phase: Phase, kubeJob: KubeJob): "unsuspend" | "stop" | "remove" | undefined {
  const { wasUnsuspended, deleting, suspendedAgain, active } = kubeJob;
  if (!deleting && (suspendedAgain || (!wasUnsuspended && isDeleted(job)))) return "remove";
  if (phase.name === "stopping") return active ? "stop" : undefined;
  return wasUnsuspended || deleting ? undefined : "unsuspend";
}

/** The Jobs of ended attempts stay for their logs, or go. */
function cleanUp({ job, status, settings, facts }: Situation): KubeJobEffect[] {
  // A higher claim than status knows means that this status is stale, not that the Job is.
  const firstOpenClaim = status.attempt?.claim ?? (status.claims ?? 0) + 1;
  const finished = facts.kubeJobs.filter(({ claim }) => claim < firstOpenClaim).sort((a, b) => b.claim - a.claim);
  if (finished.length === 0) return [];
  const runs = runsOf(status);
  const room = { ...(settings.followed?.keptJobs ?? KEPT) };
  const isKept = ({ runId, name, wasUnsuspended, suspendedAgain, detached, report }: KubeJob): boolean => {
    // The garbage collector takes the others with the resource, unless its user asked it not to.
    if (isDeleted(job)) return !detached;
    const run = runs.find(({ id }) => id === runId);
    if (!run || !wasUnsuspended || suspendedAgain) return false;
    // Its Pod exits with an error, since a Job that is Complete counts as a success even when its Pod is lost.
    if (report.state === "ended" && ["deferred", "skipped"].includes(report.outcome.kind)) return false;
    if (run.status === "Succeeded" && run.batchJob === name) return room.succeeded-- > 0;
    // Alerts on failed Jobs would go on firing.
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
