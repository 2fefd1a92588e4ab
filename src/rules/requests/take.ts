// Takes a request from the job's annotation into `status.requests` with its answer, and removes old requests.
import { statusLine } from "../../lib/error-text.js";
import { REQUEST_ANNOTATION } from "../../api/names.js";
import { decodeRequest, MAX_WAITING_REQUESTS, requestId, type Request, type RequestOf } from "../../api/request.js";
import { openRequests, type TakenRequest } from "../../api/scheduled-job.js";
import { ScheduleError } from "../../schedule/errors.js";
import { formatInstant } from "../../schedule/instant.js";
import { countLeftOut, describeLeftOut, leftOutOfPlan } from "../chains/left-out.js";
import { recordPauseSoFar } from "../cursor.js";
import { draftedJob, type Draft } from "../draft.js";
import { hasRoomFor } from "../size.js";
import { refuse, retryNow, runWithArgs, shortRequester, type Answer } from "./answers.js";
import { planBackfill } from "./backfill.js";
import { cancel, cancelOne, cancelRequests } from "./cancel.js";
import { catchUp, catchUpSuspension, dismissOwed, replay, replayFailed } from "./repairs.js";

/** Ended requests stay long enough for whoever asked to read the answer. */
const KEEP_ENDED_MS = 10 * 60_000;
const MAX_ENDED = 100;

const RECORDED_AS: Record<Request["action"], TakenRequest["action"]> = {
  Trigger: "Trigger",
  TriggerWith: "Trigger",
  Retry: "Retry",
  Replay: "Replay",
  ReplayArchived: "Replay",
  ReplayFailed: "Replay",
  CatchUp: "Replay",
  CatchUpSuspension: "Replay",
  Dismiss: "Dismiss",
  Backfill: "Backfill",
  Cancel: "Cancel",
  CancelBacklog: "Cancel",
  CancelRequests: "Cancel",
  CancelOne: "Cancel",
};

/** Answers a new request annotation. The same write stores its id in `lastRequest`, so it is taken exactly once. */
export function takeRequest(draft: Draft): void {
  const { job, status, facts } = draft;
  const annotation = job.metadata.annotations?.[REQUEST_ANNOTATION];
  if (!annotation) return;
  const id = requestId(annotation);
  if (id === status.lastRequest) return;
  status.lastRequest = id;
  // Applying a saved manifest can put an old request's annotation back, which must not run again.
  if (status.requests?.some((taken) => taken.id === id)) return;

  const request = decodeRequest(annotation);
  const wanted = request.action ? answerOrRefuse(draft, request) : refuse(request.refusal);
  const fits = wanted.status !== "Waiting" || hasRoomFor(status, wanted);
  const answer = fits
    ? wanted
    : refuse("The requests that are already waiting fill the job's status. Ask again later, or cancel them.");
  const action = request.action ? RECORDED_AS[request.action] : "Trigger";
  const requester = request.action && shortRequester(request);
  const now = formatInstant(facts.now);
  const finishedAt = answer.status === "Waiting" ? undefined : now;
  const alone = (request.action && request.alone) || undefined;
  const ignoresAbove = (request.action && request.ignoresAbove) || undefined;
  status.requests = [
    ...(status.requests ?? []),
    { id, action, ...requester, alone, ignoresAbove, takenAt: now, finishedAt, ...answer },
  ];
}

/** A ScheduleError says what is wrong with the times that were asked for. */
function answerOrRefuse(draft: Draft, request: Request): Answer {
  try {
    const answer = answerTo(draft, request);
    return answer.through || request.ignoresAbove ? answer : withLeftOut(draft, answer);
  } catch (error) {
    if (error instanceof ScheduleError) return refuse(error.message);
    throw error;
  }
}

/** Says what a backfill or a single replay is going to leave out. It is refused if that is all of it. */
function withLeftOut(draft: Draft, answer: Answer): Answer {
  const job = draftedJob(draft);
  const leftOut = leftOutOfPlan(job, draft.facts.above, answer, answer.total ?? 1);
  const message = describeLeftOut(job, leftOut);
  if (!message) return answer;
  return countLeftOut(leftOut) === answer.total ? refuse(message) : { ...answer, message: statusLine(message) };
}

function answerTo(draft: Draft, request: Request): Answer {
  if (request.action === "Cancel" || request.action === "CancelBacklog") return cancel(draft, request);
  if (request.action === "CancelRequests") return cancelRequests(draft, request);
  if (request.action === "CancelOne") return cancelOne(draft, request);
  if (request.action === "Retry") return retryNow(draft, request.runId);
  // Listing the pause would lengthen its range in the history, and so dismiss more than the sender saw.
  if (request.action === "Dismiss" && request.runId !== undefined) return dismissOwed(draft, request);
  // A request can run or dismiss only what is listed. And a day that is backfilled now must not be listed as owed later.
  recordPauseSoFar(draft);
  if (request.action === "Dismiss") return dismissOwed(draft, request);
  if (openRequests(draft.status).length >= MAX_WAITING_REQUESTS) {
    return refuse(`${MAX_WAITING_REQUESTS} requests are already waiting. Ask again later, or cancel them.`);
  }
  if (request.action === "Replay") return replay(draft, request);
  if (request.action === "ReplayFailed") return replayFailed(draft, request);
  if (request.action === "CatchUp") return catchUp(draft, request);
  if (request.action === "CatchUpSuspension") return catchUpSuspension(draft);
  if (request.action === "Backfill") return backfill(draft, request);
  return runWithArgs(draft, request);
}

function backfill(draft: Draft, period: RequestOf<"Backfill">): Answer {
  const { settings, facts } = draft;
  const first = settings.after ? facts.upstream?.first : draftedJob(draft);
  return { status: "Waiting", ...planBackfill({ settings, first, now: facts.now }, period) };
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
