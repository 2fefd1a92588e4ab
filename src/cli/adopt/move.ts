// Moves a live CronJob to a ScheduledJob, and back. Each step is one write, after which exactly one of the two may start
// runs, or neither. All that a later step needs is stored by then, so the command can be killed and run again.
import { setTimeout as sleep } from "node:timers/promises";
import { ignoring } from "../../kube/client/api-error.js";
import { MERGE_PATCH, type Api } from "../../kube/client/api.js";
import { listAll } from "../../kube/client/watch.js";
import { OWN_JOBS, progressOf, type OwnJob } from "../../kube/jobs/cron-jobs.js";
import { systemClock } from "../../lib/system-clock.js";
import { parseTime } from "../../lib/parse-time.js";
import { consentingTo, handoverOf } from "../../api/cron-job.js";
import { GROUP, JOB_ANNOTATION, OWN_NAME, PLURAL, REQUEST_ANNOTATION } from "../../api/names.js";
import {
  cronJobNameOf,
  findCondition,
  openRequests,
  openRun,
  schedulerOf,
  workOf,
  type Manifest,
  type ScheduledJob,
} from "../../api/scheduled-job.js";
import { readSettings, type Settings } from "../../api/settings.js";
import { cadenceOf } from "../../api/timing.js";
import { cronJobTimesOf, HANDOVER_SETTLES_MS, laterTimes } from "../../rules/jobs/cron-job.js";
import type { CronJobTimes } from "../../rules/facts.js";
import { clusterJobs } from "../../client/cluster-jobs.js";
import { ANSWER_MS, submit } from "../../client/submit.js";
import { formatInstant } from "../../schedule/instant.js";
import { whereSuspendIsSet, type ManagedCronJob } from "./deploy-tools.js";
import { assertCanFollow, liveScheduler } from "./schedulers.js";
import { toFollowing, translate, type TranslateOptions } from "./translate.js";

/** On the CronJob: an occurrence from before the ScheduledJob existed, which the CronJob had yet to start. */
const OWED_ANNOTATION = `${GROUP}/owed`;
/** On the ScheduledJob while it is handed back: whether it was suspended before that. */
const UNDO_ANNOTATION = `${GROUP}/undo-suspended`;
/** The API server takes it from our user agent. */
const FIELD_MANAGER = "scheduledjobs";
const POLL_MS = 500;

export class NoAnswer extends Error {}

export interface Moved {
  /** `waiting`: the ScheduledJob takes over once a deploy tool suspends the CronJob. */
  result:
    | "adopted"
    | "already adopted"
    | "waiting"
    | "handed back"
    | "would be adopted"
    | "would be handed back"
    | "converted"
    | "would be converted";
  notes: string[];
  manifest?: Manifest;
}

export interface MoveOptions extends TranslateOptions {
  dryRun?: boolean;
  /** Called with a description of what the command is waiting for. */
  waiting(this: void, what: string): void;
}

export async function adopt(api: Api, name: string, options: MoveOptions): Promise<Moved> {
  const cronJob = await readCronJob(api, name);
  const owner = consentingTo(handoverOf(cronJob), name) ?? name;
  const existing = await clusterJobs(api).read(owner);
  if (existing ? cronJobNameOf(existing) !== name : owner !== name) {
    throw new Error(
      existing
        ? `the ScheduledJob ${owner} exists, and runs ${workOf(existing)}`
        : `it is annotated for the job ${owner}, which does not exist`,
    );
  }
  if (existing?.metadata.annotations?.[UNDO_ANNOTATION])
    throw new Error(`it is being handed back: finish that with adopt --undo ${name}`);
  const converted = existing && !existing.spec.job?.follow ? await convert(api, existing, cronJob, options) : undefined;
  if (existing && isHandedOver(cronJob)) {
    if (!options.dryRun) await runOwed(api, cronJob, existing);
    return converted ?? { result: "already adopted", notes: [] };
  }

  const chosen = existing ? schedulerOf(existing) : (options.scheduler ?? (await liveScheduler(api)));
  const { manifest, settings, differences } = translate(cronJob, { ...options, scheduler: chosen });
  if (!existing) assertSameTimes(cronJob, manifest, settings);
  await assertCanFollow(api, schedulerOf(manifest));
  const { place, doubt } = await whereSuspendIsSet(api, cronJob, true);
  const notes = [
    ...(converted?.notes ?? []),
    ...differences,
    doubt,
    place &&
      `A deploy would resume it. Set suspend to true in ${place}, and deploy. The ScheduledJob takes over at that moment; until then the CronJob goes on.`,
    options.dryRun && !chosen ? "No scheduler can be seen that would run it. Install the chart first." : undefined,
  ].filter((note) => note !== undefined);
  await patch(api, ["cronjobs", name], {}, "All");
  if (!existing)
    await api.send("POST", api.path(PLURAL), {
      body: manifest,
      query: { fieldValidation: "Strict", dryRun: options.dryRun ? "All" : undefined },
    });
  if (options.dryRun) return { result: "would be adopted", notes, manifest };

  // The ScheduledJob comes first, and starts nothing yet. From here on, each occurrence is one of the two's to run.
  const job = await untilSeen(api, owner).catch(async (error: unknown) => {
    if (!existing) await api.send("DELETE", api.path(PLURAL, owner));
    throw error;
  });
  const owed = place ? undefined : await owedBy(api, cronJob, job);
  const annotations = { [JOB_ANNOTATION]: owner === name ? OWN_NAME : owner, [OWED_ANNOTATION]: owed };
  const patched = await patch<ManagedCronJob>(api, ["cronjobs", name], {
    metadata: { annotations },
    spec: place ? {} : { suspend: true },
  });
  await runOwed(api, patched, job);
  return { result: isHandedOver(patched) ? "adopted" : "waiting", notes, manifest };
}

