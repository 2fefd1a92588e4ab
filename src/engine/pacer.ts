import type { Clock } from "../lib/clock.js";

const WRITES_IN_A_ROW = 4;
const PAUSE_IN_WRITES = 3;
const LONGEST_PAUSE_MS = 1000;

/**
 * A backlog of quick runs writes one job's status with no gap. Anybody else's patch, a cancel included, then keeps
 * losing the race inside the API server until it times out. So after a few writes in a row the job takes a pause.
 */
export class Pacer {
  private readonly latest = new Map<string, { inARow: number; endedAt: number; tookMs: number }>();

  constructor(private readonly clock: Pick<Clock, "monotonic">) {}

  async time<T>(name: string, write: () => Promise<T>): Promise<T> {
    const beganAt = this.clock.monotonic();
    const result = await write();
    const endedAt = this.clock.monotonic();
    const before = this.latest.get(name);
    const follows = before && before.inARow < WRITES_IN_A_ROW && beganAt - before.endedAt < pauseAfter(before.tookMs);
    this.latest.set(name, { inARow: follows ? before.inARow + 1 : 1, endedAt, tookMs: endedAt - beganAt });
    return result;
  }

  /** How long the job's next write is still to wait. */
  remainingMs(name: string): number {
    const latest = this.latest.get(name);
    if (!latest || latest.inARow < WRITES_IN_A_ROW) return 0;
    return Math.max(0, latest.endedAt + pauseAfter(latest.tookMs) - this.clock.monotonic());
  }

  forget(name: string): void {
    this.latest.delete(name);
  }
}

function pauseAfter(writeMs: number): number {
  return Math.min(writeMs * PAUSE_IN_WRITES, LONGEST_PAUSE_MS);
}
