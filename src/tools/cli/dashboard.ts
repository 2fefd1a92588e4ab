import { once } from "node:events";
import { describePlace } from "../../adapters/kube/client/connection.js";
import { clusterLogs } from "../../sdk/client/cluster-logs.js";
import { openArchive } from "../../sdk/client/history.js";
import { serveDashboard } from "../dashboard/server.js";
import type { ReadLog } from "../../sdk/client/run-log.js";
import { openJobs, type JobCommandOptions } from "./open-jobs.js";
import { note, printJson } from "./terminal.js";

export type DashboardOptions = JobCommandOptions & { port: number; anyPort: boolean };

export async function dashboard(options: DashboardOptions): Promise<void> {
  const { jobs, api } = await openJobs(options);
  // A cluster that cannot be read is an error now, not an empty page.
  await jobs.list();
  const place = {
    name: jobs.namespace || "All namespaces",
    detail: [api.context, options.selector].filter(Boolean).join(" · "),
  };
  const readLog: ReadLog = (job, run) => clusterLogs(api.inNamespace(job.metadata.namespace))(job, run);
  const served = await serveDashboard({ jobs, readLog, place, archive: await openArchive() }, options);
  const stopped = Promise.race(["SIGINT", "SIGTERM", "SIGHUP"].map((signal) => once(process, signal)));
  if (options.output) printJson({ url: served.url });
  else {
    console.log(`Dashboard for ${describePlace(jobs)}: ${served.url}`);
    note("Whoever has this link on this machine can act with your credentials. Ctrl-C stops it.");
  }
  await stopped;
  await served.close();
}
