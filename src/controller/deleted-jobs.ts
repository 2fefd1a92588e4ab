import type { Cancel, Clock } from "../lib/clock.js";
import { goneAt } from "../api/phase.js";
import {
  isInitialised,
  keyOf,
  openRun,
  type Attempt,
  type Run,
  type ScheduledJob,
  type SchedulerProcess,
} from "../api/scheduled-job.js";
import { HOUR, MINUTE, SECOND } from "../schedule/duration.js";
import type { KubeJobAttempts } from "./jobs/kube-job-attempts.js";
import type { LocalAttempts } from "./in-process/local-attempts.js";
import type { JobCache } from "./job-cache.js";
import type { KubeJobStore, LivenessCheck } from "./ports.js";

/** A namesake may be created at once, and yet be seen only after an outage. A standby keeps an outbox for as long. */
const REMEMBER_MS = HOUR;
const ASK_AFTER_MS = SECOND;

interface Dependencies {
  cache: JobCache;
  local: LocalAttempts;
  kubeJobs: KubeJobAttempts;
  isOurs(job: ScheduledJob): boolean;
  leadingSince(job: ScheduledJob): number | undefined;
  isRetiring(process: SchedulerProcess): boolean;
  changed(uid: string): void;
}

/** The last run of a job that was deleted lately. */
interface Memory {
  run: Run;
  /** Of another process, which has nowhere left to record its end. */
  attempt?: Attempt;
  /** That process has crashed, so the run may not have done its work. */
  mayHaveDied?: boolean;
  /** The last answer about that process was that it cannot be seen. */
  isUnseen?: boolean;
  forgetAt: number;
  cancelAsking?: Cancel;
}

/** Deleting a job stops its schedule, not its run. Its tombstone stays until that run has ended, and a namesake waits. */
export class DeletedJobs {
  /** By namespace and name. */
  private readonly memories = new Map<string, Memory>();
  private readonly outboxDeadlines = new Map<string, number>();
  private sweepAt = -Infinity;
  private isStopped = false;

  constructor(
    private readonly ports: { kubeJobs: KubeJobStore; clock: Clock; livenessOf: LivenessCheck },
    private readonly on: Dependencies,
  ) {}

  /** A Job may have outlived a deleted ScheduledJob whose last versions this replica never saw. Says whether one has. */
  recall(uid: string): boolean {
    const { cache, kubeJobs } = this.on;
    const tombstone = cache.get(uid);
    if (tombstone && !cache.isTombstone(uid)) return false;
    const job = kubeJobs.recall(uid, tombstone);
    const isOurs = job?.metadata.uid === uid && this.on.isOurs(job) && isInitialised(job);
    if (isOurs) cache.recall(job);
    return isOurs;
  }

  /** Another process sees to its own attempt, and only that one knows how it ends. Says whether the tombstone has changed. */
  leaveToRunner(tombstone: ScheduledJob): boolean {
    const { metadata, status } = tombstone;
    if (!status.attempt?.process || this.on.local.owns(tombstone)) return false;
    this.remember(tombstone, status.attempt);
    this.on.cache.writeTombstone(tombstone, { ...status, attempt: undefined, lastRun: undefined });
    this.on.changed(metadata.uid);
    return true;
  }

  /** Whether this replica may yet have to see the run to its end, or to deliver what the leader could not. */
  hasWorkLeft(tombstone: ScheduledJob): boolean {
    const { metadata, status } = tombstone;
    if (!this.on.isOurs(tombstone) || !isInitialised(tombstone)) return false;
    if (this.ports.kubeJobs.cached(metadata.uid, metadata.namespace).some(({ detached }) => detached)) return true;
    if (this.ports.clock.now() < (this.keepsOutboxUntil(tombstone) ?? -Infinity)) return true;
    return this.on.leadingSince(tombstone) !== undefined && openRun(status) !== undefined && !status.attempt?.process;
  }

  /** No acknowledgement of the leader's can reach a standby any more, so that one has to give up at some time. */
  keepsOutboxUntil({ metadata: { uid }, status }: ScheduledJob): number | undefined {
    if (!status.outbox || !this.on.cache.isTombstone(uid)) return undefined;
    const now = this.ports.clock.now();
    const deadline = this.outboxDeadlines.get(uid) ?? now + REMEMBER_MS;
    this.outboxDeadlines.set(uid, deadline);
    return now < deadline ? deadline : undefined;
  }

