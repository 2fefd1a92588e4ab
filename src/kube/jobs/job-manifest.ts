import {
  API_VERSION,
  ARCHIVE_VARIABLE,
  ATTEMPT_VARIABLE,
  GROUP,
  HANDLER_CONTAINER,
  JOB_ANNOTATION,
  KIND,
} from "../../api/names.js";
import type { ScheduledJob } from "../../api/scheduled-job.js";
import { readSettings } from "../../api/settings.js";
import { snapshotOf, type Invocation } from "../../rules/invocation.js";
import { TERMINATION_LOG } from "../../rules/jobs/termination-message.js";
import { dateInZone, formatInstant } from "../../schedule/instant.js";
import type { Container, PodSpec, StoredCronJob } from "../objects.js";

/** On both the Job and its Pod. Names can be too long for a label, so they go in annotations. */
export const OWNER_LABEL = `${GROUP}/job-uid`;
export const RUN_ANNOTATION = `${GROUP}/run-id`;
export const CLAIM_ANNOTATION = `${GROUP}/claim`;

/** On the Job and the Pod of a command. It holds the rules by which an exit code is not worth a retry. */
export const COMMAND_ANNOTATION = `${GROUP}/command`;
/** Beside that, under `job.follow`: all the rules of the CronJob's podFailurePolicy, for an eviction. */
export const FAILURE_POLICY_ANNOTATION = `${GROUP}/failure-policy`;
/** On the Job: when it was unsuspended. Whoever suspends it again later cannot get its Pod started a second time. */
export const UNSUSPENDED_ANNOTATION = `${GROUP}/released-at`;
export const NEVER_UNSUSPENDED = "never";

/** On the Job: the ScheduledJob as it was at the claim, for a scheduler that never saw it. */
export const SNAPSHOT_ANNOTATION = `${GROUP}/snapshot`;

/** On the Job, from its release until its outcome is recorded. Meanwhile it has no owner that could take it along. */
export const DETACHED_LABEL = `${GROUP}/detached`;
/** So that an uninstall leaves no Job for good. It is long, since a scheduler that is down needs the outcome later. */
const DETACHED_TTL_SECONDS = 30 * 24 * 3600;

/** Kubernetes' own limit is only for when no scheduler is there to keep the real ones. */
const BACKSTOP_SECONDS = 600;

/** By these, Argo CD, Flux, kapp and kubectl would take the Job for a part of their app that is to be pruned. */
const TRACKING =
  /^(app\.kubernetes\.io\/instance$|(argocd\.argoproj\.io|\w+\.toolkit\.fluxcd\.io|kapp\.k14s\.io|applyset\.kubernetes\.io)\/)/;

export type JobTemplate = StoredCronJob["spec"]["jobTemplate"];

export function kubeJobManifest(
  job: ScheduledJob,
  { metadata: own, spec: { template, podFailurePolicy } }: JobTemplate,
  { name, claim, invocation }: { name: string; claim: number; invocation: Invocation },
): object {
  const { isCommand, startTimeoutMs, followed } = readSettings(job);
  const exitRules = podFailurePolicy?.rules.flatMap(({ action, onExitCodes }) =>
    onExitCodes ? { action, ...onExitCodes } : [],
  );
  const labels = { [OWNER_LABEL]: job.metadata.uid };
  const annotations = {
    [JOB_ANNOTATION]: job.metadata.name,
    [RUN_ANNOTATION]: invocation.runId,
    [CLAIM_ANNOTATION]: String(claim),
    ...(isCommand && { [COMMAND_ANNOTATION]: JSON.stringify(exitRules ?? []) }),
    ...(followed && podFailurePolicy && { [FAILURE_POLICY_ANNOTATION]: JSON.stringify(podFailurePolicy.rules) }),
  };
  const untracked = (map: Record<string, string> = {}): object =>
    Object.fromEntries(Object.entries(map).filter(([key]) => !TRACKING.test(key)));
  return {
    metadata: {
      name,
      labels: { ...untracked(own?.labels), ...labels },
      annotations: {
        ...untracked(own?.annotations),
        ...annotations,
        [UNSUSPENDED_ANNOTATION]: NEVER_UNSUSPENDED,
        [SNAPSHOT_ANNOTATION]: JSON.stringify(snapshotOf(job)),
      },
      // While it is suspended it reaches neither its deadline nor a TTL, so only an owner can take it away.
      ownerReferences: ownedBy(job),
    },
    spec: {
      suspend: true,
      backoffLimit: 0,
      ...RECORDS_A_DRAIN,
      activeDeadlineSeconds: startTimeoutMs / 1000 + invocation.timeoutSeconds + BACKSTOP_SECONDS,
      template: {
        metadata: {
          labels: { ...template.metadata?.labels, ...labels },
          annotations: {
            ...(!isCommand && { "kubectl.kubernetes.io/default-container": HANDLER_CONTAINER }),
            ...template.metadata?.annotations,
            ...annotations,
          },
        },
        spec: {
          ...template.spec,
          restartPolicy: "Never",
          ...(isCommand ? forCommand : forHandler)(template.spec, job, invocation),
        },
      },
    },
  };
}

