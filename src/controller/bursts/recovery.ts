// What a leader makes of another process's reservations. It closes their page, and then goes by its entries.
import { backoffMs, type Cancel } from "../../lib/clock.js";
import { placeOf } from "../../api/phase.js";
import type { ScheduledJob, SchedulerProcess } from "../../api/scheduled-job.js";
import type { Ended, Outcome } from "../../rules/facts.js";
import { SECOND } from "../../schedule/duration.js";
import { Alarms } from "../alarms.js";
import { entriesOf, type Entry, type Journal } from "./journal.js";
import { EARLIEST_MS, type BurstPorts, type Dependencies } from "./reservations.js";

/** The API server's time is known only to a second or two. */
const SURELY_EARLY_MS = 2 * EARLIEST_MS;
/** Longer than a replica takes to drain, and within the minute in which a job must move on. */
const PATIENCE_MS = 40 * SECOND;

interface Inquiry {
  /**
   * closing → draining (the page is final, but its maker may still record its own runs, and knows more of them) →
   * closed. Or closing → lost, if it is missing or cannot be read.
   */
  state: "closing" | "draining" | "closed" | "lost";
  entries: (Entry | undefined)[];
  /** The jobs that wait for the next state. */
  waiting: Set<string>;
  cancelTimer?: Cancel;
}

export class Recovery {
  private readonly inquiries = new Map<string, Inquiry>();
  private readonly alarms: Alarms;
  private isStopped = false;

  constructor(
    private readonly ports: BurstPorts,
    private readonly on: Omit<Dependencies, "journal"> & { journal: Journal | undefined },
  ) {
    this.alarms = new Alarms(ports.clock, on.changed);
  }

  /** Makes an attempt of a reservation that may have started. Call before deciding: it says whether the job has changed. */
  recover(job: ScheduledJob): boolean {
    const place = this.foreignPlaceOf(job);
    if (!place || this.on.leadingSince(job) === undefined) return false;
    const inquiry = this.inquiries.get(place.page) ?? this.begin(place.page, job);
    // Set anew each time, since a clock that is ahead for a moment uses an alarm up.
    if (inquiry.state === "lost" && this.ports.clock.now() < dueAtOf(job))
      this.alarms.set(job.metadata.uid, dueAtOf(job));
    if (this.isUnknown(job)) {
      inquiry.waiting.add(job.metadata.uid);
      return false;
    }
    const entry = inquiry.entries[place.slot];
    const isUncertain = inquiry.state === "lost" && !this.isSurelyEarly(job);
    if (job.status.attempt || !(entry || isUncertain)) return false;
    const start = { at: timeOf(job, entry?.startedMs), noticedAt: this.ports.clock.now(), isUncertain };
    return this.on.cache.startReserved(job, start) !== job;
  }

  /** Whether the job names a slot of another process, and what became of that is not known yet. */
  isUnknown(job: ScheduledJob): boolean {
    const place = this.foreignPlaceOf(job);
    if (!place) return false;
    const state = this.inquiries.get(place.page)?.state ?? "closing";
    if (state === "closing" || this.on.leadingSince(job) === undefined) return true;
    if (state === "draining") return this.outcomeOf(job) !== undefined;
    return state === "lost" && !this.isSurelyEarly(job) && this.ports.clock.now() < dueAtOf(job);
  }

  /** How the journal says that the run of another process ended. */
  outcomeOf(job: ScheduledJob): Ended | undefined {
    const place = this.foreignPlaceOf(job);
    const entry = place && this.inquiries.get(place.page)?.entries[place.slot];
    if (!entry || entry.mark === "admitted") return undefined;
    const outcome: Outcome = entry.mark === "skipped" ? { kind: "skipped", why: "" } : { kind: "succeeded" };
    return { state: "ended", outcome, startedAt: timeOf(job, entry.startedMs), endedAt: timeOf(job, entry.endedMs) };
  }

  stop(): void {
    this.isStopped = true;
    this.alarms.stop();
    for (const { cancelTimer } of this.inquiries.values()) cancelTimer?.();
  }

  private foreignPlaceOf(job: ScheduledJob): ReturnType<typeof placeOf> {
    const place = placeOf(job);
    return place && makerOf(job).id !== this.ports.process.id ? place : undefined;
  }

  private isSurelyEarly(job: ScheduledJob): boolean {
    return (this.ports.serverTime?.() ?? Infinity) < dueAtOf(job) - SURELY_EARLY_MS;
  }

  private begin(page: string, job: ScheduledJob): Inquiry {
    const named = new Set(this.on.cache.all().map((each) => placeOf(each)?.page));
    for (const other of this.inquiries.keys()) if (!named.has(other)) this.inquiries.delete(other);
    const inquiry: Inquiry = { state: this.on.journal ? "closing" : "lost", entries: [], waiting: new Set() };
    this.inquiries.set(page, inquiry);
    void this.inquire(page, inquiry, job);
    return inquiry;
  }

  private async inquire(page: string, inquiry: Inquiry, job: ScheduledJob): Promise<void> {
    const { clock, livenessOf } = this.ports;
    const { journal, logFailure } = this.on;
    const beganAt = clock.now();
    // Time without the Lease does not count: that is an outage, and says nothing of the journal.
    const isPatient = (): boolean =>
      clock.now() - Math.max(beganAt, this.on.leadingSince(job) ?? Infinity) < PATIENCE_MS;
    const sleep = (delayMs: number): Promise<void> =>
      new Promise((resolve) => (inquiry.cancelTimer = this.isStopped ? undefined : clock.after(delayMs, resolve)));
    const enter = (state: Inquiry["state"]): void => {
      inquiry.state = state;
      inquiry.waiting.forEach(this.on.changed);
      inquiry.waiting.clear();
    };

    for (let tries = 1; journal && inquiry.state === "closing"; tries++) {
      try {
        const closed = (await journal.close(page))[page];
        inquiry.entries = closed ? entriesOf(closed) : [];
        enter(closed ? "draining" : "lost");
      } catch (error) {
        logFailure("could not read the journal", error);
        if (isPatient()) await sleep(backoffMs(tries, SECOND / 2, 4 * SECOND));
        else enter("lost");
      }
    }
    for (const until = clock.monotonic() + PATIENCE_MS; inquiry.state === "draining";) {
      const liveness = await livenessOf(makerOf(job)).catch(() => undefined);
      if (liveness?.state === "gone" || clock.monotonic() >= until) enter("closed");
      else await sleep(SECOND);
    }
  }
}

function makerOf({ status }: ScheduledJob): SchedulerProcess {
  return status.attempt?.process ?? status.reservation!.process;
}

function dueAtOf({ status }: ScheduledJob): number {
  return Date.parse((status.attempt ? status.lastRun : status.reservation)!.scheduledAt);
}

function timeOf(job: ScheduledJob, afterDueMs: number | undefined): number | undefined {
  return afterDueMs === undefined ? undefined : dueAtOf(job) + afterDueMs;
}
