// Which of the two has the work: the job, or the CronJob that it runs in place of. These rules keep `status.cronJob`,
// and see to it that neither repeats what the other has run.
import { runsItself } from "../../api/handover.js";
import { ADOPTION_ANNOTATION } from "../../api/names.js";
import { cronJobNameOf, findCondition, openRun, type ScheduledJob } from "../../api/scheduled-job.js";
import type { Problem } from "../../api/settings.js";
import { MINUTE, SECOND } from "../../schedule/duration.js";
import { formatInstant, optionalTime } from "../../schedule/instant.js";
import { cursorTimetable, moveCursor, recordNotRun, recordPauseSoFar } from "../cursor.js";
import type { Draft, Situation } from "../draft.js";
import type { CronJobTimes } from "../facts.js";
import { dropBacklog, dropDue } from "../schedule.js";
import { hasCome } from "../wake.js";

export const HANDOVER_SETTLES_MS = 6 * SECOND;

/** Takes in the state of the job's CronJob, and what that has run by itself. */
export function followHandover(draft: Draft): void {
  const { job, status, facts } = draft;
  const handover = facts.cronJob?.handover;
  // Until the CronJobs have been listed, a missing one proves nothing.
  if (!handover && facts.cronJob && facts.specCheck !== "ready") return;
  const state = handover && {
    suspended: (handover.form === "deadline" && handover.isSuspended) || undefined,
    runsItself: runsItself(handover) || undefined,
    resumedAfter: handover.form === "suspension" ? resumedAfter(draft, handover.isSuspended) : undefined,
  };
  status.cronJob = Object.values(state ?? {}).some((value) => value !== undefined) ? state : undefined;
  if (state?.runsItself && !job.status.cronJob?.runsItself) recordWhatCronJobDrops(draft);
  skipCronJobRuns(draft);
}

/**
 * Whoever suspends a CronJob that has been running by itself means to stop it, and not to hand it over. So a resume
 * ends a handover by suspension. Gives the value of the job's adoption annotation at that resume, for as long as the job
 * still has that value. `adopt` makes a new handover by changing it.
 */
function resumedAfter({ job }: Situation, isSuspended: boolean): string | undefined {
  const adoption = job.metadata.annotations?.[ADOPTION_ANNOTATION] ?? "";
  const isJustResumed = !isSuspended && findCondition(job.status, "Ready")?.status === "True";
  return isJustResumed || job.status.cronJob?.resumedAfter === adoption ? adoption : undefined;
}

export function handoverProblem({ job, status, facts }: Situation): Problem | undefined {
  if (facts.specCheck !== "ready" || !facts.cronJob) return undefined;
  const name = cronJobNameOf(job);
  const stopped = `The CronJob ${name} was resumed and then suspended again, so nothing runs it. To hand it over: scheduledjobs adopt ${name}`;
  const message = facts.cronJob.validationError ?? (status.cronJob?.resumedAfter === undefined ? undefined : stopped);
  return message ? { reason: "CronJobNotHandedOver", message } : undefined;
}

/**
 * Whether the job became ready too recently to start a run. The CronJob controller may have been about to create a
 * Job when the CronJob was handed over, and that Job needs time to show on the watch.
 */
export function isHandoverSettling(situation: Situation): boolean {
  const { status, facts } = situation;
  if (!facts.cronJob) return false;
  const ready = findCondition(status, "Ready");
  const readySince = ready?.status === "True" ? Date.parse(ready.lastTransitionTime) : facts.now;
  return !hasCome(situation, readySince + HANDOVER_SETTLES_MS);
}

/** A CronJob that takes the work back starts only the latest of the occurrences that wait, so the others are missed. */
function recordWhatCronJobDrops(draft: Draft): void {
  const { status, facts } = draft;
  // Just after an outage of the scheduler, the CronJob may have had the work for long, and have run them all.
  const scheduledWithoutGapSince = facts.ledSince ?? facts.leadingSince!;
  if (facts.now - scheduledWithoutGapSince < MINUTE) return;
  const latest = cursorTimetable(draft)?.dueBy(facts.now)?.last ?? optionalTime(status.backlog?.at(-1)?.last);
  if (latest !== undefined) dropDue(draft, latest - 1, "TakenBack");
}

/** Skips the occurrences up to the last one that the CronJob itself started. An interval then counts from that one. */
function skipCronJobRuns(draft: Draft): void {
  const { job, status, facts } = draft;
  const through = facts.cronJob?.through;
  if (through === undefined) return;
  dropBacklog(draft, through, "CronJob");
  if (!status.cursor || (status.cursor.paused && !status.cursor.owing)) return;
  // The CronJob can take the work back while this job is suspended. What it has run is then not owed.
  recordPauseSoFar(draft, through - 1);
  const isAhead = through > Date.parse(status.cursor.through);
  if (!status.cursor.intervalSeconds) {
    const table = isAhead ? cursorTimetable(draft) : undefined;
    return recordNotRun(draft, table?.cadence.span(Date.parse(status.cursor.through), through), "CronJob");
  }
  if (isAhead) moveCursor(draft, through);
  // A new job's interval would count from its own creation. It is to go on with the CronJob's count.
  else if (status.cursor.lastOccurrence === job.metadata.creationTimestamp) {
    status.cursor = { ...status.cursor, lastOccurrence: formatInstant(through) };
  }
}

/** The times for the CronJob's status. Once it has the work, it starts the latest occurrence after `lastScheduleTime`. */
export function cronJobTimesOf(job: ScheduledJob): CronJobTimes {
  const { lastRun, lastSuccess } = job.status;
  const succeededAt = lastRun?.status === "Succeeded" ? lastRun.finishedAt : lastSuccess?.finishedAt;
  return {
    lastScheduleTime: lastAccountedFor(job),
    lastSuccessfulTime: succeededAt && formatInstant(Math.floor(Date.parse(succeededAt) / SECOND) * SECOND),
  };
}

/** The latest occurrence that has started or is recorded as not run. One that still waits is left for the CronJob. */
function lastAccountedFor({ metadata, spec, status }: ScheduledJob): string | undefined {
  const { cursor, lastRun, backlog } = status;
  if (spec.after || !cursor) return undefined;
  const scheduledRun = lastRun?.trigger === "Schedule" && !lastRun.follows ? lastRun : undefined;
  // `image` is set once the run has a Job.
  if (scheduledRun && openRun(status) && scheduledRun.image === undefined) return undefined;
  if (backlog) return scheduledRun?.scheduledAt;
  return Date.parse(cursor.lastOccurrence) > Date.parse(metadata.creationTimestamp) ? cursor.lastOccurrence : undefined;
}

/** The times that are later than those in the CronJob's status. Undefined if none is. */
export function laterTimes(times: CronJobTimes, shown: CronJobTimes = {}): CronJobTimes | undefined {
  const later = (Object.entries(times) as [keyof CronJobTimes, string | undefined][]).filter(
    ([field, time]) => time !== undefined && Date.parse(time) > (shown[field] ? Date.parse(shown[field]) : 0),
  );
  return later.length > 0 ? Object.fromEntries(later) : undefined;
}
