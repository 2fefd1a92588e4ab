// Takes status writes off the path of many jobs that are due together. docs/bursts.md has the protocol.
import { soon, type Cancel, type Clock } from "../../lib/clock.js";
import {
  openRequests,
  type ScheduledJob,
  type ScheduledJobStatus,
  type SchedulerProcess,
} from "../../resource/scheduled-job.js";
import { readSettings } from "../../resource/settings.js";
import { asStored, type Decision, type Write } from "../../runs/decide.js";
import { SECOND } from "../../time/duration.js";
import type { ServerTime, Watcher } from "../ports.js";
import { Burst, type Slot, type Surroundings } from "./burst.js";
import { Forecast, type Scale } from "./forecast.js";
import { Inheritance } from "./inheritance.js";
import { Journal, type JournalStore } from "./journal.js";
import { cancelled, givenBack, probed, reservationOf, reserved, takenUp } from "./reservation.js";

const LEAST_LEAD_MS = SECOND;
const REOPEN_MS = 10 * SECOND;
/** Deciding thousands of jobs at once would block the event loop for seconds. */
const PACE = { jobs: 50, everyMs: 20 };
const AT_REST: Decision = {
  ...{ write: undefined, effects: [], wakeAt: undefined, dueSince: undefined },
  ...{ isExpired: false, throttle: Infinity },
};

export interface BurstPorts {
  clock: Clock;
  process: SchedulerProcess;
  serverTime?: ServerTime;
  /** Without it, and without `serverTime`, nothing is reserved. */
  journal?: JournalStore;
  burstScale?: Scale;
}

export interface Host extends Pick<Surroundings, "local" | "logFailure" | "current" | "leads" | "changed"> {
  jobs(): ScheduledJob[];
  /** What the ordinary rules would write at that time, if the job's group had room. */
  claimAt(job: ScheduledJob, time: number): Write | undefined;
}

/**
 * The controller's only door to the protocol. A reserved job is either held here, or shown to the ordinary path as
 * what its reservation has come to: an attempt, or nothing. The job's next write then stores that.
 */
export class Bursts {
  private readonly forecast: Forecast;
  private readonly inheritance: Inheritance;
  private readonly around: Surroundings | undefined;
  private readonly bursts = new Set<Burst>();
  private readonly unwoken = new Set<string>();
  private readonly timers: { plan?: Cancel; pace?: Cancel } = {};
  private reserving: { since: number; jobs: number; tookMs: number } | undefined;
  private pages = 0;
  private opensFrom = -Infinity;
  private isPlanDue = false;
  private isStopped = false;

  constructor(
    private readonly ports: BurstPorts,
    private readonly host: Host,
  ) {
    const { clock, serverTime, burstScale } = ports;
    const journal = ports.journal && new Journal(ports.journal);
    const changedSoon = (uids: Iterable<string>): void => this.wakeSoon(uids);
    this.forecast = new Forecast(burstScale);
    this.inheritance = new Inheritance(ports, { ...host, journal, changedSoon });
    this.around = journal && serverTime && { ...host, clock, serverTime, journal, changedSoon };
  }

  /** Whether no reservation of this replica is stored. */
  get isIdle(): boolean {
    return [...this.bursts].every(({ slots }) => [...slots.values()].every(({ state }) => state === "sent"));
  }

  /** The same watcher, but that it also looks out for probes. */
  tap(watcher: Watcher<ScheduledJob>): Watcher<ScheduledJob> {
    const saw = (job: ScheduledJob): void => {
      if (reservationOf(job)?.probe) this.find(job)?.burst.probeCameBack(this.neededPages());
    };
    return {
      replaced(jobs) {
        watcher.replaced(jobs);
        jobs.forEach(saw);
      },
      changed(job) {
        watcher.changed(job);
        saw(job);
      },
      deleted: (job) => watcher.deleted(job),
    };
  }

