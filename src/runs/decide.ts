import { goneAt, phaseOf } from "../resource/phase.js";
import {
  findCondition,
  isInitialised,
  isDeleted,
  openRun,
  type Run,
  type ScheduledJob,
  type ScheduledJobStatus,
} from "../resource/scheduled-job.js";
import { LATE_AFTER_MS, type Problem, type Settings } from "../resource/settings.js";
import { SECOND } from "../time/duration.js";
import { formatInstant } from "../time/instant.js";
import { advanceAttempt, cancelOpenRun, replaceOpenRun, enforcedDeadline } from "./attempt.js";
import { heldUntil, throttleOf } from "./crashes.js";
import { initialise, applyBounds, applySpec, cursorAheadUntil, cursorProblem, skipCronJobRuns } from "./cursor.js";
import type { Draft, Situation } from "./draft.js";
import { confirmAt, effectsOf, type Effect } from "./effects.js";
import type { Facts } from "./facts.js";
import { acknowledgeAt, updateOutbox } from "./outbox.js";
import { keepsPlaceUntil } from "./outcome.js";
import { takeRequest, trimRequests } from "./requests.js";
import {
  dropBacklog,
  dropLate,
  isDueToReplace,
  nextAfterNow,
  nextDueAt,
  skipExcluded,
  skipExcludedAt,
  skipOverlaps,
} from "./schedule.js";
import { claimStart, dueStart, isOpenToOccurrence } from "./start.js";
import { explainUnseenAt, presentRuns, presentSpec } from "./status.js";

/** A shorter wait for the group is not worth a write. */
const SHOW_WAIT_AFTER_MS = SECOND;

export const HANDOVER_SETTLES_MS = 6 * SECOND;
/** Most urgent first. A `note` only says that a run waits for its group, or that a listener has heard. */
export const URGENCIES = ["cancel", "outcome", "change", "note"] as const;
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
  /** Set when the job has something to start, which it claims once it is admitted: its place in line. */
  dueSince: number | undefined;
  /** Whether `deleteAfter` has run out. */
  isExpired: boolean;
  /** How many in-process runs of this job's handler may go at once, as far as this job knows. */
  throttle: number;
}

/** Every scheduling rule, as a pure function. */
export function decide(job: ScheduledJob, settings: Settings, facts: Facts): Decision {
  const draft: Draft = { job, settings, facts, status: { ...job.status }, changes: [] };
  const leads = facts.leadingSince !== undefined;
  advanceAttempt(draft);
  const dueSince = leads ? lead(draft) : undefined;
  if (leads || facts.observation) presentRuns(draft);
  const isWorthWriting = !storesAlike(draft.status, job.status) || acknowledgeAt(draft) <= facts.now;

  // Until it is known whether an attempt's process has crashed, more of the same could crash this one.
  const { observation } = facts;
  const isInDoubt = job.status.attempt?.process && observation?.report.state === "unknown" && !observation.callError;
  return {
    write: isWorthWriting ? toWrite(draft) : undefined,
    effects: effectsOf({ job, settings, facts, status: job.status }),
    wakeAt: leads ? wakeTime(draft, dueSince) : undefined,
    dueSince,
    isExpired: leads && !isDeleted(job) && expiresAt(draft) <= facts.now,
    throttle: isInDoubt ? 0 : throttleOf(draft.status, facts.now),
  };
}

/** The leader's rules. Gives the job's place in line, if it has something to start. */
function lead(draft: Draft): number | undefined {
  const { job, settings, facts } = draft;
  if (isDeleted(job)) {
    if (isInitialised(job)) cancelOpenRun(draft, "Deleted");
    return undefined;
  }
  // A spec that is not understood leaves the cursor alone, for a version that does understand it.
  if (settings.problem?.reason === "UnknownField") {
    if (isInitialised(job)) takeRequest(draft);
    presentSpec(draft, settings.problem, false);
    return undefined;
  }
  if (!isInitialised(job)) {
    if (!settings.problem && facts.readiness === "checking") return undefined;
    initialise(draft);
  }
  if (settings.catchUp !== "All") dropBacklog(draft, Infinity, "ScheduleChanged");
  applyBounds(draft);
  skipOverlaps(draft);
  applySpec(draft);
  takeRequest(draft);

  const readiness = settings.problem ?? cursorProblem(draft) ?? handoverProblem(facts) ?? facts.readiness;
  if (readiness === "checking") return undefined;
  if (readiness === "ready") return startOrWait(draft);
  draft.status.waitingSince = undefined;
  presentSpec(draft, readiness, false);
  return undefined;
}

