import { backoffMs, type Cancel, type Clock } from "../../lib/clock.js";
import type { ScheduledJob, ScheduledJobStatus, SchedulerProcess } from "../../resource/scheduled-job.js";
import { SECOND } from "../../time/duration.js";
import type { ServerTime } from "../ports.js";
import { EARLIEST_MS, type Surroundings } from "./burst.js";
import { markOf, MARKS, type Journal, type Page } from "./journal.js";
import { cancelled, givenBack, notBefore, reservationOf, takenUp } from "./reservation.js";

/** The API server's time is known only to a second or two. */
const SURELY_EARLY_MS = 2 * EARLIEST_MS;
const FAILURES_THAT_END_THE_WAIT = 4;

interface Inquest {
  /** `closed` and `lost` are final: nothing more of that page is admitted. */
  state: "closing" | "unreadable" | "closed" | "lost";
  page?: Page;
  /** The jobs that wait for the answer, or for their time. */
  waiting: Set<string>;
  cancelRetry?: Cancel;
  cancelAlarm?: Cancel;
}

/** What a leader makes of reservations that it did not make. It closes their page, and then goes by its marks. */
export class Inheritance {
  private readonly inquests = new Map<string, Inquest>();
  private isStopped = false;

  constructor(
    private readonly ports: { clock: Clock; serverTime?: ServerTime; process: SchedulerProcess },
    private readonly around: Pick<Surroundings, "local" | "logFailure" | "leads" | "changedSoon"> & {
      journal?: Journal;
    },
  ) {}

  follow(job: ScheduledJob): void {
    if (!this.around.leads(job)) return;
    const { page: id, slot } = reservationOf(job)!;
    const inquest = this.inquests.get(id) ?? this.begin(id);
    if (markOf(inquest.page, slot) === MARKS.succeeded) this.around.local.inheritSuccess(job);
    if (inquest.state === "closed") return;
    inquest.waiting.add(job.metadata.uid);
    if (this.ports.clock.now() >= notBefore(job)) return;
    inquest.cancelAlarm ??= this.ports.clock.at(notBefore(job), () => {
      inquest.cancelAlarm = undefined;
      this.around.changedSoon(inquest.waiting);
    });
  }

  /** Undefined while that is not known. */
  statusOf(job: ScheduledJob): ScheduledJobStatus | undefined {
    const { clock, serverTime, process } = this.ports;
    const { page: id, slot } = reservationOf(job)!;
    const { state = "closing", page } = this.inquests.get(id) ?? {};
    if (state === "closing" || !this.around.leads(job)) return undefined;
    if (state === "closed") {
      const [mark, status] = [markOf(page, slot), takenUp(job)];
      if (mark === MARKS.none) return givenBack(job) ?? cancelled(job);
      return mark === MARKS.admitted ? status : { ...status, attempt: { ...status.attempt!, process } };
    }
    const isSurelyEarly = serverTime !== undefined && serverTime() < notBefore(job) - SURELY_EARLY_MS;
    if (state === "lost" && isSurelyEarly) return givenBack(job);
    if (clock.now() < notBefore(job)) return undefined;
    // It may have started, so it is an attempt. But it may not have, and a retry must not pass a suspension.
    return job.spec.suspend ? cancelled(job) : takenUp(job);
  }

  stop(): void {
    this.isStopped = true;
    for (const { cancelRetry, cancelAlarm } of this.inquests.values()) {
      cancelRetry?.();
      cancelAlarm?.();
    }
  }

  private begin(id: string): Inquest {
    const { journal } = this.around;
    const inquest: Inquest = { state: journal ? "closing" : "unreadable", waiting: new Set() };
    this.inquests.set(id, inquest);
    if (journal) void this.close(journal, id, inquest, 1);
    return inquest;
  }

  private async close(journal: Journal, id: string, inquest: Inquest, tries: number): Promise<void> {
    try {
      inquest.page = await journal.close(id);
      inquest.state = inquest.page ? "closed" : "lost";
    } catch (error) {
      this.around.logFailure("could not read the journal", error);
      const retry = (): void => void this.close(journal, id, inquest, tries + 1);
      if (tries === FAILURES_THAT_END_THE_WAIT) inquest.state = "unreadable";
      if (!this.isStopped)
        inquest.cancelRetry = this.ports.clock.after(backoffMs(tries, SECOND / 2, 30 * SECOND), retry);
    }
    this.around.changedSoon(inquest.waiting);
    if (inquest.page) inquest.waiting.clear();
  }
}
