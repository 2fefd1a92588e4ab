import type { Logger } from "pino";
import { backoffMs, type Cancel, type Clock } from "../lib/clock.js";
import { failureLog, type FailureLog } from "../lib/failure-log.js";
import { schedulerOf, type ScheduledJob, type SchedulerProcess } from "../resource/scheduled-job.js";
import { readSettings, type Settings } from "../resource/settings.js";
import { decide, type Decision } from "../runs/decide.js";
import type { Failure } from "../runs/facts.js";
import { Alarms } from "./alarms.js";
import { Announcer } from "./announcer.js";
import { observeBatchAttempt, PENDING_PERIOD_MS, steerBatchJobs, type Observation } from "./batch/batch-attempts.js";
import { LocalAttempts } from "./in-process/local-attempts.js";
import { RemoteAttempts, WITNESS_PERIOD_MS } from "./in-process/remote-attempts.js";
import { JobCache } from "./job-cache.js";
import { Pacer } from "./pacer.js";
import type { BatchStore, JobStore, Listener, Runner, Witness } from "./ports.js";
import { Readiness } from "./readiness.js";
import { WorkQueue } from "./work-queue.js";

/** Each needs a connection, and a burst after a quiet spell pays a TLS handshake for every one. */
const CONCURRENT_RECONCILES = 8;

export interface ControllerPorts {
  store: JobStore;
  batch: BatchStore;
  runner: Runner;
  witness: Witness;
  clock: Clock;
  log: Logger;
  process: SchedulerProcess;
  listeners: Listener[];
}

/** What this replica is to work on. It saves wasted effort only: guarded writes are what keep runs apart. */
export interface Ownership {
  scheduler: string;
  timezoneOf(job: ScheduledJob): string | undefined;
  /** Since when this replica has led the job, if it does. */
  leadingSince(job: ScheduledJob): number | undefined;
  /** Nothing starts that is due after this. */
  dueBy?: number;
  /** The job was decided and needed nothing. */
  rested?(job: ScheduledJob): void;
}

/** Reconciles each job from its stored state: watch, decide, guarded write, act. */
export class Controller {
  private readonly cache: JobCache;
  private readonly queue: WorkQueue;
  private readonly alarms: Alarms;
  private readonly readiness: Readiness;
  private readonly local: LocalAttempts;
  private readonly remote: RemoteAttempts;
  private readonly announcer: Announcer;
  private readonly pacer: Pacer;
  private readonly logFailure: FailureLog;
  private readonly failures = new Map<string, number>();
  private readonly waiters = new Set<() => void>();
  private watches: Cancel[] = [];
  private synced = false;

  constructor(
    private readonly ports: ControllerPorts,
    private readonly ownership: Ownership,
  ) {
    const enqueue = (name: string): void => this.queue.add(name);
    const progressed = (): void => this.waiters.forEach((check) => check());
    this.alarms = new Alarms(ports.clock, enqueue);
    this.readiness = new Readiness(ports, enqueue);
    this.local = new LocalAttempts(ports, enqueue);
    this.remote = new RemoteAttempts(ports);
    this.announcer = new Announcer(ports.log, ports.listeners, progressed);
    this.pacer = new Pacer(ports.clock);
    this.logFailure = failureLog(ports.log, ports.clock);
    this.queue = new WorkQueue(CONCURRENT_RECONCILES, {
      // In a burst, claims go before outcomes.
      canWait: (name) => this.local.has(name),
      work: (name) => this.reconcileOrRetry(name),
      progressed,
    });
    this.cache = new JobCache(ports.store, {
      changed: (name, job) => {
        this.announcer.saw(name, job);
        this.local.follow(name, job);
        enqueue(name);
      },
      synced: () => {
        this.synced = true;
        progressed();
      },
    });
  }

  /** Resolves once the jobs have been listed. */
  start(): Promise<void> {
    this.watches = [
      this.ports.store.watch(this.cache),
      this.ports.batch.watch((name) => (name === undefined ? this.reconcileAll() : this.queue.add(name))),
    ];
    return this.until(() => this.synced);
  }

  /** This scheduler's jobs, as last seen. */
  jobs(): ScheduledJob[] {
    return this.cache.all().filter((job) => schedulerOf(job) === this.ownership.scheduler);
  }

  /** Takes a fresh look at every job, and at whatever kept one from being ready. */
  reconcileAll(): void {
    this.readiness.forgetProblems();
    for (const job of this.cache.all()) this.queue.add(job.metadata.name);
  }