  /** The run of a deleted job of the same name, while that may still be going. */
  predecessorOf(job: ScheduledJob): string | undefined {
    const { cache, local } = this.on;
    const { name } = job.metadata;
    const going = cache
      .tombstonesNamed(keyOf(job.metadata))
      .find((each) => each.status.attempt ?? local.isOccupied(each));
    return going ? (going.status.lastRun?.id ?? name) : this.awaitedBy(job)?.run.id;
  }

  /** Asks after the process for which the job waits, if it does, until that is gone. */
  askAfterPredecessor(job: ScheduledJob): void {
    const memory = this.awaitedBy(job);
    const { attempt } = memory ?? {};
    if (!memory || !attempt?.process || memory.cancelAsking || this.isStopped) return;
    memory.cancelAsking = () => {};
    const again = (): void => {
      memory.cancelAsking = undefined;
      this.wakeNamed(keyOf(job.metadata));
    };
    void this.ports
      .livenessOf(attempt.process)
      .catch(() => undefined)
      .then((liveness) => {
        if (liveness?.state === "gone") Object.assign(memory, { attempt: undefined, mayHaveDied: liveness.crashed });
        if (liveness) memory.isUnseen = liveness.state === "unknown";
        if (!this.isStopped) memory.cancelAsking = this.ports.clock.after(memory.attempt ? ASK_AFTER_MS : 0, again);
      });
  }

  /** The occurrence that a deleted job of the same name ran last, unless the deletion cost that run its retry. */
  ranBefore({ metadata }: ScheduledJob): number | undefined {
    const key = keyOf(metadata);
    const memory = this.memories.get(key);
    const run =
      this.on.cache.tombstonesNamed(key).at(-1)?.status.lastRun ?? (memory?.mayHaveDied ? undefined : memory?.run);
    const isOver = run?.trigger === "Schedule" && !run.nextAttemptAt && run.reason !== "Deleted";
    return isOver ? Date.parse(run.scheduledAt) : undefined;
  }

  /** Call when the tombstone goes. */
  forget(tombstone: ScheduledJob): void {
    this.outboxDeadlines.delete(tombstone.metadata.uid);
    this.remember(tombstone);
    this.wakeSuccessor(tombstone);
  }

  wakeSuccessor({ metadata }: ScheduledJob): void {
    this.wakeNamed(keyOf(metadata), metadata.uid);
  }

  stop(): void {
    this.isStopped = true;
    for (const { cancelAsking } of this.memories.values()) cancelAsking?.();
  }

  private wakeNamed(key: string, but?: string): void {
    for (const { metadata } of this.on.cache.named(key)) if (metadata.uid !== but) this.on.changed(metadata.uid);
  }

  /** A job that has claimed since was started by a replica that knew better. */
  private awaitedBy({ metadata, status }: ScheduledJob): Memory | undefined {
    const memory = this.memories.get(keyOf(metadata));
    if (!memory || !this.mayBeGoing(memory)) return undefined;
    const hasClaimed = Date.parse(status.lastRun?.startedAt ?? "") >= Date.parse(metadata.creationTimestamp);
    return hasClaimed || status.requests?.some(({ force }) => force) || this.on.cache.isTombstone(metadata.uid)
      ? undefined
      : memory;
  }

  /** A handler counts as ended a minute after its timeout, unless it has hung. Then it lasts for as long as its process. */
  private mayBeGoing({ attempt, isUnseen }: Memory): boolean {
    if (!attempt?.process) return false;
    const mayHaveHung = attempt.hungAt !== undefined || this.on.isRetiring(attempt.process);
    return this.ports.clock.now() < goneAt(attempt) || (mayHaveHung && !isUnseen);
  }

  private remember(tombstone: ScheduledJob, attempt?: Attempt): void {
    const now = this.ports.clock.now();
    const { metadata, status } = tombstone;
    if (now >= this.sweepAt) {
      for (const [key, memory] of this.memories) {
        const isAwaited = memory.cancelAsking !== undefined;
        if (memory.forgetAt <= now && !isAwaited) this.memories.delete(key);
      }
      this.sweepAt = now + MINUTE;
    }
    if (!status.lastRun || !isInitialised(tombstone)) return;
    const forgetAt = Math.max(now + REMEMBER_MS, attempt ? goneAt(attempt) : now);
    this.memories.set(keyOf(metadata), { run: status.lastRun, attempt, forgetAt });
  }
}
