// A reservation is a claim that is stored before its time. These are its forms, from stored to taken up or given back.
import { START_WINDOW_MS } from "../../resource/phase.js";
import {
  isInitialised,
  runsOf,
  type Reservation,
  type ScheduledJob,
  type ScheduledJobStatus,
} from "../../resource/scheduled-job.js";

export function reservationOf(job: ScheduledJob): Reservation | undefined {
  return isInitialised(job) ? job.status.attempt?.reservation : undefined;
}

/** The time before which the job's reservation does not start. */
export function notBefore({ status }: ScheduledJob): number {
  return Date.parse(status.attempt?.startedAt ?? "");
}

/** Whether the job has a reservation that its maker may still start. Only a leader takes one of those over. */
export function isLeftToItsMaker(job: ScheduledJob, now: number): boolean {
  return reservationOf(job) !== undefined && now < notBefore(job) + START_WINDOW_MS;
}

/** `claim` is the status that the ordinary rules would write at the due time. */
export function reserved(
  before: ScheduledJobStatus,
  { claims, cursor, specs, outbox, attempt, lastRun }: ScheduledJobStatus,
  place: Pick<Reservation, "page" | "slot">,
): ScheduledJobStatus {
  const process = attempt!.process!;
  return {
    ...{ ...before, claims, cursor, specs, outbox },
    history: runsOf(before),
    // Not Claimed, which a cancel may end without asking its runner.
    lastRun: { ...lastRun!, status: "Queued", startedAt: undefined },
    attempt: {
      ...attempt!,
      // A scheduler that knows no reservations would retry this at once if it saw the process die, and so run it early.
      process: { id: "reserved", name: process.name, host: "", pid: 0, startedAt: process.startedAt },
      reservation: { ...place, process, cursor: before.cursor!, previousRunId: before.lastRun?.id },
    },
  };
}

/** Changed just enough to come back on the watch. */
export function probed({ status }: ScheduledJob): ScheduledJobStatus {
  const attempt = status.attempt!;
  return { ...status, attempt: { ...attempt, reservation: { ...attempt.reservation!, probe: true } } };
}

/** As an ordinary attempt that is under way. */
export function takenUp({ status }: ScheduledJob, startedAt = status.attempt!.startedAt): ScheduledJobStatus {
  const { reservation, ...attempt } = status.attempt!;
  return {
    ...status,
    attempt: { ...attempt, startedAt, process: reservation!.process },
    lastRun: { ...status.lastRun!, status: "Running", startedAt },
  };
}

/** As if it had never been made. Undefined once a scheduler that knows no reservations has built on it. */
export function givenBack({ status }: ScheduledJob): ScheduledJobStatus | undefined {
  const { attempt, cursor, lastRun, history = [] } = status;
  if (attempt!.stopping || cursor?.through !== lastRun?.scheduledAt) return undefined;
  const { cursor: cursorBefore, previousRunId } = attempt!.reservation!;
  const previous = history.find(({ id, through }) => id === previousRunId && !through);
  return {
    ...status,
    attempt: undefined,
    // Such a scheduler may have seen a suspension.
    cursor: { ...cursorBefore, paused: cursor?.paused },
    lastRun: previous,
    history: history.filter((run) => run !== previous),
  };
}

/** For people, to whom a run that is not yet due has not begun. */
export function asShown(job: ScheduledJob, now: number): ScheduledJob {
  const status = reservationOf(job) && now < notBefore(job) ? givenBack(job) : undefined;
  return status ? { ...job, status } : job;
}

/** As an attempt that is not to be retried, whatever became of it. */
export function cancelled(job: ScheduledJob): ScheduledJobStatus {
  const status = takenUp(job);
  return { ...status, attempt: { ...status.attempt!, stopping: "Cancelled" } };
}
