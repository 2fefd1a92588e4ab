import type { Clock } from "../../lib/clock.js";
import { errorLine } from "../../lib/error-text.js";
import type { FailureLog } from "../../lib/failure-log.js";
import { phaseOf, type Phase } from "../../api/phase.js";
import type { ScheduledJob } from "../../api/scheduled-job.js";
import { placeInLine } from "../../api/settings.js";
import type { BatchEffect } from "../../rules/effects.js";
import type { BatchJob, Failure, Report } from "../../rules/facts.js";
import { invocationOf } from "../../rules/invocation.js";
import type { BatchStore, Finding } from "../ports.js";
import { Queue } from "../work-queue.js";

const CONCURRENT_CALLS = 8;
const RANKS = { stop: 0, remove: 0, release: 1, read: 1, create: 2, reattach: 3, updateCronJob: 3 };
const CLEAN_UP_RANK = 3;
/** The end of a queue key. A Job that cannot be cleaned up must not hold back the calls of the next attempt. */
const CLEAN_UP = "/clean-up";

/** What this replica's own calls have told it of one attempt. */
interface Calls {
  claim: number;
  /** The answers to the create, and to the latest read. */
  created?: Report;
  read?: { report: Report; batchJob: BatchJob | undefined; askedAt: number };
  /** Whether the cache has changed since that read began. */
  isOutdated?: boolean;
  callError?: string;
}

/**
 * The calls of Job mode, on a queue of their own, so that a slow admission webhook holds up no status write.
 *
 * A stalled ex-leader can create a Job at any later time, when its name is free again. So a Job is created
 * suspended, and only one whose UID is recorded in status is released. A recorded Job is never created again.
 */
export class BatchAttempts {
  private readonly calls = new Map<string, Calls>();
  private readonly wanted = new Map<string, { job: ScheduledJob; effects: BatchEffect[] }>();
  private readonly queue: Queue;

  constructor(
    private readonly ports: { batch: BatchStore; clock: Clock },
    private readonly on: { changed(uid: string): void; progressed(): void; logFailure: FailureLog },
  ) {
    this.queue = new Queue(
      ports.clock,
      { atOnce: CONCURRENT_CALLS },
      {
        work: (key) => this.work(key),
        failed: (key, error) =>
          on.logFailure("could not steer a Job; will try again", error, {
            job: this.wanted.get(key)?.job.metadata.name,
          }),
        wake: (key) => {
          this.enqueue(key);
          on.progressed();
        },
      },
    );
  }

  get isIdle(): boolean {
    return this.queue.size === 0;
  }

  /** The job's Jobs or Pods have changed in the cache. */
  outdate(uid: string): void {
    const calls = this.calls.get(uid);
    if (calls) calls.isOutdated = true;
  }

  observe({ metadata }: ScheduledJob, { attempt }: Phase, cached: BatchJob[]): Finding {
    const known = this.calls.get(metadata.uid);
    const { created, read, isOutdated, callError }: Partial<Calls> = known?.claim === attempt.claim ? known : {};
    if (!attempt.batchJobUid) return { report: created ?? { state: "unknown" }, ageMs: Infinity, callError };
    if (read && (!isOutdated || read.report.state === "ended")) {
      return {
        report: read.report,
        batchJob: read.batchJob,
        ageMs: this.ports.clock.monotonic() - read.askedAt,
        callError,
      };
    }
    // Absence from a cache proves nothing.
    const batchJob = cached.find(({ uid, inferred }) => uid === attempt.batchJobUid && !inferred);
    return { report: batchJob?.report ?? { state: "unknown" }, ageMs: Infinity, callError, batchJob };
  }

  /** A ScheduledJob as the detached Job of its last attempt remembers it, unless `known` has recorded that Job. */
  recall(uid: string, known: ScheduledJob | undefined): ScheduledJob | undefined {
    const { batch } = this.ports;
    const [last] = batch.cached(uid, known?.metadata.namespace).sort((a, b) => b.claim - a.claim);
    const isOver = !last?.detached || (last.deleting && last.report.state === "ended");
    const { claims = 0, attempt } = known?.status ?? {};
    const recordedClaims = attempt && !attempt.process && !attempt.batchJobUid ? claims - 1 : claims;
    const owner = isOver || last.claim <= recordedClaims ? undefined : batch.ownerOf(last);
    const phase = owner && phaseOf(owner.status);
    if (!owner || !phase || !last) return undefined;
    const recorded = {
      attempt: { ...phase.attempt, batchJobUid: last.uid },
      lastRun: { ...phase.run, status: "Queued" as const },
    };
    return { ...owner, status: { ...owner.status, ...recorded } };
  }

