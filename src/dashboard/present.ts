// One job, as the page shows it.
import { namesAbove } from "../api/chain.js";
import { healthOf } from "../api/health.js";
import { keyOf, openRequests, runsOf, type Run, type ScheduledJob } from "../api/scheduled-job.js";
import { describeGroup, NO_TIMEOUT_MS, readSettings, withFollowed } from "../api/settings.js";
import { durationOf, summarise } from "../client/job-state.js";
import { formatDuration } from "../schedule/duration.js";
import { ScheduleError } from "../schedule/errors.js";
import { scheduleInWords } from "../schedule/words.js";
import type { Viewer } from "./access.js";
import { owedPage } from "./owed-page.js";
import { fittingReach, REACHES, timelineOf } from "./timeline.js";
import type { Frame, JobDetail, JobFacts, JobRow, ShownRun } from "./views.js";
import { parseTime } from "../lib/parse-time.js";

export type Setting = Omit<Frame, "reach" | "reaches">;

export type FindJob = (id: string) => ScheduledJob | undefined;

/** What every view is made from. */
export interface Showing {
  find: FindJob;
  query: URLSearchParams;
  setting: Setting;
  viewer: Viewer;
}

export function frameOf(setting: Setting, query: URLSearchParams, sample: ScheduledJob[]): Frame {
  const reach = REACHES.find((each) => each === Number(query.get("reach"))) ?? fittingReach(sample);
  return { ...setting, reach, reaches: REACHES };
}

/** `argsSince` is the time from which `spec.args` is known to have been what it is. */
export async function detail(
  { id, job, neighbours, argsSince }: { id: string; job?: ScheduledJob; neighbours: ScheduledJob[]; argsSince: number },
  { find, query, setting, viewer }: Showing,
): Promise<JobDetail> {
  const frame = frameOf(setting, query, job ? [job] : []);
  if (!job) return { ...frame, id, job, runs: [], requests: [] };
  const { namespace, name } = job.metadata;
  const [mayAct, maySendArgs] = await Promise.all([
    viewer.may("act", namespace, name),
    viewer.may("sendArgs", namespace, name),
  ]);
  const below = neighbours.filter((each) => namesAbove(each).includes(name));
  return {
    ...frame,
    id,
    job: {
      ...rowOf(job, frame, find),
      ...factsOf(job, frame.now),
      followers: below.filter(({ spec }) => spec.after === name).map(({ metadata }) => metadata.name),
      isInChain: below.length > 0 || namesAbove(job).length > 0,
      owedPage: owedPage(job, query, frame.now),
      mayAct,
      maySendArgs,
    },
    runs: runsOf(job.status).map((run) => ({
      ...run,
      durationMs: durationOf(run, job, frame.now),
      givenArgs: givenArgs(job, run, argsSince),
    })),
    requests: openRequests(job.status),
  };
}

/** Undefined where the spec may have had other arguments then. */
function givenArgs({ metadata, spec, status }: ScheduledJob, run: Run, argsSince: number): ShownRun["givenArgs"] {
  const stored = status.specs?.find(({ generation }) => generation === run.generation);
  const startedAt = parseTime(run.startedAt);
  const isCurrent = run.generation === metadata.generation || (startedAt !== undefined && argsSince <= startedAt);
  return stored || isCurrent ? { ...(stored ?? spec).args, ...run.args } : undefined;
}

export function rowOf(job: ScheduledJob, { now, reach }: Frame, find: FindJob): Omit<JobRow, "mayAct"> {
  const { after } = job.spec;
  const { failure, owedCount } = healthOf(job, now);
  return {
    ...summarise(job, now, after ? find(keyOf({ ...job.metadata, name: after })) : undefined),
    after,
    // These can be long, and a row shows neither.
    failures: [],
    owed: [],
    id: keyOf(job.metadata),
    words: inWords(job),
    isManual: readSettings(job, job.status.timezone).isManual,
    failedRunId: failure?.runId,
    owedCount,
    atFault: [...new Set(job.status.owed?.flatMap(({ awaits, atFault }) => (awaits && atFault) || []))],
    replaying: replayingOf(job),
    timeline: timelineOf(job, now, reach),
  };
}

function replayingOf({ status }: ScheduledJob): string[] {
  return openRequests(status).flatMap(({ retryOf }) => retryOf ?? []);
}

function factsOf(
  job: ScheduledJob,
  now: number,
): Omit<JobFacts, "followers" | "isInChain" | "owedPage" | "maySendArgs"> {
  const { metadata, spec, status } = job;
  const { timeoutMs, maxAttempts, catchUp, concurrencyLimit, isCommand } = readSettings(job);
  return {
    isCommand,
    maxAttempts,
    catchUp,
    labels: metadata.labels ?? {},
    args: spec.args,
    followsCronJob: status.followed !== undefined,
    except: spec.except ?? [],
    lastSuccessAt: status.lastSuccess?.finishedAt,
    timeout: timeoutMs === NO_TIMEOUT_MS ? "None" : formatDuration(timeoutMs),
    concurrency: `${concurrencyLimit} at once${spec.concurrency?.group ? ` in ${describeGroup(job)}` : ""}`,
    undelivered: healthOf(job, now).undeliveredMs
      ? (status.outbox ?? []).reduce((sum, { run }) => sum + (run.foldedSince ? (run.count ?? 1) : 1), 0)
      : 0,
    dropped: status.dropped?.count ?? 0,
  };
}

function inWords({ spec, status }: ScheduledJob): string {
  try {
    return scheduleInWords(withFollowed(spec, status.followed), status.timezone);
  } catch (error) {
    if (error instanceof ScheduleError)
      return String(spec.cron ?? spec.interval ?? spec.at ?? spec.after ?? status.schedule);
    throw error;
  }
}
