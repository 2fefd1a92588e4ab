// The follower's side of `after`: it takes each upstream outcome once, and keeps the successes until their runs start.
import type { Lack } from "../../api/jobs-above.js";
import { isManualTime, occurrenceId } from "../../api/occurrence.js";
import { firstOf, partOfOtherSchedule, partsIn, periodOf, type OwedEntry } from "../../api/owed-entry.js";
import { isFailure, listedAsOwed } from "../../api/owed.js";
import { requesterOf } from "../../api/request.js";
import { runsOf, type HandedOutcome, type Run } from "../../api/scheduled-job.js";
import { LATE_AFTER_MS } from "../../api/settings.js";
import { cursorCadence } from "../../api/timetable.js";
import { excludedUntil, parseExclusions } from "../../schedule/exclusions.js";
import { optionalTime } from "../../schedule/instant.js";
import { draftedJob, type Draft, type Situation } from "../draft.js";
import { detailsOfLack, type NotRunReason } from "../history.js";
import { blockedBy, relist, replaceOwed } from "../owed.js";
import { requestedRunId } from "../requests/runs.js";
import { lateness, readyAt } from "../schedule.js";
import { noteDay } from "./chain-cursor.js";
import { followerBlockingFeed } from "./feed.js";
import {
  entryOf,
  hadBeforeEdit,
  hadDayAtAnotherTime,
  isOnlyOneOfItsDay,
  isOnRecord,
  isScheduled,
  lastDayOf,
  recordNotFollowed,
  recordSkip,
} from "./not-followed.js";

const MAX_WAITING = 100;

/** The write that takes an outcome also notes its number, so no outcome is taken twice. */
export function takeOutcomes(draft: Draft): void {
  const { status, facts } = draft;
  const position = status.upstream;
  const feed = facts.upstream?.feed;
  // The job may have yet to join this feed, or this replica may see an older one. What never came is recorded first.
  if (!position || !feed || feed.version !== position.feed || !status.chainCursor || status.chainCursor.mayHaveGap)
    return;
  for (const outcome of feed.outcomes ?? []) {
    const { taken } = status.upstream!;
    if (outcome.number <= taken) continue;
    if (outcome.number > taken + 1 || followerBlockingFeed(draft) || !take(draft, outcome)) break;
    if (isScheduled(outcome)) noteDay(draft, firstOf(outcome), lastDayOf(outcome));
    status.upstream = { ...position, taken: outcome.number };
  }
}

/** Puts the outcome in the inbox, or records why no run follows it. Returns false if the inbox is full. */
function take(draft: Draft, outcome: HandedOutcome): boolean {
  const { status } = draft;
  if (isOutOfBounds(draft, outcome)) return true;
  const reason = whyNotToFollow(draft, outcome);
  if (!reason && isInboxFull(draft)) return false;

  const owed = outcome.cause === undefined ? owedFor(draft, outcome) : undefined;
  if (owed?.awaits) replaceOwed(draft, owed, { ...entryOf(draft, outcome, "Blocked"), atFault: owed.atFault });
  // A day that is owed runs as a replay, because the record of its miss has the scheduled run's id.
  const trigger = owed && isScheduled(outcome) ? "Replay" : outcome.trigger;
  if (reason) recordNotFollowed(draft, [outcome], reason);
  else status.inbox = [...(status.inbox ?? []), { ...outcome, trigger }];
  return true;
}

function whyNotToFollow(draft: Draft, outcome: HandedOutcome): NotRunReason | undefined {
  // A day that the upstream job has had before has reached this job too, unless this job was off its feed then.
  const isPassed = outcome.date <= (draft.status.chainCursor?.date ?? "");
  if (outcome.isRepeat && (isPassed || hadDayAtAnotherTime(draft, outcome))) return "AlreadyRan";
  const hadAlready = hadBeforeEdit(draft, outcome);
  const isRecorded = runsOf(draft.status).some(({ scheduledAt }) => scheduledAt === outcome.scheduledAt);
  if (outcome.cause !== undefined) return hadAlready && !isRecorded ? "AlreadyRan" : "Upstream";
  if ((hadAlready || isOnRecord(draft, outcome)) && !isWantedAgain(draft, outcome)) return "AlreadyRan";
  if (draft.status.cursor?.paused !== "Suspended") return undefined;
  return isExcluded(draft, outcome) ? "Excluded" : "Suspended";
}

export function isInboxFull({ status }: Situation): boolean {
  return (status.inbox?.length ?? 0) >= MAX_WAITING;
}

/** Whether the job owes the day without having run it, and has no run of it waiting. */
function isWantedAgain(situation: Situation, outcome: HandedOutcome): boolean {
  const owed = owedFor(situation, outcome);
  const isWaiting = situation.status.inbox?.some((each) => firstOf(each) === firstOf(outcome));
  return owed !== undefined && !isFailure(owed) && !isWaiting;
}

