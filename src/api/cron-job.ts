// Kubernetes' own CronJob: how its settings translate to a ScheduledJob's.
import { createHash } from "node:crypto";
import { parseCron } from "../schedule/cron-fields.js";
import { neverFires } from "../schedule/cron.js";
import type * as Kube from "./built-in.js";
import type { Having, Json } from "./built-in.js";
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

const KUBERNETES_DEFAULTS = { backoffLimit: 6, successfulJobsHistoryLimit: 3, failedJobsHistoryLimit: 1 };
const GO_UNITS: Record<string, number> = { h: 3600, m: 60, s: 1, ms: 0.001 };

/** The labels of a Job that is made from this template. The API server gives its Pod's to a Job that has none. */
export function jobLabelsOf({ metadata, spec }: CronJob["spec"]["jobTemplate"]): Record<string, string> {
  const own = metadata?.labels ?? {};
  return Object.keys(own).length > 0 ? own : (spec.template.metadata?.labels ?? {});
}

/** The CronJob's settings, in a ScheduledJob's terms. */
export function followedOf({ metadata, spec }: CronJob): Followed {
  const { backoffLimit, activeDeadlineSeconds, ttlSecondsAfterFinished, ...limits } = {
    ...KUBERNETES_DEFAULTS,
    ...spec,
    ...spec.jobTemplate.spec,
  };
  const [, prefixZone, expression = ""] = /^(?:(?:CRON_)?TZ=(\S+)\s+)?(.*)$/s.exec(spec.schedule.trim()) ?? [];
  return {
    uid: metadata.uid,
    generation: metadata.generation,
    template: createHash("sha256").update(JSON.stringify(spec.jobTemplate)).digest("hex").slice(0, 10),
    ...scheduleOf(expression),
    timezone: (prefixZone === "Local" ? undefined : prefixZone) ?? spec.timeZone,
    overlap: spec.concurrencyPolicy === "Replace" ? "Replace" : undefined,
    // A 0 only keeps Kubernetes' controller from starting anything.
    startingDeadline: spec.startingDeadlineSeconds || undefined,
    timeout: activeDeadlineSeconds === undefined ? undefined : Math.max(activeDeadlineSeconds, 1),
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
  return unlessUnknown(() => neverFires(parseCron(cron))) ? { manual: true } : { cron };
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
