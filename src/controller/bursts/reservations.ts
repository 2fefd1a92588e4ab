// The reservations that this replica makes, from the page that it opens in the journal to the last outcome.
// docs/internals/bursts.md has the protocol.
//
// What must always hold: a reserved run starts only after the journal says that it is admitted, only while a fresh probe
// vouches for the cache, and only if its job has not changed since the rules last said that it may start.
import type { Cancel } from "../../lib/clock.js";
import { placeOf, START_WINDOW_MS } from "../../api/phase.js";
import type { JournalPlace, ScheduledJob, ScheduledJobStatus } from "../../api/scheduled-job.js";
import { SHOW_RUNNING_AFTER_MS } from "../../rules/decide.js";
import type { Offer } from "../../rules/facts.js";
import { SECOND } from "../../schedule/duration.js";
import type { Host, Verdict } from "../feature.js";
import type { LocalAttempts } from "../in-process/local-attempts.js";
import type { ServerTime } from "../ports.js";
import { Forecast } from "./forecast.js";
import { isOpen, pageOf, type Entry, type Journal } from "./journal.js";
import type { BurstPorts } from "./ports.js";
import { Probe } from "./probe.js";
import type { UnrecordedStarts } from "./unrecorded-starts.js";

/** Nothing is admitted any sooner than this before its time, by the API server's clock. */
export const EARLIEST_MS = 5 * SECOND;
/** Closer to the due time than this, the write of a reservation would only delay an ordinary claim. */
const LEAST_LEAD_MS = SECOND;
/** For how long after its due time a burst admits runs. A line that moves slower than this gains nothing from reservations. */
const ADMITS_FOR = { leastMs: 30 * SECOND, msPerJob: 100 };
/** The journal's times are rounded to this, so that many runs have the same entry and the page stays short. */
const TIME_STEP_MS = 250;
/** For this long after the due time, outcomes that the journal has are not written to status while runs wait to start. */
const STARTS_FIRST_MS = 10 * SECOND;
const REOPEN_MS = 10 * SECOND;
const RETRY_MS = 250;
const FAILURES_THAT_END_A_BURST = 3;

interface Burst {
  page: string;
  dueAt: number;
  startBy: number;
  /** `over`: nothing more is written to its page, and its slots that have not started never will. */
  state: "opening" | "open" | "over";
  /** How many of its slots have yet to start or to be dropped. */
  unstarted: number;
  /** What its page is to say of each slot. */
  entries: (Entry | undefined)[];
  uids: Set<string>;
}

interface Slot extends JournalPlace {
  uid: string;
  burst: Burst;
  /**
   * offered    The job may write a reservation for this slot.
   * held       The reservation is stored.
   * ready      The run is due, and its turn is granted.
   * admitted   The journal says that it may start.
   * running    Its handler has been called.
   * finishing  It has ended, and the journal's next write will say so.
   * finished   The journal has its outcome.
   * dropped    It will never start from this slot. A slot can be dropped until it runs.
   */
  state: "offered" | "held" | "ready" | "admitted" | "running" | "finishing" | "finished" | "dropped";
  /**
   * The cache's revision of the job that the rules last decided, and until when that decision holds. Before the start,
   * it is that the run may start. After the start, it is that nothing needs to be written yet.
   */
  decided?: { revision: number | undefined; until: number };
}

const UNSTARTED: Slot["state"][] = ["offered", "held", "ready", "admitted"];

interface Parts {
  journal: Journal;
  starts: UnrecordedStarts;
  localAttempts: LocalAttempts;
}

export class Reservations {
  private readonly probe: Probe;
  private readonly forecast: Forecast;
  private readonly bursts = new Set<Burst>();
  private readonly slots = new Map<string, Slot>();
  /** The slots that wait for a probe or for the journal. */
  private readonly pending = new Set<Slot>();
  private pages = 0;
  private failures = 0;
  private isWriting = false;
  private readonly timers: { write?: Cancel; reopen?: Cancel } = {};

  constructor(
    private readonly ports: BurstPorts & { serverTime: ServerTime },
    private readonly host: Host,
    private readonly parts: Parts,
  ) {
    this.forecast = new Forecast(ports, (dueAt, uids) => void this.open(dueAt, uids));
    this.probe = new Probe(ports, {
      waiting: () => this.waiting(),
      written: (job) => host.cache.written(job),
      failed: (error) => host.logFailure("could not probe the watch; will try again", error),
      changed: () => {
        for (const { uid, state } of this.pending) if (state === "admitted" || this.probe.isLagging) host.wake(uid);
        this.writeSoon();
      },
    });
    host.cache.subscribe({ watched: (job) => this.probe.saw(job) });
  }

