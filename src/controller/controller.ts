import type { Logger } from "pino";
import { soon, type Cancel, type Clock } from "../lib/clock.js";
import { failureLog, type FailureLog } from "../lib/failure-log.js";
import { phaseOf, placeOf, reservationOf } from "../api/phase.js";
import {
  isInitialised,
  isDeleted,
  schedulerOf,
  type ScheduledJob,
  type SchedulerProcess,
} from "../api/scheduled-job.js";
import { groupKey, placeInLine, readSettings } from "../api/settings.js";
import { DEFAULTS } from "../api/spec-schema.js";
import { throttleOf } from "../rules/crashes.js";
import { decide, URGENCIES, type Decision, type Urgency } from "../rules/decide.js";
import type { KubeJobEffect, Effect } from "../rules/effects.js";
import type { KubeJob, Facts, Failure, Observation } from "../rules/facts.js";
import { ConcurrencyLimiter, type Demand } from "./concurrency/limiter.js";
import { Alarms } from "./alarms.js";
import { Announcer, inLog } from "./announcer.js";
import { KubeJobAttempts } from "./jobs/kube-job-attempts.js";
import type { Scale } from "./bursts/forecast.js";
import { Journal, type JournalStore } from "./bursts/journal.js";
import { Recovery } from "./bursts/recovery.js";
import { Reservations } from "./bursts/reservations.js";
import { Chains } from "./chains/chains.js";
import { clockError } from "./clock-check.js";
import { DeletedJobs } from "./deleted-jobs.js";
import { LocalAttempts, type OwnAttempt } from "./in-process/local-attempts.js";
import { RemoteAttempts } from "./in-process/remote-attempts.js";
import type { Notifier, NotifierHost } from "../notices/notifier.js";
import { OutboxDelivery } from "./outbox/delivery.js";
import { PodProgress } from "./jobs/pod-progress.js";
import { JobCache } from "./job-cache.js";
import type { KubeJobStore, DurableListener, JobStore, Listener, Runner, ServerTime, LivenessCheck } from "./ports.js";
import { WorkQueue } from "./work-queue.js";
import { HandlerChecks } from "./handler-check.js";
import { StatusWriter } from "./status-writer.js";

/** Each needs a connection, and a burst after a quiet spell pays a TLS handshake for every one. */
const CONCURRENT_WRITES = 8;
/** Each write in flight slows a busy API server down for the others, so those that can wait get only a few places. */
const BACKGROUND_WRITES = { usually: 4, inBurst: 1 };
/** For how long they give way to all others. */
const PATIENCE_MS: Partial<Record<Urgency, number>> = { note: 2000, bulk: 45_000 };
/** A claim that failed may yet commit, so it keeps its room in the group; but not if its writes go on failing. */
const FAILURES_THAT_KEEP_ROOM = 3;
/** No write waits long in a queue that is shorter than this. */
const SHORT_QUEUE = 50;
const SHORTEST_INTERVAL_MS = 1000;

export interface ControllerPorts {
  store: JobStore;
  kubeJobs: KubeJobStore;
  runner: Runner;
  livenessOf: LivenessCheck;
  clock: Clock;
  /** Without it, the clock is trusted. */
  serverTime?: ServerTime;
  /** Without it, and without `serverTime`, nothing is reserved. */
  journal?: JournalStore;
  burstScale?: Scale;
  log: Logger;
  process: SchedulerProcess;
  listeners: Listener[];
  durableListeners?: DurableListener[];
  /** A function, so that its code is loaded only where there are notices. */
  notifier?: (host: NotifierHost) => Notifier;
}

/** What this replica is to work on. It saves wasted effort only: guarded writes are what keep runs apart. */
export interface Ownership {
  scheduler: string;
  timezoneOf(job: ScheduledJob): string | undefined;
  /** Since when this replica has led the job, if it does. */
  leadingSince(job: ScheduledJob): number | undefined;
  /** Since when one replica or another has, with no gap of over a minute. */
  ledSince?(): number | undefined;
  /** Whether that process has a hung handler, and is going to exit. */
  isRetiring?(process: SchedulerProcess): boolean;
  /** Nothing starts that is due after this. */
  dueBy?: number;
  /** The job was decided, and needs neither a write, an answer nor room in its group. */
  rested?(job: ScheduledJob): void;
  /** Another job of its chain has given it more to do. */
  woken?(uid: string): void;
}

/**
 * Reconciles each job from its stored state: observe, decide, write, act. Only the write waits for anything. It takes
 * its turn in a queue, and the version that it stores is reconciled in turn, which is when its effects are acted on.
 */
