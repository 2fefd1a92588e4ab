// Starts the runs that this replica has reserved, and enters their ends in the journal.
//
// What must always hold: a reserved run starts only after the stored page has admitted it, only while a fresh probe
// vouches for the cache, and only if its job has not changed since the rules last said that it may start.
import { placeOf, START_WINDOW_MS } from "../../api/phase.js";
import type { ScheduledJob, ScheduledJobStatus } from "../../api/scheduled-job.js";
import { SHOW_RUNNING_AFTER_MS } from "../../rules/reservation.js";
import { SECOND } from "../../schedule/duration.js";
import { optionalTime } from "../../schedule/instant.js";
import { Alarms } from "../alarms.js";
import type { ConcurrencyLimiter } from "../concurrency/limiter.js";
import type { Host, PendingWork, Verdict } from "../feature.js";
import type { LocalAttempts } from "../in-process/local-attempts.js";
import type { ServerTime } from "../ports.js";
import type { Burst, Slot, Validity } from "./burst.js";
import { EarlyDemands } from "./early-demands.js";
import type { Journal } from "./journal.js";
import { ADMITTED, isEnd, LATEST_END_MS, type Entry } from "./page.js";
import { PageWriter } from "./page-writer.js";
import type { BurstPorts } from "./ports.js";
import { Probe } from "./probe.js";
import { Reservations } from "./reservations.js";
import type { UnrecordedStarts } from "./unrecorded-starts.js";

/** Nothing is admitted any sooner than this before its time, by the API server's clock. */
export const EARLIEST_MS = 5 * SECOND;
/** For this long after the due time, runs that have ended wait to be logged and recorded while others wait to start. */
const STARTS_FIRST_MS = 10 * SECOND;

interface Parts {
  journal: Journal;
  starts: UnrecordedStarts;
  localAttempts: LocalAttempts;
  limiter: ConcurrencyLimiter;
}

export class Dispatcher {
  readonly reservations: Reservations;
  readonly earlyDemands: EarlyDemands;
  readonly pageWriter: PageWriter;
  private readonly probe: Probe;
  /** Passes that no start waits for. They are put off until the journal's next write has been sent. */
  private readonly laterPasses: Alarms;

  constructor(
    private readonly ports: BurstPorts & { serverTime: ServerTime },
    private readonly host: Host,
    private readonly parts: Parts,
  ) {
    this.laterPasses = new Alarms(ports.clock, (uid) => host.wakeGradually([uid]));
    this.reservations = new Reservations(ports, host, parts.journal, (slot) => this.drop(slot));
    this.earlyDemands = new EarlyDemands(ports.clock, host, {
      limiter: parts.limiter,
      reservations: this.reservations,
      // The first probe is then on its way while the first runs are admitted.
      onDue: () => this.probe.start(),
    });
    this.pageWriter = new PageWriter({ clock: ports.clock, journal: parts.journal }, host, {
      stored: (slot) =>
        slot.entry === ADMITTED ? this.advanceOrWake(slot) : this.laterPasses.wakeGradually([slot.uid]),
      isNeeded: (page) => this.isNeeded(page),
    });
    this.probe = new Probe(ports, {
      waiting: () => this.dueJobs(),
      written: (job) => host.cache.written(job),
      failed: (error) => host.logFailure("could not probe the watch; will try again", error),
      changed: () => this.dueSlots().forEach((slot) => slot.storedEntry && this.advanceOrWake(slot)),
    });
    host.cache.subscribe({ watched: (job) => this.probe.saw(job) });
  }

  get isProbing(): boolean {
    return this.probe.isActive;
  }

  pending(): PendingWork | undefined {
    // An end that is on its way to the journal is announced once it is there.
    if (!this.pageWriter.isIdle) return "deliveries";
    return [...this.reservations.bursts].some(({ waiting }) => waiting.size > 0) ? "runs" : undefined;
  }

  /** Enters the end of the job's run, if the journal can hold it. */
  track(job: ScheduledJob, slot: Slot): void {
    const { burst } = slot;
    const isGoing = slot.entry === ADMITTED && !slot.isWaiting;
    if (!isGoing || !burst.isOpen || this.pageWriter.isFull) return;
    const end = this.endOf(job, burst);
    if (!end || this.host.leadingSince(job) === undefined) return;
    this.pageWriter.enter(slot, end);
    burst.undelivered.add(slot.uid);
    burst.hasUnmarkedEnds = true;
  }

  /**
   * Until when the job needs no decision, because its run has only just started or the journal has its end.
   * That leaves the processor to the runs of the burst that have yet to start.
   */
  needsNoDecisionUntil(job: ScheduledJob, slot: Slot): number | undefined {
    const { attempt } = job.status;
    const { burst, writeRespite } = slot;
    if (!attempt || !writeRespite || burst.waiting.size === 0) return undefined;
    if (!this.unchangedJob(slot, writeRespite)) return undefined;
    // Listeners are not kept waiting: if the job is deleted and this process then crashes, they may never get the run.
    if (isEnd(slot.storedEntry) && this.ports.durableListeners?.length) return undefined;
    if (isEnd(slot.entry)) return writeRespite.until;
    const until = Math.min(Date.parse(attempt.startedAt) + SHOW_RUNNING_AFTER_MS, writeRespite.until);
    const isRunning = this.parts.localAttempts.report(job).state === "running";
    return isRunning && this.ports.clock.now() < until ? until : undefined;
  }

