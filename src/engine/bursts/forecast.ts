import { SECOND } from "../../time/duration.js";

/** Reserving is to be over this long before the due time. */
const MARGIN_MS = 3 * SECOND;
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
  private readonly leastJobs: number;
  private msPerJob: number;

  constructor({ leastJobs = 50, msPerJob = 150 }: Scale = {}) {
    this.leastJobs = leastJobs;
    this.msPerJob = msPerJob;
  }

  /** Says whether that may change `plan`. */
  set(uid: string, dueAt: number | undefined): boolean {
    const before = this.dueAt.get(uid);
    if (before === dueAt) return false;
    if (before !== undefined) this.leave(uid, before);
    if (dueAt === undefined) return false;
    const jobs = (this.together.get(dueAt) ?? new Set<string>()).add(uid);
    this.dueAt.set(uid, dueAt);
    this.together.set(dueAt, jobs);
    if (jobs.size >= this.leastJobs) this.crowded.add(dueAt);
    return this.crowded.has(dueAt);
  }

  jobsDueAt(dueAt: number): string[] {
    return [...(this.together.get(dueAt) ?? [])];
  }

  /** Each burst to come. Its reservations make way for those of a later one. */
  plan(): { dueAt: number; reserveAt: number }[] {
    let reserveAt = Infinity;
    return [...this.crowded]
      .sort((a, b) => b - a)
      .map((dueAt) => {
        reserveAt = Math.min(reserveAt, dueAt - MARGIN_MS) - this.together.get(dueAt)!.size * this.msPerJob;
        return { dueAt, reserveAt };
      });
  }

  measured(jobs: number, tookMs: number): void {
    if (jobs >= this.leastJobs) this.msPerJob = Math.min((SAFETY_FACTOR * tookMs) / jobs, LONGEST_MS_PER_JOB);
  }

  private leave(uid: string, dueAt: number): void {
    const jobs = this.together.get(dueAt)!;
    this.dueAt.delete(uid);
    jobs.delete(uid);
    if (jobs.size < this.leastJobs) this.crowded.delete(dueAt);
    if (jobs.size === 0) this.together.delete(dueAt);
  }
}
