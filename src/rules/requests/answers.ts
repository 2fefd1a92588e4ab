// The answer to each kind of request but a cancel. A request is refused, done at once, or left waiting for its runs.
import { statusLine } from "../../lib/error-text.js";
import { countOf, findFailure, isBeingReplayed, standingFailures } from "../../api/failures.js";
import {
  describeRequester,
  MAX_BACKFILL_RUNS,
  MAX_REQUEST_ARGS_BYTES,
  requesterOf,
  type Request,
  type Requester,
} from "../../api/request.js";
import {
  hasEnded,
  openRequests,
  openRun,
  runsOf,
  type Cursor,
  type Run,
  type TakenRequest,
} from "../../api/scheduled-job.js";
import { timingOf } from "../../api/timing.js";
import { ScheduleError } from "../../schedule/errors.js";
import { splitSpan } from "../../schedule/exclusions.js";
import { formatInstant, parseInstant, optionalTime } from "../../schedule/instant.js";
import type { Draft, Situation } from "../draft.js";
import { dismiss, draftedJob, listFailures } from "../repairs.js";
import { decodeResult } from "../jobs/termination-message.js";
import { exclusionsOf, timetableOf } from "../timetable.js";

const MAX_NAME_LENGTH = 300;

export type Answer = Omit<TakenRequest, "id" | "action" | "takenAt">;

export function refuse(message: string): Answer {
  return { status: "Refused", message: statusLine(message) };
}

export function shortRequester({ requestedBy, onBehalfOf }: Requester): Requester {
  return requesterOf({
    requestedBy: requestedBy?.slice(0, MAX_NAME_LENGTH),
    onBehalfOf: onBehalfOf?.slice(0, MAX_NAME_LENGTH),
  });
}

/** Answers a trigger, or the replay of a run that only the archive has. Both may bring args of their own. */
export function runWithArgs(draft: Situation, request: Request): Answer {
  const args = "args" in request ? (request.args ?? undefined) : undefined;
  const bytes = Buffer.byteLength(JSON.stringify(args ?? {}));
  if (bytes > MAX_REQUEST_ARGS_BYTES) {
    return refuse(
      `These args are ${bytes} bytes, over the limit of 2 KiB for a request. Store the data elsewhere and pass its name.`,
    );
  }
  if (request.action !== "ReplayArchived")
    return { status: "Waiting", total: 1, next: formatInstant(manualTime(draft)), args };
  const scheduledAt = Date.parse(request.scheduledAt);
  if (Number.isNaN(scheduledAt) || scheduledAt < 0 || scheduledAt > draft.facts.now)
    return refuse(`${request.scheduledAt} is not a past time.`);
  // The admission policy for operators spots a request with values of its own by its args, so a checkpoint needs args
  // too.
  const checkpoint =
    args && request.checkpoint && decodeResult(`{"checkpoint":[${request.checkpoint}]}`).notes?.checkpoint;
  if (request.checkpoint && !checkpoint) return refuse("A checkpoint must be up to 1 KiB of JSON, and come with args.");
  return {
    status: "Waiting",
    total: 1,
    next: formatInstant(scheduledAt),
    retryOf: request.runId.slice(0, MAX_NAME_LENGTH),
    checkpoint,
    args,
  };
}

/**
 * The `scheduledAt` of a manual run. It is part of the idempotency key, so it must differ from every occurrence (which
 * are whole seconds) and from every other manual run.
 */
function manualTime({ status, facts }: Situation): number {
  const taken = [
    ...[...runsOf(status), ...(status.inbox ?? [])].map((run) => run.scheduledAt),
    ...openRequests(status).map(({ next }) => next),
  ];
  let time = facts.now;
  while (time % 1000 === 0 || taken.includes(formatInstant(time))) time++;
  return time;
}

export function retryNow({ status, facts }: Draft, runId: string | undefined): Answer {
  const run = openRun(status);
  if (runId !== undefined && runId !== run?.id) return refuse(`Run ${runId} has already ended.`);
  if (!run) return refuse("No run is waiting to go again. To repeat one that has ended, use replay.");
  if (status.attempt) return refuse(`Run ${run.id} is already ${run.status}.`);
  const now = formatInstant(facts.now);
  status.lastRun = { ...run, nextAttemptAt: now };
  if (status.busy)
    status.busy = { ...status.busy, until: formatInstant(Math.min(Date.parse(status.busy.until), facts.now)) };
  return { status: "Done", runId: run.id, message: "The run goes again now." };
}

