// Wakes jobs at times of the wall clock, with one timer for all that share a time.
//
// What must always hold: a key has at most one wake time, and is never woken before it.
import type { Cancel, Clock } from "../lib/clock.js";

/** Deciding thousands of jobs in one go would block the event loop for seconds. */
const KEYS_PER_TURN = 100;

interface Alarm {
  /** For each key, whether it may be woken gradually, after the others. */
  keys: Map<string, boolean>;
  cancel: Cancel;
}

export class Alarms {
  private readonly times = new Map<string, number>();
  private readonly alarms = new Map<number, Alarm>();
  private readonly unwoken = new Set<string>();
  private cancelTurn: Cancel | undefined;
  private isStopped = false;

  constructor(
    private readonly clock: Clock,
    private readonly wake: (key: string) => void,
  ) {}

  /** Replaces the key's wake time, and a gradual wake that is still to come. */
  set(key: string, time: number | undefined, mayBeLate = false): void {
    this.unwoken.delete(key);
    const before = this.times.get(key);
    if (before !== undefined && before !== time) this.leave(key, before);
    if (time === undefined || this.isStopped) return;
    const alarm = this.alarms.get(time) ?? { keys: new Map(), cancel: this.clock.at(time, () => this.ring(time)) };
    this.alarms.set(time, alarm);
    this.times.set(key, time);
    alarm.keys.set(key, mayBeLate);
  }

  /** Wakes these keys now, but only a few in each turn of the event loop. */
  wakeGradually(keys: Iterable<string>): void {
    for (const key of keys) this.unwoken.add(key);
    if (this.unwoken.size > 0 && !this.isStopped) this.cancelTurn ??= this.clock.after(0, () => this.takeTurn());
  }

  stop(): void {
    this.isStopped = true;
    this.cancelTurn?.();
    for (const { cancel } of this.alarms.values()) cancel();
  }

  private leave(key: string, time: number): void {
    const { keys, cancel } = this.alarms.get(time)!;
    this.times.delete(key);
    keys.delete(key);
    if (keys.size > 0) return;
    cancel();
    this.alarms.delete(time);
  }

  private ring(time: number): void {
    const late: string[] = [];
    for (const [key, mayBeLate] of this.alarms.get(time)!.keys) {
      this.times.delete(key);
      if (mayBeLate) late.push(key);
      else this.wake(key);
    }
    this.alarms.delete(time);
    this.wakeGradually(late);
  }

  private takeTurn(): void {
    this.cancelTurn = undefined;
    let room = KEYS_PER_TURN;
    for (const key of this.unwoken) {
      if (room-- === 0) break;
      this.unwoken.delete(key);
      this.wake(key);
    }
    this.wakeGradually([]);
  }
}