/** The Job fails either way, but this leaves a drain on record after the Pod has gone. */
const RECORDS_A_DRAIN = {
  podReplacementPolicy: "Failed",
  podFailurePolicy: { rules: [{ action: "FailJob", onPodConditions: [{ type: "DisruptionTarget", status: "True" }] }] },
};

function forHandler({ containers }: PodSpec, job: ScheduledJob, invocation: Invocation): Partial<PodSpec> {
  const handler = (container: Container): Container => ({
    ...container,
    env: [...withoutArchive(container), literal(ATTEMPT_VARIABLE, JSON.stringify(invocation))],
    resources: resourcesOf(job) ?? container.resources,
    terminationMessagePath: TERMINATION_LOG,
    terminationMessagePolicy: "File",
  });
  return { containers: containers.map((each) => (each.name === HANDLER_CONTAINER ? handler(each) : each)) };
}

function forCommand(
  { containers, initContainers }: PodSpec,
  job: ScheduledJob,
  invocation: Invocation,
): Partial<PodSpec> {
  const variables = Object.entries({
    JOB: invocation.jobName,
    SCHEDULED_AT: invocation.scheduledAt,
    DATE: invocation.date ?? dateInZone(Date.parse(invocation.scheduledAt), invocation.timezone),
    RUN_ID: invocation.runId,
    ATTEMPT: String(invocation.attempt),
    IDEMPOTENCY_KEY: invocation.idempotencyKey,
    ARGS: JSON.stringify(invocation.args),
  }).map(([name, value]) => literal(`SCHEDULEDJOBS_${name}`, value));
  const prepare = (container: Container, resources = container.resources): Container => ({
    ...container,
    // First, so that the container's own variables can refer to them.
    env: [...variables, ...withoutArchive(container)],
    // The kubelet then hands over the last lines, for which the scheduler would otherwise need to read logs.
    resources,
    terminationMessagePolicy: "FallbackToLogsOnError",
  });
  return {
    containers: containers.map((each, index) => prepare(each, index === 0 ? resourcesOf(job) : undefined)),
    initContainers: initContainers?.map((each) => prepare(each)),
  };
}

/** The API server also takes a number for a quantity, which the library's type does not allow for. */
function resourcesOf({ spec }: ScheduledJob): Container["resources"] {
  return spec.job?.resources as Container["resources"];
}

/** It may have come with the variables that the scheduler and its Jobs share. */
function withoutArchive({ env = [] }: Container): NonNullable<Container["env"]> {
  return env.filter(({ name }) => name !== ARCHIVE_VARIABLE);
}

/** Kubernetes would replace $(NAME) in a value with the variable of that name, a Secret's included. */
function literal(name: string, value: string): { name: string; value: string } {
  return { name, value: value.replaceAll("$", () => "$$") };
}

/** A JSON patch, which applies only to that very Job and only once. */
export function unsuspendPatch(uid: string, now: number): object[] {
  const pointer = (map: string, key: string): string => `/metadata/${map}/${key.replace("/", "~1")}`;
  const unsuspendedAt = pointer("annotations", UNSUSPENDED_ANNOTATION);
  return [
    { op: "test", path: "/metadata/uid", value: uid },
    { op: "test", path: unsuspendedAt, value: NEVER_UNSUSPENDED },
    { op: "replace", path: unsuspendedAt, value: formatInstant(now) },
    { op: "replace", path: "/spec/suspend", value: false },
    { op: "add", path: "/metadata/ownerReferences", value: [] },
    { op: "add", path: pointer("labels", DETACHED_LABEL), value: "true" },
    { op: "add", path: "/spec/ttlSecondsAfterFinished", value: DETACHED_TTL_SECONDS },
  ];
}

/** A merge patch. */
export function reattachPatch(uid: string, owner: ScheduledJob): object {
  return {
    metadata: { uid, ownerReferences: ownedBy(owner), labels: { [DETACHED_LABEL]: null } },
    spec: { ttlSecondsAfterFinished: owner.status.followed?.ttlSecondsAfterFinished ?? null },
  };
}

/** Not as its controller: a CronJob takes every Job whose controller has its name for its own, whatever the kind. */
function ownedBy({ metadata: { name, uid } }: ScheduledJob): object[] {
  return [{ apiVersion: API_VERSION, kind: KIND, name, uid }];
}