  /** Whether no attempt of this process is going or unrecorded, and all that was recorded has been announced. */
  get isDrained(): boolean {
    return this.queue.isIdle && this.local.isIdle && this.announcer.isIdle;
  }

  /** Whether, beyond that, nothing is left to do until time passes or something changes. */
  get isIdle(): boolean {
    return this.isDrained && this.readiness.isIdle;
  }

  until(holds: () => boolean): Promise<void> {
    return new Promise((resolve) => {
      const check = (): void => {
        if (!holds()) return;
        this.waiters.delete(check);
        resolve();
      };
      this.waiters.add(check);
      check();
    });
  }

  abortAttempts(why: Failure): void {
    this.local.close(why);
  }

  /** Leaves no timer or watch. An attempt that ends later still gets one try at recording its outcome. */
  stop(): void {
    for (const cancel of this.watches) cancel();
    this.alarms.stop();
    this.readiness.stop();
  }

  private async reconcileOrRetry(name: string): Promise<void> {
    try {
      await this.reconcile(name);
      this.failures.delete(name);
    } catch (error) {
      const failures = (this.failures.get(name) ?? 0) + 1;
      this.failures.set(name, failures);
      this.alarms.after(name, backoffMs(failures, 100, 5000));
      this.logFailure("could not reconcile; will try again", error, { job: name });
    }
  }

  private async reconcile(name: string): Promise<void> {
    const job = await this.cache.current(name);
    this.local.follow(name, job);
    if (!job) {
      this.readiness.forget(name);
      this.pacer.forget(name);
      return this.alarms.clear(name);
    }
    // Followers check too, so that the handlers are loaded by the time that they lead.
    const readiness = schedulerOf(job) === this.ownership.scheduler ? this.readiness.of(job) : "checking";
    if (this.leadingSince(job) === undefined && !this.local.owns(job)) return this.alarms.clear(name);
    const pauseMs = this.pacer.remainingMs(name);
    if (pauseMs > 0) return this.alarms.after(name, pauseMs);

    const settings = readSettings(job, this.ownership.timezoneOf(job));
    const observation = await this.observe(job, settings);
    const now = this.ports.clock.now();
    const leadingSince = this.leadingSince(job);
    const decision = decide(job, settings, {
      now,
      dueBy: Math.min(this.ownership.dueBy ?? now, now),
      leadingSince,
      process: this.ports.process,
      readiness,
      report: observation?.report,
      occupied: this.local.has(name) && !this.local.owns(job),
    });
    const stored = await this.write(job, decision);
    if (!stored) return this.queue.add(name);

    this.alarms.at(name, decision.wakeAt);
    this.alarms.after(name, pollingPeriod(observation));
    if (leadingSince !== undefined && stored.status.cursor?.uid === stored.metadata.uid) {
      await steerBatchJobs(this.ports.batch, stored, observation?.batchJob);
    }
    if (stored === job && readiness !== "checking") this.ownership.rested?.(job);
  }

  private leadingSince(job: ScheduledJob): number | undefined {
    if (schedulerOf(job) !== this.ownership.scheduler || job.metadata.deletionTimestamp) return undefined;
    return this.ownership.leadingSince(job);
  }

  private async observe(job: ScheduledJob, settings: Settings): Promise<Observation | undefined> {
    const { attempt, lastRun: run, cursor } = job.status;
    if (!attempt || !run || cursor?.uid !== job.metadata.uid) return undefined;
    if (this.local.owns(job)) return { report: this.local.report(job) };
    if (attempt.process) return { report: await this.remote.report(attempt.process) };
    return observeBatchAttempt(this.ports.batch, job, { run, attempt, settings, now: this.ports.clock.now() });
  }

  /** The job as stored after the decision, or undefined if it had changed meanwhile. */
  private async write(job: ScheduledJob, { status, changes }: Decision): Promise<ScheduledJob | undefined> {
    if (!status) return job;
    const { name } = job.metadata;
    if (this.cache.get(name) !== job) return undefined;
    this.announcer.expect(job, status, changes);
    this.local.sending(job, status);
    const stored = await this.pacer.time(name, () => this.ports.store.writeStatus(job, status));
    if (stored) {
      this.announcer.saw(name, stored);
      this.cache.written(stored);
    } else {
      this.announcer.withdraw(name);
      this.cache.invalidate(name);
    }
    return stored;
  }
}

/** No watch tells of another process, of a Pod passing its grace, or of a Job that came and went between two lists. */
function pollingPeriod(observation: Observation | undefined): number | undefined {
  if (observation?.report.state === "elsewhere") return WITNESS_PERIOD_MS;
  return observation?.batchJob ? PENDING_PERIOD_MS : undefined;
}
