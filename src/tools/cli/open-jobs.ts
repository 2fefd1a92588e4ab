import { Api } from "../../adapters/kube/client/api.js";
import { connect, type ClusterOptions } from "../../adapters/kube/client/connection.js";
import { clusterJobs } from "../../sdk/client/cluster-jobs.js";
import type { Jobs } from "../../sdk/client/jobs.js";
import type { OutputOptions } from "./terminal.js";

export type JobCommandOptions = ClusterOptions & OutputOptions;

export async function openJobs(options: ClusterOptions): Promise<Jobs> {
  return clusterJobs(new Api(await connect(options)));
}
