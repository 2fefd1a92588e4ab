// What a free job does next: an attempt of its open run, an occurrence, or a run that was requested.
import { occurrenceId } from "../api/failures.js";
import {
  openRequests,
  openRun,
  runsOf,
  type HandedOutcome,
  type Run,
  type TakenRequest,
} from "../api/scheduled-job.js";
import { formatInstant } from "../schedule/instant.js";
import { claimAttempt } from "./attempt.js";
import { heldUntil } from "./crashes.js";
import type { Draft, Situation } from "./draft.js";
import { fullFeed, laggard } from "./chains/feed.js";
import { endRun } from "./history.js";
import { nextInInbox, takeRunAfter } from "./chains/inbox.js";
import { dayOf } from "./invocation.js";
import { slowListeners } from "./outbox.js";
import { isRepeat, keepsPlaceUntil } from "./outcome.js";
import { drafted, isExtra, listFailures } from "./repairs.js";
import { takeRunOf } from "./requests.js";
import { dueOccurrence, takeOccurrence, type Occurrence } from "./schedule.js";

type NewRun = { occurrence: Occurrence } | { request: TakenRequest } | { follows: HandedOutcome };

/** `dueSince` is its place in the line for its concurrency group. */
export type Start = { dueSince: number } & (NewRun | { again: Run });

/** What is due to start, if no attempt is going. */
export function dueStart(situation: Situation): Start | undefined {
  const { status } = situation;
  if (status.attempt) return undefined;
  const run = openRun(status);
  const scheduled = isOpenToOccurrence(situation) ? dueOnSchedule(situation) : undefined;
  if (run && !scheduled) return dueAgain(situation, run);

  // A person may try a crashing job again at once, but a backfill would only keep crashing.
  const mayCrash = (start: Start): boolean => "request" in start && start.request.action !== "Backfill";
  const requested = requestedStarts(situation).find(
    (each) => !waitsFor(situation, each) && (mayCrash(each) || !isHeldBack(situation)),
  );
  if (!requested || (scheduled && !goesBeforeOccurrence(requested, status.lastRun))) return scheduled;
  // Each run of a backfill joins the line anew, so that a long one cannot keep its group to itself.
  return { ...requested, dueSince: Math.max(requested.dueSince, Date.parse(status.lastRun?.finishedAt ?? "") || 0) };
}

/** Who has yet to take the runs that have ended, where that keeps the job from making more. */
export function awaitedTaker(situation: Situation): string | undefined {
  const requested = openRun(situation.status) ? [] : requestedStarts(situation);
  return fullFeed(situation) ?? requested.map((each) => waitsFor(situation, each)).find(Boolean);
}

function dueOnSchedule(situation: Situation): Start | undefined {
  const follows = nextInInbox(situation, "scheduled");
  if (follows) return { follows, dueSince: Date.parse(follows.endedAt) };
  const occurrence = dueOccurrence(situation);
  return occurrence && { occurrence, dueSince: occurrence.dueSince };
}

/** The job's own requests, and what follows the upstream job's, in the order in which they came. */
function requestedStarts(situation: Situation): Start[] {
  const own = openRequests(situation.status).map((request): Start => ({
    request,
    dueSince: Date.parse(request.takenAt),
  }));
  const follows = nextInInbox(situation, "requested");
  if (!follows) return own;
  const dueSince = Date.parse(follows.endedAt);
  return own.toSpliced(own.findLastIndex((each) => each.dueSince <= dueSince) + 1, 0, { follows, dueSince });
}

/** One of many runs, which can wait. */
function isSeries(start: Start): boolean {
  return !("request" in start) || start.request.action === "Backfill" || start.request.through !== undefined;
}

function waitsFor(situation: Situation, start: Start): string | undefined {
  const isHandedOn = !("request" in start && start.request.alone);
  const full = isHandedOn ? fullFeed(situation) : undefined;
  if (full || !isSeries(start)) return full;
  return slowListeners(situation.status) ?? (isHandedOn ? laggard(situation) : undefined);
}

/** Whether an occurrence that is due could start now: the job is free, or its open run would give way. */
export function isOpenToOccurrence(situation: Situation): boolean {
  const { status, settings, facts } = situation;
  if (status.attempt || isHeldBack(situation) || fullFeed(situation)) return false;
  const run = openRun(status);
  if (!run) return true;
  if (settings.catchUp === "All" || isRepeat(run)) return false;
  return run.status === "Deferred" ? facts.now > keepsPlaceUntil(run) : run.trigger === "Schedule";
}

export function claimStart(draft: Draft, start: Start): void {
  if ("again" in start) return claimAgain(draft, start.again);
  giveWay(draft);
  const run = takeRun(draft, start);
  if (isExtra(run.scheduledAt)) listFailures(draft);
  draft.status.history = runsOf(draft.status);
  // The first job's schedule says which day an occurrence is for, where daylight saving has moved it past midnight.
  const { status, facts } = draft;
  const day = (status.feed ?? facts.upstream) && dayOf(facts.upstream?.first ?? drafted(draft), run);
  claimAttempt(draft, { ...run, ...day, attempts: 1, startedAt: formatInstant(facts.now) });
}

function takeRun(draft: Draft, start: NewRun): Omit<Run, "status"> {
  if ("request" in start) return takeRunOf(draft, start.request);
  return "follows" in start ? takeRunAfter(draft, start.follows) : runOfOccurrence(draft, start.occurrence);
}

function isHeldBack(situation: Situation): boolean {
  return situation.facts.now < heldUntil(situation);
}

function dueAgain({ facts }: Situation, run: Run): Start | undefined {
  const nextAttemptAt = Date.parse(run.nextAttemptAt ?? run.scheduledAt);
  if (nextAttemptAt > facts.dueBy) return undefined;
  // A run that a deploy cut short has stood in line once already.
  return { again: run, dueSince: isRepeat(run) ? Date.parse(run.scheduledAt) : nextAttemptAt };
}

/** When both wait, requests and occurrences alternate, so that neither starves the other. */
function goesBeforeOccurrence(requested: Start, lastRun: Run | undefined): boolean {
  if (lastRun?.trigger !== "Schedule") return false;
  return lastRun.finishedAt === undefined || requested.dueSince <= Date.parse(lastRun.finishedAt);
}

function claimAgain(draft: Draft, run: Run): void {
  const attempts = (run.attempts ?? 0) + (run.status === "Deferred" || isRepeat(run) ? 0 : 1);
  // The occurrence of a run that an earlier leader began fell due before this one led, which is what catchUp means.
  const isInherited =
    run.trigger === "Schedule" && Date.parse(run.startedAt ?? run.scheduledAt) < (draft.facts.leadingSince ?? 0);
  claimAttempt(draft, { ...run, attempts, catchUp: run.catchUp === true || isInherited });
}

function giveWay(draft: Draft): void {
  const run = openRun(draft.status);
  const expired = { reason: "DeferredTooLong", error: "Still deferred after 24h, when the next occurrence was due." };
  if (run) endRun(draft, { ...run, status: "Failed", ...(run.status === "Deferred" && expired) });
}

function runOfOccurrence(draft: Draft, occurrence: Occurrence): Omit<Run, "status"> {
  const { scheduledAt, catchUp } = occurrence;
  takeOccurrence(draft, occurrence);
  const id = occurrenceId(draft.job, scheduledAt);
  return { id, trigger: "Schedule", scheduledAt: formatInstant(scheduledAt), catchUp };
}
