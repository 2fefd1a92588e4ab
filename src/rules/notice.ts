// `status.notice` tracks one incident, from when it is worth a message until every destination has been sent the
// recovery. These rules ask for no wake: the notifier checks the jobs on a timer of its own.
import { createHash } from "node:crypto";
import { statusLine } from "../lib/error-text.js";
import { healthOf, lastMissedAt } from "../api/health.js";
import { findCondition, isDeleted, type Notice, type ScheduledJob } from "../api/scheduled-job.js";
import { LATE_AFTER_MS, readSettings } from "../api/settings.js";
import { MINUTE, SECOND } from "../schedule/duration.js";
import { formatInstant } from "../schedule/instant.js";
import type { Draft } from "./draft.js";
import type { Notices } from "./facts.js";
import { draftedJob } from "./repairs.js";
import { nextDueAt } from "./schedule.js";

const RECOVERED_AFTER_MS = 5 * MINUTE;
/** Longer than a rollout, during which the old leader cannot load a new job's handler. */
const NOT_READY_AFTER_MS = 15 * MINUTE;
/** Time for a new leader to start what fell due while there was none. */
const CATCH_UP_MS = 20 * SECOND;

type Trouble = Pick<Notice, "problem" | "error" | "runId">;

export interface Message {
  /** The same however often it is sent. */
  id: string;
  kind: "problem" | "recovery";
}

/** What is wrong with a job, if that is worth a notice. */
export function troubleOf(job: ScheduledJob, now: number): Trouble | undefined {
  if (job.spec.suspend) return undefined;
  const { failure, overdueMs, problem } = healthOf(job, now);
  const ready = findCondition(job.status, "Ready");
  const runId = job.status.lastRun?.id;
  if (failure) return { problem: "failing", error: failure.error, runId: failure.runId ?? runId };
  if (ready?.status === "False") {
    const notifyAt = Math.min(
      Date.parse(ready.lastTransitionTime) + NOT_READY_AFTER_MS,
      owedSince(job) + LATE_AFTER_MS,
    );
    return now >= notifyAt ? { problem: "not_ready", error: ready.message } : undefined;
  }
  return overdueMs > LATE_AFTER_MS ? { problem: "overdue", error: problem, runId } : undefined;
}

/** A miss leaves no lasting state, so its notice must be opened by the write that records it. */
function missIn({ changes }: Draft): Trouble | undefined {
  const run = changes.find((each) => lastMissedAt([each]) !== undefined);
  return (
    run && { problem: "missed", error: `Missed ${run.count} from ${run.scheduledAt}: ${run.error}`, runId: run.id }
  );
}

export function isWell(job: ScheduledJob, now: number): boolean {
  const { isReady, state } = healthOf(job, now);
  const hasJustMissed = now - (lastMissedAt(job.status.history ?? []) ?? -Infinity) < CATCH_UP_MS;
  return isReady && state !== "missed" && !hasJustMissed && !troubleOf(job, now);
}

/** Since when a run has been due. If the schedule is invalid, this goes by the last valid one. */
function owedSince(job: ScheduledJob): number {
  const { cursor, inbox, timezone } = job.status;
  const status = { ...job.status, cursor: cursor && { ...cursor, paused: undefined } };
  return inbox?.[0]
    ? Date.parse(inbox[0].endedAt)
    : (nextDueAt({ job, status, settings: readSettings(job, timezone) }) ?? Infinity);
}

/** Any replica records the messages that it has sent. Only the leader opens or closes an incident. */
export function updateNotice(draft: Draft): void {
  const { job, status, settings, facts } = draft;
  const { notices, leadingSince, now } = facts;
  if (!notices) return;
  status.notice = status.notice && afterSending(job, status.notice, notices);
  if (leadingSince === undefined) return;
  if (settings.suspend || isDeleted(job) || notices.destinations.length === 0) return void (status.notice = undefined);

  const { notice } = status;
  if (notice && !notice.recoveredAt) {
    if (now - (notices.wellSince ?? now) < RECOVERED_AFTER_MS || !isWell(draftedJob(draft), now)) return;
    const untold = notices.destinations.filter((name) => !notice.told.includes(name));
    status.notice = { ...notice, recoveredAt: formatInstant(now), untold };
    return;
  }
  // StatusRefused shows only in the stored status, because the draft has already replaced that condition.
  const isRefused = findCondition(job.status, "Ready")?.reason === "StatusRefused";
  const lasting = troubleOf(isRefused ? job : draftedJob(draft), now);
  const mayClearSoon = lasting?.problem !== "failing" && now < leadingSince + CATCH_UP_MS;
  const trouble = (mayClearSoon ? undefined : lasting) ?? missIn(draft);
  if (!trouble) return;
  const error = trouble.error && statusLine(trouble.error);
  status.notice = { ...trouble, error, since: formatInstant(now), told: [] };
}

/** The next message to send to a destination: first the problem, then the recovery. */
export function nextMessage({ metadata }: ScheduledJob, notice: Notice, destination: string): Message | undefined {
  const kind = nextKind(notice, destination);
  const hash = createHash("sha256").update([metadata.uid, notice.since, kind].join());
  return kind && { id: `msg_${hash.digest("hex").slice(0, 32)}`, kind };
}

function nextKind({ told, untold, recoveredAt }: Notice, destination: string): Message["kind"] | undefined {
  const wasProblemSent = told.includes(destination);
  if (!recoveredAt) return wasProblemSent ? undefined : "problem";
  if (untold?.includes(destination)) return "problem";
  return wasProblemSent ? "recovery" : undefined;
}

/** The notice, updated with the messages that have been sent. Undefined once every recovery has been sent. */
export function afterSending(
  job: ScheduledJob,
  stored: Notice,
  { destinations, wasSent }: Notices,
): Notice | undefined {
  let notice = stored;
  for (const name of destinations) {
    for (
      let next = nextMessage(job, notice, name);
      next && wasSent(name, next.id);
      next = nextMessage(job, notice, name)
    ) {
      const told = next.kind === "problem" ? [...notice.told, name] : notice.told.filter((each) => each !== name);
      notice = { ...notice, told, untold: notice.untold?.filter((each) => each !== name) };
    }
  }
  return notice.recoveredAt && !destinations.some((name) => nextMessage(job, notice, name)) ? undefined : notice;
}
