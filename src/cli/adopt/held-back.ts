// Under `Forbid`, a CronJob holds an occurrence back until its run has ended. A job never starts an occurrence from before
// its creation by itself, so `adopt` asks it to run that one.
import { setTimeout as sleep } from "node:timers/promises";
import type { Api } from "../../kube/client/api.js";
import { listAll } from "../../kube/client/watch.js";
import { OWN_JOBS, progressOf, type OwnJob } from "../../kube/jobs/cron-jobs.js";
import type { StoredCronJob } from "../../kube/objects.js";
import { systemClock } from "../../lib/system-clock.js";
import { REQUEST_ANNOTATION } from "../../api/names.js";
import type { ScheduledJob } from "../../api/scheduled-job.js";
import { readSettings } from "../../api/settings.js";
import { cadenceOf } from "../../api/timing.js";
import { clusterJobs } from "../../client/cluster-jobs.js";
import { submit } from "../../client/submit.js";
import { HANDOVER_SETTLES_MS } from "../../rules/jobs/handover.js";
import { formatInstant } from "../../schedule/instant.js";
import { OWED_ANNOTATION, patch, readCronJob } from "./move.js";

/** The occurrence from before the job's creation that the CronJob would still start, if there is one. */
export async function heldBackBy(api: Api, cronJob: StoredCronJob, job: ScheduledJob): Promise<string | undefined> {
  const { timing, startingDeadlineMs } = readSettings(job);
  const { items } = await listAll<OwnJob>(api, OWN_JOBS);
  const ownJobs = items.filter((each) => each.cronJob === cronJob.metadata.name);
  const through = progressOf(cronJob, ownJobs).through ?? Date.parse(cronJob.metadata.creationTimestamp);
  const time = cadenceOf(timing, through)?.span(through, Date.parse(job.metadata.creationTimestamp))?.last;
  return time === undefined || api.serverTime() - time > startingDeadlineMs ? undefined : formatInstant(time);
}

/** Has the job run the occurrence that the CronJob's annotation names, and then removes that annotation. */
export async function runHeldBack(api: Api, { metadata }: StoredCronJob, job: ScheduledJob): Promise<void> {
  const time = metadata.annotations?.[OWED_ANNOTATION];
  if (!time) return;
  // The CronJob may have been starting it at that very moment.
  await sleep(HANDOVER_SETTLES_MS);
  const isAsked = job.metadata.annotations?.[REQUEST_ANNOTATION]?.includes(OWED_ANNOTATION);
  if (!isAsked && (await heldBackBy(api, await readCronJob(api, metadata.name), job)) === time) {
    // The request is marked with the annotation's name, by which a later run of this command knows that it was made.
    const waiting = { jobs: clusterJobs(api), clock: systemClock() };
    await submit(waiting, job.metadata.name, { action: "Backfill", from: time, to: time }, OWED_ANNOTATION);
  }
  await patch(api, ["cronjobs", metadata.name], { metadata: { annotations: { [OWED_ANNOTATION]: null } } });
}