/** Has a job follow its CronJob. What the two share stays the same, so it is no edit of the schedule. */
async function convert(api: Api, job: ScheduledJob, cronJob: ManagedCronJob, { dryRun }: MoveOptions): Promise<Moved> {
  const jobs = clusterJobs(api);
  await assertCanFollow(api, schedulerOf(job));
  const { spec, kept } = toFollowing(job, cronJob);
  const notes = kept.map(
    (field) => `It keeps ${field}, which is not the CronJob's. Remove that to follow the CronJob.`,
  );
  if (dryRun) return { result: "would be converted", notes };
  const edited = await jobs.replaceSpec(job, spec);
  if (!edited) throw new Error("its ScheduledJob was edited meanwhile. Try again");
  await untilSeen(api, job.metadata.name).catch(async (error: unknown) => {
    await jobs.replaceSpec(edited, job.spec);
    throw error;
  });
  return { result: "converted", notes };
}

export async function undo(api: Api, name: string, { dryRun, waiting }: MoveOptions): Promise<Moved> {
  const jobs = clusterJobs(api);
  const cronJob = await readCronJob(api, name);
  let job = await jobs.read(consentingTo(handoverOf(cronJob), name) ?? name);
  job ??= (await jobs.list()).find(
    (each) => cronJobNameOf(each) === name && each.metadata.annotations?.[UNDO_ANNOTATION],
  );
  if (!job || cronJobNameOf(job) !== name) {
    if (!cronJob.metadata.annotations?.[JOB_ANNOTATION])
      return { result: "handed back", notes: ["No ScheduledJob was running it."] };
    throw new Error(
      "its ScheduledJob is gone, so what has run is unknown. Resume the CronJob by hand, which may repeat its latest occurrence",
    );
  }
  const wasSuspended = (job.metadata.annotations?.[UNDO_ANNOTATION] ?? String(job.spec.suspend)) === "true";
  const nextRunAt = parseTime(job.status.nextRunAt);
  const isBehind = job.spec.catchUp === "All" && nextRunAt !== undefined && nextRunAt < api.serverTime() - 60_000;
  if (job.status.backlog ?? job.status.inbox ?? isBehind)
    throw new Error("it has a backlog, which a CronJob would drop. Let that run, or cancel --backlog");
  const { place, doubt } = await whereSuspendIsSet(api, cronJob, wasSuspended);
  const notes = [
    place && `Set suspend to ${wasSuspended} in ${place} too, or the next deploy undoes this.`,
    doubt,
  ].filter((note) => note !== undefined);
  await patch(api, ["cronjobs", name, "status"], {}, "All");
  await api.send("DELETE", api.path(PLURAL, job.metadata.name), { query: { dryRun: "All" } });
  if (dryRun) return { result: "would be handed back", notes };

  const jobName = job.metadata.name;
  if (isHandedOver(cronJob)) {
    job = await patch<ScheduledJob>(api, [PLURAL, jobName], {
      metadata: { annotations: { [UNDO_ANNOTATION]: String(wasSuspended) } },
      spec: { suspend: true },
    });
    // What follows another job waits for a resume, which will not come.
    const isGoing = ({ status }: ScheduledJob): boolean =>
      openRun(status) !== undefined || openRequests(status).length > 0;
    if (isGoing(job)) waiting(`${job.status.lastRun?.id ?? "a request"} to end`);
    for (; isGoing(job); await sleep(POLL_MS)) job = await api.send<ScheduledJob>("GET", api.path(PLURAL, jobName));
    const status = laterTimes(timesToHandBack(job), (await readCronJob(api, name)).status);
    if (status) await patch(api, ["cronjobs", name, "status"], { status });
  }
  const annotations = { [JOB_ANNOTATION]: null, [OWED_ANNOTATION]: null };
  await patch(api, ["cronjobs", name], {
    metadata: { annotations },
    spec: isHandedOver(cronJob) ? { suspend: wasSuspended } : {},
  });
  await disown(api, name);
  await api.send("DELETE", api.path(PLURAL, jobName));
  return { result: "handed back", notes };
}

function isHandedOver({ metadata, spec }: ManagedCronJob): boolean {
  return spec.suspend === true && metadata.annotations?.[JOB_ANNOTATION] !== undefined;
}

/**
 * A CronJob that is resumed starts the latest occurrence after `lastScheduleTime`, if there is one. Argo CD calls it
 * Degraded if it has had no success since.
 */
