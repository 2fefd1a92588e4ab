// Moves a live CronJob to a ScheduledJob, and back. Each step is one write, after which exactly one of the two may start
// runs, or neither. All that a later step needs is stored by then, so the command can be killed and run again.
import { setTimeout as sleep } from "node:timers/promises";
import { ignoring } from "../../adapters/kube/client/api-error.js";
import { MERGE_PATCH, type Api } from "../../adapters/kube/client/api.js";
import { listAll } from "../../adapters/kube/client/watch.js";
import { cronJobNameOf, OTHERS_JOBS, progressOf } from "../../adapters/kube/cron-jobs.js";
import type { Job } from "../../adapters/kube/objects.js";
import { systemClock } from "../../lib/system-clock.js";
import { isBusy } from "../../resource/health.js";
import { GROUP, JOB_ANNOTATION, PLURAL, REQUEST_ANNOTATION } from "../../resource/names.js";
import { findCondition, schedulerOf, workOf, type Manifest, type ScheduledJob } from "../../resource/scheduled-job.js";
import { readSettings } from "../../resource/settings.js";
import { cadenceOf } from "../../resource/timing.js";
import { HANDOVER_SETTLES_MS } from "../../runs/decide.js";
import { clusterJobs } from "../../sdk/client/cluster-jobs.js";
import { ANSWER_MS, submit } from "../../sdk/client/submit.js";
import { formatInstant } from "../../time/instant.js";
import { whereSuspendIsSet, type ManagedCronJob } from "./deploy-tools.js";
import { translate, type TranslateOptions } from "./translate.js";

/** On the CronJob: an occurrence from before the ScheduledJob existed, which the CronJob had yet to start. */
const OWED_ANNOTATION = `${GROUP}/owed`;
/** On the ScheduledJob while it is handed back: whether it was suspended before that. */
const UNDO_ANNOTATION = `${GROUP}/undo-suspended`;
const POLL_MS = 500;

export interface Moved {
  /** `waiting`: the ScheduledJob takes over once a deploy tool suspends the CronJob. */
  result: "adopted" | "already adopted" | "waiting" | "handed back" | "would be adopted" | "would be handed back";
  notes: string[];
  manifest?: Manifest;
}

export interface MoveOptions extends TranslateOptions {
  dryRun?: boolean;
  /** Told what the command waits for. */
  waiting(this: void, what: string): void;
}

export async function adopt(api: Api, name: string, options: MoveOptions): Promise<Moved> {
  const cronJob = await readCronJob(api, name);
  const owner = cronJob.metadata.annotations?.[JOB_ANNOTATION] ?? name;
  const existing = await clusterJobs(api).read(owner);
  if (existing ? existing.spec.job?.cronJob !== name : owner !== name) {
    throw new Error(
      existing
        ? `the ScheduledJob ${owner} exists, and runs ${workOf(existing.spec)}`
        : `it is annotated for the job ${owner}, which does not exist`,
    );
  }
  if (existing?.metadata.annotations?.[UNDO_ANNOTATION])
    throw new Error(`it is being handed back: finish that with adopt --undo ${name}`);
  if (existing && isHandedOver(cronJob)) {
    if (!options.dryRun) await runOwed(api, cronJob, existing);
    return { result: "already adopted", notes: [] };
  }

  const { manifest, differences } = translate(cronJob, options);
  if (!existing) assertSameTimes(cronJob, manifest);
  const { place, doubt } = await whereSuspendIsSet(api, cronJob, true);
  const deployFirst =
    place &&
    `A deploy would resume it. Set suspend to true in ${place}, and deploy. The ScheduledJob takes over at that moment; until then the CronJob goes on.`;
  const notes = [...differences, doubt, deployFirst].filter((note) => note !== undefined);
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
  const annotations = { [JOB_ANNOTATION]: owner, [OWED_ANNOTATION]: owed };
  const patched = await patch<ManagedCronJob>(api, ["cronjobs", name], {
    metadata: { annotations },
    spec: place ? {} : { suspend: true },
  });
  await runOwed(api, patched, job);
  return { result: isHandedOver(patched) ? "adopted" : "waiting", notes, manifest };
}

