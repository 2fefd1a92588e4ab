// Kubernetes' own CronJob: whether a ScheduledJob may run it, and how its settings translate.
import { createHash } from "node:crypto";
import { parseCron } from "../schedule/cron-fields.js";
import { WallTimes } from "../schedule/wall-times.js";
import type * as Kube from "./built-in.js";
import type { Having, Json } from "./built-in.js";
import { JOB_ANNOTATION, OWN_NAME } from "./names.js";
import type { Followed } from "./scheduled-job.js";
import { MAX_ATTEMPTS } from "./spec-schema.js";
import { unlessUnknown } from "./timing.js";

export type FailureRule = Json<Kube.V1PodFailurePolicyRule>;

export type CronJob = Json<Kube.V1CronJob> & {
  metadata: Having<Json<Kube.V1ObjectMeta>, "name">;
  spec: Json<Kube.V1CronJobSpec> & {
    jobTemplate: { spec: Json<Kube.V1JobSpec> & { template: { spec: Json<Kube.V1PodSpec> } } };
  };
};

/** The parts of a CronJob that decide whether a ScheduledJob may run it. */
export interface Handover {
  /** The value of the CronJob's annotation that names the job which may run it. */
  consent: string | undefined;
  isSuspended: boolean;
  /** The fields that do not fit an attempt, which is one Pod that starts when the scheduler says so. */
  unsupported: string[];
}

const KUBERNETES_DEFAULTS = { backoffLimit: 6, successfulJobsHistoryLimit: 3, failedJobsHistoryLimit: 1 };
const GO_UNITS: Record<string, number> = { h: 3600, m: 60, s: 1, ms: 0.001 };

export function handoverOf({ metadata, spec: { jobTemplate, suspend: isSuspended = false } }: CronJob): Handover {
  const { parallelism = 1, completions = 1, completionMode, managedBy, manualSelector, suspend } = jobTemplate.spec;
  const queue = jobTemplate.metadata?.labels?.["kueue.x-k8s.io/queue-name"];
  const unsupported = [
    parallelism !== 1 && `parallelism: ${parallelism}`,
    completions !== 1 && `completions: ${completions}`,
    completionMode === "Indexed" && "completionMode: Indexed",
    managedBy && managedBy !== "kubernetes.io/job-controller" && `managedBy: ${managedBy}`,
    manualSelector && "manualSelector: true",
    suspend && "suspend: true",
    queue && `the Kueue queue ${queue}`,
  ].filter((each) => typeof each === "string");
  return { consent: metadata.annotations?.[JOB_ANNOTATION] || undefined, isSuspended, unsupported };
}

/** The name of the job to which a CronJob's annotation consents. */
export function consentingTo({ consent }: Handover, cronJobName: string): string | undefined {
  return consent === OWN_NAME ? cronJobName : consent;
}

/**
 * Why the job may not run this CronJob. Someone who may edit the CronJob has to consent, because its Pod has an image
 * and an identity that the author of a ScheduledJob could not otherwise choose.
 */
export function validateHandover(handover: Handover | undefined, name: string, jobName: string): string | undefined {
  if (!handover) return `There is no CronJob ${name} in this namespace.`;
  const { isSuspended, unsupported } = handover;
  const owner = consentingTo(handover, name);
  if (owner && owner !== jobName) return `The CronJob ${name} is annotated for the job ${owner}.`;
  const lacks = [!isSuspended && "suspended", !owner && `annotated ${JOB_ANNOTATION}: ${jobName}`].filter(Boolean);
  if (lacks.length > 0)
    return `The CronJob ${name} is not ${lacks.join(", nor ")}. To hand it over: scheduledjobs adopt ${name}`;
  return (
    unsupported[0] &&
    `The CronJob ${name} has ${unsupported.join(" and ")} in its jobTemplate, but an attempt is one Pod.`
  );
}

/** The CronJob's settings, in a ScheduledJob's terms. */
export function followedOf({ metadata, spec }: CronJob): Followed {
  const { backoffLimit, activeDeadlineSeconds, ttlSecondsAfterFinished, ...limits } = {
    ...KUBERNETES_DEFAULTS,
    ...spec,
    ...spec.jobTemplate.spec,
  };
  const atLeastOne = (seconds: number | undefined): number | undefined =>
    seconds === undefined ? undefined : Math.max(seconds, 1);
  const [, prefixZone, expression = ""] = /^(?:(?:CRON_)?TZ=(\S+)\s+)?(.*)$/s.exec(spec.schedule.trim()) ?? [];
  return {
    uid: metadata.uid,
    generation: metadata.generation,
    template: createHash("sha256").update(JSON.stringify(spec.jobTemplate)).digest("hex").slice(0, 10),
    ...scheduleOf(expression),
    timezone: (prefixZone === "Local" ? undefined : prefixZone) ?? spec.timeZone,
    overlap: spec.concurrencyPolicy === "Replace" ? "Replace" : undefined,
    startingDeadline: atLeastOne(spec.startingDeadlineSeconds),
    timeout: atLeastOne(activeDeadlineSeconds),
    maxAttempts: Math.min(backoffLimit + 1, MAX_ATTEMPTS),
    ttlSecondsAfterFinished,
    keptJobs: { succeeded: limits.successfulJobsHistoryLimit, failed: limits.failedJobsHistoryLimit },
  };
}

/**
 * Translates a CronJob's schedule. An invalid one is passed on as `cron`, so that it gets the usual validation error.
 */
function scheduleOf(expression: string): Pick<Followed, "cron" | "interval" | "manual"> {
  const interval = goSeconds(/^@every\s+(.*)/.exec(expression)?.[1]);
  if (interval) return { interval };
  const cron = fromCronJobDialect(expression);
  const neverFires = unlessUnknown(() => new WallTimes(parseCron(cron)).first(0) === undefined);
  return neverFires ? { manual: true } : { cron };
}

/**
 * Rewrites an expression to mean here what it means to the CronJob controller. That controller ends the week on
 * Saturday, so `1/2` leaves out Sunday, and it ignores an empty list item.
 */
function fromCronJobDialect(expression: string): string {
  const fields = expression.split(/\s+/).map((field) => field.split(",").filter(Boolean).join(",") || field);
  return fields.map((field, at) => (at === 4 ? field.replace(/(^|,)(\w+)\//g, "$1$2-6/") : field)).join(" ");
}

/** Reads a Go duration as the CronJob controller does: in whole seconds, and at least one. */
function goSeconds(duration = ""): number | undefined {
  const parts = [...duration.matchAll(/(\d*\.?\d+)(ms|[hms])/g)];
  if (!duration || parts.map(([part]) => part).join("") !== duration) return undefined;
  const seconds = parts.reduce((sum, [, amount, unit = ""]) => sum + Number(amount) * GO_UNITS[unit]!, 0);
  return Math.max(1, Math.floor(seconds));
}
