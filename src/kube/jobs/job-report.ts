import { HANDLER_CONTAINER } from "../../api/names.js";
import type { KubeJob, Ended, Failure, Report } from "../../rules/facts.js";
import { decodeResult } from "../../rules/jobs/termination-message.js";
import {
  CLAIM_ANNOTATION,
  COMMAND_ANNOTATION,
  DETACHED_LABEL,
  NEVER_UNSUSPENDED,
  UNSUSPENDED_ANNOTATION,
  RUN_ANNOTATION,
} from "./job-manifest.js";
import { actionOnEviction, commandFailure, isDisturbedBy, stepsOf } from "./command-pod.js";
import {
  conditionOf,
  describeExit,
  hasFinished,
  isPastDeletionGrace,
  type ContainerStatus,
  type Job,
  type Pod,
  type Termination,
} from "../objects.js";
import { parseTime } from "../../lib/parse-time.js";

export const JOB_UID_LABEL = "batch.kubernetes.io/controller-uid";
const JOB_NAME_LABEL = "batch.kubernetes.io/job-name";

/** Steps of an ordinary start, not causes. */
const STARTING = ["ContainerCreating", "PodInitializing"];

const SUSPENDED_AGAIN = "The Job was suspended by someone else, such as a queueing controller.";

/** The Job and the Pod of one attempt as they are now, and the earlier versions of them that this process remembers. */
export interface Remains {
  job: Job | undefined;
  pod: Pod | undefined;
  /** The last version of the attempt's Pod, if that has been deleted. */
  lostPod?: Pod;
  /** The attempt's Job at the time when someone else suspended it again, if anyone did. */
  suspendedJob?: Job;
}

export function isSuspendedAgain(job: Job): boolean {
  const isOver = conditionOf(job, "Complete") ?? conditionOf(job, "Failed");
  return (
    job.spec?.suspend === true && job.metadata.annotations?.[UNSUSPENDED_ANNOTATION] !== NEVER_UNSUSPENDED && !isOver
  );
}

export function toKubeJob(remains: Remains, now: number): KubeJob | undefined {
  const { job, pod, lostPod, suspendedJob } = remains;
  const metadata = (job ?? suspendedJob ?? pod ?? lostPod)?.metadata;
  if (!metadata) return undefined;
  const unsuspendedAt = job?.metadata.annotations?.[UNSUSPENDED_ANNOTATION];
  const deleting = !job || job.metadata.deletionTimestamp !== undefined;
  const wasUnsuspended = unsuspendedAt !== NEVER_UNSUSPENDED;
  const since = timeOf(unsuspendedAt) ?? Date.parse(metadata.creationTimestamp);
  let report = pod ? podReport(remains, pod, since, now) : podlessReport(remains, { wasUnsuspended, since, now });
  // Whoever suspended the Job can resume it and so start another Pod. The attempt is not over until the Job has gone.
  if (suspendedJob && job && report.state !== "running") report = { state: "pending", since, cause: SUSPENDED_AGAIN };
  const mayRun = pod
    ? !hasFinished(pod) && (hasLiveContainer(pod) || mayRestart(pod)) && !isStopping(pod)
    : report.state !== "ended";
  return {
    namespace: metadata.namespace,
    name: (job ?? suspendedJob)?.metadata.name ?? metadata.labels?.[JOB_NAME_LABEL] ?? "",
    uid: (job ?? suspendedJob)?.metadata.uid ?? metadata.labels?.[JOB_UID_LABEL] ?? "",
    claim: Number(metadata.annotations?.[CLAIM_ANNOTATION]),
    runId: metadata.annotations?.[RUN_ANNOTATION] ?? "",
    wasUnsuspended,
    detached: job?.metadata.labels?.[DETACHED_LABEL] !== undefined,
    suspendedAgain: suspendedJob !== undefined,
    deleting,
    report,
    active: mayRun && (pod !== undefined || !deleting),
    inferred: !pod && report.state === "ended",
  };
}

function handlerOf(pod: Pod): ContainerStatus | undefined {
  return pod.status?.containerStatuses?.find(({ name }) => name === HANDLER_CONTAINER);
}

/** Native sidecars are not counted: the kubelet stops those itself. */
function hasLiveContainer({ status }: Pod): boolean {
  return status?.containerStatuses?.some(({ state }) => !state?.terminated) ?? true;
}

/** Whether the kubelet may restart a container that has exited. Only the Pod's phase then says that it is over. */
function mayRestart(pod: Pod): boolean {
  const { containers, initContainers = [] } = pod.spec;
  const hasRules = [...initContainers, ...containers].some(({ restartPolicyRules }) => restartPolicyRules?.length);
  const hasOwnPolicy = containers.some(({ restartPolicy = "Never" }) => restartPolicy !== "Never");
  return (hasRules || hasOwnPolicy) && !hasFinished(pod);
}

