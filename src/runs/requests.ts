import { statusLine } from "../lib/error-text.js";
import { REQUEST_ANNOTATION } from "../resource/names.js";
import {
  decodeRequest,
  MAX_BACKFILL_RUNS,
  MAX_WAITING_REQUESTS,
  requestId,
  type Request,
} from "../resource/request.js";
import {
  hasEnded,
  runsOf,
  type Run,
  type ScheduledJobStatus,
  type TakenRequest,
  type Trigger,
} from "../resource/scheduled-job.js";
import { ScheduleError } from "../time/errors.js";
import { formatInstant, parseInstant } from "../time/instant.js";
import type { Draft } from "./draft.js";
import { CANCELLED } from "./facts.js";
import { endRun } from "./history.js";
import { occurrenceId } from "./invocation.js";
import { timetable } from "./schedule.js";
import { storedCadence } from "./timetable.js";

/** Ended requests stay long enough for whoever asked to read the answer. */
const KEEP_ENDED_MS = 10 * 60_000;
const MAX_ENDED = 100;

export function openRequests(status: ScheduledJobStatus): TakenRequest[] {
  return (status.requests ?? []).filter((request) => request.status === "Waiting" || request.status === "Running");
}

export function updateRequest({ status }: Draft, request: TakenRequest, update: Partial<TakenRequest>): void {
  status.requests = status.requests?.map((each) => (each === request ? { ...each, ...update } : each));
}

/** Takes the next run out of a request. */
export function nextRunOf(
  draft: Draft,
  request: TakenRequest,
): Pick<Run, "id" | "trigger" | "scheduledAt" | "retryOf"> {
  const scheduledAt = Date.parse(request.next ?? request.takenAt);
  const trigger: Trigger = request.action === "Replay" || request.action === "Backfill" ? request.action : "Manual";
  const id = `${occurrenceId(draft.job, scheduledAt)}-${trigger.toLowerCase()}-${(draft.status.claims ?? 0) + 1}`;
  const following = storedCadence(request, scheduledAt)?.next(scheduledAt);
  updateRequest(draft, request, {
    status: "Running",
    runId: id,
    next: following === undefined ? undefined : formatInstant(following),
  });
  return { id, trigger, scheduledAt: formatInstant(scheduledAt), retryOf: request.retryOf };
}

export function countEndedRun(draft: Draft, run: Run): void {
  const request = draft.status.requests?.find(({ action, runId }) => action !== "Cancel" && runId === run.id);
  if (!request) return;
  const succeeded = (request.succeeded ?? 0) + (run.status === "Succeeded" ? 1 : 0);
  const failed = (request.failed ?? 0) + (run.status === "Succeeded" ? 0 : 1);
  const done = request.status === "Running" && succeeded + failed >= (request.total ?? 1);
  updateRequest(draft, request, {
    succeeded,
    failed,
    ...(done && { status: "Done", next: undefined, finishedAt: formatInstant(draft.facts.now) }),
  });
}

export function trimRequests({ status, facts }: Draft): void {
  const age = ({ finishedAt }: TakenRequest): number => (finishedAt ? facts.now - Date.parse(finishedAt) : 0);
  const recent = (status.requests ?? [])
    .filter((request) => request.finishedAt && age(request) < KEEP_ENDED_MS)
    .sort((a, b) => age(b) - age(a))
    .slice(-MAX_ENDED);
  const kept = status.requests?.filter((request) => !request.finishedAt || recent.includes(request));
  status.requests = kept?.length ? kept : undefined;
}

type Answer = Omit<TakenRequest, "id" | "action" | "takenAt">;

/** Moves a new request annotation into status. The same write notes it as dealt with, so it is taken exactly once. */
export function takeRequest(draft: Draft): void {
  const annotation = draft.job.metadata.annotations?.[REQUEST_ANNOTATION];
  if (!annotation) return;
  const id = requestId(annotation);
  if (id === draft.status.lastRequest) return;
  const request = decodeRequest(annotation);
  const answer = answerTo(draft, request);
  const now = formatInstant(draft.facts.now);
  const finishedAt = answer.status === "Waiting" ? undefined : now;
  draft.status.lastRequest = id;
  draft.status.requests = [
    ...(draft.status.requests ?? []),
    { id, action: request?.action ?? "Trigger", takenAt: now, finishedAt, ...answer },
  ];
}

