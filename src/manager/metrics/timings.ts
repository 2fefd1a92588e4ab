import { Histogram, type Registry } from "prom-client";
import { hasEnded, type Mode, type Run, type ScheduledJob } from "../../api/scheduled-job.js";
import { readSettings } from "../../api/settings.js";
import { timetableOf } from "../../api/timetable.js";

const MODES: Mode[] = ["InProcess", "Job"];

/** By mode and not by job: a histogram for each of 2,000 jobs would be some 30,000 series. */
export class Timings {
  private readonly duration = histogram(
    "scheduledjobs_run_duration_seconds",
    "How long the last attempt of each run took.",
    [0.01, 0.1, 0.5, 1, 5, 15, 60, 300, 900, 3600, 4 * 3600, 24 * 3600],
  );
  private readonly startDelay = histogram(
    "scheduledjobs_start_delay_seconds",
    "From when an occurrence was due, jitter included, to the claim of its first attempt.",
    [0.01, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300, 3600],
  );

  constructor(registry: Registry) {
    registry.registerMetric(this.duration);
    registry.registerMetric(this.startDelay);
  }

  observe(job: ScheduledJob, run: Run): void {
    const mode: Mode = run.batchJob ? "Job" : "InProcess";
    if (hasEnded(run) && run.durationMs !== undefined) this.duration.observe({ mode }, run.durationMs / 1000);
    if (isFirstClaim(job, run)) {
      this.startDelay.observe({ mode }, Math.max(0, Date.parse(run.startedAt) - dueAt(job, run)) / 1000);
    }
  }
}

function histogram(name: string, help: string, buckets: number[]): Histogram<"mode"> {
  const made = new Histogram({ name, help, buckets, labelNames: ["mode"], registers: [] });
  for (const mode of MODES) made.zero({ mode });
  return made;
}

function isFirstClaim({ status }: ScheduledJob, run: Run): run is Run & { startedAt: string } {
  const justClaimed = run.status === (run.batchJob ? "Claimed" : "Running") && !run.error;
  // In a burst, one write records both the claim and the outcome.
  const isItsAttempt = run.startedAt !== undefined && run.startedAt === (status.attempt ?? run).startedAt;
  return justClaimed && run.trigger === "Schedule" && run.attempts === 1 && isItsAttempt;
}

function dueAt(job: ScheduledJob, run: Run): number {
  const scheduledAt = Date.parse(run.scheduledAt);
  const { cursor } = job.status;
  if (!job.spec.jitter || !cursor) return scheduledAt;
  return timetableOf(job, cursor, readSettings(job).jitterMs)?.dueAt(scheduledAt) ?? scheduledAt;
}
