// When `deleteAfter` lets a completed ScheduledJob be deleted.
import { findCondition } from "../api/scheduled-job.js";
import { LATE_AFTER_MS } from "../api/settings.js";
import { isLeftOver } from "./cursor.js";
import type { Situation } from "./draft.js";
import { hasCome } from "./wake.js";

export function hasExpired(situation: Situation): boolean {
  return hasCome(situation, expiresAt(situation));
}

function expiresAt(situation: Situation): number {
  const { job, status, settings, facts } = situation;
  const completed = findCondition(status, "Completed");
  if (!completed || status.outbox || status.owedCount) return Infinity;
  // Deleting it would make the jobs below it not ready.
  if (facts.followers?.jobs.length || facts.followers?.isNeeded) return Infinity;
  const { status: outcome, reason } = status.lastRun ?? status.history?.[0] ?? {};
  if (reason === "Expired" || (outcome === undefined && isLeftOver(situation)))
    return Date.parse(job.metadata.creationTimestamp) + LATE_AFTER_MS;
  const wentWell = outcome === "Succeeded" || reason === "Declined" || reason === "AlreadyRan";
  if (!wentWell || !status.cursor) return Infinity;
  // An app may create the same one-off again. The job stays until its time is too far past to run a second time.
  const safeAt = Date.parse(status.cursor.at ?? status.cursor.lastOccurrence) + 2 * LATE_AFTER_MS;
  return Math.max(Date.parse(completed.lastTransitionTime) + settings.deleteAfterMs, safeAt);
}
