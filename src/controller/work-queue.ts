// A work queue gives keys their turns: a few at a time, fairly, and with a backoff after a failure. Status writes, calls
// about Kubernetes Jobs and deliveries each have one.
//
// What must always hold: a key is never worked on twice at once, and no key waits for good.
import { backoffMs, soon, type Cancel, type Clock } from "../lib/clock.js";

const DEFAULT_BACKOFF = { firstMs: 100, longestMs: 5000 };
/** A key that is paced pauses after this many turns in a row, for as long as `PAUSE_IN_TURNS` of its turns take. */
const TURNS_IN_A_ROW = 4;
const PAUSE_IN_TURNS = 3;
const LONGEST_PAUSE_MS = 1000;
/** While other work waits, background work that has run out of patience gets one turn in this many. */
const AGED_SHARE = 4;

/** Groups take turns. Within a group the lowest rank goes first, and rank 0 goes before every group. */
export interface Place {
  group: string;
  rank: number;
  /** Set for background work, which gives way to all other work for this long. */
  patienceMs?: number;
  /** For background work: the lowest goes first within its group and rank. Keys with the same order go as they came. */
  order?: number;
}

export interface Capacity {
  atOnce: number;
  /** How many of those may be of one group, so that a group whose turns are slow leaves room for the others. */
  perGroup?: number;
  /** How many of those may be background work. */
  inBackground?(): number;
  /** The wait after a key's first failure in a row, which then doubles up to the longest. */
  backoff?: { firstMs: number; longestMs: number };
}

/** The keys that wait for a turn. */
class Line {
  /** When each key runs out of patience, in the order in which the keys came. */
  readonly deadlines = new Map<string, number>();
  /** For each group, its keys by their order, or else by rank. The groups are in the order of their turns. */
  private readonly lanes = new Map<string, Map<number, Set<string>>>();

  add(key: string, { group, rank, order = rank }: Place, deadline: number): void {
    const lanes = this.lanes.get(group) ?? new Map<number, Set<string>>();
    this.lanes.set(group, lanes);
    lanes.set(order, (lanes.get(order) ?? new Set<string>()).add(key));
    this.deadlines.set(key, deadline);
  }

  delete(key: string, { group, rank, order = rank }: Place): void {
    const lanes = this.lanes.get(group);
    lanes?.get(order)?.delete(key);
    this.deadlines.delete(key);
    if (lanes?.get(order)?.size === 0) lanes.delete(order);
    if (lanes?.size === 0) this.lanes.delete(group);
  }

  /** Gives the key whose turn it is, and sends that key's group to the back. A group that is full keeps its place. */
  next(isFull: (group: string) => boolean): string | undefined {
    for (const [group, lanes] of this.lanes) {
      if (isFull(group)) continue;
      this.lanes.delete(group);
      this.lanes.set(group, lanes);
      const [key] = lanes.get(Math.min(...lanes.keys())) ?? [];
      return key;
    }
    return undefined;
  }
}

export interface Worker {
  /** One turn of a key. If it rejects, the key backs off. */
  work(key: string): Promise<void>;
  failed?(key: string, error: unknown): void;
  /** The key's turn or its backoff is over. It gets another turn only if it is added again. */
  wake(key: string): void;
  /** Whether the turn that the key has just had counts towards a pause. See `pace`. */
  shouldPace?(key: string): boolean;
}

interface Entry {
  place?: Place;
  isWorking: boolean;
  /** Set while the key backs off or pauses. */
  cancelDelay?: Cancel;
  failures: number;
  /** The key's turns in a row. Another turn joins them if it begins before `continuesUntil`. */
  streak: { turns: number; continuesUntil: number };
}

export class WorkQueue {
  private readonly entries = new Map<string, Entry>();
  private readonly urgent = new Line();
  private readonly usual = new Line();
  /** Each rank of background work has a line of its own. The ranks are in the order of their turns. */
  private readonly background = new Map<number, Line>();
  private readonly workingByGroup = new Map<string, number>();
  private workingInBackground = 0;
  private turnsSinceBackground = 0;
  private waiting = 0;
  private working = 0;
  private isScheduled = false;
  private isStopped = false;

  constructor(
    private readonly clock: Clock,
    private readonly capacity: Capacity,
    private readonly worker: Worker,
  ) {}

  /** How many keys are at work or wait for a turn. Keys that back off or pause do not count. */
  get size(): number {
    return this.waiting + this.working;
  }