  /** Takes the latest decision about a job whose slot is waiting, and admits, starts or drops that slot. */
  onDecision(job: ScheduledJob, slot: Slot, verdict: Verdict, hasRoom: boolean): void {
    const revision = this.host.cache.revisionOf(slot.uid);
    slot.startPermit = verdict?.startsReserved ? { revision, until: verdict.wakeAt ?? Infinity } : undefined;
    if (slot.startPermit && hasRoom) this.advance(slot);
    else if (slot.entry || this.host.leadingSince(job) === undefined) this.drop(slot);
  }

  /**
   * A status write that drops the reservation may commit even if we never get its answer. From then on another replica
   * can claim the run, so give up the slot before sending.
   */
  beforeWrite(slot: Slot, { reservation }: ScheduledJobStatus): void {
    if (reservation?.page !== slot.burst.page || reservation.slot !== slot.index) this.drop(slot);
  }

  /** Admits or starts the run of a slot that has room. Gives false if the job has to be decided first. */
  advance(slot: Slot): boolean {
    const { clock, serverTime } = this.ports;
    const { burst } = slot;
    const job = slot.isWaiting && slot.startPermit && this.unchangedJob(slot, slot.startPermit);
    const now = clock.now();
    if (!job || now < burst.dueAt) return false;
    // A new leader counts the attempt's timeout from when it finds the admission, so the run must not start much later.
    const isStale = now - (slot.admittedAt ?? now) > START_WINDOW_MS;
    if (this.probe.isLagging || isStale || serverTime() < burst.dueAt - EARLIEST_MS) {
      this.drop(slot);
    } else if (slot.storedEntry && this.probe.isFreshSince(burst.dueAt)) {
      this.start(job, slot);
    } else {
      if (!slot.entry) this.admit(slot);
      this.probe.start();
    }
    return true;
  }

  stop(): void {
    for (const part of [this.reservations, this.pageWriter, this.probe, this.earlyDemands, this.laterPasses])
      part.stop();
  }

  private advanceOrWake(slot: Slot): void {
    if (!this.advance(slot)) this.host.wake(slot.uid);
  }

  /** The slot's job, if a decision about it still holds and this replica still leads. */
  private unchangedJob({ uid, burst }: Slot, { revision, until }: Validity): ScheduledJob | undefined {
    const { cache } = this.host;
    const holds = burst.isOpen && this.ports.clock.now() < until && cache.revisionOf(uid) === revision;
    const job = holds ? cache.get(uid) : undefined;
    return job && this.host.leadingSince(job) !== undefined ? job : undefined;
  }

  private admit(slot: Slot): void {
    slot.admittedAt = this.ports.clock.now();
    this.pageWriter.enter(slot, ADMITTED);
  }

  private start(reserved: ScheduledJob, slot: Slot): void {
    const { starts, localAttempts } = this.parts;
    const now = this.ports.clock.now();
    const job = starts.add(reserved, { at: now, noticedAt: now });
    slot.startPermit = undefined;
    slot.writeRespite = {
      revision: this.host.cache.revisionOf(slot.uid),
      until: Math.min(slot.burst.dueAt + STARTS_FIRST_MS, optionalTime(job.status.nextRunAt) ?? Infinity),
    };
    localAttempts.beforeWrite(reserved, job.status);
    localAttempts.start(job);
    this.laterPasses.wakeGradually([slot.uid]);
    this.endWait(slot);
  }

  /** The slot's run will never start from it. Its job then drops the reservation, and claims the run as usual. */
  private drop(slot: Slot): void {
    if (!slot.isWaiting) return;
    if (slot.entry) this.pageWriter.enter(slot, undefined);
    this.host.wake(slot.uid);
    this.endWait(slot);
  }

  private endWait(slot: Slot): void {
    const { waiting, uids } = slot.burst;
    waiting.delete(slot);
    if (waiting.size === 0) this.host.wakeGradually(uids);
  }

  /**
   * The entry for a run that has ended. An entry cannot hold an error or a checkpoint, so a run with either gets none,
   * and keeps its room in the group until its status is written.
   */
  private endOf(job: ScheduledJob, { dueAt }: Burst): Entry | undefined {
    const report = job.status.attempt && this.parts.localAttempts.report(job);
    if (report?.state !== "ended" || report.endedAt === undefined || report.notes?.checkpoint) return undefined;
    const { kind } = report.outcome;
    const endedMs = Math.max(0, report.endedAt - dueAt);
    return (kind === "succeeded" || kind === "skipped") && endedMs <= LATEST_END_MS
      ? { mark: kind, endedMs }
      : undefined;
  }

  private dueSlots(): Slot[] {
    const now = this.ports.clock.now();
    return [...this.reservations.bursts].flatMap(({ isOpen, dueAt, waiting }) =>
      isOpen && dueAt <= now ? [...waiting] : [],
    );
  }

  /** The jobs whose reserved runs are due and have not started. */
  private dueJobs(): ScheduledJob[] {
    const jobs = this.dueSlots().map(({ uid }) => this.host.cache.get(uid));
    return jobs.filter(
      (job): job is ScheduledJob =>
        job?.status.reservation !== undefined && this.reservations.slotOf(job) !== undefined,
    );
  }

  /** A page is needed while a job names it. Only a cache that a probe has just vouched for can show that none does. */
  private isNeeded(page: string): boolean {
    const now = this.ports.clock.now();
    const isOwn = [...this.reservations.bursts].some((burst) => burst.page === page && !burst.isSpent(now));
    return isOwn || !this.probe.isFreshSince(0) || this.host.cache.all().some((job) => placeOf(job)?.page === page);
  }
}
