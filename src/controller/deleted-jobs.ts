// Deleting a job stops its schedule, but not its run. The cache keeps a tombstone of the job, which is reconciled like
// any other until that run has been seen to its end and delivered. This feature says when the tombstone may go.
//
// What must always hold: a job that is created again under the same name (the successor) starts nothing while a run of
// the deleted one (its predecessor) may still be going.
import { occurrenceId } from "../api/occurrence.js";
import { goneAt } from "../api/phase.js";
import {
  isDeleted,
  isInitialised,
  keyOf,
  openRun,
  type Attempt,
  type Run,
  type ScheduledJob,
} from "../api/scheduled-job.js";
import type { Cancel, Clock } from "../lib/clock.js";
import type { Facts } from "../rules/facts.js";
import { HOUR, MINUTE, SECOND } from "../schedule/duration.js";
import { Alarms } from "./alarms.js";
import type { Feature, Host, RunsAheadOfStatus } from "./feature.js";
import type { LocalAttempts } from "./in-process/local-attempts.js";
import type { KubeJobAttempts } from "./jobs/kube-job-attempts.js";
import type { Ownership } from "./ports.js";
import type { ProcessMonitor } from "./process-monitor.js";

/** A successor may be created at once, and yet be seen only after an outage. */
const REMEMBER_MS = HOUR;
/** A standby never learns that the leader has delivered a deleted job's outbox, so at some time it has to let go. */
const KEEP_OUTBOX_MS = HOUR;
const POLL_MS = SECOND;

/** What is remembered of a deleted job after its tombstone has gone. */
interface Predecessor {
  lastRun: Run;
  /** Set while that run may be going in another process, which has no status left in which to record its end. */
  attempt?: Attempt;
  /** That process has crashed, so the run may not have done its work. */
  mayHaveDied?: boolean;
  /** The last answer about that process was that it cannot be seen. */
  isUnseen?: boolean;
  forgetAt: number;
  /** Set while a successor waits for that process. */
  cancelPolling?: Cancel;
}

interface Parts {
  localAttempts: LocalAttempts;
  kubeJobAttempts: KubeJobAttempts;
  processes: ProcessMonitor;
  ownership: Ownership;
  bursts: RunsAheadOfStatus;
}

export class DeletedJobs implements Feature {
  /** By namespace and name. */
  private readonly predecessors = new Map<string, Predecessor>();
  /** By UID. */
  private readonly outboxDeadlines = new Map<string, number>();
  private readonly alarms: Alarms;
  private nextSweepAt = -Infinity;
  private isStopped = false;

  constructor(
    private readonly ports: { clock: Clock },
    private readonly host: Host,
    private readonly parts: Parts,
  ) {
    this.alarms = new Alarms(ports.clock, (uid) => host.wake(uid));
    host.cache.subscribe({ lost: (tombstone) => host.forget(tombstone) });
    parts.kubeJobAttempts.onUnknownOwner((uid) => {
      // Anybody who may create Jobs can write a snapshot, and one that cannot be read must not break the watch.
      try {
        this.recoverFromKubeJob(uid);
      } catch (error) {
        host.logFailure("could not read a Job's snapshot of its owner", error);
      }
    });
  }

  track(job: ScheduledJob): void {
    const { uid } = job.metadata;
    if (!this.host.cache.isTombstone(uid) || this.recoverFromKubeJob(uid, job)) return;
    const runsElsewhere = job.status.attempt?.process && !this.parts.localAttempts.owns(job);
    if (runsElsewhere && !this.parts.bursts.keepsTombstone(job)) this.leaveToItsProcess(job);
    else if (!this.host.hasWorkFor(job) && !this.mayHaveWorkLater(job)) this.letGo(job);
  }

  observe(job: ScheduledJob, facts: Facts): void {
    facts.predecessor = this.runToWaitFor(job);
    facts.predecessorRanFor = this.lastOccurrenceRun(job);
  }

  act(job: ScheduledJob): void {
    if (this.host.leadingSince(job) !== undefined) this.pollPredecessor(job);
    if (isDeleted(job) && !job.status.attempt) this.wakeSuccessor(job);
  }

  forget(uid: string): void {
    this.outboxDeadlines.delete(uid);
    this.alarms.set(uid, undefined);
  }

  stop(): void {
    this.isStopped = true;
    this.alarms.stop();
    for (const { cancelPolling } of this.predecessors.values()) cancelPolling?.();
  }

  // Tombstones.

  /**
   * A Kubernetes Job can outlive a ScheduledJob whose last versions this replica never saw. It carries a snapshot of
   * its owner, which then becomes the tombstone. Says whether it did.
   */
  private recoverFromKubeJob(uid: string, tombstone?: ScheduledJob): boolean {
    const owner = this.parts.kubeJobAttempts.ownerFromSnapshot(uid, tombstone);
    if (owner?.metadata.uid !== uid || !this.host.isOurs(owner) || !isInitialised(owner)) return false;
    this.host.cache.addTombstone(owner);
    return true;
  }

  /** Only the process that runs an attempt knows how it ends, so here the attempt is merely remembered. */
  private leaveToItsProcess(tombstone: ScheduledJob): void {
    const { metadata, status } = tombstone;
    this.remember(tombstone, status.attempt);
    this.host.cache.writeTombstone(tombstone, { ...status, attempt: undefined, lastRun: undefined });
    this.host.wake(metadata.uid);
  }

