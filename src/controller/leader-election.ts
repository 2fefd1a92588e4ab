// Leader election by a Lease. It decides which replica works, and nothing more.
//
// It does not guarantee that only one replica believes that it leads: a process that was paused can wake up and act before
// it looks at the clock. The guarded status writes are what keep runs apart.
//
// What must always hold: expiry is judged on the observer's own monotonic clock, never by the times written in the Lease.
import type { Logger } from "pino";
import type { Cancel, Clock } from "../lib/clock.js";
import { failureLog, type FailureLog } from "../lib/failure-log.js";
import type { SchedulerProcess } from "../api/scheduled-job.js";
import { LATE_AFTER_MS } from "../api/settings.js";
import { clockError, describeClockError } from "./clock-check.js";
import type { Lease, LeaseStore, RetirementStage, ServerTime } from "./ports.js";
import type { ProcessMonitor } from "./process-monitor.js";

const LEASE_SECONDS = 6;
const RENEW_MS = 2000;
const RETRY_MS = 500;
/** How often a standby asks whether the holder has died. */
const POLL_HOLDER_MS = 500;

export class LeaderElection {
  /** The latest version of the Lease, and when this replica first saw that version, on the monotonic clock. */
  private seen: { lease: Lease; at: number } | undefined;
  /** Set while this replica leads. `since` is on the wall clock, and `validUntil` on the monotonic one. */
  private term: { since: number; validUntil: number } | undefined;
  private stepping: Promise<void> | undefined;
  private cancelStep: Cancel | undefined;
  private cancelWatch: Cancel | undefined;
  private polling: { id: string; cancel: Cancel } | undefined;
  /** The id of a holder that is known to have crashed. Its Lease binds nobody. */
  private crashed: string | undefined;
  private retirement: RetirementStage | undefined;
  /** The ids of the other processes that were seen to retire. */
  private readonly retiring = new Set<string>();
  /** Whether the Lease has passed between this replica and one in another Pod, because either was retiring. */
  hasSwappedWithAnotherPod = false;
  private readonly identity: string;
  private stopped = false;
  private hasRightClock = true;
  private readonly logFailure: FailureLog;

  constructor(
    private readonly ports: {
      leases: LeaseStore;
      clock: Clock;
      log: Logger;
      serverTime?: ServerTime;
      process: SchedulerProcess;
    },
    private readonly processes: ProcessMonitor,
    private readonly on: { leadershipChanged(): void; eligible?(isEligible: boolean): void },
  ) {
    this.logFailure = failureLog(ports.log, ports.clock);
    this.identity = `${ports.process.name}_${ports.process.id}`;
  }

  /** The wall time at which this replica began to lead, while it does. */
  leadingSince(): number | undefined {
    // A wrong clock ends the term. Once the clock is right, a new term begins, and every job is decided afresh.
    if (this.term && clockError(this.ports)) this.term = undefined;
    return this.term && !this.stopped && this.ports.clock.monotonic() < this.term.validUntil
      ? this.term.since
      : undefined;
  }

  get ledSince(): number | undefined {
    return this.seen?.lease.ledSince;
  }

  isRetiring({ id }: SchedulerProcess): boolean {
    return this.retiring.has(id);
  }

  /** Offers the Lease to a standby. Until one takes it, this replica goes on leading. */
  retire(stage: RetirementStage): void {
    if (stage === this.retirement) return;
    this.retirement = stage;
    this.stepIn(0);
  }

  start(): void {
    this.cancelWatch = this.ports.leases.watch((lease) => {
      // The watch may lag behind a read. So nothing is taken on its word: it only prompts a step, or shows a renewal sooner.
      if (!lease.holder) return this.stepIn(0);
      if (lease.holder === this.identity || !isNewer(lease, this.seen?.lease)) return;
      this.observe(lease);
      if (this.isOffered(lease)) this.stepIn(0);
    });
    this.stepIn(0);
  }

  /** Stops leading at once, and releases the Lease so that another replica need not wait for it to expire. */
  async stop(): Promise<void> {
    this.stopped = true;
    this.cancelStep?.();
    this.cancelWatch?.();
    this.polling?.cancel();
    await this.stepping;
    try {
      if (!(await this.release(this.seen?.lease))) await this.release(await this.ports.leases.read());
    } catch (error) {
      this.logFailure("could not release the Lease; it will expire", error);
    }
  }

  /** Gives false if this replica may still be the holder, because another write came first. */
  private async release(lease: Lease | undefined): Promise<boolean> {
    if (lease?.holder !== this.identity) return true;
    return (await this.ports.leases.write({ ...lease, holder: undefined })) !== undefined;
  }

  /** A standby that finds out that the holder has crashed takes over at once, and does not wait for the expiry. */
  private pollHolder({ holder, process }: Lease): void {
    const other = holder && holder !== this.identity && !this.stopped ? process : undefined;
    if (other?.id === this.polling?.id) return;
    this.polling?.cancel();
    this.polling = undefined;
    if (!other) return;
    const cancel = this.processes.poll(other, POLL_HOLDER_MS, (liveness) => {
      if (liveness?.state !== "gone" || !liveness.crashed) return;
      this.crashed = other.id;
      this.stepIn(0);
    });
    this.polling = { id: other.id, cancel };
  }

