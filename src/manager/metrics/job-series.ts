import { lastMissedAt, type Health } from "../../api/health.js";
import { countOf } from "../../api/owed-entry.js";
import { failuresOf } from "../../api/owed.js";
import type { Run, ScheduledJob } from "../../api/scheduled-job.js";
import { LATE_AFTER_MS } from "../../api/settings.js";
import { isSuspended } from "../../api/suspension.js";
import { HOUR } from "../../schedule/duration.js";
import type { Tally } from "./tallies.js";
import { parseTime } from "../../lib/parse-time.js";

export interface JobView {
  job: ScheduledJob;
  tally: Tally | undefined;
  health: Health;
  /** Whether a job that it is blocked by is suspended, and so has no alert of its own. */
  isBlockedBySuspended: boolean;
}

/** Undefined gives no series. */
type Read = (view: JobView) => number | undefined;

interface JobGauge {
  name: string;
  help: string;
  read: Read;
}

const seconds = (ms: number | undefined): number | undefined => (ms === undefined ? undefined : ms / 1000);
const timestamp = (instant: string | undefined): number | undefined =>
  instant === undefined ? undefined : Date.parse(instant) / 1000;

const GAUGES: JobGauge[] = [
  {
    name: "scheduledjobs_job_ready",
    help: "1 if the job is valid and scheduled.",
    read: ({ health }) => Number(health.isReady),
  },
  {
    name: "scheduledjobs_job_suspended",
    help: "1 while the job is suspended, and absent otherwise.",
    read: ({ job }) => (isSuspended(job) ? 1 : undefined),
  },
  {
    name: "scheduledjobs_job_failing",
    help: "1 if a run has failed and no success has made up for it.",
    read: ({ health }) => Number(health.failure !== undefined),
  },
  {
    name: "scheduledjobs_job_unrepaired_runs",
    help: "How many failed occurrences stand, and absent if none does.",
    read: ({ job, health }) =>
      (health.failure && countOf(failuresOf(job)) + (job.status.olderUnrepaired ?? 0)) || undefined,
  },
  {
    name: "scheduledjobs_job_behind",
    help: "1 while a job that is not suspended owes anything besides failures and blocked days, and absent otherwise.",
    read: ({ health }) => (health.behind ? 1 : undefined),
  },
  {
    name: "scheduledjobs_job_blocked",
    help: "1 while a job that is not suspended owes a day only because a job above it does, and absent otherwise.",
    read: ({ health }) => (health.blocked ? 1 : undefined),
  },
  {
    name: "scheduledjobs_job_blocked_by_suspended",
    help: "1 while the job at fault for that is suspended, and absent otherwise.",
    read: ({ isBlockedBySuspended }) => (isBlockedBySuspended ? 1 : undefined),
  },
  {
    name: "scheduledjobs_job_owed_runs",
    help: "How many occurrences the job owes, failures included, and absent if it owes none.",
    read: ({ health }) => health.owedCount || undefined,
  },
  {
    name: "scheduledjobs_job_overdue_seconds",
    help: "For how long the job should have started, retried or ended a run.",
    read: ({ health }) => seconds(health.overdueMs),
  },
  {
    name: "scheduledjobs_job_next_run_timestamp_seconds",
    help: "When the next occurrence is due.",
    read: ({ job }) => timestamp(job.status.nextRunAt),
  },
  {
    name: "scheduledjobs_job_last_success_timestamp_seconds",
    help: "When the newest occurrence that succeeded ended.",
    read: ({ job }) => timestamp(job.status.lastSuccess?.finishedAt),
  },
  {
    name: "scheduledjobs_job_last_missed_timestamp_seconds",
    help: "When occurrences were last recorded Missed, other than in a gap of up to a minute.",
    read: ({ job, tally }) =>
      seconds(lastMissedAt([...(job.status.history ?? []), tally?.lastMissed ?? []].flat(), job.status)),
  },
  {
    name: "scheduledjobs_job_unheard_seconds",
    help: "For how long the oldest run in the outbox has waited for onRun or the archive, if over ten minutes.",
    read: ({ health }) => seconds(health.undeliveredMs),
  },
  {
    name: "scheduledjobs_job_dropped_runs",
    help: "How many ended runs the outbox has folded, of which the listeners get only the count.",
    read: ({ job }) => job.status.dropped?.count,
  },
  {
    name: "scheduledjobs_job_last_dropped_timestamp_seconds",
    help: "When it last did.",
    read: ({ job }) => timestamp(job.status.dropped?.lastAt),
  },
  {
    name: "scheduledjobs_job_last_duration_seconds",
    help: "How long the newest attempt that ended took.",
    read: ({ job: { status } }) =>
      seconds(status.lastRun?.durationMs ?? status.history?.find((run) => run.durationMs !== undefined)?.durationMs),
  },
];

/**
 * Whether any of the chart's alerts could fire for the job. A job in a set has series of its own only while one could.
 */
export function mayAlert({ job, health }: JobView, now: number): boolean {
  const isMissed = now - (lastMissedAt(job.status.history ?? [], job.status) ?? -Infinity) < HOUR;
  const droppedAt = parseTime(job.status.dropped?.lastAt);
  const isUndelivered = health.undeliveredMs !== undefined || (droppedAt !== undefined && now - droppedAt < HOUR);
  return (
    isUndelivered ||
    health.state === "not-ready" ||
    health.failure !== undefined ||
    health.behind !== undefined ||
    health.blocked !== undefined ||
    health.overdueMs > LATE_AFTER_MS ||
    isMissed
  );
}

const OUTCOMES = ["Succeeded", "Failed", "Cancelled"] as const;

// These series are written as text, because with 2,000 jobs prom-client would take five times the CPU. No label needs
// escaping, since each is a Kubernetes name. `labels` are those that every series has. The job's name is in the label
// `scheduledjob`, because Prometheus sets `job` itself.

/** What status says of each job. */
export function jobGauges(views: JobView[], labels: string): string {
  return GAUGES.map(({ name, help, read }) => header(name, "gauge", help) + samples(name, labels, views, read)).join(
    "",
  );
}

/** What this process has recorded for each job. A series begins with its first count, which keeps them few. */
export function jobCounters(views: JobView[], labels: string): string {
  const counts = (name: string, status: Run["status"], more = ""): string =>
    samples(name, labels + more, views, ({ tally }) => tally?.counts[status]);
  return [
    header("scheduledjobs_runs_total", "counter", "Runs that ended."),
    ...OUTCOMES.map((outcome) => counts("scheduledjobs_runs_total", outcome, `,outcome="${outcome}"`)),
    header("scheduledjobs_skipped_total", "counter", "Occurrences recorded Skipped."),
    counts("scheduledjobs_skipped_total", "Skipped"),
    header("scheduledjobs_missed_total", "counter", "Occurrences recorded Missed."),
    counts("scheduledjobs_missed_total", "Missed"),
  ].join("");
}

function header(name: string, type: "gauge" | "counter", help: string): string {
  return `\n# HELP ${name} ${help}\n# TYPE ${name} ${type}\n`;
}

function samples(name: string, labels: string, views: JobView[], read: Read): string {
  const line = (view: JobView): string => {
    const value = read(view);
    const { name: job, namespace } = view.job.metadata;
    return value === undefined ? "" : `${name}{scheduledjob="${job}",namespace="${namespace}",${labels}} ${value}\n`;
  };
  return views.map(line).join("");
}
