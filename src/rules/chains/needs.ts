// The gate of `spec.needs`. A run that is due waits while a job that it needs has the day still to come. If that job
// lacks the day for any other reason, the run is listed as Blocked, and later ones go on.
import type { Dated, Lack, Proof, Verdict } from "../../api/jobs-above.js";
import { isManualTime } from "../../api/occurrence.js";
import { firstOf } from "../../api/owed-entry.js";
import type { HandedOutcome } from "../../api/scheduled-job.js";
import { formatInstant, optionalTime } from "../../schedule/instant.js";
import type { Draft, Situation } from "../draft.js";
import { blockOccurrences, dayOfOccurrence, dueOccurrence } from "../schedule.js";
import { followerBlockingFeed } from "./feed.js";
import { blockOutcome, isInboxFull, nextInInbox } from "./inbox.js";

/** The run that is next among the scheduled ones, or among the requested ones, with what the jobs in `needs` say of its day. */
interface AtGate extends Verdict {
  date: string;
  dueAt: number;
  /** Undefined for an occurrence of the job's own schedule. */
  outcome?: HandedOutcome;
}

/** Lists as Blocked each next run that is not worth waiting for. Gives whether there was any. */
export function blockUnmetNeeds(draft: Draft): boolean {
  const recorded = draft.changes.length;
  while (draft.job.spec.needs?.length && !followerBlockingFeed(draft)) {
    const scheduled = scheduledAtGate(draft);
    const requested = outcomeAtGate(draft, nextInInbox(draft, "requested"), "noObjection");
    const next = scheduled?.lack && !isWorthWaiting(draft, scheduled.lack) ? scheduled : requested;
    if (!next?.lack) break;
    if (next.outcome) blockOutcome(draft, next.outcome, next.lack);
    else blockOccurrences(draft, next.until, next.lack);
  }
  return draft.changes.length > recorded;
}

/** A full inbox would hold up the upstream job, and the job that is needed may be waiting for that one. */
function isWorthWaiting(situation: Situation, { state, isStalled }: Lack): boolean {
  return state === "coming" && !isStalled && !isInboxFull(situation);
}

/** The job and the date for which the next scheduled run waits, if it does. */
export function awaitedNeed(situation: Situation): { name: string; date: string } | undefined {
  const next = situation.job.spec.needs?.length ? scheduledAtGate(situation) : undefined;
  return next?.lack && { name: next.lack.awaits, date: next.date };
}

/** Notes when a wait begins and ends, so that `startingDeadline` can leave it out. */
export function timeWaitForNeeds(draft: Draft): void {
  const { job, status, settings, facts } = draft;
  const hasDeadline = job.spec.needs?.length && settings.startingDeadlineMs < Infinity;
  if (!hasDeadline && !status.needsWait) return;
  const now = formatInstant(facts.now);
  const next = hasDeadline ? scheduledAtGate(draft) : undefined;
  // The last wait still counts for a run that was due before it ended.
  const last = next && next.dueAt <= (optionalTime(status.needsWait?.until) ?? Infinity) ? status.needsWait : undefined;
  if (next?.lack) status.needsWait = { since: last?.since ?? now };
  else status.needsWait = last && { ...last, until: last.until ?? now };
}

function scheduledAtGate(situation: Situation): AtGate | undefined {
  const outcome = nextInInbox(situation, "scheduled");
  if (outcome) return outcomeAtGate(situation, outcome, "cursor");
  const occurrence = dueOccurrence(situation);
  if (!occurrence) return undefined;
  const day = dayOfOccurrence(situation, occurrence);
  const verdict = verdictOfNeeds(situation, { time: occurrence.scheduledAt, ...day }, "cursor");
  return { ...verdict, date: day.date, dueAt: occurrence.dueSince };
}

/** A run that follows a trigger is for no occurrence, and so needs nothing. */
function outcomeAtGate(situation: Situation, outcome: HandedOutcome | undefined, proof: Proof): AtGate | undefined {
  if (!outcome || isManualTime(outcome.scheduledAt)) return undefined;
  const { date, timezone, endedAt } = outcome;
  const verdict = verdictOfNeeds(situation, { time: firstOf(outcome), date, timezone }, proof);
  return { ...verdict, date, dueAt: Date.parse(endedAt), outcome };
}

/** Only a job that is ready comes here, so all the jobs that it needs exist. */
function verdictOfNeeds({ facts }: Situation, occurrence: Dated, proof: Proof): Verdict {
  return facts.above!.verdictOn(occurrence, ({ field }) => (field === "needs" ? proof : undefined));
}
