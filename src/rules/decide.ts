// The scheduling rules, as one pure function. `decide` takes a job, its settings and the facts that the controller has
// observed. It returns the status to write, the effects to carry out, and when to decide again.
//
// Each rule edits a draft of the status, so a later rule sees what the earlier ones did. A rule with a deadline asks to
// be woken for it (see wake.ts). Most decisions change nothing, and those must stay cheap.
import { placeOf } from "../api/phase.js";
import {
  isInitialised,
  isDeleted,
  type Run,
  type ScheduledJob,
  type ScheduledJobStatus,
} from "../api/scheduled-job.js";
import { readSettings, type Settings } from "../api/settings.js";
import { extended } from "../lib/extended.js";
import { SECOND } from "../schedule/duration.js";
import { formatInstant } from "../schedule/instant.js";
import { advanceAttempt, cancelOpenRun, replaceOpenRun } from "./attempt.js";
import { currentThrottle, throttleOf } from "./crashes.js";
import { followHandover, handoverProblem, isHandoverSettling } from "./jobs/handover.js";
import {
  initialise,
  applyBounds,
  applySpec,
  cursorProblem,
  recordPauseForFollowers,
  skipPredecessorRuns,
} from "./cursor.js";
import type { Draft, Situation } from "./draft.js";
import { effectsOf, wakeToConfirmAttempt, type Effect } from "./effects.js";
import { hasExpired } from "./expiry.js";
import type { Facts } from "./facts.js";
import { followerBlockingFeed, openFeed, updateFeed } from "./chains/feed.js";
import { reviewBlocked } from "./chains/blocked.js";
import { followChainCursor, joinFeed } from "./chains/chain-cursor.js";
import { recordGap } from "./chains/gaps.js";
import { blockUnmetNeeds, timeWaitForNeeds } from "./chains/needs.js";
import { dropLateOutcomes, takeOutcomes, trimInbox } from "./chains/inbox.js";
import { tidyBudget } from "./notices/budget.js";
import { updateNotice } from "./notices/incident.js";
import { acknowledgeAt, updateOutbox } from "./outbox.js";
import { closeSeries, leaveOutLackingDays } from "./requests/runs.js";
import { takeRequest, trimRequests } from "./requests/take.js";
import {
  awaitedDueTime,
  bulkDeadline,
  changesToAnnounce,
  dropReservationIfUnusable,
  forFollowers,
  isReservedFor,
  showReservedWaitAt,
  showRunningAt,
  updateReservation,
  urgencyOfJournaledEnd,
  urgencyOfReservation,
} from "./reservation.js";
import {
  dropBacklog,
  dropLate,
  isDueToReplace,
  readyAt,
  skipExcluded,
  skipOverlaps,
  wakeForNextOccurrence,
} from "./schedule.js";
import { claimStart, dueStart, isOpenToOccurrence, type Start } from "./start.js";
import { presentRuns, presentSpec } from "./status.js";
import { hasCome } from "./wake.js";

/** How long a job waits for its concurrency group before status shows the wait. */
const SHOW_WAIT_AFTER_MS = SECOND;

/**
 * How soon a write must be sent, most urgent first. A `note`, such as progress, only informs people. `bulk` writes come
 * by the thousand and nothing waits for them: a reservation, a wait for the group, or an outcome that is already safe
 * in the journal.
 */
export const URGENCIES = ["cancel", "outcome", "change", "note", "bulk"] as const;
export type Urgency = (typeof URGENCIES)[number];

export interface Write {
  status: ScheduledJobStatus;
  /** The changes of runs that this write records, in order. */
  changes: Run[];
  urgency: Urgency;
  /** Set for a `bulk` write. Of those, the one that is needed soonest goes first. */
  neededBy?: number;
}

