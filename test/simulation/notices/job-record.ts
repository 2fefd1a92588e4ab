// What has really happened to one job, kept from each version of it and apart from the rules of notices.
import { healthOf, NEEDS_ATTENTION } from "../../../src/api/health.js";
import { findCondition, openRequests, openRun, runsOf, type ScheduledJob } from "../../../src/api/scheduled-job.js";

export class JobRecord {
  job!: ScheduledJob;
  deletedAt: number | undefined;
  /** Since when it has not been suspended. Infinity while it is. */
  activeSince = -Infinity;
  /** Since when it has had a problem that nobody is dealing with. */
  troubledSince = Infinity;
  /** Since when nothing at all has been wrong with it. */
  wellSince = Infinity;
  /** The periods in which it owed something, was retrying or was not ready. */
  readonly unwell: { from: number; to: number }[] = [];
  /** When a failure came after a success, while an older failure was owed. */
  laterOutages: number[] = [];
  private hasSucceeded = false;
  private newestMiss: string | undefined;

  see(job: ScheduledJob, now: number): void {
    const before = this.job;
    this.job = job;
    const { spec, status } = job;
    const isNotReady = findCondition(status, "Ready")?.status === "False";
    const run = openRun(status);
    const isUnwell =
      isNotReady || status.owedCount !== undefined || run?.error !== undefined || (run?.attempts ?? 1) > 1;
    const period = this.unwell.at(-1);
    if (isUnwell && period?.to !== Infinity) this.unwell.push({ from: now, to: Infinity });
    else if (!isUnwell && period?.to === Infinity) period.to = now;

    const isLeftBehind = status.owed !== undefined && openRequests(status).length === 0 && run?.trigger !== "Replay";
    const isTroubled = !spec.suspend && (isNotReady || status.unrepaired !== undefined || isLeftBehind);
    const miss = runsOf(status).find((each) => each.status === "Missed")?.finishedAt ?? this.newestMiss;
    const { state } = healthOf(job, now);
    const isWell =
      !spec.suspend && !isUnwell && miss === this.newestMiss && !NEEDS_ATTENTION.some((each) => each === state);
    this.newestMiss = miss;
    this.activeSince = spec.suspend ? Infinity : Math.min(this.activeSince, now);
    this.troubledSince = isTroubled ? Math.min(this.troubledSince, now) : Infinity;
    this.wellSince = isWell ? Math.min(this.wellSince, now) : Infinity;

    const { lastRun } = status;
    const hasJustEnded = !run && lastRun?.finishedAt !== before?.status.lastRun?.finishedAt;
    if (hasJustEnded && lastRun?.status === "Failed" && this.hasSucceeded && before.status.unrepaired)
      this.laterOutages.push(now);
    if (hasJustEnded) this.hasSucceeded = lastRun?.status === "Succeeded";
    if (spec.suspend || !status.unrepaired) this.laterOutages = [];
  }
}
