import { findCondition, hasEnded, runsOf, schedulerOf, type ScheduledJob } from "../../resource/scheduled-job.js";
import { openRequests } from "../../runs/requests.js";
import { MINUTE } from "../../time/duration.js";
import type { Health, JobRow } from "./views.js";

/** Worst first. */
export const NEEDS_ATTENTION: Health[] = ["failing", "not-ready", "overdue", "missed", "unseen"];

export function isBusy({ status }: ScheduledJob): boolean {
  return (status.lastRun !== undefined && !hasEnded(status.lastRun)) || openRequests(status).length > 0;
}

/** The one thing that a person should know of a job. */
export function diagnose(
  job: ScheduledJob,
  now: number,
): Pick<JobRow, "health"> & Partial<Pick<JobRow, "problem" | "failedRunId">> {
  const { metadata, spec, status } = job;
  const scheduler = `the scheduler "${schedulerOf(job)}"`;
  if (status.cursor?.uid !== metadata.uid) return { health: "unseen", problem: `Not yet seen by ${scheduler}.` };
  const ready = findCondition(status, "Ready");
  if (ready?.status === "False") return { health: "not-ready", problem: ready.message };

  const runs = runsOf(status);
  const { lastRun } = status;
  if (lastRun?.error && !hasEnded(lastRun)) return { health: "failing", problem: lastRun.error };
  // The condition stays while the next run is under way, and outlives a small historyLimit.
  const ended = findCondition(status, "LastRunSucceeded");
  if (ended?.status === "False" && ended.reason !== "Cancelled") {
    return { health: "failing", problem: ended.message, failedRunId: runs.find((run) => run.status === "Failed")?.id };
  }

  if (spec.suspend) return { health: "suspended" };
  if (!isBusy(job) && now - Date.parse(status.nextRunAt ?? "") > MINUTE) {
    return { health: "overdue", problem: `A run is due, but ${scheduler} has not started it.` };
  }
  if (runs[0]?.status === "Missed") return { health: "missed", problem: runs[0].error };
  return { health: ended ? "healthy" : "new" };
}
