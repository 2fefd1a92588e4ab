// Converts what earlier releases stored in another form, so that the rest of the code knows only the present form.
import { formatInstant } from "../schedule/instant.js";
import { START_WINDOW_MS, untilOf } from "./phase.js";
import type { ScheduledJob, ScheduledJobStatus } from "./scheduled-job.js";

/**
 * Version 0.2.0 stored a reservation as the attempt that it would become, along with the cursor to restore if it was
 * dropped.
 */
export function currentStatus({ metadata, status }: ScheduledJob): ScheduledJobStatus {
  const { attempt: { reservation: older, ...attempt } = {}, lastRun, cursor, history = [] } = status;
  if (!older || !lastRun || !("claim" in attempt)) return status;
  const { page, slot, process, previousRunId } = older;
  const { claim, timeoutSeconds, stopping } = attempt;
  // Version 0.1.0 has mistaken the reservation for an attempt and changed status since, so the old cursor cannot be
  // restored.
  if (stopping || cursor?.through !== lastRun.scheduledAt) {
    return { ...status, attempt: { ...attempt, process, journal: { page, slot }, stopping: "Cancelled" } };
  }
  const previous = history.find(({ id, through }) => id === previousRunId && !through);
  const { scheduledAt, catchUp, generation = status.observedGeneration ?? metadata.generation } = lastRun;
  const until = formatInstant(untilOf(Date.parse(scheduledAt) + START_WINDOW_MS, timeoutSeconds));
  const claims = claim - 1;
  return {
    ...status,
    claims,
    attempt: undefined,
    lastRun: previous,
    history: history.filter((run) => run !== previous),
    cursor: { ...older.cursor, paused: cursor.paused },
    reservation: { scheduledAt, catchUp, timeoutSeconds, until, claims, generation, page, slot, process },
  };
}
