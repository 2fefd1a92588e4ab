import { chainOf } from "../../api/chain.js";
import {
  findCondition,
  isDeleted,
  isInitialised,
  keyOf,
  schedulerOf,
  type Feed,
  type ScheduledJob,
  type UpstreamPosition,
} from "../../api/scheduled-job.js";
import type { Facts } from "../../rules/facts.js";
import type { JobCache } from "../job-cache.js";

/** What the watch itself has shown of a job. The answer to a write or a read can be ahead of it. */
interface Watched {
  generation: number;
  feed: string | undefined;
  count: number;
  /** Where this generation starts to follow from, unless status has a position already. */
  joinsAt?: UpstreamPosition;
}

/** Tells each job of a chain what `decide` needs of its neighbours, and wakes it when that changes. */
export class Chains {
  /** By the key of the upstream job, the UIDs of its followers. */
  private readonly followers = new Map<string, Set<string>>();
  /** By UID, for the jobs that follow or are followed. */
  private readonly seen = new Map<string, { after: string | undefined; generation: number; count: number }>();
  private readonly watchedJobs = new Map<string, Watched>();

  constructor(
    private readonly cache: JobCache,
    private readonly wake: (uid: string) => void,
  ) {}

  /** Call with each version of a job, and with its tombstone. */
  changed(job: ScheduledJob): void {
    const { uid, namespace, generation } = job.metadata;
    const key = keyOf(job.metadata);
    const before = this.seen.get(uid);
    const after = isDeleted(job) || !job.spec.after ? undefined : keyOf({ namespace, name: job.spec.after });
    if (!before && after === undefined && !this.followers.has(key)) return;
    const count = feedOf(job)?.count ?? -1;
    if (isDeleted(job)) this.seen.delete(uid);
    else this.seen.set(uid, { after, generation, count });
    if (before?.after !== after) this.relink(uid, before?.after, after);

    if (isDeleted(job) || before?.generation !== generation) this.wakeAllBelow(key);
    else if (before.count !== count) this.followers.get(key)?.forEach((each) => this.wake(each));
    for (const each of new Set([before?.after, after])) if (each !== undefined) this.wakeIfWaiting(this.find(each));
  }

  watched(job: ScheduledJob): void {
    const { metadata, spec, status } = job;
    if (spec.after === undefined && !status.feed) return;
    const before = this.watchedJobs.get(metadata.uid);
    const { generation } = metadata;
    const joinsAt = before?.generation === generation ? before.joinsAt : undefined;
    this.watchedJobs.set(metadata.uid, {
      generation,
      joinsAt,
      feed: status.feed?.version,
      count: status.feed?.count ?? 0,
    });
    if (before?.generation !== generation) this.wake(metadata.uid);
    else if (status.feed) this.wakeIfWaiting(job);
  }

  forget(uid: string): void {
    this.watchedJobs.delete(uid);
  }

  /** `readiness` is set where the chain keeps the job from being ready. */
  factsOf(job: ScheduledJob): Pick<Facts, "followers" | "upstream" | "joinsAt"> & Partial<Pick<Facts, "specCheck">> {
    if (isDeleted(job)) return {};
    const followers = this.followersOf(job);
    if (job.spec.after === undefined) return { followers };
    const joinsAt = this.positionToJoin(job, job.spec.after);
    const hasJoined = isInitialised(job) && job.status.upstream?.name === job.spec.after;
    if (!hasJoined && !joinsAt) return { followers, specCheck: "checking" };
    const { upstream, first, validationError } = chainOf(job, (name) => this.find(keyOf({ ...job.metadata, name })));
    if (!upstream) return { followers, joinsAt, specCheck: { reason: "InvalidAfter", message: validationError! } };
    const feed = feedOf(upstream);
    // Ready means that no outcome can pass the job by.
    const awaitsFeed = isInitialised(upstream) && !feed;
    return { followers, joinsAt, upstream: { feed, first }, ...(awaitsFeed && { specCheck: "checking" }) };
  }

  private followersOf(job: ScheduledJob): Facts["followers"] {
    const uids = this.followers.get(keyOf(job.metadata));
    if (!uids && !job.status.feed) return undefined;
    const watched = this.watchedJobs.get(job.metadata.uid);
    return {
      jobs: [...(uids ?? [])]
        .map((uid) => this.cache.get(uid)!)
        .filter((each) => schedulerOf(each) === schedulerOf(job)),
      watchedThrough: watched?.feed === job.status.feed?.version ? (watched?.count ?? 0) : 0,
    };
  }

  /** Only once the watch has shown the follower: the upstream job is then no older, so no earlier run is taken. */
  private positionToJoin({ metadata }: ScheduledJob, name: string): UpstreamPosition | undefined {
    const watched = this.watchedJobs.get(metadata.uid);
    if (watched?.generation !== metadata.generation) return undefined;
    const feed = feedOf(this.find(keyOf({ ...metadata, name })));
    return (watched.joinsAt ??= { name, feed: feed?.version, taken: feed?.count ?? 0 });
  }

  private find(key: string): ScheduledJob | undefined {
    return this.cache.named(key).at(-1);
  }

  private relink(uid: string, from: string | undefined, to: string | undefined): void {
    const former = from === undefined ? undefined : this.followers.get(from);
    if (former?.delete(uid) && former.size === 0) this.followers.delete(from!);
    if (to !== undefined) this.followers.set(to, (this.followers.get(to) ?? new Set<string>()).add(uid));
  }

  /** An edit can change the zone of a whole chain, or close a cycle. */
  private wakeAllBelow(key: string): void {
    const keys = new Set([key]);
    for (const each of keys) {
      for (const uid of this.followers.get(each) ?? []) {
        this.wake(uid);
        keys.add(keyOf(this.cache.get(uid)!.metadata));
      }
    }
  }

  /** Otherwise what has been taken goes with its next write, and its thousand followers cost it no decision each. */
  private wakeIfWaiting(job: ScheduledJob | undefined): void {
    if (!job) return;
    const isWaiting =
      findCondition(job.status, "Ready")?.reason === "Waiting" || findCondition(job.status, "Completed");
    if (isWaiting || !job.status.feed) this.wake(job.metadata.uid);
  }
}

/** A copy brings a feed along that is not its own. */
function feedOf(job: ScheduledJob | undefined): Feed | undefined {
  return job && isInitialised(job) ? job.status.feed : undefined;
}
