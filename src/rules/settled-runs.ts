// Sets `repairedBy` and `dismissedBy` in the history. Successes are trimmed from the history sooner than failures, so
// without the mark a failure would soon look as if it had never been dealt with.
import { firstOf, lastOf, only, overlaps, partsIn, periodOf, type OwedEntry } from "../api/owed-entry.js";
import { entryAt } from "../api/owed.js";
import type { Run } from "../api/scheduled-job.js";
import type { Draft, Situation } from "./draft.js";

/** What the job owed before a run was done, and what it owes after. */
interface Settlement {
  before: OwedEntry[];
  after: OwedEntry[];
}

/** Marks the records that this run, which has succeeded or been declined, has made up for. */
export function markRepaired(draft: Draft, done: Run, settlement: Settlement): void {
  const { status } = draft;
  if (done.trigger === "Schedule") return;
  const isRepaired = (record: Run): boolean =>
    (record.count ?? 1) > 1
      ? completesRange(draft, record, done, settlement)
      : record.scheduledAt === done.scheduledAt || isRepairedByArgs(record, settlement);
  status.history = status.history?.map((record) =>
    record.status !== "Succeeded" && !record.repairedBy && isRepaired(record)
      ? { ...record, repairedBy: done.id }
      : record,
  );
}

/** A triggered run with arguments is repaired by any run with the same arguments, whatever its time. */
function isRepairedByArgs({ id, args }: Run, { before, after }: Settlement): boolean {
  const isItsEntry = (entry: OwedEntry): boolean => entry.runId === id && !entry.untilNextSuccess;
  return args !== undefined && before.some(isItsEntry) && !after.some(isItsEntry);
}

/** Whether every occurrence of a range has now been run. */
function completesRange({ job, status }: Situation, range: Run, done: Run, { before, after }: Settlement): boolean {
  const time = firstOf(done);
  if (!overlaps(range, only(time))) return false;
  if (canBeOwed(range) && entryAt(job, before, time) && !entryAt(job, before, time)?.untilNextSuccess)
    return !range.dismissedBy && partsIn(job, after, periodOf(range)).length === 0;

  // Nothing tracks the occurrences of a range that is not owed. But a backfill runs consecutive ones, so if it has
  // reached the end of the range with enough successes and no failure, it has run them all.
  const request = status.requests?.find(({ action, runId }) => action === "Backfill" && runId === done.id);
  const successes = (request?.succeeded ?? 0) + 1;
  return request !== undefined && !request.failed && time === lastOf(range) && successes >= (range.count ?? 1);
}

/** Marks the records of these occurrences. A range is marked as soon as any of its occurrences is dismissed. */
export function markDismissed({ job, status }: Draft, parts: OwedEntry[], by: string): void {
  const mark = (record: Run): Run =>
    canBeOwed(record) && !record.repairedBy && partsIn(job, parts, periodOf(record)).length > 0
      ? { ...record, dismissedBy: by }
      : record;
  status.history = status.history?.map(mark);
  status.lastRun = status.lastRun && mark(status.lastRun);
}

function canBeOwed({ status, reason, atFault }: Run): boolean {
  return ["Failed", "Cancelled", "Missed"].includes(status) || reason === "Suspended" || atFault !== undefined;
}
