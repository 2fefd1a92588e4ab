// Chains: jobs that follow another by `spec.after`. The rules hand outcomes from the upstream job's `status.feed` to
// each follower. This feature gives each job of a chain the facts about its neighbours, and wakes it when they change.
//
// What must always hold: an upstream job never drops an outcome that a follower has yet to take, even a follower that
// this replica has not seen yet. One watch shows all jobs in order, so only what the watch has shown may be dropped.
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
import { readSettings } from "../../api/settings.js";
import type { Facts } from "../../rules/facts.js";
import type { Feature, Host } from "../feature.js";
import type { Ownership } from "../ports.js";

/** The latest version of a job that follows or is followed, as far as its neighbours depend on it. */
interface Link {
  /** The key of the job that it follows. */
  upstreamKey: string | undefined;
  generation: number;
  feedCount: number | undefined;
}

/** What the watch itself has shown of a job. The answer to a write or a read can be ahead of the watch. */
interface Watched {
  generation: number;
  feedVersion: string | undefined;
  feedCount: number;
  /** Where in the upstream feed this generation starts, unless its status has a position already. */
  joinsAt?: UpstreamPosition;
}

export class Chains implements Feature {
  /** By the key of the upstream job, the UIDs of its followers. */
  private readonly followers = new Map<string, Set<string>>();
  /** These two are by UID. */
  private readonly links = new Map<string, Link>();
  private readonly watched = new Map<string, Watched>();

  constructor(
    private readonly host: Host,
    private readonly ownership: Ownership,
  ) {
    host.cache.subscribe({ changed: (job) => this.relink(job), watched: (job) => this.noteWatched(job) });
  }

  observe(job: ScheduledJob, facts: Facts): void {
    const { after } = job.spec;
    // A follower has the zone of its chain's first job, and keeps that zone if the chain breaks.
    if (after !== undefined) facts.defaultTimezone = job.status.timezone ?? facts.defaultTimezone;
    if (isDeleted(job)) return;
    facts.followers = this.followersOf(job);
    if (after !== undefined) this.observeUpstream(job, after, facts);
  }

  forget(uid: string): void {
    this.watched.delete(uid);
  }

  private observeUpstream(job: ScheduledJob, after: string, facts: Facts): void {
    facts.joinsAt = this.positionToJoin(job, after);
    const hasJoined = isInitialised(job) && job.status.upstream?.name === after;
    if (!hasJoined && !facts.joinsAt) {
      facts.specCheck = "checking";
      return;
    }
    const { upstream, first, validationError } = chainOf(job, (name) => this.find(keyOf({ ...job.metadata, name })));
    if (!upstream) {
      facts.specCheck = { reason: "InvalidAfter", message: validationError! };
      return;
    }
    const feed = feedOf(upstream);
    facts.upstream = { feed, first };
    if (first) facts.defaultTimezone = readSettings(first, this.ownership.timezoneOf(first)).timing.timezone;
    // A follower that is Ready must miss no outcome, so it waits until the upstream job has opened its feed.
    if (isInitialised(upstream) && !feed) facts.specCheck = "checking";
  }

  private followersOf(job: ScheduledJob): Facts["followers"] {
    const uids = this.followers.get(keyOf(job.metadata));
    if (!uids && !job.status.feed) return undefined;
    const all = [...(uids ?? [])].map((uid) => this.host.cache.get(uid)!);
    const watched = this.watched.get(job.metadata.uid);
    return {
      jobs: all.filter((follower) => schedulerOf(follower) === schedulerOf(job)),
      watchedThrough: watched && watched.feedVersion === job.status.feed?.version ? watched.feedCount : 0,
    };
  }

  /**
   * Undefined until the watch has shown this generation of the follower. Before that, the cache could have an older
   * version of the upstream job, and the follower would take runs from before it was created.
   */
  private positionToJoin({ metadata }: ScheduledJob, after: string): UpstreamPosition | undefined {
    const watched = this.watched.get(metadata.uid);
    if (watched?.generation !== metadata.generation) return undefined;
    const feed = feedOf(this.find(keyOf({ ...metadata, name: after })));
    watched.joinsAt ??= { name: after, feed: feed?.version, taken: feed?.count ?? 0 };
    return watched.joinsAt;
  }

  /** Takes in each version of a job, and its tombstone. */
  private relink(job: ScheduledJob): void {
    const { uid, namespace, generation } = job.metadata;
    const key = keyOf(job.metadata);
    const before = this.links.get(uid);
    const upstreamKey = isDeleted(job) || !job.spec.after ? undefined : keyOf({ namespace, name: job.spec.after });
    if (!before && upstreamKey === undefined && !this.followers.has(key)) return;
    const feedCount = feedOf(job)?.count;
    if (isDeleted(job)) this.links.delete(uid);
    else this.links.set(uid, { upstreamKey, generation, feedCount });
    if (before?.upstreamKey !== upstreamKey) this.moveFollower(uid, before?.upstreamKey, upstreamKey);

    if (isDeleted(job) || before?.generation !== generation) this.wakeAllBelow(key);
    else if (before.feedCount !== feedCount) this.followers.get(key)?.forEach((follower) => this.wake(follower));
    for (const above of new Set([before?.upstreamKey, upstreamKey])) {
      if (above !== undefined) this.wakeIfWaitingForFollowers(this.find(above));
    }
  }

  private noteWatched(job: ScheduledJob): void {
    const { metadata, spec, status } = job;
    if (spec.after === undefined && !status.feed) return;
    const before = this.watched.get(metadata.uid);
    const { generation } = metadata;
    const isSameGeneration = before?.generation === generation;
    this.watched.set(metadata.uid, {
      generation,
      joinsAt: isSameGeneration ? before.joinsAt : undefined,
      feedVersion: status.feed?.version,
      feedCount: status.feed?.count ?? 0,
    });
    if (!isSameGeneration) this.wake(metadata.uid);
    else if (status.feed) this.wakeIfWaitingForFollowers(job);
  }

  private moveFollower(uid: string, from: string | undefined, to: string | undefined): void {
    if (from !== undefined) {
      this.followers.get(from)?.delete(uid);
      if (this.followers.get(from)?.size === 0) this.followers.delete(from);
    }
    if (to !== undefined) this.followers.set(to, (this.followers.get(to) ?? new Set<string>()).add(uid));
  }

  private find(key: string): ScheduledJob | undefined {
    return this.host.cache.named(key).at(-1);
  }

  /** An edit of one job can change the zone of all the jobs below it, or close a cycle. */
  private wakeAllBelow(key: string): void {
    const keys = new Set([key]);
    for (const above of keys) {
      for (const uid of this.followers.get(above) ?? []) {
        this.wake(uid);
        keys.add(keyOf(this.host.cache.get(uid)!.metadata));
      }
    }
  }

  /**
   * An upstream job is woken by a follower only if it has to open its feed, or waits for that follower. Otherwise its
   * next write drops what has been taken, and a thousand followers do not cost it a decision each.
   */
  private wakeIfWaitingForFollowers(upstream: ScheduledJob | undefined): void {
    if (!upstream) return;
    const { status } = upstream;
    const mayWait = findCondition(status, "Ready")?.reason === "Waiting" || findCondition(status, "Completed");
    if (mayWait || !status.feed) this.wake(upstream.metadata.uid);
  }

  private wake(uid: string): void {
    this.ownership.woken?.(uid);
    this.host.wake(uid);
  }
}

/** A job that was copied with its status brings along a feed that is not its own. */
function feedOf(job: ScheduledJob | undefined): Feed | undefined {
  return job && isInitialised(job) ? job.status.feed : undefined;
}
