// Attempts in Job mode. This feature makes the calls that the rules ask for, such as to create or to stop a Kubernetes
// Job, and reports how far each attempt has got. The calls have a work queue of their own, so that a slow admission
// webhook holds up no status write.
//
// What must always hold: no attempt gets two Pods. A stalled ex-leader can create a Job at any later time, when that
// Job's name is free again. So a Job is created suspended, and only one whose UID is recorded in status is unsuspended.
import { phaseOf, type Phase } from "../../api/phase.js";
import type { ScheduledJob } from "../../api/scheduled-job.js";
import { placeInLine } from "../../api/settings.js";
import type { Cancel, Clock } from "../../lib/clock.js";
import { errorLine } from "../../lib/error-text.js";
import type { Effect, KubeJobEffect } from "../../rules/effects.js";
import type { Facts, Failure, KubeJob, Report } from "../../rules/facts.js";
import { invocationOf } from "../../rules/invocation.js";
import type { Feature, Host, PendingWork, Verdict } from "../feature.js";
import { phaseToObserve, toObservation, type Finding } from "../observation.js";
import type { KubeJobStore } from "../ports.js";
import { WorkQueue } from "../work-queue.js";

/** A tenant whose admission webhook is slow keeps its calls open for seconds, and must not take up all the room. */
const CONCURRENT_CALLS = { atOnce: 32, perGroup: 8 };
/** The lowest rank goes first. */
const RANKS: Record<KubeJobEffect["kind"], number> = {
  stop: 0,
  remove: 0,
  unsuspend: 1,
  read: 1,
  create: 2,
  reattach: 3,
  updateCronJob: 3,
};
const CLEAN_UP_RANK = 3;
/** Each job has a second key in the queue, so that a Job that cannot be cleaned up does not hold back the next attempt. */
const CLEAN_UP = "/clean-up";

/** What this replica's own calls have shown of one attempt. */
interface Answers {
  claim: number;
  created?: Report;
  read?: { report: Report; kubeJob: KubeJob | undefined; askedAt: number };
  /** Whether the watch has shown a change since that read began. */
  isOutdated?: boolean;
  callError?: string;
}

export class KubeJobAttempts implements Feature {
  /** By UID. */
  private readonly answers = new Map<string, Answers>();
  /** By key in the queue: the calls that are still to be made. */
  private readonly wanted = new Map<string, { job: ScheduledJob; effects: KubeJobEffect[] }>();
  private readonly queue: WorkQueue;
  private unknownOwnerSeen: ((uid: string) => void) | undefined;
  private cancelWatch: Cancel | undefined;
  private isStopped = false;

  constructor(
    private readonly ports: { kubeJobs: KubeJobStore; clock: Clock },
    private readonly host: Host,
  ) {
    this.queue = new WorkQueue(ports.clock, CONCURRENT_CALLS, {
      work: (key) => this.work(key),
      failed: (key, error) => {
        const about = { job: this.wanted.get(key)?.job.metadata.name };
        host.logFailure("could not steer a Job; will try again", error, about);
      },
      wake: (key) => {
        this.enqueue(key);
        host.notifyWaiters();
      },
      shouldPace: () => true,
    });
    // Only once all ScheduledJobs are in the cache does a Job whose owner is missing there mean anything.
    host.cache.subscribe({ listed: () => this.watch() });
  }

  observe(job: ScheduledJob, facts: Facts): void {
    const store = this.ports.kubeJobs;
    facts.kubeJobs = store.cached(job.metadata.uid, job.metadata.namespace);
    facts.cronJob = store.cronJobOf?.(job);
    const phase = job.status.attempt?.process ? undefined : phaseToObserve(job, facts);
    if (phase) facts.observation = toObservation(this.findingFor(job, phase, facts.kubeJobs), facts.now);
  }

  /** Replaces the calls that are still to be made for the job. */
  act(job: ScheduledJob, verdict: Verdict): void {
    const { uid } = job.metadata;
    const { attempt } = job.status;
    const effects = verdict?.effects?.filter(isKubeJobEffect) ?? [];
    const isCleanUp = (effect: KubeJobEffect): boolean =>
      "kubeJob" in effect ? effect.kubeJob.uid !== attempt?.batchJobUid : effect.kind === "updateCronJob";
    const forAttempt = effects.filter((effect) => !isCleanUp(effect));
    this.want(uid, job, forAttempt);
    this.want(uid + CLEAN_UP, job, effects.filter(isCleanUp));
    const answers = this.answers.get(uid);
    if (answers && answers.claim !== attempt?.claim) this.answers.delete(uid);
    else if (answers && forAttempt.length === 0) answers.callError = undefined;
  }

