import { nearMiss } from "../lib/near-miss.js";
import { specSchema } from "./spec-schema.js";

/** What people bring from CronJob and other schedulers, and the field of `spec` that does the same. */
const EQUIVALENTS = new Map([
  ["schedule", "cron"],
  ["every", "interval"],
  ["tz", "timezone"],
  ["startingDeadlineSeconds", "startingDeadline"],
  ["activeDeadlineSeconds", "timeout"],
  ["timeoutSeconds", "timeout"],
  ["intervalSeconds", "interval"],
  ["successfulJobsHistoryLimit", "historyLimit.succeeded"],
  ["failedJobsHistoryLimit", "historyLimit.failed"],
  ["maxAttempts", "retry.maxAttempts"],
  ["backoff", "retry.backoff"],
  ["resources", "job.resources"],
  ["startTimeout", "job.startTimeout"],
  ["paused", "suspend"],
  ["cronJob", "job.cronJob"],
  ["runAt", "at"],
  ["startDate", "startAt"],
  ["endDate", "endAt"],
]);

const FROM_THE_CHART = "a job runs with the image and environment that the chart gives its scheduler";
const NO_POD_SPEC =
  "a ScheduledJob cannot choose its Pod. Keep it in a CronJob and run scheduledjobs adopt, or name a handler and set mode: Job";
const ATTEMPTS = "use retry.maxAttempts, which counts the first attempt too";

const ADVICE = new Map([
  [
    "concurrencyPolicy",
    "remove it, since runs of one job never overlap; catchUp: All queues them, and overlap: Replace stops the older",
  ],
  ["jobTemplate", NO_POD_SPEC],
  ["template", NO_POD_SPEC],
  ["command", NO_POD_SPEC],
  ["image", FROM_THE_CHART],
  ["env", `${FROM_THE_CHART}; pass this job's own values in args`],
  ["backoffLimit", ATTEMPTS],
  ["retries", ATTEMPTS],
  ["restartPolicy", ATTEMPTS],
  ["ttlSecondsAfterFinished", "finished Jobs are removed for you; historyLimit sets how many runs are kept"],
]);

export function adviseOnField(parent: string[], field: string, known: string[]): { advice: string; meant?: string } {
  if (field.includes("\u00a0")) return { advice: "it has a no-break space, so type a plain space instead" };
  const inSpec = parent.join(".") === "spec";
  const advice = inSpec ? ADVICE.get(field) : undefined;
  if (advice) return { advice };
  const equivalent = inSpec ? EQUIVALENTS.get(field) : undefined;
  if (equivalent) return { advice: `use ${equivalent}`, meant: equivalent };
  const meant = nearMiss(field, known);
  if (meant) return { advice: `did you mean ${meant}?`, meant };
  if (!inSpec && Object.hasOwn(specSchema.properties ?? {}, field)) return { advice: "it belongs directly under spec" };
  return { advice: `use ${parent[0] === "metadata" ? "name, namespace, labels, annotations" : known.join(", ")}` };
}
