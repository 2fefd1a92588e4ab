import type { Cancel } from "../../src/lib/clock.js";
import type { Watcher } from "../../src/engine/ports.js";
import {
  CLAIM_ANNOTATION,
  NOT_RELEASED,
  RELEASED_ANNOTATION,
  RUN_ANNOTATION,
} from "../../src/adapters/kube/batch-manifest.js";
import { JOB_UID_LABEL } from "../../src/adapters/kube/batch-report.js";
import type { Job, Pod } from "../../src/adapters/kube/objects.js";
import type { Invocation } from "../../src/runs/invocation.js";
import { formatInstant } from "../../src/time/instant.js";
import { JobPod, toSecond } from "./job-pod.js";
import type { World } from "./world.js";

export type Owned<T> = T & { owner: { name: string; uid: string } };

/** Objects of one kind on the API server, by the UID of their Job. */
export class Collection<T extends Job | Pod> {
  readonly items = new Map<string, Owned<T>>();
  private readonly watchers = new Set<Watcher<Owned<T>>>();
  private version = 0;

  watch(watcher: Watcher<Owned<T>>): Cancel {
    this.watchers.add(watcher);
    watcher.replaced([...this.items.values()]);
    return () => this.watchers.delete(watcher);
  }

  put(uid: string, item: Owned<T>, metadata?: Partial<T["metadata"]>): void {
    const stored = { ...item, metadata: { ...item.metadata, ...metadata, resourceVersion: String(++this.version) } };
    this.items.set(uid, stored);
    for (const watcher of this.watchers) watcher.changed(stored);
  }

  update(uid: string, fields: Partial<T>, metadata?: Partial<T["metadata"]>): void {
    const item = this.items.get(uid);
    if (item) this.put(uid, { ...item, ...fields }, metadata);
  }

  delete(uid: string): void {
    const item = this.items.get(uid);
    this.items.delete(uid);
    if (item) for (const watcher of this.watchers) watcher.deleted(item);
  }
}

/** Kubernetes' side of Job mode: the Jobs, their controller and the garbage collector. */
export class BatchCluster {
  readonly jobs = new Collection<Job>();
  readonly pods = new Collection<Pod>();
  readonly jobPods = new Map<string, JobPod>();
  private readonly invocations = new Map<string, Invocation>();

  constructor(private readonly world: World) {}

  named(name: string): Owned<Job> | undefined {
    return [...this.jobs.items.values()].find(({ metadata }) => metadata.name === name);
  }

  create(owner: Owned<Job>["owner"], name: string, claim: number, invocation: Invocation): Owned<Job> {
    const { world } = this;
    const existing = this.named(name);
    if (existing) return existing;
    const uid = `pod-${this.invocations.size + 1}`;
    const annotations = {
      [RUN_ANNOTATION]: invocation.runId,
      [CLAIM_ANNOTATION]: String(claim),
      [RELEASED_ANNOTATION]: NOT_RELEASED,
    };
    const metadata = { name, uid, annotations, resourceVersion: "", creationTimestamp: toSecond(world.now) };
    this.invocations.set(uid, invocation);
    this.jobs.put(uid, { owner, metadata });
    world.trace?.(uid, `Job ${name} created`);
    const current = world.store.get(owner.name);
    if (current?.metadata.uid !== owner.uid) this.collectGarbage(owner.uid);
    else if (current.status.attempt?.claim !== claim) world.note("Job created for a claim that was over", uid);
    return this.jobs.items.get(uid)!;
  }

  release(uid: string): void {
    const { world } = this;
    const job = this.jobs.items.get(uid);
    if (job?.metadata.annotations?.[RELEASED_ANNOTATION] !== NOT_RELEASED) return;
    const annotations = { ...job.metadata.annotations, [RELEASED_ANNOTATION]: formatInstant(world.now) };
    this.jobs.update(uid, {}, { annotations });
    world.trace?.(uid, "released");
    world.timeline.after(world.random.spread(10, 1000), () => {
      if (!this.jobs.items.has(uid) || this.isDeleting(uid)) return;
      const metadata = { ...job.metadata, labels: { [JOB_UID_LABEL]: uid } };
      this.pods.put(uid, { owner: job.owner, metadata, spec: { containers: [] } });
      const ended = (succeeded: boolean): void => this.conclude(uid, succeeded);
      this.jobPods.set(uid, new JobPod(world, this.pods, uid, { invocation: this.invocations.get(uid)!, ended }));
    });
  }

  /** In the foreground: the Job stays for as long as its Pod does. */
  remove(uid: string): void {
    const { world } = this;
    if (!this.jobs.items.has(uid) || this.isDeleting(uid)) return;
    world.trace?.(uid, "Job is being deleted");
    this.jobs.update(uid, {}, { deletionTimestamp: toSecond(world.now) });
    world.timeline.after(world.random.spread(10, 1000), () => {
      if (this.pods.items.has(uid)) this.jobPods.get(uid)!.delete();
      else this.jobs.delete(uid);
    });
  }

  collectGarbage(ownerUid: string): void {
    for (const [uid, { owner }] of this.jobs.items) if (owner.uid === ownerUid) this.remove(uid);
  }

  private isDeleting(uid: string): boolean {
    return this.jobs.items.get(uid)?.metadata.deletionTimestamp !== undefined;
  }

  private conclude(uid: string, succeeded: boolean): void {
    this.world.timeline.after(this.world.random.spread(10, 1000), () => {
      if (this.isDeleting(uid) && !this.pods.items.has(uid)) return this.jobs.delete(uid);
      if (this.jobs.items.get(uid)?.status) return;
      this.jobs.update(uid, { status: { conditions: [{ type: succeeded ? "Complete" : "Failed", status: "True" }] } });
    });
  }
}
