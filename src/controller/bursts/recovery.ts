// What a leader makes of another process's reservations. It closes their page in the journal, so that their maker
// can admit no more, and then goes by the page's entries.
//
// What must always hold: a reservation counts as never started only if its closed page says so, or it is surely not due yet.
import { placeOf } from "../../api/phase.js";
import type { JournalPlace, ScheduledJob, SchedulerProcess } from "../../api/scheduled-job.js";
import { backoffMs, type Cancel } from "../../lib/clock.js";
import type { Ended, Outcome } from "../../rules/facts.js";
import { SECOND } from "../../schedule/duration.js";
import { Alarms } from "../alarms.js";
import type { Host } from "../feature.js";
import type { ProcessMonitor } from "../process-monitor.js";
import { entriesOf, type Entry, type Journal } from "./journal.js";
import type { BurstPorts } from "./ports.js";
import { EARLIEST_MS } from "./reservations.js";
import type { UnrecordedStarts } from "./unrecorded-starts.js";

/** The API server's time is known only to a second or two. */
const SURELY_EARLY_MS = 2 * EARLIEST_MS;
/** Longer than a replica takes to drain, and within the minute in which a job must move on. */
const PATIENCE_MS = 40 * SECOND;

/** What is known of one page of another process. */
interface ForeignPage {
  /**
   * closing   The write that closes the page has not gone through yet.
   * draining  The page is final. Its maker may still record its own runs, and knows more of them than the page does.
   * closed    Its maker is gone, or has had its time.
   * lost      The page is missing, or cannot be read.
   */
  state: "closing" | "draining" | "closed" | "lost";
  entries: (Entry | undefined)[];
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
    if (!place || this.host.leadingSince(job) === undefined) return;
    const { uid } = job.metadata;
    const now = this.ports.clock.now();
    const page = this.pages.get(place.page) ?? this.begin(place.page, job);
    // The alarm is set anew each time, because a clock that is ahead for a moment makes it ring too early.
    if (page.state === "lost" && now < dueAtOf(job)) this.alarms.set(uid, dueAtOf(job));
    if (this.isUnknown(job)) {
      page.waiting.add(uid);
      return;
    }
    const entry = page.entries[place.slot];
    const isUncertain = page.state === "lost" && !this.isSurelyEarly(job);
    if (job.status.attempt || !(entry || isUncertain)) return;
    this.parts.starts.add(job, { at: timeOf(job, entry?.startedMs), noticedAt: now, isUncertain });
  }

  /** Whether the job names a slot of another process, and what became of that slot is not known yet. */
  isUnknown(job: ScheduledJob): boolean {
    const place = this.foreignPlaceOf(job);
    if (!place) return false;
    if (this.host.leadingSince(job) === undefined) return true;
    switch (this.pages.get(place.page)?.state ?? "closing") {
      case "closing":
        return true;
      case "draining":
        return this.outcomeOf(job) !== undefined;
      case "closed":
        return false;
      case "lost":
        return !this.isSurelyEarly(job) && this.ports.clock.now() < dueAtOf(job);
    }
  }

  /** How the journal says that another process's run of the job ended. */
  outcomeOf(job: ScheduledJob): Ended | undefined {
    const place = this.foreignPlaceOf(job);
    const entry = place && this.pages.get(place.page)?.entries[place.slot];
    if (!entry || entry.mark === "admitted") return undefined;
    const outcome: Outcome = entry.mark === "skipped" ? { kind: "skipped", why: "" } : { kind: "succeeded" };
    return { state: "ended", outcome, startedAt: timeOf(job, entry.startedMs), endedAt: timeOf(job, entry.endedMs) };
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
    const page: ForeignPage = { state: journal ? "closing" : "lost", entries: [], waiting: new Set() };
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
        if (!closed) return this.enter(page, "lost");
        page.entries = entriesOf(closed);
        this.enter(page, "draining");
        if (isWanted()) this.awaitMaker(page, makerOf(job));
        return;
      } catch (error) {
        this.host.logFailure("could not read the journal", error);
      }
      // Time without the Lease does not count: that is an outage of the API server, and says nothing of the journal.
      const failingSince = Math.max(beganAt, this.host.leadingSince(job) ?? Infinity);
      if (clock.now() - failingSince >= PATIENCE_MS) return this.enter(page, "lost");
      if (!isWanted()) return;
      await new Promise<void>((resolve) => {
        page.cancel = clock.after(backoffMs(tries, SECOND / 2, 4 * SECOND), resolve);
      });
    }
  }

  private awaitMaker(page: ForeignPage, maker: SchedulerProcess): void {
    const { clock } = this.ports;
    const givesUpAt = clock.monotonic() + PATIENCE_MS;
    page.cancel = this.parts.processes.poll(maker, SECOND, (liveness) => {
      if (liveness?.state !== "gone" && clock.monotonic() < givesUpAt) return;
      page.cancel?.();
      this.enter(page, "closed");
    });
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

function timeOf(job: ScheduledJob, afterDueMs: number | undefined): number | undefined {
  return afterDueMs === undefined ? undefined : dueAtOf(job) + afterDueMs;
}
