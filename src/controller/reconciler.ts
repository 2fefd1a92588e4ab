// The reconciler brings each job's status, and the world, in line with what the rules decide. Whenever something
// about a job changes, or its wake time comes, the job has a pass of four steps:
//
//   observe  Gather the facts from the features' caches.
//   decide   Ask the pure rules for the next status, the effects of the stored one, and the next wake time.
//   write    Put the job in the write queue, if there is a next status. The pass does not wait for that write.
//   act      Have the features carry out the effects of the stored status.
//
// When the job's turn in the write queue comes, it is decided once more, and stored under its resourceVersion.
// docs/internals/architecture.md has a glossary.
//
// What must always hold: only a status that is stored has effects. A write does not act on what it wrote. The version
// that it stores is reconciled in turn, so a handler starts only once its claim has won. A feature that
// has stored something elsewhere may act on that, and have it announced early.
import type { Logger } from "pino";
import { schedulerOf, type ScheduledJob, type SchedulerProcess } from "../api/scheduled-job.js";
import { soon, type Clock } from "../lib/clock.js";
import { failureLog, type FailureLog } from "../lib/failure-log.js";
import { decide, settingsFor, type Decision, type Write } from "../rules/decide.js";
import { blankFacts, type Facts } from "../rules/facts.js";
import { Alarms } from "./alarms.js";
import { inLog } from "./announcer.js";
import { clockError } from "./clock-check.js";
import type { Feature, Host, PendingWork, Verdict } from "./feature.js";
import { JobCache } from "./job-cache.js";
import type { JobStore, Listener, Ownership, ServerTime } from "./ports.js";
import { StatusWriter } from "./status-writer.js";
import { WriteQueue } from "./write-queue.js";

export interface ReconcilerPorts {
  store: JobStore;
  clock: Clock;
  /** Without it, this machine's clock is trusted. */
  serverTime?: ServerTime;
  log: Logger;
  process: SchedulerProcess;
  listeners: Listener[];
}

export class Reconciler implements Host {
  readonly cache: JobCache;
  readonly logFailure: FailureLog;
  private readonly features: Feature[] = [];
  private readonly writes: WriteQueue;
  private readonly writer: StatusWriter;
  private readonly alarms: Alarms;
  /** The UIDs of the jobs that are to be reconciled in the next pass. */
  private readonly dirty = new Set<string>();
  private readonly waiters = new Set<() => void>();
  private isStopped = false;

  constructor(
    private readonly ports: ReconcilerPorts,
    private readonly ownership: Ownership,
  ) {
    this.logFailure = failureLog(ports.log, ports.clock);
    this.cache = new JobCache(ports.store);
    this.alarms = new Alarms(ports.clock, (uid) => this.wake(uid));
    this.writer = new StatusWriter(ports, this.cache, {
      recorded: (recorded) => this.features.forEach((feature) => feature.recorded?.(recorded)),
      writeEnded: (job, failure) => this.features.forEach((feature) => feature.writeEnded?.(job, failure)),
      callEnded: () => this.notifyWaiters(),
    });
    this.writes = new WriteQueue(ports.clock, this.cache, {
      write: (uid) => this.write(uid),
      failed: (uid, error) => this.logFailedPass(uid, error),
      wake: (uid) => this.wake(uid),
      needsFastWrites: () => this.features.some((feature) => feature.needsFastWrites?.()),
    });
    this.cache.subscribe({ changed: (job) => this.wake(job.metadata.uid) });
  }

  /** Each hook is called in the order in which the features were added. */
  add(features: Feature[]): void {
    this.features.push(...features);
  }

  // The loop.

  wake(uid: string): void {
    if (this.dirty.size === 0) soon(() => this.reconcileDirty());
    this.dirty.add(uid);
  }

  private reconcileDirty(): void {
    while (this.dirty.size > 0) {
      for (const uid of this.dirty) {
        this.dirty.delete(uid);
        try {
          this.reconcile(uid);
        } catch (error) {
          // If `track` or `decide` threw, the job's turn in the write queue fails too, which makes the job back off.
          this.logFailedPass(uid, error);
          const job = this.cache.get(uid);
          if (job) this.writes.add(job, { urgency: "change" });
        }
      }
      for (const feature of this.features) feature.afterPass?.();
    }
    this.notifyWaiters();
  }

  private reconcile(uid: string): void {
    const job = this.cache.get(uid);
    if (!job) return this.writes.forget(uid);
    // The end of a write wakes the job again, with the version that was stored.
    if (this.writer.isWriting(uid)) return;
    // A stale job has to be read again, which is done in its turn.
    if (this.cache.isStale(uid)) return this.writes.add(job, { urgency: "change" });
    if (!this.track(job)) return;

    // Observe and decide, unless a feature knows that the job only has to wait.
    const verdict = this.shortcut(job) ?? this.decide(job);

    // Write, or delete a job that has expired, when its turn comes. The urgency sets its place in the queue.
    if (verdict?.write) this.writes.add(job, verdict.write);
    else if (verdict?.isExpired) this.writes.add(job, { urgency: "note" });
    else this.writes.withdraw(uid);

    // Act.
    this.alarms.set(uid, verdict?.wakeAt, verdict?.mayWakeLate);
    for (const feature of this.features) feature.act?.(job, verdict);
  }

