// The ScheduledJob that does what a CronJob does, and where it will not.
import { unsupportedFields, type CronJob } from "../../resource/cron-job.js";
import { nameFault } from "../../resource/metadata-rules.js";
import { DEFAULT_SCHEDULER } from "../../resource/names.js";
import { toManifest, type Manifest, type ScheduledJobSpec } from "../../resource/scheduled-job.js";
import { DEFAULTS } from "../../resource/spec-schema.js";
import { parseCron } from "../../time/cron-fields.js";
import { formatDuration, SECOND } from "../../time/duration.js";
import { quote } from "../../time/errors.js";
import { WallTimes } from "../../time/wall-times.js";
import { zonePeriods } from "../../time/zone.js";
import { judge } from "../../resource/judge.js";

const DEFAULT_BACKOFF_LIMIT = 6;
const MAX_ATTEMPTS = 1000;
const GO_UNITS: Record<string, number> = { h: 3600, m: 60, s: 1, ms: 0.001 };

export interface TranslateOptions {
  scheduler?: string;
  /** The controller manager's, in which CronJobs that name no zone run. */
  timezone?: string;
}

export interface Translation {
  manifest: Manifest;
  /** Where behaviour will differ, in a line each. */
  differences: string[];
}

/** Throws for a CronJob that cannot be carried over, naming what stands in the way. */
export function translate(cronJob: CronJob, options: TranslateOptions): Translation {
  const { name, namespace } = cronJob.metadata;
  const badName = nameFault(name);
  if (badName) throw new Error(`metadata.name: ${badName}`);
  const { suspend, concurrencyPolicy = "Allow", startingDeadlineSeconds, jobTemplate } = cronJob.spec;
  const { backoffLimit = DEFAULT_BACKOFF_LIMIT, activeDeadlineSeconds, podFailurePolicy } = jobTemplate.spec;
  const unsupported = unsupportedFields(cronJob);
  if (unsupported[0]) throw new Error(`its jobTemplate has ${unsupported.join(" and ")}, but an attempt is one Pod`);

  const seconds = (value: number | undefined): string | undefined =>
    value === undefined ? undefined : formatDuration(Math.max(value, 1) * SECOND);
  const { when, zoneIsAssumed } = scheduleOf(cronJob, options);
  const maxAttempts = Math.min(backoffLimit + 1, MAX_ATTEMPTS);
  const spec: ScheduledJobSpec = {
    ...when,
    mode: "Job",
    job: { cronJob: name },
    suspend: suspend || undefined,
    overlap: concurrencyPolicy === "Replace" ? "Replace" : undefined,
    startingDeadline: seconds(startingDeadlineSeconds),
    timeout: seconds(activeDeadlineSeconds),
    retry: { maxAttempts },
    scheduler: options.scheduler === DEFAULT_SCHEDULER ? undefined : options.scheduler,
  };
  const manifest = JSON.parse(JSON.stringify({ ...toManifest(name, spec), metadata: { name, namespace } })) as Manifest;
  const [problem] = judge({ ...manifest }, "UTC");
  if (problem) throw new Error(problem.message);

  const pod = jobTemplate.spec.template.spec as { restartPolicy?: string };
  const differences = [
    when.manual && `${quote(cronJob.spec.schedule)} never fires, so the job runs only on request.`,
    zoneIsAssumed && "It names no zone, so UTC is taken. If the controller manager has another, pass --timezone.",
    meetsDaylightSaving(when) && "A time that daylight saving skips or repeats now runs once.",
    {
      Allow: "Runs no longer overlap: an occurrence during a run is Skipped. With catchUp: All it would wait its turn.",
      Forbid: "An occurrence during a run is Skipped, and no longer started late.",
      Replace: "The next run waits until the one that it replaces has stopped.",
    }[concurrencyPolicy],
    activeDeadlineSeconds === undefined
      ? `An attempt is now stopped after ${DEFAULTS.timeout.Job}. Set timeout to change that.`
      : maxAttempts > 1 && `The deadline of ${spec.timeout} now holds for each attempt, and not for all together.`,
    backoffLimit >= MAX_ATTEMPTS && `A run now gets at most ${MAX_ATTEMPTS} attempts.`,
    maxAttempts > 1 && "A run that waits to retry gives way to the next occurrence.",
    maxAttempts > 1 && pod.restartPolicy === "OnFailure" && "Each retry gets a new Pod, with empty emptyDir volumes.",
    podFailurePolicy?.rules.some(({ action, onExitCodes }) => action === "Ignore" && onExitCodes) &&
      "An exit code that podFailurePolicy ignores now uses up an attempt.",
  ];
  return { manifest, differences: differences.filter((line) => typeof line === "string") };
}

function scheduleOf(
  { spec: { schedule, timeZone } }: CronJob,
  options: TranslateOptions,
): { when: Pick<ScheduledJobSpec, "cron" | "interval" | "manual" | "timezone">; zoneIsAssumed?: boolean } {
  const [, prefixZone, expression = ""] = /^(?:(?:CRON_)?TZ=(\S+)\s+)?(.*)$/s.exec(schedule.trim()) ?? [];
  const every = /^@every\s+(.*)/.exec(expression)?.[1];
  if (every !== undefined) return { when: { interval: formatDuration(goSeconds(every) * SECOND) } };
  const cron = asHere(expression);
  const fields = parseCron(cron);
  if (new WallTimes(fields).first(0) === undefined) return { when: { manual: true } };
  const timezone = (prefixZone === "Local" ? undefined : prefixZone) ?? timeZone ?? options.timezone;
  const dependsOnZone =
    fields.hours.length < 24 || fields.months.length < 12 || (fields.days ?? fields.weekdays) !== undefined;
  // Written out, since the scheduler's default may not be the controller manager's.
  return { when: { cron, timezone: timezone ?? "UTC" }, zoneIsAssumed: !timezone && dependsOnZone };
}

/** The CronJob controller ends the week on Saturday, so that `1/2` has no Sunday, and it passes over an empty item. */
function asHere(expression: string): string {
  const fields = expression.split(/\s+/).map((field) => field.split(",").filter(Boolean).join(",") || field);
  return fields.map((field, at) => (at === 4 ? field.replace(/(^|,)(\w+)\//g, "$1$2-6/") : field)).join(" ");
}

function meetsDaylightSaving({ cron, timezone = "UTC" }: Pick<ScheduledJobSpec, "cron" | "timezone">): boolean {
  const offsetIn = (month: number): number =>
    zonePeriods(timezone)(Date.UTC(new Date().getUTCFullYear(), month)).offset;
  return cron !== undefined && parseCron(cron).hours.length < 24 && offsetIn(0) !== offsetIn(6);
}

/** As the CronJob controller reads it: in whole seconds, and at least one. */
function goSeconds(duration: string): number {
  const parts = [...duration.matchAll(/(\d*\.?\d+)(ms|[hms])/g)];
  if (parts.map(([part]) => part).join("") !== duration)
    throw new Error(`@every ${quote(duration)} is not a duration such as 1h30m`);
  return Math.max(
    1,
    Math.floor(parts.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * GO_UNITS[unit]!, 0)),
  );
}
