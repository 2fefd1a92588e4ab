import { placeOf, reservationOf, startBy } from "../api/phase.js";
import { isDeleted, type ScheduledJob } from "../api/scheduled-job.js";
import { LATE_AFTER_MS, readSettings } from "../api/settings.js";
import { SHUTDOWN } from "../rules/facts.js";
import { isDue } from "../rules/schedule.js";
import { Controller, type ControllerPorts } from "./controller.js";
import type { Listener } from "./ports.js";
import { drain, type ReplicaOptions } from "./replica.js";

/** Counts of jobs. */
export interface DueSummary {
  /** Had an occurrence in the minute up to the time, or an older one that was still waiting. */
  due: number;
  /** Of those, started a run. */
  dispatched: number;
  /** Of those, started none: it had already run, or the job was busy, suspended, too late or not ready. */
  skipped: number;
}

/** Decides each job as of one time, and sees through what that starts. It takes no Lease: the claims keep it safe. */
export class RunOnce {
  private readonly controller: Controller;
  private readonly finished = new Set<string>();
  private readonly dispatched = new Set<string>();
  /** Of bursts that a scheduler may still be admitting. To close one would slow it down to ordinary claims. */
  private readonly livePages = new Set<string | undefined>();
  private leading = false;

  constructor(
    private readonly ports: ControllerPorts,
    private readonly options: ReplicaOptions & { at: number },
  ) {
    const count: Listener = ({ job, runs }) => {
      const claimed = runs.find(({ status }) => status === "Running" || status === "Claimed");
      if (claimed?.trigger === "Schedule" && Date.parse(claimed.startedAt ?? "") >= this.startedAt) {
        this.dispatched.add(job.metadata.uid);
      }
    };
    this.startedAt = ports.clock.now();
    this.controller = new Controller(
      { ...ports, burstScale: { leastJobs: Infinity }, listeners: [count, ...ports.listeners] },
      {
        scheduler: options.scheduler,
        dueBy: options.at,
        timezoneOf: (job) => this.timezoneOf(job),
        leadingSince: (job) => (this.leading && !this.isFinished(job) ? options.at - LATE_AFTER_MS : undefined),
        woken: (uid) => this.finished.delete(uid),
        // A finished job is left alone, so as not to keep contradicting a leader that has other code.
        rested: ({ metadata, status }) => {
          const isOurs = status.attempt && status.lastRun?.runner === ports.process.name;
          if (!isOurs) this.finished.add(metadata.uid);
        },
      },
    );
  }

  private readonly startedAt: number;

  async run(): Promise<DueSummary> {
    const { controller } = this;
    await controller.start();
    const due = new Set(
      controller
        .jobs()
        .filter((job) => isDue(job, readSettings(job, this.timezoneOf(job)), this.options.at))
        .map((job) => job.metadata.uid),
    );
    for (const reservation of controller.jobs().map(reservationOf)) {
      if (reservation && this.startedAt < startBy(reservation)) this.livePages.add(reservation.page);
    }
    this.leading = true;
    controller.resync();
    // Once all else is over, whatever still waits for its group does so behind another scheduler's runs.
    const isOver = (job: ScheduledJob): boolean =>
      this.isFinished(job) || isDeleted(job) || controller.isInLine(job) || job.status.attempt?.hungAt !== undefined;
    await controller.until(() => controller.mustExitNow || (controller.isIdle && controller.jobs().every(isOver)));
    controller.stop();
    if (controller.hungJob !== undefined) {
      throw new Error(
        `The handler of ${controller.hungJob} ignored its timeout, and only the end of this process stops it.`,
      );
    }
    const all = due.size + [...this.dispatched].filter((uid) => !due.has(uid)).length;
    return { due: all, dispatched: this.dispatched.size, skipped: all - this.dispatched.size };
  }

  async stop(graceMs: number, cause = SHUTDOWN): Promise<void> {
    this.leading = false;
    await drain(this.controller, this.ports, graceMs, cause);
  }

  private isFinished(job: ScheduledJob): boolean {
    return this.finished.has(job.metadata.uid) || this.isLeftToItsMaker(job);
  }

  private isLeftToItsMaker(job: ScheduledJob): boolean {
    const reservation = reservationOf(job);
    return reservation ? this.startedAt < startBy(reservation) : this.livePages.has(placeOf(job)?.page);
  }

  /** Without a zone of its own it keeps the scheduler's: another would count as an edit, and drop what is due. */
  private timezoneOf(job: ScheduledJob): string | undefined {
    return this.options.timezone ?? job.status.timezone;
  }
}
