import type { Attempt, SchedulerProcess } from "../resource/scheduled-job.js";
import type { Problem } from "../resource/settings.js";
import { formatDuration } from "../time/duration.js";

export interface Failure {
  kind: "failed";
  reason: "HandlerError" | "TimedOut" | "Interrupted" | "Cancelled" | "PodFailed" | "PodNotStarted";
  error: string;
  /** No retry can help. */
  permanent?: boolean;
  /** The scheduler's process died under the attempt, and nobody had asked it to. */
  crashed?: boolean;
}

/** How an attempt ended. */
export type Outcome =
  | { kind: "succeeded" }
  | { kind: "deferred"; deferMs: number }
  /** Its runner knows that it never called the handler. */
  | { kind: "unstarted" }
  | Failure;

/** What is known of the attempt in `status.attempt`. */
export type Report =
  /** Another process runs it, and whether the handler is still going only that process knows. */
  | { state: "elsewhere"; seenAlive: boolean }
  /** Its Job exists and is still suspended. */
  | { state: "held"; uid: string }
  /** Its Job is free to go, but the handler's container has not started. */
  | { state: "pending"; since: number; cause?: string }
  /** `trouble`: it has already failed, but the handler has not let go. */
  | { state: "running"; since: number; seenAlive: boolean; trouble?: Failure }
  | Ended;

export interface Ended {
  state: "ended";
  outcome: Outcome;
  startedAt?: number;
  /** Absent when nobody saw it end. */
  endedAt?: number;
}

/** Everything that `decide` needs beyond the resource itself. */
export interface Facts {
  now: number;
  /** Only what is due by this time may start. It is `now`, except in a single evaluation of an earlier time. */
  dueBy: number;
  /** Since when this replica has led the job. One that does not lead only records its own attempt. */
  leadingSince: number | undefined;
  process: SchedulerProcess;
  /** Whether the handler loads and, in Job mode, its PodTemplate exists. */
  readiness: "ready" | "checking" | Problem;
  report: Report | undefined;
  /** A handler of this job is still going in this process, although status has moved on without it. */
  occupied: boolean;
}

/** A handler that is this far past its timeout ends its process. */
export const OVERRUN_MS = 30_000;
/** A runner starts a claim no later than this, so that it is over by the time that it counts as gone. */
export const START_WINDOW_MS = 25_000;
export const GONE_AFTER_TIMEOUT_MS = 60_000;

export const CANCELLED = { reason: "Cancelled", error: "Cancelled on request." } as const;

export function timeoutOf(attempt: Attempt): number {
  return Date.parse(attempt.startedAt) + attempt.timeoutSeconds * 1000;
}

export function timedOut(timeoutSeconds: number, inProcess: boolean): Failure {
  const hint = inProcess ? ", or use mode: Job for long or blocking work" : "";
  return {
    kind: "failed",
    reason: "TimedOut",
    error: `Timed out after ${formatDuration(timeoutSeconds * 1000)}. Raise timeout${hint}.`,
  };
}

export function interrupted(cause: string, crashed: boolean): Failure {
  return {
    kind: "failed",
    reason: "Interrupted",
    error: `${cause}. With mode: Job, a run has its own Pod and outlives the scheduler.`,
    crashed,
  };
}
