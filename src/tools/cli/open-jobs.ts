import { Api } from "../../adapters/kube/client/api.js";
import { connect, describePlace, type ClusterOptions } from "../../adapters/kube/client/connection.js";
import { systemClock } from "../../lib/system-clock.js";
import { clusterJobs } from "../../sdk/client/cluster-jobs.js";
import { openArchive } from "../../sdk/client/history.js";
import { JobsClient } from "../../sdk/client/jobs-client.js";
import type { Jobs } from "../../sdk/client/jobs.js";
import { note, type OutputOptions } from "./terminal.js";

export type JobCommandOptions = ClusterOptions & OutputOptions & { allNamespaces?: boolean; selector?: string };

export async function openJobs(options: JobCommandOptions): Promise<{ jobs: Jobs; api: Api }> {
  const api = new Api(await connect(options));
  return { api, jobs: clusterJobs(options.allNamespaces ? api.inNamespace("") : api, options.selector) };
}

/** For a command that changes something. It says where first, so that a wrong cluster shows whatever happens next. */
export async function openClient(options: JobCommandOptions): Promise<JobsClient> {
  const { jobs } = await openJobs(options);
  note(`In ${describePlace(jobs)}:`);
  return new JobsClient(jobs, systemClock(), { archive: await openArchive() });
}