  get isProbing(): boolean {
    return this.probe.isActive;
  }

  get isIdle(): boolean {
    return this.slots.size === 0;
  }

  offerFor({ metadata }: ScheduledJob): Offer | undefined {
    const { state, burst, page = "", slot = 0 } = this.slots.get(metadata.uid) ?? {};
    const isOffered = state === "offered" && burst && this.isReserving(burst);
    return isOffered ? { dueAt: burst.dueAt, startBy: burst.startBy, place: { page, slot } } : undefined;
  }

  /** Whether the job's reservation can still be admitted. */
  isHeld(job: ScheduledJob): boolean {
    const slot = this.slotOf(job);
    return slot?.burst.state === "open" && UNSTARTED.includes(slot.state);
  }

  /** Whether the journal has the outcome of the job's attempt, or gets it with its next write. */
  outcomeIn(job: ScheduledJob): "journal" | "next write" | undefined {
    const slot = this.slotOf(job);
    if (slot?.state === "finished") return "journal";
    return slot?.burst.state === "open" && this.endOf(job, slot) ? "next write" : undefined;
  }

  /**
   * Until when the job needs no decision, because its run has only just started or the journal has its outcome.
   * That leaves the processor to the runs of the burst that have yet to start.
   */
  needsNoDecisionUntil(job: ScheduledJob): number | undefined {
    const slot = this.slotOf(job);
    if (!job.status.attempt || !slot?.burst.unstarted || !this.unchangedJob(slot)) return undefined;
    if (this.outcomeIn(job)) return slot.decided!.until;
    const { startedMs = 0 } = slot.burst.entries[slot.slot]!;
    const until = Math.min(slot.burst.dueAt + startedMs + SHOW_RUNNING_AFTER_MS, slot.decided!.until);
    return this.parts.localAttempts.report(job).state === "running" && this.ports.clock.now() < until
      ? until
      : undefined;
  }

  /** Moves the job's slot on. Call each time that the job is reconciled. */
  update(job: ScheduledJob, decision: Verdict, hasRoom: boolean): void {
    const { uid } = job.metadata;
    this.forecast.set(uid, decision?.reservableAt);
    const slot = this.slotOf(job);
    if (!slot) return this.offer(uid, decision?.reservableAt);
    if (slot.state === "offered") slot.state = "held";
    const ended = slot.state === "running" && this.endOf(job, slot);
    if (ended) this.enter(slot, "finishing", ended);
    if (!UNSTARTED.includes(slot.state)) return;
    const revision = this.host.cache.revisionOf(uid);
    slot.decided = decision?.startsReserved ? { revision, until: decision.wakeAt ?? Infinity } : undefined;
    if (slot.decided && hasRoom) this.advance(slot);
    else if (slot.state === "ready") slot.state = "held";
  }

  /** The job's turn has been granted. Gives true if its last decision still holds, so that it needs no new one to start. */
  takesTurn(uid: string): boolean {
    const slot = this.slots.get(uid);
    return slot?.state === "held" && this.advance(slot);
  }

  /**
   * A status write that drops the reservation may commit even if we never get its answer. From then on another replica
   * can claim the run, so give up the slot before sending.
   */
  beforeWrite(job: ScheduledJob, { reservation }: ScheduledJobStatus): void {
    const slot = this.slotOf(job);
    if (slot && UNSTARTED.includes(slot.state) && reservation?.slot !== slot.slot) this.drop(slot);
  }

  forget(uid: string): void {
    this.forecast.set(uid, undefined);
    this.offer(uid, undefined);
  }

  stop(): void {
    for (const part of [this.forecast, this.probe]) part.stop();
    for (const burst of this.bursts) burst.state = "over";
    for (const cancel of Object.values(this.timers)) cancel?.();
  }

  /** The slot that this version of the job names. */
  private slotOf(job: ScheduledJob): Slot | undefined {
    const slot = this.slots.get(job.metadata.uid);
    const place = placeOf(job);
    return slot && slot.page === place?.page && slot.slot === place.slot ? slot : undefined;
  }

