// A job has room for one request at a time, so many clients that ask at once compete for it. If all of them kept
// reading and writing, they would slow down the very scheduler that they wait for.
import { backoffMs } from "../lib/clock.js";

const FIRST_BACKOFF_MS = 250;
/** The longest backoff while no request is being placed or taken. */
const STALLED_BACKOFF_MS = 4000;
/** A read that takes longer than this suggests that other clients are loading the API server. */
export const QUICK_READ_MS = 250;
/** A write that loses the race costs the API server far more than a read, so it counts as several losses. */
const LOSSES_PER_LOST_WRITE = 3;

/** One client's estimate of how many others compete with it, and so of how long it should wait between reads. */
export class Contention {
  /** Each loss doubles the backoff. */
  private losses = 0;
  private quickestReadMs: number | undefined;
  /** The job's `lastRequest` when this client last gave way. */
  private gaveWayAt: { lastRequest: string | undefined } | undefined;

  /**
   * Whether to let others go first although the job has room for a request. A slow read is the only sign of other
   * clients that comes before writing. The choice is random, so that some of them go ahead.
   */
  shouldGiveWay(readMs: number, lastRequest: string | undefined): boolean {
    // A slow link makes every read slow, so a read is compared with the quickest one before it.
    const usualMs = Math.max(QUICK_READ_MS, this.quickestReadMs ?? 0);
    this.quickestReadMs = Math.min(this.quickestReadMs ?? Infinity, readMs);
    const isSlow = Math.random() > (usualMs / readMs) ** 3;
    // If nobody went ahead while this client gave way, the API server is slow for some other reason.
    const isAlone = this.gaveWayAt !== undefined && this.gaveWayAt.lastRequest === lastRequest;
    return isSlow && !isAlone;
  }

  gaveWay(readMs: number, lastRequest: string | undefined): void {
    this.gaveWayAt = { lastRequest };
    this.waited(readMs);
  }

  /** The client read the job and did not write. The slower the read was, the more clients there are likely to be. */
  waited(readMs: number): void {
    this.losses += 1 + Math.floor(readMs / QUICK_READ_MS);
  }

  lostWrite(): void {
    this.losses += LOSSES_PER_LOST_WRITE;
  }

  wonWrite(): void {
    this.losses = 0;
  }

  /**
   * `stalledMs` gives how long ago a request was last placed or taken. The backoff grows without limit only while
   * requests are moving. Otherwise the scheduler may be gone, and the client must look often enough to give up in time.
   */
  backoffMs(stalledMs: () => number): number {
    if (this.losses === 0) return 0;
    return backoffMs(this.losses, FIRST_BACKOFF_MS, stalledMs() > QUICK_READ_MS ? STALLED_BACKOFF_MS : Infinity);
  }
}