function isStopping({ metadata, spec }: Pod): boolean {
  return metadata.deletionTimestamp !== undefined || spec.activeDeadlineSeconds === 1;
}

/**
 * While there is a Pod, the Job's conditions are not used, because a Job can be marked as failed while its handler
 * still runs.
 */
function podReport(remains: Remains, pod: Pod, since: number, now: number): Report {
  if (pod.metadata.annotations?.[COMMAND_ANNOTATION]) return commandPodReport(remains, pod, since, now);
  const { running, terminated } = handlerOf(pod)?.state ?? {};
  if (terminated && !mayRestart(pod)) return exitReport(remains, pod, terminated);
  if (hasFinished(pod) || isPastDeletionGrace(pod, now)) return unexplained(remains, pod);
  if (!running) return { state: "pending", since, cause: waitingCause(pod) };
  // A node that stops reporting leaves its containers "running", but its Pods are marked not ready.
  return {
    state: "running",
    since: Date.parse(running.startedAt!),
    seenAlive: conditionOf(pod, "Ready") !== undefined,
  };
}

function commandPodReport(remains: Remains, pod: Pod, since: number, now: number): Report {
  const steps = stepsOf(pod);
  const started = steps.flatMap(({ state }) => timeOf((state?.running ?? state?.terminated)?.startedAt) ?? []);
  const finished = steps.flatMap(({ state }) => timeOf(state?.terminated?.finishedAt) ?? []);
  const isOver = hasFinished(pod) || (!hasLiveContainer(pod) && !mayRestart(pod));
  if (isOver || isPastDeletionGrace(pod, now)) {
    const times = isOver &&
      started.length > 0 &&
      finished.length > 0 && { startedAt: Math.min(...started), endedAt: Math.max(...finished) };
    return { ...times, ...commandEnd(remains, pod, times ? times.endedAt : Infinity) };
  }
  // A container that waits to be restarted has started, so its Pod must not be given up as one that cannot.
  const restarted = steps.flatMap(({ lastState }) => timeOf(lastState?.terminated?.startedAt) ?? []);
  started.push(...restarted);
  const cause = restarted.length > 0 || steps.some(({ state }) => state?.running) ? undefined : waitingCause(pod);
  if (cause || started.length === 0) return { state: "pending", since: Math.max(since, ...finished), cause };
  // A Pod is not ready while its init containers run, and the kubelet then gives a reason. A lost node's Pod has no
  // reason.
  const seenAlive = conditionOf(pod, "Ready") !== undefined || Boolean(conditionOf(pod, "Ready", "False")?.reason);
  return { state: "running", since: Math.min(...started), seenAlive };
}

/** Exit code 0 proves nothing once a stop has begun, since a script may trap SIGTERM. */
function commandEnd(remains: Remains, pod: Pod, endedAt: number): Ended {
  if (isDisturbedBy(pod, endedAt) || remains.suspendedJob) {
    return disruptionOf(remains, pod) ?? failed("Interrupted", "The Pod was told to stop.");
  }
  if (pod.status?.reason === "DeadlineExceeded")
    return failed("TimedOut", "The Pod passed its own activeDeadlineSeconds.");
  const failure = commandFailure(pod);
  if (failure) return { state: "ended", outcome: failure };
  return hasLiveContainer(pod) ? unexplained(remains, pod) : { state: "ended", outcome: { kind: "succeeded" } };
}

function podlessReport(
  remains: Remains,
  { wasUnsuspended, since, now }: { wasUnsuspended: boolean; since: number; now: number },
): Report {
  const { job, lostPod } = remains;
  const last = lostPod && podReport(remains, lostPod, since, now);
  if (last?.state === "ended") return last;
  const isComplete = conditionOf(job, "Complete") !== undefined;
  // A handler's Pod exits with 0 only on success. A command may also exit with 0 in answer to SIGTERM, and its Job can
  // then be marked Complete before the Job controller notices the stop.
  if (isComplete && !job?.metadata.annotations?.[COMMAND_ANNOTATION])
    return { state: "ended", outcome: { kind: "succeeded" } };
  if (lostPod) return unexplained(remains, lostPod);
  if (remains.suspendedJob) return disrupted(SUSPENDED_AGAIN);
  const failure = conditionOf(job, "Failed");
  if (failure?.reason === "PodFailurePolicy")
    return evicted("The Pod was evicted before its outcome was recorded.", job!);
  if (failure?.reason === "DeadlineExceeded") return failed("TimedOut", "Kubernetes ended the Job at its deadline.");
  if (failure || isComplete)
    return failed("Interrupted", "The Pod was evicted or deleted before its outcome was recorded.");
  if (wasUnsuspended || !job) return { state: "pending", since };
  if (job.metadata.deletionTimestamp) return failed("Interrupted", "The Job was deleted before it could start.");
  const containers = job.spec?.template?.spec?.containers ?? [];
  const { image } = containers.find(({ name }) => name === HANDLER_CONTAINER) ?? containers[0] ?? {};
  return { state: "held", uid: job.metadata.uid, image };
}

