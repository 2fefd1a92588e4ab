// Chains: jobs that follow another by `spec.after`, or wait for others by `spec.needs`. The rules hand outcomes from the upstream job's `status.feed` to
// each follower. This feature gives each job of a chain the facts about its neighbours, and wakes it when they change.
//
// What must always hold: an upstream job never drops an outcome that a follower has yet to take, even a follower that
// this replica has not seen yet. One watch shows all jobs in order, so only what the watch has shown may be dropped.
import { isDeepStrictEqual } from "node:util";
import { namesAbove } from "../../api/chain.js";
import { JobsAbove } from "../../api/jobs-above.js";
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
import { accountedThrough } from "../../api/standing.js";
import type { Facts } from "../../rules/facts.js";
import type { Feature, Host } from "../feature.js";
import type { Ownership } from "../ports.js";
import { ChainGraph } from "./graph.js";

/** What the watch itself has shown of a job. The answer to a write or a read can be ahead of the watch. */
interface Watched {
  generation: number;
  feedVersion: string | undefined;
  feedCount: number;
  /** Where in the upstream feed this generation starts, unless its status has a position already. */
  joinsAt?: UpstreamPosition;
}

export class Chains implements Feature {
  private readonly graph: ChainGraph;
  /** By UID: the latest version of each job that has another above or below it. */
  private readonly latest = new Map<string, ScheduledJob>();
  private readonly watched = new Map<string, Watched>();

  constructor(
    private readonly host: Host,
    private readonly ownership: Ownership,
  ) {
    this.graph = new ChainGraph(host.cache);
    host.cache.subscribe({ changed: (job) => this.noteChanged(job), watched: (job) => this.noteWatched(job) });
  }

  observe(job: ScheduledJob, facts: Facts): void {
    const { after } = job.spec;
    // A follower has the zone of its chain's first job, and keeps that zone if the chain breaks.
    if (after !== undefined) facts.defaultTimezone = job.status.timezone ?? facts.defaultTimezone;
    if (isDeleted(job)) return;
    facts.followers = this.followersOf(job);
    if (namesAbove(job).length === 0) return;
    if (after !== undefined && !this.observeUpstream(job, after, facts)) return;

    const { needsError } = this.graph.placeOf(job);
    if (needsError) facts.specCheck = { reason: "InvalidAfter", message: needsError };
    else facts.above = JobsAbove.of(job, this.graph.finderFor(job), facts.now, (each) => this.graph.firstOf(each));
  }

  forget(uid: string): void {
    this.watched.delete(uid);
  }

  /** Gives false if the job cannot follow its upstream job, or not yet. */
  private observeUpstream(job: ScheduledJob, after: string, facts: Facts): boolean {
    facts.joinsAt = this.positionToJoin(job, after);
    const hasJoined = isInitialised(job) && job.status.upstream?.name === after;
    if (!hasJoined && !facts.joinsAt) {
      facts.specCheck = "checking";
      return false;
    }
    const { afterError } = this.graph.placeOf(job);
    if (afterError) {
      facts.specCheck = { reason: "InvalidAfter", message: afterError };
      return false;
    }
    const [upstream, first] = [this.graph.finderFor(job)(after)!, this.graph.firstOf(job)];
    const feed = feedOf(upstream);
    facts.upstream = { job: upstream, feed, first };
    if (first) facts.defaultTimezone = readSettings(first, this.ownership.timezoneOf(first)).timing.timezone;
    // A follower that is Ready must miss no outcome, so it waits until the upstream job has opened its feed.
    if (isInitialised(upstream) && !feed) facts.specCheck = "checking";
    return true;
  }

  private followersOf(job: ScheduledJob): Facts["followers"] {
    const below = this.graph.below(job).filter((each) => schedulerOf(each) === schedulerOf(job));
    if (below.length === 0 && !job.status.feed) return undefined;
    const { name, uid } = job.metadata;
    const watched = this.watched.get(uid);
    return {
      jobs: below.filter(({ spec }) => spec.after === name),
      isNeeded: below.some(({ spec }) => spec.needs?.includes(name)),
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
    const feed = feedOf(this.graph.find(keyOf({ ...metadata, name: after })));
    watched.joinsAt ??= { name: after, feed: feed?.version, taken: feed?.count ?? 0 };
    return watched.joinsAt;
  }

  /** Takes in each version of a job, and its tombstone. */
  private noteChanged(job: ScheduledJob): void {
    const { uid, generation } = job.metadata;
    const before = this.latest.get(uid);
    if (!before && namesAbove(job).length === 0 && !this.graph.hasBelow(job)) return;
    if (isDeleted(job)) this.latest.delete(uid);
    else this.latest.set(uid, job);

    const isEdited = isDeleted(job) || before?.metadata.generation !== generation;
    // An edit of one job can change the zone of all the jobs below it, or close a cycle.
    if (isEdited) for (const each of this.graph.relink(job)) this.wake(each.metadata.uid);
    else this.wakeBelow(job, before);
    const find = this.graph.finderFor(job);
    for (const name of new Set([...namesAbove(job), ...(before ? namesAbove(before) : [])]))
      this.wakeIfWaitingForJobsBelow(find(name), isEdited);
  }

  /** Wakes the jobs below that this change of status concerns. Most followers need to hear only of a new outcome. */
  private wakeBelow(job: ScheduledJob, before: ScheduledJob): void {
    const hasMoved = feedOf(job)?.count !== feedOf(before)?.count || isPassingWithNoRun(job, before);
    for (const each of this.graph.below(job)) if (hasMoved || dependsOnStatusAbove(each)) this.wake(each.metadata.uid);

    // These changes concern jobs further down, whatever the jobs between make of them.
    const summaryOf = (status: ScheduledJob["status"]): unknown[] => [
      status.observedGeneration,
      status.owedCount,
      findCondition(status, "Ready")?.status,
    ];
    if (isDeepStrictEqual(summaryOf(job.status), summaryOf(before.status))) return;
    for (const each of this.graph.allBelow(job)) if (dependsOnStatusAbove(each)) this.wake(each.metadata.uid);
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
    else if (status.feed) this.wakeIfWaitingForJobsBelow(job);
  }

  /**
   * An upstream job is woken by a follower only if it has to open its feed, record a pause, or waits for that follower. Otherwise its
   * next write drops what has been taken, and a thousand followers do not cost it a decision each.
   */
  private wakeIfWaitingForJobsBelow(upstream: ScheduledJob | undefined, isNewBelow = false): void {
    if (!upstream) return;
    const { status } = upstream;
    const mayWait = findCondition(status, "Ready")?.reason === "Waiting" || findCondition(status, "Completed");
    if (mayWait || !status.feed || (isNewBelow && status.cursor?.paused)) this.wake(upstream.metadata.uid);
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

/** Whether the job's cursor has moved although no run has begun, as it does at an edit or a resume. */
function isPassingWithNoRun(job: ScheduledJob, before: ScheduledJob): boolean {
  return accountedThrough(job) !== accountedThrough(before) && !job.status.attempt;
}

/** Whether the job's next decision may depend on more of the jobs above it than their outcomes. */
function dependsOnStatusAbove({ spec, status }: ScheduledJob): boolean {
  return (spec.needs ?? status.owed ?? status.chainCursor?.mayHaveGap) !== undefined;
}