  /** Each try opens a page with a new name. A write that failed may yet commit, and would then empty a page of that name. */
  private async open(dueAt: number, uids: Set<string>): Promise<void> {
    const { clock, process } = this.ports;
    for (const each of this.bursts) if (each.uids.size === 0 && each.dueAt < clock.now()) this.bursts.delete(each);
    const hasBegun = [...this.bursts].some((each) => each.dueAt === dueAt && each.state !== "over");
    if (hasBegun || this.timers.reopen || clock.now() >= dueAt - LEAST_LEAD_MS) return;
    const page = `${process.id}-${++this.pages}`;
    const startBy = dueAt + ADMITS_FOR.leastMs + uids.size * ADMITS_FOR.msPerJob;
    const burst: Burst = { page, dueAt, startBy, state: "opening", unstarted: 0, entries: [], uids: new Set() };
    this.bursts.add(burst);
    try {
      await this.parts.journal.open(page);
      if (burst.state === "opening") burst.state = "open";
      this.failures = 0;
      this.host.wakeGradually(uids);
    } catch (error) {
      this.host.logFailure("could not open the journal; jobs that are due together will start one by one", error);
      const reopen = (): void => {
        this.timers.reopen = undefined;
        this.forecast.planSoon();
      };
      if (burst.state === "opening") this.timers.reopen ??= clock.after(REOPEN_MS, reopen);
      burst.state = "over";
    }
  }

  private isReserving({ state, dueAt }: Burst): boolean {
    return state === "open" && this.ports.clock.now() < dueAt - LEAST_LEAD_MS;
  }

  /**
   * Offers a slot to a job whose status names none, or takes its offer back. An offer for the same time stays even when it
   * is too late to reserve, since the write that takes it up may be on its way.
   */
  private offer(uid: string, dueAt: number | undefined): void {
    const before = this.slots.get(uid);
    if (before?.state === "offered" && before.burst.dueAt === dueAt && before.burst.state === "open") return;
    if (before && UNSTARTED.includes(before.state)) this.drop(before);
    before?.burst.uids.delete(uid);
    this.slots.delete(uid);
    const burst = [...this.bursts].find((each) => each.dueAt === dueAt && this.isReserving(each));
    if (!burst) return;
    burst.uids.add(uid);
    burst.unstarted++;
    this.slots.set(uid, { uid, burst, page: burst.page, slot: burst.entries.push(undefined) - 1, state: "offered" });
    this.host.wake(uid);
  }

  /** The slot's job, if the last decision about it still holds and this replica still leads. */
  private unchangedJob({ uid, decided, burst }: Slot): ScheduledJob | undefined {
    const holds = decided && burst.state === "open" && this.ports.clock.now() < decided.until;
    const { cache } = this.host;
    const job = holds && cache.revisionOf(uid) === decided.revision ? cache.get(uid) : undefined;
    return job && this.host.leadingSince(job) !== undefined ? job : undefined;
  }

  /** Takes a slot that has room one step nearer to its start. Gives false if the job has to be decided first. */
  private advance(slot: Slot): boolean {
    const { clock, serverTime } = this.ports;
    const { burst } = slot;
    const job = this.unchangedJob(slot);
    const entry = burst.entries[slot.slot];
    if (!job) return false;
    // Another leader counts the attempt's timeout from its admission, so it must not start much later than that.
    const isStale = slot.state === "admitted" && clock.now() - burst.dueAt - entry!.startedMs! > START_WINDOW_MS;
    if (this.probe.isLagging || isStale || serverTime() < burst.dueAt - EARLIEST_MS) {
      this.drop(slot);
      this.host.wake(slot.uid);
    } else if (slot.state === "admitted" && this.probe.isFreshSince(burst.dueAt)) {
      this.start(job, slot);
    } else {
      this.enter(slot, slot.state === "held" ? "ready" : slot.state, entry);
      this.probe.start();
    }
    return true;
  }

  private start(reserved: ScheduledJob, slot: Slot): void {
    const { burst } = slot;
    const now = this.ports.clock.now();
    const job = this.parts.starts.add(reserved, { at: now, noticedAt: now });
    slot.state = "running";
    const { nextRunAt } = job.status;
    slot.decided = {
      revision: this.host.cache.revisionOf(slot.uid),
      until: Math.min(burst.dueAt + STARTS_FIRST_MS, nextRunAt ? Date.parse(nextRunAt) : Infinity),
    };
    this.pending.delete(slot);
    this.parts.localAttempts.beforeWrite(reserved, job.status);
    this.parts.localAttempts.start(job);
    if (--burst.unstarted === 0) this.host.wakeGradually(burst.uids);
  }

