import { SUSPENSION_ANNOTATION } from "./names.js";
import { cronJobNameOf, type Manifest, type ScheduledJob } from "./scheduled-job.js";

export const MAX_REASON_LENGTH = 500;

/** Who suspended a job, when and why. */
export type Suspension = Partial<Record<"reason" | "at" | "by" | "onBehalfOf", string>>;

/**
 * Whether a switch stops the job's work: its own `suspend`, or that of its CronJob. The job's own does not stop a CronJob
 * that has taken the work back.
 */
export function isSuspended({ spec, status: { cronJob } }: Pick<ScheduledJob, "spec" | "status">): boolean {
  return cronJob?.suspended === true || (spec.suspend === true && !cronJob?.runsItself);
}

export function encodeSuspension({ reason, at, by, onBehalfOf }: Suspension): string {
  // The admission policy cannot parse JSON, and looks for the user at the very end.
  return JSON.stringify({ reason, at, onBehalfOf, by });
}

/** Anybody may have written the annotation, so its form is not trusted. Plain text counts as the reason. */
export function suspensionOf({ metadata, spec }: Manifest): Suspension | undefined {
  const annotation = spec.suspend ? metadata.annotations?.[SUSPENSION_ANNOTATION] : undefined;
  if (!annotation) return undefined;
  try {
    const { reason, at, by, onBehalfOf } = JSON.parse(annotation) as Record<string, unknown>;
    const text = (value: unknown): string | undefined =>
      typeof value === "string" ? value.slice(0, MAX_REASON_LENGTH) : undefined;
    return { reason: text(reason), at: text(at), by: text(by), onBehalfOf: text(by) && text(onBehalfOf) };
  } catch {
    return { reason: annotation.slice(0, MAX_REASON_LENGTH) };
  }
}

/** What to tell someone who resumes the job, if its CronJob is suspended too. */
export function describeCronJobSuspension(job: ScheduledJob): string | undefined {
  if (!job.status.cronJob?.suspended) return undefined;
  return `its CronJob ${cronJobNameOf(job)} is still suspended, so no occurrence starts until suspend is cleared there`;
}