  /** How often in a row the key has failed, while it backs off. */
  failuresOf(key: string): number {
    const entry = this.entries.get(key);
    return entry?.cancelDelay ? entry.failures : 0;
  }

  /** Asks for a turn. A key that is at work, backs off or pauses gets none, and is woken afterwards. */
  add(key: string, place: Place): void {
    const entry = this.entry(key);
    if (entry.isWorking || entry.cancelDelay) return;
    if (entry.place?.group === place.group && entry.place.rank === place.rank) return;
    this.withdraw(key);
    entry.place = place;
    this.lineOf(place).add(key, place, this.clock.monotonic() + (place.patienceMs ?? 0));
    this.waiting++;
    this.schedule();
  }

  withdraw(key: string): void {
    const entry = this.entries.get(key);
    if (!entry?.place) return;
    this.lineOf(entry.place).delete(key, entry.place);
    entry.place = undefined;
    this.waiting--;
  }

  withdrawRank(rank: number): void {
    for (const [key, { place }] of this.entries) if (place?.rank === rank) this.withdraw(key);
  }

  forget(key: string): void {
    const entry = this.entries.get(key);
    if (!entry) return;
    this.withdraw(key);
    entry.cancelDelay?.();
    entry.cancelDelay = undefined;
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

  private lineOf({ rank, patienceMs }: Place): Line {
    if (patienceMs === undefined) return rank === 0 ? this.urgent : this.usual;
    if (!this.background.has(rank)) this.background.set(rank, new Line());
    return this.background.get(rank)!;
  }

  /** Turns begin in a later microtask, so that keys which are added together go by rank and not by who came first. */
  private schedule(): void {
    if (this.isScheduled) return;
    this.isScheduled = true;
    soon(() => {
      this.isScheduled = false;
      while (this.working < this.capacity.atOnce) {
        const key = this.urgent.next(this.isFull) ?? this.nextInBackground() ?? this.usual.next(this.isFull);
        if (key === undefined) return;
        void this.takeTurn(key);
      }
    });
  }

  private readonly isFull = (group: string): boolean =>
    (this.workingByGroup.get(group) ?? 0) >= (this.capacity.perGroup ?? Infinity);

  private countWorking(group: string, change: number): void {
    const count = (this.workingByGroup.get(group) ?? 0) + change;
    if (count > 0) this.workingByGroup.set(group, count);
    else this.workingByGroup.delete(group);
    this.working += change;
  }

  private nextInBackground(): string | undefined {
    if (this.workingInBackground >= (this.capacity.inBackground?.() ?? Infinity)) return undefined;
    const othersWait = this.usual.deadlines.size > 0;
    if (othersWait && this.turnsSinceBackground < AGED_SHARE - 1) return undefined;
    for (const [rank, line] of this.background) {
      const [deadline] = line.deadlines.values();
      if (deadline === undefined || (othersWait && deadline > this.clock.monotonic())) continue;
      this.background.delete(rank);
      this.background.set(rank, line);
      return line.next(this.isFull);
    }
    return undefined;
  }

  private async takeTurn(key: string): Promise<void> {
    const entry = this.entry(key);
    const { group, patienceMs } = entry.place!;
    const inBackground = Number(patienceMs !== undefined);
    this.workingInBackground += inBackground;
    this.turnsSinceBackground = inBackground ? 0 : this.turnsSinceBackground + 1;
    this.withdraw(key);
    entry.isWorking = true;
    this.countWorking(group, 1);
    const beganAt = this.clock.monotonic();
    try {
      await this.worker.work(key);
      entry.failures = 0;
    } catch (error) {
      entry.failures++;
      this.worker.failed?.(key, error);
    }
    entry.isWorking = false;
    this.countWorking(group, -1);
    this.workingInBackground -= inBackground;
    const { firstMs, longestMs } = this.capacity.backoff ?? DEFAULT_BACKOFF;
    if (entry.failures > 0) this.delay(key, entry, backoffMs(entry.failures, firstMs, longestMs));
    else if (this.worker.shouldPace?.(key)) this.pace(key, entry, beganAt);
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
    if (turns === TURNS_IN_A_ROW && pauseMs > 0 && !this.isStopped) this.delay(key, entry, pauseMs);
  }

  private delay(key: string, entry: Entry, delayMs: number): void {
    const over = (): void => {
      entry.cancelDelay = undefined;
      this.worker.wake(key);
    };
    entry.cancelDelay = this.isStopped ? () => {} : this.clock.after(delayMs, over);
  }
}
