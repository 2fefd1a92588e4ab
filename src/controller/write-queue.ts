// The order in which jobs get to write their status, when the API server takes fewer writes than they ask for.
//
// What must always hold: a cancel never waits behind a backlog, and no kind of write waits for good.
import type { ScheduledJob } from "../api/scheduled-job.js";
import { placeInLine } from "../api/settings.js";
import type { Clock } from "../lib/clock.js";
import { URGENCIES, type Urgency, type Write } from "../rules/decide.js";
import type { JobCache } from "./job-cache.js";
import { WorkQueue } from "./work-queue.js";

/** Each write needs a connection, and after a quiet spell each connection costs a TLS handshake. */
const CONCURRENT_WRITES = 8;
/** Each write in flight slows a busy API server down for the others, so writes that can wait get only a few places. */
const BACKGROUND_WRITES = { usually: 4, besideFastWrites: 1 };
/** For how long each kind of background write gives way to all others. */
const PATIENCE_MS: Partial<Record<Urgency, number>> = { note: 2000, bulk: 45_000 };
/** No write waits long in a queue that is shorter than this. */
const SHORT_QUEUE = 50;
/** Bulk writes that are needed within the same period of this length go in the order in which they came. */
const BULK_ORDER_STEP_MS = 10_000;
const SHORTEST_INTERVAL_MS = 1000;

interface Writer {
  /** The job's turn. If it rejects, the job backs off. */
  write(this: void, uid: string): Promise<void>;
  failed(this: void, uid: string, error: unknown): void;
  /** The job's turn or its backoff is over. */
  wake(this: void, uid: string): void;
  needsFastWrites(): boolean;
}

/** A work queue of job UIDs, ranked by the urgency of each job's next write. */
export class WriteQueue {
  private readonly queue: WorkQueue;
  private skipsBulk = false;

  constructor(clock: Clock, cache: JobCache, writer: Writer) {
    const capacity = {
      atOnce: CONCURRENT_WRITES,
      inBackground: () => (writer.needsFastWrites() ? BACKGROUND_WRITES.besideFastWrites : BACKGROUND_WRITES.usually),
    };
    this.queue = new WorkQueue(clock, capacity, {
      work: writer.write,
      failed: writer.failed,
      wake: writer.wake,
      shouldPace: (uid) => !keepsUp(cache.get(uid), clock.now()),
    });
  }

  get size(): number {
    return this.queue.size;
  }

  add(job: ScheduledJob, { urgency, neededBy }: Pick<Write, "urgency" | "neededBy">): void {
    if (urgency === "bulk" && this.skipsBulk) return this.withdraw(job.metadata.uid);
    // In a short queue, to write outcomes before claims would gain nothing, and double the time to the last start.
    const waitsWithClaims = urgency === "outcome" && this.queue.size < SHORT_QUEUE;
    const rank = URGENCIES.indexOf(waitsWithClaims ? "change" : urgency);
    // Bulk writes go by when they are needed, whatever their groups. A small burst would otherwise look overdue behind a large one.
    const place =
      neededBy === undefined
        ? placeInLine(job, rank)
        : { group: "", rank, order: Math.floor(neededBy / BULK_ORDER_STEP_MS) };
    this.queue.add(job.metadata.uid, { ...place, patienceMs: PATIENCE_MS[urgency] });
  }

  withdraw(uid: string): void {
    this.queue.withdraw(uid);
  }

  /** From now on, no `bulk` write gets a turn. */
  skipBulk(): void {
    this.skipsBulk = true;
    this.queue.withdrawRank(URGENCIES.indexOf("bulk"));
  }

  failuresOf(uid: string): number {
    return this.queue.failuresOf(uid);
  }

  forget(uid: string): void {
    this.queue.forget(uid);
  }

  stop(): void {
    this.queue.stop();
  }
}

/**
 * Whether the job's last run is a scheduled one that fell due under a second ago, which is the shortest `interval`.
 * Such a job is not behind, so its writes are not paced: a pause could make it miss its next occurrence.
 */
function keepsUp(job: ScheduledJob | undefined, now: number): boolean {
  const run = job?.status.lastRun;
  return run?.trigger === "Schedule" && now - Date.parse(run.scheduledAt) < SHORTEST_INTERVAL_MS;
}
