import type { Run, ScheduledJob, ScheduledJobStatus } from "../resource/scheduled-job.js";
import type { Settings } from "../resource/settings.js";
import { followAttempt } from "./attempt.js";
import type { Draft } from "./draft.js";
import type { Facts } from "./facts.js";
import { takeRequest, trimRequests } from "./requests.js";
import { adopt, followSpec, skipOverlaps } from "./schedule.js";
import { claimNext } from "./start.js";
import { presentRuns, presentSpec } from "./status.js";

export interface Decision {
  /** The status to write, guarded by the job's resourceVersion. Undefined when nothing changes. */
  status: ScheduledJobStatus | undefined;
  /** The changes of runs that the write records, in order. */
  changes: Run[];
  /** When to decide again, if nothing else happens first. */
  wakeAt: number | undefined;
}

/** Every scheduling rule, as a pure function. Nothing may be done on its word until the status is written. */
export function decide(job: ScheduledJob, settings: Settings, facts: Facts): Decision {
  const draft: Draft = { job, settings, facts, status: { ...job.status }, changes: [], wakeAt: undefined };
  if (facts.leadingSince === undefined) followAttempt(draft);
  else lead(draft);
  presentRuns(draft);

  const { changes, wakeAt } = draft;
  if (storesAlike(draft.status, job.status)) return { status: undefined, changes: [], wakeAt };
  // Old answers go only along with another change, so that an idle job costs no write.
  trimRequests(draft);
  return { status: statusAsStored(draft), changes: asStored(changes), wakeAt };
}

function lead(draft: Draft): void {
  const readiness = draft.settings.problem ?? draft.facts.readiness;
  const isNew = draft.status.cursor?.uid !== draft.job.metadata.uid;
  if (isNew && readiness === "checking") return;
  adopt(draft);
  followAttempt(draft);
  skipOverlaps(draft);
  followSpec(draft);
  takeRequest(draft);
  if (readiness === "ready") claimNext(draft);
  if (readiness !== "checking") presentSpec(draft, readiness === "ready" ? undefined : readiness);
}

/** Runs that are already in the stored history are most of a status, so they are shared and not copied. */
function statusAsStored({ job, status: { history, ...rest } }: Draft): ScheduledJobStatus {
  const stored = new Set(job.status.history);
  const status: ScheduledJobStatus = asStored(rest);
  if (history) status.history = history.map((run) => (stored.has(run) ? run : asStored(run)));
  return status;
}

/** Drops undefined fields, as the API server would. */
function asStored<T>(value: T): T {
  return JSON.parse(JSON.stringify(value)) as T;
}

/** Quick for the usual decision, which changes nothing: what no rule replaced is still the same object. */
function storesAlike(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a !== "object" || typeof b !== "object" || !a || !b) return false;
  const [left, right] = [a, b] as [Record<string, unknown>, Record<string, unknown>];
  return (
    Object.keys(left).every((key) => storesAlike(left[key], right[key])) &&
    Object.keys(right).every((key) => key in left || right[key] === undefined)
  );
}
