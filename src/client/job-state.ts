import { nearMiss } from "../lib/near-miss.js";
import { parseTime } from "../lib/parse-time.js";
import { healthOf, type HealthState } from "../api/health.js";
import type { OwedEntry } from "../api/owed-entry.js";
import { countUnlisted, isFailure, owedBy } from "../api/owed.js";
import { reservationOf } from "../api/phase.js";
import {
  cronJobNameOf,
  hasEnded,
  keyOf,
  openRun,
  runsOf,
  workOf,
  type Owed,
  type OwedReason,
  type Run,
  type ScheduledJob,
} from "../api/scheduled-job.js";
import { readSettings } from "../api/settings.js";
import { isSuspended, suspensionOf, type Suspension } from "../api/suspension.js";
import { displayTiming } from "../api/timing.js";
import { quote } from "../schedule/errors.js";
import type { Jobs } from "./jobs.js";

/** One occurrence that a job owes, or a range of consecutive ones. */
export interface OwedWork extends Pick<Owed, "error" | "args" | "atFault"> {
  /** The first occurrence, and the last. */
  scheduledAt: string;
  through: string;
  count: number;
  /** The day of the first occurrence, in `timezone`. */
  date: string;
  timezone: string;
  reason: OwedReason;
}

export function toOwedWork(entry: OwedEntry): OwedWork {
  const { scheduledAt, through = scheduledAt, count = 1, date, timezone = "UTC", reason, error, args, atFault } = entry;
  return { scheduledAt, through, count, date, timezone, reason, error, args, atFault };
}

/** A job at a glance: what `list -o json` prints. */
export interface JobSummary {
  name: string;
  namespace: string;
  schedule: string | undefined;
  timezone: string | undefined;
  /** For a command, such as cronjob/backup. */
  handler: string;
  mode: string;
  /** Whether its work is stopped, by its own `suspend` or by its CronJob's. */
  suspended: boolean;
  /** For a job that runs a CronJob: which of the two have `suspend` set, if either has. */
  suspendedIn?: ("ScheduledJob" | "CronJob")[];
  /** Set while its CronJob runs the work itself, whether this job is suspended or not. */
  runByCronJob?: true;
  /** Null until a scheduler has judged the job as it now is. */
  ready: boolean | null;
  health: HealthState;
  /** What lies behind that health, unless all is well. */
  problem: string | undefined;
  error: string | undefined;
  /** For a follower, while the job that it follows has a run open or a failure standing: such as "export is failing". */
  upstream?: string;
  nextRunAt: string | undefined;
  /** Set from that time until status has the run, if it is reserved for a burst: it may be waiting, going or over. */
  due?: true;
  lastRun: Run | undefined;
  /** Until there is a `lastRun`: Missed or Skipped, if the latest occurrence was. */
  notRun?: string;
  /** Those that stand, oldest first. `replay --failed` runs them again. */
  failures: Pick<Owed, "runId" | "scheduledAt" | "through" | "count" | "error">[];
  /** All that the job owes, failures included, oldest first. `catch-up` runs it. */
  owed: OwedWork[];
  /** How many older occurrences it owes besides, which status had no room to list. */
  olderOwed?: number;
  suspension?: Suspension;
  labels: Record<string, string>;
  createdAt: string;
}

/** Reads the upstream jobs that are not among these. A user who may not read one goes without word of it. */
export async function summariseAll(source: Jobs, jobs: ScheduledJob[], now: number): Promise<JobSummary[]> {
  const known = new Map<string, ScheduledJob | undefined>(jobs.map((job) => [keyOf(job.metadata), job]));
  const summaries: JobSummary[] = [];
  for (const job of jobs) {
    const [{ namespace }, name] = [job.metadata, job.spec.after];
    const key = name && keyOf({ namespace, name });
    if (key && !known.has(key))
      known.set(
        key,
        await source
          .inNamespace(namespace)
          .read(name)
          .catch(() => undefined),
      );
    summaries.push(summarise(job, now, key ? known.get(key) : undefined));
  }
  return summaries;
}

export function summarise(job: ScheduledJob, now: number, upstream?: ScheduledJob): JobSummary {
  const { metadata, status } = job;
  const { state, problem, isReady } = healthOf(job, now);
  const isJudged = status.observedGeneration === metadata.generation && state !== "unseen";
  const settings = readSettings(job, status.timezone);
  const { timing, mode } = settings;
  const owed = owedBy(job, now);
  const reservedFor = parseTime(reservationOf(job)?.scheduledAt);
  return {
    name: metadata.name,
    namespace: metadata.namespace,
    schedule: displayTiming(settings),
    timezone: timing.timezone,
    handler: workOf(job),
    mode,
    suspended: isSuspended(job),
    suspendedIn: suspendedIn(job),
    runByCronJob: status.cronJob?.runsItself || undefined,
    ready: isJudged ? isReady : null,
    health: state,
    problem,
    error: status.error,
    upstream: upstream && describeUpstream(upstream, now),
    nextRunAt: status.nextRunAt,
    due: reservedFor !== undefined && reservedFor <= now ? true : undefined,
    lastRun: status.lastRun,
    notRun: status.notRun,
    failures: owed.filter(isFailure).map(({ runId, scheduledAt, through, count, error }) => ({
      runId,
      scheduledAt,
      through,
      count,
      error,
    })),
    owed: owed.map(toOwedWork),
    olderOwed: countUnlisted(job) || undefined,
    suspension: suspensionOf(job),
    labels: metadata.labels ?? {},
    createdAt: metadata.creationTimestamp,
  };
}

function suspendedIn(job: ScheduledJob): JobSummary["suspendedIn"] {
  const kinds: JobSummary["suspendedIn"] = [];
  if (job.spec.suspend) kinds.push("ScheduledJob");
  if (job.status.cronJob?.suspended) kinds.push("CronJob");
  return cronJobNameOf(job) && kinds.length > 0 ? kinds : undefined;
}

function describeUpstream(job: ScheduledJob, now: number): string | undefined {
  const run = openRun(job.status);
  const { failure, behind, blocked } = healthOf(job, now);
  const state = (failure && "is failing") ?? (behind && "is behind") ?? (blocked && "is blocked");
  const clauses = [state, run && `has a run ${run.status}`].filter(Boolean);
  return clauses.length > 0 ? `${job.metadata.name} ${clauses.join(", and ")}` : undefined;
}

/** The run with this id, or without one the newest that started. */
export function findRun({ metadata: { name }, status }: ScheduledJob, id: string | undefined): Run {
  const runs = runsOf(status);
  const run = id === undefined ? status.lastRun : runs.find((each) => each.id === id);
  if (run) return run;
  if (id === undefined) throw new Error(`${name} has not run yet.`);
  const near = nearMiss(
    id,
    runs.map((each) => each.id),
  );
  throw new Error(
    `There is no run ${quote(id)} in the history of ${name}. ${near ? `Did you mean ${near}? ` : ""}See \`scheduledjobs history ${name}\`.`,
  );
}

/** When a run began, or for a range of occurrences the time of its last. */
export function timeOf(run: Run): number {
  return Date.parse(run.startedAt ?? run.through ?? run.scheduledAt);
}

/** How long its latest attempt took, or has taken so far. */
export function durationOf(run: Run, job: ScheduledJob | undefined, now: number): number | undefined {
  const isGoing = !hasEnded(run) && run.status === "Running" && job?.status.attempt;
  return isGoing ? Math.max(0, now - Date.parse(isGoing.startedAt)) : run.durationMs;
}
