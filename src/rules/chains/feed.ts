// The upstream side of `after`: each outcome gets a number, and stays in status until every follower has taken it.
import { statusLine } from "../../lib/error-text.js";
import { requesterOf } from "../../api/request.js";
import { hasEnded, isInitialised, type HandedOutcome, type Run, type ScheduledJob } from "../../api/scheduled-job.js";
import type { Draft, Situation } from "../draft.js";
import { dayOf } from "../invocation.js";

const MAX_UNTAKEN = 100;
/** How far requested runs may get ahead of a follower. Few, so that tonight's run is not stuck behind a backfill. */
const MAX_LEAD = 10;
const MAX_CAUSE_BYTES = 240;

const ENDED_AS: Partial<Record<Run["status"], string>> = {
  Failed: "failed",
  Cancelled: "was cancelled",
  Skipped: "was skipped",
  Missed: "was missed",
};

/**
 * Once open, a feed stays open: a replica that has yet to see a new follower could not know that it is still needed.
 * Its version tells it from, and orders it after, the feed of any earlier job of this name.
 */
export function openFeed({ job, status, facts }: Draft): void {
  if (facts.followers?.jobs.length && isInitialised({ ...job, status }))
    status.feed ??= { version: job.metadata.resourceVersion, count: 0 };
}

/** With every write: takes out what all have taken, and puts in the runs that this write ends. */
export function updateFeed(draft: Draft): void {
  openFeed(draft);
  const { feed } = draft.status;
  if (!feed) return;
  const added = handedOn(draft).map((run, index) => outcomeOf(draft, run, feed.count + index + 1));
  const outcomes = [...stillNeeded(draft), ...added];
  draft.status.feed = { ...feed, count: feed.count + added.length, outcomes: outcomes[0] && outcomes };
}

/** Set while the job must add no outcome that it can put off. It says for whom the job waits. */
export function fullFeed(situation: Situation | Draft): string | undefined {
  const { status, facts } = situation;
  const added = status.feed && "changes" in situation ? handedOn(situation).length : 0;
  if ((status.feed?.outcomes?.length ?? 0) + added < MAX_UNTAKEN) return undefined;
  const needed = stillNeeded(situation);
  if (needed.length + added < MAX_UNTAKEN) return undefined;
  const slowest = facts.followers?.jobs.find((each) => takenBy(each, situation) < (needed[0]?.number ?? Infinity));
  return slowest?.metadata.name ?? "its followers";
}

/** The follower that a backfill, or a replay of many failures, has to wait for. */
export function laggard(situation: Situation): string | undefined {
  const outcomes = situation.status.feed?.outcomes ?? [];
  const lagOf = (follower: ScheduledJob): number => {
    const { inbox = [], cursor } = follower.status;
    const taken = takenBy(follower, situation);
    const waiting = cursor?.paused ? [] : inbox.filter(({ trigger }) => trigger !== "Schedule");
    return waiting.length + outcomes.filter(({ number }) => number > taken).length;
  };
  const added = "changes" in situation ? handedOn(situation as Draft).length : 0;
  return situation.facts.followers?.jobs.find((each) => lagOf(each) + added >= MAX_LEAD)?.metadata.name;
}

/** An outcome that the watch has yet to show may be owed to a follower that it has yet to show. */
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

function handedOn({ changes }: Draft): Run[] {
  return changes.filter((run) => hasEnded(run) && !run.alone);
}

function outcomeOf({ job, status }: Draft, run: Run, number: number): HandedOutcome {
  const { id, trigger, scheduledAt, through, count, catchUp, finishedAt } = run;
  const why = run.error ?? run.summary ?? run.reason;
  const ownCause = `${job.metadata.name} ${ENDED_AS[run.status]}${why ? `: ${why}` : "."}`;
  const cause = run.reason === "Upstream" ? run.error : statusLine(ownCause, MAX_CAUSE_BYTES);
  return {
    ...{ number, runId: id, trigger, scheduledAt, through, count, ...requesterOf(run), endedAt: finishedAt! },
    ...dayOf({ ...job, status }, run),
    catchUp: catchUp || undefined,
    cause: run.status === "Succeeded" ? undefined : cause,
  };
}
