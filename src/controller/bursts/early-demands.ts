// A reserved job is decided in advance, but must not take up room in its group before its time. So its demand is held
// back here. At the due time all the demands of a burst join the limiter's line, without a new decision for each.
//
// What must always hold: a demand that is held back joins the line at its time, unless its slot no longer waits.
// The job may have changed meanwhile, so the dispatcher checks that before any start.
import type { Clock } from "../../lib/clock.js";
import { Alarms } from "../alarms.js";
import type { ConcurrencyLimiter, Demand } from "../concurrency/limiter.js";
import type { Host } from "../feature.js";
import type { Reservations } from "./reservations.js";

interface Parts {
  limiter: ConcurrencyLimiter;
  reservations: Reservations;
  /** Called at a burst's due time, before any of its runs is admitted. */
  onDue(): void;
}

export class EarlyDemands {
  /** By page. */
  private readonly dueTimes: Alarms;

  constructor(
    private readonly clock: Clock,
    private readonly host: Host,
    private readonly parts: Parts,
  ) {
    this.dueTimes = new Alarms(clock, (page) => this.joinLine(page));
  }

  /** Call with each new demand of a job. Gives what the limiter is to be told for now. */
  holdBack(uid: string, demand: Demand): Demand {
    const slot = this.parts.reservations.slotByUid(uid);
    if (!slot) return demand;
    const { page, dueAt } = slot.burst;
    const isEarly = demand.isReserved === true && this.clock.now() < dueAt;
    slot.earlyDemand = isEarly ? demand : undefined;
    if (!isEarly) return demand;
    // A clock that is ahead for a moment makes the alarm ring too early. The job then comes here again, and needs a new alarm.
    this.dueTimes.set(page, dueAt);
    return { ...demand, dueSince: undefined };
  }

  stop(): void {
    this.dueTimes.stop();
  }

  private joinLine(page: string): void {
    const { limiter, reservations } = this.parts;
    this.parts.onDue();
    const now = this.clock.now();
    const burst = [...reservations.bursts].find((each) => each.page === page);
    for (const slot of burst?.waiting ?? []) {
      if (slot.earlyDemand) limiter.update(slot.uid, slot.earlyDemand, now);
      slot.earlyDemand = undefined;
    }
    // Turns are granted after a pass, and to wake one job is enough to cause a pass.
    const [first] = burst?.waiting ?? [];
    if (first) this.host.wake(first.uid);
  }
}
