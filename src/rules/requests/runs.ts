// Turns a waiting request into runs, one at a time.
import { statusLine } from "../../lib/error-text.js";
import { dayAt, occurrenceId } from "../../api/occurrence.js";
import {
  firstOf,
  lastOf,
  oldestFirst,
  partsIn,
  partsOutside,
  periodOf,
  withoutParts,
  type OwedEntry,
} from "../../api/owed-entry.js";
import { listedAsOwed } from "../../api/owed.js";
import { isInScope, isSeries, restOf, type Series } from "../../api/replays.js";
import { requesterOf } from "../../api/request.js";
import { openRequests, openRun, type Run, type TakenRequest, type Trigger } from "../../api/scheduled-job.js";
import { storedCadence } from "../../api/timing.js";
import { nextIncluded } from "../../schedule/exclusions.js";
import { formatInstant } from "../../schedule/instant.js";
import { followerBlockingFeed } from "../chains/feed.js";
import { describeLeftOut, leftOutOfOwed, leftOutOfPlan } from "../chains/left-out.js";
import { detailsOfLack, recordRange } from "../history.js";
import { draftedJob, type Draft, type Situation } from "../draft.js";
import { exclusionsOf } from "../../api/timetable.js";

export function updateRequest({ status }: Draft, request: TakenRequest, update: Partial<TakenRequest>): void {
  status.requests = status.requests?.map((each) => (each.id === request.id ? { ...each, ...update } : each));
}

/** Makes the request's next run, and moves the request on past it. */
export function takeRunOf(draft: Draft, request: TakenRequest): Omit<Run, "status"> {
  const { scheduledAt, nextPosition, ...given } = isSeries(request)
    ? nextOfSeries(draft, request)
    : nextInTurn(draft, request);
  const trigger = triggerOf(request);
  const id = requestedRunId(draft, scheduledAt, trigger);
  updateRequest(draft, request, {
    status: "Running",
    runId: id,
    // A series also runs what has become owed in its period since it was counted.
    total: Math.max(request.total ?? 1, countEnded(request) + 1),
    next: nextPosition === Infinity ? undefined : formatInstant(nextPosition),
    args: undefined,
    checkpoint: undefined,
  });
  return {
    id,
    trigger,
    scheduledAt: formatInstant(scheduledAt),
    ...given,
    ...requesterOf(request),
    alone: request.alone,
    catchUp: request.scope !== undefined,
  };
}

function triggerOf({ action }: TakenRequest): Trigger {
  return action === "Replay" || action === "Backfill" ? action : "Manual";
}

/** The id includes the number of the run's first claim, since one occurrence can be requested any number of times. */
export function requestedRunId({ job, status }: Situation, scheduledAt: number, trigger: Trigger): string {
  return `${occurrenceId(job, scheduledAt)}-${trigger.toLowerCase()}-${(status.claims ?? 0) + 1}`;
}

/** A request's next run. `nextPosition` is the request's position after that run, or Infinity if it is the last. */
type Next = Pick<Run, "retryOf" | "args" | "checkpoint" | "date" | "timezone"> & {
  scheduledAt: number;
  nextPosition: number;
};

function nextInTurn(situation: Situation, request: TakenRequest): Next {
  const { retryOf, args, checkpoint } = request;
  const scheduledAt = Date.parse(request.next ?? request.takenAt);
  const nextPosition = positionAfter(situation, request, scheduledAt);
  // A backfill keeps the timing that it began with, so an edit moves none of its days.
  const day = request.action === "Backfill" ? dayAt(situation.job, scheduledAt, request) : undefined;
  return { scheduledAt, nextPosition, retryOf, args, checkpoint, ...day };
}

/** The occurrence of a backfill that comes after this one. Infinity for any other request. */
function positionAfter({ job }: Situation, request: TakenRequest, time: number): number {
  const cadence = storedCadence(job, request, formatInstant(time));
  return cadence ? nextIncluded(cadence, exclusionsOf(request, cadence), time) : Infinity;
}

