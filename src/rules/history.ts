// The job's history: how a run ends, and how occurrences that never start are recorded.
import type { Lack } from "../api/jobs-above.js";
import { latestSuspension } from "../api/latest-suspension.js";
import { dayAt, occurrenceId } from "../api/occurrence.js";
import { entryOfSpan, type OwedEntry } from "../api/owed-entry.js";
import { isDone, runsOf, type OwedReason, type Run, type ScheduledJobStatus } from "../api/scheduled-job.js";
import type { Settings } from "../api/settings.js";
import type { StoredTiming } from "../api/timing.js";
import type { Span } from "../schedule/cadence.js";
import { formatInstant } from "../schedule/instant.js";
import { draftedJob, setCondition, setLastRun, type Draft } from "./draft.js";
import { blockedBy, oweUnlisted, settleRun } from "./owed.js";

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
  ChainBroken: { status: "Missed", error: "It never reached this job, because the chain was edited or broken." },
  TakenBack: { status: "Missed", error: "The CronJob took the work back, and starts only the latest occurrence." },
  Cancelled: { status: "Missed", error: "The backlog was dropped on request." },
} as const;

export type NotRunReason = keyof typeof NOT_RUN;

/**
 * Under `catchUp: All`, the reasons that leave an occurrence owed. With any other, it was not wanted, something else ran
 * it, or its time had passed before it was set.
 */
export const OWED_AS: Partial<Record<NotRunReason, OwedReason>> = {
  Suspended: "Suspended",
  StartingDeadline: "Missed",
  ScheduleChanged: "Missed",
  ChainBroken: "Missed",
  TakenBack: "Missed",
};

/** Why occurrences do not start: a reason, or what a job in `needs` lacks. */
export type Cause = NotRunReason | Lack;

interface Passing {
  /** The timing that made the occurrences. */
  timing: StoredTiming;
  /** Whether they fell due under `catchUp: All`. */
  isOwing: boolean;
  /** The occurrence before them. */
  after?: string;
}

/** Records consecutive occurrences of the job's own schedule as never to start, and lists those that are then owed. */
export function passOver(draft: Draft, part: Span & { isExcluded: boolean }, cause: Cause, passing: Passing): void {
  const { timing, isOwing, after } = passing;
  const why = part.isExcluded ? "Excluded" : cause;
  const entryFor = (reason: OwedReason): OwedEntry => entryOfSpan(draftedJob(draft), part, timing, reason);
  // The jobs below are told the day, which must be that of this timing even if the job now has another.
  const day = draft.status.feed && dayAt(draft.job, part.first, timing);
  if (typeof why !== "string") {
    recordRange(draft, part, "Upstream", after, { ...day, ...detailsOfLack(why) });
    return oweUnlisted(draft, blockedBy(entryFor("Blocked"), why));
  }
  recordRange(draft, part, why, after, day);
  if (isOwing && OWED_AS[why]) oweUnlisted(draft, entryFor(OWED_AS[why]));
}

/** What the history says of an occurrence that is skipped because a job above lacks its day. */
export function detailsOfLack({ atFault }: Pick<Lack, "atFault">): Pick<Run, "atFault" | "error"> {
  return { atFault, error: `${atFault} had not done this day.` };
}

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
    ...(reason === "Suspended" && { summary: status.cursor?.suspendedBecause }),
    ...details,
  };
  const history = status.history ?? [];
  const [newest] = history;
  const isAlike = newest?.reason === reason && newest.atFault === added.atFault;
  const isExtensible = isAlike && !newest.repairedBy && !newest.dismissedBy;
  const adjoins = isExtensible && after !== undefined && Date.parse(after) < span.first && newest.through === after;
  status.history = adjoins
    ? history.with(0, {
        ...added,
        id: newest.id,
        follows: newest.follows,
        date: newest.date,
        timezone: newest.timezone,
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
  const ended = {
    ...kept,
    summary,
    checkpoint: run.status === "Failed" ? checkpoint : undefined,
    finishedAt,
    nextAttemptAt: undefined,
    repeatAttempt: undefined,
  };
  settleRun(draft, ended);
  setLastRun(draft, ended);
  countForRequest(draft, run);
  if (run.status === "Skipped") return;
  if (succeeded && !(status.lastSuccess && Date.parse(status.lastSuccess.scheduledAt) > Date.parse(run.scheduledAt))) {
    status.lastSuccess = { scheduledAt: run.scheduledAt, finishedAt, checkpoint };
  }
  setCondition(draft, "LastRunSucceeded", succeeded, {
    reason: run.status === "Cancelled" ? run.status : (run.reason ?? run.status),
    message: run.error ?? "The last run succeeded.",
  });
}

function countForRequest({ status, facts }: Draft, run: Run): void {
  status.requests = status.requests?.map((request) => {
    if (["Cancel", "Retry", "Dismiss"].includes(request.action) || request.runId !== run.id) return request;
    const wentWell = isDone(run);
    const succeeded = (request.succeeded ?? 0) + Number(wentWell);
    const failed = (request.failed ?? 0) + Number(!wentWell);
    // A series is closed once nothing is left for it, since what is owed can change while it goes.
    const isAllCounted = succeeded + failed + (request.leftOut ?? 0) >= (request.total ?? 1);
    const isOver = request.status === "Running" && !request.through && isAllCounted;
    const done = { status: "Done", next: undefined, finishedAt: formatInstant(facts.now) } as const;
    return { ...request, succeeded, failed, ...(isOver && done) };
  });
}

/**
 * Successes, skips and failures each have their own limit, so that many entries of one kind cannot push out the only
 * one of another.
 */
export function trimHistory(status: ScheduledJobStatus, limit: Settings["historyLimit"]): Run[] {
  const { history = [] } = status;
  // `resume --catch-up` needs the record of the suspension, so that stays even where the limit keeps no skips.
  const suspension = limit.succeeded === 0 ? latestSuspension(runsOf(status)) : undefined;
  const room = { Succeeded: limit.succeeded, Skipped: limit.succeeded, other: limit.failed };
  const newestStack = history.find(({ stack }) => stack !== undefined);
  const hasRoom = ({ status }: Run): boolean =>
    room[status === "Succeeded" || status === "Skipped" ? status : "other"]-- > 0;
  return history
    .filter((run) => hasRoom(run) || run === suspension)
    .map((run) => (run.image && run.status === "Succeeded" ? { ...run, image: undefined } : run))
    .map((run) => (run.stack && run !== newestStack ? { ...run, stack: undefined } : run));
}
