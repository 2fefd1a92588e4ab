// Sends a decided status to the API server, and tells the cache and the announcer how that went.
//
// What must always hold: every write is guarded by the resourceVersion that it was decided on. A conflict is never
// retried with the same status: the job is read again and decided again.
import type { Logger } from "pino";
import { findCondition, hasEnded, type ScheduledJob, type ScheduledJobStatus } from "../api/scheduled-job.js";
import type { Clock } from "../lib/clock.js";
import type { Write } from "../rules/decide.js";
import { fitted } from "../rules/size.js";
import { withRefusal } from "../rules/status.js";
import { Announcer, type AnnouncerEvents } from "./announcer.js";
import type { Feature } from "./feature.js";
import type { JobCache } from "./job-cache.js";
import { StatusRefused, type JobStore, type Listener } from "./ports.js";

export class StatusWriter {
  /** For each job with a write under way: the cache's revision that the write was decided on. */
  private readonly inFlight = new Map<string, number | undefined>();
  private readonly announcer: Announcer;

  constructor(
    private readonly ports: { store: JobStore; clock: Clock; log: Logger; listeners: Listener[] },
    private readonly cache: JobCache,
    private readonly events: AnnouncerEvents & Required<Pick<Feature, "writeEnded">>,
  ) {
    this.announcer = new Announcer(ports, events);
    cache.subscribe({ changed: (job) => this.announcer.saw(job) });
  }

  /** Whether every listener has had its call for what was written. */
  get isIdle(): boolean {
    return this.announcer.isIdle;
  }

  /** Whether a write against the cached version of the job awaits its answer. */
  isWriting(uid: string): boolean {
    return this.inFlight.has(uid) && this.inFlight.get(uid) === this.cache.revisionOf(uid);
  }

  /** `job` is the cached version. If the API server refuses the status itself, the stored one is made to say so. */
  async write(job: ScheduledJob, decided: Write): Promise<void> {
    const revision = this.cache.revisionOf(job.metadata.uid);
    try {
      await this.send(job, revision, decided);
    } catch (error) {
      const status =
        error instanceof StatusRefused &&
        withRefusal(job, asStored(decided, job).status, error.message, this.ports.clock.now());
      if (status) await this.send(job, revision, { ...decided, status, changes: [] }).catch(() => {});
      throw error;
    }
  }

  announceEarly(job: ScheduledJob, decided: Write): void {
    const { status, changes } = asStored(decided, job);
    this.announcer.announce({ job: { ...job, status }, runs: changes, problem: undefined });
  }

  /** Deletes a job whose `deleteAfter` has run out. Only a read can tell whether it was changed first. */
  async deleteExpired(job: ScheduledJob): Promise<void> {
    await this.ports.store.expire(job);
    this.cache.markStale(job.metadata.uid);
  }

  forget(uid: string): void {
    this.announcer.forget(uid);
  }

  private async send(job: ScheduledJob, revision: number | undefined, decided: Write): Promise<void> {
    const write = asStored({ ...decided, status: fitted(decided.status, this.ports.clock.now()) }, job);
    const { cache, announcer } = this;
    const { name, uid } = job.metadata;
    if (cache.isTombstone(uid)) {
      const written = cache.writeTombstone(job, write.status);
      return announcer.announce({ job: written, runs: write.changes.filter(hasEnded), problem: undefined });
    }
    if (cache.isWiped(uid)) this.ports.log.warn({ job: name }, "status was wiped; putting it back");

    announcer.expect(job, write);
    this.inFlight.set(uid, revision);
    const stored = await this.ports.store
      .writeStatus(job, write.status)
      .catch((error: unknown) => {
        // A refusal that the job's own status could be made to show says nothing of the scheduler's other writes.
        const isOwnProblem =
          error instanceof StatusRefused && findCondition(job.status, "Ready")?.reason === "StatusRefused";
        if (!isOwnProblem) this.events.writeEnded(job, { error });
        throw error;
      })
      .finally(() => this.inFlight.delete(uid));
    if (stored) {
      this.events.writeEnded(job, undefined);
      announcer.saw(stored);
      return cache.written(stored);
    }

    // A conflict. If the watch has not brought the newer version yet, it is read.
    announcer.withdraw(uid);
    if (cache.revisionOf(uid) !== revision) return;
    cache.markStale(uid);
    await cache.refresh(uid);
  }
}

/** Drops undefined fields, as the API server would, so that the announcer can recognise the stored status. */
function asStored({ status: { history, ...rest }, changes, urgency }: Write, before: ScheduledJob): Write {
  const copy = <T>(value: T): T => JSON.parse(JSON.stringify(value)) as T;
  // Runs that are already in the stored history are most of a status, so they are shared and not copied.
  const stored = new Set(before.status.history);
  const status: ScheduledJobStatus = copy(rest);
  if (history) status.history = history.map((run) => (stored.has(run) ? run : copy(run)));
  return { status, changes: copy(changes), urgency };
}