function timesToHandBack({ metadata, spec, status }: ScheduledJob): CronJobTimes {
  const last = status.cursor?.lastOccurrence;
  const lastScheduleTime = last === metadata.creationTimestamp || spec.after ? undefined : last;
  const { lastSuccessfulTime } = cronJobTimesOf(status);
  // Occurrences that were skipped since a success are no failure.
  const isWell = status.lastRun?.status === "Succeeded" && lastScheduleTime && lastScheduleTime > lastSuccessfulTime!;
  return { lastScheduleTime, lastSuccessfulTime: isWell ? lastScheduleTime : lastSuccessfulTime };
}

/** To have written `suspend` is to own it, and a server-side apply that changes it, as Helm 4's, would conflict. */
async function disown(api: Api, name: string): Promise<void> {
  for (let tries = 0; tries < 5; tries++) {
    const { managedFields = [], resourceVersion } = (await readCronJob(api, name)).metadata;
    const others = managedFields.filter(({ manager }) => manager !== FIELD_MANAGER);
    // An empty list would leave them as they are.
    const metadata = { resourceVersion, managedFields: others.length > 0 ? others : [{}] };
    if (await patch(api, ["cronjobs", name], { metadata }).catch(ignoring(409))) return;
  }
}

async function readCronJob(api: Api, name: string): Promise<ManagedCronJob> {
  const cronJob = await api.send<ManagedCronJob>("GET", api.path("cronjobs", name)).catch(ignoring(404));
  if (!cronJob) throw new Error(`there is no such CronJob in the namespace ${api.namespace}`);
  return cronJob;
}

function patch<T>(api: Api, path: Parameters<Api["path"]>, body: object, dryRun?: "All"): Promise<T> {
  return api.send<T>("PATCH", api.path(...path), { body, contentType: MERGE_PATCH, query: { dryRun } });
}

/** The controller manager's zone cannot be asked for, but it shows in the time of the last run. */
function assertSameTimes({ status }: ManagedCronJob, manifest: Manifest, { timing, followed }: Settings): void {
  const last = parseTime(status?.lastScheduleTime);
  const isInUtc = timing.cron && !followed?.timezone && (manifest.spec.timezone ?? "UTC") === "UTC";
  if (!isInUtc || !last || cadenceOf(timing, last)?.next(last - 1) === last) return;
  throw new Error(
    `it last ran at ${formatInstant(last)}, which its schedule does not name in UTC. Pass the controller manager's zone with --timezone; or if the schedule has just been edited, --timezone Etc/UTC`,
  );
}

/** Nothing is suspended until a scheduler has shown that it can take over. */
async function untilSeen(api: Api, name: string): Promise<ScheduledJob> {
  for (const deadline = Date.now() + ANSWER_MS; ; await sleep(POLL_MS)) {
    const job = await api.send<ScheduledJob>("GET", api.path(PLURAL, name));
    const ready = job.status.observedGeneration === job.metadata.generation && findCondition(job.status, "Ready");
    if (ready && (ready.status === "True" || ready.reason === "CronJobNotHandedOver")) return job;
    if (ready) throw new Error(`the scheduler cannot run it, so nothing was changed: ${ready.message}`);
    if (Date.now() > deadline) {
      throw new NoAnswer(
        `the scheduler "${schedulerOf(job)}" did not answer, so nothing was changed. Install the chart in the namespace ${api.namespace} first, or list that in the cluster's scheduler's namespaces`,
      );
    }
  }
}

/** Under `Forbid`, a CronJob holds an occurrence back until its run has ended. The job would never run one so early. */
async function owedBy(api: Api, cronJob: ManagedCronJob, job: ScheduledJob): Promise<string | undefined> {
  const { timing, suspend, startingDeadlineMs } = readSettings(job);
  const { items } = await listAll<OwnJob>(api, OWN_JOBS);
  const { through } = progressOf(
    cronJob,
    items.filter((each) => each.cronJob === cronJob.metadata.name),
  );
  const owed = cadenceOf(timing, through)?.span(through, Date.parse(job.metadata.creationTimestamp))?.last;
  return owed === undefined || suspend || api.serverTime() - owed > startingDeadlineMs
    ? undefined
    : formatInstant(owed);
}

async function runOwed(api: Api, { metadata }: ManagedCronJob, job: ScheduledJob): Promise<void> {
  const owed = metadata.annotations?.[OWED_ANNOTATION];
  if (!owed) return;
  // The CronJob may have been starting it at that very moment.
  await sleep(HANDOVER_SETTLES_MS);
  const isAsked = job.metadata.annotations?.[REQUEST_ANNOTATION]?.includes(OWED_ANNOTATION);
  if (!isAsked && (await owedBy(api, await readCronJob(api, metadata.name), job)) === owed) {
    // With a nonce that a later run of this command will know.
    const waiting = { jobs: clusterJobs(api), clock: systemClock() };
    await submit(waiting, job.metadata.name, { action: "Backfill", from: owed, to: owed }, OWED_ANNOTATION);
  }
  await patch(api, ["cronjobs", metadata.name], { metadata: { annotations: { [OWED_ANNOTATION]: null } } });
}
