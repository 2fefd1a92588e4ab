import { goneAt, phaseOf, placeOf, startBy } from "../api/phase.js";
import {
  findCondition,
  isInitialised,
  isDeleted,
  openRun,
  type Run,
  type ScheduledJob,
  type ScheduledJobStatus,
} from "../api/scheduled-job.js";
import { LATE_AFTER_MS, readSettings, type Settings } from "../api/settings.js";
import { SECOND } from "../schedule/duration.js";
import { formatInstant } from "../schedule/instant.js";
import { advanceAttempt, cancelOpenRun, replaceOpenRun, enforcedDeadline } from "./attempt.js";
import { heldUntil, throttleOf } from "./crashes.js";
import { handoverProblem, handoverSettlesAt, skipCronJobRuns } from "./jobs/cron-job.js";
import {
  initialise,
  applyBounds,
  applySpec,
  cursorAheadUntil,
  cursorProblem,
  isLeftOver,
  skipPredecessorRuns,
} from "./cursor.js";
import type { Draft, Situation } from "./draft.js";
import { confirmAt, effectsOf, type Effect } from "./effects.js";
import type { Facts } from "./facts.js";
import { fullFeed, openFeed, updateFeed } from "./chains/feed.js";
import { dropLateOutcomes, nextInInbox, takeOutcomes, trimInbox } from "./chains/inbox.js";
import { updateNotice } from "./notice.js";
import { acknowledgeAt, updateOutbox } from "./outbox.js";
import { keepsPlaceUntil } from "./outcome.js";
import { closeReplays, takeRequest, trimRequests } from "./requests.js";
import {
  isReservedFor,
  dropReservationIfOvertaken,
  dropReservationIfUnusable,
  reservableAt,
  reserve,
} from "./reservation.js";
import {
  dropBacklog,
  dropLate,
  isDueToReplace,
  nextAfterNow,
  nextDueAt,
  readyAt,
  skipExcluded,
  skipExcludedAt,
  skipOverlaps,
  tooLateAt,
} from "./schedule.js";
import { claimStart, dueStart, isOpenToOccurrence } from "./start.js";
import { explainUnseenAt, presentRuns, presentSpec } from "./status.js";

/** A shorter wait for the group is not worth a write. A reserved job has no claim to write either, and waits longer. */
const SHOW_WAIT_AFTER_MS = { usual: SECOND, reserved: 30 * SECOND };
/** A reserved run that is shorter is stored only once, with its outcome. */
export const SHOW_RUNNING_AFTER_MS = SECOND;

/**
 * Most urgent first. A `note`, such as progress, is for people. `bulk` comes by the thousand and holds nothing up:
 * a reservation, a wait for the group, or an outcome that the journal has.
 */
export const URGENCIES = ["cancel", "outcome", "change", "note", "bulk"] as const;
export type Urgency = (typeof URGENCIES)[number];

export interface Write {
  status: ScheduledJobStatus;
  /** The changes of runs that it records, in order. */
  changes: Run[];
  urgency: Urgency;
}

export interface Decision {
  /** To be guarded by the job's resourceVersion. Undefined when nothing changes. */
  write: Write | undefined;
  /** Those of the status that is stored. What a write brings about comes with the decision that follows it. */
  effects: Effect[];
  /** When to decide again, if nothing else happens first. */
  wakeAt: number | undefined;
  /** Whether that may come a moment late, because thousands of reserved jobs share the time. */
  mayWakeLate: boolean;
  /** Set when the job has something to start, which it claims once it is admitted: its place in line. */
  dueSince: number | undefined;
  /** Whether that start is reserved, so that the journal takes the place of its claim. That holds until `wakeAt`. */
  startsReserved: boolean;
  /** When the job is due, if it could be reserved for that time and is not. */
  reservableAt: number | undefined;
  /** Whether `deleteAfter` has run out. */
  isExpired: boolean;
  /** How many in-process runs of this job's handler may go at once, as far as this job knows. */
  throttle: number;
}

/** What the job has to start. */
type Due = Partial<Pick<Decision, "dueSince" | "startsReserved">>;

/** The job's spec with its defaults, and with the latest settings of the CronJob that it follows, if it does. */
export function settingsFor(job: ScheduledJob, { cronJob, defaultTimezone }: Facts): Settings {
  const followed = cronJob?.followed ?? job.status.followed;
  return readSettings({ spec: job.spec, status: { followed } }, defaultTimezone);
}

