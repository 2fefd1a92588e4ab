// Every change of `status.unrepaired`: which failures still need a repair, and what clears them.
import { countOf, covers, failureOf, firstFrom, occurrenceId, standingFailures } from "../api/failures.js";
import {
  findCondition,
  openRequests,
  type Run,
  type ScheduledJob,
  type TakenRequest,
  type Unrepaired,
} from "../api/scheduled-job.js";
import { isSameTiming, storedCadence, timingOf } from "../api/timing.js";
import { SECOND } from "../schedule/duration.js";
import { formatInstant, optionalTime } from "../schedule/instant.js";
import { setCondition, type Draft, type Situation } from "./draft.js";
import { dateOf } from "./invocation.js";
import { timetableOf } from "./timetable.js";

const MAX_ENTRIES = 100;

/** The job with the status that is being drafted. */
export function draftedJob({ job, status }: Situation): ScheduledJob {
  return { ...job, status };
}

/** Whether this is the time of a manually triggered run. Unlike an occurrence, such a time is never a whole second. */
export function isManualTime(scheduledAt: string): boolean {
  return Date.parse(scheduledAt) % SECOND !== 0;
}

/** Updates `status.unrepaired` for a run that has ended. */
export function settleFailures(draft: Draft, run: Run): void {
  const { job, status, settings } = draft;
  const time = Date.parse(run.scheduledAt);
  if (run.status === "Failed" && run.trigger === "Schedule") {
    if (settings.catchUp === "All") addOwedFailure(draft, run);
  } else if (run.status === "Failed" && isFirstRepair(draft, run)) {
    const untilNextSuccess = settings.catchUp !== "All" || undefined;
    storeFailures(draft, [...(status.unrepaired ?? []), { ...failureOf(run), untilNextSuccess }]);
  } else if (run.status === "Failed" && status.unrepaired) {
    // A range is split only to keep a checkpoint. Otherwise a long range that fails again would overflow the list.
    const isSplit = (each: Unrepaired): boolean => !each.through || run.checkpoint !== undefined;
    const update = (each: Unrepaired): Unrepaired[] =>
      isSplit(each)
        ? [...withoutOccurrence(job, each, time), { ...failureOf(run), untilNextSuccess: each.untilNextSuccess }]
        : [{ ...each, error: run.error }];
    storeFailures(
      draft,
      status.unrepaired.flatMap((each) => (covers(job, each, time) ? update(each) : each)),
    );
  } else if (run.status === "Succeeded" && status.unrepaired) {
    storeFailures(
      draft,
      status.unrepaired.flatMap((each) => (isClearedBy(draft, each, run) ? [] : withoutOccurrence(job, each, time))),
    );
  }
}

/**
 * Whether this is a follower's first run for a day that was skipped upstream. No failure is listed for that day until
 * this run fails.
 */
function isFirstRepair({ job, status }: Situation, { follows, scheduledAt }: Run): boolean {
  const isListed = status.unrepaired?.some((each) => covers(job, each, Date.parse(scheduledAt)));
  return follows !== undefined && !isManualTime(scheduledAt) && !isListed;
}

/** Whether the success of another run clears the failure. It never clears an occurrence that `catchUp: All` owes. */
function isClearedBy(situation: Situation, failure: Unrepaired, success: Run): boolean {
  const { job, status, settings } = situation;
  const [last, time] = [Date.parse(failure.through ?? failure.scheduledAt), Date.parse(success.scheduledAt)];
  const isOwed = settings.catchUp === "All" && !failure.untilNextSuccess;
  const awaitsReplay = openRequests(status).some(
    ({ through }) => through && Date.parse(failure.scheduledAt) <= Date.parse(through),
  );
  if (isOwed || awaitsReplay || last > time) return false;
  // A later occurrence clears the failure. A triggered run clears it only on the same day, or if no occurrence is left.
  if (!isManualTime(success.scheduledAt)) return true;
  const table = status.cursor && timetableOf(job, status.cursor, 0);
  const hasComing = settings.after !== undefined || (table && table.nextIncluded(table.next - 1) < Infinity);
  return !hasComing || dateOf(job, Date.parse(failure.scheduledAt)) === dateOf(job, time);
}

