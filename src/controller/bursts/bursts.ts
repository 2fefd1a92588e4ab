// Bursts let many jobs that are due together start without a status write each. docs/internals/bursts.md has the
// protocol, and rules/reservation.ts its rules. This file is its face to the reconciler:
//
//   Reservations        give jobs their slots, ahead of the due time.
//   EarlyDemands        put those jobs in line for their groups, at the due time.
//   Dispatcher          starts the reserved runs, and enters their ends in the journal.
//   EarlyAnnouncements  gives those ends to the listeners, before status has them.
//   Recovery            is what a leader makes of another process's reservations.
//
// What must always hold: nothing is written or started for a job while it is unknown whether its reserved run began,
// except that a status which someone has wiped is put back.
import { phaseOf, placeOf } from "../../api/phase.js";
import type { ScheduledJob, ScheduledJobStatus } from "../../api/scheduled-job.js";
import type { Facts } from "../../rules/facts.js";
import type { ConcurrencyLimiter, Demand } from "../concurrency/limiter.js";
import type { Feature, Host, PendingWork, RunsAheadOfStatus, Verdict } from "../feature.js";
import type { LocalAttempts } from "../in-process/local-attempts.js";
import type { OutboxDelivery } from "../outbox/delivery.js";
import type { ProcessMonitor } from "../process-monitor.js";
import type { Slot } from "./burst.js";
import { Dispatcher } from "./dispatcher.js";
import { EarlyAnnouncements } from "./early-announcements.js";
import { Journal } from "./journal.js";
import { isEnd } from "./page.js";
import type { BurstPorts } from "./ports.js";
import { Recovery } from "./recovery.js";
import { UnrecordedStarts } from "./unrecorded-starts.js";

export type { BurstPorts };

interface Parts {
  localAttempts: LocalAttempts;
  limiter: ConcurrencyLimiter;
  processes: ProcessMonitor;
  outbox: OutboxDelivery;
}

export class Bursts implements Feature, RunsAheadOfStatus {
  private readonly starts: UnrecordedStarts;
  private readonly recovery: Recovery;
  /** These two are undefined where nothing can be reserved. Such a replica still has to recover another's reservations. */
  private readonly dispatcher: Dispatcher | undefined;
  private readonly announcements: EarlyAnnouncements | undefined;

  constructor(
    ports: BurstPorts,
    host: Host,
    private readonly parts: Parts,
  ) {
    const { serverTime } = ports;
    const { localAttempts, limiter, processes, outbox } = parts;
    const journal = ports.journal && new Journal(ports.journal);
    const starts = new UnrecordedStarts(host.cache);
    this.starts = starts;
    this.recovery = new Recovery(ports, host, { journal, starts, processes });
    if (!journal || !serverTime) return;
    this.dispatcher = new Dispatcher({ ...ports, serverTime }, host, { journal, starts, localAttempts, limiter });
    const { reservations, pageWriter } = this.dispatcher;
    this.announcements = new EarlyAnnouncements(host, { reservations, pageWriter, outbox });
  }

  track(job: ScheduledJob): void {
    const slot = this.slotOf(job);
    if (slot) this.dispatcher?.track(job, slot);
    else this.recovery.recover(job);
  }

  /** A replica that stops leading drops the reservations that it has admitted. The page shows that the others never started. */
  hasWorkFor(job: ScheduledJob): boolean {
    return this.slotOf(job)?.admittedAt !== undefined || this.keepsTombstone(job);
  }

  shortcut(job: ScheduledJob): Verdict {
    const slot = this.slotOf(job);
    const wakeAt = slot && this.dispatcher?.needsNoDecisionUntil(job, slot);
    return wakeAt ? { wakeAt, mayWakeLate: true } : undefined;
  }

  observe(job: ScheduledJob, facts: Facts): void {
    const offer = this.dispatcher?.reservations.offerFor(job);
    if (!offer && !placeOf(job)) return;
    const slot = this.slotOf(job);
    const isUnknown = this.isUnknown(job);
    const wasDelivered = this.recovery.wasDelivered(job);
    facts.burst = {
      offer,
      isUnknown,
      isHeld: slot !== undefined && slot.burst.isOpen && slot.isWaiting,
      isStartUnrecorded: this.starts.has(job.metadata.uid),
      recordDeadline: this.starts.recordDeadlineOf(job.metadata.uid),
      isEndJournaled: this.outcomeIn(job) !== undefined,
      isEndAnnounced: slot?.isAnnounced ?? wasDelivered,
    };

    const report = facts.leadingSince !== undefined && phaseOf(job.status) && this.recovery.outcomeOf(job);
    if (isUnknown) facts.observation = undefined;
    else if (report) facts.observation = { report, confirmedAt: facts.now };

    const { delivery } = facts;
    if (!delivery || !wasDelivered) return;
    facts.delivery = {
      ...delivery,
      isDelivered: (listener, run) => run.id === job.status.lastRun?.id || delivery.isDelivered(listener, run),
    };
  }

  beforeWrite(job: ScheduledJob, status: ScheduledJobStatus): void {
    const slot = this.slotOf(job);
    if (slot) this.dispatcher?.beforeWrite(slot, status);
  }

  act(job: ScheduledJob, verdict: Verdict): void {
    this.dispatcher?.reservations.update(job, verdict?.reservableAt);
    this.announcements?.update(job, verdict);
    const slot = this.slotOf(job);
    if (!slot?.isWaiting) return;
    this.dispatcher?.onDecision(job, slot, verdict, this.parts.limiter.turnOf(slot.uid).granted);
  }

  afterPass(): void {
    this.announcements?.markDeliveredPages();
  }

  forget(uid: string): void {
    this.dispatcher?.reservations.forget(uid);
    this.announcements?.forget(uid);
    this.recovery.forget(uid);
  }

  pending(): PendingWork | undefined {
    return this.dispatcher?.pending();
  }

  needsFastWrites(): boolean {
    return this.dispatcher?.isProbing ?? false;
  }

  stop(): void {
    this.dispatcher?.stop();
    this.recovery.stop();
  }

  // For the other features. `RunsAheadOfStatus` describes each.

  isUnknown(job: ScheduledJob): boolean {
    return this.recovery.isUnknown(job);
  }

  mayHaveStarted(job: ScheduledJob): boolean {
    return this.recovery.mayHaveStarted(job);
  }

  keepsTombstone(job: ScheduledJob): boolean {
    return this.recovery.keepsTombstone(job);
  }

  outcomeIn(job: ScheduledJob): "journal" | "next write" | undefined {
    const slot = this.slotOf(job);
    if (!slot) return this.recovery.outcomeOf(job) && "journal";
    if (isEnd(slot.storedEntry)) return "journal";
    return slot.burst.isOpen && isEnd(slot.entry) ? "next write" : undefined;
  }

  holdBackEarlyStart(uid: string, demand: Demand): Demand {
    return this.dispatcher?.earlyDemands.holdBack(uid, demand) ?? demand;
  }

  takesTurn(uid: string): boolean {
    const slot = this.dispatcher?.reservations.slotByUid(uid);
    return slot !== undefined && this.dispatcher!.advance(slot);
  }

  private slotOf(job: ScheduledJob): Slot | undefined {
    return this.dispatcher?.reservations.slotOf(job);
  }
}
