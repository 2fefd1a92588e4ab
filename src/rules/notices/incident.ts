// `status.notice` tracks one incident, from a job's first problem until every destination has been sent its recovery.
// Within it, each new problem is raised as a message, as far as the job's budget allows. No rule asks to be woken
// when a job would become overdue, since the notifier looks for that on a timer of its own.
//
// What must always hold: all that the rules go by is in status, so that a change of leader neither repeats a message
// nor restarts a wait.
import { statusLine } from "../../lib/error-text.js";
import { healthOf, lastMissedAt, newestRun } from "../../api/health.js";
import { findCondition, isDeleted, isDone, type Notice, type Run, type ScheduledJob } from "../../api/scheduled-job.js";
import { isSuspended } from "../../api/suspension.js";
import { DAY, HOUR, MINUTE, SECOND } from "../../schedule/duration.js";
import { formatInstant, optionalTime } from "../../schedule/instant.js";
import { draftedJob, type Draft } from "../draft.js";
import { hasCome } from "../wake.js";
import { inHandAt, spendMessage } from "./budget.js";
import { afterSending } from "./delivery.js";
import { isHeldUp, isWell, LIST_UNHEALTHY, troubleOfMiss, troublesOf, type Trouble } from "./problems.js";

const RECOVERED_AFTER_MS = 5 * MINUTE;
const RECALL_AFTER_MS = DAY;
/** Misses that follow each other more closely than this are one problem. */
const SAME_MISS_MS = HOUR;
/** Time for a new leader to start what fell due while there was none. */
const SETTLE_MS = 10 * SECOND;
/** How much of its error each of several problems in one message shows. */
const SHARE_BYTES = 300;

type Kind = Notice["problem"];

/** Any replica records the messages that it has sent, and the runs that it ends. Only the leader raises or closes. */
export function updateNotice(draft: Draft): void {
  const { job, status, facts } = draft;
  if (!facts.notices || isDeleted(job)) return;
  status.notice = status.notice && afterSending(job, status.notice, facts.notices);
  // The draft has replaced the condition StatusRefused, and what else it says will not be stored either.
  const isRefused = findCondition(job.status, "Ready")?.reason === "StatusRefused";
  if (!isRefused) noteOutcomes(draft);
  if (facts.leadingSince === undefined) return;
  if (facts.notices.destinations.length === 0) return void (status.notice = undefined);

  const current = isRefused ? job : draftedJob(draft);
  const miss = isRefused ? undefined : draft.changes.find((run) => lastMissedAt([run]) !== undefined);
  timeRecall(draft, current);
  if (!isSuspended(current)) tellTroubles(draft, current, miss);
  closeIfWell(draft, current, miss);
}

function openNotice({ status: { notice } }: Draft): Notice | undefined {
  return notice?.recoveredAt ? undefined : notice;
}

/** The kinds of problem that the incident already covers. Version 0.3.0 knew only the first. */
export function standingIn(notice: Notice | undefined): Kind[] {
  return notice ? (notice.standing ?? [notice.problem]) : [];
}

/** Records what this write's runs and dismissals mean for the incident, in `hasWorkedAgain` and `mendedBy`. */
function noteOutcomes(draft: Draft): void {
  const { job, status, changes } = draft;
  const open = openNotice(draft);
  if (!open) return;
  if (changes.some((run) => run.status === "Failed")) {
    // The job had been working again, so this is another outage than the one whose failure it still owes.
    const isAnother = open.hasWorkedAgain && job.status.unrepaired !== undefined;
    const standing = standingIn(open).filter((kind) => kind !== "failing" || !isAnother);
    status.notice = { ...open, standing, hasWorkedAgain: undefined, mendedBy: undefined };
  } else if (changes.some(isDone)) {
    status.notice = { ...open, hasWorkedAgain: true, mendedBy: open.mendedBy ?? "success" };
  } else if (hasDismissed(draft)) {
    status.notice = { ...open, mendedBy: "dismissal" };
  }
}

/**
 * Whether a write that has no success lessens what is owed. That takes a dismissal: of this job's work, or of the same day
 * in the job above it.
 */
