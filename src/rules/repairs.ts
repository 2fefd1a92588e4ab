// Every change of `status.unrepaired`: what a failure leaves owed, and what settles that.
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
import { formatInstant } from "../schedule/instant.js";
import { setCondition, type Draft, type Situation } from "./draft.js";
import { dateOf } from "./invocation.js";
import { timetableOf } from "./timetable.js";

const MAX_ENTRIES = 100;

/** The job with the status that is being drafted. */
export function drafted({ job, status }: Situation): ScheduledJob {
  return { ...job, status };
}

/** Whether that is the time of a triggered run, which never falls on a whole second. */
export function isExtra(scheduledAt: string): boolean {
  return Date.parse(scheduledAt) % SECOND !== 0;
}

/** Call with each run that ends. */
export function settleFailures(draft: Draft, run: Run): void {
  const { job, status, settings } = draft;
  const time = Date.parse(run.scheduledAt);
  if (run.status === "Failed" && run.trigger === "Schedule") {
    if (settings.catchUp === "All") owe(draft, run);
  } else if (run.status === "Failed" && isFirstRepair(draft, run)) {
    const untilNextSuccess = settings.catchUp !== "All" || undefined;
    store(draft, [...(status.unrepaired ?? []), { ...failureOf(run), untilNextSuccess }]);
  } else if (run.status === "Failed" && status.unrepaired) {
    // A stretch stays whole unless there is a checkpoint to keep, or a long one that fails again would overflow the list.
    const isSplit = (each: Unrepaired): boolean => !each.through || run.checkpoint !== undefined;
    const update = (each: Unrepaired): Unrepaired[] =>
      isSplit(each)
        ? [...without(job, each, time), { ...failureOf(run), untilNextSuccess: each.untilNextSuccess }]
        : [{ ...each, error: run.error }];
    store(
      draft,
      status.unrepaired.flatMap((each) => (covers(job, each, time) ? update(each) : each)),
    );
  } else if (run.status === "Succeeded" && status.unrepaired) {
    store(
      draft,
      status.unrepaired.flatMap((each) => (isOvertaken(draft, each, run) ? [] : without(job, each, time))),
    );
  }
}

/** A follower's day that was skipped upstream has no failure of its own until the repair reaches it, and fails. */
function isFirstRepair({ job, status }: Situation, { follows, scheduledAt }: Run): boolean {
  const isListed = status.unrepaired?.some((each) => covers(job, each, Date.parse(scheduledAt)));
  return follows !== undefined && !isExtra(scheduledAt) && !isListed;
}

/** Whether the success of another run makes up for that failure, as it never does for what `catchUp: All` owes. */
function isOvertaken(situation: Situation, failure: Unrepaired, success: Run): boolean {
  const { job, status, settings } = situation;
  const [last, time] = [Date.parse(failure.through ?? failure.scheduledAt), Date.parse(success.scheduledAt)];
  const isOwed = settings.catchUp === "All" && !failure.untilNextSuccess;
  const awaitsReplay = openRequests(status).some(
    ({ through }) => through && Date.parse(failure.scheduledAt) <= Date.parse(through),
  );
  if (isOwed || awaitsReplay || last > time) return false;
  if (!isExtra(success.scheduledAt)) return true;
  const table = status.cursor && timetableOf(job, status.cursor, 0);
  const hasComing = settings.after !== undefined || (table && table.nextIncluded(table.next - 1) < Infinity);
  return !hasComing || dateOf(job, Date.parse(failure.scheduledAt)) === dateOf(job, time);
}

function owe(draft: Draft, run: Run): void {
  const { job, status } = draft;
  const { unrepaired = [], cursor = {} } = status;
  const before = unrepaired.at(-1);
  const [first, last] = [before?.scheduledAt ?? "", before?.through ?? before?.scheduledAt ?? ""];
  // The run may be from before an edit of the schedule, so both must lie on it.
  const cadence = before && storedCadence(job, timingOf(cursor), first);
  const isNext =
    cadence?.next(Date.parse(first) - 1) === Date.parse(first) &&
    cadence.next(Date.parse(last)) === Date.parse(run.scheduledAt) &&
    (!before?.through || isSameTiming(before, cursor));
  if (!before || !isNext || before.untilNextSuccess || before.checkpoint || run.checkpoint)
    return store(draft, [...unrepaired, failureOf(run)]);
  const range = {
    ...before,
    ...timingOf(cursor),
    through: run.scheduledAt,
    count: (before.count ?? 1) + 1,
    error: run.error,
  };
  store(draft, unrepaired.with(-1, range));
}

/** What is left of a failure, or of a stretch of them, without that occurrence. */
function without(job: ScheduledJob, failure: Unrepaired, time: number): Unrepaired[] {
  if (!covers(job, failure, time)) return [failure];
  const cadence = failure.through ? storedCadence(job, failure, failure.scheduledAt) : undefined;
  const parts = [
    cadence?.span(Date.parse(failure.scheduledAt) - 1, time - 1),
    cadence?.span(time, Date.parse(failure.through ?? "")),
  ];
  return parts.flatMap((part) => {
    if (!part) return [];
    const single = { runId: occurrenceId(job, part.first), scheduledAt: formatInstant(part.first) };
    return part.count === 1
      ? { ...single, error: failure.error }
      : { ...failure, ...single, through: formatInstant(part.last), count: part.count };
  });
}

function store({ status }: Draft, failures: Unrepaired[]): void {
  const kept = failures.toSorted((a, b) => Date.parse(a.scheduledAt) - Date.parse(b.scheduledAt));
  const oldest = kept.splice(0, Math.max(0, kept.length - MAX_ENTRIES)).filter((each) => !each.untilNextSuccess);
  status.unrepaired = kept.length > 0 ? kept : undefined;
  if (oldest.length > 0) status.olderUnrepaired = (status.olderUnrepaired ?? 0) + countOf(oldest);
}

/** Lists the failures that only the history shows, before a success that does not make up for them can hide them. */
export function listFailures(draft: Draft): void {
  store(draft, standingFailures(drafted(draft)));
}

/** The next failure for a request that replays them all. */
export function nextToReplay(
  situation: Situation,
  { next = "", through = "" }: TakenRequest,
): { failure: Unrepaired; time: number } | undefined {
  const { job, status } = situation;
  const found = (status.unrepaired ?? []).map((failure) => ({
    failure,
    time: firstFrom(job, failure, Date.parse(next)),
  }));
  return found.filter(({ time }) => time <= Date.parse(through)).sort((a, b) => a.time - b.time)[0];
}

/** Lets the failure of one occurrence go, or all of them. */
export function dismiss(draft: Draft, by: string, time?: number): void {
  const { job, status } = draft;
  const failures = standingFailures(drafted(draft));
  const mark = (run: Run): Run => {
    const at = Date.parse(run.scheduledAt);
    const stands = run.status === "Failed" && at === (time ?? at) && failures.some((each) => covers(job, each, at));
    return stands ? { ...run, dismissedBy: by } : run;
  };
  status.history = status.history?.map(mark);
  status.lastRun = status.lastRun && mark(status.lastRun);
  store(draft, time === undefined ? [] : (status.unrepaired ?? []).flatMap((each) => without(job, each, time)));
  if (time === undefined) status.olderUnrepaired = undefined;
  // Health goes by this condition where the history keeps no failure.
  const last = findCondition(status, "LastRunSucceeded");
  if (last?.status === "False" && standingFailures(drafted(draft)).length === 0)
    setCondition(draft, "LastRunSucceeded", false, { reason: "Dismissed", message: last.message });
}
