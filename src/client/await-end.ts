// Waits for the runs of a request. A wait rejects rather than go on for good, and leaves the request standing.
import { JobsAbove } from "../api/jobs-above.js";
import { isBlocked, listedAsOwed } from "../api/owed.js";
import {
  findCondition,
  hasEnded,
  openRequests,
  openRun,
  runsOf,
  schedulerOf,
  type Run,
  type ScheduledJob,
} from "../api/scheduled-job.js";
import { formatDuration } from "../schedule/duration.js";
import { readFirstOfChain } from "./chains.js";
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

/** The job as it was last read. */
interface Look {
  job: ScheduledJob;
  /** Set while the API server does not answer. */
  outage?: string;
}

export type Progress = Answer & Look;

/** The request's latest run, while the history has it. */
export function runOf({ job, request }: Answer): Run | undefined {
  return runsOf(job.status).find(({ id }) => id === request.runId);
}

/** Reports on a request until it has ended, and its last run with it. */
export async function awaitEnd(waiting: Waiting, taken: Answer, report: (now: Progress) => void): Promise<Answer> {
  const { id } = taken.request;
  const watch = new JobWatch(waiting, taken.job);
  let current: Progress = taken;
  for (;;) {
    report(current);
    const run = runOf(current);
    if (current.request.finishedAt && (!run || hasEnded(run))) return { job: current.job, request: current.request };

    const requestsAhead = openRequests(current.job.status).findIndex((each) => each.id === id);
    const look = await watch.next(Math.max(0, requestsAhead) * WAIT_A_PLACE_MS);
    const request = look.job.status.requests?.find((each) => each.id === id);
    if (!request)
      throw new Error(`The outcome is no longer on record: see \`scheduledjobs history ${look.job.metadata.name}\`.`);
    current = { ...look, request };
    if (!request.finishedAt || look.job.status.attempt) await watch.assertCanGoOn();
  }
}

/**
 * Gives the job once its replays are over. The replays of the jobs that it awaits come first, since those can unblock
 * days of its own. `below` is the path so far, by which a cycle is noticed.
 */
export async function awaitReplays(waiting: Waiting, given: ScheduledJob, below: string[] = []): Promise<ScheduledJob> {
  const path = [...below, given.metadata.name];
  let job = given;
  const awaitedBy = (each: ScheduledJob): string[] => listedAsOwed(each).flatMap(({ awaits }) => awaits ?? []);
  const names = new Set(awaitedBy(job));
  for (const name of names) {
    const above = path.includes(name) ? undefined : await waiting.jobs.read(name);
    if (!above) continue;
    const settled = await awaitReplays(waiting, above, path);
    job = await (job.spec.after === name ? awaitFollower : awaitNeeder)(waiting, job, settled);
    // A day that one job has done may go on to await another.
    for (const next of awaitedBy(job)) names.add(next);
  }
  const request = openRequests(job.status).findLast(({ action }) => action === "Replay");
  if (request) ({ job } = await awaitEnd(waiting, { job, request }, () => {}));
  return isFollowingRequest(job) ? awaitFollower(waiting, job, job) : job;
}

/** Gives the job once it has unblocked every day that `needed` has done. */
async function awaitNeeder(waiting: Waiting, needer: ScheduledJob, needed: ScheduledJob): Promise<ScheduledJob> {
  const watch = new JobWatch(waiting, needer);
  const first = await readFirstOfChain(waiting.jobs, needed);
  for (;;) {
    const { job, outage } = await watch.next();
    const latest = outage ? undefined : await reread(waiting, needed);
    const above =
      latest && new JobsAbove([{ field: "needs", job: latest, first }], () => undefined, waiting.clock.now());
    const blocked = listedAsOwed(job).filter((entry) => isBlocked(entry) && entry.awaits === needed.metadata.name);
    if (above && blocked.every((entry) => above.split(job, entry, () => "cursor").every(({ lack }) => lack)))
      return job;
    await watch.assertCanGoOn();
  }
}