export async function undo(api: Api, name: string, { dryRun, waiting }: MoveOptions): Promise<Moved> {
  const jobs = clusterJobs(api);
  const cronJob = await readCronJob(api, name);
  let job = await jobs.read(cronJob.metadata.annotations?.[JOB_ANNOTATION] ?? name);
  job ??= (await jobs.list()).find(
    ({ spec, metadata }) => spec.job?.cronJob === name && metadata.annotations?.[UNDO_ANNOTATION],
  );
  if (job?.spec.job?.cronJob !== name) {
    if (!cronJob.metadata.annotations?.[JOB_ANNOTATION])
      return { result: "handed back", notes: ["No ScheduledJob was running it."] };
    throw new Error(
      "its ScheduledJob is gone, so what has run is unknown. Resume the CronJob by hand, which may repeat its latest occurrence",
    );
  }
  const wasSuspended = (job.metadata.annotations?.[UNDO_ANNOTATION] ?? String(job.spec.suspend)) === "true";
  const isBehind = job.spec.catchUp === "All" && Date.parse(job.status.nextRunAt ?? "") < api.serverTime() - 60_000;
  if (job.status.backlog ?? isBehind)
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
    if (isBusy(job)) waiting(`${job.status.lastRun?.id ?? "a request"} to end`);
    for (; isBusy(job); await sleep(POLL_MS)) job = await api.send<ScheduledJob>("GET", api.path(PLURAL, jobName));
    // A CronJob that is resumed starts the latest occurrence after this time, if there is one.
    const lastScheduleTime = lastStarted(job, cronJob);
    if (lastScheduleTime) await patch(api, ["cronjobs", name, "status"], { status: { lastScheduleTime } });
  }
  const annotations = { [JOB_ANNOTATION]: null, [OWED_ANNOTATION]: null };
  await patch(api, ["cronjobs", name], {
    metadata: { annotations },
    spec: isHandedOver(cronJob) ? { suspend: wasSuspended } : {},
  });
  await api.send("DELETE", api.path(PLURAL, jobName));
  return { result: "handed back", notes };
}

function isHandedOver({ metadata, spec }: ManagedCronJob): boolean {
  return spec.suspend === true && metadata.annotations?.[JOB_ANNOTATION] !== undefined;
}

function lastStarted({ metadata, status: { cursor } }: ScheduledJob, { status }: ManagedCronJob): string | undefined {
  const isLater =
    cursor &&
    cursor.lastOccurrence !== metadata.creationTimestamp &&
    cursor.lastOccurrence > (status?.lastScheduleTime ?? "");
  return isLater ? cursor.lastOccurrence : undefined;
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
function assertSameTimes({ spec, status }: ManagedCronJob, manifest: Manifest): void {
  const last = Date.parse(status?.lastScheduleTime ?? "");
  const { timing } = readSettings(manifest);
  const isInUtc = timing.cron && timing.timezone === "UTC" && !spec.timeZone && !spec.schedule.includes("TZ=");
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
      throw new Error(
        `the scheduler "${schedulerOf(job)}" did not answer, so nothing was changed. Install the chart in the namespace ${api.namespace} first`,
      );
    }
  }
}

/** Under `Forbid`, a CronJob holds an occurrence back until its run has ended. The job would never run one so early. */
async function owedBy(api: Api, cronJob: ManagedCronJob, job: ScheduledJob): Promise<string | undefined> {
  const { timing, suspend, startingDeadlineMs } = readSettings(job);
  const { items } = await listAll<Job>(api, OTHERS_JOBS);
  const { through } = progressOf(
    cronJob,
    items.filter((each) => cronJobNameOf(each) === cronJob.metadata.name),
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
