import { isDeepStrictEqual } from "node:util";
import type { ScheduledJob } from "../resource/scheduled-job.js";
import type { JobStore, Watcher } from "./ports.js";

/** The newest version seen of each job, from the watch, reads and writes alike. It never goes back in time. */
export class JobCache implements Watcher<ScheduledJob> {
  private readonly jobs = new Map<string, ScheduledJob>();
  private readonly invalidated = new Set<string>();

  constructor(
    private readonly store: JobStore,
    private readonly on: { changed(name: string, job: ScheduledJob | undefined): void; synced(): void },
  ) {}

  get(name: string): ScheduledJob | undefined {
    return this.jobs.get(name);
  }

  all(): ScheduledJob[] {
    return [...this.jobs.values()];
  }

  /** Has the next `current` ask the store. */
  invalidate(name: string): void {
    this.invalidated.add(name);
  }

  async current(name: string): Promise<ScheduledJob | undefined> {
    if (this.invalidated.has(name)) {
      const before = this.jobs.get(name);
      const read = await this.store.read(name);
      this.invalidated.delete(name);
      if (this.jobs.get(name) !== before) {
        if (read) this.changed(read);
      } else if (read?.metadata.resourceVersion !== before?.metadata.resourceVersion) {
        // A read that began after `before` was seen is the truth even at a lower version: etcd was restored.
        this.set(name, read);
      }
    }
    return this.jobs.get(name);
  }

  replaced(jobs: ScheduledJob[]): void {
    const listed = new Set(jobs.map((job) => job.metadata.name));
    for (const name of this.jobs.keys()) if (!listed.has(name)) this.set(name, undefined);
    for (const job of jobs) {
      const held = this.jobs.get(job.metadata.name);
      if (held && version(held) > version(job)) {
        this.invalidate(job.metadata.name);
        this.on.changed(job.metadata.name, held);
      } else {
        this.changed(job);
      }
    }
    this.on.synced();
  }

  changed(job: ScheduledJob): void {
    const held = this.jobs.get(job.metadata.name);
    if (!held || version(job) > version(held)) this.set(job.metadata.name, job);
  }

  /** The answer to a write, which must not bring back a job that has been deleted since. */
  written(job: ScheduledJob): void {
    if (this.jobs.has(job.metadata.name)) this.changed(job);
  }

  deleted({ metadata }: ScheduledJob): void {
    if (this.jobs.get(metadata.name)?.metadata.uid === metadata.uid) this.set(metadata.name, undefined);
  }

  private set(name: string, job: ScheduledJob | undefined): void {
    if (job) this.jobs.set(name, sharingHistory(job, this.jobs.get(name)));
    else this.jobs.delete(name);
    this.on.changed(name, this.jobs.get(name));
  }
}

/** History is most of a job, and hardly changes. A new copy with each version would fill the heap in a burst. */
function sharingHistory(job: ScheduledJob, held: ScheduledJob | undefined): ScheduledJob {
  const known = held?.status.history;
  if (!known || !job.status.history) return job;
  const history = job.status.history.map(
    (run) => known.find((each) => each.id === run.id && isDeepStrictEqual(each, run)) ?? run,
  );
  return { ...job, status: { ...job.status, history } };
}

function version(job: ScheduledJob): bigint {
  return BigInt(job.metadata.resourceVersion);
}
