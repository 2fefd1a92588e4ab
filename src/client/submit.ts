import { randomUUID } from "node:crypto";
import { ApiError } from "../kube/client/api-error.js";
import { backoffMs } from "../lib/clock.js";
import { homeOf } from "../api/names.js";
import { encodeRequest, requestId, type Request } from "../api/request.js";
import {
  findCondition,
  isInitialised,
  schedulerOf,
  type ScheduledJob,
  type TakenRequest,
} from "../api/scheduled-job.js";
import { formatDuration } from "../schedule/duration.js";
import { findJob, requestOf } from "./jobs.js";
import { isTransient, pacer, reread, stopwatch, type Waiting } from "./polling.js";

/** Well over a failover. It counts from the last request that the scheduler took, so a long line is no silence. */
export const ANSWER_MS = 20_000;
const FIRST_BACKOFF_MS = 250;
const STILL_BACKOFF_MS = 4000;
const QUICK_READ_MS = 250;
/** After a pause this long, such as a laptop's sleep, the answer may have come and gone from status. */
const OUT_OF_TOUCH_MS = 5 * 60_000;

/** A request that the scheduler has taken, and the job as it then stood. */
export interface Answer {
  job: ScheduledJob;
  request: TakenRequest;
}

/**
 * Places a request and waits until the scheduler has taken it. If this rejects, the request will not run later,
 * unless the message says that it may.
 */
