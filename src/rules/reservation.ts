// The rules for bursts. A reservation lets a job's next occurrence start without a write to its status.
// docs/internals/bursts.md has the protocol.
import { occurrenceId } from "../api/failures.js";
import { startBy, untilOf } from "../api/phase.js";
import { isBusy } from "../api/health.js";
import { isDeleted, runsOf, type ScheduledJob, type ScheduledJobStatus } from "../api/scheduled-job.js";
import { readSettings } from "../api/settings.js";
import { isSameTiming } from "../api/timing.js";
import { formatInstant, optionalTime } from "../schedule/instant.js";
import { beginReservedAttempt } from "./attempt.js";
import { cursorTimetable } from "./cursor.js";
import type { Draft, Situation } from "./draft.js";
import type { ReservedStart } from "./facts.js";
import { dayOf } from "./invocation.js";
import { nextDueAt, passOccurrence } from "./schedule.js";
import type { Start } from "./start.js";
import { hasCome } from "./wake.js";

/**
 * The job's next due time, if it can be reserved: the job is idle, and will simply start that occurrence in process.
 */
export function reservableAt({ job, status, settings, facts }: Situation): number | undefined {
  const isPlain = settings.mode === "InProcess" && settings.jitterMs === 0 && !status.backlog && !status.crashes;
  // If the journal is lost, nobody knows which runs started, so each is tried again. `maxAttempts: 1` forbids that.
  if (!isPlain || settings.maxAttempts === 1 || status.busy || isBusy({ ...job, status })) return undefined;
  const dueAt = optionalTime(status.nextRunAt);
  if (dueAt === undefined || dueAt <= facts.now) return undefined;
  return dueAt === cursorTimetable({ job, status, settings })?.next ? dueAt : undefined;
}

export function reserve(draft: Draft, dueAt: number): void {
  const { job, status, settings, facts } = draft;
  if (facts.offer?.dueAt !== dueAt) return;
  const timeoutSeconds = settings.timeoutMs / 1000;
  status.reservation = {
    scheduledAt: formatInstant(dueAt),
    catchUp: cursorTimetable(draft)?.cadence.isShifted(dueAt) || undefined,
    timeoutSeconds,
    until: formatInstant(untilOf(facts.offer.startBy, timeoutSeconds)),
    claims: status.claims ?? 0,
    generation: job.metadata.generation,
    ...facts.offer.place,
    process: facts.process,
  };
}

/** Dropping a reservation that has not started loses nothing: its occurrence is then claimed as usual. */
export function dropReservationIfUnusable(draft: Draft): void {
  const { job, status, facts } = draft;
  const { reservation } = status;
  if (!reservation) return;
  const isUsable =
    facts.reservation === "held" &&
    facts.leadingSince !== undefined &&
    reservation.generation === job.metadata.generation &&
    !isDeleted(job) &&
    !hasCome(draft, startBy(reservation));
  if (!isUsable) status.reservation = undefined;
}

/** A reservation assumes an idle job. Drops it if this decision has changed a run, moved the cursor or taken a request. */
export function dropReservationIfOvertaken(draft: Draft): void {
  if (draft.status.reservation && !isUndisturbed(draft)) draft.status.reservation = undefined;
}

/** Whether this start is the occurrence that was reserved, with nothing changed since. */
export function isReservedFor(draft: Draft, start: Start): boolean {
  const dueAt = optionalTime(draft.status.reservation?.scheduledAt);
  return "occurrence" in start && start.occurrence.scheduledAt === dueAt && isUndisturbed(draft);
}

function isUndisturbed({ job, status, changes }: Draft): boolean {
  return (
    changes.length === 0 &&
    status.cursor === job.status.cursor &&
    status.lastRequest === job.status.lastRequest &&
    status.nextRunAt === status.reservation?.scheduledAt
  );
}

/**
 * The status that claiming the reserved run would have stored. The attempt takes its values from the reservation, since
 * the spec may have changed after the run started.
 */
export function startReserved(job: ScheduledJob, start: ReservedStart): ScheduledJobStatus {
  const { scheduledAt, catchUp = false, generation } = job.status.reservation!;
  const settings = readSettings(job, job.status.timezone);
  const status: ScheduledJobStatus = { ...job.status, history: runsOf(job.status), waitingSince: undefined };
  const wasOwed = passOccurrence({ job, status, settings }, Date.parse(scheduledAt));
  // If the journal is lost, the run may never have started. Its retry must not bypass a suspension or a new schedule.
  const isWanted = (): boolean =>
    wasOwed && !settings.suspend && !status.cursor!.paused && isSameTiming(status.cursor!, settings.timing);
  const nextAt = nextDueAt({ job, status, settings });
  status.nextRunAt = nextAt === undefined ? undefined : formatInstant(nextAt);
  const id = occurrenceId(job, Date.parse(scheduledAt));
  const given = status.specs?.find((each) => each.generation === generation);
  const run = { id, trigger: "Schedule" as const, scheduledAt, catchUp, generation: given?.generation };
  beginReservedAttempt(
    status,
    { ...run, ...(status.feed && dayOf(job, run)) },
    start,
    start.isUncertain && !isWanted(),
  );
  return status;
}
