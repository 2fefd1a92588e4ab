// `adopt NAME`. The ScheduledJob is made first, and the CronJob is changed only once a scheduler has answered for it.
import { randomUUID } from "node:crypto";
import type { Api } from "../../kube/client/api.js";
import type { StoredCronJob } from "../../kube/objects.js";
import { parseTime } from "../../lib/parse-time.js";
import { followedOf } from "../../api/cron-job.js";
import { CONSENT_ANNOTATIONS, describeBothForms, isHandedOver, type HandoverForm } from "../../api/handover.js";
import { handoverOf } from "../../api/read-handover.js";
import { ADOPTION_ANNOTATION, JOB_ANNOTATION, OWN_NAME, PLURAL } from "../../api/names.js";
import {
  cronJobNameOf,
  isInitialised,
  schedulerOf,
  workOf,
  type Manifest,
  type ScheduledJob,
} from "../../api/scheduled-job.js";
import type { Settings } from "../../api/settings.js";
import { hasOwnSchedule } from "../../api/spec-rules.js";
import { cadenceOf } from "../../api/timing.js";
import { clusterJobs } from "../../client/cluster-jobs.js";
import { formatInstant } from "../../schedule/instant.js";
import { deployersOf, dropsZeroDeadline, findContrary, placeOf, type Deployer } from "./deploy-tools.js";
import { heldBackBy, runHeldBack } from "./held-back.js";
import {
  disown,
  OWED_ANNOTATION,
  patch,
  readCronJob,
  UNDO_ANNOTATION,
  withoutBlanks,
  type Moved,
  type MoveOptions,
} from "./move.js";
import { allowTimeToTakeOver, assertNewEnough, chooseScheduler, howToGetScheduler, untilSeen } from "./schedulers.js";
import { toFollowing, translate } from "./translate.js";

/** What keeps Kubernetes' controller from starting anything, in each form. */
const STOPS = { deadline: { startingDeadlineSeconds: 0 }, suspension: { suspend: true } };
const TAKES_OVER = "The ScheduledJob takes over at that moment; until then the CronJob goes on.";

export async function adopt(api: Api, name: string, options: MoveOptions): Promise<Moved> {
  const cronJob = await readCronJob(api, name);
  const found = await findJobOf(api, cronJob);
  const existing = found && !options.dryRun ? await applyOptions(api, found, cronJob, options) : found;
  const converted = existing && !existing.spec.job?.follow ? await convert(api, existing, cronJob, options) : undefined;
  const isDone = existing && isHandedOver(handoverOf(cronJob));
  const moved = isDone
    ? await confirm(api, cronJob, existing, options)
    : await handOver(api, cronJob, existing, options);
  const result = converted && moved.result === "already adopted" ? converted.result : moved.result;
  return { ...moved, result, notes: [...(converted?.notes ?? []), ...moved.notes] };
}

/** The CronJob's ScheduledJob, if it has one already. */
async function findJobOf(api: Api, cronJob: StoredCronJob): Promise<ScheduledJob | undefined> {
  const { name } = cronJob.metadata;
  const { form, jobName = name } = handoverOf(cronJob);
  if (form === "both") throw new Error(describeBothForms(name));
  const job = await clusterJobs(api).read(jobName);
  if (!job && jobName !== name) throw new Error(`it is annotated for the job ${jobName}, which does not exist`);
  if (job && cronJobNameOf(job) !== name)
    throw new Error(`the ScheduledJob ${jobName} exists, and runs ${workOf(job)}`);
  if (job?.metadata.annotations?.[UNDO_ANNOTATION])
    throw new Error(`it is being handed back: finish that with adopt --undo ${name}`);
  return job;
}

/** Someone may run `adopt` again with an option that the first run asked for. */
async function applyOptions(
  api: Api,
  job: ScheduledJob,
  cronJob: StoredCronJob,
  options: MoveOptions,
): Promise<ScheduledJob> {
  const { cron, timezone: ownZone } = followedOf(cronJob);
  const lacksZone = job.spec.job?.follow && !hasOwnSchedule(job.spec) && cron && !ownZone && !job.spec.timezone;
  const spec = {
    timezone: lacksZone ? options.timezone : undefined,
    // A job that a scheduler has taken stays with it.
    scheduler: isInitialised(job) ? undefined : options.scheduler,
  };
  return (spec.timezone ?? spec.scheduler) ? patch<ScheduledJob>(api, [PLURAL, job.metadata.name], { spec }) : job;
}

