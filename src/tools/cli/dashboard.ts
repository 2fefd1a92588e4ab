import { once } from "node:events";
import { Api } from "../../adapters/kube/client/api.js";
import { connect, describePlace } from "../../adapters/kube/client/connection.js";
import { clusterJobs } from "../../sdk/client/cluster-jobs.js";
import { clusterLogs } from "../../sdk/client/cluster-logs.js";
import { serveDashboard } from "../dashboard/server.js";
import type { JobCommandOptions } from "./open-jobs.js";
import { note, printJson } from "./terminal.js";

export type DashboardOptions = JobCommandOptions & { port: number; anyPort: boolean };

export async function dashboard(options: DashboardOptions): Promise<void> {
  const connection = await connect(options);
  const api = new Api(connection);
  const jobs = clusterJobs(api);
  // A cluster that cannot be read is an error now, not an empty page.
  await jobs.list();
  const place = { name: jobs.namespace, detail: connection.context ?? new URL(connection.server).host };
  const served = await serveDashboard({ jobs, readLog: clusterLogs(api), place }, options);
  const stopped = Promise.race(["SIGINT", "SIGTERM", "SIGHUP"].map((signal) => once(process, signal)));
  if (options.output) printJson({ url: served.url });
  else {
    console.log(`Dashboard for ${describePlace(jobs)}: ${served.url}`);
    note("Whoever has this link on this machine can act with your credentials. Ctrl-C stops it.");
  }
  await stopped;
  await served.close();
}
