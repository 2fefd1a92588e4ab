// What a follower records and owes for an upstream outcome that no run follows.
import { createHash } from "node:crypto";
import { dayAt, dayOf, isManualTime, occurrenceId, type Day } from "../../api/occurrence.js";
import {
  cadenceOfRange,
  countOf,
  entryOfPeriod,
  firstOf,
  lastOf,
  partsIn,
  partsOutside,
  periodOf,
  type OwedEntry,
} from "../../api/owed-entry.js";
import { requesterOf } from "../../api/request.js";
import {
  isDone,
  runsOf,
  type HandedOutcome,
  type OwedReason,
  type Run,
  type ScheduledJob,
} from "../../api/scheduled-job.js";
import { cursorCadence, exclusionsOf } from "../../api/timetable.js";
import type { Cadence } from "../../schedule/cadence.js";
import { excludedUntil, periodOfDate } from "../../schedule/exclusions.js";
import { dateInZone, optionalTime } from "../../schedule/instant.js";
import { isZone } from "../../schedule/zone.js";
import { draftedJob, type Draft, type Situation } from "../draft.js";
import { OWED_AS, recordRange, type NotRunReason } from "../history.js";
import { blockedBy, oweUnlisted } from "../owed.js";

export function isScheduled({ trigger }: Pick<Run, "trigger">): boolean {
  return trigger === "Schedule";
}

/** After an edit of `after`, or from a job that was created again, the same occurrence can come a second time. */
export function isOnRecord({ status }: Situation, outcome: HandedOutcome): boolean {
  const isSame = (each: Run | HandedOutcome): boolean =>
    isScheduled(each) && !each.through && each.scheduledAt === outcome.scheduledAt;
  return isScheduled(outcome) && [...runsOf(status), ...(status.inbox ?? [])].some(isSame);
}

/** Whether the job had this occurrence, or its date, before `after` was edited. */
export function hadBeforeEdit(situation: Situation, outcome: HandedOutcome): boolean {
  const { former } = situation.status.chainCursor ?? {};
  if (!former || !isScheduled(outcome) || former.date < lastDayOf(outcome).date) return false;
  return lastOf(outcome) <= Date.parse(former.through) || hadDayAtAnotherTime(situation, outcome);
}

/** Whether the outcome is the only occurrence of a date that the job has had under a former schedule. */
export function hadDayAtAnotherTime(situation: Situation, outcome: HandedOutcome): boolean {
  const first = situation.facts.upstream?.first;
  const cadence = first && cursorCadence(first);
  if (!cadence || (outcome.count ?? 1) > 1) return false;
  const had = exclusionsOf({ except: datesOfFormerSchedule(situation, first), timezone: outcome.timezone }, cadence);
  return isOnlyOneOfItsDay(outcome, cadence) && excludedUntil(had, firstOf(outcome)) !== undefined;
}

export function isOnlyOneOfItsDay({ date, timezone }: Day, cadence: Cadence): boolean {
  const { from, to } = periodOfDate(date, timezone, cadence);
  return cadence.span(from - 1, to)?.count === 1;
}

/** The dates on which the job has had scheduled occurrences at other times than this chain's, as `except` writes them. */
export function datesOfFormerSchedule(situation: Situation, first: ScheduledJob): string[] {
  const job = draftedJob(situation);
  const { inbox = [], backlog = [] } = job.status;
  const cadence = cursorCadence(first);
  const isOfThisChain = (time: number, { date }: Day): boolean =>
    cadence?.next(time - 1) === time && dayAt(first, time).date === date;
  const datesOf = (each: Run | HandedOutcome, isOwn: boolean): string[] => {
    const day = dayOf(job, each);
    return isOwn || !isOfThisChain(firstOf(each), day) ? [`${day.date}..${lastDayOf({ ...each, ...day }).date}`] : [];
  };
  const runs = runsOf(job.status).filter(isScheduled);
  return [
    ...runs.flatMap((run) => datesOf(run, !run.follows && run.reason !== "ChainBroken")),
    ...inbox.filter(isScheduled).flatMap((outcome) => datesOf(outcome, false)),
    ...backlog.map((each) => [each.next, each.last].map((time) => dayAt(job, Date.parse(time), each).date).join("..")),
  ];
}

/** The day of an outcome, or of the last occurrence of a range. */
export function lastDayOf({ through, count = 1, date, timezone }: Pick<Run, "through" | "count"> & Day): Day {
  return { date: count > 1 && isZone(timezone) ? dateInZone(Date.parse(through!), timezone) : date, timezone };
}

/** Records, as one range, that no run follows these outcomes, and lists those that are then owed. */
export function recordNotFollowed(draft: Draft, outcomes: HandedOutcome[], reason: NotRunReason): void {
  recordSkip(draft, outcomes, reason);
  if (draft.settings.catchUp !== "All") return;
  for (const outcome of outcomes.filter(({ scheduledAt }) => !isManualTime(scheduledAt))) {
    if (reason === "Upstream") oweAsBlocked(draft, outcome);
    else oweIfWanted(draft, outcome, reason);
  }
}