async function handOver(
  api: Api,
  cronJob: StoredCronJob,
  existing: ScheduledJob | undefined,
  options: MoveOptions,
): Promise<Moved> {
  const { name } = cronJob.metadata;
  const deployers = await deployersOf(api, cronJob);
  const form = chooseForm(cronJob, deployers, options);
  const scheduler = existing ? schedulerOf(existing) : (options.scheduler ?? (await chooseScheduler(api)));
  const { manifest, settings, differences } = translate(cronJob, {
    ...options,
    scheduler,
    bySuspending: form === "suspension",
  });
  if (!existing) assertSameTimes(cronJob, manifest, settings);
  await assertNewEnough(api, schedulerOf(manifest));
  const changeToDeploy = form === "deadline" ? adviseOnDeadline(deployers) : adviseOnSuspend(deployers);
  const unreadable = form === "suspension" && deployers.find(({ isUnreadable }) => isUnreadable);
  const notes = withoutBlanks([
    ...differences,
    unreadable && `There is no right to read ${unreadable.name}. If it sets suspend, make that true there too.`,
    changeToDeploy,
    options.dryRun && !scheduler && `No scheduler can be seen that would run it. ${howToGetScheduler(api)}`,
  ]);

  // A dry run of the CronJob's patch, so that a missing right is found before anything is changed.
  await patch(api, ["cronjobs", name], {}, "All");
  if (!existing) {
    const query = { fieldValidation: "Strict", dryRun: options.dryRun ? "All" : undefined };
    await api.send("POST", api.path(PLURAL), { body: manifest, query });
  }
  if (options.dryRun) return { result: "would be adopted", notes, manifest };

  // The ScheduledJob starts nothing yet. But it will run any later occurrence that the CronJob does not.
  const jobName = existing?.metadata.name ?? name;
  let job = await untilSeen(api, jobName).catch(async (error: unknown) => {
    if (!existing) await api.send("DELETE", api.path(PLURAL, jobName));
    throw error;
  });
  if (existing) job = await carryOver(api, job, manifest, form);

  const heldBack = changeToDeploy ? undefined : await heldBackBy(api, cronJob, job);
  // The owner has stopped the work, so that occurrence must not start now.
  const isStopped = cronJob.spec.suspend === true || job.spec.suspend === true;
  if (heldBack && isStopped && !existing)
    notes.push(
      `The occurrence of ${heldBack} fell in its suspension, and will not start by itself. To run it, use backfill.`,
    );
  const annotations = {
    ...consentTo(jobName === name ? OWN_NAME : jobName, form),
    [OWED_ANNOTATION]: isStopped ? undefined : heldBack,
  };
  const spec = changeToDeploy ? {} : STOPS[form];
  const patched = await patch<StoredCronJob>(api, ["cronjobs", name], { metadata: { annotations }, spec });
  await runHeldBack(api, patched, job);
  await disown(api, name);
  if (!isHandedOver(handoverOf(patched))) return { result: "waiting", notes, manifest };
  await allowTimeToTakeOver(api, jobName);
  return { result: "adopted", notes, manifest };
}

/** A handover by suspension is kept where it is in force, or where a deploy would bring its annotation back. */
function chooseForm(cronJob: StoredCronJob, deployers: Deployer[], { bySuspending }: MoveOptions): HandoverForm {
  const { form, isSuspended } = handoverOf(cronJob);
  const isStated = deployers.some(({ annotations }) => annotations.includes(JOB_ANNOTATION));
  return bySuspending || (form === "suspension" && (isSuspended || isStated)) ? "suspension" : "deadline";
}

/** The annotations of a merge patch, which also removes the other form's. */
function consentTo(value: string, form: HandoverForm): Record<string, string | null> {
  const { deadline, suspension } = CONSENT_ANNOTATIONS;
  return { [deadline]: null, [suspension]: null, [CONSENT_ANNOTATIONS[form]]: value };
}

/** Gives a job that exists already the owner's setting which the handover overwrites, unless it has one of its own. */
function carryOver(api: Api, job: ScheduledJob, { spec }: Manifest, form: HandoverForm): Promise<ScheduledJob> {
  const body =
    form === "deadline"
      ? { spec: { startingDeadline: job.spec.startingDeadline ?? spec.startingDeadline } }
      : { ...newAdoption(), spec: { suspend: spec.suspend } };
  return patch<ScheduledJob>(api, [PLURAL, job.metadata.name], body);
}