  forget(uid: string): void {
    this.withdraw(uid);
    this.withdraw(uid + CLEAN_UP);
    this.answers.delete(uid);
  }

  pending(): PendingWork | undefined {
    return this.queue.size > 0 ? "calls" : undefined;
  }

  stop(): void {
    this.isStopped = true;
    this.cancelWatch?.();
    this.wanted.clear();
    this.queue.stop();
  }

  // For deleted jobs, whose Jobs outlive them.

  /** Calls back when a Job has changed whose ScheduledJob is not in the cache. */
  onUnknownOwner(seen: (uid: string) => void): void {
    this.unknownOwnerSeen = seen;
  }

  /** Whether a Job of the job has been unsuspended, and its outcome has yet to be recorded. */
  hasDetachedJob({ metadata }: ScheduledJob): boolean {
    return this.ports.kubeJobs.cached(metadata.uid, metadata.namespace).some(({ detached }) => detached);
  }

  /** A ScheduledJob as the Job of its last attempt remembers it. Undefined if `known` has recorded that Job already. */
  ownerFromSnapshot(uid: string, known: ScheduledJob | undefined): ScheduledJob | undefined {
    const { kubeJobs } = this.ports;
    const [last] = kubeJobs.cached(uid, known?.metadata.namespace).sort((a, b) => b.claim - a.claim);
    if (!last?.detached || (last.deleting && last.report.state === "ended")) return undefined;
    const { claims = 0, attempt } = known?.status ?? {};
    const isJobUnrecorded = attempt && !attempt.process && !attempt.batchJobUid;
    if (last.claim <= (isJobUnrecorded ? claims - 1 : claims)) return undefined;

    const owner = kubeJobs.ownerOf(last);
    const phase = owner && phaseOf(owner.status);
    if (!owner || !phase) return undefined;
    // The snapshot is from the claim, before the Job was recorded.
    const recorded = {
      attempt: { ...phase.attempt, batchJobUid: last.uid },
      lastRun: { ...phase.run, status: "Queued" as const },
    };
    return { ...owner, status: { ...owner.status, ...recorded } };
  }

  private watch(): void {
    if (this.isStopped) return;
    this.cancelWatch = this.ports.kubeJobs.watch((uid) => {
      if (uid === undefined) return this.host.resync();
      const answers = this.answers.get(uid);
      if (answers) answers.isOutdated = true;
      if (this.host.cache.get(uid)) this.host.wake(uid);
      else this.unknownOwnerSeen?.(uid);
    });
  }

  private findingFor({ metadata }: ScheduledJob, { attempt }: Phase, cached: KubeJob[]): Finding {
    const known = this.answers.get(metadata.uid);
    const { created, read, isOutdated, callError }: Partial<Answers> = known?.claim === attempt.claim ? known : {};
    if (!attempt.batchJobUid) return { report: created ?? { state: "unknown" }, ageMs: Infinity, callError };
    if (read && (!isOutdated || read.report.state === "ended")) {
      const ageMs = this.ports.clock.monotonic() - read.askedAt;
      return { report: read.report, kubeJob: read.kubeJob, ageMs, callError };
    }
    // A cache can lag, so what it concludes from a missing Job or Pod does not count.
    const kubeJob = cached.find(({ uid, inferred }) => uid === attempt.batchJobUid && !inferred);
    return { report: kubeJob?.report ?? { state: "unknown" }, ageMs: Infinity, callError, kubeJob };
  }

  private want(key: string, job: ScheduledJob, effects: KubeJobEffect[]): void {
    if (effects.length === 0) return this.withdraw(key);
    this.wanted.set(key, { job, effects });
    this.enqueue(key);
  }

  private withdraw(key: string): void {
    if (this.wanted.delete(key)) this.queue.forget(key);
  }

