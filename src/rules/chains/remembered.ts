// The jobs below assume that a past occurrence is done unless it is owed, and know nothing of those from before the job's
// creation. So `status.dismissed` lists the ones that were not done, and `status.backfilled` the early ones that were.
import { dayOf, isManualTime } from "../../api/occurrence.js";
import { firstOf, only, partsOutside, type OwedEntry } from "../../api/owed-entry.js";
import type { Owed, Run } from "../../api/scheduled-job.js";
import { MAX_REMEMBERED } from "../../api/standing.js";
import { timingOf } from "../../api/timing.js";
import { draftedJob, type Draft } from "../draft.js";
import { withEntry } from "../entry-list.js";

export function rememberDismissed(draft: Draft, parts: OwedEntry[]): void {
  const { status } = draft;
  if (!status.feed) return;
  for (const part of parts.filter(({ scheduledAt }) => !isManualTime(scheduledAt)))
    status.dismissed = withPart(draft, status.dismissed, part);
}

export function rememberDone(draft: Draft, run: Run): void {
  const { job, status } = draft;
  if (!status.feed || isManualTime(run.scheduledAt)) return;
  const left = partsOutside(draftedJob(draft), (status.dismissed ?? []) as OwedEntry[], only(firstOf(run)));
  status.dismissed = left.length > 0 ? left.slice(-MAX_REMEMBERED) : undefined;

  if (run.status !== "Succeeded" || firstOf(run) > Date.parse(job.metadata.creationTimestamp)) return;
  const entry = { runId: run.id, scheduledAt: run.scheduledAt, ...dayOf(draftedJob(draft), run) };
  status.backfilled = withPart(draft, status.backfilled, entry);
}

/** Only an entry's times and dates are kept. A list that is full drops its oldest. */
function withPart(draft: Draft, list: Owed[] = [], part: Owed): Owed[] {
  const { runId, scheduledAt, through, count, date, anchor } = part;
  const bare = { runId, scheduledAt, through, count, date, anchor, ...timingOf(part) };
  return withEntry(draft, list as OwedEntry[], bare as OwedEntry).slice(-MAX_REMEMBERED);
}
