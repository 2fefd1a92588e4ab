// Which job follows which, by `spec.after`.
import { schedulerOf, type Manifest } from "./scheduled-job.js";

export interface Chain<Job> {
  /** The job that this one follows. */
  upstream?: Job;
  /** The job whose schedule the chain keeps. Undefined where the chain is broken, here or further up. */
  first?: Job;
  /** What is wrong with this job's own `after`. */
  validationError?: string;
}

const NAMES_SHOWN = 10;

/** Follows `after` up to the first job of the chain. `find` looks up a job of the same namespace by name. */
export function chainOf<Job extends Manifest>(job: Job, find: (name: string) => Job | undefined): Chain<Job> {
  const { after } = job.spec;
  if (after === undefined) return { first: job };
  const upstream = find(after);
  if (!upstream) return { validationError: `after: there is no job ${after} in this namespace.` };
  if (schedulerOf(upstream) !== schedulerOf(job)) {
    return {
      validationError: `after: ${after} belongs to the scheduler "${schedulerOf(upstream)}", and this job to "${schedulerOf(job)}". Give both the same.`,
    };
  }
  const names = new Set([job.metadata.name]);
  let above: Job | undefined = upstream;
  while (above?.spec.after !== undefined && !names.has(above.metadata.name)) {
    names.add(above.metadata.name);
    above = find(above.spec.after);
  }
  if (above?.metadata.name !== job.metadata.name)
    return { upstream, first: above?.spec.after === undefined ? above : undefined };
  const shown = [...names].slice(0, NAMES_SHOWN).concat(names.size > NAMES_SHOWN ? "..." : [], job.metadata.name);
  return { validationError: `after: ${shown.join(" after ")} is a cycle. Give one of these jobs a schedule.` };
}
