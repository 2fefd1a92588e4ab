// Takes a request from the job's annotation into `status.requests` with its answer, and removes old requests.
import { REQUEST_ANNOTATION } from "../../api/names.js";
import { decodeRequest, MAX_WAITING_REQUESTS, requestId, type Request } from "../../api/request.js";
import { openRequests, type TakenRequest } from "../../api/scheduled-job.js";
import { formatInstant } from "../../schedule/instant.js";
import type { Draft } from "../draft.js";
import { hasRoomFor } from "../size.js";
import {
  backfill,
  dismissFailures,
  refuse,
  replay,
  replayFailed,
  retryNow,
  runWithArgs,
  shortRequester,
  type Answer,
} from "./answers.js";
import { cancel, cancelOne } from "./cancel.js";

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
  Dismiss: "Dismiss",
  Backfill: "Backfill",
  Cancel: "Cancel",
  CancelBacklog: "Cancel",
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

function answerTo(draft: Draft, request: Request): Answer {
  if (request.action === "Cancel" || request.action === "CancelBacklog") return cancel(draft, request);
  if (request.action === "CancelOne") return cancelOne(draft, request);
  if (request.action === "Retry") return retryNow(draft, request.runId);
  if (request.action === "Dismiss") return dismissFailures(draft, request);
  if (openRequests(draft.status).length >= MAX_WAITING_REQUESTS) {
    return refuse(`${MAX_WAITING_REQUESTS} requests are already waiting. Ask again later, or cancel them.`);
  }
  if (request.action === "Replay") return replay(draft, request);
  if (request.action === "ReplayFailed") return replayFailed(draft, request.resume);
  if (request.action === "Backfill") return backfill(draft, request);
  return runWithArgs(draft, request);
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
