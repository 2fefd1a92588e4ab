// The checks of a pipeline. They go by dates, from the handlers' own record.
import { healthOf, isBusy, NEEDS_ATTENTION } from "../../../src/api/health.js";
import { dayIn, timesOf } from "../../../src/api/owed-entry.js";
import { owedBy } from "../../../src/api/owed.js";
import { findCondition, openRequests, type ScheduledJob } from "../../../src/api/scheduled-job.js";
import { listedBy, OPERATOR_CHECKS } from "../operator/checks.js";
import { JOBS, type Call, type Pipeline } from "./pipeline.js";

export const PIPELINE_CHECKS = {
  healthy: OPERATOR_CHECKS.healthy,
  order: "no job runs a date before those above it have",
  once: "no job runs an occurrence twice by itself",
  blocked: "a day is blocked just while a job above owes it",
  repair: "the commands that the jobs name repair everything",
};

const namesAbove = ({ spec }: ScheduledJob): string[] => [spec.after ?? [], spec.needs ?? []].flat();
const createdAt = (job: ScheduledJob): number => Date.parse(job.metadata.creationTimestamp);

/** The dates that have fallen due since the job was created, whichever schedule it has had. */
function datesDue(site: Pipeline, job: ScheduledJob): string[] {
  const isDue = (time: number): boolean => createdAt(job) < time && time < site.now;
  return [...site.timesByDate].filter(([, times]) => times.every(isDue)).map(([date]) => date);
}

/** Those, but for the dates from which a run that waits for a need holds back the later ones, and so the jobs below. */
function datesPast(site: Pipeline, job: ScheduledJob): string[] {
  const awaited = JOBS.flatMap((name) => awaitedDate(site.job(name)) ?? []);
  return datesDue(site, job).filter((date) => awaited.every((each) => date < each));
}

function awaitedDate({ status }: ScheduledJob): string | undefined {
  return /^Waiting for \w+ to do (\S+)\./.exec(status.error ?? "")?.[1];
}

/** Whether the job need not do the date, because a job that may have been above it declined it or let it go. */
function isExcused(site: Pipeline, name: string, date: string): boolean {
  const others = JOBS.slice(0, JOBS.indexOf(name) + 1);
  return others.some((each) => site.dismissed.get(each)!.has(date) || site.hasDone(each, date, "declined"));
}

/** Whether every job is there, valid and at rest, so that all that is going to be recorded has been. */
export function isSettled(site: Pipeline): boolean {
  const isAtRest = (job: ScheduledJob | undefined): boolean => {
    if (!job || job.status.observedGeneration !== job.metadata.generation) return false;
    const { spec, status } = job;
    const feed = spec.after ? site.job(spec.after)?.status.feed : undefined;
    const hasTakenAll =
      !spec.after || (status.upstream?.feed === feed?.version && status.upstream?.taken === feed?.count);
    const isDue = Date.parse(status.nextRunAt ?? "9999") <= site.now;
    const isWaiting = awaitedDate(job) !== undefined && openRequests(status).length === 0;
    const isReady = findCondition(status, "Ready")?.status === "True";
    return isReady && hasTakenAll && !status.backlog && (isWaiting ? !status.attempt : !isBusy(job) && !isDue);
  };
  return site.isCalmFor(2 * 60_000) && JOBS.every((name) => isAtRest(site.job(name)));
}

export function checkPipeline(site: Pipeline): void {
  if (!isSettled(site)) return;
  for (const job of JOBS.map((name) => site.job(name))) {
    if (job.spec.catchUp === "All") checkDates(site, job);
    checkBlocked(site, job);
  }
}

function checkDates(site: Pipeline, job: ScheduledJob): void {
  const { name } = job.metadata;
  const listed = new Set(listedBy(job, site.now).values());
  const { state } = healthOf(job, site.now);
  const looksWell = !NEEDS_ATTENTION.some((each) => each === state) && !job.spec.suspend;
  if (listed.size > 0 && looksWell)
    site.violate(PIPELINE_CHECKS.healthy, `${name} owes ${[...listed]}, and is ${state}`);
  for (const date of datesPast(site, job)) {
    if (!listed.has(date) && !site.hasDone(name, date) && !isExcused(site, name, date))
      site.violate(PIPELINE_CHECKS.healthy, `${name} has not done ${date}, does not list it, and is ${state}`);
  }
}

function checkBlocked(site: Pipeline, job: ScheduledJob): void {
  for (const entry of owedBy(job, site.now).filter(({ awaits, reason }) => awaits ?? reason === "Blocked")) {
    site.note(entry.reason === "Blocked" ? "day blocked" : "day awaits a backfill");
    const above = site.job(entry.awaits!);
    const which = `${job.metadata.name} awaits ${entry.awaits} from ${entry.date}`;
    if (!namesAbove(job).includes(entry.awaits!))
      return site.violate(PIPELINE_CHECKS.blocked, `${which}, not above it`);
    if (entry.reason !== "Blocked") continue;
    const owedAbove = new Set(listedBy(above, site.now).values());
    const past = datesPast(site, above);
    for (const { date } of timesOf(job, entry).map((time) => dayIn(job, entry, time)))
      if (past.includes(date) && !owedAbove.has(date))
        site.violate(PIPELINE_CHECKS.blocked, `${which}, which does not owe ${date}`);
  }
}

/** An edit can change which jobs are above, so it starts afresh. */
export function awaitKey({ metadata }: ScheduledJob, above: string, date: string): string {
  return `${metadata.uid} ${metadata.generation} ${above} ${date}`;
}

export function checkStart(site: Pipeline, call: Call): void {
  const { job: name, uid, runId, time, date, isAutomatic } = call;
  const jobs = site.claims.get(`${uid} ${runId}`)!;
  const job = jobs[name]!;
  const run = job.status.lastRun!;
  const isRepeated = site.calls.some(
    (each) => each.uid === uid && each.time === time && each.runId !== runId && each.isAutomatic && each.outcome,
  );
  // A backfill that has had to wait for a need goes on as a replay that nobody asked for.
  const goesOn = listedBy(job, site.now).has(time) || (run.trigger === "Replay" && run.follows);
  if (isAutomatic && isRepeated && !goesOn) site.violate(PIPELINE_CHECKS.once, `${runId} repeats an earlier run`);
  if (isAutomatic && run.trigger === "Replay" && !run.follows) site.note("unblocked day ran");

  // A run that follows another is for the job that made that one, which `after` may no longer name.
  const upstream = run.follows?.split("-")[0] ?? (run.trigger === "Schedule" ? undefined : job.spec.after);
  for (const above of [upstream ?? [], job.spec.needs ?? []].flat()) {
    const mustKnow = run.trigger === "Schedule" || site.awaited.has(awaitKey(job, above, date));
    if (site.hasDone(above, date) || mayGoWithout(site, jobs[above], date, mustKnow)) continue;
    site.violate(PIPELINE_CHECKS.order, `${runId} began for ${date}, which ${above} has not done`);
  }
}

/** The cases in which status cannot know, or has no need to know, that a job above has not done a date. */
function mayGoWithout(site: Pipeline, above: ScheduledJob | undefined, date: string, mustKnow: boolean): boolean {
  if (!above) return false;
  const { name } = above.metadata;
  const isDeclinedFurtherUp = JOBS.slice(0, JOBS.indexOf(name)).some((each) => site.hasDone(each, date, "declined"));
  if (isDeclinedFurtherUp) return true;
  // A job knows nothing of the days before it was created, and one under Latest soon forgets what it has lost.
  return !mustKnow && (!datesDue(site, above).includes(date) || above.spec.catchUp !== "All");
}
