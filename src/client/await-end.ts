import { findCondition, hasEnded, openRequests, runsOf, schedulerOf, type Run } from "../api/scheduled-job.js";
import { formatDuration } from "../schedule/duration.js";
import { isTransient, pacer, reread, stopwatch, type Waiting } from "./polling.js";
import type { Answer } from "./submit.js";

const HEARTBEAT_POLL_MS = 5000;
/**
 * Added to the pause for each request that is ahead of this one, since a request far down the queue need not look
 * often.
 */
const WAIT_A_PLACE_MS = 200;
/** How long each kind of standstill is waited out. A rollout can cause any of them for a while. */
export const STANDSTILL_MS = { outage: 300_000, noLeader: 60_000, notReady: 30_000 };

export interface Progress extends Answer {
  /** Set while the API server does not answer. */
  outage?: string;
}

/** The request's latest run, while the history has it. */
export function runOf({ job, request }: Answer): Run | undefined {
  return runsOf(job.status).find(({ id }) => id === request.runId);
}

/** Reports on a request until it has ended, and its last run with it. Rejects rather than wait for good. */
export async function awaitEnd(waiting: Waiting, taken: Answer, report: (now: Progress) => void): Promise<Answer> {
  const { jobs, clock, signal } = waiting;
  const { name } = taken.job.metadata;
  const [outageFor, heartbeatFor, notReadyFor] = [stopwatch(clock), stopwatch(clock), stopwatch(clock)];
  const giveUp = (why: string): Error =>
    new Error(`${why} The request stands: see \`scheduledjobs history ${name}\`, or \`scheduledjobs cancel ${name}\`.`);
  const pause = pacer(waiting);
  let current: Progress = taken;
  let heartbeatDue = clock.monotonic() + HEARTBEAT_POLL_MS;

  for (;;) {
    report(current);
    const run = runOf(current);
    if (current.request.finishedAt && (!run || hasEnded(run))) return { job: current.job, request: current.request };
    await pause(
      Math.max(
        0,
        openRequests(current.job.status).findIndex(({ id }) => id === taken.request.id),
      ) * WAIT_A_PLACE_MS,
    );
    if (signal?.aborted) throw giveUp("Stopped waiting.");

    current = await look(waiting, current);
    const { job, request, outage } = current;
    if (outageFor(outage !== undefined) >= STANDSTILL_MS.outage && outage) throw giveUp(outage.replace(/\.?$/, "."));
    if (request.finishedAt && !job.status.attempt) continue;

    const ready = findCondition(job.status, "Ready");
    const isStuck = ready?.status === "False" && !job.status.attempt && !outage;
    if (notReadyFor(isStuck) >= STANDSTILL_MS.notReady && isStuck) {
      throw giveUp(`${name} is no longer ready (${ready.reason}): ${ready.message.replace(/\.?$/, ".")}`);
    }
    if (clock.monotonic() < heartbeatDue) continue;
    heartbeatDue = clock.monotonic() + HEARTBEAT_POLL_MS;
    const heartbeat = await jobs.heartbeat(schedulerOf(job));
    if (heartbeatFor(heartbeat) >= STANDSTILL_MS.noLeader && heartbeat !== undefined) {
      throw giveUp(
        `The scheduler "${schedulerOf(job)}" has had no leader for ${formatDuration(STANDSTILL_MS.noLeader)}.`,
      );
    }
  }
}

async function look(waiting: Waiting, before: Progress): Promise<Progress> {
  try {
    const job = await reread(waiting, before.job);
    const request = job.status.requests?.find(({ id }) => id === before.request.id);
    if (request) return { job, request };
    throw new Error(`The outcome is no longer on record: see \`scheduledjobs history ${job.metadata.name}\`.`);
  } catch (error) {
    if (!isTransient(error, before.outage !== undefined)) throw error;
    return { ...before, outage: error.message };
  }
}
