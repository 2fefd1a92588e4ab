// The rules for bursts. A reservation lets a job's next occurrence start without a write to its status.
// docs/internals/bursts.md has the protocol.
import { dayOf, occurrenceId } from "../api/occurrence.js";
import { startBy, untilOf } from "../api/phase.js";
import { isBusy } from "../api/health.js";
import { isDeleted, runsOf, type Run, type ScheduledJob, type ScheduledJobStatus } from "../api/scheduled-job.js";
import { readSettings } from "../api/settings.js";
import { isSameTiming } from "../api/timing.js";
import { extended } from "../lib/extended.js";
import { SECOND } from "../schedule/duration.js";
import { formatInstant, optionalTime } from "../schedule/instant.js";
import { cursorTimetable, hasBounds } from "./cursor.js";
import type { Draft, Scheduled, Situation } from "./draft.js";
import type { Offer } from "./facts.js";
import { nextDueAt, passOccurrence } from "./schedule.js";
import type { Start } from "./start.js";
import { hasCome } from "./wake.js";

/** A reserved run that ends within this time is written to status only once, with its outcome. */
export const SHOW_RUNNING_AFTER_MS = SECOND;
/** How long a reserved job waits for its group before status says so. That is long, since a burst is to save writes. */
const SHOW_WAIT_AFTER_MS = 30 * SECOND;
const UNWANTED_RUN_ERROR =
  "The job was suspended or rescheduled, and the journal does not say whether this run had started.";

/** The start of a reserved run. */
export interface ReservedStart {
  /** When the run started. Undefined if nobody knows, in which case it was no later than `noticedAt`. */
  at: number | undefined;
  noticedAt: number;
  /** The run may not have started at all. */
  isUncertain?: boolean;
}

// Making and dropping a reservation.

/** Dropping a reservation that has not started loses nothing: its occurrence is then claimed as usual. */
export function dropReservationIfUnusable(draft: Draft): void {
  const { job, status, facts } = draft;
  const { reservation } = status;
  if (!reservation) return;
  const isUsable =
    facts.burst?.isHeld &&
    facts.leadingSince !== undefined &&
    reservation.generation === job.metadata.generation &&
    !isDeleted(job) &&
    !hasCome(draft, startBy(reservation));
  if (!isUsable) status.reservation = undefined;
}

/**
 * Call after the rules that can start or change a run. Drops a reservation that they have overtaken, and takes up an
 * offer. Gives the job's due time if it can be reserved, also when this call reserves it.
 */
export function updateReservation(draft: Draft, leads: boolean): number | undefined {
  const { job, status, facts } = draft;
  if (status.reservation && !isUndisturbed(draft)) status.reservation = undefined;
  const dueAt = leads && !status.reservation && !isDeleted(job) ? reservableAt(draft) : undefined;
  const offer = facts.burst?.offer;
  if (offer && offer.dueAt === dueAt) reserve(draft, offer);
  return dueAt;
}

/** The job's next due time, if the job is idle, and will simply start that occurrence in process. */
function reservableAt({ job, status, settings, facts }: Situation): number | undefined {
  const isPlain = settings.mode === "InProcess" && settings.jitterMs === 0 && !status.backlog && !status.crashes;
  if (!isPlain || status.busy || isBusy({ ...job, status })) return undefined;
  // If the journal is lost, nobody knows which runs started, so each is tried again. `maxAttempts: 1` forbids that.
  if (settings.maxAttempts === 1) return undefined;
  // A follower's deadline counts from the end of this job's run, and it learns of that end only from status.
  if (status.feed) return undefined;
  if (job.spec.needs?.length) return undefined;
  const dueAt = optionalTime(status.nextRunAt);
  if (dueAt === undefined || dueAt <= facts.now) return undefined;
  return dueAt === cursorTimetable({ job, status, settings })?.next ? dueAt : undefined;
}

function reserve(draft: Draft, { dueAt, startBy, place }: Offer): void {
  const { job, status, settings, facts } = draft;
  const timeoutSeconds = settings.timeoutMs / 1000;
  status.reservation = {
    scheduledAt: formatInstant(dueAt),
    catchUp: cursorTimetable(draft)?.cadence.isShifted(dueAt) || undefined,
    timeoutSeconds,
    until: formatInstant(untilOf(startBy, timeoutSeconds)),
    claims: status.claims ?? 0,
    generation: job.metadata.generation,
    ...place,
    process: facts.process,
  };
}

/** A reservation assumes an idle job with no follower. Says whether this decision has left the job so. */
function isUndisturbed({ job, status, changes }: Draft): boolean {
  return (
    changes.length === 0 &&
    status.cursor === job.status.cursor &&
    status.lastRequest === job.status.lastRequest &&
    status.feed === undefined &&
    status.nextRunAt === status.reservation?.scheduledAt
  );
}

// Starting a reserved run.

/** The time of the job's reservation, if that is when it is next to be woken. */
export function awaitedDueTime({ status }: ScheduledJob, wakeAt: number | undefined): number | undefined {
  return optionalTime(status.reservation?.scheduledAt) === wakeAt ? wakeAt : undefined;
}