/** Lists a failed occurrence. Consecutive failures of one schedule share an entry, so that the list stays short. */
function addOwedFailure(draft: Draft, run: Run): void {
  const { status } = draft;
  const { unrepaired = [], cursor = {} } = status;
  const before = unrepaired.at(-1);
  if (!before || !comesRightAfter(draft, before, run) || before.untilNextSuccess || before.checkpoint || run.checkpoint)
    return storeFailures(draft, [...unrepaired, failureOf(run)]);
  const range = {
    ...before,
    ...timingOf(cursor),
    through: run.scheduledAt,
    count: (before.count ?? 1) + 1,
    error: run.error,
  };
  storeFailures(draft, unrepaired.with(-1, range));
}

/** Whether the run is the next occurrence after the failure. After an edit, either may be off the present schedule. */
function comesRightAfter({ job, status }: Situation, failure: Unrepaired, run: Run): boolean {
  const { cursor = {} } = status;
  const first = Date.parse(failure.scheduledAt);
  const last = optionalTime(failure.through) ?? first;
  const cadence = storedCadence(job, timingOf(cursor), failure.scheduledAt);
  return (
    cadence?.next(first - 1) === first &&
    cadence.next(last) === Date.parse(run.scheduledAt) &&
    (!failure.through || isSameTiming(failure, cursor))
  );
}

/** What is left of a failure, or of a range of failures, without the occurrence at `time`. */
function withoutOccurrence(job: ScheduledJob, failure: Unrepaired, time: number): Unrepaired[] {
  if (!covers(job, failure, time)) return [failure];
  if (!failure.through) return [];
  const cadence = storedCadence(job, failure, failure.scheduledAt);
  const parts = [
    cadence?.span(Date.parse(failure.scheduledAt) - 1, time - 1),
    cadence?.span(time, Date.parse(failure.through)),
  ];
  return parts.flatMap((part) => {
    if (!part) return [];
    const single = { runId: occurrenceId(job, part.first), scheduledAt: formatInstant(part.first) };
    return part.count === 1
      ? { ...single, error: failure.error }
      : { ...failure, ...single, through: formatInstant(part.last), count: part.count };
  });
}

function storeFailures({ status }: Draft, failures: Unrepaired[]): void {
  const kept = failures.toSorted((a, b) => Date.parse(a.scheduledAt) - Date.parse(b.scheduledAt));
  const oldest = kept.splice(0, Math.max(0, kept.length - MAX_ENTRIES)).filter((each) => !each.untilNextSuccess);
  status.unrepaired = kept.length > 0 ? kept : undefined;
  if (oldest.length > 0) status.olderUnrepaired = (status.olderUnrepaired ?? 0) + countOf(oldest);
}

/**
 * Copies failures that only the history shows into `status.unrepaired`. Otherwise a success that does not repair them,
 * such as a triggered run's, would hide them.
 */
export function listFailures(draft: Draft): void {
  storeFailures(draft, standingFailures(draftedJob(draft)));
}

/** The next failure for a request that replays them all. */
export function nextToReplay(
  situation: Situation,
  { next, through }: TakenRequest,
): { failure: Unrepaired; time: number } | undefined {
  const { job, status } = situation;
  if (!next || !through) return undefined;
  const found = (status.unrepaired ?? []).map((failure) => ({
    failure,
    time: firstFrom(job, failure, Date.parse(next)),
  }));
  return found.filter(({ time }) => time <= Date.parse(through)).sort((a, b) => a.time - b.time)[0];
}

/** Dismisses the failure of the occurrence at `time`, or every failure. */
export function dismiss(draft: Draft, by: string, time?: number): void {
  const { job, status } = draft;
  const failures = standingFailures(draftedJob(draft));
  const mark = (run: Run): Run => {
    const at = Date.parse(run.scheduledAt);
    const stands = run.status === "Failed" && at === (time ?? at) && failures.some((each) => covers(job, each, at));
    return stands ? { ...run, dismissedBy: by } : run;
  };
  status.history = status.history?.map(mark);
  status.lastRun = status.lastRun && mark(status.lastRun);
  storeFailures(
    draft,
    time === undefined ? [] : (status.unrepaired ?? []).flatMap((each) => withoutOccurrence(job, each, time)),
  );
  if (time === undefined) status.olderUnrepaired = undefined;
  // Health falls back on this condition when the history has no failure, so the condition must show the dismissal too.
  const last = findCondition(status, "LastRunSucceeded");
  if (last?.status === "False" && standingFailures(draftedJob(draft)).length === 0)
    setCondition(draft, "LastRunSucceeded", false, { reason: "Dismissed", message: last.message });
}
