import { jobLabelsOf } from "../../api/cron-job.js";
import {
  API_VERSION,
  ARCHIVE_VARIABLE,
  ATTEMPT_VARIABLE,
  GROUP,
  HANDLER_CONTAINER,
  JOB_ANNOTATION,
  KIND,
} from "../../api/names.js";
import { cronJobNameOf, type ScheduledJob } from "../../api/scheduled-job.js";
import { readSettings } from "../../api/settings.js";
import { snapshotOf, type Invocation } from "../../rules/invocation.js";
import { TERMINATION_LOG } from "../../rules/jobs/termination-message.js";
import { dateInZone, formatInstant } from "../../schedule/instant.js";
import type { Container, PodSpec, StoredCronJob } from "../objects.js";

/** On both the Job and its Pod. Names can be too long for a label, so they go in annotations. */
export const OWNER_LABEL = `${GROUP}/job-uid`;
export const RUN_ANNOTATION = `${GROUP}/run-id`;
export const CLAIM_ANNOTATION = `${GROUP}/claim`;

/**
 * On the Job and the Pod of a command. It holds the exit-code rules of the podFailurePolicy, which can rule out a
 * retry.
 */
export const COMMAND_ANNOTATION = `${GROUP}/command`;
/**
 * Also on both, under `job.follow`: all the rules of the CronJob's podFailurePolicy, which decide what an eviction
 * means.
 */
export const FAILURE_POLICY_ANNOTATION = `${GROUP}/failure-policy`;
/**
 * On the Job: when it was unsuspended. The scheduler unsuspends only a Job that has never been, so it cannot start a
 * second Pod for a Job that someone else has suspended again.
 */
export const UNSUSPENDED_ANNOTATION = `${GROUP}/released-at`;
export const NEVER_UNSUSPENDED = "never";

/** On the Job: the ScheduledJob as it was at the claim, for a scheduler that never saw it. */
export const SNAPSHOT_ANNOTATION = `${GROUP}/snapshot`;

/**
 * On the Job, from when it is unsuspended until its outcome is recorded. In that time the Job has no owner, so that
 * deleting the ScheduledJob does not delete a running Job.
 */
export const DETACHED_LABEL = `${GROUP}/detached`;
/**
 * The TTL of a detached Job, so that an uninstall does not leave it behind for good. The time is long, because a
 * scheduler that is down needs the Job's outcome when it is back.
 */
const DETACHED_TTL_SECONDS = 30 * 24 * 3600;

/**
 * The scheduler enforces the timeouts. The Job's own deadline is this much later, and matters only if no scheduler is
 * running.
 */
const BACKSTOP_SECONDS = 600;

/** By these, Argo CD, Flux, kapp and kubectl would take the Job for a part of their app that is to be pruned. */
const TRACKING =
  /^(app\.kubernetes\.io\/instance$|(argocd\.argoproj\.io|\w+\.toolkit\.fluxcd\.io|kapp\.k14s\.io|applyset\.kubernetes\.io)\/)/;

export type JobTemplate = StoredCronJob["spec"]["jobTemplate"];

export function kubeJobManifest(
  job: ScheduledJob,
  jobTemplate: JobTemplate,
  { name, claim, invocation }: { name: string; claim: number; invocation: Invocation },
): object {
  const { template, podFailurePolicy } = jobTemplate.spec;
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
      labels: { ...untracked(cronJobNameOf(job) ? jobLabelsOf(jobTemplate) : {}), ...labels },
      annotations: {
        ...untracked(jobTemplate.metadata?.annotations),
        ...annotations,
        [UNSUSPENDED_ANNOTATION]: NEVER_UNSUSPENDED,
        [SNAPSHOT_ANNOTATION]: JSON.stringify(snapshotOf(job)),
      },
      // A suspended Job reaches neither its deadline nor its TTL, so it needs an owner to be cleaned up.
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

/**
 * The Job fails with or without this policy. With it, the Job's condition still shows an eviction after the Pod has
 * gone.
 */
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
    // With this policy the kubelet puts a failed command's last lines in the Pod's status, so the scheduler need not
    // read logs.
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

/** Removes the archive's URL, which may be among the variables that the scheduler and its Jobs share. */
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

/**
 * The job is an owner but not the controller. A CronJob claims every Job whose controller has the CronJob's name,
 * whatever that controller's kind.
 */
function ownedBy({ metadata: { name, uid } }: ScheduledJob): object[] {
  return [{ apiVersion: API_VERSION, kind: KIND, name, uid }];
}
