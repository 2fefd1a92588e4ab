import { runsOf, type ScheduledJob } from "../../resource/scheduled-job.js";
import { readSettings } from "../../resource/settings.js";
import { openRequests } from "../../runs/requests.js";
import { durationOf, summarise } from "../../sdk/client/job-state.js";
import { formatDuration } from "../../time/duration.js";
import { ScheduleError } from "../../time/errors.js";
import { scheduleInWords } from "../../time/words.js";
import { diagnose, isBusy, NEEDS_ATTENTION } from "./health.js";
import { fittingReach, REACHES, timelineOf } from "./timeline.js";
import type { Filter, Frame, Health, JobDetail, JobRow, Overview } from "./views.js";

/** The page gets one screenful or two, so its cost does not grow with the number of jobs. */
const PAGE_SIZE = 50;

export type Setting = Pick<Frame, "place" | "now" | "warnings">;

const FILTERS: Record<Filter, (entry: { job: ScheduledJob; health: Health }) => boolean> = {
  all: () => true,
  attention: ({ health }) => NEEDS_ATTENTION.includes(health),
  running: ({ job }) => isBusy(job),
  suspended: ({ job }) => job.spec.suspend === true,
};

export function overview(jobs: ScheduledJob[], query: URLSearchParams, setting: Setting): Overview {
  const { now } = setting;
  const byName = jobs.toSorted((a, b) => (a.metadata.name < b.metadata.name ? -1 : 1));
  const words = (query.get("q") ?? "").toLowerCase().split(/\s+/);
  const found = byName
    .map((job) => ({ job, ...diagnose(job, now) }))
    .filter(({ job, problem = "" }) => {
      const text = `${job.metadata.name} ${job.spec.handler} ${problem}`.toLowerCase();
      return words.every((word) => text.includes(word));
    });
  const filters = Object.entries(FILTERS);
  const rank = (health: Health): number => [...NEEDS_ATTENTION, health].indexOf(health);
  const matching = found
    .filter(filters.find(([name]) => name === query.get("show"))?.[1] ?? FILTERS.all)
    .sort((a, b) => rank(a.health) - rank(b.health));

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
    rows: matching.slice((page - 1) * PAGE_SIZE, page * PAGE_SIZE).map(({ job }) => rowOf(job, frame)),
  };
}

export function detail(job: ScheduledJob, query: URLSearchParams, setting: Setting): JobDetail {
  const frame = frameOf(setting, query, [job]);
  const { timeoutMs, maxAttempts, catchUp } = readSettings(job);
  return {
    ...frame,
    job: rowOf(job, frame),
    lastSuccessAt: job.status.lastSuccess?.finishedAt,
    policy: { timeout: formatDuration(timeoutMs), maxAttempts, catchUp },
    runs: runsOf(job.status).map((run) => ({ ...run, durationMs: durationOf(run, job, frame.now) })),
    requests: openRequests(job.status),
  };
}

function frameOf(setting: Setting, query: URLSearchParams, sample: ScheduledJob[]): Frame {
  const reach = REACHES.find((each) => each === Number(query.get("reach"))) ?? fittingReach(sample);
  return { ...setting, reach, reaches: REACHES };
}

function rowOf(job: ScheduledJob, { now, reach }: Frame): JobRow {
  const { health, problem, failedRunId } = diagnose(job, now);
  const timeline = timelineOf(job, now, reach);
  return { ...summarise(job), words: inWords(job), health, problem, failedRunId, busy: isBusy(job), timeline };
}

function inWords({ spec, status }: ScheduledJob): string {
  try {
    return scheduleInWords(spec, status.timezone);
  } catch (error) {
    if (error instanceof ScheduleError) return String(spec.cron ?? spec.interval);
    throw error;
  }
}