/** Gives the follower once it has taken all outcomes that `upstream` has, and run those that were requested. */
export async function awaitFollower(
  waiting: Waiting,
  follower: ScheduledJob,
  upstream: ScheduledJob,
): Promise<ScheduledJob> {
  const watch = new JobWatch(waiting, follower);
  for (;;) {
    const { job, outage } = await watch.next();
    if (!outage && hasTakenAll(job, upstream) && !isFollowingRequest(job)) return job;
    await watch.assertCanGoOn();
  }
}

function hasTakenAll({ spec, status }: ScheduledJob, { metadata, status: { feed } }: ScheduledJob): boolean {
  // A later feed is that of a job which has been created again.
  const isStillFollower =
    spec.after === metadata.name && BigInt(status.upstream?.feed ?? 0) <= BigInt(feed?.version ?? 0);
  return (
    !isStillFollower || !feed?.count || (status.upstream?.feed === feed.version && status.upstream.taken >= feed.count)
  );
}

function isFollowingRequest({ status }: ScheduledJob): boolean {
  const run = openRun(status);
  // What a suspended job has in its inbox waits for its resume.
  const waiting = status.cursor?.paused ? [] : (status.inbox ?? []);
  return [...waiting, ...(run?.follows ? [run] : [])].some(({ trigger }) => trigger !== "Schedule");
}

/** Reads one job again and again, and notices when nothing can be expected of it any more. */
class JobWatch {
  private look: Look;
  private readonly pause: ReturnType<typeof pacer>;
  private readonly outageFor: ReturnType<typeof stopwatch>;
  private readonly notReadyFor: ReturnType<typeof stopwatch>;
  private readonly heartbeatFor: ReturnType<typeof stopwatch>;
  private heartbeatDue: number;

  constructor(
    private readonly waiting: Waiting,
    job: ScheduledJob,
  ) {
    const { clock } = waiting;
    this.look = { job };
    this.pause = pacer(waiting);
    this.outageFor = stopwatch(clock);
    this.notReadyFor = stopwatch(clock);
    this.heartbeatFor = stopwatch(clock);
    this.heartbeatDue = clock.monotonic() + HEARTBEAT_POLL_MS;
  }

  /** Pauses, and reads the job. During an outage it gives the job as it last was. */
  async next(backoffMs = 0): Promise<Look> {
    await this.pause(backoffMs);
    if (this.waiting.signal?.aborted) throw this.giveUp("Stopped waiting.");
    const { job, outage: earlierOutage } = this.look;
    try {
      this.look = { job: await reread(this.waiting, job) };
    } catch (error) {
      if (!isTransient(error, earlierOutage !== undefined)) throw error;
      this.look = { job, outage: error.message };
    }
    const { outage } = this.look;
    if (this.outageFor(outage !== undefined) >= STANDSTILL_MS.outage && outage) throw this.giveUp(outage);
    return this.look;
  }

  /** Throws if the job has not been ready, or its scheduler has had no leader, for too long. */
  async assertCanGoOn(): Promise<void> {
    const { jobs, clock } = this.waiting;
    const { job, outage } = this.look;
    const ready = findCondition(job.status, "Ready");
    const isStuck = ready?.status === "False" && !job.status.attempt && !outage;
    if (this.notReadyFor(isStuck) >= STANDSTILL_MS.notReady && isStuck)
      throw this.giveUp(`${job.metadata.name} is no longer ready (${ready.reason}): ${ready.message}`);

    if (clock.monotonic() < this.heartbeatDue) return;
    this.heartbeatDue = clock.monotonic() + HEARTBEAT_POLL_MS;
    const heartbeat = await jobs.heartbeat(schedulerOf(job));
    if (this.heartbeatFor(heartbeat) >= STANDSTILL_MS.noLeader && heartbeat !== undefined) {
      throw this.giveUp(
        `The scheduler "${schedulerOf(job)}" has had no leader for ${formatDuration(STANDSTILL_MS.noLeader)}.`,
      );
    }
  }

  private giveUp(why: string): Error {
    const { name } = this.look.job.metadata;
    return new Error(
      `${why.replace(/\.?$/, ".")} The request stands: see \`scheduledjobs history ${name}\`, or \`scheduledjobs cancel ${name}\`.`,
    );
  }
}
