// Statuses made by the real rules, so that a scheduler finds nothing to rewrite in them.
import type { Run, ScheduledJob, ScheduledJobStatus } from "../../src/api/scheduled-job.js";
import { readSettings } from "../../src/api/settings.js";
import { decide } from "../../src/rules/decide.js";
import type { Facts } from "../../src/rules/facts.js";
import { occurrenceId } from "../../src/api/occurrence.js";
import { formatInstant } from "../../src/schedule/instant.js";

export const INTERVAL = 86_400;
const RUNNER = "shop-scheduledjobs-6d4cf56db6-x7k2p";

export function decided(job: ScheduledJob, status: ScheduledJobStatus, now: number): ScheduledJobStatus {
  const process = { id: "0badcafe", name: RUNNER, host: "0123456789abcdef", pid: 1, startedAt: formatInstant(now) };
  const facts = {
    now,
    dueBy: now,
    leadingSince: 0,
    process,
    specCheck: "ready",
    observation: undefined,
    kubeJobs: [],
    occupied: false,
    predecessor: undefined,
    turn: { granted: true },
  } satisfies Facts;
  const stored = { ...job, status };
  return decide(stored, readSettings(stored), facts).write?.status ?? status;
}

/** What the default limits keep at most: 5 runs that succeeded and 20 that failed, besides the last. */
export function pastRuns(job: ScheduledJob, dueAt: number): Run[] {
  return Array.from({ length: 26 }, (_, index) => {
    const at = dueAt - (index + 1) * INTERVAL * 1000;
    const failure = {
      status: "Failed",
      attempts: 3,
      reason: "HandlerError",
      error: "Error: rates API responded 503",
    } as const;
    return {
      id: occurrenceId(job, at),
      trigger: "Schedule",
      scheduledAt: formatInstant(at),
      catchUp: false,
      runner: RUNNER,
      startedAt: formatInstant(at + 31),
      finishedAt: formatInstant(at + 151),
      durationMs: 120,
      ...(index < 6 ? { status: "Succeeded", attempts: 1 } : failure),
    };
  });
}

export function waitingStatus(job: ScheduledJob, dueAt: number, fullHistory: boolean): ScheduledJobStatus {
  const before = formatInstant(dueAt - INTERVAL * 1000);
  const [lastRun, ...history] = fullHistory ? pastRuns(job, dueAt) : [];
  const cursor = { uid: job.metadata.uid, through: before, lastOccurrence: before, intervalSeconds: INTERVAL };
  return decided(job, { cursor, lastRun, history, feed: job.status.feed }, dueAt - 1000);
}

export function claimedStatus(job: ScheduledJob, dueAt: number, fullHistory: boolean): ScheduledJobStatus {
  return decided(job, waitingStatus(job, dueAt, fullHistory), dueAt);
}

/** As after a week of daily runs that all succeeded. */
export function statusAfterAWeek(job: ScheduledJob): ScheduledJobStatus {
  const [lastRun, ...history] = pastRuns(job, Date.now()).slice(0, 6);
  const lastSuccess = { scheduledAt: lastRun!.scheduledAt, finishedAt: formatInstant(Date.now()) };
  return { ...decided(job, { lastRun, history, lastSuccess }, Date.now()), claims: 6 };
}
