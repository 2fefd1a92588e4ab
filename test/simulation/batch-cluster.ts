import { JOB_ANNOTATION } from "../../src/api/names.js";
import { CLAIM_ANNOTATION, OWNER_LABEL } from "../../src/kube/jobs/job-manifest.js";
import { JOB_UID_LABEL } from "../../src/kube/jobs/job-report.js";
import type { Job, Pod } from "../../src/kube/objects.js";
import type { Watcher } from "../../src/controller/ports.js";
import type { Cancel } from "../../src/lib/clock.js";
import { JobPod, toSecond, type PodEnd } from "./job-pod.js";
import type { World } from "./world.js";

/** Objects of one kind on the API server, by UID. */
export class Collection<T extends Job | Pod> {
  readonly items = new Map<string, T>();
  private readonly watchers = new Set<Watcher<T>>();
  private version = 0;

  watch(watcher: Watcher<T>): Cancel {
    this.watchers.add(watcher);
    watcher.replaced([...this.items.values()]);
    return () => this.watchers.delete(watcher);
  }

  put(item: T, metadata?: Partial<T["metadata"]>): T {
    const stored = this.stamped(item, metadata);
    this.items.set(stored.metadata.uid, stored);
    for (const watcher of this.watchers) watcher.changed(stored);
    return stored;
  }

  update(uid: string, fields: Partial<T>, metadata?: Partial<T["metadata"]>): void {
    const item = this.items.get(uid);
    if (item) this.put({ ...item, ...fields }, metadata);
  }

  delete(uid: string): void {
    const item = this.items.get(uid);
    if (!item) return;
    this.items.delete(uid);
    const last = this.stamped(item);
    for (const watcher of this.watchers) watcher.deleted(last);
  }

  private stamped(item: T, metadata?: Partial<T["metadata"]>): T {
    return {
      ...item,
      metadata: { namespace: "default", ...item.metadata, ...metadata, resourceVersion: String(++this.version) },
    };
  }
}

/** Kubernetes' side of Job mode: the Job controller and the garbage collector. */
export class BatchCluster {
  readonly jobs = new Collection<Job>();
  readonly pods = new Collection<Pod>();
  /** By the UID of the Pod. */
  readonly jobPods = new Map<string, JobPod>();
  private created = 0;

  constructor(private readonly world: World) {}

  named(name: string): Job | undefined {
    return [...this.jobs.items.values()].find(({ metadata }) => metadata.name === name);
  }

  /** The Jobs whose ScheduledJob is gone. */
  orphans(): Job[] {
    return [...this.jobs.items.values()].filter((job) => !this.ownerOf(job));
  }

  create(manifest): Job {
    const { world } = this;
    const uid = `job-${++this.created}`;
    const job = this.jobs.put(manifest, { uid, creationTimestamp: toSecond(world.now) });
    world.trace?.(uid, `Job ${job.metadata.name} created`);
    const claim = Number(job.metadata.annotations?.[CLAIM_ANNOTATION]);
    if (this.ownerOf(job)?.status.attempt?.claim !== claim) world.note("Job created for a claim that was over", uid);
    this.collectGarbage();
    return job;
  }

  update(uid: string, job): Job {
    const { world } = this;
    const before = this.jobs.items.get(uid)!;
    const stored = this.jobs.put(job);
    if (before.spec?.suspend !== job.spec.suspend) {
      world.trace?.(uid, job.spec.suspend ? "suspended" : "released");
      this.soon(() => (job.spec.suspend ? this.podsOf(uid).forEach((pod) => pod.delete()) : this.startPod(uid)));
    }
    this.collectGarbage();
    return stored;
  }

  /** In the foreground: the Job stays for as long as its Pod does. */
  remove(uid: string): void {
    const { world } = this;
    if (!this.jobs.items.has(uid) || this.isDeleting(uid)) return;
    world.trace?.(uid, "Job is being deleted");
    this.jobs.update(uid, {}, { deletionTimestamp: toSecond(world.now) });
    this.soon(() => {
      const pods = this.podsOf(uid);
      if (pods.length === 0) this.jobs.delete(uid);
      for (const pod of pods) pod.delete();
    });
  }

  collectGarbage(): void {
    for (const { metadata } of this.orphans()) if (metadata.ownerReferences?.length) this.remove(metadata.uid);
  }

  private ownerOf({ metadata }: Job) {
    const owner = this.world.store.get(metadata.annotations![JOB_ANNOTATION]!);
    return owner?.metadata.uid === metadata.labels![OWNER_LABEL] ? owner : undefined;
  }

  private startPod(jobUid: string): void {
    const job = this.jobs.items.get(jobUid);
    if (!job || job.spec?.suspend || job.status || this.isDeleting(jobUid)) return;
    const { metadata, spec } = job.spec["template"];
    const uid = `pod-${this.jobPods.size + 1}-of-${jobUid}`;
    const labels = { ...metadata.labels, [JOB_UID_LABEL]: jobUid, "batch.kubernetes.io/job-name": job.metadata.name };
    const creationTimestamp = toSecond(this.world.now);
    this.pods.put({ metadata: { ...metadata, name: uid, uid, labels, creationTimestamp }, spec });
    const ended = (end: PodEnd): void => this.conclude(jobUid, end);
    this.jobPods.set(uid, new JobPod(this.world, this.pods, uid, { container: spec.containers[0], ended }));
  }

  private podsOf(jobUid: string): JobPod[] {
    const pods = [...this.pods.items.values()].filter(({ metadata }) => metadata.labels![JOB_UID_LABEL] === jobUid);
    return pods.map(({ metadata }) => this.jobPods.get(metadata.uid)!);
  }

  private isDeleting(uid: string): boolean {
    return this.jobs.items.get(uid)?.metadata.deletionTimestamp !== undefined;
  }

  private conclude(uid: string, end: PodEnd): void {
    this.soon(() => {
      const job = this.jobs.items.get(uid);
      if (this.isDeleting(uid) && this.podsOf(uid).length === 0) return this.jobs.delete(uid);
      // A Pod that goes because its Job is suspended does not count.
      if (!job || job.status || job.spec?.suspend) return;
      const reason = end === "drained" && job.spec["podFailurePolicy"] ? "PodFailurePolicy" : undefined;
      const type = end === "succeeded" ? "Complete" : "Failed";
      this.jobs.update(uid, { status: { conditions: [{ type, status: "True", reason }] } });
    });
  }

  private soon(action: () => void): void {
    this.world.timeline.after(this.world.random.spread(10, 1000), action);
  }
}