function hasDismissed({ job, status }: Draft): boolean {
  const request = status.lastRequest === job.status.lastRequest ? undefined : status.requests?.at(-1);
  const isRequested = request?.action === "Dismiss" && request.status === "Done";
  return isRequested || (status.owedCount ?? 0) < (job.status.owedCount ?? 0);
}

/** A suspension is not recalled, and the day until the next reminder begins anew when it ends. */
function timeRecall(draft: Draft, job: ScheduledJob): void {
  const open = openNotice(draft);
  if (!open) return;
  const recallAt = isSuspended(job) ? undefined : (open.recallAt ?? formatInstant(draft.facts.now + RECALL_AFTER_MS));
  if (recallAt !== open.recallAt) draft.status.notice = { ...open, recallAt };
}

function tellTroubles(draft: Draft, job: ScheduledJob, miss: Run | undefined): void {
  const { status, facts } = draft;
  const { now } = facts;
  const open = openNotice(draft);
  const troubles = settledTroubles(draft, job, miss);
  // A job that is well for only a moment keeps `standing`, so that the same problem coming back is not a new one.
  if (troubles.length === 0) return;
  const fresh = asOneTrouble(troubles.filter((trouble) => isNew(trouble, draft, miss)));
  const kinds = troubles.map(({ problem }) => problem);
  // The newest first, which is the one to raise if it has to wait for the budget.
  const standing = [...new Set([fresh?.problem ?? [], standingIn(open), kinds].flat())].filter((kind) =>
    kinds.includes(kind),
  );
  const seen = {
    standing,
    missedAt: miss ? formatInstant(now) : open?.missedAt,
    mendedBy: fresh || isHeldUp(job, now) ? undefined : open?.mendedBy,
  };

  if (!open) return fresh && raise(draft, job, fresh, seen);
  const hasNews = fresh !== undefined || open.heldBack !== undefined;
  const hasMessage = hasNews || hasCome(draft, optionalTime(open.recallAt) ?? Infinity);
  if (hasMessage && hasCome(draft, inHandAt(status, 1, now))) {
    const newest = fresh ?? troubles.find(({ problem }) => problem === standing[0])!;
    return raise(draft, job, newest, { ...seen, isReminder: hasNews ? undefined : true });
  }
  const held = fresh && { heldBack: (open.heldBack ?? 0) + 1 };
  status.notice = { ...open, ...seen, ...held, only: open.only && whomToTell(draft, job) };
}

/** Problems that appear together share a message. It is about the first, and adds what keeps the job from running. */
function asOneTrouble([first, ...others]: Trouble[]): Trouble | undefined {
  const obstacles = others.filter(({ problem }) => problem === "not_ready" || problem === "overdue");
  if (!first || obstacles.length === 0) return first;
  const errors = new Set([first, ...obstacles].flatMap(({ error }) => (error ? statusLine(error, SHARE_BYTES) : [])));
  return { ...first, error: [...errors].join("; and ") };
}

/**
 * The job's troubles, with its miss and its blocked days. A new leader first gets some seconds in which to start late runs
 * and to load handlers.
 */
function settledTroubles(draft: Draft, job: ScheduledJob, miss: Run | undefined): Trouble[] {
  const { now, leadingSince } = draft.facts;
  const open = openNotice(draft);
  const lasting = troublesOf(job, now);
  // An earlier miss stands for as long as no run has come after it.
  const standingMiss = open && healthOf(job, now).state === "missed" ? newestRun(job.status) : undefined;
  const missed = miss ?? standingMiss;
  const all = [
    ...lasting.filter(({ problem }) => problem !== "behind"),
    ...(missed ? [troubleOfMiss(job, missed, now)] : []),
    ...lasting.filter(({ problem }) => problem === "behind"),
    ...blockedTrouble(draft, job),
  ];
  const isCertain = ({ problem }: Trouble): boolean =>
    problem === "failing" || problem === "missed" || standingIn(open).includes(problem);
  return all.filter((trouble) => isCertain(trouble) || hasCome(draft, leadingSince! + SETTLE_MS));
}