/** Whether this start is the occurrence that was reserved, with nothing changed since. */
export function isReservedFor(draft: Draft, start: Start): boolean {
  const dueAt = optionalTime(draft.status.reservation?.scheduledAt);
  return "occurrence" in start && start.occurrence.scheduledAt === dueAt && isUndisturbed(draft);
}

/**
 * The status that claiming the reserved run would have stored. The attempt takes its values from the reservation, since
 * the spec may have changed after the run started.
 */
export function startReserved(job: ScheduledJob, { at, noticedAt, isUncertain }: ReservedStart): ScheduledJobStatus {
  const {
    scheduledAt,
    catchUp = false,
    generation,
    claims,
    timeoutSeconds,
    process,
    page,
    slot,
  } = job.status.reservation!;
  const status = extended(job.status, {
    history: runsOf(job.status),
    waitingSince: undefined,
    reservation: undefined,
    claims: claims + 1,
  });
  const scheduled = { job, status, settings: readSettings(job, status.timezone) };
  const wasNext = passOccurrence(scheduled, Date.parse(scheduledAt));
  const nextAt = nextDueAt(scheduled);
  status.nextRunAt = nextAt === undefined ? undefined : formatInstant(nextAt);

  // If the run never started, its retry must not bypass a suspension or a new schedule.
  const isUnwanted = isUncertain && !(wasNext && keepsSchedule(scheduled));
  const startedAt = formatInstant(at ?? noticedAt);
  const stopping = isUnwanted ? "Cancelled" : undefined;
  status.attempt = { claim: claims + 1, startedAt, timeoutSeconds, process, journal: { page, slot }, stopping };
  status.lastRun = {
    id: occurrenceId(job, Date.parse(scheduledAt)),
    trigger: "Schedule",
    scheduledAt,
    catchUp,
    generation: status.specs?.find((each) => each.generation === generation)?.generation,
    status: "Running",
    attempts: 1,
    runner: process.name,
    image: process.image,
    startedAt: at === undefined ? undefined : startedAt,
    error: isUnwanted ? UNWANTED_RUN_ERROR : undefined,
    // Version 0.3.0 also reserved jobs that have followers.
    ...(status.feed && dayOf(job, { scheduledAt })),
  };
  return status;
}

/** Whether the spec still asks for the occurrences that the cursor has. */
function keepsSchedule({ status: { cursor }, settings: { suspend, timing, bounds } }: Scheduled): boolean {
  if (!cursor || suspend || cursor.paused) return false;
  return isSameTiming(cursor, timing) && hasBounds(cursor, bounds);
}

// When and how status is written.

/** When status should show that a reserved job waits for its concurrency group. */
export function showReservedWaitAt({ status: { reservation } }: Situation): number | undefined {
  return reservation && Date.parse(reservation.scheduledAt) + SHOW_WAIT_AFTER_MS;
}

/** When to store a reserved run that has started and not yet ended. */
export function showRunningAt({ status: { attempt }, facts }: Situation): number {
  if (!facts.burst?.isStartUnrecorded || !attempt) return Infinity;
  return facts.leadingSince === undefined ? -Infinity : Date.parse(attempt.startedAt) + SHOW_RUNNING_AFTER_MS;
}

/** The changes of runs to announce once this decision is stored. */
export function changesToAnnounce(draft: Draft): Run[] {
  const { job, facts, changes } = draft;
  if (facts.burst?.isEndAnnounced) return changesOfOtherRuns(draft);
  return facts.burst?.isStartUnrecorded ? [job.status.lastRun!, ...changes] : changes;
}

/** The draft as followers are to see it. A run that ended before the job had any follower is not handed to one. */
export function forFollowers(draft: Draft): Draft {
  const isBeforeFeed = draft.facts.burst?.isEndJournaled && !draft.job.status.feed;
  return isBeforeFeed ? { ...draft, changes: changesOfOtherRuns(draft) } : draft;
}

function changesOfOtherRuns({ job, changes }: Draft): Run[] {
  return changes.filter(({ id }) => id !== job.status.lastRun?.id);
}

/** How urgent it is to store the end of the job's attempt, if the journal makes that less urgent than usual. */
export function urgencyOfJournaledEnd({ job, status, facts }: Situation): "note" | "bulk" | undefined {
  const { burst, leadingSince } = facts;
  if (!burst?.isEndJournaled) return undefined;
  // A replica that is leaving has the only whole copy of a run that a listener lacks, until the outbox is stored.
  if (leadingSince === undefined && status.outbox?.some(({ run }) => run.id === job.status.lastRun?.id))
    return undefined;
  // A status that shows the run as going would look overdue at its timeout, so that one does not wait behind the rest.
  return burst.isStartUnrecorded ? "bulk" : "note";
}

/** By when a `bulk` write should be stored: a run by its deadline, a reservation by its due time, and any other at once. */
export function bulkDeadline({ status: { reservation }, facts }: Situation): number {
  return facts.burst?.recordDeadline ?? optionalTime(reservation?.scheduledAt) ?? facts.now;
}

/** How urgent it is to store a change of the reservation, if there is one. */
export function urgencyOfReservation({ job, status, facts }: Situation): "change" | "bulk" | undefined {
  if (status.reservation === job.status.reservation) return undefined;
  // The next leader waits for an earlier one to take back what it has admitted.
  return facts.leadingSince === undefined ? "change" : "bulk";
}
