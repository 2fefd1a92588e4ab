// How many messages a job may send, as a token bucket. A job starts with four messages "in hand", and regains one every
// 4 hours, so no day has more than ten. Status keeps only the time at which the job will have all four again.
import type { ScheduledJobStatus } from "../../api/scheduled-job.js";
import { HOUR } from "../../schedule/duration.js";
import { formatInstant, optionalTime } from "../../schedule/instant.js";

const FULL_HAND = 4;
const REGAIN_MS = 4 * HOUR;

/** From when the job has so many messages in hand. */
export function inHandAt(status: ScheduledJobStatus, count: number, now: number): number {
  return fullAt(status, now) - (FULL_HAND - count) * REGAIN_MS;
}

export function spendMessage(status: ScheduledJobStatus, now: number): void {
  status.noticeBudgetFullAt = formatInstant(fullAt(status, now) + REGAIN_MS);
}

/** Removes the field once it says nothing. */
export function tidyBudget(status: ScheduledJobStatus, now: number): void {
  if (status.noticeBudgetFullAt && fullAt(status, now) === now) status.noticeBudgetFullAt = undefined;
}

/** A stored time later than a refill from zero could take came from a wrong clock, and must not silence the job. */
function fullAt({ noticeBudgetFullAt }: ScheduledJobStatus, now: number): number {
  const stored = optionalTime(noticeBudgetFullAt) ?? now;
  return stored > now + (FULL_HAND + 1) * REGAIN_MS ? now : Math.max(stored, now);
}
