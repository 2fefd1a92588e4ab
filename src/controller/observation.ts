// What the features that watch an attempt from outside have in common: another replica's, or one in a Job's Pod.
import { phaseOf, type Phase } from "../api/phase.js";
import { isInitialised, type ScheduledJob } from "../api/scheduled-job.js";
import type { Facts, Observation } from "../rules/facts.js";

/** What a call has shown. Its age is on the monotonic clock, so that no step of the wall clock makes it look fresh. */
export type Finding = Omit<Observation, "confirmedAt"> & { ageMs: number };

/** The job's attempt, if this replica leads. An attempt in a status that came with a copy of the job never ran here. */
export function phaseToObserve(job: ScheduledJob, { leadingSince }: Facts): Phase | undefined {
  return leadingSince !== undefined && isInitialised(job) ? phaseOf(job.status) : undefined;
}

export function toObservation({ ageMs, ...found }: Finding, now: number): Observation {
  return { ...found, confirmedAt: now - Math.round(ageMs) };
}
