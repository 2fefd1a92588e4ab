import { lastMissedAt } from "../../api/health.js";
import { hasEnded, type Run, type ScheduledJob } from "../../api/scheduled-job.js";

const LEAST_SWEEP_SIZE = 100;

/** What this process has recorded for one job. */
export interface Tally {
  /** Runs by how they ended; for Skipped and Missed, occurrences. */
  counts: Partial<Record<Run["status"], number>>;
  /** The latest Missed record, which the job's historyLimit may already have dropped from status. */
  lastMissed?: Run;
}

/** By UID, so that a job that is deleted and made again starts from nothing. */
export class Tallies {
  private byUid = new Map<string, Tally>();
  private sweepAt = LEAST_SWEEP_SIZE;

  constructor(private readonly jobs: () => ScheduledJob[]) {}

  of(job: ScheduledJob): Tally | undefined {
    return this.byUid.get(job.metadata.uid);
  }

  add(job: ScheduledJob, run: Run): void {
    if (!hasEnded(run)) return;
    const tally = this.of(job) ?? { counts: {} };
    tally.counts[run.status] = (tally.counts[run.status] ?? 0) + (run.count ?? 1);
    if (lastMissedAt([run])) tally.lastMissed = run;
    this.byUid.set(job.metadata.uid, tally);
    if (this.byUid.size >= this.sweepAt) this.forgetDeleted();
  }

  private forgetDeleted(): void {
    const live = new Set(this.jobs().map((job) => job.metadata.uid));
    this.byUid = new Map([...this.byUid].filter(([uid]) => live.has(uid)));
    this.sweepAt = Math.max(LEAST_SWEEP_SIZE, 2 * this.byUid.size);
  }
}
