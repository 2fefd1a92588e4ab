// `status.chainCursor` says how far a follower has accounted for the occurrences of its chain. While the job stays on one
// feed, that feed brings them all. When it leaves that feed, gaps.ts records those that it never got.
import { dayAt, type Day } from "../../api/occurrence.js";
import { periodOf } from "../../api/owed-entry.js";
import { isInitialised, openRun, type ChainCursor, type ScheduledJob } from "../../api/scheduled-job.js";
import { accountedThrough } from "../../api/standing.js";
import type { TimeRange } from "../../schedule/cadence.js";
import { formatInstant } from "../../schedule/instant.js";
import type { Draft, Situation } from "../draft.js";
import { isScheduled } from "./not-followed.js";

/** Puts the job on the feed that it is to follow. Unless it goes on where it left off, there may be a gap. */
export function joinFeed(draft: Draft): void {
  const { job, status, settings, facts } = draft;
  if (settings.after === undefined && !status.chainCursor && !status.upstream) return;
  if (settings.after !== undefined) status.chainCursor ??= firstChainCursor(draft);
  if (settings.after !== status.upstream?.name) {
    status.upstream = facts.joinsAt;
    if (isInitialised(job)) markPossibleGap(draft);
  }

  const [position, feed] = [status.upstream, facts.upstream?.feed];
  if (!position || !feed) return;
  const dropped = (feed.outcomes?.[0]?.number ?? feed.count + 1) - 1;
  const isNewFeed = BigInt(feed.version) > BigInt(position.feed ?? 0);
  const hasLostOutcomes = feed.version === position.feed && position.taken < dropped;
  if (!isNewFeed && !hasLostOutcomes) return;
  status.upstream = { ...position, feed: feed.version, taken: dropped };
  markPossibleGap(draft);
}

function markPossibleGap({ status }: Draft): void {
  if (!status.chainCursor) return;
  const { through, date } = status.chainCursor;
  status.chainCursor = { ...status.chainCursor, mayHaveGap: true, former: date ? { through, date } : undefined };
}

/** A job that had a schedule of its own goes on from its last occurrence, a new one from its creation, and any other from now. */
function firstChainCursor(situation: Situation): ChainCursor {
  const { job, status, facts } = situation;
  const { cron, intervalSeconds, at } = job.status.cursor ?? {};
  if (isInitialised(job) && (cron ?? intervalSeconds ?? at) !== undefined) {
    const last = Date.parse(status.cursor!.lastOccurrence);
    const hasHadOne = last !== Date.parse(job.metadata.creationTimestamp);
    const through = formatInstant(Math.max(last, Date.parse(job.status.cursor!.through)));
    const { date, timezone } = dayAt(job, last);
    return { through, timezone, date: hasHadOne ? date : undefined };
  }
  const since = isInitialised(job) ? facts.now : Date.parse(job.metadata.creationTimestamp);
  // Whatever the upstream job is still working on will come.
  return { through: formatInstant(Math.min(since, handedThrough(situation) ?? Infinity)) };
}

/**
 * Moves the cursor up to what the upstream job has handed on. While that job has a run open, the cursor moves only with
 * a write that takes an outcome, so that the start of a run costs its followers no write.
 */
export function followChainCursor(draft: Draft): void {
  const { job, status, facts } = draft;
  if (!facts.upstream || !status.chainCursor || status.chainCursor.mayHaveGap) return;
  const writesAnyway = status.upstream?.taken !== job.status.upstream?.taken || job.status.chainCursor?.mayHaveGap;
  if (writesAnyway || pendingIn(facts.upstream.job).length === 0) moveChainCursor(draft, handedThrough(draft));
}

function moveChainCursor({ status }: Draft, time: number | undefined): void {
  const { through, date = "", former } = status.chainCursor!;
  if (time === undefined || time <= Date.parse(through)) return;
  const isPastFormer = former !== undefined && date > former.date;
  status.chainCursor = {
    ...status.chainCursor,
    through: formatInstant(time),
    former: isPastFormer ? undefined : former,
  };
}

/** Notes that the occurrences from `time` up to this day have reached the job, unless an earlier one is still to come. */
export function noteDay(draft: Draft, time: number, { date, timezone }: Day): void {
  const cursor = draft.status.chainCursor!;
  if (date <= (cursor.date ?? "") || progressAbove(draft)?.toCome.some(({ from }) => from < time)) return;
  draft.status.chainCursor = { ...cursor, date, timezone, schedule: draft.facts.upstream?.first?.status.schedule };
}

/** The time up to which no occurrence is still to come from the upstream job. Undefined until the job is on its feed. */
function handedThrough(situation: Situation): number | undefined {
  const { through, toCome } = progressAbove(situation) ?? {};
  return through === undefined ? undefined : Math.min(through, ...toCome!.map(({ from }) => from - 1));
}

/** How far the upstream job has accounted, and which of its occurrences up to then have yet to reach this job. */
export function progressAbove({ status, facts }: Situation): { through: number; toCome: TimeRange[] } | undefined {
  const { job: upstream, feed } = facts.upstream ?? {};
  const position = status.upstream ?? facts.joinsAt;
  const through = upstream && accountedThrough(upstream);
  const isOnFeed = feed && feed.version === position?.feed && feed.count >= position.taken;
  if (through === undefined || !isOnFeed) return undefined;
  const untaken = (feed.outcomes ?? []).filter((each) => each.number > position.taken && isScheduled(each));
  return { through, toCome: [...pendingIn(upstream!), ...untaken.map(periodOf)] };
}

/** The job's scheduled occurrences that its cursor has passed, and that have yet to end. */
function pendingIn({ status }: ScheduledJob): TimeRange[] {
  const runs = [openRun(status) ?? [], status.inbox ?? []].flat().filter(isScheduled);
  const backlog = (status.backlog ?? []).map(({ next, last }) => ({ scheduledAt: next, through: last }));
  return [...runs, ...backlog].map(periodOf);
}
