// Reads a handover from a CronJob. It stands apart because the package's own types refer to `Handover`, and must not
// refer to Kubernetes' client library.
import { jobLabelsOf, type CronJob } from "./cron-job.js";
import type { Handover } from "./handover.js";
import { ADOPTED_BY_ANNOTATION, JOB_ANNOTATION, OWN_NAME } from "./names.js";

export function handoverOf(cronJob: CronJob): Handover {
  const { metadata, spec } = cronJob;
  const { [ADOPTED_BY_ANNOTATION]: byDeadline, [JOB_ANNOTATION]: bySuspension } = metadata.annotations ?? {};
  const consent = byDeadline || bySuspension || undefined;
  let form: Handover["form"];
  if (byDeadline && bySuspension) form = "both";
  else if (consent) form = byDeadline ? "deadline" : "suspension";
  return {
    form,
    jobName: consent === OWN_NAME ? metadata.name : consent,
    isSuspended: spec.suspend ?? false,
    hasZeroDeadline: spec.startingDeadlineSeconds === 0,
    unsupported: unsupportedIn(cronJob),
  };
}

function unsupportedIn({ spec: { jobTemplate } }: CronJob): string[] {
  const { parallelism = 1, completions = 1, completionMode, managedBy, manualSelector, suspend } = jobTemplate.spec;
  const queue = jobLabelsOf(jobTemplate)["kueue.x-k8s.io/queue-name"];
  return [
    parallelism !== 1 && `parallelism: ${parallelism}`,
    completions !== 1 && `completions: ${completions}`,
    completionMode === "Indexed" && "completionMode: Indexed",
    managedBy && managedBy !== "kubernetes.io/job-controller" && `managedBy: ${managedBy}`,
    manualSelector && "manualSelector: true",
    suspend && "suspend: true",
    queue && `the Kueue queue ${queue}`,
  ].filter((each) => typeof each === "string");
}
