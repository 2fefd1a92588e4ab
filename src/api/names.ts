export const GROUP = "scheduledjobs.dev";
export const VERSION = "v1alpha1";
export const API_VERSION = `${GROUP}/${VERSION}`;
export const KIND = "ScheduledJob";
export const PLURAL = "scheduledjobs";

export const DEFAULT_SCHEDULER = "default";
export const DEFAULT_TEMPLATE = "default";

/** The form of a scheduler's name, and of a job template's. */
export const DNS_LABEL = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/;
export const MAX_SCHEDULER_LENGTH = 40;

/** Who suspended a job, when and why. */
export const SUSPENSION_ANNOTATION = `${GROUP}/suspension`;
/** The latest request to a job, such as a trigger. */
export const REQUEST_ANNOTATION = `${GROUP}/request`;

/** On a CronJob, names the ScheduledJob that may run it. See handover.ts. */
export const ADOPTED_BY_ANNOTATION = `${GROUP}/adopted-by`;
/**
 * On a Job and its Pod, names the ScheduledJob that made them. On a CronJob that is handed over by suspension, names the
 * ScheduledJob that may run it.
 */
export const JOB_ANNOTATION = `${GROUP}/job`;
/**
 * As the value of either on a CronJob, means the job with the CronJob's own name. It still holds if a tool renames both.
 */
export const OWN_NAME = ".";
/** On a ScheduledJob: a value that `adopt` changes whenever it hands the job its CronJob again by suspension. */
export const ADOPTION_ANNOTATION = `${GROUP}/adoption`;
/** Marks the ScheduledJobs that an app's client made, with the name of its set. */
export const SET_LABEL = `${GROUP}/set`;
/** Marks the ScheduledJobs that a schedule in code made. Their `handler` says which schedule. */
export const DEFINED_IN_CODE_LABEL = `${GROUP}/defined-in-code`;

/** On the chart's PodTemplates: which scheduler they serve, and the name that `spec.job.template` gives. */
export const SCHEDULER_LABEL = `${GROUP}/scheduler`;
export const TEMPLATE_LABEL = `${GROUP}/template`;

/** On a PodTemplate, gives its Pods the scheduler's own ServiceAccount, even if a tool has renamed that account. */
export const SAME_ACCOUNT_ANNOTATION = `${GROUP}/same-service-account`;

/** The container of a PodTemplate that runs the handler, and the variable that tells it which attempt to run. */
export const HANDLER_CONTAINER = "handler";
export const ATTEMPT_VARIABLE = "SCHEDULEDJOBS_ATTEMPT";

/** Holds the URL of the PostgreSQL database that keeps every run. */
export const ARCHIVE_VARIABLE = "SCHEDULEDJOBS_ARCHIVE_URL";

/** No namespace can have this name, so a developer's runs never mix with real ones in a shared database. */
export const DEV_ARCHIVE_NAMESPACE = "(dev)";

/**
 * The name of a scheduler that serves many namespaces from `namespace`. An app's own scheduler cannot have a dot in its
 * name.
 */
export function clusterScheduler(namespace: string): string {
  return `cluster.${namespace}`;
}

/**
 * The namespace that a cluster scheduler runs in. Undefined for an app's own, which runs in the namespace of its jobs.
 */
export function homeOf(scheduler: string): string | undefined {
  return /^cluster\.(.+)/.exec(scheduler)?.[1];
}

export function leaseName(scheduler: string): string {
  return `scheduledjobs-${scheduler}`;
}

export function journalName(scheduler: string): string {
  return `${leaseName(scheduler)}.journal`;
}
