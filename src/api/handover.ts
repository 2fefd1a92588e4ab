// Whether a ScheduledJob may run a CronJob. That takes two things of the CronJob: an annotation that consents, and a
// setting under which Kubernetes' own controller starts nothing. There are two forms:
//
//   by deadline     scheduledjobs.dev/adopted-by, and startingDeadlineSeconds: 0. `suspend` still stops the work.
//   by suspension   scheduledjobs.dev/job, and suspend: true. The CronJob's owner then has no way to stop the work.
import { ADOPTED_BY_ANNOTATION, JOB_ANNOTATION } from "./names.js";

export const CONSENT_ANNOTATIONS = { deadline: ADOPTED_BY_ANNOTATION, suspension: JOB_ANNOTATION } as const;
export type HandoverForm = keyof typeof CONSENT_ANNOTATIONS;

/** The parts of a CronJob that decide whether a ScheduledJob may run it. */
export interface Handover {
  /** Which of the two annotations it has. */
  form: HandoverForm | "both" | undefined;
  /** The name of the job to which that annotation consents. */
  jobName: string | undefined;
  isSuspended: boolean;
  hasZeroDeadline: boolean;
  /** The fields that do not fit an attempt, which is one Pod that starts when the scheduler says so. */
  unsupported: string[];
}

export function isHandedOver({ form, isSuspended, hasZeroDeadline }: Handover): boolean {
  return (form === "deadline" && hasZeroDeadline) || (form === "suspension" && isSuspended);
}

/** Whether Kubernetes' own controller starts the CronJob's occurrences. */
export function runsItself({ isSuspended, hasZeroDeadline }: Handover): boolean {
  return !isSuspended && !hasZeroDeadline;
}

/**
 * Why the job may not run this CronJob. Someone who may edit the CronJob has to consent, because its Pod has an image
 * and an identity that the author of a ScheduledJob could not otherwise choose.
 */
export function validateHandover(handover: Handover | undefined, name: string, jobName: string): string | undefined {
  if (!handover) return `There is no CronJob ${name} in this namespace.`;
  const { form, unsupported } = handover;
  if (form === "both") return describeBothForms(name);
  if (form && handover.jobName !== jobName) return `The CronJob ${name} is annotated for the job ${handover.jobName}.`;
  if (!isHandedOver(handover)) {
    const who = runsItself(handover) ? `The CronJob ${name} runs this work itself` : `Nothing runs the CronJob ${name}`;
    return `${who}, since it ${whatIsLacking(handover)}. To hand it over: scheduledjobs adopt ${name}`;
  }
  return (
    unsupported[0] &&
    `The CronJob ${name} has ${unsupported.join(" and ")} in its jobTemplate, but an attempt is one Pod.`
  );
}

/** With both annotations, `suspend: true` could mean "stop" or "run". */
export function describeBothForms(name: string): string {
  return `The CronJob ${name} has both ${ADOPTED_BY_ANNOTATION} and ${JOB_ANNOTATION}. Remove the second, or the first if it is to be handed over by suspending it.`;
}

function whatIsLacking({ form }: Handover): string {
  if (!form) return `is not annotated ${ADOPTED_BY_ANNOTATION}`;
  return form === "deadline" ? "does not have startingDeadlineSeconds: 0" : "is not suspended";
}
