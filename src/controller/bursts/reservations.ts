// The reservations that this replica makes, from the page that it opens to the last outcome. See docs/internals/bursts.md.
import type { Cancel } from "../../lib/clock.js";
import type { FailureLog } from "../../lib/failure-log.js";
import { placeOf, START_WINDOW_MS } from "../../api/phase.js";
import type { JournalPlace, ScheduledJob, ScheduledJobStatus } from "../../api/scheduled-job.js";
import { SHOW_RUNNING_AFTER_MS, type Decision } from "../../rules/decide.js";
import type { Offer } from "../../rules/facts.js";
import { SECOND } from "../../schedule/duration.js";
import type { ControllerPorts } from "../controller.js";
import type { LocalAttempts } from "../in-process/local-attempts.js";
import type { JobCache } from "../job-cache.js";
import type { ServerTime } from "../ports.js";
import { Forecast } from "./forecast.js";
import { isOpen, pageOf, type Entry, type Journal } from "./journal.js";
import { Probe } from "./probe.js";

/** Nothing is admitted any sooner than this before its time, by the API server's clock. */
export const EARLIEST_MS = 5 * SECOND;
/** Any later, a reservation would be in the way of the claim. */
const LEAST_LEAD_MS = SECOND;
/** A line that moves slower than this gains nothing from reservations, so they last no longer than it would take. */
const ADMITS_FOR = { leastMs: 30 * SECOND, msPerJob: 100 };
/** Runs that are this close share an entry, which keeps the page short. */
const TIME_STEP_MS = 250;
/** For so long after the due time, starts go before the recording of what the journal already has. */
const RUSH_MS = 10 * SECOND;
const REOPEN_MS = 10 * SECOND;
const RETRY_MS = 250;
const FAILURES_THAT_END_A_BURST = 3;

interface Burst {
  page: string;
  dueAt: number;
  startBy: number;
  /** `over`: its page takes no more. */
  state: "opening" | "open" | "over";
  /** How many of its slots have yet to start or to be released. */
  unstarted: number;
  /** What its page is to say of each slot. */
  entries: (Entry | undefined)[];
  uids: Set<string>;
}

interface Slot extends JournalPlace {
  uid: string;
  burst: Burst;
  /**
   * offered → held (its reservation is stored) → ready (it has room) → admitted (the journal says so) →
   * running → finishing → finished (the journal has the outcome). Until it runs, it can be released.
   */
  state: "offered" | "held" | "ready" | "admitted" | "running" | "finishing" | "finished" | "dropped";
  /** The version that `decide` last saw, and until when it may start, or once it runs, be left undecided. */
  decided?: { job: ScheduledJob; until: number };
}

const UNSTARTED: Slot["state"][] = ["offered", "held", "ready", "admitted"];

export type BurstPorts = Pick<
  ControllerPorts,
  "clock" | "store" | "livenessOf" | "process" | "serverTime" | "burstScale"
>;

export interface Dependencies {
  journal: Journal;
  cache: JobCache;
  local: LocalAttempts;
  logFailure: FailureLog;
  leadingSince(job: ScheduledJob): number | undefined;
  changed(this: void, uid: string): void;
  changedSoon(uids: Iterable<string>): void;
}