/** Being blocked is a problem only for the destinations that get no notice of the job at fault. */
function blockedTrouble(draft: Draft, job: ScheduledJob): Trouble[] {
  const { notices, now } = draft.facts;
  const blocked = job.status.owed && healthOf(job, now).blocked;
  const isStanding = standingIn(openNotice(draft)).includes("blocked");
  if (!blocked?.atFault[0] || (!isStanding && notices!.unawareOf(blocked.atFault).length === 0)) return [];
  const owing = blocked.atFault.find(notices!.isOwing);
  return [{ problem: "blocked", error: blocked.problem, next: owing ? `catch-up ${owing}` : LIST_UNHEALTHY }];
}

/** For a job that is only blocked: the destinations that have its notice already, and those that would hear nothing else. */
function whomToTell(draft: Draft, job: ScheduledJob): string[] {
  const { notices, now } = draft.facts;
  const unaware = notices!.unawareOf(healthOf(job, now).blocked?.atFault ?? []);
  return [...new Set([...(openNotice(draft)?.only ?? []), ...unaware])];
}

function isNew({ problem }: Trouble, draft: Draft, miss: Run | undefined): boolean {
  const open = openNotice(draft);
  const standing = standingIn(open);
  if (problem === "missed") {
    // A job that gets going again records what it has missed meanwhile. That is news only if it is now owed.
    if (!draft.status.owed && (standing.includes("not_ready") || standing.includes("overdue"))) return false;
    const lastMissAt = optionalTime(open?.missedAt) ?? -Infinity;
    return miss !== undefined && (standing.length === 0 || draft.facts.now - lastMissAt >= SAME_MISS_MS);
  }
  if (problem === "blocked") return standing.length === 0;
  // One catch-up mends a failure, a miss and what else is owed. A job that is resumed must not page a second time.
  if (problem === "behind") return !standing.some((kind) => ["failing", "missed", "behind"].includes(kind));
  return !standing.includes(problem);
}

/** Makes the trouble the notice's next message, for every destination. */
function raise(draft: Draft, job: ScheduledJob, trouble: Trouble, fields: Partial<Notice>): void {
  const { status, facts } = draft;
  const open = openNotice(draft);
  const now = formatInstant(facts.now);
  // A destination that has yet to get the recovery of an earlier incident keeps that one open, and this one continues it.
  const told = status.notice?.told ?? [];
  const isForSome = trouble.problem === "blocked" && (!open || open.only);
  status.notice = {
    ...trouble,
    ...fields,
    error: trouble.error && statusLine(trouble.error),
    owed: job.status.owedCount,
    since: open?.since ?? now,
    raisedAt: now,
    recallAt: formatInstant(facts.now + RECALL_AFTER_MS),
    summedUp: open?.heldBack,
    hasWorkedAgain: open?.hasWorkedAgain,
    only: isForSome ? whomToTell(draft, job) : undefined,
    told,
    untold: told.length > 0 ? told : undefined,
  };
  spendMessage(status, facts.now);
}

function closeIfWell(draft: Draft, job: ScheduledJob, miss: Run | undefined): void {
  const { status, facts } = draft;
  const { now } = facts;
  const open = openNotice(draft);
  if (!open) return;
  // A suspension alone ends being overdue or in a crash backoff, and mends neither.
  const isWellNow = !miss && isWell(job, now) && (!isSuspended(job) || open.mendedBy !== undefined);
  // The stored job may have become overdue while nobody led.
  const wellSince = open.wellSince && isWell(draft.job, now) ? open.wellSince : formatInstant(now);
  if (!isWellNow || !hasCome(draft, Date.parse(wellSince) + RECOVERED_AFTER_MS)) {
    status.notice = { ...open, wellSince: isWellNow ? wellSince : undefined };
    return;
  }
  // A recovery leaves one message in hand, so that the next problem never has to wait behind good news.
  if (!hasCome(draft, inHandAt(status, 2, now))) {
    status.notice = { ...open, standing: [] };
    return;
  }
  const neverTold = (open.only ?? facts.notices!.destinations).filter((name) => !open.told.includes(name));
  status.notice = {
    ...open,
    recoveredAt: formatInstant(now),
    untold: [...new Set([...(open.untold ?? []), ...neverTold])],
  };
  spendMessage(status, now);
}
