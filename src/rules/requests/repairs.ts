// Answers the requests that deal with what a job owes: a replay, a catch-up and a dismissal.
import { statusLine } from "../../lib/error-text.js";
import { latestSuspendedOccurrence } from "../../api/latest-suspension.js";
import { countOf, firstOf, lastOf, partsIn, periodOf, partsSeenIn } from "../../api/owed-entry.js";
import { countUnlisted, findOwed, isFailure, listedAsOwed, owedForRun } from "../../api/owed.js";
import { isBeingReplayed, isInScope, notBeingReplayed } from "../../api/replays.js";
import { decodePeriods, describeRequester, type RequestOf } from "../../api/request.js";
import { hasEnded, runsOf, type Run, type TakenRequest } from "../../api/scheduled-job.js";
import type { TimeRange } from "../../schedule/cadence.js";
import { formatInstant, parseInstant } from "../../schedule/instant.js";
import { draftedJob, type Draft, type Situation } from "../draft.js";
import { awaiting } from "../chains/blocked.js";
import { countLeftOut, describeLeftOut, leftOutOfOwed } from "../chains/left-out.js";
import { dismiss, relist } from "../owed.js";
import { refuse, shortRequester, type Answer } from "./answers.js";

const ALL_TIME: TimeRange = { from: -Infinity, to: Infinity };

export function replay(situation: Situation, { runId, resume }: RequestOf<"Replay">): Answer {
  const job = draftedJob(situation);
  const owed = findOwed(job, runId);
  if (owed && isBeingReplayed(job, firstOf(owed))) return refuse(`${runId} is being replayed already.`);
  const answerFor = ({ scheduledAt, args, checkpoint }: Pick<Run, "scheduledAt" | "args" | "checkpoint">): Answer => ({
    status: "Waiting",
    total: 1,
    next: scheduledAt,
    retryOf: runId,
    args,
    // A later replay that also failed may have left a newer checkpoint.
    checkpoint: resume ? (owed?.checkpoint ?? checkpoint) : undefined,
  });
  const run = runsOf(job.status).find(({ id }) => id === runId);
  if (!run && owed) return answerFor(owed);
  if (!run) return refuse(`There is no run ${runId} in the history. For an older occurrence, use backfill.`);
  if (!hasEnded(run)) return refuse(`Run ${runId} is still ${run.status}. Wait for it to end, or cancel it.`);
  if ((run.count ?? 1) > 1) {
    const command = partsIn(job, listedAsOwed(job), periodOf(run)).length > 0 ? "catch-up" : "backfill";
    return refuse(
      `${runId} stands for ${run.count} occurrences. Use ${command} --from ${run.scheduledAt} --to ${run.through}.`,
    );
  }
  return answerFor(run);
}

export function replayFailed(draft: Draft, { resume, ignoresAbove }: RequestOf<"ReplayFailed">): Answer {
  const series = seriesFor(draft, { ignoresAbove }, ALL_TIME);
  return series ? { ...series, resume } : nothingToRun("No failure is left that is not being replayed.");
}

export function catchUp(draft: Draft, { from, to, ignoresAbove }: RequestOf<"CatchUp">): Answer {
  const period = { from: from ? parseInstant(from) : -Infinity, to: to ? parseInstant(to) : Infinity };
  return (
    seriesFor(draft, { scope: "Owed", ignoresAbove }, period) ?? nothingToRun("Nothing is owed that is not being run.")
  );
}

export function catchUpSuspension(draft: Draft): Answer {
  const { settings, facts } = draft;
  const job = draftedJob(draft);
  const series = seriesFor(draft, { scope: "Suspension" }, ALL_TIME);
  if (series) return series;
  const time = settings.catchUp === "Latest" ? latestSuspendedOccurrence(job, facts.now) : undefined;
  return time === undefined || isBeingReplayed(job, time)
    ? nothingToRun("Nothing is left of the suspension that is not being run.")
    : { status: "Waiting", total: 1, next: formatInstant(time), scope: "Suspension" };
}

/** A series over what is owed in that scope and period. Undefined if earlier requests will run all of it. */
function seriesFor(
  draft: Draft,
  { scope, ignoresAbove }: Pick<TakenRequest, "scope" | "ignoresAbove">,
  period: TimeRange,
): Answer | undefined {
  const job = draftedJob(draft);
  const wanted = listedAsOwed(job).filter((entry) => isInScope(entry, scope));
  const unattended = notBeingReplayed(job, partsIn(job, wanted, period));
  if (!unattended[0]) return undefined;

  const leftOut = ignoresAbove ? [] : leftOutOfOwed(job, draft.facts.above, unattended);
  // These days are wanted now, so each runs by itself as soon as the job above has done it.
  const newlyBlocked = leftOut.filter(({ entry }) => !isFailure(entry) && !entry.awaits);
  relist(
    draft,
    newlyBlocked.map(({ entry, lack }) => awaiting(entry, lack)),
  );
  const message = describeLeftOut(job, leftOut);
  return {
    status: "Waiting",
    total: countOf(unattended) - countLeftOut(leftOut),
    leftOut: countLeftOut(leftOut) || undefined,
    message: message && statusLine(message),
    next: formatInstant(firstOf(unattended[0])),
    through: formatInstant(Math.max(...unattended.map(lastOf))),
    scope,
  };
}

function nothingToRun(message: string): Answer {
  return { status: "Done", total: 0, message };
}

export function dismissOwed(draft: Draft, request: RequestOf<"Dismiss">): Answer {
  const { runId, periods } = request;
  const chosenPeriods = periods === undefined ? undefined : decodePeriods(periods);
  const job = draftedJob(draft);

  let parts = listedAsOwed(job);
  if (runId !== undefined) parts = owedForRun(job, runId);
  else if (chosenPeriods) parts = partsSeenIn(job, parts, chosenPeriods);
  if (runId !== undefined && parts.length === 0) return refuse(`${runId} is not owed.`);

  const isAll = runId === undefined && periods === undefined;
  const unlisted = Math.min(countUnlisted(job), isAll ? Infinity : Math.max(0, Math.floor(request.unlisted ?? 0)));
  const what = parts.every(isFailure) && !job.status.olderOwed ? "Failures" : "Owed runs";
  dismiss(draft, parts, { unlisted, by: describeRequester(shortRequester(request)) ?? "unknown" });
  return { status: "Done", runId, message: `${what} dismissed: ${countOf(parts) + unlisted}.` };
}
