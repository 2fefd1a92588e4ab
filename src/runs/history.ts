import type { Run } from "../resource/scheduled-job.js";
import type { Settings } from "../resource/settings.js";
import type { Span } from "../time/cadence.js";
import { formatInstant } from "../time/instant.js";
import { setLastRun, type Draft } from "./draft.js";
import { occurrenceId } from "./invocation.js";
import { countEndedRun } from "./requests.js";
import { setCondition } from "./status.js";

const PASSED_OVER = {
  Overlap: { status: "Skipped" },
  Suspended: { status: "Skipped" },
  Superseded: { status: "Missed", error: "A later occurrence was due first. With catchUp: All, each one would run." },
  TooLate: { status: "Missed", error: "Over a minute late, and catchUp is None." },
  StartingDeadline: { status: "Missed", error: "Later than startingDeadline." },
  ScheduleChanged: { status: "Missed", error: "The schedule was changed before this could start." },
} as const;

export type PassReason = keyof typeof PASSED_OVER;

export function moveCursor({ status }: Draft, occurrence: number): void {
  const at = formatInstant(occurrence);
  if (status.cursor) status.cursor = { ...status.cursor, through: at, lastOccurrence: at };
}

/** Records occurrences that will never start, and moves the cursor past them. */
export function recordNotRun(draft: Draft, span: Span | undefined, reason: PassReason): void {
  if (!span) return;
  const { status } = draft;
  const added: Run = {
    id: occurrenceId(draft.job, span.first),
    trigger: "Schedule",
    scheduledAt: formatInstant(span.first),
    ...PASSED_OVER[reason],
    reason,
    count: span.count,
    through: formatInstant(span.last),
    finishedAt: formatInstant(draft.facts.now),
  };
  const history = status.history ?? [];
  const [newest] = history;
  const adjoins = newest?.reason === reason && newest.through === status.cursor?.lastOccurrence;
  status.history = adjoins
    ? history.with(0, {
        ...added,
        id: newest.id,
        scheduledAt: newest.scheduledAt,
        count: (newest.count ?? 0) + span.count,
      })
    : [added, ...history];
  draft.changes.push(added);
  moveCursor(draft, span.last);
}

/** Good and bad news have separate limits, so that a busy job cannot push out its one failure. */
export function trimHistory(history: Run[], limit: Settings["historyLimit"]): Run[] {
  const room = { ...limit };
  return history.filter(
    (run) => room[run.status === "Succeeded" || run.status === "Skipped" ? "succeeded" : "failed"]-- > 0,
  );
}

/** The one way in which `lastRun` ends. */
export function endRun(draft: Draft, run: Run, endedAt: number = draft.facts.now): void {
  const { status } = draft;
  const finishedAt = formatInstant(endedAt);
  const succeeded = run.status === "Succeeded";
  status.attempt = undefined;
  setLastRun(draft, { ...run, finishedAt, nextAttemptAt: undefined });
  if (succeeded && !(status.lastSuccess && Date.parse(status.lastSuccess.scheduledAt) > Date.parse(run.scheduledAt))) {
    status.lastSuccess = { scheduledAt: run.scheduledAt, finishedAt };
  }
  setCondition(draft, "LastRunSucceeded", succeeded, {
    reason: run.reason ?? run.status,
    message: run.error ?? "The last run succeeded.",
  });
  countEndedRun(draft, run);
}
