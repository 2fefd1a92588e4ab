import { optionalTime } from "../schedule/instant.js";
import { API_VERSION, DEFAULT_SCHEDULER, KIND } from "./names.js";
import type { Condition, Mode, Run, ScheduledJobSpec, ScheduledJobStatus, TakenRequest } from "./types.generated.js";

export type * from "./types.generated.js";

/** A ScheduledJob as a user writes it. */
export interface Manifest {
  apiVersion: typeof API_VERSION;
  kind: typeof KIND;
  metadata: {
    name: string;
    namespace?: string;
    labels?: Record<string, string>;
    annotations?: Record<string, string>;
  };
  spec: ScheduledJobSpec;
}

/** A ScheduledJob as it is stored. */
export interface ScheduledJob extends Manifest {
  metadata: Manifest["metadata"] & {
    namespace: string;
    uid: string;
    resourceVersion: string;
    generation: number;
    creationTimestamp: string;
    deletionTimestamp?: string;
    /** When the spec was last written. This is not a Kubernetes field: the store works it out, if it can. */
    editedAt?: string;
  };
  status: ScheduledJobStatus;
}

export function toManifest(name: string, spec: ScheduledJobSpec): Manifest {
  return { apiVersion: API_VERSION, kind: KIND, metadata: { name }, spec };
}

/** Names an object among those of all namespaces. */
export function keyOf({ namespace, name }: { namespace: string; name: string }): string {
  return `${namespace}/${name}`;
}

export function schedulerOf(job: Manifest): string {
  return job.spec.scheduler ?? DEFAULT_SCHEDULER;
}

/** A job with no handler runs a command, in a Pod that brings its own. */
export function modeOf({ handler, mode = "InProcess" }: ScheduledJobSpec): Mode {
  return handler === undefined ? "Job" : mode;
}

/** What the job runs, for people. */
export function workOf(job: Manifest): string {
  const cronJob = cronJobNameOf(job);
  return job.spec.handler ?? (cronJob ? `cronjob/${cronJob}` : `template/${job.spec.job?.template}`);
}

/** The CronJob whose Pod the job runs, if there is one. */
export function cronJobNameOf({ metadata, spec: { job } }: Manifest): string | undefined {
  return job?.cronJob ?? (job?.follow ? metadata.name : undefined);
}

/** Whether a scheduler has set up status for this UID. Until then, any status came from a backup or a copy. */
export function isInitialised({ metadata, status }: ScheduledJob): boolean {
  return status.cursor !== undefined && status.cursor.uid === metadata.uid;
}

export function isDeleted({ metadata }: ScheduledJob): boolean {
  return metadata.deletionTimestamp !== undefined;
}

/** The run that has not ended, if there is one. */
export function openRun({ lastRun }: ScheduledJobStatus): Run | undefined {
  return lastRun && !hasEnded(lastRun) ? lastRun : undefined;
}

export function openRequests({ requests = [] }: ScheduledJobStatus): TakenRequest[] {
  return requests.filter(({ status }) => status === "Waiting" || status === "Running");
}

export function findCondition(status: ScheduledJobStatus, type: string): Condition | undefined {
  return status.conditions?.find((condition) => condition.type === type);
}

export function hasEnded(run: Run): boolean {
  return ["Succeeded", "Failed", "Cancelled", "Skipped", "Missed"].includes(run.status);
}

/** Whether the run has done its occurrence: it succeeded, or its handler declined it. */
export function isDone({ status, reason }: Run): boolean {
  return status === "Succeeded" || reason === "Declined";
}

/**
 * `lastRun` and `history` as one list, newest first. Ranges that were recorded after `lastRun` began come before it.
 */
export function runsOf({ lastRun, history = [] }: ScheduledJobStatus): Run[] {
  if (!lastRun) return history;
  const began = optionalTime(lastRun.trigger === "Schedule" ? lastRun.scheduledAt : lastRun.startedAt) ?? -Infinity;
  const firstOlder = history.findIndex((run) => !run.through || Date.parse(run.through) <= began);
  return history.toSpliced(firstOlder === -1 ? history.length : firstOlder, 0, lastRun);
}
