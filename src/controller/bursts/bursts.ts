// Bursts let many jobs that are due together start without a status write each. docs/internals/bursts.md has the
// protocol. This file is its face to the reconciler: `Reservations` are this process's own, and `Recovery` is what
// a leader makes of another's.
//
// What must always hold: nothing is written or started for a job while it is unknown whether its reserved run began,
// except that a status which someone has wiped is put back.
import { phaseOf, reservationOf } from "../../api/phase.js";
import type { ScheduledJob, ScheduledJobStatus } from "../../api/scheduled-job.js";
import type { Facts } from "../../rules/facts.js";
import type { ConcurrencyLimiter } from "../concurrency/limiter.js";
import type { RunsAheadOfStatus } from "../concurrency/limits.js";
import type { Feature, Host, PendingWork, Verdict } from "../feature.js";
import type { LocalAttempts } from "../in-process/local-attempts.js";
import type { ProcessMonitor } from "../process-monitor.js";
import { Journal } from "./journal.js";
import type { BurstPorts } from "./ports.js";
import { Recovery } from "./recovery.js";
import { Reservations } from "./reservations.js";
import { UnrecordedStarts } from "./unrecorded-starts.js";

export type { BurstPorts };

interface Parts {
  localAttempts: LocalAttempts;
  limiter: ConcurrencyLimiter;
  processes: ProcessMonitor;
}

export class Bursts implements Feature, RunsAheadOfStatus {
  private readonly starts: UnrecordedStarts;
  private readonly recovery: Recovery;
  /** Undefined where nothing can be reserved. Such a replica still has to recover another's reservations. */
  private readonly reservations: Reservations | undefined;

  constructor(
    private readonly ports: BurstPorts,
    host: Host,
    private readonly parts: Parts,
  ) {
    const { serverTime } = ports;
    const { localAttempts, processes } = parts;
    const journal = ports.journal && new Journal(ports.journal);
    const starts = new UnrecordedStarts(host.cache);
    this.starts = starts;
    this.recovery = new Recovery(ports, host, { journal, starts, processes });
    if (journal && serverTime) {
      this.reservations = new Reservations({ ...ports, serverTime }, host, { journal, starts, localAttempts });
    }
  }

  track(job: ScheduledJob): void {
    this.recovery.recover(job);
  }

  hasWorkFor(job: ScheduledJob): boolean {
    return reservationOf(job)?.process.id === this.ports.process.id;
  }

  shortcut(job: ScheduledJob): Verdict {
    const wakeAt = this.reservations?.needsNoDecisionUntil(job);
    return wakeAt ? { wakeAt, mayWakeLate: true } : undefined;
  }

  observe(job: ScheduledJob, facts: Facts): void {
    facts.offer = this.reservations?.offerFor(job);
    facts.isStartUnrecorded = this.starts.has(job.metadata.uid);
    facts.isJournaled = this.outcomeIn(job) !== undefined;
    if (this.recovery.isUnknown(job)) {
      facts.reservation = "unknown";
      facts.observation = undefined;
      return;
    }
    if (this.reservations?.isHeld(job)) facts.reservation = "held";
    const report = facts.leadingSince !== undefined && this.recovery.outcomeOf(job);
    if (report && phaseOf(job.status)) facts.observation = { report, confirmedAt: facts.now };
  }

  beforeWrite(job: ScheduledJob, status: ScheduledJobStatus): void {
    this.reservations?.beforeWrite(job, status);
  }

  act(job: ScheduledJob, verdict: Verdict): void {
    this.reservations?.update(job, verdict, this.parts.limiter.turnOf(job.metadata.uid).granted);
  }

  forget(uid: string): void {
    this.reservations?.forget(uid);
  }

  pending(): PendingWork | undefined {
    return this.reservations && !this.reservations.isIdle ? "runs" : undefined;
  }

  needsFastWrites(): boolean {
    return this.reservations?.isProbing ?? false;
  }

  stop(): void {
    this.reservations?.stop();
    this.recovery.stop();
  }

  // For the other features.

  /** Whether the job has a reservation of another process, and what became of that is not known yet. */
  isUnknown(job: ScheduledJob): boolean {
    return this.recovery.isUnknown(job);
  }

  mayHaveStarted(job: ScheduledJob): boolean {
    const { reservation } = job.status;
    if (!reservation) return false;
    return Date.parse(reservation.scheduledAt) <= this.ports.clock.now() && this.recovery.isUnknown(job);
  }

  outcomeIn(job: ScheduledJob): "journal" | "next write" | undefined {
    return this.recovery.outcomeOf(job) ? "journal" : this.reservations?.outcomeIn(job);
  }

  takesTurn(uid: string): boolean {
    return this.reservations?.takesTurn(uid) ?? false;
  }
}
