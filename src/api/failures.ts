// A job's standing failures: those that no success has repaired, and that nobody has dismissed.
import { formatInstant, optionalTime } from "../schedule/instant.js";
import { openRequests, openRun, runsOf, type Run, type ScheduledJob, type Unrepaired } from "./scheduled-job.js";
import { storedCadence } from "./timing.js";

/** Oldest first. Those in `status.unrepaired`, and those in the history that are later than the last success. */
export function standingFailures(job: ScheduledJob): Unrepaired[] {
  const { unrepaired = [], lastSuccess } = job.status;
  const succeededThrough = lastSuccess ? Date.parse(lastSuccess.scheduledAt) : -Infinity;
  const all = [...unrepaired];
  for (const run of runsOf(job.status)) {
    if (run.status !== "Failed" || run.repairedBy || run.dismissedBy) continue;
    const time = Date.parse(run.scheduledAt);
    if (time > succeededThrough && !all.some((each) => covers(job, each, time)))
      all.push({ ...failureOf(run), untilNextSuccess: true });
  }
  return all.sort((a, b) => Date.parse(a.scheduledAt) - Date.parse(b.scheduledAt));
}

export function failureOf({ id, scheduledAt, error, checkpoint, args }: Run): Unrepaired {
  return { runId: id, scheduledAt, error, checkpoint, args };
}

/** How many occurrences these are. */
export function countOf(failures: Unrepaired[]): number {
  return failures.reduce((sum, { count = 1 }) => sum + count, 0);
}

/** The first occurrence of a failure, or of a range of failures, at or after `time`. Infinity if there is none. */
export function firstFrom(job: ScheduledJob, failure: Unrepaired, time: number): number {
  const first = Date.parse(failure.scheduledAt);
  if (time <= first) return first;
  const last = optionalTime(failure.through) ?? first;
  const next = time <= last ? storedCadence(job, failure, failure.scheduledAt)?.next(time - 1) : undefined;
  return next !== undefined && next <= last ? next : Infinity;
}

export function covers(job: ScheduledJob, failure: Unrepaired, time: number): boolean {
  return firstFrom(job, failure, time) === time;
}

/** The id of a scheduled run, such as `billing-20270105t070000`. A requested run's id adds a suffix. */
export function occurrenceId(job: ScheduledJob, scheduledAt: number): string {
  return `${job.metadata.name}-${formatInstant(scheduledAt).slice(0, 19).replace(/[-:]/g, "").toLowerCase()}`;
}

/** Finds a run's standing failure and its occurrence. If status no longer has the run, the time is read from its id. */
export function findFailure(job: ScheduledJob, runId: string): { failure: Unrepaired; time: number } | undefined {
  const failures = standingFailures(job);
  const known = runsOf(job.status).find(({ id }) => id === runId) ?? failures.find((each) => each.runId === runId);
  const named = runId.replace(/.*-(\d{4})(\d\d)(\d\d)t(\d\d)(\d\d)(\d\d)$/, "$1-$2-$3T$4:$5:$6Z");
  const time = Date.parse(known?.scheduledAt ?? named);
  const isRight = known !== undefined || (!Number.isNaN(time) && occurrenceId(job, time) === runId);
  const failure = isRight ? failures.find((each) => covers(job, each, time)) : undefined;
  return failure && { failure, time };
}

/** Whether a replay of that occurrence is going, or waits its turn. */
export function isBeingReplayed(job: ScheduledJob, time: number): boolean {
  const run = openRun(job.status);
  if (run?.trigger === "Replay" && Date.parse(run.scheduledAt) === time) return true;
  if (job.status.inbox?.some((each) => each.trigger === "Replay" && Date.parse(each.scheduledAt) === time)) return true;
  return openRequests(job.status).some(
    ({ action, next, through }) =>
      action === "Replay" && next !== undefined && Date.parse(next) <= time && time <= Date.parse(through ?? next),
  );
}

/** Describes `status.unrepaired` in one line. Undefined if it is empty, or holds only the failure of `lastRun`. */
export function describeUnrepaired({ status }: ScheduledJob): string | undefined {
  const { unrepaired = [], olderUnrepaired = 0, lastRun } = status;
  const count = countOf(unrepaired) + olderUnrepaired;
  const latest = unrepaired.at(-1);
  if (count === 0 || (count === 1 && lastRun?.status === "Failed" && lastRun.scheduledAt === latest?.scheduledAt))
    return undefined;
  if (!latest) return `Older failures that are unrepaired: ${count}. Only dismiss clears them.`;
  const time = latest.through ?? latest.scheduledAt;
  const which =
    count === 1 ? `The run for ${time} is unrepaired` : `${count} runs are unrepaired, the latest for ${time}`;
  return latest.error ? `${which}: ${latest.error}` : `${which}.`;
}