/** A merge patch of the job, which lets it take a suspension of its CronJob for a handover again. */
function newAdoption(): object {
  return { metadata: { annotations: { [ADOPTION_ANNOTATION]: randomUUID() } } };
}

function adviseOnDeadline(deployers: Deployer[]): string | undefined {
  const deployer = findContrary(deployers, "startingDeadlineSeconds", 0);
  if (!deployer) return undefined;
  const place = placeOf(deployer, "startingDeadlineSeconds");
  const otherwise = "run adopt --by-suspending, after which the CronJob's owner can no longer stop it with suspend";
  return dropsZeroDeadline(deployer)
    ? `A deploy would put its deadline back, and the chart's template drops a 0 in ${place}. Have that template write startingDeadlineSeconds: 0, and deploy. ${TAKES_OVER} Or ${otherwise}.`
    : `A deploy would put its deadline back. Set startingDeadlineSeconds to 0 in ${place}, and deploy. ${TAKES_OVER} If no 0 reaches the CronJob that way, ${otherwise}.`;
}

function adviseOnSuspend(deployers: Deployer[]): string | undefined {
  const deployer = findContrary(deployers, "suspend", true);
  return (
    deployer &&
    `A deploy would resume it. Set suspend to true in ${placeOf(deployer, "suspend")}, and deploy. ${TAKES_OVER}`
  );
}

/** For a CronJob that is handed over and has its job. It finishes what a command that was killed has left. */
async function confirm(api: Api, cronJob: StoredCronJob, job: ScheduledJob, { dryRun }: MoveOptions): Promise<Moved> {
  const notes = handoverOf(cronJob).form === "suspension" ? editForOwnersSwitch(cronJob, job) : [];
  const isStopped = job.status.cronJob?.resumedAfter !== undefined;
  if (dryRun) return { result: isStopped ? "would be adopted" : "already adopted", notes };
  if (isStopped) {
    await patch(api, [PLURAL, job.metadata.name], newAdoption());
    await allowTimeToTakeOver(api, job.metadata.name);
  }
  await runHeldBack(api, cronJob, job);
  await disown(api, cronJob.metadata.name);
  return { result: isStopped ? "adopted" : "already adopted", notes };
}

/** The edit that turns a handover by suspension into one by deadline. */
function editForOwnersSwitch({ metadata, spec }: StoredCronJob, job: ScheduledJob): string[] {
  const command = (kind: string, name: string, body: object): string =>
    `kubectl patch ${kind} ${name} -n ${metadata.namespace} --type merge -p '${JSON.stringify(body)}'`;
  const annotations = consentTo(metadata.annotations![JOB_ANNOTATION]!, "deadline");
  const startingDeadline = job.spec.startingDeadline === undefined && spec.startingDeadlineSeconds;
  return withoutBlanks([
    "It is handed over by suspension, so its owner cannot stop it. To give them that switch, make this edit, also wherever it is deployed from:",
    startingDeadline ? command("scheduledjob", job.metadata.name, { spec: { startingDeadline } }) : undefined,
    command("cronjob", metadata.name, { metadata: { annotations }, spec: { suspend: false, ...STOPS.deadline } }),
  ]);
}

/** Has a job follow its CronJob. What the two share stays the same, so it is no edit of the schedule. */
async function convert(api: Api, job: ScheduledJob, cronJob: StoredCronJob, { dryRun }: MoveOptions): Promise<Moved> {
  const jobs = clusterJobs(api);
  await assertNewEnough(api, schedulerOf(job));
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

/** The controller manager's zone cannot be asked for, but it shows in the time of the last run. */
function assertSameTimes({ status }: StoredCronJob, manifest: Manifest, { timing, followed }: Settings): void {
  const last = parseTime(status?.lastScheduleTime);
  const isInUtc = timing.cron && !followed?.timezone && (manifest.spec.timezone ?? "UTC") === "UTC";
  if (!isInUtc || !last || cadenceOf(timing, last)?.next(last - 1) === last) return;
  throw new Error(
    `it last ran at ${formatInstant(last)}, which its schedule does not name in UTC. Pass the controller manager's zone with --timezone; or if the schedule has just been edited, --timezone Etc/UTC`,
  );
}
