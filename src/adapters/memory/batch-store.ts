import type { BatchJob, BatchStore, LocalAttempt, Runner } from "../../engine/ports.js";
import type { Cancel } from "../../lib/clock.js";
import type { ScheduledJob } from "../../resource/scheduled-job.js";
import type { Invocation } from "../../runs/invocation.js";

interface StoredJob {
  name: string;
  uid: string;
  ownerUid: string;
  claim: number;
  invocation: Invocation;
  /** Stands in for the Pod, from when the Job is released. */
  pod?: LocalAttempt;
  stopped?: boolean;
  deleting?: boolean;
}

/** Jobs whose "Pods" are calls in this process. Each passes through the same states as on a cluster. */
export class MemoryBatchStore implements BatchStore {
  private readonly jobs = new Map<string, StoredJob>();
  private readonly watchers = new Set<(jobName?: string) => void>();
  private created = 0;

  constructor(private readonly runner: Pick<Runner, "start">) {}

  /** Whether no Pod is running. */
  get isIdle(): boolean {
    return [...this.jobs.values()].every(({ pod }) => pod?.report().state !== "running");
  }

  watch(changed: (jobName?: string) => void): Cancel {
    this.watchers.add(changed);
    return () => this.watchers.delete(changed);
  }

  check(): Promise<undefined> {
    return Promise.resolve(undefined);
  }

  cached({ metadata }: ScheduledJob): BatchJob[] {
    return [...this.jobs.values()].filter(({ ownerUid }) => ownerUid === metadata.uid).map(view);
  }

  read(name: string, uid: string): Promise<BatchJob | undefined> {
    const job = this.find({ name, uid });
    return Promise.resolve(job && view(job));
  }

  create({ metadata }: ScheduledJob, name: string, claim: number, invocation: Invocation): Promise<BatchJob> {
    const job = this.jobs.get(name) ?? {
      name,
      uid: `job-${++this.created}`,
      ownerUid: metadata.uid,
      claim,
      invocation,
    };
    this.jobs.set(name, job);
    this.changed(job);
    return Promise.resolve(view(job));
  }

  release(target: BatchJob): Promise<void> {
    const job = this.find(target);
    if (job && !job.pod) {
      job.pod = this.runner.start(job.invocation, () => this.changed(job));
      this.changed(job);
    }
    return Promise.resolve();
  }

  stop(target: Pick<BatchJob, "name" | "uid">): Promise<void> {
    const job = this.find(target);
    if (job) {
      job.stopped = true;
      job.deleting ||= !job.pod;
      job.pod?.abort({ kind: "failed", reason: "Interrupted", error: "The Pod was told to stop." });
      this.changed(job);
    }
    return Promise.resolve();
  }

  remove(target: Pick<BatchJob, "name" | "uid">): Promise<void> {
    const job = this.find(target);
    if (job) job.deleting = true;
    return this.stop(target);
  }

  /** What the garbage collector does once a ScheduledJob is gone. */
  removeOwnedBy({ metadata }: ScheduledJob): void {
    for (const job of this.jobs.values()) if (job.ownerUid === metadata.uid) void this.remove(job);
  }

  private find({ name, uid }: Pick<BatchJob, "name" | "uid">): StoredJob | undefined {
    const job = this.jobs.get(name);
    return job?.uid === uid ? job : undefined;
  }

  private changed(job: StoredJob): void {
    if (job.deleting && job.pod?.report().state !== "running" && this.find(job)) this.jobs.delete(job.name);
    for (const changed of this.watchers) changed(job.invocation.jobName);
  }
}

function view({ name, uid, claim, invocation, pod, stopped, deleting = false }: StoredJob): BatchJob {
  const report = pod?.report() ?? { state: "held", uid };
  const active = report.state !== "ended" && !stopped;
  return {
    name,
    uid,
    claim,
    runId: invocation.runId,
    released: pod !== undefined,
    deleting,
    report,
    active,
    inferred: false,
  };
}
