// The ScheduledJob that does what a CronJob does, and where it will not.
import { followedOf, type CronJob } from "../../api/cron-job.js";
import { handoverOf } from "../../api/read-handover.js";
import { judge } from "../../api/judge.js";
import { validateName } from "../../api/metadata-rules.js";
import { DEFAULT_SCHEDULER } from "../../api/names.js";
import { toManifest, type Manifest, type ScheduledJob, type ScheduledJobSpec } from "../../api/scheduled-job.js";
import { readSettings, type Settings } from "../../api/settings.js";
import { hasOwnSchedule } from "../../api/spec-rules.js";
import { MAX_ATTEMPTS } from "../../api/spec-schema.js";
import { displayTiming, type Timing } from "../../api/timing.js";
import { parseCron, splitExpressions } from "../../schedule/cron-fields.js";
import { formatDuration, SECOND } from "../../schedule/duration.js";
import { quote } from "../../schedule/errors.js";
import { zonePeriods } from "../../schedule/zone.js";

export interface TranslateOptions {
  scheduler?: string;
  /** The controller manager's, in which CronJobs that name no zone run. */
  timezone?: string;
  /** Hands the CronJob over by suspending it, and not by a deadline of 0. */
  bySuspending?: boolean;
}

export interface Translation {
  manifest: Manifest;
  /** As the scheduler will have them. */
  settings: Settings;
  /** Where behaviour will differ, in a line each. */
  differences: string[];
}

/** Throws for a CronJob that cannot be carried over, naming what stands in the way. */
export function translate(cronJob: CronJob, options: TranslateOptions): Translation {
  const { name, namespace } = cronJob.metadata;
  const badName = validateName(name);
  if (badName) throw new Error(`metadata.name: ${badName}`);
  const { unsupported, isSuspended, hasZeroDeadline, form } = handoverOf(cronJob);
  if (unsupported[0]) throw new Error(`its jobTemplate has ${unsupported.join(" and ")}, but an attempt is one Pod`);

  const followed = followedOf(cronJob);
  if (followed.cron?.startsWith("@every"))
    throw new Error(`${quote(followed.cron)} is not a duration such as @every 1h30m`);
  const lacksZone = followed.cron !== undefined && followed.timezone === undefined;
  const spec: ScheduledJobSpec = {
    job: { follow: true },
    timezone: lacksZone ? options.timezone : undefined,
    // The handover overwrites one of the owner's settings, so that setting moves to the job.
    ...(options.bySuspending ? { suspend: isSuspended || undefined } : { startingDeadline: followed.startingDeadline }),
    scheduler: options.scheduler === DEFAULT_SCHEDULER ? undefined : options.scheduler,
  };
  const manifest = JSON.parse(JSON.stringify({ ...toManifest(name, spec), metadata: { name, namespace } })) as Manifest;
  const settings = readSettings({ ...manifest, status: { followed } });
  const problem = judge({ ...manifest }, "UTC")[0] ?? settings.problem;
  if (problem) throw new Error(problem.message);

  const { concurrencyPolicy = "Allow", jobTemplate } = cronJob.spec;
  const { backoffLimit = 0, podFailurePolicy, template } = jobTemplate.spec;
  const retries = followed.maxAttempts > 1;
  const differences = [
    options.bySuspending &&
      "The CronJob's suspend now hands it over, so its owner can stop it only with scheduledjobs suspend.",
    isSuspended &&
      !options.bySuspending &&
      "It is suspended, so no occurrence starts until suspend is cleared in the CronJob.",
    hasZeroDeadline && !form && "Its deadline of 0 kept Kubernetes from starting it. The ScheduledJob will run it.",
    followed.manual && `${quote(cronJob.spec.schedule)} never fires, so the job runs only on request.`,
    lacksZone &&
      !options.timezone &&
      dependsOnZone(followed.cron!) &&
      "It names no zone, so UTC is taken. If the controller manager has another, pass --timezone.",
    meetsDaylightSaving(settings.timing) && "A time that daylight saving skips or repeats now runs once.",
    {
      Allow: "Runs no longer overlap: an occurrence during a run is Skipped. With catchUp: All it would wait its turn.",
      Forbid: "An occurrence during a run is Skipped, and no longer started late.",
      Replace: "The next run waits until the one that it replaces has stopped.",
    }[concurrencyPolicy],
    retries &&
      followed.timeout &&
      `The deadline of ${formatDuration(followed.timeout * SECOND)} now holds for each attempt, and not for all together.`,
    backoffLimit >= MAX_ATTEMPTS && `A run now gets at most ${MAX_ATTEMPTS} attempts.`,
    retries && "A run that waits to retry gives way to the next occurrence.",
    retries && template.spec.restartPolicy === "OnFailure" && "Each retry gets a new Pod, with empty emptyDir volumes.",
    podFailurePolicy?.rules.some(({ action, onExitCodes }) => action === "Ignore" && onExitCodes) &&
      "An exit code that podFailurePolicy ignores now uses up an attempt.",
  ];
  return { manifest, settings, differences: differences.filter((line) => typeof line === "string") };
}

