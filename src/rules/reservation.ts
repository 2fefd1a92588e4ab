// A reservation lets a job's next occurrence start without a write to its status. docs/internals/bursts.md has the protocol.
import { occurrenceId } from "../api/failures.js";
import { startBy, untilOf } from "../api/phase.js";
import { isBusy } from "../api/health.js";
import { isDeleted, runsOf, type ScheduledJob, type ScheduledJobStatus } from "../api/scheduled-job.js";
import { readSettings } from "../api/settings.js";
import { isSameTiming } from "../api/timing.js";
import { formatInstant } from "../schedule/instant.js";
import { beginReservedAttempt } from "./attempt.js";
import { cursorTimetable } from "./cursor.js";
import type { Draft, Situation } from "./draft.js";
import type { ReservedStart } from "./facts.js";
import { dayOf } from "./invocation.js";
import { nextDueAt, passOccurrence } from "./schedule.js";
import type { Start } from "./start.js";

/** When the job is due, if all that it has to do is to start that occurrence in process. */
export function reservableAt({ job, status, settings, facts }: Situation): number | undefined {
  const isPlain = settings.mode === "InProcess" && settings.jitterMs === 0 && !status.backlog && !status.crashes;
  // If the journal is lost, nobody knows which runs started. Each is then tried again, which one attempt forbids.
  if (!isPlain || settings.maxAttempts === 1 || status.busy || isBusy({ ...job, status })) return undefined;
  const dueAt = Date.parse(status.nextRunAt ?? "");
  return dueAt > facts.now && dueAt === cursorTimetable({ job, status, settings })?.next ? dueAt : undefined;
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

/** A reservation that has not started ends at no cost: its occurrence is then claimed as usual. */
export function dropReservationIfUnusable({ job, status, facts }: Draft): void {
  const { reservation } = status;
  const isUsable =
    facts.reservation === "held" &&
    facts.leadingSince !== undefined &&
    reservation?.generation === job.metadata.generation &&
    facts.now < startBy(reservation) &&
    !isDeleted(job);
  if (reservation && !isUsable) status.reservation = undefined;
}

/** Any rule that has had more to do than to wait has overtaken the reservation. */
export function dropReservationIfOvertaken(draft: Draft): void {
  if (draft.status.reservation && !isUndisturbed(draft)) draft.status.reservation = undefined;
}

/** Whether that start is just what the reservation was made for. */
export function isReservedFor(draft: Draft, start: Start): boolean {
  const dueAt = Date.parse(draft.status.reservation?.scheduledAt ?? "");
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

/** The status that a claim would have stored. It goes by the reservation, since the spec may have changed after it. */
export function startReserved(job: ScheduledJob, start: ReservedStart): ScheduledJobStatus {
  const { scheduledAt, catchUp = false, generation } = job.status.reservation!;
  const settings = readSettings(job, job.status.timezone);
  const status: ScheduledJobStatus = { ...job.status, history: runsOf(job.status), waitingSince: undefined };
  const wasOwed = passOccurrence({ job, status, settings }, Date.parse(scheduledAt));
  // A run that may never have started must not get past a suspension or a new schedule as a retry.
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
