// Chooses and claims what a job starts next: another attempt of its open run, an occurrence, or a requested run.
import { occurrenceId } from "../api/occurrence.js";
import {
  openRequests,
  openRun,
  runsOf,
  type HandedOutcome,
  type Run,
  type TakenRequest,
} from "../api/scheduled-job.js";
import { formatInstant, optionalTime } from "../schedule/instant.js";
import { claimAttempt } from "./attempt.js";
import { crashBackoffUntil } from "./crashes.js";
import { withDay } from "./days.js";
import type { Draft, Situation } from "./draft.js";
import { followerBlockingFeed, laggingFollower } from "./chains/feed.js";
import { endRun } from "./history.js";
import { nextInInbox, takeRunAfter } from "./chains/inbox.js";
import { awaitedNeed } from "./chains/needs.js";
import { slowListeners } from "./outbox.js";
import { isRepeat, keepsPlaceUntil } from "./outcome.js";
import { takeRunOf } from "./requests/runs.js";
import { dueOccurrence, takeOccurrence, type Occurrence } from "./schedule.js";
import { hasCome, wakeAt } from "./wake.js";

type NewRun = { occurrence: Occurrence } | { request: TakenRequest } | { follows: HandedOutcome };

/** `dueSince` orders the start in the limiter's queue. */
export type Start = { dueSince: number } & (NewRun | { again: Run });

/** What is due to start, if no attempt is going. */
export function dueStart(situation: Situation): Start | undefined {
  const { status } = situation;
  if (status.attempt) return undefined;
  const run = openRun(status);
  const scheduled = isOpenToOccurrence(situation) ? dueOnSchedule(situation) : undefined;
  if (run && !scheduled) return dueAgain(situation, run);

  const requested = requestedStarts(situation).find(
    (each) => !waitsFor(situation, each) && (ignoresCrashBackoff(each) || !isInCrashBackoff(situation)),
  );
  if (!requested || (scheduled && !goesBeforeOccurrence(requested, status.lastRun))) return scheduled;
  // Each run of a backfill goes to the back of the queue, so that a long backfill cannot starve its group.
  return { ...requested, dueSince: Math.max(requested.dueSince, optionalTime(status.lastRun?.finishedAt) ?? 0) };
}

/** The follower or listener that must catch up on ended runs before the job may start another. */
export function awaitedConsumer(situation: Situation): string | undefined {
  const requested = openRun(situation.status) ? [] : requestedStarts(situation);
  return followerBlockingFeed(situation) ?? requested.map((each) => waitsFor(situation, each)).find(Boolean);
}

function dueOnSchedule(situation: Situation): Start | undefined {
  if (awaitedNeed(situation)) return undefined;
  const follows = nextInInbox(situation, "scheduled");
  if (follows) return { follows, dueSince: Date.parse(follows.endedAt) };
  const occurrence = dueOccurrence(situation);
  return occurrence && { occurrence, dueSince: occurrence.dueSince };
}

/** The job's own requests, and the next run that follows a requested upstream run, oldest first. */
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

/**
 * During a crash backoff a person may still try the job at once. But a backfill, or the rest of a catch-up, would only keep
 * crashing.
 */
function ignoresCrashBackoff(start: Start): boolean {
  if (!("request" in start)) return false;
  const { action, scope, runId } = start.request;
  return action !== "Backfill" && !(scope && runId);
}

/** Whether the start is one of many, such as a backfill's, and so can wait for a slow follower or listener. */
function isOneOfMany(start: Start): boolean {
  return !("request" in start) || start.request.action === "Backfill" || start.request.through !== undefined;
}

/** The follower or listener that this requested start has to wait for, if any. */
function waitsFor(situation: Situation, start: Start): string | undefined {
  const isForFollowers = !("request" in start && start.request.alone);
  const full = isForFollowers ? followerBlockingFeed(situation) : undefined;
  if (full || !isOneOfMany(start)) return full;
  return slowListeners(situation.status) ?? (isForFollowers ? laggingFollower(situation) : undefined);
}

/** Whether an occurrence that is due could start now: the job is free, or its open run would give way. */
export function isOpenToOccurrence(situation: Situation): boolean {
  const { status, settings } = situation;
  if (status.attempt || isInCrashBackoff(situation) || followerBlockingFeed(situation)) return false;
  // Unlike the job's own `suspend`, the CronJob's leaves the cursor alone. So the time counts as downtime afterwards.
  if (status.cronJob?.suspended) return false;
  const run = openRun(status);
  if (!run) return true;
  if (settings.catchUp === "All" || isRepeat(run)) return false;
  return run.status === "Deferred" ? hasCome(situation, keepsPlaceUntil(run) + 1) : run.trigger === "Schedule";
}

export function claimStart(draft: Draft, start: Start): void {
  if ("again" in start) return claimAgain(draft, start.again);
  failOpenRun(draft);
  const run = withDay(draft, takeRun(draft, start));
  draft.status.history = runsOf(draft.status);
  claimAttempt(draft, { ...run, attempts: 1, startedAt: formatInstant(draft.facts.now) });
}

function takeRun(draft: Draft, start: NewRun): Omit<Run, "status"> {
  if ("request" in start) return takeRunOf(draft, start.request);
  return "follows" in start ? takeRunAfter(draft, start.follows) : runOfOccurrence(draft, start.occurrence);
}

function isInCrashBackoff(situation: Situation): boolean {
  return !hasCome(situation, crashBackoffUntil(situation));
}

function dueAgain(situation: Situation, run: Run): Start | undefined {
  const nextAttemptAt = Date.parse(run.nextAttemptAt ?? run.scheduledAt);
  wakeAt(situation, nextAttemptAt);
  if (nextAttemptAt > situation.facts.dueBy) return undefined;
  // A run that a deploy cut short has queued once already, so it keeps its original place.
  return { again: run, dueSince: isRepeat(run) ? Date.parse(run.scheduledAt) : nextAttemptAt };
}

/** When both wait, requests and occurrences alternate, so that neither starves the other. */
function goesBeforeOccurrence(requested: Start, lastRun: Run | undefined): boolean {
  if (lastRun?.trigger !== "Schedule") return false;
  return lastRun.finishedAt === undefined || requested.dueSince <= Date.parse(lastRun.finishedAt);
}

function claimAgain(draft: Draft, run: Run): void {
  const attempts = (run.attempts ?? 0) + (run.status === "Deferred" || isRepeat(run) ? 0 : 1);
  // A run that an earlier leader began fell due before this replica led, so it counts as catching up.
  const isInherited =
    run.trigger === "Schedule" && Date.parse(run.startedAt ?? run.scheduledAt) < (draft.facts.leadingSince ?? 0);
  const startedAt = run.startedAt ?? (run.attempts ? undefined : formatInstant(draft.facts.now));
  claimAttempt(draft, { ...run, attempts, startedAt, catchUp: run.catchUp === true || isInherited });
}

/** Ends a run that still waits to go again, because a new run takes its place. */
function failOpenRun(draft: Draft): void {
  const run = openRun(draft.status);
  const expired = { reason: "DeferredTooLong", error: "Still deferred after 24h, when the next occurrence was due." };
  if (run) endRun(draft, { ...run, status: "Failed", ...(run.status === "Deferred" && expired) });
}

function runOfOccurrence(draft: Draft, occurrence: Occurrence): Omit<Run, "status"> {
  const { scheduledAt, catchUp } = occurrence;
  const day = takeOccurrence(draft, occurrence);
  const id = occurrenceId(draft.job, scheduledAt);
  return { id, trigger: "Schedule", scheduledAt: formatInstant(scheduledAt), catchUp, ...day };
}
