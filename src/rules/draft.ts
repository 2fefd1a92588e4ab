// What the rules read and write while a job is being decided.
import { statusLine } from "../lib/error-text.js";
import {
  findCondition,
  type Condition,
  type Run,
  type ScheduledJob,
  type ScheduledJobStatus,
} from "../api/scheduled-job.js";
import type { Settings } from "../api/settings.js";
import { formatInstant } from "../schedule/instant.js";
import type { Facts } from "./facts.js";

/** A job with all that is needed to ask about its schedule. `status` may be newer than `job.status`. */
export interface Scheduled {
  readonly job: ScheduledJob;
  readonly settings: Settings;
  readonly status: ScheduledJobStatus;
}

/** What a rule gets if it only reads status. */
export interface Situation extends Scheduled {
  readonly facts: Facts;
  readonly status: Readonly<ScheduledJobStatus>;
  /** The earliest time at which a rule has asked to be woken, or Infinity. Only wake.ts sets it. */
  readonly alarm: { at: number };
}

/**
 * What a rule gets if it changes status. A rule replaces fields of `status` and never mutates their values, which are
 * shared with the stored status.
 */
export interface Draft extends Situation {
  status: ScheduledJobStatus;
  /** Each change of a run, in order. A range here holds only the occurrences that this decision added. */
  readonly changes: Run[];
}

/** The job with the status that is being drafted. */
export function draftedJob({ job, status }: Scheduled): ScheduledJob {
  return { ...job, status };
}

export function setLastRun(draft: Draft, run: Run): void {
  draft.status.lastRun = run;
  draft.changes.push(run);
}

export function setCondition(
  { status, facts }: { status: ScheduledJobStatus; facts: Pick<Facts, "now"> },
  type: "Ready" | "Stalled" | "Completed" | "LastRunSucceeded",
  holds: boolean,
  { reason, message }: Pick<Condition, "reason" | "message">,
): void {
  const value = holds ? "True" : "False";
  const before = findCondition(status, type);
  const condition: Condition = {
    type,
    status: value,
    reason,
    message: message === before?.message ? message : statusLine(message),
    lastTransitionTime:
      before?.status === value ? before.lastTransitionTime : formatInstant(Math.floor(facts.now / 1000) * 1000),
  };
  const conditions = status.conditions ?? [];
  status.conditions = before ? conditions.with(conditions.indexOf(before), condition) : [...conditions, condition];
}
