// One burst that this replica has reserved, and its slots.
//
// A slot's entry only ever goes one way: empty, admitted, then its run's end.
// It is emptied for good if its run is not to start after all, or once status has the outcome.
import { LEAST_ADMISSION_MS } from "../../api/phase.js";
import type { Demand } from "../concurrency/limiter.js";
import { WRITE_ALLOWANCE_MS } from "./forecast.js";
import type { Entries, Entry } from "./page.js";

/** A decision holds for one revision of a job in the cache, and only for a time. */
export interface Validity {
  revision: number | undefined;
  until: number;
}

export class Slot {
  /** What the stored page is known to say. */
  storedEntry: Entry | undefined = undefined;
  admittedAt: number | undefined = undefined;
  /** What its job will ask of the limiter at the due time. */
  earlyDemand: Demand | undefined = undefined;
  /** Set if the rules last said that its run may start. Check that it still holds before use. */
  startPermit: Validity | undefined = undefined;
  /** Set at its run's start. While it holds, the job's status need not be written yet. */
  writeRespite: Validity | undefined = undefined;
  /** Whether the log and the listeners have been given its run's end, which status does not have yet. */
  isAnnounced = false;

  constructor(
    readonly uid: string,
    readonly burst: Burst,
    /** Its number on the page. */
    readonly index: number,
  ) {}

  /** What the page is to say. */
  get entry(): Entry | undefined {
    return this.burst.entries[this.index];
  }

  set entry(entry: Entry | undefined) {
    this.burst.entries[this.index] = entry;
  }

  /** Whether its run may yet start. */
  get isWaiting(): boolean {
    return this.burst.waiting.has(this);
  }
}

export class Burst {
  /** False once nothing more is written to its page. The slots that still wait then never start. */
  isOpen = true;
  /** How many writes of its page have failed in a row. */
  failedWrites = 0;
  readonly entries: Entries = [];
  readonly waiting = new Set<Slot>();
  /** The UIDs of the jobs that have a slot, and whose status does not have the outcome yet. */
  readonly uids = new Set<string>();
  /** The UIDs of the jobs whose ends are on the page, and which a listener has yet to get. */
  readonly undelivered = new Set<string>();
  /** Whether an end has been entered since the page was last marked as delivered. */
  hasUnmarkedEnds = false;

  constructor(
    readonly page: string,
    readonly dueAt: number,
    /** How many jobs were due together when its page was opened. More may join. */
    private readonly foreseenJobs: number,
  ) {}

  /** The deadline for a start. A line that moves slower than status can be written gains nothing from reservations. */
  get startBy(): number {
    return this.dueAt + LEAST_ADMISSION_MS + Math.max(this.foreseenJobs, this.uids.size) * WRITE_ALLOWANCE_MS;
  }

  isSpent(now: number): boolean {
    return this.uids.size === 0 && this.dueAt < now;
  }

  addSlot(uid: string): Slot {
    const slot = new Slot(uid, this, this.entries.length);
    this.entries.push(undefined);
    this.waiting.add(slot);
    this.uids.add(uid);
    return slot;
  }
}
