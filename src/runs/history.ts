// The record: how a run ends, and how occurrences that never start are accounted for.
import type { Run } from "../resource/scheduled-job.js";
import type { Settings } from "../resource/settings.js";
import type { Span } from "../time/cadence.js";
import { formatInstant } from "../time/instant.js";
import { setCondition, setLastRun, type Draft } from "./draft.js";
import { occurrenceId } from "./invocation.js";

const NOT_RUN = {
  Overlap: { status: "Skipped" },
  Suspended: { status: "Skipped" },
  Excluded: { status: "Skipped" },
  CronJob: { status: "Skipped" },
  AlreadyPast: { status: "Missed", error: "Its time was over a minute past when it was set." },
  Superseded: { status: "Missed", error: "A later occurrence was due first. With catchUp: All, each one would run." },
  TooLate: { status: "Missed", error: "Over a minute late, and catchUp is None." },
  StartingDeadline: { status: "Missed", error: "Later than startingDeadline." },
  ScheduleChanged: { status: "Missed", error: "The schedule was changed before this could start." },
  Cancelled: { status: "Missed", error: "The backlog was dropped on request." },
} as const;

export type NotRunReason = keyof typeof NOT_RUN;

/** Records occurrences that will never start. With `after`, they join a like stretch that ends at that occurrence. */
export function recordStretch(draft: Draft, span: Span, reason: NotRunReason, after?: string): void {
  const { status } = draft;
  const added: Run = {
    id: occurrenceId(draft.job, span.first),
    trigger: "Schedule",
    scheduledAt: formatInstant(span.first),
    ...NOT_RUN[reason],
    reason,
    count: span.count,
    through: formatInstant(span.last),
    finishedAt: formatInstant(draft.facts.now),
  };
  const history = status.history ?? [];
  const [newest] = history;
  const adjoins = after !== undefined && newest?.reason === reason && newest.through === after;
  status.history = adjoins
    ? history.with(0, {
        ...added,
        id: newest.id,
        scheduledAt: newest.scheduledAt,
        count: (newest.count ?? 0) + span.count,
      })
    : [added, ...history];
  draft.changes.push(added);
}

/** The one way in which `lastRun` ends. */
export function endRun(draft: Draft, run: Run, endedAt: number = draft.facts.now): void {
  const { status } = draft;
  const finishedAt = formatInstant(endedAt);
  const succeeded = run.status === "Succeeded";
  setLastRun(draft, { ...run, finishedAt, nextAttemptAt: undefined, repeatAttempt: undefined });
  if (succeeded && !(status.lastSuccess && Date.parse(status.lastSuccess.scheduledAt) > Date.parse(run.scheduledAt))) {
    status.lastSuccess = { scheduledAt: run.scheduledAt, finishedAt };
  }
  setCondition(draft, "LastRunSucceeded", succeeded, {
    reason: run.status === "Cancelled" ? run.status : (run.reason ?? run.status),
    message: run.error ?? "The last run succeeded.",
  });
  countForRequest(draft, run);
}

function countForRequest({ status, facts }: Draft, run: Run): void {
  status.requests = status.requests?.map((request) => {
    if (request.action === "Cancel" || request.action === "Retry" || request.runId !== run.id) return request;
    const succeeded = (request.succeeded ?? 0) + (run.status === "Succeeded" ? 1 : 0);
    const failed = (request.failed ?? 0) + (run.status === "Succeeded" ? 0 : 1);
    const isDone = request.status === "Running" && succeeded + failed >= (request.total ?? 1);
    const done = { status: "Done", next: undefined, finishedAt: formatInstant(facts.now) } as const;
    return { ...request, succeeded, failed, ...(isDone && done) };
  });
}

/** Good and bad news have separate limits, so that a busy job cannot push out its one failure. */
export function trimHistory(history: Run[], limit: Settings["historyLimit"]): Run[] {
  const room = { ...limit };
  return history.filter(
    (run) => room[run.status === "Succeeded" || run.status === "Skipped" ? "succeeded" : "failed"]-- > 0,
  );
}
