// `status.notice`: one spell of trouble, from when it is worth telling until everyone has heard that it is over.
import { createHash } from "node:crypto";
import { statusLine } from "../lib/error-text.js";
import { healthOf, lastMissedAt } from "../api/health.js";
import { findCondition, isDeleted, type Notice, type ScheduledJob } from "../api/scheduled-job.js";
import { LATE_AFTER_MS, readSettings } from "../api/settings.js";
import { MINUTE, SECOND } from "../schedule/duration.js";
import { formatInstant } from "../schedule/instant.js";
import type { Draft } from "./draft.js";
import type { Notices } from "./facts.js";
import { drafted } from "./repairs.js";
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

/** What is wrong with a job, where that is worth telling. */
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

/** A miss is over as soon as it is recorded, so only the write that records it can tell. */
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

/** Under a schedule that is invalid, by the last that was not. */
function owedSince(job: ScheduledJob): number {
  const { cursor, inbox, timezone } = job.status;
  const status = { ...job.status, cursor: cursor && { ...cursor, paused: undefined } };
  return inbox?.[0]
    ? Date.parse(inbox[0].endedAt)
    : (nextDueAt({ job, status, settings: readSettings(job, timezone) }) ?? Infinity);
}

/** Any replica stores what it has told. Only the leader begins or ends a spell. */
export function updateNotice(draft: Draft): void {
  const { job, status, settings, facts } = draft;
  const { notices, leadingSince, now } = facts;
  if (!notices) return;
  status.notice = status.notice && afterSending(job, status.notice, notices);
  if (leadingSince === undefined) return;
  if (settings.suspend || isDeleted(job) || notices.destinations.length === 0) return void (status.notice = undefined);

  const { notice } = status;
  if (notice && !notice.recoveredAt) {
    if (now - (notices.wellSince ?? now) < RECOVERED_AFTER_MS || !isWell(drafted(draft), now)) return;
    const untold = notices.destinations.filter((name) => !notice.told.includes(name));
    status.notice = { ...notice, recoveredAt: formatInstant(now), untold };
    return;
  }
  // Only the stored status can say that the drafted one is refused.
  const isRefused = findCondition(job.status, "Ready")?.reason === "StatusRefused";
  const lasting = troubleOf(isRefused ? job : drafted(draft), now);
  const mayPass = lasting?.problem !== "failing" && now < leadingSince + CATCH_UP_MS;
  const trouble = (mayPass ? undefined : lasting) ?? missIn(draft);
  if (!trouble) return;
  const error = trouble.error && statusLine(trouble.error);
  status.notice = { ...trouble, error, since: formatInstant(now), told: [] };
}

/** What a destination has yet to hear, of the two in their order. */
export function nextMessage({ metadata }: ScheduledJob, notice: Notice, destination: string): Message | undefined {
  const isTold = notice.told.includes(destination);
  const awaitsProblem = notice.recoveredAt ? notice.untold?.includes(destination) : !isTold;
  const kind = awaitsProblem ? "problem" : isTold && notice.recoveredAt ? "recovery" : undefined;
  const hash = createHash("sha256").update([metadata.uid, notice.since, kind].join());
  return kind && { id: `msg_${hash.digest("hex").slice(0, 32)}`, kind };
}

/** The notice with what has been sent taken into account. Undefined once nobody is left to hear of its end. */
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
