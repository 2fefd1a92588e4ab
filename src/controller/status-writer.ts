import type { Logger } from "pino";
import type { Clock } from "../lib/clock.js";
import { hasEnded, type ScheduledJob, type ScheduledJobStatus } from "../api/scheduled-job.js";
import type { Write } from "../rules/decide.js";
import { fitted } from "../rules/size.js";
import { withRefusal } from "../rules/status.js";
import type { Announcer } from "./announcer.js";
import type { JobCache } from "./job-cache.js";
import { StatusRefused, type JobStore } from "./ports.js";

/** Makes a decision's guarded write, and tells the cache and the announcer how it went. */
export class StatusWriter {
  private readonly inFlight = new Set<ScheduledJob>();

  constructor(
    private readonly ports: { store: JobStore; clock: Clock; log: Logger },
    private readonly cache: JobCache,
    private readonly announcer: Announcer,
  ) {}

  /** Whether a write against this very version awaits its answer. */
  isWriting(job: ScheduledJob): boolean {
    return this.inFlight.has(job);
  }

  async write(job: ScheduledJob, decided: Write): Promise<void> {
    try {
      await this.send(job, decided);
    } catch (error) {
      const status =
        error instanceof StatusRefused &&
        withRefusal(job, asStored(decided, job).status, error.message, this.ports.clock.now());
      if (status) await this.send(job, { ...decided, status, changes: [] }).catch(() => {});
      throw error;
    }
  }

  private async send(job: ScheduledJob, decided: Write): Promise<void> {
    const write = asStored({ ...decided, status: fitted(decided.status, this.ports.clock.now()) }, job);
    const { cache, announcer } = this;
    const { name, uid } = job.metadata;
    if (cache.isTombstone(uid)) {
      const written = cache.writeTombstone(job, write.status);
      return announcer.announce({ job: written, runs: write.changes.filter(hasEnded), problem: undefined });
    }
    if (cache.isWiped(uid)) this.ports.log.warn({ job: name }, "status was wiped; putting it back");

    announcer.expect(job, write);
    this.inFlight.add(job);
    const stored = await this.ports.store.writeStatus(job, write.status).finally(() => this.inFlight.delete(job));
    if (stored) {
      announcer.saw(stored);
      return cache.written(stored);
    }
    announcer.withdraw(uid);
    if (cache.get(uid) !== job) return;
    cache.invalidate(uid);
    await cache.refresh(job);
  }
}

/** Drops undefined fields, as the API server would. */
function asStored({ status: { history, ...rest }, changes, urgency }: Write, before: ScheduledJob): Write {
  const copy = <T>(value: T): T => JSON.parse(JSON.stringify(value)) as T;
  // Runs that are already in the stored history are most of a status, so they are shared and not copied.
  const stored = new Set(before.status.history);
  const status: ScheduledJobStatus = copy(rest);
  if (history) status.history = history.map((run) => (stored.has(run) ? run : copy(run)));
  return { status, changes: copy(changes), urgency };
}
