// A single run of the controller, for `run-due`, `runDue` and the testing kit. It decides each job as of one time, sees
// through what that starts, and stops.
//
// What must always hold: it takes no Lease, and may run beside a leader. Only the guarded claims keep their runs apart.
import { placeOf, reservationOf, startBy } from "../api/phase.js";
import { isDeleted, type ScheduledJob } from "../api/scheduled-job.js";
import { LATE_AFTER_MS, readSettings } from "../api/settings.js";
import { SHUTDOWN } from "../rules/facts.js";
import { isDue } from "../rules/schedule.js";
import { Controller, type ControllerPorts } from "./controller.js";
import type { Recorded } from "./ports.js";
import type { ReplicaOptions } from "./replica.js";

/** Counts of jobs. */
export interface DueSummary {
  /** Had an occurrence in the minute up to the time, or an older one that was still waiting. */
  due: number;
  /** Of those, started a run. */
  dispatched: number;
  /** Of those, started none: it had already run, or the job was busy, suspended, too late or not ready. */
  skipped: number;
}

export class RunOnce {
  private readonly controller: Controller;
  private readonly startedAt: number;
  /** These two hold UIDs. A job that is finished is left alone, so as not to keep contradicting a leader with other code. */
  private readonly finished = new Set<string>();
  private readonly dispatched = new Set<string>();
  /** The pages of bursts that a scheduler may still be admitting. To close one would slow that burst to ordinary claims. */
  private readonly livePages = new Set<string>();
  private isLeading = false;

  constructor(
    private readonly ports: ControllerPorts,
    private readonly options: ReplicaOptions & { at: number },
  ) {
    this.startedAt = ports.clock.now();
    const listeners = [(recorded: Recorded) => this.countDispatch(recorded), ...ports.listeners];
    this.controller = new Controller(
      { ...ports, burstScale: { leastJobs: Infinity }, listeners },
      {
        scheduler: options.scheduler,
        dueBy: options.at,
        timezoneOf: (job) => this.timezoneOf(job),
        // As if it had led for the last minute, so that what fell due in that minute does not count as catching up.
        leadingSince: (job) => (this.isLeading && !this.isFinished(job) ? options.at - LATE_AFTER_MS : undefined),
        woken: (uid) => this.finished.delete(uid),
        finished: ({ metadata, status }) => {
          const hasOwnAttempt = status.attempt && status.lastRun?.runner === ports.process.name;
          if (!hasOwnAttempt) this.finished.add(metadata.uid);
        },
      },
    );
  }

  async run(): Promise<DueSummary> {
    const { controller } = this;
    await controller.start();
    const due = controller.jobs().filter((job) => isDue(job, readSettings(job, this.timezoneOf(job)), this.options.at));
    for (const reservation of controller.jobs().map(reservationOf)) {
      if (reservation && this.startedAt < startBy(reservation)) this.livePages.add(reservation.page);
    }

    this.isLeading = true;
    controller.resync();
    const isDone = (): boolean => controller.isIdle && controller.jobs().every((job) => this.isOver(job));
    await controller.until(() => controller.mustExitNow || isDone());
    controller.stop();
    if (controller.hungJob !== undefined) {
      throw new Error(
        `The handler of ${controller.hungJob} ignored its timeout, and only the end of this process stops it.`,
      );
    }

    const all = new Set([...due.map(({ metadata }) => metadata.uid), ...this.dispatched]).size;
    return { due: all, dispatched: this.dispatched.size, skipped: all - this.dispatched.size };
  }

  async stop(graceMs: number, cause = SHUTDOWN): Promise<void> {
    this.isLeading = false;
    await this.controller.drain(graceMs, cause);
  }

  private countDispatch({ job, runs }: Recorded): void {
    const claimed = runs.find(({ status }) => status === "Running" || status === "Claimed");
    if (claimed?.trigger !== "Schedule" || claimed.startedAt === undefined) return;
    // The retry of a run that an earlier process began is no new run.
    if (Date.parse(claimed.startedAt) >= this.startedAt) this.dispatched.add(job.metadata.uid);
  }

  /** Asked only while the controller is idle. A job that is still in line then waits behind another scheduler's runs. */
  private isOver(job: ScheduledJob): boolean {
    const hasHung = job.status.attempt?.hungAt !== undefined;
    return this.isFinished(job) || isDeleted(job) || this.controller.isInLine(job) || hasHung;
  }

  private isFinished(job: ScheduledJob): boolean {
    return this.finished.has(job.metadata.uid) || this.isInLiveBurst(job);
  }

  private isInLiveBurst(job: ScheduledJob): boolean {
    const reservation = reservationOf(job);
    if (reservation) return this.startedAt < startBy(reservation);
    const place = placeOf(job);
    return place !== undefined && this.livePages.has(place.page);
  }

  /** With no zone given, the one in status stays. A different zone would count as an edit, and drop what is due. */
  private timezoneOf(job: ScheduledJob): string | undefined {
    return this.options.timezone ?? job.status.timezone;
  }
}
