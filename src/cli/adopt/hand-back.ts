// `adopt --undo NAME`. The job is suspended and left to finish its run, then the CronJob gets the work, and last the job is
// deleted.
import { setTimeout as sleep } from "node:timers/promises";
import type { Api } from "../../kube/client/api.js";
import type { StoredCronJob } from "../../kube/objects.js";
import { isHandedOver } from "../../api/handover.js";
import { handoverOf } from "../../api/read-handover.js";
import { healthOf } from "../../api/health.js";
import { ADOPTED_BY_ANNOTATION, JOB_ANNOTATION, PLURAL } from "../../api/names.js";
import { cronJobNameOf, findCondition, openRequests, openRun, type ScheduledJob } from "../../api/scheduled-job.js";
import { LATE_AFTER_MS, readSettings } from "../../api/settings.js";
import { clusterJobs } from "../../client/cluster-jobs.js";
import { counted } from "../../manifests/problem.js";
import type { CronJobTimes } from "../../rules/facts.js";
import { cronJobTimesOf, laterTimes } from "../../rules/jobs/handover.js";
import { nextDueAt } from "../../rules/schedule.js";
import { parseDuration, SECOND } from "../../schedule/duration.js";
import { deployersOf, findContrary, placeOf } from "./deploy-tools.js";
import {
  disown,
  OWED_ANNOTATION,
  patch,
  POLL_MS,
  readCronJob,
  UNDO_ANNOTATION,
  withoutBlanks,
  type Moved,
  type MoveOptions,
} from "./move.js";

/** A merge patch of the CronJob's spec. */
interface Restored {
  suspend?: boolean;
  startingDeadlineSeconds?: number | null;
}

export async function undo(api: Api, name: string, options: MoveOptions): Promise<Moved> {
  const cronJob = await readCronJob(api, name);
  const job = await findJobOf(api, cronJob);
  if (!job) return { result: "handed back", notes: ["No ScheduledJob was running it."] };
  if (hasBacklog(job, api.serverTime()))
    throw new Error("it has a backlog, which a CronJob would drop. Let that run, or cancel --backlog");
  const wasSuspended = (job.metadata.annotations?.[UNDO_ANNOTATION] ?? String(job.spec.suspend)) === "true";
  const spec = specToRestore(cronJob, job, wasSuspended);
  const { owedCount } = healthOf(job, api.serverTime());
  const notes = withoutBlanks([
    ...(await adviseOnDeploys(api, cronJob, spec)),
    owedCount > 0 && `The job owes ${counted(owedCount, "run")}, of which a CronJob keeps no record.`,
  ]);

  // Dry runs, so that a missing right is found before anything is changed.
  await patch(api, ["cronjobs", name, "status"], {}, "All");
  await api.send("DELETE", api.path(PLURAL, job.metadata.name), { query: { dryRun: "All" } });
  if (options.dryRun) return { result: "would be handed back", notes };

  if (isHandedOver(handoverOf(cronJob))) {
    const stopped = await stop(api, job, wasSuspended, options);
    const status = laterTimes(timesToHandBack(stopped), (await readCronJob(api, name)).status);
    if (status) await patch(api, ["cronjobs", name, "status"], { status });
  }
  const annotations = { [ADOPTED_BY_ANNOTATION]: null, [JOB_ANNOTATION]: null, [OWED_ANNOTATION]: null };
  await patch(api, ["cronjobs", name], { metadata: { annotations }, spec });
  await disown(api, name);
  await api.send("DELETE", api.path(PLURAL, job.metadata.name));
  return { result: "handed back", notes };
}

async function findJobOf(api: Api, cronJob: StoredCronJob): Promise<ScheduledJob | undefined> {
  const jobs = clusterJobs(api);
  const { name } = cronJob.metadata;
  const { form, jobName = name } = handoverOf(cronJob);
  const isBeingHandedBack = (each: ScheduledJob): boolean =>
    cronJobNameOf(each) === name && each.metadata.annotations?.[UNDO_ANNOTATION] !== undefined;
  const job = (await jobs.read(jobName)) ?? (await jobs.list()).find(isBeingHandedBack);
  if (job && cronJobNameOf(job) === name) return job;
  if (!form) return undefined;
  const how = form === "suspension" ? "resume it" : "remove its startingDeadlineSeconds";
  throw new Error(
    `its ScheduledJob is gone, so what has run is unknown. Remove the CronJob's annotation and ${how} by hand, which may repeat its latest occurrence`,
  );
}

