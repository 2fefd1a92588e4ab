// What happens after the scheduler's process dies during attempts. A job that keeps crashing it backs off, and a
// handler that had many runs going at once (contention) is throttled.
import { createHash } from "node:crypto";
import { backoffMs } from "../lib/clock.js";
import type { ScheduledJob, ScheduledJobStatus } from "../api/scheduled-job.js";
import { HOUR, MINUTE, SECOND } from "../schedule/duration.js";
import { formatInstant, optionalTime } from "../schedule/instant.js";
import type { Draft, Situation } from "./draft.js";
import type { Contention } from "./facts.js";
import { wakeAt } from "./wake.js";

const FIRST_HOLD_MS = 30 * SECOND;
const MAX_HOLD_MS = HOUR;
/** Below this many runs no throttle is needed: their backoffs spread them out enough to find the culprit. */
const LEAST_CONTENDING_RUNS = 4;
/**
 * The kubelet resets its restart backoff after this long, so a crash after the throttle does not add to that backoff.
 */
const THROTTLE_MS = 10 * MINUTE;

/** The last log line of a process that ends itself. The line names the run, so that no other run is blamed. */
export const BLOCKED_MESSAGE = "a handler is blocking the process past its timeout; ending it";

/** Holds the job back for longer after each crash in a row. `hung`: the process exited because of this job's handler. */
export function countCrash({ job, status, facts }: Draft, hung: boolean): void {
  const count = (status.crashes?.count ?? 0) + 1;
  const blamed = blamedCrashes({ count, hung });
  const longest = blamed === 0 ? 0 : backoffMs(blamed, FIRST_HOLD_MS, MAX_HOLD_MS);
  // A job that only died alongside the culprit must not keep coming back at the same moment as it.
  const spread = createHash("sha256").update(`${job.metadata.name}/${count}`).digest().readUInt8() / 255;
  const holdUntil = formatInstant(facts.now + Math.round(longest * (1 - spread / 2)));
  status.crashes = { count, holdUntil, hung: hung || undefined };
}

/** How many of the crashes count against the job. The first may be any job's doing, unless this job's handler hung. */
export function blamedCrashes({ count, hung }: { count: number; hung?: boolean }): number {
  return hung ? count : count - 1;
}

/** The end of the job's crash backoff. No scheduled attempt starts before it. */
export function crashBackoffUntil({ status: { crashes } }: Situation): number {
  return crashes && blamedCrashes(crashes) > 0 ? Date.parse(crashes.holdUntil) : -Infinity;
}

/** The handler that had the most runs in a process that crashed, if they were many. `jobs` are all of the scheduler's. */
export function findContention(jobs: ScheduledJob[], processId: string, now: number): Contention | undefined {
  const runs = new Map<string, number>();
  for (const { spec, status } of jobs) {
    if (spec.handler && status.attempt?.process?.id === processId)
      runs.set(spec.handler, (runs.get(spec.handler) ?? 0) + 1);
  }
  const [handler = "", most = 0] = [...runs].sort((a, b) => b[1] - a[1])[0] ?? [];
  const isThrottled = jobs.some(({ spec, status }) => spec.handler === handler && throttleOf(status, now) < Infinity);
  return most >= (isThrottled ? 2 : LEAST_CONTENDING_RUNS) ? { handler, runs: most } : undefined;
}

export function throttle({ job, status, facts }: Draft, { handler, runs }: Contention): void {
  if (job.spec.handler !== handler) return;
  status.throttle = { limit: Math.floor(runs / 2), until: formatInstant(facts.now + THROTTLE_MS) };
}

/** The throttle for the limiter to apply now. */
export function currentThrottle(situation: Situation): number {
  const { job, status, facts } = situation;
  wakeAt(situation, optionalTime(status.throttle?.until));
  // Until it is known whether an attempt's process has crashed, more runs of its handler could crash this process too.
  const { observation } = facts;
  const mayHaveCrashed =
    job.status.attempt?.process && observation?.report.state === "unknown" && !observation.callError;
  return mayHaveCrashed ? 0 : throttleOf(status, facts.now);
}

/** How many in-process runs of this job's handler may go at once, as far as this job knows. */
export function throttleOf({ throttle }: ScheduledJobStatus, now: number): number {
  return throttle && now < Date.parse(throttle.until) ? throttle.limit : Infinity;
}
