// A request reaches the scheduler as an annotation on its job, which holds one request at a time. The client waits
// until the annotation is free, writes its request there, and reads the job until status has the answer.
import { randomUUID } from "node:crypto";
import { ApiError } from "../kube/client/api-error.js";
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
import { Contention, QUICK_READ_MS } from "./contention.js";
import { findJob, requestOf } from "./jobs.js";
import { isTransient, pacer, reread, stopwatch, type Waiting } from "./polling.js";

/**
 * How long to wait for the scheduler, which is well over a failover. The time starts again whenever any request is
 * placed or taken, so a client does not give up merely because many others are ahead of it.
 */
export const ANSWER_MS = 20_000;
/** After a pause this long, such as a laptop's sleep, the answer may have come and gone from status. */
const OUT_OF_TOUCH_MS = 5 * 60_000;

/** A request that the scheduler has taken, and the job as it then stood. */
export interface Answer {
  job: ScheduledJob;
  request: TakenRequest;
}

interface Order {
  ask: Request;
  nonce: string;
  assertStillMeant: ((job: ScheduledJob) => void) | undefined;
}

/** One read of the job. */
interface Reading {
  job: ScheduledJob;
  tookMs: number;
}

/**
 * Places a request and waits until the scheduler has taken it. If this rejects, the request will not run later,
 * unless the message says that it may.
 */
export async function submit(
  waiting: Waiting,
  name: string,
  ask: Request,
  nonce: string = randomUUID(),
  /** Throws if what the sender saw no longer holds. No other request can come between this check and the write. */
  assertStillMeant?: (job: ScheduledJob) => void,
): Promise<Answer> {
  const read = (): Promise<Reading> => timed(waiting, () => findJob(waiting.jobs, name));
  const first = await read();
  // The first read includes signing in and connecting, so only a second slow one is a sign of contention.
  const reading = first.tookMs > QUICK_READ_MS ? await read() : first;
  return new Submission(waiting, { ask, nonce, assertStillMeant }, reading).run();
}

/**
 * Reads the job once the scheduler has seen its latest spec. Until then, `status.timezone` and `status.cursor` are from
 * before the edit, or are missing. An outage of the API server is waited out, as it is for a request.
 */
export async function findObservedJob(waiting: Waiting, name: string): Promise<ScheduledJob> {
  const { jobs, clock, signal } = waiting;
  const deadline = clock.monotonic() + ANSWER_MS;
  const pause = pacer(waiting);
  let job = await findJob(jobs, name);
  while (!isObserved(job)) {
    if (signal?.aborted || clock.monotonic() >= deadline)
      throw new Error(`${whyGivenUp(waiting, job, false)} Nothing was requested.`);
    await pause();
    try {
      job = await reread(waiting, job);
    } catch (error) {
      if (!isTransient(error)) throw error;
    }
  }
  return job;
}

/** One request on its way to the scheduler. */
class Submission {
  /** A cancel is urgent, so it neither gives way to other clients nor backs off. */
  private readonly isCancel: boolean;
  /** A request that starts no run may also go to a job that is not ready. */
  private readonly startsNothing: boolean;
  private readonly contention = new Contention();
  private readonly silence: ReturnType<typeof stopwatch>;
  private pause: ReturnType<typeof pacer>;
  /** Encoded only once, so that writing it again after a lost answer cannot make a second request. */
  private annotation: string | undefined;
  /** When the request was last written, not counting writes that are known to have lost. */
  private sentAt: number | undefined;
  /** The job as a write that got no answer saw it. That write can still commit until the annotation next changes. */
  private unansweredWrite: ScheduledJob | undefined;
  private isInOutage = false;

  constructor(
    private readonly waiting: Waiting,
    private readonly order: Order,
    private reading: Reading,
  ) {
    const { action } = order.ask;
    this.isCancel = action.startsWith("Cancel");
    this.startsNothing = this.isCancel || action === "Dismiss";
    this.silence = stopwatch(waiting.clock);
    this.pause = pacer(waiting);
  }

  async run(): Promise<Answer> {
    for (let isFirst = true; ; isFirst = false) {
      let outcome: Answer | "waiting" | "gave way" = "waiting";
      try {
        if (!isFirst) await this.readAgain();
        outcome = await this.step();
      } catch (error) {
        this.throwUnlessWorthRetrying(error);
      }
      if (typeof outcome === "object") return outcome;

      await this.pause(this.contention.backoffMs(() => this.silentMs()));
      // This client chose that pause, so the pause does not count as the scheduler's silence.
      if (outcome === "gave way") this.silence(undefined);
    }
  }

  private get job(): ScheduledJob {
    return this.reading.job;
  }

  private async readAgain(): Promise<void> {
    this.reading = await timed(this.waiting, () => reread(this.waiting, this.job));
    this.isInOutage = false;
  }

  /** Acts on the latest reading, with at most one write. */
  private async step(): Promise<Answer | "waiting" | "gave way"> {
    const { job, annotation } = this;

    const id = annotation && requestId(annotation);
    const request = job.status.requests?.find((each) => each.id === id);
    if (request?.status === "Refused") throw new Error(request.message);
    if (request) return { job, request };

    const isPlaced = annotation !== undefined && requestOf(job) === annotation && hasUntakenRequest(job);
    if (!isPlaced) this.assertInTouch();
    if (this.isGivingUp()) return this.giveUp(isPlaced);
    if (isPlaced || !this.canSchedulerTakeRequest()) return "waiting";
    return this.placeInTurn();
  }

