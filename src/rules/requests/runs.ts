// Turns a waiting request into runs, one at a time.
import { occurrenceId } from "../../api/failures.js";
import { requesterOf } from "../../api/request.js";
import { openRequests, openRun, type Run, type TakenRequest, type Trigger } from "../../api/scheduled-job.js";
import { storedCadence } from "../../api/timing.js";
import { nextIncluded } from "../../schedule/exclusions.js";
import { formatInstant } from "../../schedule/instant.js";
import type { Draft, Situation } from "../draft.js";
import { nextToReplay } from "../repairs.js";
import { exclusionsOf } from "../timetable.js";

export function updateRequest({ status }: Draft, request: TakenRequest, update: Partial<TakenRequest>): void {
  status.requests = status.requests?.map((each) => (each.id === request.id ? { ...each, ...update } : each));
}

/** Makes the request's next run, and moves the request on past it. */
export function takeRunOf(draft: Draft, request: TakenRequest): Omit<Run, "status"> {
  const { scheduledAt, following, ...given } = request.through
    ? nextFailure(draft, request)
    : nextInTurn(draft, request);
  const trigger: Trigger = request.action === "Replay" || request.action === "Backfill" ? request.action : "Manual";
  const id = requestedRunId(draft, scheduledAt, trigger);
  updateRequest(draft, request, {
    status: "Running",
    runId: id,
    next: following === Infinity ? undefined : formatInstant(following),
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
    catchUp: false,
  };
}

/** The id includes the number of the run's first claim, since one occurrence can be requested any number of times. */
export function requestedRunId({ job, status }: Situation, scheduledAt: number, trigger: Trigger): string {
  return `${occurrenceId(job, scheduledAt)}-${trigger.toLowerCase()}-${(status.claims ?? 0) + 1}`;
}

/** A request's next run. `following` is the request's position after that run, or Infinity if it is the last. */
type Next = Pick<Run, "retryOf" | "args" | "checkpoint"> & { scheduledAt: number; following: number };

function nextInTurn({ job }: Situation, request: TakenRequest): Next {
  const { retryOf, args, checkpoint } = request;
  const scheduledAt = Date.parse(request.next ?? request.takenAt);
  const cadence = storedCadence(job, request, formatInstant(scheduledAt));
  const following = cadence ? nextIncluded(cadence, exclusionsOf(request, cadence), scheduledAt) : Infinity;
  return { scheduledAt, following, retryOf, args, checkpoint };
}

/**
 * The failure is looked up only when its run starts, so that one that was repaired or dismissed meanwhile is left out.
 */
function nextFailure(situation: Situation, request: TakenRequest): Next {
  const { failure, time } = nextToReplay(situation, request)!;
  const retryOf = failure.through ? occurrenceId(situation.job, time) : failure.runId;
  return {
    scheduledAt: time,
    following: time + 1,
    retryOf,
    args: failure.args,
    checkpoint: request.resume ? failure.checkpoint : undefined,
  };
}

/** Ends each request to replay all failures, once it has none left to replay. */
export function closeReplays(draft: Draft): void {
  for (const request of draft.status.requests ? openRequests(draft.status) : []) {
    const isGoing = request.runId !== undefined && request.runId === openRun(draft.status)?.id;
    if (!request.through || isGoing || nextToReplay(draft, request)) continue;
    const total = (request.succeeded ?? 0) + (request.failed ?? 0);
    updateRequest(draft, request, {
      status: "Done",
      total,
      next: undefined,
      finishedAt: formatInstant(draft.facts.now),
    });
  }
}