export class Reservations {
  readonly probe: Probe;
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
    private readonly on: Dependencies & { start(job: ScheduledJob): void },
  ) {
    this.forecast = new Forecast(ports, (dueAt, uids) => void this.open(dueAt, uids));
    this.probe = new Probe(ports, {
      waiting: () => this.waiting(),
      written: (job) => on.cache.written(job),
      failed: (error) => on.logFailure("could not probe the watch; will try again", error),
      changed: () => {
        for (const { uid, state } of this.pending) if (state === "admitted" || this.probe.isLagging) on.changed(uid);
        this.writeSoon();
      },
    });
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

  /** Until when a run that has just started, or whose outcome the journal has, needs no decision. */
  restsUntil(job: ScheduledJob): number | undefined {
    const slot = this.slotOf(job);
    if (!job.status.attempt || !slot?.burst.unstarted || !this.standing(slot)) return undefined;
    if (this.outcomeIn(job)) return slot.decided!.until;
    const { startedMs = 0 } = slot.burst.entries[slot.slot]!;
    const until = Math.min(slot.burst.dueAt + startedMs + SHOW_RUNNING_AFTER_MS, slot.decided!.until);
    return this.on.local.report(job).state === "running" && this.ports.clock.now() < until ? until : undefined;
  }

  /** Moves the job's slot on. Call each time that the job is reconciled. */
  update(job: ScheduledJob, decision: Partial<Decision> | undefined, hasRoom: boolean): void {
    const { uid } = job.metadata;
    this.forecast.set(uid, decision?.reservableAt);
    const slot = this.slotOf(job);
    if (!slot) return this.offer(uid, decision?.reservableAt);
    if (slot.state === "offered") slot.state = "held";
    const ended = slot.state === "running" && this.endOf(job, slot);
    if (ended) this.enter(slot, "finishing", ended);
    if (!UNSTARTED.includes(slot.state)) return;
    slot.decided = decision?.startsReserved ? { job, until: decision.wakeAt ?? Infinity } : undefined;
    if (slot.decided && hasRoom) this.advance(slot);
    else if (slot.state === "ready") slot.state = "held";
  }

  /** The job's group has room for it. Says whether that has been dealt with, since its last decision foresaw it. */
  takesRoom(uid: string): boolean {
    const slot = this.slots.get(uid);
    return slot?.state === "held" && this.advance(slot);
  }

  /** Call before sending any status. One without the reservation may commit at any time, so that must never start. */
  sending(job: ScheduledJob, { reservation }: ScheduledJobStatus): void {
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
    const [slot, place] = [this.slots.get(job.metadata.uid), placeOf(job)];
    return slot && slot.page === place?.page && slot.slot === place.slot ? slot : undefined;
  }

  /** A write that failed may yet commit and wipe the page, so no name is used for a second try. */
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
      await this.on.journal.open(page);
      if (burst.state === "opening") burst.state = "open";
      this.failures = 0;
      this.on.changedSoon(uids);
    } catch (error) {
      this.on.logFailure("could not open the journal; jobs that are due together will start one by one", error);
      const reopen = (): void => ((this.timers.reopen = undefined), this.forecast.planSoon());
      if (burst.state === "opening") this.timers.reopen ??= clock.after(REOPEN_MS, reopen);
      burst.state = "over";
    }
  }

  private isReserving({ state, dueAt }: Burst): boolean {
    return state === "open" && this.ports.clock.now() < dueAt - LEAST_LEAD_MS;
  }

  /** For a job whose status names no slot. An offer stays while a write that took it up may be on its way. */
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
    this.on.changed(uid);
  }

  /** The job, if its slot's decision still holds. */
  private standing({ uid, decided, burst }: Slot): ScheduledJob | undefined {
    const holds = decided && burst.state === "open" && this.ports.clock.now() < decided.until;
    const job = holds && this.on.cache.get(uid) === decided.job ? decided.job : undefined;
    return job && this.on.leadingSince(job) !== undefined ? job : undefined;
  }

  /** Takes a slot that has room one step nearer to its start. Gives false if the job has to be decided first. */
  private advance(slot: Slot): boolean {
    const { clock, serverTime } = this.ports;
    const { burst } = slot;
    const [job, entry] = [this.standing(slot), burst.entries[slot.slot]];
    if (!job) return false;
    // Others count an attempt as gone from when it was admitted.
    const isStale = slot.state === "admitted" && clock.now() - burst.dueAt - entry!.startedMs! > START_WINDOW_MS;
    if (this.probe.isLagging || isStale || serverTime() < burst.dueAt - EARLIEST_MS) {
      this.drop(slot);
      this.on.changed(slot.uid);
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
    const job = this.on.cache.startReserved(reserved, { at: now, noticedAt: now });
    slot.state = "running";
    slot.decided = { job, until: Math.min(burst.dueAt + RUSH_MS, Date.parse(job.status.nextRunAt ?? "") || Infinity) };
    this.pending.delete(slot);
    this.on.local.sending(reserved, job.status);
    this.on.start(job);
    if (--burst.unstarted === 0) this.on.changedSoon(burst.uids);
  }

  private drop(slot: Slot): void {
    slot.burst.unstarted--;
    slot.state = "dropped";
    if (slot.burst.entries[slot.slot]) this.enter(slot, "dropped", undefined);
    else this.pending.delete(slot);
  }

  /** An entry holds no error or checkpoint, so a run that has one keeps its room until its status is written. */
  private endOf(job: ScheduledJob, { burst }: Slot): Entry | undefined {
    const report = job.status.attempt && this.on.local.report(job);
    if (report?.state !== "ended" || report.notes?.checkpoint) return undefined;
    const { outcome, startedAt = NaN, endedAt = NaN } = report;
    if (outcome.kind !== "succeeded" && outcome.kind !== "skipped") return undefined;
    return { mark: outcome.kind, startedMs: timeOn(burst, startedAt), endedMs: timeOn(burst, endedAt) };
  }

  private waiting(): ScheduledJob[] {
    const now = this.ports.clock.now();
    const isWaiting = ({ state, burst }: Slot): boolean =>
      burst.dueAt <= now && burst.state === "open" && state !== "offered" && UNSTARTED.includes(state);
    const jobs = [...this.slots.values()].filter(isWaiting).map(({ uid }) => this.on.cache.get(uid));
    return jobs.filter((job): job is ScheduledJob => job?.status.reservation !== undefined);
  }

  private enter(slot: Slot, state: Slot["state"], entry: Entry | undefined): void {
    slot.state = state;
    slot.burst.entries[slot.slot] = entry;
    if (slot.burst.state !== "open") return;
    this.pending.add(slot);
    this.writeSoon();
  }

  /** Not at once, so that all that ends in this turn of the event loop shares the write. */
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
    for (const [slot, state] of this.failures === 0 ? sent : []) {
      if (slot.state !== state || slot.burst.state !== "open") continue;
      slot.state = state === "ready" ? "admitted" : state === "finishing" ? "finished" : state;
      this.pending.delete(slot);
      if (state !== "ready" || !this.advance(slot)) this.on.changed(slot.uid);
    }
    this.writeSoon();
  }

  private async store(bursts: Burst[]): Promise<void> {
    const pages = Object.fromEntries(bursts.map(({ page, entries }) => [page, pageOf(entries)]));
    this.isWriting = true;
    const stored = await this.on.journal
      .update(pages, (page) => this.isNeeded(page))
      .catch((error: unknown) => this.on.logFailure("could not write the journal; will try again", error));
    this.isWriting = false;
    this.failures = stored ? 0 : this.failures + 1;
    for (const burst of bursts) {
      if (stored ? isOpen(stored[burst.page]) : this.failures < FAILURES_THAT_END_A_BURST) continue;
      burst.state = "over";
      this.on.changedSoon(burst.uids);
    }
  }

  /** Only a cache that a probe has just shown to be fresh can say that no job names a page. */
  private isNeeded(page: string): boolean {
    if ([...this.bursts].some((burst) => burst.page === page) || !this.probe.isFreshSince(0)) return true;
    return this.on.cache.existing().some((job) => placeOf(job)?.page === page);
  }
}

function timeOn({ dueAt }: Burst, time: number): number {
  return Math.max(0, Math.floor((time - dueAt) / TIME_STEP_MS) * TIME_STEP_MS);
}
