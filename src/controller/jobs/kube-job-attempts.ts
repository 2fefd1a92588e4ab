import type { Clock } from "../../lib/clock.js";
import { errorLine } from "../../lib/error-text.js";
import type { FailureLog } from "../../lib/failure-log.js";
import { phaseOf, type Phase } from "../../api/phase.js";
import type { ScheduledJob } from "../../api/scheduled-job.js";
import { placeInLine } from "../../api/settings.js";
import type { KubeJobEffect } from "../../rules/effects.js";
import type { KubeJob, Failure, Report } from "../../rules/facts.js";
import { invocationOf } from "../../rules/invocation.js";
import type { KubeJobStore, Finding } from "../ports.js";
import { WorkQueue } from "../work-queue.js";

const CONCURRENT_CALLS = 8;
const RANKS = { stop: 0, remove: 0, unsuspend: 1, read: 1, create: 2, reattach: 3, updateCronJob: 3 };
const CLEAN_UP_RANK = 3;
/** The end of a queue key. A Job that cannot be cleaned up must not hold back the calls of the next attempt. */
const CLEAN_UP = "/clean-up";

/** What this replica's own calls have told it of one attempt. */
interface Calls {
  claim: number;
  /** The answers to the create, and to the latest read. */
  created?: Report;
  read?: { report: Report; kubeJob: KubeJob | undefined; askedAt: number };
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
export class KubeJobAttempts {
  private readonly calls = new Map<string, Calls>();
  private readonly wanted = new Map<string, { job: ScheduledJob; effects: KubeJobEffect[] }>();
  private readonly queue: WorkQueue;

  constructor(
    private readonly ports: { kubeJobs: KubeJobStore; clock: Clock },
    private readonly on: { changed(uid: string): void; progressed(): void; logFailure: FailureLog },
  ) {
    this.queue = new WorkQueue(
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

  observe({ metadata }: ScheduledJob, { attempt }: Phase, cached: KubeJob[]): Finding {
    const known = this.calls.get(metadata.uid);
    const { created, read, isOutdated, callError }: Partial<Calls> = known?.claim === attempt.claim ? known : {};
    if (!attempt.batchJobUid) return { report: created ?? { state: "unknown" }, ageMs: Infinity, callError };
    if (read && (!isOutdated || read.report.state === "ended")) {
      return {
        report: read.report,
        kubeJob: read.kubeJob,
        ageMs: this.ports.clock.monotonic() - read.askedAt,
        callError,
      };
    }
    // Absence from a cache proves nothing.
    const kubeJob = cached.find(({ uid, inferred }) => uid === attempt.batchJobUid && !inferred);
    return { report: kubeJob?.report ?? { state: "unknown" }, ageMs: Infinity, callError, kubeJob };
  }

  /** A ScheduledJob as the detached Job of its last attempt remembers it, unless `known` has recorded that Job. */
  recall(uid: string, known: ScheduledJob | undefined): ScheduledJob | undefined {
    const { kubeJobs } = this.ports;
    const [last] = kubeJobs.cached(uid, known?.metadata.namespace).sort((a, b) => b.claim - a.claim);
    const isOver = !last?.detached || (last.deleting && last.report.state === "ended");
    const { claims = 0, attempt } = known?.status ?? {};
    const recordedClaims = attempt && !attempt.process && !attempt.batchJobUid ? claims - 1 : claims;
    const owner = isOver || last.claim <= recordedClaims ? undefined : kubeJobs.ownerOf(last);
    const phase = owner && phaseOf(owner.status);
    if (!owner || !phase || !last) return undefined;
    const recorded = {
      attempt: { ...phase.attempt, batchJobUid: last.uid },
      lastRun: { ...phase.run, status: "Queued" as const },
    };
    return { ...owner, status: { ...owner.status, ...recorded } };
  }

  /** Replaces the calls that are still to be made for the job. */
  perform(job: ScheduledJob, effects: KubeJobEffect[]): void {
    const { uid } = job.metadata;
    const isCleanUp = (effect: KubeJobEffect): boolean =>
      "kubeJob" in effect ? effect.kubeJob.uid !== job.status.attempt?.batchJobUid : effect.kind === "updateCronJob";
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

  private want(key: string, job: ScheduledJob, effects: KubeJobEffect[]): void {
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
    const hasNews = hadError || failures.length > 0 || effects.some((effect) => !("kubeJob" in effect));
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

  private async call(job: ScheduledJob, effect: KubeJobEffect, calls: Calls | undefined): Promise<void> {
    const { kubeJobs, clock } = this.ports;
    if ("kubeJob" in effect) {
      const { kind, kubeJob } = effect;
      return kind === "reattach" ? kubeJobs.reattach(kubeJob, job) : kubeJobs[kind](kubeJob);
    }
    if (effect.kind === "updateCronJob") return kubeJobs.updateCronJob?.(job, effect.times);
    const phase = phaseOf(job.status);
    if (!phase || !calls) return;
    if (effect.kind === "create") return void (calls.created = await this.create(job, phase));
    if (calls.isOutdated) Object.assign(calls, { isOutdated: false, read: undefined });
    calls.read = await this.read(job, phase, clock.monotonic());
  }

  private async create(job: ScheduledJob, { run, attempt }: Phase): Promise<Report> {
    const created = await this.ports.kubeJobs.create(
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
    const kubeJob = await this.ports.kubeJobs.read(run.batchJob ?? "", attempt.batchJobUid ?? "", metadata.namespace);
    const gone = failed("Interrupted", `The Job ${run.batchJob} was deleted before its outcome was recorded.`);
    return { report: kubeJob?.report ?? gone, askedAt, kubeJob };
  }
}

function isSameCall(a: KubeJobEffect, b: KubeJobEffect): boolean {
  const target = (effect: KubeJobEffect): string => ("kubeJob" in effect ? effect.kubeJob.uid : JSON.stringify(effect));
  return a.kind === b.kind && target(a) === target(b);
}

function failed(reason: Failure["reason"], error: string, permanent?: boolean): Report {
  return { state: "ended", outcome: { kind: "failed", reason, error, permanent } };
}