  private drop(slot: Slot): void {
    slot.burst.unstarted--;
    slot.state = "dropped";
    if (slot.burst.entries[slot.slot]) this.enter(slot, "dropped", undefined);
    else this.pending.delete(slot);
  }

  /**
   * The journal's entry for a run that has ended. An entry cannot hold an error or a checkpoint, so a run with either gets
   * none, and keeps its room in the group until its status is written.
   */
  private endOf(job: ScheduledJob, { burst }: Slot): Entry | undefined {
    const report = job.status.attempt && this.parts.localAttempts.report(job);
    if (report?.state !== "ended" || report.notes?.checkpoint) return undefined;
    const { outcome, startedAt, endedAt } = report;
    if (startedAt === undefined || endedAt === undefined) return undefined;
    if (outcome.kind !== "succeeded" && outcome.kind !== "skipped") return undefined;
    return { mark: outcome.kind, startedMs: timeOn(burst, startedAt), endedMs: timeOn(burst, endedAt) };
  }

  private waiting(): ScheduledJob[] {
    const now = this.ports.clock.now();
    const isWaiting = ({ state, burst }: Slot): boolean =>
      burst.dueAt <= now && burst.state === "open" && state !== "offered" && UNSTARTED.includes(state);
    const jobs = [...this.slots.values()].filter(isWaiting).map(({ uid }) => this.host.cache.get(uid));
    return jobs.filter((job): job is ScheduledJob => job?.status.reservation !== undefined);
  }

  /** Moves the slot to a state that the journal has yet to be told of. */
  private enter(slot: Slot, state: Slot["state"], entry: Entry | undefined): void {
    slot.state = state;
    slot.burst.entries[slot.slot] = entry;
    if (slot.burst.state !== "open") return;
    this.pending.add(slot);
    this.writeSoon();
  }

  /** The write waits for a timer, so that all the runs that end in this turn of the event loop share it. */
  private writeSoon(): void {
    if (this.isWriting || this.pending.size === 0) return;
    this.timers.write ??= this.ports.clock.after(this.failures > 0 ? RETRY_MS : 0, () => void this.write());
  }

  /** One write reports the runs that have ended, and admits those that take their room. */
  private async write(): Promise<void> {
    this.timers.write = undefined;
    const sent = new Map<Slot, Slot["state"]>();
    for (const slot of this.pending) {
      const { state, burst } = slot;
      if (state === "held" || burst.state !== "open") this.pending.delete(slot);
      else if (state === "ready" && this.probe.isFreshSince(burst.dueAt)) {
        burst.entries[slot.slot] = { mark: "admitted", startedMs: timeOn(burst, this.ports.clock.now()) };
        sent.set(slot, state);
      } else if (state === "finishing" || state === "dropped") sent.set(slot, state);
    }
    if (sent.size === 0) return;
    await this.store([...new Set([...sent.keys()].map(({ burst }) => burst))]);
    const wasStored = this.failures === 0;
    for (const [slot, state] of wasStored ? sent : []) {
      if (slot.state !== state || slot.burst.state !== "open") continue;
      if (state === "ready") slot.state = "admitted";
      if (state === "finishing") slot.state = "finished";
      this.pending.delete(slot);
      if (state !== "ready" || !this.advance(slot)) this.host.wake(slot.uid);
    }
    this.writeSoon();
  }

  private async store(bursts: Burst[]): Promise<void> {
    const pages = Object.fromEntries(bursts.map(({ page, entries }) => [page, pageOf(entries)]));
    this.isWriting = true;
    const stored = await this.parts.journal
      .update(pages, (page) => this.isNeeded(page))
      .catch((error: unknown) => this.host.logFailure("could not write the journal; will try again", error));
    this.isWriting = false;
    this.failures = stored ? 0 : this.failures + 1;
    for (const burst of bursts) {
      const goesOn = stored ? isOpen(stored[burst.page]) : this.failures < FAILURES_THAT_END_A_BURST;
      if (goesOn) continue;
      burst.state = "over";
      this.host.wakeGradually(burst.uids);
    }
  }

  /** A page is needed while a job names it. Only a cache that a probe has just vouched for can show that none does. */
  private isNeeded(page: string): boolean {
    if ([...this.bursts].some((burst) => burst.page === page) || !this.probe.isFreshSince(0)) return true;
    return this.host.cache.existing().some((job) => placeOf(job)?.page === page);
  }
}

function timeOn({ dueAt }: Burst, time: number): number {
  return Math.max(0, Math.floor((time - dueAt) / TIME_STEP_MS) * TIME_STEP_MS);
}
