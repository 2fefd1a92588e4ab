// Foresees bursts: which idle jobs will fall due together, and when to begin reserving them.
//
// What must always hold: reserving begins early enough to be over before the due time, also when bursts follow closely.
import { soon, type Cancel, type Clock } from "../../lib/clock.js";
import { SECOND } from "../../schedule/duration.js";

/** Reserving is to be over this long before the due time. */
const MARGIN_MS = 3 * SECOND;
/** The time allowed for one status write of each job of a burst: several times what a slow API server takes. */
export const WRITE_ALLOWANCE_MS = 150;

export interface Scale {
  /** How many jobs make a burst. Fewer are claimed in about a second, even on a slow API server. */
  leastJobs?: number;
  /** The time allowed for writing each reservation. */
  msPerJob?: number;
}

export class Forecast {
  private readonly dueAt = new Map<string, number>();
  private readonly together = new Map<number, Set<string>>();
  private readonly scale: Required<Scale>;
  private cancelPlan: Cancel | undefined;
  private state: "planned" | "outdated" | "stopped" = "planned";

  /** `begin` is called for each burst whose time to be reserved has come, again and again. */
  constructor(
    private readonly ports: { clock: Clock; burstScale?: Scale },
    private readonly begin: (dueAt: number, uids: Set<string>) => void,
  ) {
    this.scale = { leastJobs: 50, msPerJob: WRITE_ALLOWANCE_MS, ...ports.burstScale };
  }

  /** `dueAt` is undefined for a job that cannot be reserved. */
  set(uid: string, dueAt: number | undefined): void {
    const before = this.dueAt.get(uid);
    if (before === dueAt) return;
    if (before !== undefined) this.leave(uid, before);
    if (dueAt === undefined) return;
    const uids = (this.together.get(dueAt) ?? new Set<string>()).add(uid);
    this.dueAt.set(uid, dueAt);
    this.together.set(dueAt, uids);
    if (uids.size >= this.scale.leastJobs) this.planSoon();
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

  private leave(uid: string, dueAt: number): void {
    const uids = this.together.get(dueAt)!;
    this.dueAt.delete(uid);
    uids.delete(uid);
    if (uids.size === 0) this.together.delete(dueAt);
  }

  /** Plans from the last burst backwards, since each burst must be reserved before the reserving of the next begins. */
  private plan(): void {
    const { clock } = this.ports;
    this.state = "planned";
    this.cancelPlan?.();
    const bursts = [...this.together].filter(([, uids]) => uids.size >= this.scale.leastJobs);
    let reserveAt = Infinity;
    let wakeAt = Infinity;
    for (const [dueAt, uids] of bursts.sort(([a], [b]) => b - a)) {
      reserveAt = Math.min(reserveAt, dueAt - MARGIN_MS) - uids.size * this.scale.msPerJob;
      if (clock.now() < reserveAt) wakeAt = reserveAt;
      else this.begin(dueAt, uids);
    }
    if (wakeAt < Infinity) this.cancelPlan = clock.at(wakeAt, () => this.plan());
  }
}
