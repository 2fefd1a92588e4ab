// A follower that leaves its feed, for another or for a schedule of its own, may have missed occurrences between the two.
// These rules record them, so that no edit, typo or new upstream job loses a day in silence.
import { upTheChain } from "../../api/chain.js";
import {
  countOf,
  entryOfSpan,
  firstOf,
  lastDateOf,
  lastOf,
  partsOutside,
  periodOf,
  type OwedEntry,
} from "../../api/owed-entry.js";
import { isInitialised, runsOf, type ScheduledJob } from "../../api/scheduled-job.js";
import { exclusionsOf, timetableOf, type Timetable } from "../../api/timetable.js";
import { timingOfChain } from "../../api/timing.js";
import type { TimeRange } from "../../schedule/cadence.js";
import { DAY } from "../../schedule/duration.js";
import { periodOfDate, splitSpan } from "../../schedule/exclusions.js";
import { dateInZone, optionalTime } from "../../schedule/instant.js";
import { isZone } from "../../schedule/zone.js";
import { draftedJob, type Draft, type Situation } from "../draft.js";
import { recordRange } from "../history.js";
import { oweGap } from "./blocked.js";
import { noteDay, progressAbove } from "./chain-cursor.js";
import { followerBlockingFeed } from "./feed.js";
import { datesOfFormerSchedule, isScheduled, wantedParts } from "./not-followed.js";

/** Once the chain is whole: records as Missed each of its occurrences that will never reach the job. */
export function recordGap(draft: Draft): void {
  const { status, settings } = draft;
  const { chainCursor } = status;
  if (!chainCursor?.mayHaveGap || settings.problem?.reason === "InvalidSchedule" || followerBlockingFeed(draft)) return;
  const end = settings.after ? endInChain(draft) : endInOwnSchedule(draft);
  if (!end) return;

  for (const entry of missedUpTo(draft, end)) {
    const { date, timezone = "UTC" } = entry;
    const span = { first: firstOf(entry), last: lastOf(entry), count: countOf([entry]) };
    recordRange(draft, span, "ChainBroken", undefined, { date, timezone });
    noteDay(draft, span.first, { date: lastDateOf(end.first, entry), timezone });
    if (settings.catchUp === "All") oweGap(draft, entry);
  }
  status.chainCursor = settings.after ? { ...status.chainCursor!, mayHaveGap: undefined } : undefined;
}

/** Where a gap ends. */
interface GapEnd {
  /** The job whose schedule says which occurrences there were. */
  first: ScheduledJob;
  through: number;
  /** The occurrences before then that will yet come by themselves. */
  toCome: TimeRange[];
}

/** Undefined until the chain is whole, and the scheduler has seen its first job as it now is. */
function endInChain(situation: Situation): GapEnd | undefined {
  const { above, upstream: { first } = {} } = situation.facts;
  const isSeen = first && isInitialised(first) && first.status.observedGeneration === first.metadata.generation;
  const progress = isSeen && above && progressAbove(situation);
  return progress ? { first, ...progress } : undefined;
}

function endInOwnSchedule(situation: Situation): GapEnd | undefined {
  const through = Date.parse(situation.status.cursor!.through);
  return situation.settings.awaitsSchedule ? undefined : { first: draftedJob(situation), through, toCome: [] };
}

/** The chain's occurrences since the job's cursor, but for those that no job wants and those that this job has had. */
function missedUpTo(situation: Situation, { first, through, toCome }: GapEnd): OwedEntry[] {
  const { status, facts } = situation;
  const job = draftedJob(situation);
  const table = timetableOf(first, first.status.cursor!, 0);
  if (!table) return [];
  const { timezone } = first.status.cursor!;
  const above = facts.upstream ? upTheChain(facts.upstream.job, facts.above!.find) : [first];
  const unwanted = [
    ...table.exclusions,
    ...toCome,
    ...above.flatMap((each) => unwantedBy(each, first, table)),
    ...exclusionsOf({ except: datesOfFormerSchedule(situation, first), timezone }, table.cadence),
  ];
  const entries = splitSpan(table.cadence, unwanted, table.cadence.span(startOfGap(situation, first, table), through))
    .filter(({ isExcluded }) => !isExcluded)
    .map((span) => entryOfSpan(job, span, timingOfChain(first), "Missed"));
  const recorded = runsOf(status).filter(isScheduled).map(periodOf);
  return recorded.reduce((left, period) => partsOutside(job, left, period), wantedParts(situation, entries));
}

/** No occurrence up to this time is part of the gap. */
function startOfGap({ job, status }: Situation, first: ScheduledJob, { cadence }: Timetable): number {
  const { through, date = "", timezone, schedule } = status.chainCursor!;
  const chainZone = first.status.cursor!.timezone ?? "UTC";
  const createdAt = Date.parse(job.metadata.creationTimestamp);
  const isSameSchedule = timezone === chainZone && schedule === first.status.schedule;
  if (timezone === undefined || isSameSchedule) return Math.max(Date.parse(through), createdAt);

  // Another schedule may have the same day earlier or later, so this goes by whole days. The cursor's own day is part of
  // the gap, unless the job has got it already, as `date` says.
  const eve = dateInZone(Date.parse(through) - DAY, isZone(timezone) ? timezone : "UTC");
  return Math.max(periodOfDate(eve > date ? eve : date, chainZone, cadence).to, createdAt);
}

/** The periods in which a job above has no occurrences to hand on. */
function unwantedBy(
  { metadata, status: { cursor } }: ScheduledJob,
  first: ScheduledJob,
  table: Timetable,
): TimeRange[] {
  const { except, startAt, endAt, intervalSeconds } = cursor ?? {};
  // An interval counts from its job's creation, which is not itself an occurrence.
  const createdAt = Date.parse(metadata.creationTimestamp);
  if (metadata.uid === first.metadata.uid)
    return intervalSeconds && !startAt ? [{ from: createdAt, to: createdAt }] : [];
  return [
    ...exclusionsOf({ except, timezone: first.status.cursor!.timezone }, table.cadence),
    { from: -Infinity, to: (optionalTime(startAt) ?? -Infinity) - 1 },
    { from: (optionalTime(endAt) ?? Infinity) + 1, to: Infinity },
  ];
}
