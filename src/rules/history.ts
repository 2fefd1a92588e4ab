// The job's history: how a run ends, and how occurrences that never start are recorded.
import { occurrenceId } from "../api/failures.js";
import type { Run } from "../api/scheduled-job.js";
import type { Settings } from "../api/settings.js";
import type { Span } from "../schedule/cadence.js";
import { formatInstant } from "../schedule/instant.js";
import { setCondition, setLastRun, type Draft } from "./draft.js";
import { settleFailures } from "./repairs.js";

const NOT_RUN = {
  Overlap: { status: "Skipped" },
  Suspended: { status: "Skipped" },
  Excluded: { status: "Skipped" },
  CronJob: { status: "Skipped" },
  AlreadyRan: { status: "Skipped" },
  Upstream: { status: "Skipped" },
  Expired: { status: "Missed", error: "Its time, and deleteAfter too, had passed before it was created." },
  AlreadyPast: { status: "Missed", error: "Its time was over a minute past when it was set." },
  Superseded: { status: "Missed", error: "A later occurrence was due first. With catchUp: All, each one would run." },
  TooLate: { status: "Missed", error: "Over a minute late, and catchUp is None." },
  StartingDeadline: { status: "Missed", error: "Later than startingDeadline." },
  ScheduleChanged: { status: "Missed", error: "The schedule was changed before this could start." },
  Cancelled: { status: "Missed", error: "The backlog was dropped on request." },
} as const;

export type NotRunReason = keyof typeof NOT_RUN;

/**
 * Records a range of occurrences that will never start. If the newest history entry is a range with the same reason
 * that ends at the occurrence `after`, that entry is extended instead.
 */
export function recordRange(
  draft: Draft,
  span: Span,
  reason: NotRunReason,
  after?: string,
  details?: Partial<Run>,
): void {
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
    ...details,
  };
  const history = status.history ?? [];
  const [newest] = history;
  const adjoins =
    after !== undefined && Date.parse(after) < span.first && newest?.reason === reason && newest.through === after;
  status.history = adjoins
    ? history.with(0, {
        ...added,
        id: newest.id,
        follows: newest.follows,
        date: newest.date,
        scheduledAt: newest.scheduledAt,
        count: (newest.count ?? 0) + span.count,
      })
    : [added, ...history];
  draft.changes.push(added);
}

/** Ends `lastRun`. Every run that ends goes through here. */
export function endRun(draft: Draft, run: Run, endedAt: number = draft.facts.now): void {
  const { status } = draft;
  const finishedAt = formatInstant(endedAt);
  const succeeded = run.status === "Succeeded";
  const { checkpoint, progress, ...kept } = run;
  const summary = progress?.text || undefined;
  setLastRun(draft, {
    ...kept,
    summary,
    checkpoint: run.status === "Failed" ? checkpoint : undefined,
    finishedAt,
    nextAttemptAt: undefined,
    repeatAttempt: undefined,
  });
  settleFailures(draft, run);
  countForRequest(draft, run);
  if (run.status === "Skipped") return;
  if (succeeded && run.trigger !== "Schedule") markRepaired(draft, run);
  if (succeeded && !(status.lastSuccess && Date.parse(status.lastSuccess.scheduledAt) > Date.parse(run.scheduledAt))) {
    status.lastSuccess = { scheduledAt: run.scheduledAt, finishedAt, checkpoint };
  }
  setCondition(draft, "LastRunSucceeded", succeeded, {
    reason: run.status === "Cancelled" ? run.status : (run.reason ?? run.status),
    message: run.error ?? "The last run succeeded.",
  });
}

/**
 * Marks the entries that this success repairs. The success leaves the history sooner than they do, and without the mark
 * they would then look unrepaired.
 */
function markRepaired({ status }: Draft, { id, scheduledAt }: Run): void {
  const isRepaired = (run: Run): boolean =>
    run.scheduledAt === scheduledAt && run.status !== "Succeeded" && (run.count ?? 1) === 1 && !run.repairedBy;
  status.history = status.history?.map((run) => (isRepaired(run) ? { ...run, repairedBy: id } : run));
}

function countForRequest({ status, facts }: Draft, run: Run): void {
  status.requests = status.requests?.map((request) => {
    if (["Cancel", "Retry", "Dismiss"].includes(request.action) || request.runId !== run.id) return request;
    const wentWell = run.status === "Succeeded" || run.status === "Skipped";
    const succeeded = (request.succeeded ?? 0) + Number(wentWell);
    const failed = (request.failed ?? 0) + Number(!wentWell);
    const isDone = request.status === "Running" && succeeded + failed >= (request.total ?? 1);
    const done = { status: "Done", next: undefined, finishedAt: formatInstant(facts.now) } as const;
    return { ...request, succeeded, failed, ...(isDone && done) };
  });
}

/**
 * Successes, skips and failures each have their own limit, so that many entries of one kind cannot push out the only
 * one of another.
 */
export function trimHistory(history: Run[], limit: Settings["historyLimit"]): Run[] {
  const room = { Succeeded: limit.succeeded, Skipped: limit.succeeded, other: limit.failed };
  const newestStack = history.find(({ stack }) => stack !== undefined);
  return history
    .filter(({ status }) => room[status === "Succeeded" || status === "Skipped" ? status : "other"]-- > 0)
    .map((run) => (run.image && run.status === "Succeeded" ? { ...run, image: undefined } : run))
    .map((run) => (run.stack && run !== newestStack ? { ...run, stack: undefined } : run));
}