function hasBacklog(job: ScheduledJob, now: number): boolean {
  const { spec, status } = job;
  if (status.backlog ?? status.inbox) return true;
  // Not `nextRunAt`, which status leaves out while the CronJob is suspended.
  const dueAt = nextDueAt({ job, status, settings: readSettings(job, status.timezone) }) ?? Infinity;
  return spec.catchUp === "All" && findCondition(status, "Ready")?.status === "True" && dueAt < now - LATE_AFTER_MS;
}

/** Work that was stopped, by either switch, leaves a suspended CronJob. */
function specToRestore(cronJob: StoredCronJob, { spec, status }: ScheduledJob, wasSuspended: boolean): Restored {
  const { form, isSuspended, hasZeroDeadline } = handoverOf(cronJob);
  const isStoppedByOwner = status.cronJob?.resumedAfter !== undefined;
  if (form === "suspension" && isSuspended) return { suspend: wasSuspended || isStoppedByOwner };
  const deadline =
    spec.startingDeadline === undefined ? null : Math.ceil(parseDuration(spec.startingDeadline) / SECOND);
  // A deploy may have removed the annotation and left the 0, under which nothing would ever run.
  return { startingDeadlineSeconds: hasZeroDeadline ? deadline : undefined, suspend: wasSuspended || undefined };
}

async function adviseOnDeploys(api: Api, cronJob: StoredCronJob, spec: Restored): Promise<string[]> {
  const deployers = await deployersOf(api, cronJob);
  const { suspend, startingDeadlineSeconds: deadline } = spec;
  const resuming = suspend !== undefined && findContrary(deployers, "suspend", suspend);
  const stopping = deployers.find((each) => each.spec.startingDeadlineSeconds === 0 && !each.isUnreadable);
  const unreadable = deployers.find(({ isUnreadable }) => isUnreadable);
  return withoutBlanks([
    resuming && `Set suspend to ${suspend} in ${placeOf(resuming, "suspend")} too, or the next deploy undoes this.`,
    stopping &&
      `${deadline ? `Set startingDeadlineSeconds to ${deadline}` : "Remove startingDeadlineSeconds"} in ${placeOf(stopping, "startingDeadlineSeconds")} too, or the next deploy stops the CronJob.`,
    unreadable && `There is no right to read ${unreadable.name}. If that was changed for the handover, change it back.`,
  ]);
}

/** Suspends the job, and gives it once its run and its requests have ended. */
async function stop(
  api: Api,
  { metadata }: ScheduledJob,
  wasSuspended: boolean,
  { waiting }: MoveOptions,
): Promise<ScheduledJob> {
  let job = await patch<ScheduledJob>(api, [PLURAL, metadata.name], {
    metadata: { annotations: { [UNDO_ANNOTATION]: String(wasSuspended) } },
    spec: { suspend: true },
  });
  const isGoing = ({ status }: ScheduledJob): boolean =>
    openRun(status) !== undefined || openRequests(status).length > 0;
  if (isGoing(job)) waiting(`${job.status.lastRun?.id ?? "a request"} to end`);
  for (; isGoing(job); await sleep(POLL_MS)) job = await api.send<ScheduledJob>("GET", api.path(PLURAL, metadata.name));
  return job;
}

/**
 * Argo CD calls a CronJob Degraded that has had no success since its last occurrence. So if the last run succeeded and
 * later occurrences were only skipped, the time of the success is moved up to the latest of those.
 */
function timesToHandBack(job: ScheduledJob): CronJobTimes {
  const { lastScheduleTime, lastSuccessfulTime } = cronJobTimesOf(job);
  const isSkippedSince =
    job.status.lastRun?.status === "Succeeded" && lastScheduleTime && lastScheduleTime > lastSuccessfulTime!;
  return { lastScheduleTime, lastSuccessfulTime: isSkippedSince ? lastScheduleTime : lastSuccessfulTime };
}
