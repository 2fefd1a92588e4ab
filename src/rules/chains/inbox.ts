// The follower's side of `after`: it takes each upstream outcome once, and keeps the successes until their runs start.
import { occurrenceId } from "../../api/failures.js";
import { requesterOf } from "../../api/request.js";
import { runsOf, type HandedOutcome, type Run, type UpstreamPosition } from "../../api/scheduled-job.js";
import { LATE_AFTER_MS } from "../../api/settings.js";
import { excludedUntil, parseExclusions } from "../../schedule/exclusions.js";
import { optionalTime } from "../../schedule/instant.js";
import type { Draft, Situation } from "../draft.js";
import { followerBlockingFeed } from "./feed.js";
import { recordRange, type NotRunReason } from "../history.js";
import { requestedRunId } from "../requests/runs.js";
import { lateness, readyAt } from "../schedule.js";

const MAX_WAITING = 100;

const isScheduled = ({ trigger }: Pick<Run, "trigger">): boolean => trigger === "Schedule";

/** The write that takes an outcome also notes its number, so no outcome is taken twice. */
export function takeOutcomes(draft: Draft): void {
  const { status, settings, facts } = draft;
  if (settings.after !== status.upstream?.name) status.upstream = facts.joinsAt;
  const position = positionIn(draft);
  if (!position) return;
  let { taken } = position;
  for (const outcome of facts.upstream?.feed?.outcomes ?? []) {
    if (outcome.number <= taken) continue;
    if (followerBlockingFeed(draft) || !take(draft, outcome)) break;
    taken = outcome.number;
  }
  status.upstream = { ...position, taken };
}

/**
 * The job's position in the upstream feed. Undefined while this replica sees an older feed than the one in that
 * position.
 */
function positionIn({ status, facts }: Situation): UpstreamPosition | undefined {
  const position = facts.upstream && status.upstream;
  const version = facts.upstream?.feed?.version;
  if (!position || version === position.feed) return position;
  return BigInt(version ?? 0) > BigInt(position.feed ?? 0) ? { ...position, feed: version, taken: 0 } : undefined;
}

/** Puts the outcome in the inbox, or records why no run follows it. Returns false if the inbox is full. */
function take(draft: Draft, outcome: HandedOutcome): boolean {
  const { status } = draft;
  const { inbox = [] } = status;
  if (isOutOfBounds(draft, outcome)) return true;
  if (status.cursor?.paused === "Suspended") recordNotFollowed(draft, [outcome], "Suspended");
  else if (outcome.cause !== undefined) recordNotFollowed(draft, [outcome], "Upstream");
  else if (isOnRecord(draft, outcome)) recordNotFollowed(draft, [outcome], "AlreadyRan");
  else if (inbox.length >= MAX_WAITING) return false;
  else status.inbox = [...inbox, outcome];
  return true;
}

function isOutOfBounds({ settings }: Situation, { scheduledAt, through = scheduledAt }: HandedOutcome): boolean {
  const { timing, bounds } = settings;
  const startAt = optionalTime(timing.startAt) ?? -Infinity;
  const endAt = optionalTime(bounds.endAt) ?? Infinity;
  return Date.parse(through) < startAt || Date.parse(scheduledAt) > endAt;
}

/** After an edit of `after`, or from a job that was created again, the same occurrence can come a second time. */
function isOnRecord({ status }: Situation, outcome: HandedOutcome): boolean {
  const isSame = (each: Run | HandedOutcome): boolean =>
    isScheduled(each) && !each.through && each.scheduledAt === outcome.scheduledAt;
  return isScheduled(outcome) && [...runsOf(status), ...(status.inbox ?? [])].some(isSame);
}

/** Drops the outcomes in the inbox that the present spec excludes, suspends or supersedes. */
export function trimInbox(draft: Draft): void {
  const { status, settings } = draft;
  if (!status.inbox || settings.problem?.reason === "InvalidSchedule") return;
  const exclusions = parseExclusions(settings.bounds.except);
  dropFromInbox(draft, "Excluded", ({ date }) => excludedUntil(exclusions, Date.parse(date)) !== undefined);
  dropFromInbox(draft, "Excluded", (outcome) => isOutOfBounds(draft, outcome));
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

/** Records, as one range, that no run follows these outcomes. */
function recordNotFollowed(draft: Draft, outcomes: HandedOutcome[], reason: NotRunReason): void {
  const [first, last] = [outcomes[0], outcomes.at(-1)];
  if (!first || !last) return;
  const span = {
    first: Date.parse(first.scheduledAt),
    last: Date.parse(last.through ?? last.scheduledAt),
    count: outcomes.reduce((sum, { count = 1 }) => sum + count, 0),
  };
  const { trigger, number, runId, date, timezone } = first;
  const [newest] = runsOf(draft.status);
  // Each skip for an upstream failure keeps its own entry, so that a repair can mark it.
  const isAlike = reason !== "Upstream" && isScheduled(first) && newest?.trigger === "Schedule";
  const isBetween = ({ scheduledAt }: HandedOutcome): boolean =>
    newest !== undefined &&
    Date.parse(newest.scheduledAt) < Date.parse(scheduledAt) &&
    Date.parse(scheduledAt) < span.first;
  const joins = isAlike && !draft.status.inbox?.some(isBetween);
  recordRange(draft, span, reason, joins ? newest.through : undefined, {
    ...(!isScheduled(first) && {
      id: `${occurrenceId(draft.job, span.first)}-${trigger.toLowerCase()}-after-${number}`,
    }),
    ...(reason === "Upstream" && { error: first.cause }),
    trigger,
    ...requesterOf(first),
    date,
    timezone,
    follows: runId,
  });
}