/** Every scheduling rule, as a pure function. */
export function decide(job: ScheduledJob, settings: Settings, facts: Facts): Decision {
  const draft: Draft = { job, settings, facts, status: { ...job.status }, changes: [] };
  // Whatever were written now could contradict a run that only the journal knows of.
  const mayWrite = facts.reservation !== "unknown";
  const leads = mayWrite && facts.leadingSince !== undefined;
  dropReservationIfUnusable(draft);
  advanceAttempt(draft);
  const { dueSince, startsReserved = false }: Due = leads ? lead(draft) : {};
  dropReservationIfOvertaken(draft);
  const dueAt = leads && !draft.status.reservation && !isDeleted(job) ? reservableAt(draft) : undefined;
  if (dueAt !== undefined) reserve(draft, dueAt);
  if (leads || facts.observation) presentRuns(draft);
  updateNotice(draft);
  const isWorthWriting =
    !storesAlike(draft.status, job.status) || Math.min(acknowledgeAt(draft), showRunningAt(draft)) <= facts.now;

  // Until it is known whether an attempt's process has crashed, more of the same could crash this one.
  const { observation } = facts;
  const mayHaveCrashed =
    job.status.attempt?.process && observation?.report.state === "unknown" && !observation.callError;
  return {
    write: mayWrite && isWorthWriting ? toWrite(draft) : writeBackIfWiped(draft),
    effects: effectsOf({ job, settings, facts, status: job.status }),
    wakeAt: leads ? wakeTime(draft, dueSince) : undefined,
    mayWakeLate: placeOf(job) !== undefined,
    dueSince,
    startsReserved: startsReserved && draft.status.reservation !== undefined,
    reservableAt: dueAt,
    isExpired: leads && !isDeleted(job) && expiresAt(draft) <= facts.now,
    throttle: mayHaveCrashed ? 0 : throttleOf(draft.status, facts.now),
  };
}

/**
 * The leader's rules, in the order of time. What fell due under the old spec is settled first, so that an edit can
 * neither drop it nor claim it. Then the edit is applied, and a request is judged by the spec as it now is. Only a job
 * that is ready after all that may start anything.
 */
function lead(draft: Draft): Due {
  const { job, settings, facts } = draft;
  if (isDeleted(job)) {
    if (isInitialised(job)) cancelOpenRun(draft, "Deleted");
    return {};
  }
  openFeed(draft);
  // A spec that is not understood leaves the cursor alone, for a version that does understand it.
  if (settings.problem?.reason === "UnknownField") {
    if (isInitialised(job)) takeRequest(draft);
    presentSpec(draft, settings.problem, false);
    return {};
  }
  if (!isInitialised(job)) {
    if (!settings.problem && facts.specCheck === "checking") return {};
    initialise(draft);
    openFeed(draft);
  }
  draft.status.followed = settings.followed;
  takeOutcomes(draft);
  skipCronJobRuns(draft);
  if (settings.catchUp !== "All") dropBacklog(draft, Infinity, "ScheduleChanged");
  applyBounds(draft);
  skipOverlaps(draft);
  applySpec(draft);
  trimInbox(draft);
  takeRequest(draft);
  closeReplays(draft);

  const specCheck = settings.problem ?? cursorProblem(draft) ?? handoverProblem(facts) ?? facts.specCheck;
  if (specCheck === "checking") return {};
  if (specCheck === "ready") return startOrWait(draft);
  draft.status.waitingSince = undefined;
  presentSpec(draft, specCheck, false);
  return {};
}

function startOrWait(draft: Draft): Due {
  const { status, facts } = draft;
  skipPredecessorRuns(draft);
  if (!fullFeed(draft)) {
    skipExcluded(draft);
    if (isDueToReplace(draft)) replaceOpenRun(draft);
  }
  if (isOpenToOccurrence(draft)) {
    dropLate(draft);
    dropLateOutcomes(draft);
  }
  const start = dueStart(draft);
  const isHeld =
    facts.occupied || facts.predecessor || facts.cronJob?.activeJob || facts.now < handoverSettlesAt(draft);
  const isInLine = start !== undefined && !isHeld;
  const { granted } = facts.turn;
  const isReserved = isInLine && isReservedFor(draft, start);
  if (isInLine && granted && !isReserved) claimStart(draft, start);

  if (!isInLine || (granted && !isReserved)) status.waitingSince = undefined;
  else if (!granted && facts.now >= showWaitAt(draft)) {
    const dueAt = "occurrence" in start ? start.occurrence.scheduledAt : start.dueSince;
    status.waitingSince = formatInstant(readyAt(draft, dueAt));
  }
  presentSpec(draft, undefined, start !== undefined);
  return isInLine ? { dueSince: start.dueSince, startsReserved: isReserved } : {};
}

function showWaitAt({ status: { reservation }, facts }: Situation): number {
  if (reservation) return Date.parse(reservation.scheduledAt) + SHOW_WAIT_AFTER_MS.reserved;
  return (facts.turn.since ?? facts.now) + SHOW_WAIT_AFTER_MS.usual;
}

function showRunningAt({ status: { attempt }, facts }: Situation): number {
  if (!facts.isUnstored || !attempt) return Infinity;
  return facts.leadingSince === undefined ? -Infinity : Date.parse(attempt.startedAt) + SHOW_RUNNING_AFTER_MS;
}

