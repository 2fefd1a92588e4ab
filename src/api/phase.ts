// The attempt under way, and the reservation that may come before it, as the stored fields describe them.
// runs/attempt.ts moves an attempt from phase to phase.
import {
  isInitialised,
  type Attempt,
  type JournalPlace,
  type Reservation,
  type Run,
  type ScheduledJob,
  type ScheduledJobStatus,
} from "./scheduled-job.js";
import type { Settings } from "./settings.js";

/** A handler that is this far past its timeout has hung, and its process is ended. */
export const OVERRUN_MS = 30_000;
/** A runner starts a claim no later than this, so that it is over by the time that it counts as gone. */
export const START_WINDOW_MS = 25_000;
const GONE_AFTER_TIMEOUT_MS = 60_000;
/** Longer than a Pod's default grace, and within the minute in which whatever holds a job must show. */
export const EXPLAIN_AFTER_MS = 45_000;

export type Phase = { run: Run; attempt: Attempt } & (
  | /** The handler runs in the scheduler that claimed it. */
    { name: "inProcess" }
    /** Claimed in Job mode. No Job is recorded, so none can start. */
  | { name: "creating" }
  /** Its Job is recorded, and is to be released and to get a Pod. */
  | { name: "starting" }
  /** The handler's container has started. */
  | { name: "inPod" }
  /** It has been told to stop, in either mode, and holds the job until it has. */
  | { name: "stopping"; why: NonNullable<Attempt["stopping"]> }
);

export function phaseOf({ attempt, lastRun: run }: ScheduledJobStatus): Phase | undefined {
  if (!attempt || !run) return undefined;
  if (attempt.stopping) return { name: "stopping", why: attempt.stopping, run, attempt };
  if (attempt.process) return { name: "inProcess", run, attempt };
  if (!attempt.batchJobUid) return { name: "creating", run, attempt };
  return { name: run.status === "Running" ? "inPod" : "starting", run, attempt };
}

/** By when the phase is to be over. Past that the attempt moves on, or status says why it cannot. */
export function deadlineOf(
  { name, attempt }: Phase,
  { startTimeoutMs, isCommand }: Pick<Settings, "startTimeoutMs" | "isCommand">,
): number {
  switch (name) {
    case "inProcess":
      return goneAt(attempt);
    case "creating":
    case "starting":
      return Date.parse(attempt.startedAt) + startTimeoutMs;
    case "inPod":
      // A handler's Pod keeps its own timeout.
      return timeoutOf(attempt) + (isCommand ? 0 : OVERRUN_MS);
    case "stopping":
      return Date.parse(attempt.stoppingSince ?? attempt.startedAt) + EXPLAIN_AFTER_MS;
  }
}

export function timeoutOf(attempt: Attempt): number {
  return Date.parse(attempt.startedAt) + attempt.timeoutSeconds * 1000;
}

/** From then on, a runner that cannot be seen alive counts as gone. */
export function goneAt(attempt: Attempt): number {
  // The process of a hung handler outlives the timeout, and says so in status for as long as it does.
  const lastKnownAt = attempt.hungAt ? Date.parse(attempt.hungAt) : timeoutOf(attempt);
  return lastKnownAt + GONE_AFTER_TIMEOUT_MS;
}

/** Undefined too for one that came with a copy, or that an earlier version has claimed past. */
export function reservationOf(job: ScheduledJob): Reservation | undefined {
  const { reservation, claims = 0 } = job.status;
  return reservation?.claims === claims && isInitialised(job) ? reservation : undefined;
}

/** The deadline of the reserved phase. Past it, the occurrence is claimed as usual. */
export function startBy({ until, timeoutSeconds }: Reservation): number {
  return Date.parse(until) - timeoutSeconds * 1000 - GONE_AFTER_TIMEOUT_MS;
}

/** The `until` of a reservation with that deadline. */
export function untilOf(deadline: number, timeoutSeconds: number): number {
  return deadline + timeoutSeconds * 1000 + GONE_AFTER_TIMEOUT_MS;
}

/** Where the journal may know more of the job than its status does. */
export function placeOf(job: ScheduledJob): JournalPlace | undefined {
  const { attempt } = job.status;
  return attempt ? (isInitialised(job) ? attempt.journal : undefined) : reservationOf(job);
}