export async function submit(
  waiting: Waiting,
  name: string,
  ask: Request | ((job: ScheduledJob) => Request),
  nonce: string = randomUUID(),
  /** Throws if what its sender saw no longer holds. No other request can come between this and the placing. */
  assertStillMeant?: (job: ScheduledJob) => void,
): Promise<Answer> {
  const { jobs, clock, signal } = waiting;
  let pause = pacer(waiting);
  const silence = stopwatch(clock);
  const isCancel = typeof ask !== "function" && ask.action.startsWith("Cancel");
  const startsNothing = isCancel || (typeof ask !== "function" && ask.action === "Dismiss");

  let readAt = clock.monotonic();
  let job = await findJob(jobs, name);
  // The first read includes signing in and connecting, so only a second slow one is a sign of a crowd.
  if (clock.monotonic() - readAt > QUICK_READ_MS) [readAt, job] = [clock.monotonic(), await findJob(jobs, name)];
  const silentMs = (): number => silence(`${job.status.lastRequest} ${requestOf(job)}`);
  const isGivingUp = (): boolean => signal?.aborted === true || silentMs() >= ANSWER_MS;
  let annotation: string | undefined;
  let sentAt = Infinity;
  let outage: Error | undefined;
  /** A write of the request got no answer, and could commit until the annotation is next changed. */
  let mayCommitOn: ScheduledJob | undefined;

  /** How often another client's request has been in the way. */
  let losses = 0;
  let quickestMs: number | undefined;
  let stoodBack = false;
  /** The last request that had been taken when this client last stood back. */
  let stoodBackAt: { lastRequest?: string } | undefined;
  // Only a line that moves is a crowd. One that stands still is watched until it is time to give up.
  const backoff = (): number =>
    losses && backoffMs(losses, FIRST_BACKOFF_MS, silentMs() > QUICK_READ_MS ? STILL_BACKOFF_MS : Infinity);

  for (let isFirst = true; ; isFirst = false, await pause(backoff())) {
    try {
      // The pause of a client that stands back is no silence of the scheduler's.
      if (stoodBack) silence(undefined);
      stoodBack = false;
      if (!isFirst) [readAt, job] = [clock.monotonic(), await reread(waiting, job)];
      outage = undefined;
      const id = annotation && requestId(annotation);
      const request = job.status.requests?.find((each) => each.id === id);
      if (request?.status === "Refused") throw new Error(request.message);
      if (request) return { job, request };

      const isPlaced = annotation !== undefined && requestOf(job) === annotation && hasUntakenRequest(job);
      if (!isPlaced && clock.now() - sentAt > OUT_OF_TOUCH_MS) {
        throw new Error(`The answer is no longer on record: see \`scheduledjobs history ${name}\`.`);
      }
      if (isGivingUp()) {
        // Losing this race means that the scheduler has taken it after all.
        if (isPlaced && !(await jobs.swapRequest(job, undefined))) continue;
        const mayCommit = mayCommitOn && requestOf(mayCommitOn) === (isPlaced ? undefined : requestOf(job));
        const fate = mayCommit ? mayStillRun(name) : isPlaced ? "The request was withdrawn." : "Nothing was requested.";
        throw new Error(`${signal?.aborted ? "Interrupted." : noAnswer(job, isPlaced)} ${fate}`);
      }
      if (isPlaced) continue;
      if (!isCancel && job.status.observedGeneration !== job.metadata.generation) continue;
      if (!startsNothing) assertReady(job);
      // A request placed before the scheduler first sees a job counts as part of a restored copy, and is not run.
      if (!isInitialised(job)) continue;
      // A slow read is the one sign of a crowd that comes before joining it. A slow link shows in every read.
      const readMs = clock.monotonic() - readAt;
      const isSlow = Math.random() > (Math.max(QUICK_READ_MS, quickestMs ?? 0) / readMs) ** 3;
      // If nobody went ahead while this client stood back, the API server is slow for some other reason.
      const isAlone = stoodBackAt !== undefined && stoodBackAt.lastRequest === job.status.lastRequest;
      const isContended = !isCancel && isSlow && !isAlone;
      quickestMs = Math.min(quickestMs ?? Infinity, readMs);
      if (hasUntakenRequest(job) || isContended) {
        // A cancel must not wait behind a crowd.
        // The slower the read, the bigger the crowd.
        if (!isCancel) losses += 1 + Math.floor(readMs / QUICK_READ_MS);
        stoodBack = !hasUntakenRequest(job);
        if (stoodBack) stoodBackAt = { lastRequest: job.status.lastRequest };
        continue;
      }
      assertStillMeant?.(job);
      // The same value each time, so that sending it again after a lost answer cannot make a second request.
      annotation ??= encodeRequest(
        { ...(typeof ask === "function" ? ask(job) : ask), requestedBy: await jobs.user() },
        nonce,
      );
      const earlier = sentAt;
      sentAt = clock.now();
      const unanswered = mayCommitOn;
      mayCommitOn = job;
      const wasPlaced = await jobs.swapRequest(job, annotation);
      mayCommitOn = unanswered;
      if (wasPlaced) [losses, pause] = [0, pacer(waiting)];
      // A write that loses costs the API server far more than a read.
      else [sentAt, losses] = [earlier, isCancel ? 0 : losses + 3];
    } catch (error) {
      if (!isTransient(error, outage !== undefined)) {
        const stands = error instanceof ApiError && annotation !== undefined && requestOf(job) === annotation;
        throw stands ? new Error(`${error.message} ${mayStillRun(name)}`, { cause: error }) : error;
      }
      outage = error;
      if (!isGivingUp()) continue;
      const fate = annotation ? mayStillRun(name) : "";
      throw new Error(`${error.message.replace(/\.?$/, ".")} ${fate || "Nothing was requested."}`, { cause: error });
    }
  }
}

function mayStillRun(name: string): string {
  return `The request may still run: see \`scheduledjobs history ${name}\`.`;
}

function hasUntakenRequest(job: ScheduledJob): boolean {
  const annotation = requestOf(job);
  return !!annotation && requestId(annotation) !== job.status.lastRequest;
}

function assertReady({ metadata, status }: ScheduledJob): void {
  const ready = findCondition(status, "Ready");
  if (ready?.status === "False") throw new Error(`${metadata.name} is not ready (${ready.reason}): ${ready.message}`);
}

function noAnswer(job: ScheduledJob, isPlaced: boolean): string {
  const { name, namespace } = job.metadata;
  const earlier =
    !isPlaced && isInitialised(job) && hasUntakenRequest(job) ? " An earlier request is still waiting." : "";
  return (
    `No scheduler answered for ${name} in ${formatDuration(ANSWER_MS)}.${earlier} ` +
    `Check that the scheduler "${schedulerOf(job)}" ${homeOf(schedulerOf(job)) ? "is running, and serves" : "is running in"} the namespace ${namespace}.`
  );
}
