// The slots that this replica has given to jobs: it opens a page for each burst that the forecast sees coming, offers
// each job a slot, and takes the slot back once the job's status no longer names it.
//
// What must always hold: a job has at most one slot, and a slot that has been dropped never waits again.
import { placeOf } from "../../api/phase.js";
import type { ScheduledJob } from "../../api/scheduled-job.js";
import type { Cancel } from "../../lib/clock.js";
import type { Offer } from "../../rules/facts.js";
import { SECOND } from "../../schedule/duration.js";
import type { Host } from "../feature.js";
import { Burst, type Slot } from "./burst.js";
import { Forecast } from "./forecast.js";
import type { Journal } from "./journal.js";
import type { BurstPorts } from "./ports.js";

/** Closer to the due time than this, the write of a reservation would only delay an ordinary claim. */
const LEAST_LEAD_MS = SECOND;
const REOPEN_MS = 10 * SECOND;

export class Reservations {
  readonly bursts = new Set<Burst>();
  private readonly forecast: Forecast;
  /** By UID. */
  private readonly slots = new Map<string, Slot>();
  private pageCount = 0;
  /** False while a page is being opened, and for a while after that has failed. */
  private mayOpen = true;
  private isStopped = false;
  private cancelReopen: Cancel | undefined;

  constructor(
    private readonly ports: BurstPorts,
    private readonly host: Host,
    private readonly journal: Journal,
    private readonly drop: (slot: Slot) => void,
  ) {
    this.forecast = new Forecast(ports, (dueAt, uids) => void this.open(dueAt, uids));
  }

  /** The slot that the job has been offered or has reserved. */
  slotByUid(uid: string): Slot | undefined {
    return this.slots.get(uid);
  }

  /** The slot that this version of the job names. */
  slotOf(job: ScheduledJob): Slot | undefined {
    const slot = this.slots.get(job.metadata.uid);
    const place = slot && placeOf(job);
    return place && slot.burst.page === place.page && slot.index === place.slot ? slot : undefined;
  }

  offerFor({ metadata }: ScheduledJob): Offer | undefined {
    const slot = this.slots.get(metadata.uid);
    if (!slot || !this.isReserving(slot.burst) || !isUnused(slot)) return undefined;
    const { dueAt, startBy, page } = slot.burst;
    return { dueAt, startBy, place: { page, slot: slot.index } };
  }

  /** Call each time that the job is reconciled, with its next due time if that could be reserved. */
  update(job: ScheduledJob, reservableAt: number | undefined): void {
    const { uid } = job.metadata;
    this.forecast.set(uid, reservableAt);
    if (this.slotOf(job)) return;
    // An offer stays even when it is too late to reserve, since the write that takes it up may be on its way.
    const slot = this.slots.get(uid);
    if (slot && slot.burst.dueAt === reservableAt && slot.burst.isOpen && isUnused(slot)) return;
    this.takeBack(uid);
    if (reservableAt !== undefined) this.offer(uid, reservableAt);
  }

  forget(uid: string): void {
    this.forecast.set(uid, undefined);
    this.takeBack(uid);
  }

  stop(): void {
    this.isStopped = true;
    this.forecast.stop();
    this.cancelReopen?.();
    for (const burst of this.bursts) burst.isOpen = false;
  }

  /** Each try opens a page with a new name. A write that failed may yet commit, and would then empty a page of that name. */
  private async open(dueAt: number, uids: Set<string>): Promise<void> {
    const { clock, process } = this.ports;
    for (const each of this.bursts) {
      if (each.isSpent(clock.now())) this.bursts.delete(each);
    }
    const isOpen = [...this.bursts].some((each) => each.dueAt === dueAt && each.isOpen);
    if (isOpen || !this.mayOpen || clock.now() >= dueAt - LEAST_LEAD_MS) return;

    const burst = new Burst(`${process.id}-${++this.pageCount}`, dueAt, uids.size);
    const allowNext = (): void => {
      this.mayOpen = true;
      this.forecast.planSoon();
    };
    this.mayOpen = false;
    try {
      await this.journal.open(burst.page);
    } catch (error) {
      this.host.logFailure("could not open the journal; jobs that are due together will start one by one", error);
      if (!this.isStopped) this.cancelReopen = clock.after(REOPEN_MS, allowNext);
      return;
    }
    if (this.isStopped) return;
    this.bursts.add(burst);
    this.host.wakeGradually(uids);
    allowNext();
  }

  private isReserving({ isOpen, dueAt }: Burst): boolean {
    return isOpen && this.ports.clock.now() < dueAt - LEAST_LEAD_MS;
  }

  private offer(uid: string, dueAt: number): void {
    const burst = [...this.bursts].find((each) => each.dueAt === dueAt && this.isReserving(each));
    if (!burst) return;
    this.slots.set(uid, burst.addSlot(uid));
    this.host.wake(uid);
  }

  private takeBack(uid: string): void {
    const slot = this.slots.get(uid);
    if (!slot) return;
    if (slot.isWaiting) this.drop(slot);
    // Status knows more than the entry now, so the page need not carry it. A deleted job has no status for others to read.
    if (this.host.cache.get(uid) && !this.host.cache.isTombstone(uid)) slot.entry = undefined;
    slot.burst.uids.delete(uid);
    this.slots.delete(uid);
  }
}

function isUnused(slot: Slot): boolean {
  return slot.isWaiting && slot.entry === undefined;
}