export class Controller {
  private readonly cache: JobCache;
  private readonly queue: WorkQueue;
  private readonly limiter = new ConcurrencyLimiter();
  private readonly specCheck: HandlerChecks;
  private readonly local: LocalAttempts;
  private readonly remote: RemoteAttempts;
  private readonly kubeJobs: KubeJobAttempts;
  private readonly progress: PodProgress;
  private readonly reservations: Reservations | undefined;
  private readonly recovery: Recovery;
  private readonly deleted: DeletedJobs;
  private readonly chains: Chains;
  private readonly alarms: Alarms;
  private readonly announcer: Announcer;
  private readonly outbox: OutboxDelivery;
  private readonly notifier: Notifier | undefined;
  private readonly writer: StatusWriter;
  private readonly logFailure: FailureLog;
  /** The UIDs of the jobs of which something has changed since they were last reconciled. */
  private readonly dirty = new Set<string>();
  private readonly waiters = new Set<() => void>();
  private readonly watches: Cancel[] = [];
  private state: "new" | "listed" | "stopped" = "new";

  constructor(
    private readonly ports: ControllerPorts,
    private readonly ownership: Ownership,
  ) {
    const changed = (uid: string): void => this.markDirty(uid);
    const progressed = (): void => this.progressed();
    const logFailure = (this.logFailure = failureLog(ports.log, ports.clock));
    this.specCheck = new HandlerChecks(ports, changed);
    this.local = new LocalAttempts(ports, changed);
    this.remote = new RemoteAttempts(ports, {
      jobs: () => this.jobs().filter((job) => !this.recovery.outcomeOf(job)),
      changed,
    });
    this.kubeJobs = new KubeJobAttempts(ports, { changed, progressed, logFailure });
    this.progress = new PodProgress(ports, { changed, logFailure });
    this.outbox = new OutboxDelivery(ports, { changed, logFailure, current: (uid) => this.cache.get(uid) });
    this.announcer = new Announcer(ports, { recorded: (each) => this.outbox.recorded(each), progressed });
    this.cache = new JobCache(ports.store, {
      changed: (job) => {
        this.announcer.saw(job);
        this.chains.changed(job);
        changed(job.metadata.uid);
      },
      watched: (job) => {
        this.reservations?.probe.saw(job);
        this.chains.watched(job);
      },
      listed: () => this.listed(),
    });
    this.chains = new Chains(this.cache, (uid) => {
      ownership.woken?.(uid);
      changed(uid);
    });
    this.alarms = new Alarms(ports.clock, changed);
    const { serverTime } = ports;
    const journal = ports.journal && new Journal(ports.journal);
    const parts = {
      ...{ changed, logFailure, cache: this.cache, local: this.local, kubeJobs: this.kubeJobs },
      changedSoon: (uids: Iterable<string>) => this.alarms.wakeSoon(uids),
      isOurs: (job: ScheduledJob) => this.isOurs(job),
      leadingSince: (job: ScheduledJob) => this.leadingSince(job),
    };
    const start = (job: ScheduledJob): void => this.act(job, [{ kind: "start" }]);
    this.reservations =
      journal && serverTime && new Reservations({ ...ports, serverTime }, { ...parts, journal, start });
    this.recovery = new Recovery(ports, { ...parts, journal });
    this.deleted = new DeletedJobs(ports, {
      ...parts,
      isRetiring: (process) => ownership.isRetiring?.(process) ?? false,
    });
    this.notifier = ports.notifier?.({ ...parts, jobs: () => this.jobs() });
    this.writer = new StatusWriter(ports, this.cache, this.announcer);
    this.queue = new WorkQueue(
      ports.clock,
      {
        atOnce: CONCURRENT_WRITES,
        inBackground: () => BACKGROUND_WRITES[this.reservations?.probe.isActive ? "inBurst" : "usually"],
      },
      {
        work: (uid) => this.write(uid),
        failed: (uid, error) => this.failed(uid, error),
        wake: changed,
        keepsUp: (uid) => this.keepsUp(uid),
      },
    );
  }

  /** Resolves once the jobs have been listed. */
  start(): Promise<void> {
    this.watches.push(this.ports.store.watch(this.cache));
    return this.until(() => this.state !== "new");
  }

  /** This scheduler's jobs, as last seen. */
  jobs(): ScheduledJob[] {
    return this.cache.existing().filter((job) => this.isOurs(job));
  }

  /** Takes a fresh look at every job, and at whatever kept one from being ready. */
  resync(): void {
    this.specCheck.forgetProblems();
    for (const job of this.cache.all()) this.markDirty(job.metadata.uid);
  }