  /** Call first of all when a job is reconciled. */
  follow(stored: ScheduledJob, hasRoom: boolean): void {
    for (const burst of this.bursts) {
      const wasSent = burst.slots.get(stored.metadata.uid)?.state === "sent";
      burst.follow(stored, hasRoom);
      if (wasSent && burst.slotOf(stored)) this.countReservation();
      if (burst.phase === "over" && burst.slots.size === 0) this.bursts.delete(burst);
    }
    if (reservationOf(stored)) this.forecast.set(stored.metadata.uid, undefined);
    if (reservationOf(stored) && !this.find(stored)) this.inheritance.follow(stored);
  }

  /** The job as the ordinary path is to see it. */
  view(stored: ScheduledJob): ScheduledJob {
    if (!reservationOf(stored)) return stored;
    const own = this.find(stored);
    const status = own ? ownStatus(stored, own.slot) : this.inheritance.statusOf(stored);
    return status ? { ...stored, status } : stored;
  }

  /** Whether the job takes up room in its group, if that is not for its status to say. */
  holdsRoom(stored: ScheduledJob): boolean | undefined {
    const { burst, slot } = this.find(stored) ?? {};
    if (!burst || !slot) return undefined;
    if (slot.isReleased) return burst.isRecorded(slot) ? false : undefined;
    return slot.state === "running";
  }

  decide(stored: ScheduledJob, ordinary: (job: ScheduledJob) => Decision | undefined): Decision | undefined {
    const own = this.find(stored);
    if (own && !own.slot.isReleased) return hold(stored, own.burst, own.slot);
    const job = this.view(stored);
    if (reservationOf(job)) return undefined;
    const decision = ordinary(job);
    const reservation = own ? undefined : this.reserve(job, decision);
    if (reservation) return { ...AT_REST, ...decision, write: reservation };
    if (job === stored) return decision;

    const write = decision?.write ?? { status: asStored(job.status), changes: [], urgency: "change" };
    const changes = own?.slot.startedAt ? [asStored(job.status.lastRun!), ...write.changes] : write.changes;
    // The journal has the outcome, so the write can wait for all that is more pressing.
    const canWait = own?.burst.isRecorded(own.slot) && !write.status.attempt && write.urgency === "outcome";
    return { ...AT_REST, ...decision, write: { ...write, changes, urgency: canWait ? "note" : write.urgency } };
  }

  forget(uid: string): void {
    this.forecast.set(uid, undefined);
    for (const burst of this.bursts) burst.forget(uid);
  }

  stop(): void {
    this.isStopped = true;
    for (const burst of this.bursts) burst.end();
    for (const cancel of Object.values(this.timers)) cancel?.();
    this.inheritance.stop();
  }

  private find(job: ScheduledJob): { burst: Burst; slot: Slot } | undefined {
    for (const burst of this.bursts) {
      const slot = burst.slotOf(job);
      if (slot) return { burst, slot };
    }
    return undefined;
  }

  /** Keeps the forecast, and gives the job's reservation once it is time for that. */
  private reserve(job: ScheduledJob, decision: Decision | undefined): Write | undefined {
    if (!this.around) return undefined;
    const isIdle = decision && !decision.write && this.host.leads(job) && isPlain(job);
    const dueAt = isIdle ? Date.parse(job.status.nextRunAt!) : undefined;
    if (this.forecast.set(job.metadata.uid, dueAt)) this.planSoon();
    const burst = [...this.bursts].find((each) => each.dueAt === dueAt && each.phase === "reserving");
    const claim = burst && this.ports.clock.now() < burst.dueAt ? this.host.claimAt(job, burst.dueAt) : undefined;
    const [run, ...more] = claim?.changes ?? [];
    if (!burst || !claim || run?.status !== "Running" || run.scheduledAt !== job.status.nextRunAt || more.length > 0) {
      return undefined;
    }
    const nextAt = Date.parse(claim.status.nextRunAt ?? "") || Infinity;
    const slot = burst.slotFor(job, Math.min(nextAt, burst.dueAt + readSettings(job).startingDeadlineMs));
    const status = reserved(job.status, claim.status, { page: burst.page, slot: slot.index });
    return { status: asStored(status), changes: [], urgency: "note" };
  }

