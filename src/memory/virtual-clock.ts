import type { Cancel, Clock } from "../lib/clock.js";

interface Timer {
  /** On the monotonic clock, or for a wall timer on the wall clock. */
  time: number;
  isWall: boolean;
  callback(): void;
}

/** A clock that moves only when told to. */
export class VirtualClock implements Clock {
  private elapsed = 0;
  private readonly timers = new Set<Timer>();

  constructor(private wallOffset: number) {}

  now(): number {
    return this.wallOffset + this.elapsed;
  }

  monotonic(): number {
    return this.elapsed;
  }

  at(time: number, callback: () => void): Cancel {
    return this.add({ time, isWall: true, callback });
  }

  after(delayMs: number, callback: () => void): Cancel {
    return this.add({ time: this.elapsed + delayMs, isWall: false, callback });
  }

  /** Moves the wall clock alone, as an operator or NTP might. */
  step(deltaMs: number): void {
    this.wallOffset += deltaMs;
  }

  /** Lets time pass, waiting for `settle` before the first timer and after each moment at which some fire. */
  async advance(durationMs: number, settle: () => Promise<unknown>): Promise<void> {
    const end = this.elapsed + durationMs;
    for (;;) {
      await settle();
      let next = Infinity;
      for (const timer of this.timers) next = Math.min(next, this.dueAt(timer));
      if (next > end) break;
      this.elapsed = Math.max(this.elapsed, next);
      for (const timer of [...this.timers]) {
        if (this.dueAt(timer) <= this.elapsed && this.timers.delete(timer)) timer.callback();
      }
    }
    this.elapsed = end;
  }

  private dueAt({ time, isWall }: Timer): number {
    return isWall ? time - this.wallOffset : time;
  }

  private add(timer: Timer): Cancel {
    this.timers.add(timer);
    return () => this.timers.delete(timer);
  }
}