function startOrWait(draft: Draft): number | undefined {
  const { status, facts } = draft;
  skipCronJobRuns(draft);
  skipExcluded(draft);
  if (isDueToReplace(draft)) replaceOpenRun(draft);
  if (isOpenToOccurrence(draft)) dropLate(draft);
  const start = dueStart(draft);
  const isHeld =
    facts.occupied || facts.predecessor || facts.cronJob?.activeJob || facts.now < handoverSettlesAt(draft);
  const isInLine = start !== undefined && !isHeld;
  if (isInLine && facts.turn.admitted) claimStart(draft, start);

  const { admitted, since = facts.now } = facts.turn;
  if (!isInLine || admitted) status.waitingSince = undefined;
  else if (facts.now - since >= SHOW_WAIT_AFTER_MS) status.waitingSince ??= formatInstant(since);
  presentSpec(draft, undefined, start !== undefined);
  return isInLine ? start.dueSince : undefined;
}

function handoverProblem({ cronJob, readiness }: Facts): Problem | undefined {
  return readiness === "ready" && cronJob?.fault
    ? { reason: "CronJobNotHandedOver", message: cronJob.fault }
    : undefined;
}

/** The CronJob's controller may have been about to start a Job when it was suspended, and that Job must show first. */
function handoverSettlesAt({ status, facts }: Situation): number {
  if (!facts.cronJob) return -Infinity;
  const ready = findCondition(status, "Ready");
  return (ready?.status === "True" ? Date.parse(ready.lastTransitionTime) : facts.now) + HANDOVER_SETTLES_MS;
}

/** From when `deleteAfter` lets the resource go. */
function expiresAt({ status, settings }: Situation): number {
  const completed = findCondition(status, "Completed");
  const wentWell = status.lastRun?.status === "Succeeded" || status.lastRun?.reason === "Declined";
  if (!completed || !wentWell || status.outbox) return Infinity;
  // An app that sets the same time again must find the job still there, or else find that time too far past to run.
  const safeAt = Date.parse(status.cursor?.at ?? status.cursor?.lastOccurrence ?? "") + 2 * LATE_AFTER_MS;
  return Math.max(Date.parse(completed.lastTransitionTime) + settings.deleteAfterMs, safeAt);
}

/** The first of all the times at which some rule would decide otherwise. */
function wakeTime(situation: Situation, dueSince: number | undefined): number | undefined {
  const { status, settings, facts } = situation;
  const phase = phaseOf(status);
  const run = phase ? undefined : openRun(status);
  const times = [
    nextDueAt(situation),
    skipExcludedAt(situation),
    handoverSettlesAt(situation),
    expiresAt(situation),
    acknowledgeAt(situation),
    heldUntil(situation),
    cursorAheadUntil(situation),
  ];
  // While an earlier occurrence waits its turn, the next is not `nextDueAt`.
  if (settings.overlap === "Replace") times.push(nextAfterNow(situation));
  if (status.throttle) times.push(Date.parse(status.throttle.until));
  if (run?.nextAttemptAt) times.push(Date.parse(run.nextAttemptAt));
  if (run?.status === "Deferred") times.push(keepsPlaceUntil(run) + 1);
  if (dueSince !== undefined) {
    times.push((facts.turn.since ?? facts.now) + SHOW_WAIT_AFTER_MS, dueSince + settings.startingDeadlineMs + 1);
  }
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
  if (throttleOf(status, facts.now) === Infinity) status.throttle = undefined;

  // Runs that are already in the stored history are most of a status, so they are shared and not copied.
  const { history, ...rest } = status;
  const stored = new Set(job.status.history);
  const written: ScheduledJobStatus = asStored(rest);
  if (history) written.history = history.map((run) => (stored.has(run) ? run : asStored(run)));
  return { status: written, changes: asStored(draft.changes), urgency: urgencyOf(draft) };
}

function urgencyOf({ job: { status: before }, status: after, changes }: Draft): Urgency {
  const tookRequest = after.lastRequest !== before.lastRequest;
  if (tookRequest && after.requests?.at(-1)?.action === "Cancel") return "cancel";
  if (before.attempt && !after.attempt) return before.attempt.stopping === "Cancelled" ? "cancel" : "outcome";
  const isNews = changes.length > 0 || tookRequest || after.observedGeneration !== before.observedGeneration;
  return (after.waitingSince ?? before.outbox) && !isNews ? "note" : "change";
}

/** Drops undefined fields, as the API server would. */
export function asStored<T>(value: T): T {
  return JSON.parse(JSON.stringify(value)) as T;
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
