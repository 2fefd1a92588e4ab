// The upstream side of `after`: each outcome gets a number, and stays in status until every follower has taken it.
import { statusLine } from "../../lib/error-text.js";
import { MAX_UNTAKEN } from "../../api/chain.js";
import { dayOf } from "../../api/occurrence.js";
import { periodOf } from "../../api/owed-entry.js";
import { requesterOf } from "../../api/request.js";
import { hasEnded, isInitialised, type HandedOutcome, type Run, type ScheduledJob } from "../../api/scheduled-job.js";
import { jobAtFault } from "../../api/standing.js";
import { storedCadence, timingOf, timingOfChain, type StoredTiming } from "../../api/timing.js";
import type { Draft, Situation } from "../draft.js";

/**
 * How many requested runs a follower may fall behind. Kept small, so that tonight's run is not stuck behind a backfill.
 */
const MAX_LEAD = 10;
const MAX_CAUSE_BYTES = 240;

const ENDED_AS: Partial<Record<Run["status"], string>> = {
  Failed: "failed",
  Cancelled: "was cancelled",
  Skipped: "was skipped",
  Missed: "was missed",
};

/**
 * Opens the feed when another job names this one in `after` or `needs`. A feed is never closed, because a replica that has not yet seen a new
 * follower would close it too soon. Its version is greater than that of any predecessor's feed.
 */
export function openFeed({ job, status, facts }: Draft): void {
  const hasJobBelow = facts.followers?.jobs.length || facts.followers?.isNeeded;
  if (hasJobBelow && isInitialised({ ...job, status }))
    status.feed ??= { version: job.metadata.resourceVersion, count: 0 };
}

/**
 * Called for every write. Removes the outcomes that every follower has taken, and adds the runs that this write ends.
 */
export function updateFeed(draft: Draft): void {
  openFeed(draft);
  const { feed } = draft.status;
  if (!feed) return;
  const added = runsForFollowers(draft).map((run, index) => outcomeOf(draft, run, feed.count + index + 1));
  const outcomes = [...stillNeeded(draft), ...added];
  draft.status.feed = { ...feed, count: feed.count + added.length, outcomes: outcomes[0] && outcomes };
}

/** If the feed is full, names the follower to wait for. Meanwhile the job puts off whatever would add an outcome. */
export function followerBlockingFeed(situation: Situation | Draft): string | undefined {
  const { status, facts } = situation;
  const added = status.feed && "changes" in situation ? runsForFollowers(situation).length : 0;
  if ((status.feed?.outcomes?.length ?? 0) + added < MAX_UNTAKEN) return undefined;
  const needed = stillNeeded(situation);
  if (needed.length + added < MAX_UNTAKEN) return undefined;
  const slowest = facts.followers?.jobs.find((each) => takenBy(each, situation) < (needed[0]?.number ?? Infinity));
  return slowest?.metadata.name ?? "its followers";
}

/** The follower that a backfill, or a replay of many failures, has to wait for. */
export function laggingFollower(situation: Situation): string | undefined {
  const outcomes = situation.status.feed?.outcomes ?? [];
  const lagOf = (follower: ScheduledJob): number => {
    const { inbox = [], cursor } = follower.status;
    const taken = takenBy(follower, situation);
    const waiting = cursor?.paused ? [] : inbox.filter(({ trigger }) => trigger !== "Schedule");
    return waiting.length + outcomes.filter(({ number }) => number > taken).length;
  };
  const added = "changes" in situation ? runsForFollowers(situation as Draft).length : 0;
  return situation.facts.followers?.jobs.find((each) => lagOf(each) + added >= MAX_LEAD)?.metadata.name;
}

/**
 * The outcomes that some follower has not taken. An outcome also stays until the watch has shown it, because a lagging
 * watch may be hiding a new follower too.
 */
function stillNeeded(situation: Situation): HandedOutcome[] {
  const { jobs = [], watchedThrough = 0 } = situation.facts.followers ?? {};
  const takenByAll = jobs.reduce((least, each) => Math.min(least, takenBy(each, situation)), watchedThrough);
  return (situation.status.feed?.outcomes ?? []).filter(({ number }) => number > takenByAll);
}

function takenBy(follower: ScheduledJob, { job, status }: Situation): number {
  const { upstream } = follower.status;
  const isOnThisFeed = upstream?.name === job.metadata.name && upstream.feed === status.feed?.version;
  return isOnThisFeed && isInitialised(follower) ? upstream.taken : 0;
}

function runsForFollowers({ changes }: Draft): Run[] {
  return changes.filter((run) => hasEnded(run) && !run.alone);
}

function outcomeOf(draft: Draft, run: Run, number: number): HandedOutcome {
  const { job, status } = draft;
  const atFault = jobAtFault(job, run);
  const { id, trigger, scheduledAt, through, count, catchUp, finishedAt } = run;
  const why = run.error ?? run.summary ?? run.reason;
  const ownCause = `${job.metadata.name} ${ENDED_AS[run.status]}${why ? `: ${why}` : "."}`;
  const cause = run.reason === "Upstream" ? run.error : statusLine(ownCause, MAX_CAUSE_BYTES);
  return {
    number,
    runId: id,
    trigger,
    scheduledAt,
    through,
    count,
    ...requesterOf(run),
    endedAt: finishedAt!,
    ...dayOf({ ...job, status }, run),
    catchUp: catchUp || undefined,
    cause: run.status === "Succeeded" ? undefined : cause,
    atFault,
    isRepeat: run.reason === "AlreadyRan" || undefined,
    timing: atFault && (count ?? 1) > 1 ? timingOfRange(draft, run) : undefined,
  };
}

/** A range in the history does not say which timing made it. It is one of those that the job had before this write. */
function timingOfRange({ job, status, facts }: Situation, range: Run): StoredTiming | undefined {
  const { first, feed } = facts.upstream ?? {};
  const own = [job.status.cursor ?? [], job.status.backlog ?? [], status.cursor ?? []].flat();
  const candidates: StoredTiming[] = [
    ...own.map((each) => ({ ...timingOf(each), anchor: job.metadata.creationTimestamp })),
    ...(feed?.outcomes ?? []).flatMap(({ timing }) => timing ?? []),
    ...(first ? [timingOfChain(first)] : []),
  ];
  const { from, to } = periodOf(range);
  const fitting = candidates.flatMap((timing) => {
    const span = storedCadence(job, timing, range.scheduledAt)?.span(from - 1, to);
    return span?.first === from && span.last === to ? { timing, count: span.count } : [];
  });
  // A follower's range has fewer occurrences than its period, if some between were recorded by themselves.
  return (fitting.find(({ count }) => count === range.count) ?? fitting[0])?.timing;
}
