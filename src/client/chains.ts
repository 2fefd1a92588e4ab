// Finds the other jobs of a job's chain, for the requests that reach beyond the job itself.
import { firstOfChain, namesAbove, type Find } from "../api/chain.js";
import type { ScheduledJob } from "../api/scheduled-job.js";
import { ignoring } from "../kube/client/api-error.js";
import type { Jobs } from "./jobs.js";

/** Gives the jobs that follow a job directly. */
export type FindFollowers = (job: ScheduledJob) => Promise<ScheduledJob[]>;

/** The namespace is listed at most once, and only for a job that has had a follower. */
export function followerFinder(jobs: Jobs): FindFollowers {
  let listed: Promise<ScheduledJob[]> | undefined;
  return async ({ metadata, status }) => {
    if (!status.feed) return [];
    // The empty selector overrides the one by which a command chose its jobs.
    listed ??= jobs.list(undefined, "");
    return (await listed).filter(({ spec }) => spec.after === metadata.name);
  };
}

/**
 * Visits every job below this one, each after the job that it follows. `visit` returns the follower's latest
 * version, which its own followers then get as `upstream`. The result has those versions.
 */
export async function downTheChain(
  top: ScheduledJob,
  findFollowers: FindFollowers,
  visit: (follower: ScheduledJob, upstream: ScheduledJob) => Promise<ScheduledJob>,
): Promise<ScheduledJob[]> {
  const visited = [top];
  for (const upstream of visited) {
    // A chain that an edit has made a cycle leads back to its top.
    const followers = (await findFollowers(upstream)).filter(({ metadata }) => metadata.name !== top.metadata.name);
    for (const follower of followers) visited.push(await visit(follower, upstream));
  }
  return visited.slice(1);
}

/** Looks up the jobs above this one. The namespace is listed only for a job that names any. */
export async function finderAbove(jobs: Jobs, job: ScheduledJob): Promise<Find<ScheduledJob>> {
  const all = namesAbove(job).length > 0 ? await jobs.list(undefined, "") : [];
  const byName = new Map(all.map((each) => [each.metadata.name, each]));
  return (name) => byName.get(name);
}

/** The job whose schedule this one keeps. It is read job by job, so it takes no right to list. */
export async function readFirstOfChain(jobs: Jobs, job: ScheduledJob): Promise<ScheduledJob | undefined> {
  const read = new Map<string, ScheduledJob | undefined>();
  for (let name = job.spec.after; name !== undefined && !read.has(name); name = read.get(name)?.spec.after) {
    // A user may have the right to read the follower alone. The first job is then unknown, which is no error.
    read.set(name, await jobs.read(name).catch(ignoring(403)));
  }
  return firstOfChain(job, (name) => read.get(name));
}
