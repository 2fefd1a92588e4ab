// Which of the occurrences that a job owes are on their way to being run. With this, any number of people can ask for a
// replay or a catch-up any number of times, and each occurrence runs once.
import type { TimeRange } from "../schedule/cadence.js";
import { firstOf, only, partsOutside, periodOf, type OwedEntry } from "./owed-entry.js";
import { entryAt, isFailure, isUnblocked, listedAsOwed } from "./owed.js";
import { openRequests, openRun, type ScheduledJob, type TakenRequest } from "./scheduled-job.js";

/** A series is a request that replays each occurrence of its scope that is owed, from `next` up to `through`. */
export type Series = TakenRequest & Record<"next" | "through", string>;

export function isSeries(request: TakenRequest): request is Series {
  return request.next !== undefined && request.through !== undefined;
}

/** A series with no scope is that of `replay --failed`. */
export function isInScope(entry: OwedEntry, scope: TakenRequest["scope"]): boolean {
  if (scope === "Owed") return true;
  if (scope === "Unblocked") return isUnblocked(entry);
  return scope === "Suspension" ? entry.reason === "Suspended" : isFailure(entry);
}

/** The period that a series has yet to go through. */
export function restOf({ next, through }: Series): TimeRange {
  return periodOf({ scheduledAt: next, through });
}

/** The parts of these entries that no replay is running, or is going to run. */
export function notBeingReplayed(job: ScheduledJob, entries: OwedEntry[]): OwedEntry[] {
  let left = entries;
  for (const time of timesOfSingleReplays(job)) left = partsOutside(job, left, only(time));
  for (const series of openRequests(job.status).filter(isSeries)) {
    left = left.flatMap((entry) =>
      isInScope(entry, series.scope) ? partsOutside(job, [entry], restOf(series)) : entry,
    );
  }
  return left;
}

/** Whether a replay of that occurrence is going, or waits its turn. */
export function isBeingReplayed(job: ScheduledJob, time: number): boolean {
  if (timesOfSingleReplays(job).includes(time)) return true;
  const entry = entryAt(job, listedAsOwed(job), time);
  return entry !== undefined && !entryAt(job, notBeingReplayed(job, [entry]), time);
}

/** The times of the replays that are no series: the one that is going, those in the inbox, and those that were requested. */
function timesOfSingleReplays({ status }: ScheduledJob): number[] {
  const runs = [openRun(status) ?? [], status.inbox ?? []].flat().filter(({ trigger }) => trigger === "Replay");
  const requested = openRequests(status).flatMap(({ action, next, through }) =>
    action === "Replay" && next && !through ? Date.parse(next) : [],
  );
  return [...runs.map(firstOf), ...requested];
}
