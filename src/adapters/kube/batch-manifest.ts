import { API_VERSION, ATTEMPT_VARIABLE, GROUP, HANDLER_CONTAINER, KIND } from "../../resource/names.js";
import type { ScheduledJob } from "../../resource/scheduled-job.js";
import { readSettings } from "../../resource/settings.js";
import { snapshotOf, TERMINATION_LOG, type Invocation } from "../../runs/invocation.js";
import { formatInstant } from "../../time/instant.js";
import type { Container, PodTemplate } from "./objects.js";

/** On both the Job and its Pod. Names can be too long for a label, so they go in annotations. */
export const OWNER_LABEL = `${GROUP}/job-uid`;
export const OWNER_ANNOTATION = `${GROUP}/job`;
export const RUN_ANNOTATION = `${GROUP}/run-id`;
export const CLAIM_ANNOTATION = `${GROUP}/claim`;

/** On the Job: when it was unsuspended. Whoever suspends it again later cannot get its Pod started a second time. */
export const RELEASED_ANNOTATION = `${GROUP}/released-at`;
export const NOT_RELEASED = "never";

/** On the Job: the ScheduledJob as it was at the claim, for a scheduler that never saw it. */
export const SNAPSHOT_ANNOTATION = `${GROUP}/snapshot`;

/** On the Job, from its release until its outcome is recorded. Meanwhile it has no owner that could take it along. */
export const DETACHED_LABEL = `${GROUP}/detached`;
/** So that an uninstall leaves no Job for good. It is long, since a scheduler that is down needs the outcome later. */
const DETACHED_TTL_SECONDS = 30 * 24 * 3600;

/** Kubernetes' own limit is only for when no scheduler is there to keep the real ones. */
const BACKSTOP_SECONDS = 600;

export function batchManifest(
  job: ScheduledJob,
  { template }: PodTemplate,
  { name, claim, invocation }: { name: string; claim: number; invocation: Invocation },
): object {
  const { uid } = job.metadata;
  const labels = { [OWNER_LABEL]: uid };
  const annotations = {
    [OWNER_ANNOTATION]: job.metadata.name,
    [RUN_ANNOTATION]: invocation.runId,
    [CLAIM_ANNOTATION]: String(claim),
  };
  const handler = (container: Container): object => ({
    ...container,
    // Kubernetes would replace $(NAME) in args with the app's variable of that name, a Secret's included.
    env: [
      ...(container.env ?? []),
      { name: ATTEMPT_VARIABLE, value: JSON.stringify(invocation).replaceAll("$", "\\u0024") },
    ],
    resources: job.spec.job?.resources ?? container.resources,
    terminationMessagePath: TERMINATION_LOG,
    terminationMessagePolicy: "File",
  });
  return {
    metadata: {
      name,
      labels,
      annotations: {
        ...annotations,
        [RELEASED_ANNOTATION]: NOT_RELEASED,
        [SNAPSHOT_ANNOTATION]: JSON.stringify(snapshotOf(job)),
      },
      // While it is suspended it reaches neither its deadline nor a TTL, so only an owner can take it away.
      ownerReferences: ownedBy(job),
    },
    spec: {
      suspend: true,
      backoffLimit: 0,
      podReplacementPolicy: "Failed",
      // It fails either way, but this leaves a drain on record after the Pod has gone.
      podFailurePolicy: {
        rules: [{ action: "FailJob", onPodConditions: [{ type: "DisruptionTarget", status: "True" }] }],
      },
      activeDeadlineSeconds: readSettings(job).startTimeoutMs / 1000 + invocation.timeoutSeconds + BACKSTOP_SECONDS,
      template: {
        metadata: {
          labels: { ...template.metadata?.labels, ...labels },
          annotations: {
            "kubectl.kubernetes.io/default-container": HANDLER_CONTAINER,
            ...template.metadata?.annotations,
            ...annotations,
          },
        },
        spec: {
          ...template.spec,
          restartPolicy: "Never",
          containers: template.spec.containers.map((each) => (each.name === HANDLER_CONTAINER ? handler(each) : each)),
        },
      },
    },
  };
}

/** A JSON patch, which applies only to that very Job and only once. */
export function releasePatch(uid: string, now: number): object[] {
  const pointer = (map: string, key: string): string => `/metadata/${map}/${key.replace("/", "~1")}`;
  const releasedAt = pointer("annotations", RELEASED_ANNOTATION);
  return [
    { op: "test", path: "/metadata/uid", value: uid },
    { op: "test", path: releasedAt, value: NOT_RELEASED },
    { op: "replace", path: releasedAt, value: formatInstant(now) },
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
    spec: { ttlSecondsAfterFinished: null },
  };
}

function ownedBy({ metadata: { name, uid } }: ScheduledJob): object[] {
  return [{ apiVersion: API_VERSION, kind: KIND, name, uid, controller: true }];
}
