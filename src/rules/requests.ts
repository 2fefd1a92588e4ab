// Requests: taking one from the annotation into status, and taking runs out of it.
import { statusLine } from "../lib/error-text.js";
import { countOf, findFailure, isBeingReplayed, occurrenceId, standingFailures } from "../api/failures.js";
import { REQUEST_ANNOTATION } from "../api/names.js";
import {
  decodeRequest,
  describeRequester,
  MAX_BACKFILL_RUNS,
  MAX_REQUEST_ARGS_BYTES,
  MAX_WAITING_REQUESTS,
  requesterOf,
  requestId,
  type Request,
  type Requester,
} from "../api/request.js";
import {
  hasEnded,
  openRequests,
  openRun,
  runsOf,
  type Cursor,
  type Run,
  type TakenRequest,
  type Trigger,
} from "../api/scheduled-job.js";
import { storedCadence, timingOf } from "../api/timing.js";
import { ScheduleError } from "../schedule/errors.js";
import { nextIncluded, splitSpan } from "../schedule/exclusions.js";
import { formatInstant, parseInstant } from "../schedule/instant.js";
import { cancelOpenRun } from "./attempt.js";
import type { Draft, Situation } from "./draft.js";
import { dropFromInbox } from "./chains/inbox.js";
import { dismiss, drafted, listFailures, nextToReplay } from "./repairs.js";
import { dropBacklog, dropDue } from "./schedule.js";
import { hasRoomFor } from "./size.js";
import { decodeResult } from "./jobs/termination-message.js";
import { exclusionsOf, timetableOf } from "./timetable.js";

/** Ended requests stay long enough for whoever asked to read the answer. */
const KEEP_ENDED_MS = 10 * 60_000;
const MAX_ENDED = 100;
const MAX_NAME_LENGTH = 300;

const RECORDED_AS: Record<Request["action"], TakenRequest["action"]> = {
  Trigger: "Trigger",
  TriggerWith: "Trigger",
  Retry: "Retry",
  Replay: "Replay",
  ReplayArchived: "Replay",
  ReplayFailed: "Replay",
  Dismiss: "Dismiss",
  Backfill: "Backfill",
  Cancel: "Cancel",
  CancelBacklog: "Cancel",
  CancelOne: "Cancel",
};

function updateRequest({ status }: Draft, request: TakenRequest, update: Partial<TakenRequest>): void {
  status.requests = status.requests?.map((each) => (each.id === request.id ? { ...each, ...update } : each));
}

/** Takes the next run out of a request. */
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
    ...{ args: undefined, checkpoint: undefined },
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

/** With the number of its first claim, since one occurrence can be asked for any number of times. */
export function requestedRunId({ job, status }: Situation, scheduledAt: number, trigger: Trigger): string {
  return `${occurrenceId(job, scheduledAt)}-${trigger.toLowerCase()}-${(status.claims ?? 0) + 1}`;
}

/** A request's next run, and the position of the request after it. */
type Next = Pick<Run, "retryOf" | "args" | "checkpoint"> & { scheduledAt: number; following: number };

function nextInTurn({ job }: Situation, request: TakenRequest): Next {
  const { retryOf, args, checkpoint } = request;
  const scheduledAt = Date.parse(request.next ?? request.takenAt);
  const cadence = storedCadence(job, request, formatInstant(scheduledAt));
  const following = cadence ? nextIncluded(cadence, exclusionsOf(request, cadence), scheduledAt) : Infinity;
  return { scheduledAt, following, retryOf, args, checkpoint };
}

/** Looked up only now, so that what has been repaired or dismissed meanwhile is left out. */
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

/** Ends each request for all failures that has none left to replay. */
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
  const { job, status, facts } = draft;
  const annotation = job.metadata.annotations?.[REQUEST_ANNOTATION];
  if (!annotation) return;
  const id = requestId(annotation);
  if (id === status.lastRequest) return;
  status.lastRequest = id;
  // Applying a saved manifest puts an old request back.
  if (status.requests?.some((taken) => taken.id === id)) return;

  const request = decodeRequest(annotation);
  const wanted = request.action ? answerTo(draft, request) : refuse(request.refusal);
  const fits = wanted.status !== "Waiting" || hasRoomFor(status, wanted);
  const answer = fits
    ? wanted
    : refuse("The requests that are already waiting fill the job's status. Ask again later, or cancel them.");
  const action = request.action ? RECORDED_AS[request.action] : "Trigger";
  const requester = request.action && shortRequester(request);
  const now = formatInstant(facts.now);
  const finishedAt = answer.status === "Waiting" ? undefined : now;
  const alone = (request.action && request.alone) || undefined;
  status.requests = [
    ...(status.requests ?? []),
    { id, action, ...requester, alone, takenAt: now, finishedAt, ...answer },
  ];
}