function answerTo(draft: Draft, request: Request | undefined): Answer {
  if (!request) return refuse('The annotation starts with "{" but is not a request. To run the job, use a plain word.');
  if (request.action === "Cancel") return cancel(draft, request.force ?? false);
  if (openRequests(draft.status).length >= MAX_WAITING_REQUESTS) {
    return refuse(`${MAX_WAITING_REQUESTS} requests are already waiting. Ask again later, or cancel them.`);
  }
  if (request.action === "Replay") return replay(draft, request.runId);
  if (request.action === "Backfill") return backfill(draft, request);
  return { status: "Waiting", total: 1, next: formatInstant(manualTime(draft)) };
}

function refuse(message: string): Answer {
  return { status: "Refused", message: statusLine(message) };
}

/** `scheduledAt` makes the idempotency key, so a manual run may share it with no occurrence and no other manual run. */
function manualTime({ status, facts }: Draft): number {
  const taken = [...runsOf(status).map((run) => run.scheduledAt), ...openRequests(status).map(({ next }) => next)];
  let time = facts.now;
  while (time % 1000 === 0 || taken.includes(formatInstant(time))) time++;
  return time;
}

function replay({ status }: Draft, runId: string): Answer {
  const run = runsOf(status).find(({ id }) => id === runId);
  if (!run) return refuse(`There is no run ${runId} in the history. For an older occurrence, use backfill.`);
  if (!hasEnded(run)) return refuse(`Run ${runId} is still ${run.status}. Wait for it to end, or cancel it.`);
  if ((run.count ?? 1) > 1) {
    return refuse(
      `${runId} stands for ${run.count} occurrences. Use backfill --from ${run.scheduledAt} --to ${run.through}.`,
    );
  }
  return { status: "Waiting", total: 1, next: run.scheduledAt, retryOf: runId };
}

function backfill(draft: Draft, { from, to }: { from: string; to: string }): Answer {
  const { settings, facts } = draft;
  const table = timetable(draft);
  if (!table || settings.problem?.reason === "InvalidSchedule") return refuse("The schedule is invalid. Fix it first.");
  try {
    const span = table.cadence.span(parseInstant(from) - 1, Math.min(parseInstant(to), facts.now));
    if (!span) return refuse(`The schedule has no past occurrence from ${from} to ${to}.`);
    if (span.count > MAX_BACKFILL_RUNS) {
      return refuse(`That is ${span.count} runs, over the limit of ${MAX_BACKFILL_RUNS}. Ask for a shorter period.`);
    }
    return { status: "Waiting", total: span.count, next: formatInstant(span.first), ...settings.timing };
  } catch (error) {
    if (error instanceof ScheduleError) return refuse(error.message);
    throw error;
  }
}

/** Stops the run under way and drops every waiting request, the rest of a backfill included. */
function cancel(draft: Draft, force: boolean): Answer {
  const { status, facts } = draft;
  const dropped = openRequests(status);
  for (const request of dropped) {
    updateRequest(draft, request, { status: "Cancelled", next: undefined, finishedAt: formatInstant(facts.now) });
  }
  const andRequests = dropped.length > 0 ? ` Requests cancelled: ${dropped.length}.` : "";
  const { lastRun, attempt } = status;
  if (!lastRun || hasEnded(lastRun)) return { status: "Done", message: `No run was under way.${andRequests}` };

  // A Job that has not been recorded is never released, so there is nothing to wait for.
  if (attempt && !force && lastRun.status !== "Claimed") {
    status.attempt = { ...attempt, stopping: "Cancelled" };
    return { status: "Done", runId: lastRun.id, message: `The run was told to stop.${andRequests}` };
  }
  if (status.busy)
    status.busy = { ...status.busy, until: formatInstant(Math.min(Date.parse(status.busy.until), facts.now)) };
  endRun(draft, { ...lastRun, status: "Cancelled", ...CANCELLED });
  return { status: "Done", runId: lastRun.id, message: `The run was cancelled.${andRequests}` };
}
