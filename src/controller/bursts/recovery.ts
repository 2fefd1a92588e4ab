// What a leader makes of another process's reservations. It closes their page in the journal, so that their maker
// can admit no more, and then goes by the page's entries.
//
// What must always hold: a reservation counts as never started only if its closed page says so, or it is surely not due yet.
import { goneAt, placeOf } from "../../api/phase.js";
import type { JournalPlace, ScheduledJob, SchedulerProcess } from "../../api/scheduled-job.js";
import { backoffMs, type Cancel } from "../../lib/clock.js";
import type { Ended, Outcome } from "../../rules/facts.js";
import { SECOND } from "../../schedule/duration.js";
import { Alarms } from "../alarms.js";
import type { Host } from "../feature.js";
import type { ProcessMonitor } from "../process-monitor.js";
import { EARLIEST_MS } from "./dispatcher.js";
import type { Journal } from "./journal.js";
import { ADMITTED, entriesOf, isEnd, type Entries, type Entry } from "./page.js";
import type { BurstPorts } from "./ports.js";
import type { UnrecordedStarts } from "./unrecorded-starts.js";

/** The API server's time is known only to a second or two. */
const SURELY_EARLY_MS = 2 * EARLIEST_MS;
/** Longer than a replica takes to drain at the default grace, and within the minute in which a job must move on. */
const PATIENCE_MS = 40 * SECOND;

/** What is known of one page of another process. */
interface ForeignPage {
  /**
   * closing   The write that closes the page has not gone through yet.
   * draining  The page is final. Its maker may still record its own runs, and knows more of them than the page does.
   * settled   Nothing more will be learnt: its maker is gone or has had its time, or the page is lost.
   */
  state: "closing" | "draining" | "settled";
  /** Undefined for a page that is missing, or cannot be read. */
  entries?: Entries;
  isDelivered?: boolean;
  /** The UIDs of the jobs that wait for the next state. */
  waiting: Set<string>;
  /** Cancels the next try at closing, or the polling of the maker. */
  cancel?: Cancel;
}

interface Parts {
  journal: Journal | undefined;
  starts: UnrecordedStarts;
  processes: ProcessMonitor;
}

export class Recovery {
  private readonly pages = new Map<string, ForeignPage>();
  private readonly alarms: Alarms;
  private isStopped = false;

  constructor(
    private readonly ports: BurstPorts,
    private readonly host: Host,
    private readonly parts: Parts,
  ) {
    this.alarms = new Alarms(ports.clock, (uid) => host.wake(uid));
  }

  /** Turns another process's reservation into an attempt, if its run may have started. */
  recover(job: ScheduledJob): void {
    const place = this.foreignPlaceOf(job);
    if (!place) return;
    const { uid } = job.metadata;
    if (this.host.leadingSince(job) === undefined) {
      if (this.keepsTombstone(job)) this.alarms.set(uid, overAt(job));
      return;
    }
    const now = this.ports.clock.now();
    const page = this.pages.get(place.page) ?? this.begin(place.page, job);
    // The alarm is set anew each time, because a clock that is ahead for a moment makes it ring too early.
    if (page.state === "settled" && now < dueAtOf(job)) this.alarms.set(uid, dueAtOf(job));
    if (this.isUnknown(job)) {
      page.waiting.add(uid);
      return;
    }
    const entry = !job.status.attempt && this.entryOf(job);
    if (!entry) return;
    const isUncertain = !isEnd(entry) && entry.startedMs === undefined;
    this.parts.starts.add(job, { at: timeOf(job, entry.startedMs), noticedAt: now, isUncertain });
    this.host.wake(uid);
  }

  /** Whether the job names a slot of another process, and what became of that slot is not known yet. */
  isUnknown(job: ScheduledJob): boolean {
    const place = this.foreignPlaceOf(job);
    if (!place) return false;
    if (this.host.leadingSince(job) === undefined) return true;
    const entry = this.entryOf(job);
    switch (this.pages.get(place.page)?.state ?? "closing") {
      case "closing":
        return true;
      case "draining":
        // The maker gets time to store what the page has and status lacks: the run's start, or its end.
        return job.status.attempt ? isEnd(entry) : entry !== undefined;
      case "settled":
        // Status must not show a run before its time.
        return entry === ADMITTED && this.ports.clock.now() < dueAtOf(job);
    }
  }

  mayHaveStarted(job: ScheduledJob): boolean {
    const { serverTime, clock } = this.ports;
    if (!job.status.reservation || !this.isUnknown(job)) return false;
    return (serverTime?.() ?? clock.now()) >= dueAtOf(job) - SURELY_EARLY_MS;
  }

  /**
   * Whether a deleted job may have a start or an end that only the journal knows. A standby keeps such a job in case it comes to
   * lead, since a successor must then wait for that run, and the listeners must get it.
   */
  keepsTombstone(job: ScheduledJob): boolean {
    if (!this.host.cache.isTombstone(job.metadata.uid) || !this.host.isOurs(job)) return false;
    const awaitsPage = job.status.attempt ? this.isUnknown(job) : this.mayHaveStarted(job);
    if (this.host.leadingSince(job) !== undefined) return awaitsPage || this.outcomeOf(job) !== undefined;
    return awaitsPage && this.ports.clock.now() < overAt(job);
  }

