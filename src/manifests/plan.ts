import { DEFINED_IN_CODE_LABEL } from "../api/names.js";
import { schedulerOf, workOf, type Manifest, type ScheduledJob } from "../api/scheduled-job.js";

export interface Deployment {
  /** The schedule, as the `handler` of its jobs. */
  reference: string;
  manifests: Manifest[];
  /** Only these schedulers' jobs may be pruned: another app's schedule may well have the same path. */
  schedulers: string[];
  /** Whether the app no longer has the schedule that a handler names. */
  isGone(reference: string): boolean;
}

export interface Plan {
  /** Why a name cannot be had. With any, nothing may be changed. */
  conflicts: string[];
  /** What this schedule made and no longer defines. */
  removed: ScheduledJob[];
  /** Made by a schedule that is gone, with nothing to show that it became this one. */
  orphans: ScheduledJob[];
}

/** Decides which of a namespace's jobs belong to a schedule. */
export function planApply(deployment: Deployment, existing: ScheduledJob[]): Plan {
  const { reference, manifests, schedulers } = deployment;
  const wanted = new Map(manifests.map((manifest) => [manifest.metadata.name, manifest]));
  const isFromCode = (job: ScheduledJob): boolean => job.metadata.labels?.[DEFINED_IN_CODE_LABEL] === "true";
  const isAbandoned = (job: ScheduledJob): boolean => isFromCode(job) && deployment.isGone(workOf(job));

  // A schedule that is gone, and shares a job with this one, is this one under its former path.
  const ownHandlers = new Set([reference]);
  const conflicts: string[] = [];
  for (const job of existing) {
    const { name } = job.metadata;
    const manifest = wanted.get(name);
    if (!manifest) continue;
    if (schedulerOf(job) !== schedulerOf(manifest)) {
      const fix = `rename yours, or to move it here set its spec.scheduler to ${schedulerOf(manifest)}`;
      conflicts.push(`${name} already exists for the scheduler ${schedulerOf(job)}: ${fix}`);
    } else if (job.spec.handler === reference || isAbandoned(job)) {
      ownHandlers.add(workOf(job));
    } else {
      const origin = isFromCode(job) ? "from the schedule" : "written by hand with the handler";
      const fix = `rename yours, delete that one, or to keep its history set its spec.handler to ${reference}`;
      conflicts.push(`${name} already exists, ${origin} ${workOf(job)}: ${fix}`);
    }
  }

  const others = existing.filter(
    (job) => !wanted.has(job.metadata.name) && isFromCode(job) && schedulers.includes(schedulerOf(job)),
  );
  return {
    conflicts,
    removed: others.filter((job) => ownHandlers.has(workOf(job))),
    orphans: others.filter((job) => !ownHandlers.has(workOf(job)) && isAbandoned(job)),
  };
}
