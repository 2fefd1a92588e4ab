// The fields of built-in objects that are read here, as JSON has them: the client's own types make times into Dates.

import type { CronJob } from "../../resource/cron-job.js";

export interface Metadata {
  name: string;
  uid: string;
  resourceVersion: string;
  creationTimestamp: string;
  deletionTimestamp?: string;
  deletionGracePeriodSeconds?: number;
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
  ownerReferences?: { kind: string; name: string; uid: string }[];
}

export interface KubeCondition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
  lastTransitionTime?: string;
}

export interface Termination {
  exitCode: number;
  reason?: string;
  message?: string;
  startedAt?: string | null;
  finishedAt?: string | null;
}

export interface ContainerStatus {
  name: string;
  state?: {
    waiting?: { reason?: string; message?: string };
    running?: { startedAt: string };
    terminated?: Termination;
  };
  lastState?: { terminated?: Termination };
}

export interface Container {
  name: string;
  env?: { name: string; value?: string }[];
  resources?: unknown;
  /** "Always" on an init container that is a sidecar. */
  restartPolicy?: string;
}

export interface PodSpec {
  containers: Container[];
  initContainers?: Container[];
  serviceAccountName?: string;
  nodeName?: string;
  activeDeadlineSeconds?: number;
}

export interface Pod {
  metadata: Metadata;
  spec: PodSpec;
  status?: {
    phase?: string;
    reason?: string;
    message?: string;
    conditions?: KubeCondition[];
    initContainerStatuses?: ContainerStatus[];
    containerStatuses?: ContainerStatus[];
  };
}

export interface PodTemplate {
  metadata: Metadata;
  template: { metadata?: Pick<Metadata, "labels" | "annotations">; spec: PodSpec };
}

export interface Job {
  metadata: Metadata;
  spec?: { suspend?: boolean };
  status?: { conditions?: KubeCondition[] };
}

export type StoredCronJob = CronJob<PodSpec> & { metadata: Metadata };

export function conditionOf(object: Pod | Job | undefined, type: string, status = "True"): KubeCondition | undefined {
  return object?.status?.conditions?.find((each) => each.type === type && each.status === status);
}

export function hasFinished(pod: Pod): boolean {
  return pod.status?.phase === "Succeeded" || pod.status?.phase === "Failed";
}

/** The kubelet allows a further two seconds between SIGTERM and SIGKILL, and the timestamp is rounded down. */
const KILL_ALLOWANCE_MS = 5000;

/** `deletionTimestamp` already includes the grace period. `now` must be the API server's, as that is. */
export function isPastDeletionGrace({ metadata }: Pod, now: number): boolean {
  return metadata.deletionTimestamp !== undefined && now > Date.parse(metadata.deletionTimestamp) + KILL_ALLOWANCE_MS;
}

export function describeExit({ reason, exitCode }: Termination): string {
  return reason === "OOMKilled" ? "ran out of memory (OOMKilled)" : `exited with code ${exitCode}`;
}
