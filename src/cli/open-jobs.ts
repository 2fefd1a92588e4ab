import { Api } from "../kube/client/api.js";
import { connect, describePlace, type ClusterOptions } from "../kube/client/connection.js";
import { systemClock } from "../lib/system-clock.js";
import { clusterJobs } from "../client/cluster-jobs.js";
import { clusterLogs } from "../client/cluster-logs.js";
import { devJobs, devLogs, devOrigin } from "../client/dev-jobs.js";
import { openArchive, openDevArchive, type Archive } from "../client/history.js";
import { JobsClient } from "../client/jobs-client.js";
import type { Jobs } from "../client/jobs.js";
import type { ReadLog } from "../client/run-log.js";
import { devUrlFor } from "./dev-or-cluster.js";
import { note, type OutputOptions } from "./terminal.js";

export type JobCommandOptions = ClusterOptions & OutputOptions & { allNamespaces?: boolean; selector?: string };

/** The jobs of a cluster or of `dev`, and the ways to their logs and their archived runs. */
interface OpenedJobs {
  jobs: Jobs;
  readLog: ReadLog;
  openArchive: () => Promise<Archive | undefined>;
}

/** Under `dev` even a command that only looks says where, because a variable is easily forgotten. */
export async function openJobs(options: JobCommandOptions): Promise<OpenedJobs> {
  const devUrl = devUrlFor(options);
  if (devUrl) {
    note(`In scheduledjobs dev at ${devOrigin(devUrl)}:`);
    return { jobs: devJobs(devUrl, options.selector), readLog: devLogs(devUrl), openArchive: openDevArchive };
  }
  const api = new Api(await connect(options));
  const jobs = clusterJobs(options.allNamespaces ? api.inNamespace("") : api, options.selector);
  return { jobs, readLog: clusterLogs(api), openArchive };
}

/** For a command that changes something. It says where first, so that a wrong cluster shows whatever happens next. */
export async function openClient(options: JobCommandOptions): Promise<JobsClient> {
  const opened = await openJobs(options);
  if (!devUrlFor(options)) note(`In ${describePlace(opened.jobs)}:`);
  return new JobsClient(opened.jobs, systemClock(), { archive: await opened.openArchive() });
}
