// Kubernetes' own CronJob, as far as it is read here, and what of it a ScheduledJob can run.
import { JOB_ANNOTATION } from "./names.js";

export interface ExitCodeRule {
  containerName?: string;
  operator: "In" | "NotIn";
  values: number[];
}

interface Labelled {
  labels?: Record<string, string>;
  annotations?: Record<string, string>;
}

export interface CronJob<PodSpec = unknown> {
  metadata: Labelled & { name: string; namespace?: string };
  spec: {
    schedule: string;
    timeZone?: string;
    suspend?: boolean;
    concurrencyPolicy?: "Allow" | "Forbid" | "Replace";
    startingDeadlineSeconds?: number;
    jobTemplate: {
      metadata?: Labelled;
      spec: {
        template: { metadata?: Labelled; spec: PodSpec };
        activeDeadlineSeconds?: number;
        backoffLimit?: number;
        podFailurePolicy?: { rules: { action: string; onExitCodes?: ExitCodeRule }[] };
        parallelism?: number;
        completions?: number;
        completionMode?: string;
        managedBy?: string;
        manualSelector?: boolean;
        suspend?: boolean;
      };
    };
  };
  status?: { lastScheduleTime?: string; active?: { name: string }[] };
}

/** The fields that ask for other than one Pod, which runs when it is told to. */
export function unsupportedFields({ spec: { jobTemplate } }: CronJob): string[] {
  const { parallelism = 1, completions = 1, completionMode, managedBy, manualSelector, suspend } = jobTemplate.spec;
  const queue = jobTemplate.metadata?.labels?.["kueue.x-k8s.io/queue-name"];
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

/**
 * Why the job may not run this CronJob. Whoever may edit the CronJob has to agree, since its Pod has an image and an
 * identity that no ScheduledJob could choose.
 */
export function handoverFault(cronJob: CronJob | undefined, name: string, jobName: string): string | undefined {
  if (!cronJob) return `There is no CronJob ${name} in this namespace.`;
  const owner = cronJob.metadata.annotations?.[JOB_ANNOTATION];
  if (owner && owner !== jobName) return `The CronJob ${name} is annotated for the job ${owner}.`;
  const lacks = [!cronJob.spec.suspend && "suspended", !owner && `annotated ${JOB_ANNOTATION}: ${jobName}`].filter(
    Boolean,
  );
  if (lacks.length > 0)
    return `The CronJob ${name} is not ${lacks.join(", nor ")}. To hand it over: scheduledjobs adopt ${name}`;
  const unsupported = unsupportedFields(cronJob);
  return (
    unsupported[0] &&
    `The CronJob ${name} has ${unsupported.join(" and ")} in its jobTemplate, but an attempt is one Pod.`
  );
}
