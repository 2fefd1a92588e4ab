// Reads from status the phase and the deadlines of the attempt under way, and of the reservation that may come before
// it. rules/attempt.ts moves an attempt from phase to phase.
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
/**
 * A runner starts an attempt within this time of its claim, so that the attempt is over before it can count as gone.
 */
export const START_WINDOW_MS = 25_000;
const GONE_AFTER_TIMEOUT_MS = 60_000;
/** A burst admits runs for this long after its due time, and for a little longer for each of its jobs. */
export const LEAST_ADMISSION_MS = 30_000;
/** When status explains a wait. Longer than a Pod's default grace period, yet soon enough to show within a minute. */
export const EXPLAIN_AFTER_MS = 45_000;

export type Phase = { run: Run; attempt: Attempt } & (
  | /** The handler runs in the scheduler that claimed it. */
    { name: "inProcess" }
    /** Claimed in Job mode. No Job is recorded, so none can start. */
  | { name: "creating" }
  /** The Job is recorded in status, and has yet to be unsuspended and to start its Pod. */
  | { name: "starting" }
  /** The handler's container has started. */
  | { name: "inPod" }
  /** The attempt has been told to stop, in either mode, and blocks the job until it has stopped. */
  | { name: "stopping"; why: NonNullable<Attempt["stopping"]> }
);

export function phaseOf({ attempt, lastRun: run }: ScheduledJobStatus): Phase | undefined {
  if (!attempt || !run) return undefined;
  if (attempt.stopping) return { name: "stopping", why: attempt.stopping, run, attempt };
  if (attempt.process) return { name: "inProcess", run, attempt };
  if (!attempt.batchJobUid) return { name: "creating", run, attempt };
  return { name: run.status === "Running" ? "inPod" : "starting", run, attempt };
}

/** When the phase should be over. After that the attempt moves on, or status says why it cannot. */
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
      // A handler's Pod enforces its own timeout, and is given time to do so.
      return timeoutOf(attempt) + (isCommand ? 0 : OVERRUN_MS);
    case "stopping":
      return Date.parse(attempt.stoppingSince ?? attempt.startedAt) + EXPLAIN_AFTER_MS;
  }
}

export function timeoutOf(attempt: Attempt): number {
  return Date.parse(attempt.startedAt) + attempt.timeoutSeconds * 1000;
}

/** The time from which a runner that cannot be seen alive counts as gone. */
export function goneAt(attempt: Attempt): number {
  // The process of a hung handler outlives the timeout, and keeps updating `hungAt` for as long as it lives.
  const lastKnownAt = attempt.hungAt ? Date.parse(attempt.hungAt) : timeoutOf(attempt);
  return lastKnownAt + GONE_AFTER_TIMEOUT_MS;
}

/**
 * The job's reservation, if it is valid. It is not if it came with a restored copy, or if an attempt was claimed after
 * it.
 */
export function reservationOf(job: ScheduledJob): Reservation | undefined {
  const { reservation, claims = 0 } = job.status;
  return reservation?.claims === claims && isInitialised(job) ? reservation : undefined;
}

/** The deadline for starting a reserved run. After it, the occurrence is claimed as usual. */
export function startBy({ until, timeoutSeconds }: Reservation): number {
  return Date.parse(until) - timeoutSeconds * 1000 - GONE_AFTER_TIMEOUT_MS;
}

/** By when status should have a reserved run. The larger its burst, the longer that takes, however early the run starts. */
export function recordDeadline(reservation: Reservation): number {
  return Math.max(Date.parse(reservation.scheduledAt), startBy(reservation) - LEAST_ADMISSION_MS);
}

/** The `until` of a reservation with that deadline. */
export function untilOf(deadline: number, timeoutSeconds: number): number {
  return deadline + timeoutSeconds * 1000 + GONE_AFTER_TIMEOUT_MS;
}

/** The job's slot in the journal, which may know more of its reservation or attempt than status does. */
export function placeOf(job: ScheduledJob): JournalPlace | undefined {
  const { attempt } = job.status;
  if (!attempt) return reservationOf(job);
  return isInitialised(job) ? attempt.journal : undefined;
}
