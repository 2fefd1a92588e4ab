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

/** A job's status, with all that is needed to ask about its schedule. */
export interface Scheduled {
  readonly job: ScheduledJob;
  readonly settings: Settings;
  readonly status: ScheduledJobStatus;
}

/** The same, with what is known of the world. */
export interface Situation extends Scheduled {
  readonly facts: Facts;
  readonly status: Readonly<ScheduledJobStatus>;
}

/** A decision in the making. Rules replace fields of `status`, and never change what those fields hold. */
export interface Draft extends Situation {
  status: ScheduledJobStatus;
  /** Each change of a run, in order. A stretch holds only the occurrences that this decision added. */
  readonly changes: Run[];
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
