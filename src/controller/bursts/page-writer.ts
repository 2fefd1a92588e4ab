// Keeps the pages of this replica's bursts up to date. Writes to one object cannot overlap, so each write carries all that
// has changed since the last: the runs that have ended, and those that are admitted in their place.
//
// What must always hold: a slot's `storedEntry` is set only by a write that is known to have gone through, to an open page.
import type { Cancel, Clock } from "../../lib/clock.js";
import type { Host } from "../feature.js";
import type { Burst, Slot } from "./burst.js";
import { isOpen, type Journal, type Pages } from "./journal.js";
import { pageOf, type Entry } from "./page.js";

const RETRY_MS = 250;
const FAILURES_THAT_END_A_BURST = 3;
/** Beyond this size no more ends are entered. The admissions and ends of one more write still leave it under 16 kB. */
const FULL_BYTES = 6000;

export class PageWriter {
  /** Whether the journal has no room for more ends, until status has taken over some of those that it has. */
  isFull = false;
  private readonly unwritten = new Set<Slot>();
  private hasFailed = false;
  private marksUnderWay = 0;
  private isWriting = false;
  private cancelWrite: Cancel | undefined;

  constructor(
    private readonly ports: { clock: Clock; journal: Journal },
    private readonly host: Host,
    private readonly on: {
      stored(slot: Slot): void;
      /** Pages that are not needed are removed along with a write. */
      isNeeded(this: void, page: string): boolean;
    },
  ) {}

  /** Whether some entry has yet to be stored. */
  get hasUnwritten(): boolean {
    return this.isWriting || this.unwritten.size > 0;
  }

  get isIdle(): boolean {
    return !this.hasUnwritten && this.marksUnderWay === 0;
  }

  enter(slot: Slot, entry: Entry | undefined): void {
    slot.entry = entry;
    if (!slot.burst.isOpen) return;
    this.unwritten.add(slot);
    this.writeSoon();
  }

  /** Call when every end on the page has been delivered. A journal that is failing is spared this write. */
  async markDelivered({ page, failedWrites }: Burst): Promise<void> {
    if (failedWrites > 0) return;
    this.marksUnderWay++;
    await this.ports.journal.markDelivered(page).catch((error: unknown) => {
      this.host.logFailure("could not write the journal; a new leader may deliver some runs again", error);
    });
    this.marksUnderWay--;
    this.host.notifyWaiters();
  }

  stop(): void {
    this.cancelWrite?.();
  }

  /** The write waits for a timer, so that all the runs that end in this turn of the event loop share it. */
  private writeSoon(): void {
    if (this.isWriting || this.unwritten.size === 0) return;
    this.cancelWrite ??= this.ports.clock.after(this.hasFailed ? RETRY_MS : 0, () => void this.write());
  }

  private async write(): Promise<void> {
    const slots = [...this.unwritten].filter(({ burst }) => burst.isOpen);
    const entries = slots.map(({ entry }) => entry);
    const bursts = [...new Set(slots.map(({ burst }) => burst))];
    this.unwritten.clear();
    this.cancelWrite = undefined;
    if (slots.length === 0) return this.host.notifyWaiters();

    this.isWriting = true;
    const stored = await this.store(bursts);
    this.isWriting = false;
    this.hasFailed = !stored;
    if (stored) this.isFull = JSON.stringify(stored).length > FULL_BYTES;

    for (const burst of bursts) {
      burst.failedWrites = stored ? 0 : burst.failedWrites + 1;
      const goesOn = stored ? isOpen(stored[burst.page]) : burst.failedWrites < FAILURES_THAT_END_A_BURST;
      if (goesOn) continue;
      burst.isOpen = false;
      this.host.wakeGradually(burst.uids);
    }
    for (const [index, slot] of slots.entries()) {
      if (!slot.burst.isOpen) continue;
      if (stored) {
        slot.storedEntry = entries[index];
        this.on.stored(slot);
      } else {
        this.unwritten.add(slot);
      }
    }
    this.writeSoon();
    this.host.notifyWaiters();
  }

  /** Gives undefined if the write failed. */
  private async store(bursts: Burst[]): Promise<Pages | undefined> {
    const pages = Object.fromEntries(bursts.map(({ page, entries }) => [page, pageOf(entries)]));
    try {
      return await this.ports.journal.update(pages, this.on.isNeeded);
    } catch (error) {
      this.host.logFailure("could not write the journal; will try again", error);
      return undefined;
    }
  }
}