  /** How the journal says that another process's run of the job ended. */
  outcomeOf(job: ScheduledJob): Ended | undefined {
    const entry = this.entryOf(job);
    if (!entry || !isEnd(entry)) return undefined;
    const outcome: Outcome = entry.mark === "skipped" ? { kind: "skipped", why: "" } : { kind: "succeeded" };
    return { state: "ended", outcome, startedAt: timeOf(job, entry.startedMs), endedAt: timeOf(job, entry.endedMs) };
  }

  /** Whether the process that reserved the job's run has given that run's end to the log and the listeners. */
  wasDelivered(job: ScheduledJob): boolean {
    const place = this.foreignPlaceOf(job);
    return place !== undefined && this.pages.get(place.page)?.isDelivered === true && isEnd(this.entryOf(job));
  }

  forget(uid: string): void {
    this.alarms.set(uid, undefined);
  }

  stop(): void {
    this.isStopped = true;
    this.alarms.stop();
    for (const { cancel } of this.pages.values()) cancel?.();
  }

  private foreignPlaceOf(job: ScheduledJob): JournalPlace | undefined {
    const place = placeOf(job);
    return place && makerOf(job).id !== this.ports.process.id ? place : undefined;
  }

  /** Every run of a lost page may have started, so each counts as admitted. */
  private entryOf(job: ScheduledJob): Entry | undefined {
    const place = this.foreignPlaceOf(job);
    const page = place && this.pages.get(place.page);
    if (!page || page.state === "closing") return undefined;
    if (page.entries) return page.entries[place.slot];
    return this.isSurelyEarly(job) ? undefined : ADMITTED;
  }

  private isSurelyEarly(job: ScheduledJob): boolean {
    return (this.ports.serverTime?.() ?? Infinity) < dueAtOf(job) - SURELY_EARLY_MS;
  }

  /** `job` is the first job that was seen to name the page. */
  private begin(name: string, job: ScheduledJob): ForeignPage {
    const stillNamed = new Set(this.host.cache.all().map((each) => placeOf(each)?.page));
    for (const [other, { cancel }] of this.pages) {
      if (stillNamed.has(other)) continue;
      cancel?.();
      this.pages.delete(other);
    }
    const { journal } = this.parts;
    const page: ForeignPage = { state: journal ? "closing" : "settled", waiting: new Set() };
    this.pages.set(name, page);
    if (journal) void this.close(journal, name, page, job);
    return page;
  }

  private async close(journal: Journal, name: string, page: ForeignPage, job: ScheduledJob): Promise<void> {
    const { clock } = this.ports;
    const beganAt = clock.now();
    const isWanted = (): boolean => !this.isStopped && this.pages.get(name) === page;
    for (let tries = 1; ; tries++) {
      try {
        const closed = (await journal.close(name))[name];
        if (!closed) return this.enter(page, "settled");
        page.entries = entriesOf(closed);
        this.enter(page, "draining");
        if (isWanted()) this.awaitMaker(page, makerOf(job), () => void this.settle(journal, name, page));
        return;
      } catch (error) {
        this.host.logFailure("could not read the journal", error);
      }
      // Time without the Lease does not count: that is an outage of the API server, and says nothing of the journal.
      const failingSince = Math.max(beganAt, this.host.leadingSince(job) ?? Infinity);
      if (clock.now() - failingSince >= PATIENCE_MS) return this.enter(page, "settled");
      if (!isWanted()) return;
      await new Promise<void>((resolve) => {
        page.cancel = clock.after(backoffMs(tries, SECOND / 2, 4 * SECOND), resolve);
      });
    }
  }

  private awaitMaker(page: ForeignPage, maker: SchedulerProcess, done: () => void): void {
    const { clock } = this.ports;
    const givesUpAt = clock.monotonic() + PATIENCE_MS;
    page.cancel = this.parts.processes.poll(maker, SECOND, (liveness) => {
      if (liveness?.state !== "gone" && clock.monotonic() < givesUpAt) return;
      page.cancel?.();
      done();
    });
  }

  /** The maker may have marked the page as delivered while it drained. If that cannot be read, runs are delivered twice. */
  private async settle(journal: Journal, name: string, page: ForeignPage): Promise<void> {
    const pages = await journal.read().catch(() => undefined);
    page.isDelivered = pages?.[name]?.delivered;
    this.enter(page, "settled");
  }

  private enter(page: ForeignPage, state: ForeignPage["state"]): void {
    page.state = state;
    for (const uid of page.waiting) this.host.wake(uid);
    page.waiting.clear();
  }
}

function makerOf({ status }: ScheduledJob): SchedulerProcess {
  return status.attempt?.process ?? status.reservation!.process;
}

function dueAtOf({ status }: ScheduledJob): number {
  return Date.parse((status.attempt ? status.lastRun : status.reservation)!.scheduledAt);
}

/** When the run is certain to be over, if it started. */
function overAt({ status }: ScheduledJob): number {
  return status.attempt ? goneAt(status.attempt) : Date.parse(status.reservation!.until);
}

function timeOf(job: ScheduledJob, afterDueMs: number | undefined): number | undefined {
  return afterDueMs === undefined ? undefined : dueAtOf(job) + afterDueMs;
}