/** What the job owes for the outcome's occurrence. Since an edit of the chain, it may await that day at another time. */
function owedFor(situation: Situation, outcome: HandedOutcome): OwedEntry | undefined {
  const job = draftedJob(situation);
  const listed = listedAsOwed(job);
  const [exact] = partsIn(job, listed, periodOf(outcome));
  const first = situation.facts.upstream?.first;
  const cadence = first && cursorCadence(first);
  if (exact || !cadence || isManualTime(outcome.scheduledAt)) return exact;
  const [moved] = listed.flatMap(
    (entry) => (entry.awaits && partOfOtherSchedule(job, entry, outcome.date, cadence)) || [],
  );
  return moved && isOnlyOneOfItsDay(outcome, cadence) ? moved : undefined;
}

function isExcluded({ settings }: Situation, { date }: HandedOutcome): boolean {
  if (settings.problem?.reason === "InvalidSchedule") return false;
  return excludedUntil(parseExclusions(settings.bounds.except), Date.parse(date)) !== undefined;
}

function isOutOfBounds({ settings }: Situation, { scheduledAt, through = scheduledAt }: HandedOutcome): boolean {
  const { timing, bounds } = settings;
  const startAt = optionalTime(timing.startAt) ?? -Infinity;
  const endAt = optionalTime(bounds.endAt) ?? Infinity;
  return Date.parse(through) < startAt || Date.parse(scheduledAt) > endAt;
}

/** Drops the outcomes in the inbox that the present spec excludes, suspends or supersedes. */
export function trimInbox(draft: Draft): void {
  const { status, settings } = draft;
  if (!status.inbox || settings.problem?.reason === "InvalidSchedule") return;
  dropFromInbox(draft, "Excluded", (outcome) => isExcluded(draft, outcome) || isOutOfBounds(draft, outcome));
  if (settings.catchUp === "All") return;
  if (settings.suspend) return dropFromInbox(draft, "Suspended", isScheduled);
  const superseded = status.inbox?.filter(isScheduled).slice(0, -1) ?? [];
  remove(draft, superseded);
  recordNotFollowed(draft, superseded, "Superseded");
}

/** Drops the outcomes whose runs are too late to start, counting from the end of the upstream run. */
export function dropLateOutcomes(draft: Draft): void {
  if (!draft.status.inbox || draft.status.cursor?.paused) return;
  for (const reason of ["StartingDeadline", "TooLate"] as const)
    dropFromInbox(draft, reason, (each) => isScheduled(each) && lateness(draft, Date.parse(each.endedAt)) === reason);
}

export function dropFromInbox(draft: Draft, reason: NotRunReason, isDropped: (each: HandedOutcome) => boolean): void {
  const dropped = draft.status.inbox?.filter(isDropped) ?? [];
  remove(draft, dropped);
  for (const outcome of dropped) recordNotFollowed(draft, [outcome], reason);
}

/** The oldest outcome in the inbox of a scheduled run, or of a requested one. */
export function nextInInbox({ status }: Situation, kind: "scheduled" | "requested"): HandedOutcome | undefined {
  return status.cursor?.paused ? undefined : status.inbox?.find((each) => isScheduled(each) === (kind === "scheduled"));
}

/** Takes an outcome out of the inbox, as the run that follows it. */
export function takeRunAfter(draft: Draft, outcome: HandedOutcome): Omit<Run, "status"> {
  const { runId, trigger, scheduledAt, date, timezone } = outcome;
  const [time, endedAt] = [Date.parse(scheduledAt), Date.parse(outcome.endedAt)];
  const isLate = outcome.catchUp === true || readyAt(draft, endedAt) - endedAt > LATE_AFTER_MS;
  remove(draft, [outcome]);
  return {
    id: isScheduled(outcome) ? occurrenceId(draft.job, time) : requestedRunId(draft, time, trigger),
    trigger,
    scheduledAt,
    date,
    timezone,
    ...requesterOf(outcome),
    follows: runId,
    catchUp: isScheduled(outcome) && isLate,
  };
}

function remove({ status }: Draft, outcomes: HandedOutcome[]): void {
  if (outcomes.length === 0) return;
  const rest = status.inbox?.filter((each) => !outcomes.includes(each));
  status.inbox = rest?.length ? rest : undefined;
}

/** Takes out an outcome whose day a job in `needs` lacks. Its run is owed, and starts when that job has done the day. */
export function blockOutcome(draft: Draft, outcome: HandedOutcome, lack: Lack): void {
  remove(draft, [outcome]);
  const blocked = { ...outcome, cause: detailsOfLack(lack).error, atFault: lack.atFault };
  recordSkip(draft, [blocked], "Upstream");
  const job = draftedJob(draft);
  const [owed] = partsIn(job, listedAsOwed(job), periodOf(outcome));
  if (!owed || !isFailure(owed)) relist(draft, [blockedBy(entryOf(draft, outcome, "Blocked"), lack)]);
}