  /** Replaces the time of the next step. */
  private stepIn(delayMs: number): void {
    if (this.stopped) return;
    this.cancelStep?.();
    this.cancelStep = this.ports.clock.after(delayMs, () => {
      this.cancelStep = undefined;
      if (this.stepping) return this.stepIn(10);
      this.stepping = this.step()
        .catch((error: unknown) => {
          this.logFailure("could not reach the Lease; will try again", error);
          return RETRY_MS;
        })
        .then((nextMs) => {
          this.stepping = undefined;
          if (!this.cancelStep) this.stepIn(nextMs);
        });
    });
  }

  /** One round of the protocol. Gives the wait before the next. */
  private async step(): Promise<number> {
    const { leases, clock } = this.ports;
    const held = this.seen?.lease.holder === this.identity ? this.seen.lease : undefined;
    const mayLead = this.hasRightClock && !clockError(this.ports);
    const renewed = held && mayLead ? await this.take(held) : undefined;
    if (renewed !== undefined) return renewed;

    const current = await leases.read();
    if (current) this.observe(current);
    if (!this.checkClock()) {
      this.term = undefined;
      await this.release(current);
      return RENEW_MS;
    }
    // This goes by the last Lease that was seen. If it was deleted, its holder does not know yet, and leads until it expires.
    const { lease, at } = this.seen ?? { lease: undefined, at: 0 };
    const hasCrashed = this.crashed !== undefined && lease?.process?.id === this.crashed;
    const isHeld = lease?.holder && !hasCrashed && !this.isOffered(lease);
    const remainingMs = isHeld ? at + lease.durationSeconds * 1000 - clock.monotonic() : 0;
    if (remainingMs > 0 && lease?.holder !== this.identity) return Math.min(remainingMs, RENEW_MS);
    return (await this.take(current)) ?? RETRY_MS;
  }

  /**
   * Whether the holder wants this replica to take over. If this replica is retiring too, it does so only while it is
   * `finishing` and the holder is `leaving`. The holder can then exit, and this replica has to stay in any case.
   */
  private isOffered({ retirement }: Lease): boolean {
    if (!this.retirement) return retirement !== undefined;
    return this.retirement === "finishing" && retirement === "leaving";
  }

  /** Says whether this machine's clock is right. Call just after an answer from the API server, whose time is then fresh. */
  private checkClock(): boolean {
    const errorMs = clockError(this.ports);
    if (errorMs) this.logFailure("not leading, because the clock is wrong", describeClockError(errorMs));
    const isRight = errorMs === 0;
    if (isRight !== this.hasRightClock && !this.stopped) this.on.eligible?.(isRight);
    this.hasRightClock = isRight;
    return isRight;
  }

  /** Acquires or renews. Gives the wait before the next renewal, or undefined if another write came first. */
  private async take(current: Lease | undefined): Promise<number | undefined> {
    const { leases, clock, log, process } = this.ports;
    if (this.stopped) return undefined;
    const sentAt = clock.monotonic();
    const now = clock.now();
    const last = current ?? this.seen?.lease;
    const stored = await leases.write({
      holder: this.identity,
      process,
      ledSince: last && now - last.renewedAt <= LATE_AFTER_MS ? (last.ledSince ?? last.acquiredAt) : now,
      retirement: this.retirement,
      durationSeconds: LEASE_SECONDS,
      acquiredAt: current?.holder === this.identity ? current.acquiredAt : now,
      renewedAt: now,
      version: current?.version,
    });
    if (!stored) return undefined;
    this.seen = { lease: stored, at: clock.monotonic() };
    this.pollHolder(stored);
    const since = this.leadingSince();
    // The term counts from before the write, so it ends before any standby can find the Lease expired.
    this.term = { since: since ?? clock.now(), validUntil: sentAt + LEASE_SECONDS * 1000 };
    if (since === undefined && this.leadingSince() !== undefined) {
      log.info("leading");
      this.on.leadershipChanged();
    }
    return Math.max(0, sentAt + RENEW_MS - clock.monotonic());
  }

  private observe(lease: Lease): void {
    if (lease.version !== this.seen?.lease.version) this.seen = { lease, at: this.ports.clock.monotonic() };
    this.pollHolder(lease);
    if (lease.holder === this.identity) return;
    this.noteRetirement(lease);
    if (!this.term) return;
    this.term = undefined;
    this.ports.log.warn({ leader: lease.holder }, "no longer leading");
    this.on.leadershipChanged();
  }

  private noteRetirement({ holder, process, retirement }: Lease): void {
    if (!holder || !process) return;
    if (retirement) this.retiring.add(process.id);
    const isInAnotherPod = process.podUid !== undefined && process.podUid !== this.ports.process.podUid;
    if (isInAnotherPod && (retirement ?? this.retirement)) this.hasSwappedWithAnotherPod = true;
  }
}

function isNewer(lease: Lease, than: Lease | undefined): boolean {
  return BigInt(lease.version ?? 0) > BigInt(than?.version ?? 0);
}
