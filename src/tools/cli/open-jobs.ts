import { Api } from "../../adapters/kube/client/api.js";
import { connect, describePlace, type ClusterOptions } from "../../adapters/kube/client/connection.js";
import { clusterJobs } from "../../sdk/client/cluster-jobs.js";
import type { Jobs } from "../../sdk/client/jobs.js";
import { note, type OutputOptions } from "./terminal.js";

export type JobCommandOptions = ClusterOptions & OutputOptions;

export async function openJobs(options: ClusterOptions): Promise<Jobs> {
  return clusterJobs(new Api(await connect(options)));
}

/** For a command that changes something. It says where first, so that a wrong cluster shows whatever happens next. */
export async function openJobsToChange(options: ClusterOptions): Promise<Jobs> {
  const jobs = await openJobs(options);
  note(`In ${describePlace(jobs)}:`);
  return jobs;
}