export interface Decision {
  /** Must be guarded by the job's resourceVersion. Undefined when nothing changes. */
  write: Write | undefined;
  /** What the stored status calls for. The effects of `write` come with the next decision, once it is stored. */
  effects: Effect[];
  /** When to decide again, if nothing else happens first. */
  wakeAt: number | undefined;
  /** Whether the wake may come a moment late, because thousands of reserved jobs share the time. */
  mayWakeLate: boolean;
  /**
   * Set when the job has something to start, and orders it in the limiter's queue. It claims once its turn is granted.
   */
  dueSince: number | undefined;
  /**
   * Whether that start is reserved, so that a journal entry replaces its claim. Valid until `wakeAt`. `dueSince` may then
   * be still to come.
   */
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

export function decide(job: ScheduledJob, settings: Settings, facts: Facts): Decision {
  const decision = decideNow(job, settings, facts);
  // Thousands of reserved jobs fall due at once. So a job that only waits for its due time is decided now, as of then.
  const dueAt = awaitedDueTime(job, decision.wakeAt);
  if (dueAt === undefined || decision.write || decision.effects.length > 0) return decision;
  const inAdvance = decideNow(job, settings, { ...facts, now: dueAt, dueBy: dueAt });
  return inAdvance.startsReserved && !inAdvance.write ? inAdvance : decision;
}

function decideNow(job: ScheduledJob, settings: Settings, facts: Facts): Decision {
  const alarm = { at: Infinity };
  const draft: Draft = { job, settings, facts, alarm, status: extended(job.status), changes: [] };
  const mayWrite = !facts.burst?.isUnknown;
  const leads = mayWrite && facts.leadingSince !== undefined;

  // 1. Follow what is under way. A replica that does not lead does this too, for the attempt that it runs.
  dropReservationIfUnusable(draft);
  advanceAttempt(draft);

  // 2. Follow the spec, the schedule and requests, and claim what is due.
  const { dueSince, startsReserved = false }: Due = leads ? lead(draft) : {};
  if (leads) wakeForNextOccurrence(draft);

  // 3. Reserve the next occurrence, if it is part of a burst.
  const reservableAt = updateReservation(draft, leads);

  // 4. Update what people read.
  if (leads || facts.observation) presentRuns(draft);
  updateNotice(draft);

  // 5. Write if status has changed, or if a write that was put off is now due.
  const isWorthWriting = !storesAlike(draft.status, job.status) || isPostponedWriteDue(draft);
  const write = mayWrite && isWorthWriting ? toWrite(draft) : writeBackIfWiped(draft);

  // 6. Say what the controller has to do besides. These rules ask to be woken too, so the alarm is read last.
  const effects = effectsOf({ job, settings, facts, alarm, status: job.status });
  wakeToConfirmAttempt(draft);
  const isExpired = leads && !isDeleted(job) && hasExpired(draft);
  const throttle = currentThrottle(draft);
  return {
    write,
    effects,
    wakeAt: leads && alarm.at < Infinity ? alarm.at : undefined,
    mayWakeLate: placeOf(job) !== undefined,
    dueSince,
    startsReserved: startsReserved && draft.status.reservation !== undefined,
    reservableAt,
    isExpired,
    throttle,
  };
}

/** The rules that only the leader applies. Their order matters. */
function lead(draft: Draft): Due {
  const { job, settings, facts } = draft;
  if (isDeleted(job)) {
    if (isInitialised(job)) cancelOpenRun(draft, "Deleted");
    return {};
  }
  openFeed(draft);
  // If this version does not understand the spec, it leaves the cursor alone for a version that does.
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

  // Take in what the job's CronJob or its upstream job has done.
  draft.status.followed = settings.followed;
  takeOutcomes(draft);
  followHandover(draft);
  const isHandingOver = isHandoverSettling(draft);

  // Account for what fell due under the old spec, so that an edit can neither lose nor start it. Then apply the edit.
  if (settings.catchUp !== "All") dropBacklog(draft, Infinity, "ScheduleChanged");
  applyBounds(draft);
  skipOverlaps(draft);
  applySpec(draft);
  followChain(draft);

  // Answer a new request, by the spec as it now is.
  takeRequest(draft);
  leaveOutLackingDays(draft);
  closeSeries(draft);

  // Only a job that is ready may start anything.
  const specCheck = settings.problem ?? cursorProblem(draft) ?? handoverProblem(draft) ?? facts.specCheck;
  if (specCheck === "checking") return {};
  if (specCheck === "ready") return startOrWait(draft, isHandingOver);
  draft.status.waitingSince = undefined;
  presentSpec(draft, specCheck, false);
  return {};
}

/** Comes after an edit has been applied, so that what a former schedule has run is known. */
function followChain(draft: Draft): void {
  if (!followerBlockingFeed(draft)) recordPauseForFollowers(draft);
  joinFeed(draft);
  recordGap(draft);
  takeOutcomes(draft);
  followChainCursor(draft);
  trimInbox(draft);
  reviewBlocked(draft);
}

function startOrWait(draft: Draft, isHandingOver: boolean): Due {
  const { status, facts } = draft;
  // Record what will never start, and stop a run that is to be replaced.
  skipPredecessorRuns(draft);
  if (!followerBlockingFeed(draft)) {
    skipExcluded(draft);
    if (isDueToReplace(draft)) replaceOpenRun(draft);
  }
  timeWaitForNeeds(draft);
  if (isOpenToOccurrence(draft)) {
    dropLate(draft);
    dropLateOutcomes(draft);
  }
  if (blockUnmetNeeds(draft)) {
    reviewBlocked(draft);
    closeSeries(draft);
  }

  // A start joins the limiter's queue only if it cannot overlap a run that status does not show.
  const start = dueStart(draft);
  const mayOverlap = isHandlerGoingHere(draft) || facts.predecessor || facts.cronJob?.activeJob || isHandingOver;
  let due: Due = {};
  if (start && !mayOverlap) due = claimOrQueue(draft, start);
  else status.waitingSince = undefined;
  presentSpec(draft, undefined, start !== undefined);
  return due;
}

/**
 * Whether a handler of the job is still going in this process. `facts.occupied` alone would miss the attempt that this
 * very decision has cancelled by force: the draft no longer has that attempt, but the stored `job.status` does.
 */
function isHandlerGoingHere({ job, facts }: Situation): boolean {
  const isOwnAttempt = job.status.attempt?.process?.id === facts.process.id;
  return facts.occupied || (isOwnAttempt && facts.observation?.report.state === "running");
}

/** Claims the start once the limiter has granted its turn. A reserved start needs no claim: the journal admits it. */
function claimOrQueue(draft: Draft, start: Start): Due {
  const { status, facts } = draft;
  const { granted } = facts.turn;
  const startsReserved = isReservedFor(draft, start);
  if (granted && !startsReserved) {
    claimStart(draft, start);
    status.waitingSince = undefined;
  }
  if (hasCome(draft, showWaitAt(draft)) && !granted) {
    const dueAt = "occurrence" in start ? start.occurrence.scheduledAt : start.dueSince;
    status.waitingSince = formatInstant(readyAt(draft, dueAt));
  }
  return { dueSince: start.dueSince, startsReserved };
}

/** When status should show that the job waits for its concurrency group. */
function showWaitAt(situation: Situation): number {
  const { turn, now } = situation.facts;
  return showReservedWaitAt(situation) ?? (turn.since ?? now) + SHOW_WAIT_AFTER_MS;
}

/** Two writes are put off, in the hope that another write takes them along. Says whether either can wait no longer. */
function isPostponedWriteDue(draft: Draft): boolean {
  return hasCome(draft, Math.min(acknowledgeAt(draft), showRunningAt(draft)));
}

function toWrite(draft: Draft): Write {
  const { status, facts } = draft;
  // Old requests, a full budget of notices and an expired throttle are removed only along with another change, so that
  // an idle job costs no write.
  trimRequests(draft);
  tidyBudget(status, facts.now);
  updateOutbox(draft);
  updateFeed(forFollowers(draft));
  if (throttleOf(status, facts.now) === Infinity) status.throttle = undefined;
  const urgency = urgencyOf(draft);
  const neededBy = urgency === "bulk" ? bulkDeadline(draft) : undefined;
  return { status, changes: changesToAnnounce(draft), urgency, neededBy };
}

function writeBackIfWiped({ job, facts }: Situation): Write | undefined {
  const isWrittenBack = facts.isStatusWiped && facts.leadingSince !== undefined;
  return isWrittenBack ? { status: job.status, changes: [], urgency: "outcome" } : undefined;
}

function urgencyOf(draft: Draft): Urgency {
  const { job, status: after, changes } = draft;
  const before = job.status;
  const tookRequest = after.lastRequest !== before.lastRequest;
  if (tookRequest && after.requests?.at(-1)?.action === "Cancel") return "cancel";
  // A deleted job's status is kept only in memory, so its write costs nothing.
  const isAwaited =
    isDeleted(job) ||
    tookRequest ||
    after.observedGeneration !== before.observedGeneration ||
    after.feed?.count !== before.feed?.count;
  if (before.attempt && !after.attempt) {
    if (before.attempt.stopping === "Cancelled") return "cancel";
    return isAwaited ? "outcome" : (urgencyOfJournaledEnd(draft) ?? "outcome");
  }
  const hasMoved = after.attempt !== before.attempt || after.lastRun?.checkpoint !== before.lastRun?.checkpoint;
  if (isAwaited || hasMoved || changes.length > 0) return "change";
  return urgencyOfReservation(draft) ?? (after.waitingSince === before.waitingSince ? "note" : "bulk");
}

/**
 * Whether both would be stored as the same JSON. Usually quick, since a field that no rule replaced is the same object.
 */
function storesAlike(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (typeof a !== "object" || typeof b !== "object" || !a || !b) return false;
  const [left, right] = [a, b] as [Record<string, unknown>, Record<string, unknown>];
  return (
    Object.keys(left).every((key) => storesAlike(left[key], right[key])) &&
    Object.keys(right).every((key) => key in left || right[key] === undefined)
  );
}