  private enqueue(key: string): void {
    const wanted = this.wanted.get(key);
    if (!wanted) return this.queue.forget(key);
    const rank = key.endsWith(CLEAN_UP) ? CLEAN_UP_RANK : Math.min(...wanted.effects.map(({ kind }) => RANKS[kind]));
    this.queue.add(key, placeInLine(wanted.job, rank));
  }

  /** One turn in the queue. It makes every call, although one may fail, and then rejects with the first failure. */
  private async work(key: string): Promise<void> {
    const wanted = this.wanted.get(key);
    if (!wanted) return;
    const { job, effects } = wanted;
    const answers = key.endsWith(CLEAN_UP) ? undefined : this.answersFor(job);
    const failures: unknown[] = [];
    for (const effect of effects) await this.call(job, effect, answers).catch((error: unknown) => failures.push(error));

    if (answers) {
      // Only a create or a read has an answer. What the other calls bring about comes by the watch, and a decision
      // before that would only ask for the same calls again.
      const hasAnswer = effects.some((effect) => !("kubeJob" in effect));
      const hasNews = hasAnswer || failures.length > 0 || answers.callError !== undefined;
      answers.callError = failures.length > 0 ? errorLine(failures[0]) : undefined;
      if (hasNews) this.host.wake(job.metadata.uid);
    }
    if (failures.length > 0) throw failures[0];
    this.crossOff(key, effects);
  }

  /** A decision during the turn may have asked for other calls, which stay. */
  private crossOff(key: string, done: KubeJobEffect[]): void {
    const wanted = this.wanted.get(key);
    const left = wanted?.effects.filter((effect) => !done.some((each) => isSameCall(each, effect))) ?? [];
    if (wanted && left.length > 0) wanted.effects = left;
    else this.wanted.delete(key);
  }

  private answersFor({ metadata, status }: ScheduledJob): Answers {
    const claim = status.attempt?.claim ?? 0;
    const known = this.answers.get(metadata.uid);
    const answers = known?.claim === claim ? known : { claim };
    this.answers.set(metadata.uid, answers);
    return answers;
  }

  private async call(job: ScheduledJob, effect: KubeJobEffect, answers: Answers | undefined): Promise<void> {
    const { kubeJobs } = this.ports;
    if ("kubeJob" in effect) {
      const { kind, kubeJob } = effect;
      return kind === "reattach" ? kubeJobs.reattach(kubeJob, job) : kubeJobs[kind](kubeJob);
    }
    if (effect.kind === "updateCronJob") return kubeJobs.updateCronJob?.(job, effect.times);
    const phase = phaseOf(job.status);
    if (!phase || !answers) return;
    if (effect.kind === "create") {
      answers.created = await this.create(job, phase);
      return;
    }
    if (answers.isOutdated) answers.read = undefined;
    answers.isOutdated = false;
    answers.read = await this.read(job, phase);
  }

  private async create(job: ScheduledJob, { run, attempt }: Phase): Promise<Report> {
    const invocation = invocationOf(job, run, attempt);
    const created = await this.ports.kubeJobs.create(job, run.batchJob ?? "", attempt.claim, invocation);
    if ("refused" in created) {
      return failed("PodNotStarted", `The Job could not be created: ${created.refused}`, created.permanent);
    }
    return { state: "held", uid: created.uid, image: "image" in created.report ? created.report.image : undefined };
  }

  private async read({ metadata }: ScheduledJob, { run, attempt }: Phase): Promise<Answers["read"]> {
    const askedAt = this.ports.clock.monotonic();
    const kubeJob = await this.ports.kubeJobs.read(run.batchJob ?? "", attempt.batchJobUid ?? "", metadata.namespace);
    const gone = failed("Interrupted", `The Job ${run.batchJob} was deleted before its outcome was recorded.`);
    return { report: kubeJob?.report ?? gone, askedAt, kubeJob };
  }
}

function isKubeJobEffect(effect: Effect): effect is KubeJobEffect {
  return effect.kind in RANKS;
}

function isSameCall(a: KubeJobEffect, b: KubeJobEffect): boolean {
  const target = (effect: KubeJobEffect): string => ("kubeJob" in effect ? effect.kubeJob.uid : JSON.stringify(effect));
  return a.kind === b.kind && target(a) === target(b);
}

function failed(reason: Failure["reason"], error: string, permanent?: boolean): Report {
  return { state: "ended", outcome: { kind: "failed", reason, error, permanent } };
}