/** Each occurrence is looked up as its run starts, so that one that was repaired or dismissed meanwhile is left out. */
function nextOfSeries(situation: Situation, series: Series): Next {
  const entry = firstLeftFor(situation, series)!;
  const hasHadRun = entry.reason === "Failed" || entry.reason === "Cancelled";
  return {
    scheduledAt: firstOf(entry),
    nextPosition: firstOf(entry) + 1,
    retryOf: hasHadRun ? entry.runId : undefined,
    args: entry.args,
    checkpoint: series.resume ? entry.checkpoint : undefined,
  };
}

/** An entry that begins with the oldest occurrence that the series has yet to run. */
function firstLeftFor(situation: Situation, series: Series): OwedEntry | undefined {
  const job = draftedJob(situation);
  const wanted = listedAsOwed(job).filter((entry) => isInScope(entry, series.scope));
  // A day that has come down the chain meanwhile runs from the inbox.
  const arrived = (job.status.inbox ?? []).map(periodOf);
  const left = arrived
    .reduce((parts, period) => partsOutside(job, parts, period), partsIn(job, wanted, restOf(series)))
    .sort(oldestFirst);
  if (series.ignoresAbove) return left[0];
  for (const entry of left) {
    const lacking = leftOutOfOwed(job, situation.facts.above, [entry]).map((part) => part.entry);
    const [first] = withoutParts(job, [entry], lacking);
    if (first) return first;
  }
  return undefined;
}

/** Moves each backfill and single replay past the days that a job above lacks, and records those as skipped. */
export function leaveOutLackingDays(draft: Draft): void {
  if (!draft.facts.above) return;
  for (const { id } of openRequests(draft.status).filter((each) => !isSeries(each) && !each.ignoresAbove)) {
    let request = openRequests(draft.status).find((each) => each.id === id);
    while (request && !followerBlockingFeed(draft) && leaveOutNext(draft, request))
      request = openRequests(draft.status).find((each) => each.id === id);
  }
}

/** Gives false if the request's next day may run. */
function leaveOutNext(draft: Draft, request: TakenRequest): boolean {
  const { facts } = draft;
  const job = draftedJob(draft);
  const isGoing = request.runId !== undefined && request.runId === openRun(draft.status)?.id;
  const left = (request.total ?? 1) - countEnded(request) - (request.leftOut ?? 0) - Number(isGoing);
  if (left <= 0 || !leftOutOfPlan(job, facts.above, request, 1)[0]) return false;
  const part = leftOutOfPlan(job, facts.above, request, left)[0]!;
  const { date, timezone = "UTC", count = 1 } = part.entry;
  const span = { first: firstOf(part.entry), last: lastOf(part.entry), count };
  const trigger = triggerOf(request);
  recordRange(draft, span, "Upstream", undefined, {
    id: `${occurrenceId(job, span.first)}-${trigger.toLowerCase()}-for-${request.id.slice(0, 8)}`,
    trigger,
    ...detailsOfLack(part.lack),
    ...requesterOf(request),
    alone: request.alone,
    date,
    timezone,
  });

  const next = count < left ? positionAfter(draft, request, span.last) : Infinity;
  const done = { status: "Done", finishedAt: formatInstant(facts.now) } as const;
  updateRequest(draft, request, {
    leftOut: (request.leftOut ?? 0) + count,
    message: request.message ?? statusLine(describeLeftOut(job, [part])!),
    next: next === Infinity ? undefined : formatInstant(next),
    ...(next === Infinity && !isGoing && done),
  });
  return true;
}

/** Ends each series that has nothing left to run. */
export function closeSeries(draft: Draft): void {
  for (const series of draft.status.requests ? openRequests(draft.status).filter(isSeries) : []) {
    const isGoing = series.runId !== undefined && series.runId === openRun(draft.status)?.id;
    if (isGoing || firstLeftFor(draft, series)) continue;
    const finishedAt = formatInstant(draft.facts.now);
    updateRequest(draft, series, { status: "Done", total: countEnded(series), next: undefined, finishedAt });
  }
}

function countEnded({ succeeded = 0, failed = 0 }: TakenRequest): number {
  return succeeded + failed;
}