function exitReport(remains: Remains, pod: Pod, exit: Termination): Ended {
  const { ended: result, notes } = decodeResult(exit.message);
  if (result && !(result.outcome.kind === "failed" && result.outcome.reason === "Interrupted"))
    return { ...result, notes };

  const times = result ?? { startedAt: timeOf(exit.startedAt), endedAt: timeOf(exit.finishedAt) };
  return { ...times, notes, state: "ended", outcome: exitFailure(remains, pod, exit, result).outcome };
}

function exitFailure(remains: Remains, pod: Pod, exit: Termination, result: Ended | undefined): Ended {
  if (exit.reason === "OOMKilled") {
    return failed("PodFailed", `The Pod ${describeExit(exit)}. Raise job.resources.limits.memory.`);
  }
  const disruption = disruptionOf(remains, pod);
  if (disruption) return disruption;
  if (exit.reason === "StartError") return failed("PodNotStarted", `The container could not start: ${exit.message}`);
  if (exit.reason === "ContainerStatusUnknown") return unexplained(remains, pod);
  return (
    result ??
    failed("PodFailed", `The Pod ${describeExit(exit)} and left no outcome. See kubectl logs ${pod.metadata.name}.`)
  );
}

/** The outcome of a Pod that has ended although its handler's container reported no result. */
function unexplained(remains: Remains, pod: Pod): Ended {
  const disruption = disruptionOf(remains, pod);
  if (disruption) return disruption;
  const init = pod.status?.initContainerStatuses?.find(({ state }) => state?.terminated?.exitCode);
  if (init?.state?.terminated)
    return failed("PodNotStarted", `The container ${init.name} ${describeExit(init.state.terminated)}.`);
  return failed(
    "PodFailed",
    `The Pod failed: ${pod.status?.message ?? pod.status?.reason ?? "Kubernetes gives no cause."}`,
  );
}

function disruptionOf({ job, lostPod, suspendedJob }: Remains, pod: Pod): Ended | undefined {
  const target = conditionOf(pod, "DisruptionTarget");
  if (target) return evicted(`The Pod was evicted: ${target.message}`, pod, pod);
  // A Pod that is evicted without that condition went over a limit of its own, so the attempt is not blameless.
  if (pod.status?.reason === "Evicted") return failed("Interrupted", `The Pod was evicted: ${pod.status.message}`);
  if (suspendedJob) return disrupted(SUSPENDED_AGAIN);
  if (!job || job.metadata.deletionTimestamp) return failed("Interrupted", "The Job was deleted in mid-run.");
  const isDeleted = pod.metadata.deletionTimestamp !== undefined || pod === lostPod;
  return isDeleted ? failed("Interrupted", "The Pod was deleted in mid-run.") : undefined;
}

export function waitingCause(pod: Pod): string | undefined {
  const { initContainerStatuses = [], containerStatuses = [] } = pod.status ?? {};
  const cause =
    conditionOf(pod, "PodScheduled", "False") ??
    [...initContainerStatuses, ...containerStatuses]
      .map(({ state }) => state?.waiting)
      .find((waiting) => waiting?.reason && !STARTING.includes(waiting.reason));
  return cause && [cause.reason, cause.message].filter(Boolean).join(": ");
}

/** A container that never started can be reported with the start of 1970 as its time, which counts as no time. */
function timeOf(text: string | null | undefined): number | undefined {
  const time = parseTime(text);
  return time === 0 ? undefined : time;
}

function failed(reason: Failure["reason"], error: string): Ended {
  return { state: "ended", outcome: { kind: "failed", reason, error } };
}

/** An interruption that is not the job's doing, such as a drain or a preemption. */
function disrupted(error: string): Ended {
  return { state: "ended", outcome: { kind: "failed", reason: "Interrupted", error, blameless: true } };
}

/** An eviction is blameless, unless the CronJob's podFailurePolicy has a rule that says otherwise. */
function evicted(error: string, { metadata }: Job | Pod, pod?: Pod): Ended {
  const action = actionOnEviction(metadata, pod);
  const how = {
    blameless: !action || action === "Ignore",
    ignored: action === "Ignore",
    permanent: action === "FailJob",
  };
  return action
    ? { state: "ended", outcome: { kind: "failed", reason: "Interrupted", error, ...how } }
    : disrupted(error);
}
