import { soon, type Cancel, type Clock } from "../../lib/clock.js";
import { SECOND } from "../../time/duration.js";

/** Reserving is to be over this long before the due time. */
const MARGIN_MS = 3 * SECOND;
/** Any later, a reservation would be in the way of the claim. */
export const LEAST_LEAD_MS = SECOND;
const LONGEST_MS_PER_JOB = 300;
const SAFETY_FACTOR = 3;

export interface Scale {
  /** How many make a burst. Fewer are claimed in about a second, even on a slow API server. */
  leastJobs?: number;
  /** The time allowed for each reservation until that has been measured. */
  msPerJob?: number;
}

/** Which idle jobs will fall due together, and when to begin reserving them. */
export class Forecast {
  private readonly dueAt = new Map<string, number>();
  private readonly together = new Map<number, Set<string>>();
  private readonly crowded = new Set<number>();
  private readonly scale: Required<Scale>;
  private cancelPlan: Cancel | undefined;
  private state: "planned" | "outdated" | "stopped" = "planned";

  /** `begin` is called for each burst whose time to be reserved has come, again and again. */
  constructor(
    private readonly ports: { clock: Clock; burstScale?: Scale },
    private readonly begin: (dueAt: number, uids: Set<string>) => void,
  ) {
    this.scale = { leastJobs: 50, msPerJob: 150, ...ports.burstScale };
  }

  set(uid: string, dueAt: number | undefined): void {
    const before = this.dueAt.get(uid);
    if (before === dueAt) return;
    if (before !== undefined) this.leave(uid, before);
    if (dueAt === undefined) return;
    const jobs = (this.together.get(dueAt) ?? new Set<string>()).add(uid);
    this.dueAt.set(uid, dueAt);
    this.together.set(dueAt, jobs);
    if (jobs.size < this.scale.leastJobs) return;
    this.crowded.add(dueAt);
    this.planSoon();
  }

  measured(jobs: number, tookMs: number): void {
    if (jobs >= this.scale.leastJobs)
      this.scale.msPerJob = Math.min((SAFETY_FACTOR * tookMs) / jobs, LONGEST_MS_PER_JOB);
  }

  planSoon(): void {
    if (this.state !== "planned") return;
    this.state = "outdated";
    soon(() => this.state === "outdated" && this.plan());
  }

  stop(): void {
    this.state = "stopped";
    this.cancelPlan?.();
  }

  /** From the last burst back, since the reservations of each make way for those of the next. */
  private plan(): void {
    const { clock } = this.ports;
    this.state = "planned";
    this.cancelPlan?.();
    let [reserveAt, wakeAt] = [Infinity, Infinity];
    for (const dueAt of [...this.crowded].sort((a, b) => b - a)) {
      const uids = this.together.get(dueAt)!;
      reserveAt = Math.min(reserveAt, dueAt - MARGIN_MS) - uids.size * this.scale.msPerJob;
      if (clock.now() < reserveAt) wakeAt = reserveAt;
      else if (clock.now() < dueAt - LEAST_LEAD_MS) this.begin(dueAt, uids);
    }
    if (wakeAt < Infinity) this.cancelPlan = clock.at(wakeAt, () => this.plan());
  }

  private leave(uid: string, dueAt: number): void {
    const jobs = this.together.get(dueAt)!;
    this.dueAt.delete(uid);
    jobs.delete(uid);
    if (jobs.size < this.scale.leastJobs) this.crowded.delete(dueAt);
    if (jobs.size === 0) this.together.delete(dueAt);
  }
}