/** From when `deleteAfter` lets the resource go. */
function expiresAt(situation: Situation): number {
  const { job, status, settings, facts } = situation;
  const completed = findCondition(status, "Completed");
  if (!completed || status.outbox || status.unrepaired || status.olderUnrepaired) return Infinity;
  // Its followers would no longer be ready.
  if (facts.followers?.jobs.length) return Infinity;
  const { status: outcome, reason } = status.lastRun ?? status.history?.[0] ?? {};
  if (reason === "Expired" || (outcome === undefined && isLeftOver(situation)))
    return Date.parse(job.metadata.creationTimestamp) + LATE_AFTER_MS;
  if (outcome !== "Succeeded" && reason !== "Declined" && reason !== "AlreadyRan") return Infinity;
  // An app that sets the same time again must find the job still there, or else find that time too far past to run.
  const safeAt = Date.parse(status.cursor?.at ?? status.cursor?.lastOccurrence ?? "") + 2 * LATE_AFTER_MS;
  return Math.max(Date.parse(completed.lastTransitionTime) + settings.deleteAfterMs, safeAt);
}

/** The first of all the times at which some rule would decide otherwise. test/unit/runs/wake.test.ts holds it to that. */
function wakeTime(situation: Situation, dueSince: number | undefined): number | undefined {
  const { status, settings, facts } = situation;
  const phase = phaseOf(status);
  const run = phase ? undefined : openRun(status);
  const nextAt = nextDueAt(situation);
  const times = [
    nextAt,
    tooLateAt(situation),
    skipExcludedAt(situation),
    handoverSettlesAt(situation),
    expiresAt(situation),
    acknowledgeAt(situation),
    showRunningAt(situation),
    heldUntil(situation),
    cursorAheadUntil(situation),
  ];
  // While an earlier occurrence waits its turn, the next is not `nextDueAt`.
  if (settings.overlap === "Replace" || (nextAt ?? Infinity) <= facts.now) times.push(nextAfterNow(situation));
  const following = nextInInbox(situation, "scheduled");
  if (following) times.push(Date.parse(following.endedAt) + settings.startingDeadlineMs + 1);
  if (status.throttle) times.push(Date.parse(status.throttle.until));
  if (run?.nextAttemptAt) times.push(Date.parse(run.nextAttemptAt));
  if (run?.status === "Deferred") times.push(keepsPlaceUntil(run) + 1);
  if (status.reservation) times.push(startBy(status.reservation));
  if (dueSince !== undefined) times.push(showWaitAt(situation));
  if (phase && facts.observation) {
    const confirm = confirmAt(situation, phase, facts.observation);
    times.push(confirm, enforcedDeadline(situation, phase), explainUnseenAt(situation, phase), goneAt(phase.attempt));
  }
  const first = Math.min(...times.filter((time): time is number => time !== undefined && time > facts.now));
  return first < Infinity ? first : undefined;
}

function toWrite(draft: Draft): Write {
  const { job, status, facts } = draft;
  // What has run out goes only along with another change, so that an idle job costs no write.
  trimRequests(draft);
  updateOutbox(draft);
  updateFeed(draft);
  if (throttleOf(status, facts.now) === Infinity) status.throttle = undefined;
  const changes = facts.isUnstored ? [job.status.lastRun!, ...draft.changes] : draft.changes;
  return { status, changes, urgency: urgencyOf(draft) };
}

function writeBackIfWiped({ job, facts }: Situation): Write | undefined {
  const isWrittenBack = facts.isStatusWiped && facts.leadingSince !== undefined;
  return isWrittenBack ? { status: job.status, changes: [], urgency: "outcome" } : undefined;
}

function urgencyOf({ job: { status: before }, status: after, changes, facts }: Draft): Urgency {
  const tookRequest = after.lastRequest !== before.lastRequest;
  if (tookRequest && after.requests?.at(-1)?.action === "Cancel") return "cancel";
  const isAwaited =
    tookRequest || after.observedGeneration !== before.observedGeneration || after.feed?.count !== before.feed?.count;
  if (before.attempt && !after.attempt) {
    if (before.attempt.stopping === "Cancelled") return "cancel";
    return facts.isJournaled && !isAwaited ? "bulk" : "outcome";
  }
  const hasMoved = after.attempt !== before.attempt || after.lastRun?.checkpoint !== before.lastRun?.checkpoint;
  if (isAwaited || hasMoved || changes.length > 0) return "change";
  return after.reservation !== before.reservation || after.waitingSince !== before.waitingSince ? "bulk" : "note";
}

/** Quick for the usual decision, which changes nothing: what no rule replaced is still the same object. */
function storesAlike(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a !== "object" || typeof b !== "object" || !a || !b) return false;
  const [left, right] = [a, b] as [Record<string, unknown>, Record<string, unknown>];
  return (
    Object.keys(left).every((key) => storesAlike(left[key], right[key])) &&
    Object.keys(right).every((key) => key in left || right[key] === undefined)
  );
}