  private planSoon(): void {
    if (!this.isPlanDue) soon(() => this.plan());
    this.isPlanDue = true;
  }

  private plan(): void {
    const { clock } = this.ports;
    this.isPlanDue = false;
    this.timers.plan?.();
    if (this.isStopped) return;
    let wakeAt = Infinity;
    for (const { dueAt, reserveAt } of this.forecast.plan()) {
      const opensAt = Math.max(reserveAt, this.opensFrom, clock.now());
      const hasBegun = [...this.bursts].some((each) => each.dueAt === dueAt && each.phase !== "over");
      if (hasBegun || opensAt > dueAt - LEAST_LEAD_MS) continue;
      if (opensAt <= clock.now()) void this.open(dueAt);
      else wakeAt = Math.min(wakeAt, opensAt);
    }
    if (wakeAt < Infinity) this.timers.plan = clock.at(wakeAt, () => this.plan());
  }

  /** A write that failed may yet commit and wipe the page's marks, so no name is used for a second try. */
  private async open(dueAt: number): Promise<void> {
    const { clock, process } = this.ports;
    const burst = new Burst(`${process.id}-${++this.pages}`, dueAt, this.around!);
    this.bursts.add(burst);
    try {
      await burst.open();
      if (this.reserving) this.forecast.measured(this.reserving.jobs, this.reserving.tookMs);
      this.reserving = { since: clock.monotonic(), jobs: 0, tookMs: 0 };
      this.wakeSoon(this.forecast.jobsDueAt(dueAt));
    } catch (error) {
      this.host.logFailure("could not open the journal; jobs that are due together will start one by one", error);
      this.bursts.delete(burst);
      this.opensFrom = clock.now() + REOPEN_MS;
      this.planSoon();
    }
  }

  private countReservation(): void {
    if (!this.reserving) return;
    this.reserving.jobs++;
    this.reserving.tookMs = this.ports.clock.monotonic() - this.reserving.since;
  }

  /** For a cache that a probe has just shown to be fresh. */
  private neededPages(): (page: string) => boolean {
    const named = new Set(this.host.jobs().map((job) => reservationOf(job)?.page));
    return (page) => named.has(page) || [...this.bursts].some((burst) => burst.page === page);
  }

  private wakeSoon(uids: Iterable<string> = []): void {
    for (const uid of uids) this.unwoken.add(uid);
    if (this.timers.pace || this.isStopped || this.unwoken.size === 0) return;
    this.timers.pace = this.ports.clock.after(PACE.everyMs, () => {
      this.timers.pace = undefined;
      let room = PACE.jobs;
      for (const uid of this.unwoken) {
        if (room-- === 0) break;
        this.unwoken.delete(uid);
        this.host.changed(uid);
      }
      this.wakeSoon();
    });
  }
}

/** Whether the job's next step is no more than an in-process occurrence, at the time that it shows. */
function isPlain({ spec, status }: ScheduledJob): boolean {
  const isBusy = status.attempt ?? status.backlog ?? status.busy ?? status.crashes ?? openRequests(status)[0];
  return spec.handler !== undefined && spec.mode !== "Job" && !spec.jitter && status.nextRunAt !== undefined && !isBusy;
}

/** This replica knows what it has started, with or without the journal. */
function ownStatus(job: ScheduledJob, { startedAt, isReleased }: Slot): ScheduledJobStatus | undefined {
  if (startedAt) return takenUp(job, startedAt);
  return isReleased ? (givenBack(job) ?? cancelled(job)) : undefined;
}

function hold(job: ScheduledJob, burst: Burst, slot: Slot): Decision {
  const isInLine = burst.phase !== "reserving" && !slot.startedAt;
  const isProbe = burst.phase === "probing" && burst.probe === job.metadata.uid && !reservationOf(job)!.probe;
  return {
    ...AT_REST,
    // Ahead of those that are due with it, but were not reserved: each of them holds its room for two writes.
    dueSince: isInLine ? burst.dueAt - 1 : undefined,
    write: isProbe ? { status: probed(job), changes: [], urgency: "cancel" } : undefined,
  };
}
