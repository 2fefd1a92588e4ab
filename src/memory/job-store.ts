import { isDeepStrictEqual } from "node:util";
import type { JobStore, Watcher } from "../controller/ports.js";
import type { Cancel, Clock } from "../lib/clock.js";
import type { Manifest, ScheduledJob, ScheduledJobSpec, ScheduledJobStatus } from "../api/scheduled-job.js";
import { STORED_DEFAULTS } from "../api/spec-schema.js";
import { formatInstant } from "../schedule/instant.js";

export interface JobPatch {
  /** Makes the patch conditional. */
  resourceVersion?: string;
  annotations?: Record<string, string>;
  spec?: Partial<ScheduledJobSpec>;
}

/** One namespace of ScheduledJobs, kept as the API server would keep them. A stored version is never changed. */
export class MemoryJobStore implements JobStore {
  private readonly jobs: Map<string, ScheduledJob>;
  private readonly watchers = new Set<Watcher<ScheduledJob>>();
  private version: number;

  /** `earlier` is what `list` gave in another process. */
  constructor(
    private readonly clock: Pick<Clock, "now">,
    earlier: ScheduledJob[] = [],
  ) {
    this.jobs = new Map(earlier.map((job) => [job.metadata.name, job]));
    this.version = earlier.reduce((highest, job) => Math.max(highest, Number(job.metadata.resourceVersion)), 0);
  }

  list(): ScheduledJob[] {
    return [...this.jobs.values()];
  }

  get(name: string): ScheduledJob | undefined {
    return this.jobs.get(name);
  }

  /** Creates the job, or replaces its spec. */
  apply({ metadata, spec, ...type }: Manifest): ScheduledJob {
    const before = this.jobs.get(metadata.name);
    const stored = JSON.parse(JSON.stringify({ ...STORED_DEFAULTS, ...spec })) as ScheduledJobSpec;
    if (before) return this.edit(before, stored, metadata.annotations, metadata.labels);
    const creationTimestamp = formatInstant(Math.floor(this.clock.now() / 1000) * 1000);
    const assigned = { uid: `uid-${this.version + 1}`, resourceVersion: "", generation: 1, creationTimestamp };
    return this.store({
      ...type,
      metadata: { namespace: "default", ...metadata, ...assigned },
      spec: stored,
      status: { observedGeneration: -1 },
    });
  }

  /** Undefined if the job is gone, or no longer at the patch's resourceVersion. */
  patch(name: string, { resourceVersion, annotations, spec }: JobPatch): ScheduledJob | undefined {
    const before = this.jobs.get(name);
    if (!before || (resourceVersion && resourceVersion !== before.metadata.resourceVersion)) return undefined;
    return this.edit(before, { ...before.spec, ...spec }, annotations);
  }

  delete(name: string): void {
    const job = this.jobs.get(name);
    if (!job) return;
    this.jobs.delete(name);
    for (const watcher of this.watchers) watcher.deleted(job);
  }

  watch(watcher: Watcher<ScheduledJob>): Cancel {
    this.watchers.add(watcher);
    watcher.replaced(this.list());
    return () => this.watchers.delete(watcher);
  }

  read(name: string): Promise<ScheduledJob | undefined> {
    return Promise.resolve(this.jobs.get(name));
  }

  writeStatus({ metadata }: ScheduledJob, status: ScheduledJobStatus): Promise<ScheduledJob | undefined> {
    const before = this.jobs.get(metadata.name);
    const isCurrent = before?.metadata.resourceVersion === metadata.resourceVersion;
    return Promise.resolve(before && isCurrent ? this.store({ ...before, status }) : undefined);
  }

  expire({ metadata: { name, resourceVersion } }: ScheduledJob): Promise<void> {
    if (this.jobs.get(name)?.metadata.resourceVersion === resourceVersion) this.delete(name);
    return Promise.resolve();
  }

  private edit(
    before: ScheduledJob,
    spec: ScheduledJobSpec,
    added: Record<string, string> | undefined,
    labels?: Record<string, string>,
  ): ScheduledJob {
    const edited = !isDeepStrictEqual(spec, before.spec) && {
      generation: before.metadata.generation + 1,
      editedAt: formatInstant(this.clock.now()),
    };
    const annotations = added && { annotations: { ...before.metadata.annotations, ...added } };
    const after = {
      ...before,
      spec,
      metadata: { ...before.metadata, ...edited, ...annotations, ...(labels && { labels }) },
    };
    return isDeepStrictEqual(after, before) ? before : this.store(after);
  }

  private store(job: ScheduledJob): ScheduledJob {
    const stored = { ...job, metadata: { ...job.metadata, resourceVersion: String(++this.version) } };
    this.jobs.set(job.metadata.name, stored);
    for (const watcher of this.watchers) watcher.changed(stored);
    return stored;
  }
}
