// Which jobs are below which, and what follows from that for each job: its chain's first job, and whether its `after`
// and `needs` are valid. That is remembered until a job above is edited, so that a run costs the same at any depth.
import { firstOfChain, namesAbove, validateAfter, validateNeeds, type Find } from "../../api/chain.js";
import { isDeleted, keyOf, type ScheduledJob } from "../../api/scheduled-job.js";
import type { JobCache } from "../job-cache.js";

interface Place {
  firstName: string | undefined;
  afterError: string | undefined;
  needsError: string | undefined;
}

export class ChainGraph {
  /** By the key of a job, the UIDs of the jobs that name it. */
  private readonly namedBy = new Map<string, Set<string>>();
  /** By UID, the keys of the jobs that it names. */
  private readonly keysAbove = new Map<string, string[]>();
  private readonly places = new Map<string, Place>();

  constructor(private readonly cache: JobCache) {}

  find(key: string): ScheduledJob | undefined {
    return this.cache.named(key).at(-1);
  }

  finderFor({ metadata: { namespace } }: ScheduledJob): Find<ScheduledJob> {
    return (name) => this.find(keyOf({ namespace, name }));
  }

  hasBelow({ metadata }: ScheduledJob): boolean {
    return this.namedBy.has(keyOf(metadata));
  }

  /** The jobs that name this one in `after` or `needs`. */
  below({ metadata }: ScheduledJob): ScheduledJob[] {
    return [...(this.namedBy.get(keyOf(metadata)) ?? [])].map((uid) => this.cache.get(uid)!);
  }

  /** Those, and all the jobs below them. */
  allBelow(job: ScheduledJob): ScheduledJob[] {
    const found = new Set(this.below(job));
    for (const each of found) for (const next of this.below(each)) found.add(next);
    return [...found];
  }

  placeOf(job: ScheduledJob): Place {
    const { uid } = job.metadata;
    if (!this.places.has(uid)) {
      const find = this.finderFor(job);
      const firstName = firstOfChain(job, find)?.metadata.name;
      this.places.set(uid, { firstName, afterError: validateAfter(job, find), needsError: validateNeeds(job, find) });
    }
    return this.places.get(uid)!;
  }

  firstOf(job: ScheduledJob): ScheduledJob | undefined {
    if (job.spec.after === undefined) return job;
    const { firstName } = this.placeOf(job);
    return firstName === undefined ? undefined : this.finderFor(job)(firstName);
  }

  /** Call when a job is created, edited or deleted. Gives the jobs below it, whose place may have changed. */
  relink(job: ScheduledJob): ScheduledJob[] {
    const { uid, namespace } = job.metadata;
    for (const key of this.keysAbove.get(uid) ?? []) {
      this.namedBy.get(key)?.delete(uid);
      if (this.namedBy.get(key)?.size === 0) this.namedBy.delete(key);
    }
    this.keysAbove.delete(uid);
    if (!isDeleted(job)) {
      const keys = namesAbove(job).map((name) => keyOf({ namespace, name }));
      this.keysAbove.set(uid, keys);
      for (const key of keys) this.namedBy.set(key, (this.namedBy.get(key) ?? new Set<string>()).add(uid));
    }
    const below = this.allBelow(job);
    for (const { metadata } of [job, ...below]) this.places.delete(metadata.uid);
    return below;
  }
}