  /** Shows the job to each feature. Gives false if one has replaced it, which wakes it again, or has removed it. */
  private track(job: ScheduledJob): boolean {
    const { uid } = job.metadata;
    const revision = this.cache.revisionOf(uid);
    return this.features.every((feature) => {
      feature.track?.(job);
      return this.cache.revisionOf(uid) === revision;
    });
  }

  private shortcut(job: ScheduledJob): Verdict {
    for (const feature of this.features) {
      const verdict = feature.shortcut?.(job);
      if (verdict) return verdict;
    }
    return undefined;
  }

  /** Undefined for a job that this replica neither leads nor has work for. */
  private decide(job: ScheduledJob): Decision | undefined {
    const leadingSince = this.leadingSince(job);
    if (leadingSince === undefined && !this.hasWorkFor(job)) return undefined;
    const facts = this.observe(job, leadingSince);
    return decide(job, settingsFor(job, facts), facts);
  }

  /** Makes no call, waits for nothing and never throws: a call that failed is one of the facts. */
  private observe(job: ScheduledJob, leadingSince: number | undefined): Facts {
    const { ports, ownership } = this;
    // A replica with a wrong clock does not lead, but it still has to record its own attempts with true times.
    const now = ports.clock.now() - clockError(ports);
    const facts = blankFacts({
      now,
      dueBy: Math.min(ownership.dueBy ?? now, now),
      leadingSince,
      ledSince: ownership.ledSince?.(),
      process: ports.process,
      defaultTimezone: ownership.timezoneOf(job),
      isStatusWiped: this.cache.isWiped(job.metadata.uid),
    });
    for (const feature of this.features) feature.observe?.(job, facts);
    return facts;
  }

  /** The job's turn in the queue. It is decided again, since it may have waited long. */
  private async write(uid: string): Promise<void> {
    const job = this.cache.get(uid);
    if (!job) return;
    if (this.cache.isStale(uid)) return this.cache.refresh(uid);
    if (!this.track(job)) return;
    const { write, isExpired } = this.decide(job) ?? {};
    if (write) {
      for (const feature of this.features) feature.beforeWrite?.(job, write.status);
      await this.writer.write(job, write);
    } else if (isExpired) {
      await this.writer.deleteExpired(job);
    }
  }

  private logFailedPass(uid: string, error: unknown): void {
    const job = this.cache.get(uid);
    this.logFailure("could not reconcile; will try again", error, job && inLog(job));
  }

  // The rest of what features may ask for. `Host` describes each.

  jobs(): ScheduledJob[] {
    return this.cache.existing().filter((job) => this.isOurs(job));
  }

  isOurs(job: ScheduledJob): boolean {
    return schedulerOf(job) === this.ownership.scheduler;
  }

  leadingSince(job: ScheduledJob): number | undefined {
    return this.isOurs(job) && !this.isStopped ? this.ownership.leadingSince(job) : undefined;
  }

  hasWorkFor(job: ScheduledJob): boolean {
    return this.features.some((feature) => feature.hasWorkFor?.(job));
  }

  writeFailuresOf(uid: string): number {
    return this.writes.failuresOf(uid);
  }

  wakeGradually(uids: Iterable<string>): void {
    this.alarms.wakeGradually(uids);
  }

  resync(): void {
    for (const feature of this.features) feature.resync?.();
    for (const job of this.cache.all()) this.wake(job.metadata.uid);
  }

  forget(tombstone: ScheduledJob): void {
    const { uid } = tombstone.metadata;
    this.cache.forget(tombstone);
    this.alarms.set(uid, undefined);
    this.writes.forget(uid);
    this.writer.forget(uid);
    for (const feature of this.features) feature.forget?.(uid);
  }

  announceEarly(job: ScheduledJob, write: Write): void {
    this.writer.announceEarly(job, write);
  }

  notifyWaiters(): void {
    for (const check of this.waiters) check();
  }

  // Waiting for the work to end, and stopping.

  /** How many status writes are under way or wait their turn. */
  get pendingWrites(): number {
    return this.writes.size;
  }

  /** Whether nothing waits to be reconciled, written or announced, and no feature is busy with these kinds of work. */
  hasFinished(kinds: PendingWork[]): boolean {
    if (this.dirty.size > 0 || this.pendingWrites > 0 || !this.writer.isIdle) return false;
    return this.features.every((feature) => !kinds.some((kind) => feature.pending?.() === kind));
  }

  /** Resolves once `holds` does. It is asked again after each pass. */
  until(holds: () => boolean): Promise<void> {
    return new Promise((resolve) => {
      const check = (): void => {
        if (!holds()) return;
        this.waiters.delete(check);
        resolve();
      };
      this.waiters.add(check);
      check();
    });
  }

  /** For the end of a shutdown. Nothing waits for a `bulk` write, and the next leader can do without it. */
  skipBulkWrites(): void {
    this.writes.skipBulk();
  }

  /** Leaves no timer or watch. An attempt that ends later still gets one try at recording its outcome. */
  stop(): void {
    this.isStopped = true;
    this.writes.stop();
    this.alarms.stop();
    for (const feature of this.features) feature.stop?.();
  }
}