export function replay(situation: Situation, { runId, resume }: { runId: string; resume?: boolean }): Answer {
  const job = draftedJob(situation);
  const found = findFailure(job, runId);
  if (found && isBeingReplayed(job, found.time)) return refuse(`${runId} is being replayed already.`);
  const answerFor = ({ scheduledAt, args, checkpoint }: Pick<Run, "scheduledAt" | "args" | "checkpoint">): Answer => ({
    status: "Waiting",
    total: 1,
    next: scheduledAt,
    retryOf: runId,
    args,
    // A later replay that also failed may have left a newer checkpoint.
    checkpoint: resume ? (found?.failure.checkpoint ?? checkpoint) : undefined,
  });
  const run = runsOf(job.status).find(({ id }) => id === runId);
  if (!run && found) return answerFor({ ...found.failure, scheduledAt: formatInstant(found.time) });
  if (!run) return refuse(`There is no run ${runId} in the history. For an older occurrence, use backfill.`);
  if (!hasEnded(run)) return refuse(`Run ${runId} is still ${run.status}. Wait for it to end, or cancel it.`);
  if ((run.count ?? 1) > 1) {
    return refuse(
      `${runId} stands for ${run.count} occurrences. Use backfill --from ${run.scheduledAt} --to ${run.through}.`,
    );
  }
  return answerFor(run);
}

export function replayFailed(draft: Draft, resume: boolean | undefined): Answer {
  const job = draftedJob(draft);
  const failures = standingFailures(job).filter(
    ({ scheduledAt, through = scheduledAt }) => !isBeingReplayed(job, Date.parse(through)),
  );
  const [first, last] = [failures[0], failures.at(-1)];
  if (!first || !last) return { status: "Done", total: 0, message: "No failure is left that is not being replayed." };
  listFailures(draft);
  // The total includes failures in this range that another request has yet to replay, in case that replay fails.
  const [next, through] = [first.scheduledAt, last.through ?? last.scheduledAt];
  const isWithin = ({ scheduledAt }: { scheduledAt: string }): boolean =>
    Date.parse(next) <= Date.parse(scheduledAt) && Date.parse(scheduledAt) <= Date.parse(through);
  return { status: "Waiting", total: countOf(standingFailures(job).filter(isWithin)), next, through, resume };
}

export function dismissFailures(draft: Draft, { runId, ...requester }: Requester & { runId?: string }): Answer {
  const job = draftedJob(draft);
  const found = runId === undefined ? undefined : findFailure(job, runId);
  if (runId !== undefined && !found) return refuse(`${runId} is not a failure that stands.`);
  const count = found ? 1 : countOf(standingFailures(job)) + (job.status.olderUnrepaired ?? 0);
  dismiss(draft, describeRequester(shortRequester(requester)) ?? "unknown", found?.time);
  return { status: "Done", runId, message: `Failures dismissed: ${count}.` };
}

export function backfill(situation: Situation, { from, to }: { from: string; to: string }): Answer {
  const { settings, facts } = situation;
  if (settings.problem?.reason === "UnknownField") return refuse(settings.problem.message);
  if (settings.isManual) return refuse("A manual job has no occurrences. Use trigger.");
  const source = settings.after ? facts.upstream?.first : draftedJob(situation);
  const cursor = source?.status.cursor;
  const table = cursor && timetableOf(source, cursor, 0);
  if (settings.after && !table) return refuse("The chain has no first job with a schedule, so it has no occurrences.");
  if (!table || settings.problem?.reason === "InvalidSchedule") return refuse("The schedule is invalid. Fix it first.");
  try {
    // A follower has the first job's times, within its own bounds.
    const own: Partial<Cursor> = settings.after ? { ...settings.timing, ...settings.bounds } : {};
    const span = table.cadence.span(
      Math.max(parseInstant(from), optionalTime(own.startAt) ?? -Infinity) - 1,
      Math.min(parseInstant(to), optionalTime(own.endAt) ?? Infinity, facts.now),
    );
    const except = [...(cursor.at ? [] : (cursor.except ?? [])), ...(own.except ?? [])];
    const anchor = settings.after && source.metadata.creationTimestamp;
    const followed = { ...timingOf(cursor), anchor, except: except.length > 0 ? except : undefined };
    const parts = splitSpan(table.cadence, exclusionsOf(followed, table.cadence), span).filter(
      ({ isExcluded }) => !isExcluded,
    );
    const total = parts.reduce((sum, { count }) => sum + count, 0);
    if (!parts[0])
      return refuse(`The schedule has no past occurrence from ${from} to ${to}${span ? " that is not excluded" : ""}.`);
    if (total > MAX_BACKFILL_RUNS) {
      return refuse(`That is ${total} runs, over the limit of ${MAX_BACKFILL_RUNS}. Ask for a shorter period.`);
    }
    return { status: "Waiting", total, next: formatInstant(parts[0].first), ...followed };
  } catch (error) {
    if (error instanceof ScheduleError) return refuse(error.message);
    throw error;
  }
}