  /** Whether this replica may yet have to see the run to its end, or to deliver what the leader could not. */
  private mayHaveWorkLater(tombstone: ScheduledJob): boolean {
    const { status } = tombstone;
    if (!this.host.isOurs(tombstone) || !isInitialised(tombstone)) return false;
    if (this.parts.kubeJobAttempts.hasDetachedJob(tombstone) || this.keepsOutbox(tombstone)) return true;
    const isLeading = this.host.leadingSince(tombstone) !== undefined;
    return isLeading && openRun(status) !== undefined && !status.attempt?.process;
  }

  private keepsOutbox({ metadata: { uid }, status }: ScheduledJob): boolean {
    if (!status.outbox) return false;
    const now = this.ports.clock.now();
    const deadline = this.outboxDeadlines.get(uid) ?? now + KEEP_OUTBOX_MS;
    this.outboxDeadlines.set(uid, deadline);
    if (now >= deadline) return false;
    this.alarms.set(uid, deadline);
    return true;
  }

  private letGo(tombstone: ScheduledJob): void {
    this.host.forget(tombstone);
    this.remember(tombstone);
    this.wakeSuccessor(tombstone);
  }

  private remember(tombstone: ScheduledJob, attempt?: Attempt): void {
    const now = this.ports.clock.now();
    this.sweep(now);
    const { lastRun } = tombstone.status;
    if (!lastRun || !isInitialised(tombstone)) return;
    const key = keyOf(tombstone.metadata);
    const forgetAt = Math.max(now + REMEMBER_MS, attempt ? goneAt(attempt) : now);
    this.predecessors.get(key)?.cancelPolling?.();
    this.predecessors.set(key, { lastRun, attempt, forgetAt });
  }

  private sweep(now: number): void {
    if (now < this.nextSweepAt) return;
    this.nextSweepAt = now + MINUTE;
    for (const [key, { forgetAt, cancelPolling }] of this.predecessors) {
      if (forgetAt <= now && !cancelPolling) this.predecessors.delete(key);
    }
  }

  // Successors.

  /** The id of the predecessor's run, while that may still be going. */
  private runToWaitFor(job: ScheduledJob): string | undefined {
    const { localAttempts, bursts } = this.parts;
    for (const tombstone of this.host.cache.tombstonesNamed(keyOf(job.metadata))) {
      const { attempt, lastRun, nextRunAt } = tombstone.status;
      if (attempt ?? localAttempts.isOccupied(tombstone)) return lastRun?.id ?? job.metadata.name;
      if (nextRunAt && bursts.mayHaveStarted(tombstone)) return occurrenceId(tombstone, Date.parse(nextRunAt));
    }
    return this.awaitedPredecessor(job)?.lastRun.id;
  }

  /** The job's predecessor, if the job has to wait for an attempt of it in another process. */
  private awaitedPredecessor({ metadata, status }: ScheduledJob): Predecessor | undefined {
    const predecessor = this.predecessors.get(keyOf(metadata));
    if (!predecessor || !this.mayBeGoing(predecessor) || this.host.cache.isTombstone(metadata.uid)) return undefined;
    // If the successor has run already, then a replica that knew the predecessor to be over has started it.
    const startedAt = status.lastRun?.startedAt;
    const hasRun = startedAt !== undefined && Date.parse(startedAt) >= Date.parse(metadata.creationTimestamp);
    const wasForced = status.requests?.some(({ force }) => force);
    return hasRun || wasForced ? undefined : predecessor;
  }

  /** A handler counts as ended a minute after its timeout, unless it has hung. Then it lasts for as long as its process. */
  private mayBeGoing({ attempt, isUnseen }: Predecessor): boolean {
    if (!attempt?.process) return false;
    const mayHaveHung = attempt.hungAt !== undefined || this.parts.ownership.isRetiring?.(attempt.process) === true;
    return this.ports.clock.now() < goneAt(attempt) || (mayHaveHung && !isUnseen);
  }

  /** Asks after the process for which the job waits, if it does, for as long as the job waits. */
  private pollPredecessor(job: ScheduledJob): void {
    const predecessor = this.awaitedPredecessor(job);
    const process = predecessor?.attempt?.process;
    if (!predecessor || !process || predecessor.cancelPolling || this.isStopped) return;
    predecessor.cancelPolling = this.parts.processes.poll(process, POLL_MS, (liveness) => {
      if (liveness) predecessor.isUnseen = liveness.state === "unknown";
      if (liveness?.state === "gone") {
        predecessor.attempt = undefined;
        predecessor.mayHaveDied = liveness.crashed;
      }
      const successors = this.host.cache.named(keyOf(job.metadata));
      for (const { metadata } of successors) this.host.wake(metadata.uid);
      const isAwaited = successors.some(
        (each) => this.host.leadingSince(each) !== undefined && this.awaitedPredecessor(each) === predecessor,
      );
      if (isAwaited) return;
      predecessor.cancelPolling?.();
      predecessor.cancelPolling = undefined;
    });
  }

  /** The occurrence that the predecessor ran last, unless the deletion cost that run its retry. */
  private lastOccurrenceRun({ metadata }: ScheduledJob): number | undefined {
    const key = keyOf(metadata);
    const predecessor = this.predecessors.get(key);
    const remembered = predecessor?.mayHaveDied ? undefined : predecessor?.lastRun;
    const run = this.host.cache.tombstonesNamed(key).at(-1)?.status.lastRun ?? remembered;
    const isOver = run?.trigger === "Schedule" && !run.nextAttemptAt && run.reason !== "Deleted";
    return isOver ? Date.parse(run.scheduledAt) : undefined;
  }

  private wakeSuccessor({ metadata }: ScheduledJob): void {
    for (const namesake of this.host.cache.named(keyOf(metadata))) {
      if (namesake.metadata.uid !== metadata.uid) this.host.wake(namesake.metadata.uid);
    }
  }
}
