// What an answer to a request is, and the answers to a trigger and a retry. A request is refused, done at once, or left
// waiting for its runs.
import { statusLine } from "../../lib/error-text.js";
import { MAX_REQUEST_ARGS_BYTES, requesterOf, type Request, type Requester } from "../../api/request.js";
import { openRequests, openRun, runsOf, type TakenRequest } from "../../api/scheduled-job.js";
import { formatInstant } from "../../schedule/instant.js";
import type { Draft, Situation } from "../draft.js";
import { decodeResult } from "../jobs/termination-message.js";

const MAX_NAME_LENGTH = 300;

export type Answer = Omit<TakenRequest, "id" | "action" | "takenAt">;

export function refuse(message: string): Answer {
  return { status: "Refused", message: statusLine(message) };
}

export function shortRequester({ requestedBy, onBehalfOf }: Requester): Requester {
  return requesterOf({
    requestedBy: requestedBy?.slice(0, MAX_NAME_LENGTH),
    onBehalfOf: onBehalfOf?.slice(0, MAX_NAME_LENGTH),
  });
}

/** Answers a trigger, or the replay of a run that only the archive has. Both may bring args of their own. */
export function runWithArgs(draft: Situation, request: Request): Answer {
  const args = "args" in request ? (request.args ?? undefined) : undefined;
  const bytes = Buffer.byteLength(JSON.stringify(args ?? {}));
  if (bytes > MAX_REQUEST_ARGS_BYTES) {
    return refuse(
      `These args are ${bytes} bytes, over the limit of 2 KiB for a request. Store the data elsewhere and pass its name.`,
    );
  }
  if (request.action !== "ReplayArchived")
    return { status: "Waiting", total: 1, next: formatInstant(manualTime(draft)), args };
  const scheduledAt = Date.parse(request.scheduledAt);
  if (Number.isNaN(scheduledAt) || scheduledAt < 0 || scheduledAt > draft.facts.now)
    return refuse(`${request.scheduledAt} is not a past time.`);
  // The admission policy for operators spots a request with values of its own by its args, so a checkpoint needs args
  // too.
  const checkpoint =
    args && request.checkpoint && decodeResult(`{"checkpoint":[${request.checkpoint}]}`).notes?.checkpoint;
  if (request.checkpoint && !checkpoint) return refuse("A checkpoint must be up to 1 KiB of JSON, and come with args.");
  return {
    status: "Waiting",
    total: 1,
    next: formatInstant(scheduledAt),
    retryOf: request.runId.slice(0, MAX_NAME_LENGTH),
    checkpoint,
    args,
  };
}

/**
 * The `scheduledAt` of a manual run. It is part of the idempotency key, so it must differ from every occurrence (which
 * are whole seconds) and from every other manual run.
 */
function manualTime({ status, facts }: Situation): number {
  const taken = [
    ...[...runsOf(status), ...(status.inbox ?? [])].map((run) => run.scheduledAt),
    ...openRequests(status).map(({ next }) => next),
  ];
  let time = facts.now;
  while (time % 1000 === 0 || taken.includes(formatInstant(time))) time++;
  return time;
}

export function retryNow({ status, facts }: Draft, runId: string | undefined): Answer {
  const run = openRun(status);
  if (runId !== undefined && runId !== run?.id) return refuse(`Run ${runId} has already ended.`);
  if (!run) return refuse("No run is waiting to go again. To repeat one that has ended, use replay.");
  if (status.attempt) return refuse(`Run ${run.id} is already ${run.status}.`);
  const now = formatInstant(facts.now);
  status.lastRun = { ...run, nextAttemptAt: now };
  if (status.busy)
    status.busy = { ...status.busy, until: formatInstant(Math.min(Date.parse(status.busy.until), facts.now)) };
  return { status: "Done", runId: run.id, message: "The run goes again now." };
}
