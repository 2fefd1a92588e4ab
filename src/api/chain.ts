// Which job is above which: the one that it follows by `spec.after`, and those that it waits for by `spec.needs`.
import { schedulerOf, type Manifest } from "./scheduled-job.js";

/** Looks up a job of the same namespace by name. */
export type Find<Job> = (name: string) => Job | undefined;

/** How many outcomes a job keeps for a follower that has not taken them. With that many, it starts nothing. */
export const MAX_UNTAKEN = 100;
const NAMES_SHOWN = 10;

/** The names of the jobs directly above this one. */
export function namesAbove({ spec: { after, needs = [] } }: Manifest): string[] {
  return after === undefined ? needs : [after, ...needs];
}

/** The job itself, and then each that `after` leads to, as far as those exist. */
export function upTheChain<Job extends Manifest>(job: Job, find: Find<Job>): Job[] {
  const jobs = new Map([[job.metadata.name, job]]);
  for (const { spec } of jobs.values()) {
    const upstream = spec.after === undefined || jobs.has(spec.after) ? undefined : find(spec.after);
    if (upstream) jobs.set(upstream.metadata.name, upstream);
  }
  return [...jobs.values()];
}

/** The job whose schedule the chain keeps, which may be the job itself. Undefined if the chain is broken. */
export function firstOfChain<Job extends Manifest>(job: Job, find: Find<Job>): Job | undefined {
  const chain = upTheChain(job, find);
  const top = chain.at(-1)!;
  return top.spec.after === undefined && chain.every((each) => schedulerOf(each) === schedulerOf(job))
    ? top
    : undefined;
}

/** What is wrong with the job's own `after`. */
export function validateAfter<Job extends Manifest>(job: Job, find: Find<Job>): string | undefined {
  const { after } = job.spec;
  if (after === undefined) return undefined;
  const chain = upTheChain(job, find);
  if (chain.at(-1)!.spec.after !== job.metadata.name) return validateName(job, "after", after, find);
  const names = chain.map(({ metadata }) => metadata.name);
  return `after: ${describeCycle(names, "after")} is a cycle. Give one of these jobs a schedule.`;
}

/** What is wrong with the job's own `needs`. */
export function validateNeeds<Job extends Manifest>(job: Job, find: Find<Job>): string | undefined {
  const { needs = [], catchUp } = job.spec;
  if (needs.length === 0) return undefined;
  if (catchUp !== "All") return "needs: this job must have catchUp: All, or a day that has to wait could be lost.";
  for (const name of needs) {
    const validationError = validateName(job, "needs", name, find);
    if (validationError) return validationError;
    if (find(name)!.spec.catchUp !== "All")
      return `needs: ${name} must have catchUp: All, or it keeps no account of the days that it has not done.`;
  }
  const cycle = cycleThroughNeeds(job, find);
  return cycle && `needs: ${describeCycle(cycle, "waits for")}, which is a cycle. Take out one of these links.`;
}

function validateName<Job extends Manifest>(
  job: Job,
  field: string,
  name: string,
  find: Find<Job>,
): string | undefined {
  const named = find(name);
  if (!named) return `${field}: there is no job ${name} in this namespace.`;
  return schedulerOf(named) === schedulerOf(job)
    ? undefined
    : `${field}: ${name} belongs to the scheduler "${schedulerOf(named)}", and this job to "${schedulerOf(job)}". Give both the same.`;
}

/** The names on the shortest way from the job, through one that it needs, back to itself. */
function cycleThroughNeeds<Job extends Manifest>(job: Job, find: Find<Job>): string[] | undefined {
  const own = job.metadata.name;
  /** Each job that has been reached, with the one directly below it. */
  const reachedFrom = new Map(job.spec.needs!.map((name) => [name, own]));
  for (const name of reachedFrom.keys()) {
    if (name === own) break;
    const reached = find(name);
    for (const above of reached ? namesAbove(reached) : []) if (!reachedFrom.has(above)) reachedFrom.set(above, name);
  }
  if (!reachedFrom.has(own)) return undefined;
  const between: string[] = [];
  for (let name = reachedFrom.get(own)!; name !== own; name = reachedFrom.get(name)!) between.unshift(name);
  return [own, ...between];
}

function describeCycle(names: string[], link: string): string {
  const shown = names.slice(0, NAMES_SHOWN).concat(names.length > NAMES_SHOWN ? "..." : [], names[0]!);
  return shown.join(` ${link} `);
}
