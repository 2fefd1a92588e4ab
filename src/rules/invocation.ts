// What an attempt is given when it starts: its handler's context, its day, its idempotency key and the name of its Job.
import { createHash } from "node:crypto";
import { DEFINED_IN_CODE_LABEL } from "../api/names.js";
import { dateBeforeShift } from "../api/occurrence.js";
import type { Attempt, LastSuccess, Run, ScheduledJob, Trigger } from "../api/scheduled-job.js";

/** All that is needed to call a handler for one attempt. It is plain JSON, so that it can travel to a Pod. */
export interface Invocation {
  /** Empty for a command. */
  handler: string;
  jobName: string;
  runId: string;
  trigger: Trigger;
  scheduledAt: string;
  timezone: string;
  /** May be left out where it is the day of `scheduledAt`. */
  date?: string;
  catchUp: boolean;
  idempotencyKey: string;
  attempt: number;
  lastSuccess: LastSuccess | undefined;
  /** JSON. */
  checkpoint: string | undefined;
  args: Record<string, unknown>;
  timeoutSeconds: number;
}

export function invocationOf(job: ScheduledJob, run: Run, attempt: Attempt): Invocation {
  return {
    handler: job.spec.handler ?? "",
    jobName: job.metadata.name,
    runId: run.id,
    trigger: run.trigger,
    scheduledAt: run.scheduledAt,
    timezone: run.timezone ?? job.status.cursor?.timezone ?? "UTC",
    date: run.date ?? dateBeforeShift(job, Date.parse(run.scheduledAt), job.status.cursor ?? {}),
    catchUp: run.catchUp ?? false,
    idempotencyKey: idempotencyKey(job, run.scheduledAt),
    attempt: run.attempts ?? 1,
    lastSuccess: job.status.lastSuccess,
    checkpoint: run.checkpoint,
    args: { ...job.spec.args, ...run.args },
    timeoutSeconds: attempt.timeoutSeconds,
  };
}

/** The parts of a job that are needed to finish its attempt if the resource is deleted. */
export function snapshotOf({ apiVersion, kind, metadata, spec, status }: ScheduledJob): ScheduledJob {
  const { name, namespace, uid, generation, creationTimestamp } = metadata;
  const isFromCode = metadata.labels?.[DEFINED_IN_CODE_LABEL];
  const labels = isFromCode ? { [DEFINED_IN_CODE_LABEL]: isFromCode } : undefined;
  const { cursor, claims, attempt, lastRun, followed } = status;
  return {
    apiVersion,
    kind,
    metadata: { name, namespace, uid, generation, creationTimestamp, labels, resourceVersion: "0" },
    spec: { ...spec, args: undefined },
    status: { cursor, claims, attempt, lastRun, followed },
  };
}

const MAX_JOB_NAME = 63;

/** The UID is left out, so that a backfill after a restore still counts as the same occurrence. */
export function idempotencyKey({ metadata }: ScheduledJob, scheduledAt: string): string {
  return `${metadata.namespace}/${metadata.name}/${scheduledAt}`;
}

/** The run id is hashed in as well, so that a wiped status cannot lead to the name of an old Job. */
export function kubeJobName({ metadata }: ScheduledJob, runId: string, claim: number): string {
  const suffix = `-${claim}-${createHash("sha256").update(`${metadata.uid}/${runId}`).digest("hex").slice(0, 10)}`;
  const stem = metadata.name.replaceAll(".", "-").slice(0, MAX_JOB_NAME - suffix.length);
  return stem.replace(/-+$/, "") + suffix;
}
