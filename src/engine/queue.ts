import { backoffMs, soon, type Cancel, type Clock } from "../lib/clock.js";

const FIRST_BACKOFF_MS = 100;
const LONGEST_BACKOFF_MS = 5000;
const TURNS_IN_A_ROW = 4;
const PAUSE_IN_TURNS = 3;
const LONGEST_PAUSE_MS = 1000;

/** Groups take turns. Within a group the lowest rank goes first, and rank 0 goes before every group. */
export interface Place {
  group: string;
  rank: number;
}

export interface Worker {
  /** One turn of a key. If it rejects, the key backs off. */
  work(key: string): Promise<void>;
  failed(key: string, error: unknown): void;
  /** The key's turn, its backoff or its wait is over. It gets another turn only if it is added again. */
  wake(key: string): void;
}

interface Entry {
  place?: Place;
  isWorking: boolean;
  /** Set while the key backs off or pauses. */
  cancelRest?: Cancel;
  failures: number;
  streak: { turns: number; continuesUntil: number };
  alarm?: { time: number; cancel: Cancel };
}

/** Gives keys their turns: a few at a time, each once at a time, fairly, and with backoff. It also wakes them. */
export class Queue {
  private readonly entries = new Map<string, Entry>();
  private readonly urgent = new Set<string>();
  /** By group, in the order of their turns; and then by rank. */
  private readonly lanes = new Map<string, (Set<string> | undefined)[]>();
  private waiting = 0;
  private working = 0;
  private isScheduled = false;
  private isStopped = false;

  constructor(
    private readonly clock: Clock,
    private readonly concurrency: number,
    private readonly worker: Worker,
  ) {}

  /** How many keys are at work or wait for a turn. Those that rest do not count. */
  get size(): number {
    return this.waiting + this.working;
  }

  /** How often in a row the key has failed, while it backs off. */
  failuresOf(key: string): number {
    const entry = this.entries.get(key);
    return entry?.cancelRest ? entry.failures : 0;
  }

  /** Asks for a turn. A key that is at work or resting is woken afterwards instead. */
  add(key: string, place: Place): void {
    const entry = this.entry(key);
    if (entry.isWorking || entry.cancelRest) return;
    if (entry.place?.group === place.group && entry.place.rank === place.rank) return;
    this.withdraw(key);
    entry.place = place;
    this.lane(place).add(key);
    this.waiting++;
    this.schedule();
  }

  withdraw(key: string): void {
    const entry = this.entries.get(key);
    if (!entry?.place) return;
    const { group, rank } = entry.place;
    this.lane(entry.place).delete(key);
    entry.place = undefined;
    this.waiting--;
    if (rank > 0 && !this.lanes.get(group)?.some((lane) => lane?.size)) this.lanes.delete(group);
  }

  /** Replaces the key's wake time, which is on the wall clock. */
  wakeAt(key: string, time: number | undefined): void {
    const alarm = this.entries.get(key)?.alarm;
    if (alarm?.time === time) return;
    alarm?.cancel();
    const entry = this.entry(key);
    const ring = (): void => {
      entry.alarm = undefined;
      this.worker.wake(key);
    };
    entry.alarm = time === undefined || this.isStopped ? undefined : { time, cancel: this.clock.at(time, ring) };
  }

  forget(key: string): void {
    const entry = this.entries.get(key);
    if (!entry) return;
    this.withdraw(key);
    this.wakeAt(key, undefined);
    entry.cancelRest?.();
    entry.cancelRest = undefined;
    if (!entry.isWorking) this.entries.delete(key);
  }

  /** Leaves no timer. A key that is added later still gets its turn, but no second one if that fails. */
  stop(): void {
    this.isStopped = true;
    for (const key of this.entries.keys()) this.forget(key);
  }

  private entry(key: string): Entry {
    const entry = this.entries.get(key) ?? { isWorking: false, failures: 0, streak: { turns: 0, continuesUntil: 0 } };
    this.entries.set(key, entry);
    return entry;
  }

  private lane({ group, rank }: Place): Set<string> {
    if (rank === 0) return this.urgent;
    const lanes = this.lanes.get(group) ?? [];
    this.lanes.set(group, lanes);
    return (lanes[rank] ??= new Set());
  }

  /** Later, so that keys that are added together are ordered together. */
  private schedule(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    soon(() => {
      this.isScheduled = false;
      while (this.working < this.concurrency && this.waiting > 0) void this.takeTurn(this.next());
    });
  }

  private next(): string {
    const [urgent] = this.urgent;
    if (urgent !== undefined) return urgent;
    const [[group, lanes] = ["", []]] = this.lanes;
    this.lanes.delete(group);
    this.lanes.set(group, lanes);
    const [key = ""] = lanes.find((lane) => lane?.size) ?? [];
    return key;
  }

  private async takeTurn(key: string): Promise<void> {
    const entry = this.entry(key);
    this.withdraw(key);
    entry.isWorking = true;
    this.working++;
    const beganAt = this.clock.monotonic();
    try {
      await this.worker.work(key);
      entry.failures = 0;
    } catch (error) {
      entry.failures++;
      this.worker.failed(key, error);
    }
    entry.isWorking = false;
    this.working--;
    if (entry.failures > 0) this.rest(key, entry, backoffMs(entry.failures, FIRST_BACKOFF_MS, LONGEST_BACKOFF_MS));
    else this.pace(key, entry, beganAt);
    this.worker.wake(key);
    this.schedule();
  }

  /**
   * A backlog of quick runs writes one job's status with no gap. Anybody else's patch, a cancel included, then keeps
   * losing the race inside the API server until it times out. So after a few turns in a row the key takes a pause.
   */
  private pace(key: string, entry: Entry, beganAt: number): void {
    const now = this.clock.monotonic();
    const pauseMs = Math.min((now - beganAt) * PAUSE_IN_TURNS, LONGEST_PAUSE_MS);
    const turns = beganAt < entry.streak.continuesUntil ? entry.streak.turns + 1 : 1;
    entry.streak = { turns: turns % TURNS_IN_A_ROW, continuesUntil: now + pauseMs };
    if (turns === TURNS_IN_A_ROW && pauseMs > 0 && !this.isStopped) this.rest(key, entry, pauseMs);
  }

  private rest(key: string, entry: Entry, delayMs: number): void {
    const over = (): void => {
      entry.cancelRest = undefined;
      this.worker.wake(key);
    };
    entry.cancelRest = this.isStopped ? () => {} : this.clock.after(delayMs, over);
  }
}
