// Built-in objects as the API server gives them, and the questions that are asked of them.
import type * as Kube from "../api/built-in.js";
import type { Having, Json } from "../api/built-in.js";
import type { CronJob } from "../api/cron-job.js";

export type Metadata = Having<
  Json<Kube.V1ObjectMeta>,
  "namespace" | "name" | "uid" | "resourceVersion" | "creationTimestamp"
>;
type Stored<Kind> = Omit<Json<Kind>, "metadata"> & { metadata: Metadata };

export type KubeCondition = Json<Kube.V1PodCondition>;
export type Termination = Json<Kube.V1ContainerStateTerminated>;
export type ContainerStatus = Json<Kube.V1ContainerStatus>;
export type Container = Json<Kube.V1Container>;
export type PodSpec = Json<Kube.V1PodSpec>;
export type Pod = Having<Stored<Kube.V1Pod>, "spec">;
export type PodTemplate = { metadata: Metadata; template: Having<Json<Kube.V1PodTemplateSpec>, "spec"> };
export type Job = Stored<Kube.V1Job>;
export type StoredCronJob = CronJob & { metadata: Metadata };
export type StoredLease = Stored<Kube.V1Lease>;

/**
 * The metadata that identifies an object, without the labels, annotations and other fields that users and tools add.
 */
export function identityOf({ namespace, name, uid, resourceVersion, creationTimestamp }: Metadata): Metadata {
  return { namespace, name, uid, resourceVersion, creationTimestamp };
}

export function conditionOf(object: Pod | Job | undefined, type: string, status = "True"): KubeCondition | undefined {
  return object?.status?.conditions?.find((each) => each.type === type && each.status === status);
}

export function hasFinished(pod: Pod): boolean {
  return pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed";
}

/** The kubelet allows a further two seconds between SIGTERM and SIGKILL, and the timestamp is rounded down. */
const KILL_ALLOWANCE_MS = 5000;

/** `deletionTimestamp` already includes the grace period. It is on the API server's clock, so `now` must be too. */
export function isPastDeletionGrace({ metadata }: Pod, now: number): boolean {
  return metadata.deletionTimestamp !== undefined && now > Date.parse(metadata.deletionTimestamp) + KILL_ALLOWANCE_MS;
}

export function describeExit({ reason, exitCode }: Termination): string {
  return reason === "OOMKilled" ? "ran out of memory (OOMKilled)" : `exited with code ${exitCode}`;
}