function shortRequester({ requestedBy, onBehalfOf }: Requester): Requester {
  return requesterOf({
    requestedBy: requestedBy?.slice(0, MAX_NAME_LENGTH),
    onBehalfOf: onBehalfOf?.slice(0, MAX_NAME_LENGTH),
  });
}

function answerTo(draft: Draft, request: Request): Answer {
  if (request.action === "Cancel" || request.action === "CancelBacklog") return cancel(draft, request);
  if (request.action === "CancelOne") return cancelOne(draft, request);
  if (request.action === "Retry") return retryNow(draft, request.runId);
  if (request.action === "Dismiss") return letGo(draft, request);
  if (openRequests(draft.status).length >= MAX_WAITING_REQUESTS) {
    return refuse(`${MAX_WAITING_REQUESTS} requests are already waiting. Ask again later, or cancel them.`);
  }
  if (request.action === "Replay") return replay(draft, request);
  if (request.action === "ReplayFailed") return replayFailed(draft, request.resume);
  if (request.action === "Backfill") return backfill(draft, request);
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
  if (!(scheduledAt >= 0 && scheduledAt <= draft.facts.now))
    return refuse(`${request.scheduledAt} is not a past time.`);
  // The operator policy knows a request that brings values of its own by its args.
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

function retryNow({ status, facts }: Draft, runId: string | undefined): Answer {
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

function refuse(message: string): Answer {
  return { status: "Refused", message: statusLine(message) };
}

/** `scheduledAt` makes the idempotency key, so a manual run may share it with no occurrence and no other manual run. */
function manualTime({ status, facts }: Situation): number {
  const taken = [
    ...[...runsOf(status), ...(status.inbox ?? [])].map((run) => run.scheduledAt),
    ...openRequests(status).map(({ next }) => next),
  ];
  let time = facts.now;
  while (time % 1000 === 0 || taken.includes(formatInstant(time))) time++;
  return time;
}

function replay(situation: Situation, { runId, resume }: { runId: string; resume?: boolean }): Answer {
  const job = drafted(situation);
  const found = findFailure(job, runId);
  if (found && isBeingReplayed(job, found.time)) return refuse(`${runId} is being replayed already.`);
  const answerFor = ({ scheduledAt, args, checkpoint }: Pick<Run, "scheduledAt" | "args" | "checkpoint">): Answer => ({
    ...{ status: "Waiting", total: 1, next: scheduledAt, retryOf: runId, args },
    // A replay that failed since may have got further.
    checkpoint: resume ? (found?.failure.checkpoint ?? checkpoint) : undefined,
  });
  const run = runsOf(job.status).find(({ id }) => id === runId);
  if (!run && found) return answerFor({ ...found.failure, scheduledAt: formatInstant(found.time) });
  if (!run) return refuse(`There is no run ${runId} in the history. For an older occurrence, use backfill.`);
  if (!hasEnded(run)) return refuse(`Run ${runId} is still ${run.status}. Wait for it to end, or cancel it.`);
  if ((run.count ?? 1) > 1) {
    return refuse(
      `${runId} stands for ${run.count} occurrences. Use backfill --from ${run.scheduledAt} --to ${run.through}.`,
    );
  }
  return answerFor(run);
}

function replayFailed(draft: Draft, resume: boolean | undefined): Answer {
  const job = drafted(draft);
  const failures = standingFailures(job).filter(
    ({ scheduledAt, through = scheduledAt }) => !isBeingReplayed(job, Date.parse(through)),
  );
  const [first, last] = [failures[0], failures.at(-1)];
  if (!first || !last) return { status: "Done", total: 0, message: "No failure is left that is not being replayed." };
  listFailures(draft);
  // Those in between that another request has yet to replay count too, in case that one fails.
  const [next, through] = [first.scheduledAt, last.through ?? last.scheduledAt];
  const isWithin = ({ scheduledAt }: { scheduledAt: string }): boolean =>
    Date.parse(next) <= Date.parse(scheduledAt) && Date.parse(scheduledAt) <= Date.parse(through);
  return { status: "Waiting", total: countOf(standingFailures(job).filter(isWithin)), next, through, resume };
}

function letGo(draft: Draft, { runId, ...requester }: Requester & { runId?: string }): Answer {
  const job = drafted(draft);
  const found = runId === undefined ? undefined : findFailure(job, runId);
  if (runId !== undefined && !found) return refuse(`${runId} is not a failure that stands.`);
  const count = found ? 1 : countOf(standingFailures(job)) + (job.status.olderUnrepaired ?? 0);
  dismiss(draft, describeRequester(shortRequester(requester)) ?? "unknown", found?.time);
  return { status: "Done", runId, message: `Failures dismissed: ${count}.` };
}

function backfill(situation: Situation, { from, to }: { from: string; to: string }): Answer {
  const { settings, facts } = situation;
  if (settings.problem?.reason === "UnknownField") return refuse(settings.problem.message);
  if (settings.isManual) return refuse("A manual job has no occurrences. Use trigger.");
  const source = settings.after ? facts.upstream?.first : drafted(situation);
  const cursor = source?.status.cursor;
  const table = cursor && timetableOf(source, cursor, 0);
  if (settings.after && !table) return refuse("The chain has no first job with a schedule, so it has no occurrences.");
  if (!table || settings.problem?.reason === "InvalidSchedule") return refuse("The schedule is invalid. Fix it first.");
  try {
    // A follower has the first job's times, within its own bounds.
    const own: Partial<Cursor> = settings.after ? { ...settings.timing, ...settings.bounds } : {};
    const span = table.cadence.span(
      Math.max(parseInstant(from), Date.parse(own.startAt ?? "") || -Infinity) - 1,
      Math.min(parseInstant(to), Date.parse(own.endAt ?? "") || Infinity, facts.now),
    );
    const except = [...(cursor.at ? [] : (cursor.except ?? [])), ...(own.except ?? [])];
    const anchor = settings.after && source.metadata.creationTimestamp;
    const followed = { ...timingOf(cursor), anchor, except: except.length > 0 ? except : undefined };
    const parts = splitSpan(table.cadence, exclusionsOf(followed, table.cadence), span).filter(
      ({ isExcluded }) => !isExcluded,
    );
    const total = parts.reduce((sum, { count }) => sum + count, 0);
    if (!parts[0])
      return refuse(`The schedule has no past occurrence from ${from} to ${to}${span ? " that is not excluded" : ""}.`);
    if (total > MAX_BACKFILL_RUNS) {
      return refuse(`That is ${total} runs, over the limit of ${MAX_BACKFILL_RUNS}. Ask for a shorter period.`);
    }
    return { status: "Waiting", total, next: formatInstant(parts[0].first), ...followed };
  } catch (error) {
    if (error instanceof ScheduleError) return refuse(error.message);
    throw error;
  }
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

/** A request takes its run along. A run leaves the rest of its backfill to go on. */
function cancelOne(draft: Draft, { id, force }: { id: string; force?: boolean }): Answer {
  const request = openRequests(draft.status).find((each) => each.id === id);
  const run = openRun(draft.status);
  if (request) dropRequest(draft, request);
  if (run && (run.id === id || run.id === request?.runId))
    return { status: "Done", runId: run.id, message: stopRun(draft, force) };
  return request
    ? { status: "Done", message: "The request was cancelled." }
    : refuse(`${id} has already ended, so nothing was cancelled.`);
}

/** Stops the run under way and drops every waiting request, the rest of a backfill included. */
function cancel(draft: Draft, { action, force }: { action: string; force?: boolean }): Answer {
  const { status } = draft;
  const requests = openRequests(status);
  for (const request of requests) dropRequest(draft, request);
  const following = status.inbox?.filter(({ trigger }) => trigger !== "Schedule") ?? [];
  dropFromInbox(draft, "Cancelled", (each) => following.includes(each));

  const run = openRun(status);
  const sentences = [
    run ? stopRun(draft, force) : "No run was under way.",
    requests.length > 0 && `Requests cancelled: ${requests.length}.`,
    following.length > 0 && `Runs dropped that were to follow requested ones: ${following.length}.`,
    action === "CancelBacklog" && `Occurrences dropped: ${cancelBacklog(draft)}.`,
  ];
  return { status: "Done", runId: run?.id, force: force || undefined, message: sentences.filter(Boolean).join(" ") };
}

/** Says how many occurrences it dropped. */
function cancelBacklog(draft: Draft): number {
  const recorded = draft.changes.length;
  dropFromInbox(draft, "Cancelled", () => true);
  dropBacklog(draft, Infinity, "Cancelled");
  dropDue(draft, draft.facts.now, "Cancelled");
  return draft.changes.slice(recorded).reduce((sum, { count = 0 }) => sum + count, 0);
}