  /** Replaces the calls that are still to be made for the job. */
  perform(job: ScheduledJob, effects: BatchEffect[]): void {
    const { uid } = job.metadata;
    const isCleanUp = (effect: BatchEffect): boolean =>
      "batchJob" in effect ? effect.batchJob.uid !== job.status.attempt?.batchJobUid : effect.kind === "updateCronJob";
    const forAttempt = effects.filter((effect) => !isCleanUp(effect));
    this.want(uid, job, forAttempt);
    this.want(uid + CLEAN_UP, job, effects.filter(isCleanUp));
    const calls = this.calls.get(uid);
    if (calls && calls.claim !== job.status.attempt?.claim) this.calls.delete(uid);
    else if (calls && forAttempt.length === 0) calls.callError = undefined;
  }

  forget(uid: string): void {
    this.calls.delete(uid);
  }

  stop(): void {
    this.wanted.clear();
    this.queue.stop();
  }

  private want(key: string, job: ScheduledJob, effects: BatchEffect[]): void {
    if (effects.length > 0) this.wanted.set(key, { job, effects });
    else if (!this.wanted.delete(key)) return;
    this.enqueue(key);
  }

  private enqueue(key: string): void {
    const wanted = this.wanted.get(key);
    if (!wanted) return this.queue.forget(key);
    const rank = key.endsWith(CLEAN_UP) ? CLEAN_UP_RANK : Math.min(...wanted.effects.map(({ kind }) => RANKS[kind]));
    this.queue.add(key, placeInLine(wanted.job, rank));
  }

  /** Makes every call, although one may fail, and rejects with the first failure. */
  private async work(key: string): Promise<void> {
    const wanted = this.wanted.get(key);
    if (!wanted) return;
    const { job, effects } = wanted;
    const calls = key.endsWith(CLEAN_UP) ? undefined : this.callsOf(job);
    const failures: unknown[] = [];
    for (const effect of effects) await this.call(job, effect, calls).catch((error: unknown) => failures.push(error));

    const hadError = calls?.callError !== undefined;
    if (calls) calls.callError = failures.length > 0 ? errorLine(failures[0]) : undefined;
    // What the other calls bring about comes by the watch. To decide again before that would only repeat them.
    const hasNews = hadError || failures.length > 0 || effects.some((effect) => !("batchJob" in effect));
    if (calls && hasNews) this.on.changed(job.metadata.uid);
    if (failures.length > 0) throw failures[0];
    const still = this.wanted.get(key);
    const left = still?.effects.filter((effect) => !effects.some((done) => isSameCall(done, effect))) ?? [];
    if (still && left.length > 0) still.effects = left;
    else this.wanted.delete(key);
  }

  private callsOf({ metadata, status }: ScheduledJob): Calls {
    const claim = status.attempt?.claim ?? 0;
    const known = this.calls.get(metadata.uid);
    const calls = known?.claim === claim ? known : { claim };
    this.calls.set(metadata.uid, calls);
    return calls;
  }

  private async call(job: ScheduledJob, effect: BatchEffect, calls: Calls | undefined): Promise<void> {
    const { batch, clock } = this.ports;
    if ("batchJob" in effect) {
      const { kind, batchJob } = effect;
      return kind === "reattach" ? batch.reattach(batchJob, job) : batch[kind](batchJob);
    }
    if (effect.kind === "updateCronJob") return batch.updateCronJob?.(job, effect.times);
    const phase = phaseOf(job.status);
    if (!phase || !calls) return;
    if (effect.kind === "create") return void (calls.created = await this.create(job, phase));
    if (calls.isOutdated) Object.assign(calls, { isOutdated: false, read: undefined });
    calls.read = await this.read(job, phase, clock.monotonic());
  }

  private async create(job: ScheduledJob, { run, attempt }: Phase): Promise<Report> {
    const created = await this.ports.batch.create(
      job,
      run.batchJob ?? "",
      attempt.claim,
      invocationOf(job, run, attempt),
    );
    if (!("refused" in created))
      return { state: "held", uid: created.uid, image: "image" in created.report ? created.report.image : undefined };
    return failed("PodNotStarted", `The Job could not be created: ${created.refused}`, created.permanent);
  }

  private async read({ metadata }: ScheduledJob, { run, attempt }: Phase, askedAt: number): Promise<Calls["read"]> {
    const batchJob = await this.ports.batch.read(run.batchJob ?? "", attempt.batchJobUid ?? "", metadata.namespace);
    const gone = failed("Interrupted", `The Job ${run.batchJob} was deleted before its outcome was recorded.`);
    return { report: batchJob?.report ?? gone, askedAt, batchJob };
  }
}

function isSameCall(a: BatchEffect, b: BatchEffect): boolean {
  const target = (effect: BatchEffect): string => ("batchJob" in effect ? effect.batchJob.uid : JSON.stringify(effect));
  return a.kind === b.kind && target(a) === target(b);
}

function failed(reason: Failure["reason"], error: string, permanent?: boolean): Report {
  return { state: "ended", outcome: { kind: "failed", reason, error, permanent } };
}
