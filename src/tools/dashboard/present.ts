import { healthOf, isBusy, NEEDS_ATTENTION, type HealthState } from "../../resource/health.js";
import { openRequests, runsOf, workOf, type ScheduledJob } from "../../resource/scheduled-job.js";
import { groupOf, readSettings } from "../../resource/settings.js";
import { durationOf, summarise } from "../../sdk/client/job-state.js";
import { formatDuration } from "../../time/duration.js";
import { ScheduleError } from "../../time/errors.js";
import { scheduleInWords } from "../../time/words.js";
import { fittingReach, REACHES, timelineOf } from "./timeline.js";
import type { Filter, Frame, JobDetail, JobRow, Overview } from "./views.js";

/** The page gets one screenful or two, so its cost does not grow with the number of jobs. */
const PAGE_SIZE = 50;

export type Setting = Pick<Frame, "place" | "now" | "warnings"> & { idOf?(this: void, job: ScheduledJob): string };

const nameOf = ({ metadata }: ScheduledJob): string => metadata.name;

const FILTERS: Record<Filter, (entry: { job: ScheduledJob; state: HealthState }) => boolean> = {
  all: () => true,
  attention: ({ state }) => NEEDS_ATTENTION.some((each) => each === state),
  running: ({ job }) => isBusy(job),
  suspended: ({ job }) => job.spec.suspend === true,
};

export function overview(jobs: ScheduledJob[], query: URLSearchParams, setting: Setting): Overview {
  const { now, idOf = nameOf } = setting;
  const byName = jobs.toSorted((a, b) => (idOf(a) < idOf(b) ? -1 : 1));
  const words = (query.get("q") ?? "").toLowerCase().split(/\s+/);
  const found = byName
    .map((job) => ({ job, ...healthOf(job, now) }))
    .filter(({ job, problem = "" }) => {
      const text = `${idOf(job)} ${workOf(job.spec)} ${problem}`.toLowerCase();
      return words.every((word) => text.includes(word));
    });
  const filters = Object.entries(FILTERS);
  const rank = (state: HealthState): number => [...NEEDS_ATTENTION, state].indexOf(state);
  const matching = found
    .filter(filters.find(([name]) => name === query.get("show"))?.[1] ?? FILTERS.all)
    .sort((a, b) => rank(a.state) - rank(b.state));

  const page = Math.max(
    1,
    Math.min(Math.floor(Number(query.get("page"))) || 1, Math.ceil(matching.length / PAGE_SIZE)),
  );
  const frame = frameOf(setting, query, byName.slice(0, PAGE_SIZE));
  return {
    ...frame,
    counts: Object.fromEntries(filters.map(([name, test]) => [name, found.filter(test).length])) as Overview["counts"],
    matching: matching.length,
    page,
    pageSize: PAGE_SIZE,
    rows: matching.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE).map(({ job }) => rowOf(job, frame, setting)),
  };
}

export function detail(job: ScheduledJob, query: URLSearchParams, setting: Setting): JobDetail {
  const frame = frameOf(setting, query, [job]);
  const { timeoutMs, maxAttempts, catchUp, concurrencyLimit } = readSettings(job);
  const concurrency = `${concurrencyLimit} at once for ${groupOf(job)}`;
  return {
    ...frame,
    job: rowOf(job, frame, setting),
    lastSuccessAt: job.status.lastSuccess?.finishedAt,
    policy: { timeout: formatDuration(timeoutMs), maxAttempts, catchUp, concurrency },
    runs: runsOf(job.status).map((run) => ({ ...run, durationMs: durationOf(run, job, frame.now) })),
    requests: openRequests(job.status),
  };
}

function frameOf(setting: Setting, query: URLSearchParams, sample: ScheduledJob[]): Frame {
  const reach = REACHES.find((each) => each === Number(query.get("reach"))) ?? fittingReach(sample);
  return { ...setting, reach, reaches: REACHES };
}

function rowOf(job: ScheduledJob, { now, reach }: Frame, { idOf = nameOf }: Setting): JobRow {
  const failedRunId = healthOf(job, now).failure?.runId;
  const timeline = timelineOf(job, now, reach);
  return { ...summarise(job, now), name: idOf(job), words: inWords(job), failedRunId, busy: isBusy(job), timeline };
}

function inWords({ spec, status }: ScheduledJob): string {
  try {
    return scheduleInWords(spec, status.timezone);
  } catch (error) {
    if (error instanceof ScheduleError) return String(spec.cron ?? spec.interval ?? spec.at);
    throw error;
  }
}