export function recordSkip(draft: Draft, outcomes: HandedOutcome[], reason: NotRunReason): void {
  const [first, last] = [outcomes[0], outcomes.at(-1)];
  if (!first || !last) return;
  const span = { first: firstOf(first), last: lastOf(last), count: countOf(outcomes) };
  const { trigger, runId, date, timezone } = first;
  const [newest] = runsOf(draft.status);
  // Each skip for an upstream failure keeps its own entry, so that a repair can mark it.
  const isAlike = reason !== "Upstream" && isScheduled(first) && newest?.trigger === "Schedule";
  const isBetween = (each: HandedOutcome): boolean =>
    newest !== undefined && firstOf(newest) < firstOf(each) && firstOf(each) < span.first;
  const joins = isAlike && !draft.status.inbox?.some(isBetween);
  recordRange(draft, span, reason, joins ? newest.through : undefined, {
    id: idOfSkip(draft, first),
    ...(reason === "Upstream" && { error: first.cause, atFault: first.atFault }),
    trigger,
    ...requesterOf(first),
    date,
    timezone,
    follows: runId,
  });
}

/** The first record of a scheduled occurrence has the occurrence's id. Any other has a suffix, from the upstream run. */
function idOfSkip(situation: Situation, outcome: HandedOutcome): string {
  const { job, status } = situation;
  const id = occurrenceId(job, firstOf(outcome));
  const isRepeated = firstOf(outcome) <= (optionalTime(status.chainCursor?.former?.through) ?? -Infinity);
  const isTaken = isRepeated || isOnRecord(situation, outcome) || runsOf(status).some((run) => run.id === id);
  if (isScheduled(outcome) && !isTaken) return id;
  const hash = createHash("sha256").update(`${outcome.runId} ${outcome.endedAt}`).digest("hex").slice(0, 8);
  return `${id}-${outcome.trigger.toLowerCase()}-after-${hash}`;
}

function oweIfWanted(draft: Draft, outcome: HandedOutcome, why: NotRunReason): void {
  // After its replay the upstream job no longer owes the day, so this job has to.
  const reason = why === "Cancelled" && outcome.trigger === "Replay" ? "Cancelled" : OWED_AS[why];
  if (reason) oweUnlisted(draft, entryOf(draft, outcome, reason));
}

/** Lists the scheduled occurrences that the upstream job should have done, as far as this job wants them. */
function oweAsBlocked(draft: Draft, outcome: HandedOutcome): void {
  const { status } = draft;
  const { atFault, timing, count = 1 } = outcome;
  if (!atFault || !isScheduled(outcome)) return;
  const job = draftedJob(draft);
  const range = timing && entryOfPeriod(job, periodOf(outcome), timing, "Blocked");
  const entries = [range ?? entryOf(draft, outcome, "Blocked")];
  // Where no timing fits a range, only its first occurrence is known.
  if (!range && count > 1) status.olderOwed = (status.olderOwed ?? 0) + count - 1;
  const lack = { awaits: status.upstream!.name, atFault };
  for (const entry of wantedParts(draft, entries)) oweUnlisted(draft, blockedBy(entry, lack));
}

/** The parts of these entries that the follower's own bounds allow, and that it has not run or got waiting. */
export function wantedParts(situation: Situation, entries: OwedEntry[]): OwedEntry[] {
  const { status, settings } = situation;
  const job = draftedJob(situation);
  const { timing, bounds, problem } = settings;
  const { former } = status.chainCursor ?? {};
  const period = { from: optionalTime(timing.startAt) ?? -Infinity, to: optionalTime(bounds.endAt) ?? Infinity };
  const except = problem?.reason === "InvalidSchedule" ? [] : bounds.except;
  const runs = runsOf(status).filter((run) => !run.through && (isScheduled(run) || isDone(run)));
  const had = [...runs, ...(status.inbox ?? []).filter(isScheduled)].map(periodOf);
  return partsIn(job, entries, period).flatMap((entry) => {
    const [{ timezone }, cadence] = [entry, cadenceOfRange(job, entry)];
    const formerEnd = former
      ? Math.min(Date.parse(former.through), periodOfDate(former.date, timezone, cadence).to)
      : -Infinity;
    const unwanted = [...exclusionsOf({ except, timezone }, cadence), ...had, { from: -Infinity, to: formerEnd }];
    return unwanted.reduce((left, each) => partsOutside(job, left, each), [entry]);
  });
}

export function entryOf(
  { job }: Situation,
  { scheduledAt, date, timezone }: HandedOutcome,
  reason: OwedReason,
): OwedEntry {
  return { runId: occurrenceId(job, Date.parse(scheduledAt)), scheduledAt, reason, date, timezone };
}