  /** How many writes are under way or wait their turn. */
  get pendingWrites(): number {
    return this.queue.size;
  }

  /** Whether the listeners have had their calls, and what they heard is stored. */
  get isAnnounced(): boolean {
    const isTold = this.announcer.isIdle && this.outbox.isIdle && this.notifier?.isIdle !== false;
    return isTold && this.dirty.size + this.pendingWrites === 0;
  }

  /** Whether no attempt of this process is going or unrecorded, and all that was recorded has been announced. */
  get isDrained(): boolean {
    return this.local.isIdle && this.isAnnounced && this.reservations?.isIdle !== false;
  }

  /** Whether, beyond that, nothing is left to do until time passes or something changes. */
  get isIdle(): boolean {
    return this.isDrained && this.specCheck.isIdle && this.kubeJobs.isIdle && this.remote.isIdle;
  }

  /** The name of a job whose handler has hung in this process, if there is one. */
  get hungJob(): string | undefined {
    return this.local.hungJob;
  }

  /** Whether other replicas will soon count a hung attempt of this process as over, so that nothing is worth a wait. */
  get mustExitNow(): boolean {
    return this.local.mustExitNow;
  }

  ownAttempts(): OwnAttempt[] {
    return this.local.all();
  }

  /** Whether the job has something to start, and waits for room in its group. */
  isInLine({ metadata }: ScheduledJob): boolean {
    return this.limiter.turnOf(metadata.uid).since !== undefined;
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

  /** For a shutdown: one more try at what no next leader could find in status. */
  hurryDeliveries(): void {
    this.outbox.hurry();
  }

  abortAttempts(why: Failure): void {
    this.local.close(why);
  }

  /** Leaves no timer or watch. An attempt that ends later still gets one try at recording its outcome. */
  stop(): void {
    this.state = "stopped";
    for (const cancel of this.watches) cancel();
    this.notifier?.stop();
    const { queue, alarms, specCheck, remote, kubeJobs, progress, outbox, reservations, recovery, deleted } = this;
    for (const part of [queue, alarms, specCheck, remote, kubeJobs, progress, outbox, reservations, recovery, deleted])
      part?.stop();
  }

  /** Jobs are watched only from now on, so that one whose ScheduledJob is not in the cache means something. */
  private listed(): void {
    if (this.state !== "new") return;
    this.state = "listed";
    const changed = (uid?: string): void => {
      if (uid === undefined) return this.resync();
      this.kubeJobs.outdate(uid);
      this.markDirty(uid);
    };
    this.watches.push(this.ports.kubeJobs.watch(changed));
    this.progressed();
  }

  private markDirty(uid: string): void {
    if (this.dirty.size === 0) soon(() => this.reconcileDirty());
    this.dirty.add(uid);
  }

  /** Admission comes after all that changed together, so that the earliest due goes first. */
  private reconcileDirty(): void {
    while (this.dirty.size > 0) {
      for (const uid of this.dirty) {
        this.dirty.delete(uid);
        try {
          this.reconcile(uid);
        } catch (error) {
          // Its turn fails in the same way, and then it backs off.
          this.failed(uid, error);
          const job = this.cache.get(uid);
          if (job) this.enqueue(job, "change");
        }
      }
      for (const uid of this.limiter.grant()) if (!this.reservations?.takesRoom(uid)) this.dirty.add(uid);
    }
    this.progressed();
  }

  private reconcile(uid: string): void {
    if (this.deleted.recall(uid)) return;
    const job = this.cache.get(uid);
    if (!job) return this.queue.forget(uid);
    if (this.writer.isWriting(job)) return;
    if (this.cache.isInvalid(uid)) return this.enqueue(job, "change");
    if (this.cache.isTombstone(uid) && this.deleted.leaveToRunner(job)) return;
    if (this.recovery.recover(job)) return;
    this.local.track(job);
    const leads = this.leadingSince(job) !== undefined;
    this.outbox.track(job, leads);
    this.progress.track(job, leads);
    this.notifier?.track(job);
    if (this.cache.isTombstone(uid) && !this.hasPartIn(job) && !this.deleted.hasWorkLeft(job)) return this.forget(job);

    const restsUntil = this.reservations?.restsUntil(job);
    const decision: Partial<Decision> | undefined = restsUntil ? { wakeAt: restsUntil } : this.decide(job);
    const { write, effects = [], wakeAt, dueSince } = decision ?? {};
    if (write) this.enqueue(job, write.urgency);
    else if (decision?.isExpired) this.enqueue(job, "note");
    else this.queue.withdraw(uid);
    this.alarms.set(uid, wakeAt ?? this.deleted.keepsOutboxUntil(job), placeOf(job) !== undefined);
    this.limiter.update(uid, this.demandOf(job, decision), this.ports.clock.now());
    this.reservations?.update(job, decision, this.limiter.turnOf(uid).granted);
    this.act(job, effects);
    if (leads) this.deleted.askAfterPredecessor(job);

    if (isDeleted(job) && !job.status.attempt) this.deleted.wakeSuccessor(job);
    const isAtRest = decision && !write && effects.length === 0 && dueSince === undefined;
    const isKnown = isDeleted(job) || (this.specCheck.of(job) !== "checking" && !this.recovery.isUnknown(job));
    if (isAtRest && isKnown) this.ownership.rested?.(job);
  }

  /** An outcome passes the claims only in a long queue. In a short one, that would just double the time to the last start. */
  private enqueue(job: ScheduledJob, urgency: Urgency): void {
    const waitsInLine = urgency === "outcome" && this.queue.size < SHORT_QUEUE;
    const rank = URGENCIES.indexOf(waitsInLine ? "change" : urgency);
    this.queue.add(job.metadata.uid, { ...placeInLine(job, rank), patienceMs: PATIENCE_MS[urgency] });
  }

  /** A job's turn in the queue. It is decided again, since it may have waited long. */
  private async write(uid: string): Promise<void> {
    const job = this.cache.get(uid);
    if (!job) return;
    if (this.cache.isInvalid(uid)) return this.cache.refresh(job);
    if (this.recovery.recover(job)) return;
    const { write, isExpired } = this.decide(job) ?? {};
    if (!write) return isExpired ? this.expire(job) : undefined;
    this.local.sending(job, write.status);
    this.reservations?.sending(job, write.status);
    await this.writer.write(job, write);
  }

  /** Whether the job's last write came before its next occurrence can be due. */
  private keepsUp(uid: string): boolean {
    const run = this.cache.get(uid)?.status.lastRun;
    return run?.trigger === "Schedule" && this.ports.clock.now() - Date.parse(run.scheduledAt) < SHORTEST_INTERVAL_MS;
  }

  private async expire(job: ScheduledJob): Promise<void> {
    await this.ports.store.expire(job);
    this.cache.invalidate(job.metadata.uid);
  }

  /** Undefined for a job that this replica neither leads nor runs. */
  private decide(job: ScheduledJob): Decision | undefined {
    // Followers check too, so that the handlers are loaded by the time that they lead.
    if (this.isOurs(job) && !isDeleted(job)) this.specCheck.require(job);
    const leadingSince = this.leadingSince(job);
    if (leadingSince === undefined && !this.hasPartIn(job)) return undefined;
    const facts = this.observe(job, leadingSince);
    const followed = facts.cronJob?.followed ?? job.status.followed;
    const settings = readSettings({ ...job, status: { followed } }, this.timezoneOf(job, facts.upstream?.first));
    const decision = decide(job, settings, facts);
    if (decision.write || leadingSince === undefined || !this.cache.isWiped(job.metadata.uid)) return decision;
    return { ...decision, write: { status: job.status, changes: [], urgency: "outcome" } };
  }

  /** The zone of a job that names none. A follower has that of its chain's first job, and keeps it if the chain breaks. */
  private timezoneOf(job: ScheduledJob, first: ScheduledJob | undefined): string | undefined {
    if (first) return readSettings(first, this.ownership.timezoneOf(first)).timing.timezone;
    return (job.spec.after && job.status.timezone) ?? this.ownership.timezoneOf(job);
  }

  /** Changes nothing, waits for nothing and never throws: a call that failed is one of the facts. */
  private observe(job: ScheduledJob, leadingSince: number | undefined): Facts {
    const { clock, process } = this.ports;
    const { uid } = job.metadata;
    // A replica with a wrong clock does not lead, but it still records its own attempts.
    const now = clock.now() - clockError(this.ports);
    const kubeJobs = this.ports.kubeJobs.cached(uid, job.metadata.namespace);
    const isUnknown = this.recovery.isUnknown(job);
    const isObserved = !isUnknown && (leadingSince !== undefined || this.local.owns(job));
    return {
      now,
      leadingSince,
      process,
      kubeJobs,
      dueBy: Math.min(this.ownership.dueBy ?? now, now),
      specCheck: this.specCheck.of(job),
      ledSince: this.ownership.ledSince?.(),
      observation: isObserved ? this.observeAttempt(job, kubeJobs, now) : undefined,
      occupied: this.local.isOccupied(job),
      predecessor: this.deleted.predecessorOf(job),
      predecessorRanFor: this.deleted.ranBefore(job),
      cronJob: this.ports.kubeJobs.cronJobOf?.(job),
      delivery: this.outbox.deliveryOf(job),
      notices: this.isOurs(job) ? this.notifier?.factsOf(job) : undefined,
      turn: this.limiter.turnOf(uid),
      offer: this.reservations?.offerFor(job),
      reservation: isUnknown ? "unknown" : this.reservations?.isHeld(job) ? "held" : undefined,
      isUnstored: this.cache.isUnstored(uid),
      isJournaled: (this.reservations?.outcomeIn(job) ?? this.recovery.outcomeOf(job)) !== undefined,
      ...this.chains.factsOf(job),
    };
  }

  private observeAttempt(job: ScheduledJob, kubeJobs: KubeJob[], now: number): Observation | undefined {
    const phase = isInitialised(job) ? phaseOf(job.status) : undefined;
    if (!phase) return undefined;
    const report = this.local.owns(job) ? this.local.report(job) : this.recovery.outcomeOf(job);
    if (report) return { report, confirmedAt: now };
    const runner = phase.attempt.process;
    const { ageMs, ...found } = runner
      ? this.remote.observe(runner, phase.run)
      : this.kubeJobs.observe(job, phase, kubeJobs);
    const notes = this.progress.of(job);
    if (notes && found.report.state === "running") found.report = { ...found.report, notes };
    return { ...found, confirmedAt: now - Math.round(ageMs) };
  }

  private act(job: ScheduledJob, effects: Effect[]): void {
    const calls: KubeJobEffect[] = [];
    for (const effect of effects) {
      if (effect.kind === "start") this.local.start(job);
      else if (effect.kind === "abort") this.local.abort(job);
      else if (effect.kind === "checkLiveness") this.remote.ask(job);
      else calls.push(effect);
    }
    this.kubeJobs.perform(job, calls);
  }

  private demandOf(job: ScheduledJob, decision: Partial<Decision> | undefined): Demand | undefined {
    if (!this.isOurs(job)) return undefined;
    const { metadata, spec, status } = job;
    const isFailing = this.queue.failuresOf(metadata.uid) > FAILURES_THAT_KEEP_ROOM;
    const outcomeIn = this.recovery.outcomeOf(job) ? "journal" : this.reservations?.outcomeIn(job);
    const isDue = Date.parse(status.reservation?.scheduledAt ?? "") <= this.ports.clock.now();
    const mayBeGoing = status.attempt ? isInitialised(job) : isDue && this.recovery.isUnknown(job);
    return {
      group: groupKey(job),
      limit: spec.concurrency?.limit ?? DEFAULTS.concurrencyLimit,
      handler: spec.mode === "Job" ? undefined : spec.handler,
      isRunning: (mayBeGoing && outcomeIn !== "journal") || this.local.isOccupied(job),
      isFinishing: outcomeIn === "next write",
      isReserved: decision?.startsReserved === true,
      dueSince: isFailing ? undefined : decision?.dueSince,
      throttle: decision?.throttle ?? throttleOf(status, this.ports.clock.now()),
    };
  }

  private forget(tombstone: ScheduledJob): void {
    const { uid } = tombstone.metadata;
    this.cache.forget(tombstone);
    this.limiter.update(uid, undefined, 0);
    this.kubeJobs.perform(tombstone, []);
    this.alarms.set(uid, undefined);
    const { queue, specCheck, local, kubeJobs, progress, announcer, reservations, chains } = this;
    for (const part of [queue, specCheck, local, kubeJobs, progress, announcer, reservations, chains])
      part?.forget(uid);
    this.deleted.forget(tombstone);
  }

  /** Whether this very process has something of the job to finish, whoever leads. */
  private hasPartIn(job: ScheduledJob): boolean {
    const hasReserved = reservationOf(job)?.process.id === this.ports.process.id;
    const hasNews = this.outbox.isBusyWith(job) || this.notifier?.hasUnstored(job) === true;
    return hasReserved || this.local.owns(job) || this.local.isOccupied(job) || hasNews;
  }

  private isOurs(job: ScheduledJob): boolean {
    return schedulerOf(job) === this.ownership.scheduler;
  }

  private leadingSince(job: ScheduledJob): number | undefined {
    return this.isOurs(job) && this.state !== "stopped" ? this.ownership.leadingSince(job) : undefined;
  }

  private failed(uid: string, error: unknown): void {
    const job = this.cache.get(uid);
    this.logFailure("could not reconcile; will try again", error, job && inLog(job));
  }

  private progressed(): void {
    for (const check of this.waiters) check();
  }
}