  /** Without this check, a request whose answer has left status would be placed again, and run twice. */
  private assertInTouch(): void {
    if (this.sentAt === undefined || this.waiting.clock.now() - this.sentAt <= OUT_OF_TOUCH_MS) return;
    throw new Error(`The answer is no longer on record: see \`scheduledjobs history ${this.job.metadata.name}\`.`);
  }

  /** Throws for a job that is not ready, since waiting would not help. */
  private canSchedulerTakeRequest(): boolean {
    const { job } = this;
    if (!this.isCancel && !isObserved(job)) return false;
    if (!this.startsNothing) assertReady(job);
    // A request placed before the scheduler first sees a job counts as part of a restored copy, and is not run.
    return isInitialised(job);
  }

  private async placeInTurn(): Promise<"waiting" | "gave way"> {
    const { job, tookMs } = this.reading;
    const shouldGiveWay = !this.isCancel && this.contention.shouldGiveWay(tookMs, job.status.lastRequest);
    if (hasUntakenRequest(job)) {
      if (!this.isCancel) this.contention.waited(tookMs);
      return "waiting";
    }
    if (shouldGiveWay) {
      this.contention.gaveWay(tookMs, job.status.lastRequest);
      return "gave way";
    }
    await this.place();
    return "waiting";
  }

  private async place(): Promise<void> {
    const { job, sentAt, unansweredWrite } = this;
    const { jobs, clock } = this.waiting;
    const { ask, nonce, assertStillMeant } = this.order;
    assertStillMeant?.(job);
    this.annotation ??= encodeRequest({ ...ask, requestedBy: await jobs.user() }, nonce);

    // If the write throws it may still commit, so both are set before it and put back only once it has been answered.
    this.sentAt = clock.now();
    this.unansweredWrite = job;
    const hasWon = await jobs.swapRequest(job, this.annotation);
    this.unansweredWrite = unansweredWrite;

    if (hasWon) {
      this.contention.wonWrite();
      // The answer usually comes at once, so the pauses start short again.
      this.pause = pacer(this.waiting);
    } else {
      this.sentAt = sentAt;
      if (!this.isCancel) this.contention.lostWrite();
    }
  }

  /** Withdraws the request and throws. If the withdrawal loses, the scheduler has taken the request after all. */
  private async giveUp(isPlaced: boolean): Promise<"waiting"> {
    if (isPlaced && !(await this.waiting.jobs.swapRequest(this.job, undefined))) return "waiting";
    throw new Error(`${whyGivenUp(this.waiting, this.job, isPlaced)} ${this.describeFate(isPlaced)}`);
  }

  private describeFate(wasWithdrawn: boolean): string {
    const { job, unansweredWrite } = this;
    const annotationNow = wasWithdrawn ? undefined : requestOf(job);
    if (unansweredWrite && requestOf(unansweredWrite) === annotationNow) return mayStillRun(job.metadata.name);
    return wasWithdrawn ? "The request was withdrawn." : "Nothing was requested.";
  }

  /** An outage of the API server is waited out until it is time to give up. */
  private throwUnlessWorthRetrying(error: unknown): void {
    const { job, annotation } = this;
    const { name } = job.metadata;
    if (!isTransient(error, this.isInOutage)) {
      const isStillPlaced = error instanceof ApiError && annotation !== undefined && requestOf(job) === annotation;
      throw isStillPlaced ? new Error(`${error.message} ${mayStillRun(name)}`, { cause: error }) : error;
    }
    this.isInOutage = true;
    if (!this.isGivingUp()) return;
    const fate = annotation ? mayStillRun(name) : "Nothing was requested.";
    throw new Error(`${error.message.replace(/\.?$/, ".")} ${fate}`, { cause: error });
  }

  private isGivingUp(): boolean {
    return this.waiting.signal?.aborted === true || this.silentMs() >= ANSWER_MS;
  }

  /** For how long no request of any client has been placed or taken. */
  private silentMs(): number {
    return this.silence(`${this.job.status.lastRequest} ${requestOf(this.job)}`);
  }
}

async function timed({ clock }: Waiting, read: () => Promise<ScheduledJob>): Promise<Reading> {
  const began = clock.monotonic();
  const job = await read();
  return { job, tookMs: clock.monotonic() - began };
}

function mayStillRun(name: string): string {
  return `The request may still run: see \`scheduledjobs history ${name}\`.`;
}

function isObserved({ metadata, status }: ScheduledJob): boolean {
  return status.observedGeneration === metadata.generation;
}

function hasUntakenRequest(job: ScheduledJob): boolean {
  const annotation = requestOf(job);
  return !!annotation && requestId(annotation) !== job.status.lastRequest;
}

function assertReady({ metadata, status }: ScheduledJob): void {
  const ready = findCondition(status, "Ready");
  if (ready?.status === "False") throw new Error(`${metadata.name} is not ready (${ready.reason}): ${ready.message}`);
}

function whyGivenUp({ signal }: Waiting, job: ScheduledJob, isPlaced: boolean): string {
  if (signal?.aborted) return "Interrupted.";
  const { name, namespace } = job.metadata;
  const earlier =
    !isPlaced && isInitialised(job) && hasUntakenRequest(job) ? " An earlier request is still waiting." : "";
  return (
    `No scheduler answered for ${name} in ${formatDuration(ANSWER_MS)}.${earlier} ` +
    `Check that the scheduler "${schedulerOf(job)}" ${homeOf(schedulerOf(job)) ? "is running, and serves" : "is running in"} the namespace ${namespace}.`
  );
}
