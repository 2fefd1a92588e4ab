// Answers the requests that cancel runs, waiting requests or the backlog.
import type { RequestOf } from "../../api/request.js";
import { openRequests, openRun, type TakenRequest } from "../../api/scheduled-job.js";
import { formatInstant } from "../../schedule/instant.js";
import { cancelOpenRun } from "../attempt.js";
import type { Draft } from "../draft.js";
import { dropFromInbox } from "../chains/inbox.js";
import { dropBacklog, dropDue } from "../schedule.js";
import { refuse, type Answer } from "./answers.js";
import { updateRequest } from "./runs.js";

/** Stops the run under way and drops every waiting request, the rest of a backfill included. */
export function cancel(draft: Draft, { action, force }: { action: string; force?: boolean }): Answer {
  const dropped = [dropOwnRequests(draft), dropFollowingRuns(draft)];
  const run = openRun(draft.status);
  const sentences = [
    run ? stopRun(draft, force) : "No run was under way.",
    ...dropped,
    action === "CancelBacklog" && `Occurrences dropped: ${cancelBacklog(draft)}.`,
  ];
  return { status: "Done", runId: run?.id, force: force || undefined, message: sentences.filter(Boolean).join(" ") };
}

/** Like `cancel`, but a scheduled run goes on. With `following`, it cancels only the runs that came from upstream. */
export function cancelRequests(draft: Draft, { following, force }: RequestOf<"CancelRequests">): Answer {
  const dropped = [!following && dropOwnRequests(draft), dropFollowingRuns(draft)];
  const open = openRun(draft.status);
  const run = open?.trigger !== "Schedule" && (!following || open?.follows) ? open : undefined;
  const sentences = [run ? stopRun(draft, force) : "No requested run was under way.", ...dropped];
  return { status: "Done", runId: run?.id, force: force || undefined, message: sentences.filter(Boolean).join(" ") };
}

/** Gives a sentence for the answer, if there were any. */
function dropOwnRequests(draft: Draft): string | undefined {
  const requests = openRequests(draft.status);
  for (const request of requests) dropRequest(draft, request);
  return requests.length > 0 ? `Requests cancelled: ${requests.length}.` : undefined;
}

/** Drops the runs that wait to follow an upstream job's requested runs. Gives a sentence, if there were any. */
function dropFollowingRuns(draft: Draft): string | undefined {
  const following = draft.status.inbox?.filter(({ trigger }) => trigger !== "Schedule") ?? [];
  dropFromInbox(draft, "Cancelled", (each) => following.includes(each));
  return following.length > 0 ? `Runs dropped that were to follow requested ones: ${following.length}.` : undefined;
}

/**
 * Cancels one request with its open run, or one run. Cancelling a run of a backfill lets the rest of the backfill go
 * on.
 */
export function cancelOne(draft: Draft, { id, force }: { id: string; force?: boolean }): Answer {
  const request = openRequests(draft.status).find((each) => each.id === id);
  const run = openRun(draft.status);
  if (request) dropRequest(draft, request);
  if (run && (run.id === id || run.id === request?.runId))
    return { status: "Done", runId: run.id, message: stopRun(draft, force) };
  return request
    ? { status: "Done", message: "The request was cancelled." }
    : refuse(`${id} has already ended, so nothing was cancelled.`);
}

/** Drops every occurrence that is due, and returns how many there were. */
function cancelBacklog(draft: Draft): number {
  const recorded = draft.changes.length;
  dropFromInbox(draft, "Cancelled", () => true);
  dropBacklog(draft, Infinity, "Cancelled");
  dropDue(draft, draft.facts.now, "Cancelled");
  return draft.changes.slice(recorded).reduce((sum, { count = 0 }) => sum + count, 0);
}

function dropRequest(draft: Draft, request: TakenRequest): void {
  const finishedAt = formatInstant(draft.facts.now);
  updateRequest(draft, request, {
    status: "Cancelled",
    next: undefined,
    args: undefined,
    checkpoint: undefined,
    finishedAt,
  });
}

function stopRun(draft: Draft, force: boolean | undefined): string {
  return cancelOpenRun(draft, "Cancelled", force) ? "The run was cancelled." : "The run was told to stop.";
}