/** The spec of a job that does not follow its CronJob yet, without what equals that one's. `kept` is what differs. */
export function toFollowing(job: ScheduledJob, cronJob: CronJob): { spec: ScheduledJobSpec; kept: string[] } {
  const { metadata, status } = job;
  const ours = readSettings(job, status.timezone);
  const theirs = readSettings({ spec: { job: { follow: true } }, status: { followed: followedOf(cronJob) } });
  const spec = structuredClone(job.spec);
  const kept: string[] = [];
  function compare(field: string, value: unknown, isSame: boolean, drop: () => void): void {
    if (isSame) drop();
    else if (value !== undefined) kept.push(`${field}: ${JSON.stringify(value)}`);
  }
  const drop =
    (...fields: (keyof ScheduledJobSpec)[]) =>
    (): void =>
      fields.forEach((field) => delete spec[field]);

  // An interval in a zone is not @every.
  const isSameSchedule = displayTiming(ours) === displayTiming(theirs) && !(spec.interval && spec.timezone);
  compare("schedule", displayTiming(ours), isSameSchedule, drop("cron", "interval", "manual"));
  if (!spec.after && !spec.interval && (hasOwnSchedule(spec) || !theirs.timing.intervalSeconds)) {
    // It may have had the scheduler's, which following would replace.
    spec.timezone = ours.timing.timezone;
    compare("timezone", spec.timezone, spec.timezone === theirs.timing.timezone, drop("timezone"));
  }
  compare("overlap", spec.overlap, ours.overlap === theirs.overlap, drop("overlap"));
  const isSameDeadline = ours.startingDeadlineMs === theirs.startingDeadlineMs;
  compare("startingDeadline", spec.startingDeadline, isSameDeadline, drop("startingDeadline"));
  compare("timeout", spec.timeout, ours.timeoutMs === theirs.timeoutMs, drop("timeout"));
  compare("retry.maxAttempts", spec.retry?.maxAttempts, ours.maxAttempts === theirs.maxAttempts, () => {
    spec.retry = spec.retry?.backoff === undefined ? undefined : { backoff: spec.retry.backoff };
  });
  const other = cronJob.metadata.name === metadata.name ? undefined : cronJob.metadata.name;
  return { spec: { ...spec, job: { ...spec.job, cronJob: other, follow: true } }, kept };
}

function dependsOnZone(cron: string): boolean {
  const { hours, months, days, weekdays } = parseCron(cron);
  return hours.length < 24 || months.length < 12 || (days ?? weekdays) !== undefined;
}

function meetsDaylightSaving({ cron, timezone = "UTC" }: Timing): boolean {
  const offsetIn = (month: number): number =>
    zonePeriods(timezone)(Date.UTC(new Date().getUTCFullYear(), month)).offset;
  const namesHours = (expression: string): boolean => parseCron(expression).hours.length < 24;
  return cron !== undefined && splitExpressions(cron).some(namesHours) && offsetIn(0) !== offsetIn(6);
}
