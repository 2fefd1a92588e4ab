import type { Cancel, Clock } from "../lib/clock.js";

/** At most one pending wake-up for each key, on each of the two clocks. */
export class Alarms {
  private readonly times = new Map<string, { time: number; cancel: Cancel }>();
  private readonly delays = new Map<string, Cancel>();
  private stopped = false;

  constructor(
    private readonly clock: Clock,
    private readonly ring: (key: string) => void,
  ) {}

  at(key: string, time: number | undefined): void {
    const before = this.times.get(key);
    if (before?.time === time) return;
    before?.cancel();
    this.times.delete(key);
    if (time === undefined || this.stopped) return;
    const cancel = this.clock.at(time, () => {
      this.times.delete(key);
      this.ring(key);
    });
    this.times.set(key, { time, cancel });
  }

  after(key: string, delayMs: number | undefined): void {
    this.delays.get(key)?.();
    this.delays.delete(key);
    if (delayMs === undefined || this.stopped) return;
    const cancel = this.clock.after(delayMs, () => {
      this.delays.delete(key);
      this.ring(key);
    });
    this.delays.set(key, cancel);
  }

  clear(key: string): void {
    this.at(key, undefined);
    this.after(key, undefined);
  }

  stop(): void {
    this.stopped = true;
    for (const key of [...this.times.keys(), ...this.delays.keys()]) this.clear(key);
  }
}
