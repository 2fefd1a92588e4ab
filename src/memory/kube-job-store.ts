import type { KubeJobStore, LocalAttempt, Runner } from "../controller/ports.js";
import type { Cancel } from "../lib/clock.js";
import type { ScheduledJob } from "../api/scheduled-job.js";
import type { KubeJob } from "../rules/facts.js";
import { snapshotOf, type Invocation } from "../rules/invocation.js";

interface StoredJob {
  name: string;
  uid: string;
  owner: ScheduledJob;
  claim: number;
  invocation: Invocation;
  /** Stands in for the Pod, from when the Job is unsuspended. */
  pod?: LocalAttempt;
  detached?: boolean;
  stopped?: boolean;
  deleting?: boolean;
}

/** Jobs whose "Pods" are calls in this process. Each passes through the same states as on a cluster. */
export class MemoryKubeJobStore implements KubeJobStore {
  private readonly jobs = new Map<string, StoredJob>();
  private readonly byOwner = new Map<string, Set<StoredJob>>();
  private readonly watchers = new Set<(ownerUid?: string) => void>();
  private created = 0;

  constructor(private readonly runner: Pick<Runner, "start">) {}

  /** Whether no Pod is running. */
  get isIdle(): boolean {
    return [...this.jobs.values()].every(({ pod }) => pod?.report().state !== "running");
  }

  watch(changed: (ownerUid?: string) => void): Cancel {
    this.watchers.add(changed);
    for (const { owner, detached } of this.jobs.values()) if (detached) changed(owner.metadata.uid);
    return () => this.watchers.delete(changed);
  }

  check({ spec }: ScheduledJob): Promise<string | undefined> {
    return Promise.resolve(spec.handler === undefined ? "A job with a command runs only on a cluster." : undefined);
  }

  cached(ownerUid: string): KubeJob[] {
    return [...(this.byOwner.get(ownerUid) ?? [])].map(view);
  }

  ownerOf(target: KubeJob): ScheduledJob | undefined {
    return this.find(target)?.owner;
  }

  read(name: string, uid: string): Promise<KubeJob | undefined> {
    const job = this.find({ name, uid });
    return Promise.resolve(job && view(job));
  }

  create(owner: ScheduledJob, name: string, claim: number, invocation: Invocation): Promise<KubeJob> {
    const job = this.jobs.get(name) ?? {
      name,
      uid: `job-${++this.created}`,
      owner: snapshotOf(owner),
      claim,
      invocation,
    };
    this.jobs.set(name, job);
    const { uid } = owner.metadata;
    this.byOwner.set(uid, (this.byOwner.get(uid) ?? new Set<StoredJob>()).add(job));
    this.changed(job);
    return Promise.resolve(view(job));
  }

  unsuspend(target: KubeJob): Promise<void> {
    const job = this.find(target);
    if (job && !job.pod) {
      job.detached = true;
      job.pod = this.runner.start(job.invocation, () => this.changed(job));
      this.changed(job);
    }
    return Promise.resolve();
  }

  reattach(target: KubeJob): Promise<void> {
    const job = this.find(target);
    if (job?.detached) {
      job.detached = false;
      this.changed(job);
    }
    return Promise.resolve();
  }

  stop(target: Pick<KubeJob, "name" | "uid">): Promise<void> {
    const job = this.find(target);
    if (job) {
      job.stopped = true;
      job.deleting ||= !job.pod;
      job.pod?.abort({ kind: "failed", reason: "Interrupted", error: "The Pod was told to stop." });
      this.changed(job);
    }
    return Promise.resolve();
  }

  remove(target: Pick<KubeJob, "name" | "uid">): Promise<void> {
    const job = this.find(target);
    if (job) job.deleting = true;
    return this.stop(target);
  }

  private find({ name, uid }: Pick<KubeJob, "name" | "uid">): StoredJob | undefined {
    const job = this.jobs.get(name);
    return job?.uid === uid ? job : undefined;
  }

  private changed(job: StoredJob): void {
    if (job.deleting && job.pod?.report().state !== "running" && this.find(job)) {
      this.jobs.delete(job.name);
      this.byOwner.get(job.owner.metadata.uid)?.delete(job);
    }
    for (const changed of this.watchers) changed(job.owner.metadata.uid);
  }
}

function view({
  owner,
  name,
  uid,
  claim,
  invocation,
  pod,
  detached = false,
  stopped,
  deleting = false,
}: StoredJob): KubeJob {
  const report = pod?.report() ?? { state: "held", uid };
  const active = report.state !== "ended" && !stopped;
  return {
    namespace: owner.metadata.namespace,
    name,
    uid,
    claim,
    runId: invocation.runId,
    wasUnsuspended: pod !== undefined,
    detached,
    suspendedAgain: false,
    deleting,
    report,
    active,
    inferred: false,
  };
}
