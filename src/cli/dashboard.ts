import { once } from "node:events";
import { validateHeaderName } from "node:http";
import { Api } from "../kube/client/api.js";
import { connect, describePlace } from "../kube/client/connection.js";
import { failureLog } from "../lib/failure-log.js";
import { systemClock } from "../lib/system-clock.js";
import { createLogger } from "../manager/logger.js";
import { scopesOf } from "../manager/options.js";
import { clusterJobs } from "../client/cluster-jobs.js";
import { clusterLogs } from "../client/cluster-logs.js";
import { openArchive } from "../client/history.js";
import { quote } from "../schedule/errors.js";
import { AccessReviews, kubeReview } from "../dashboard/access.js";
import type { Source } from "../dashboard/api.js";
import type { SignIn } from "../dashboard/guard.js";
import { servedJobs } from "../dashboard/served-jobs.js";
import { serveDashboard } from "../dashboard/server.js";
import { assertMeantForCluster } from "./dev-or-cluster.js";
import type { JobCommandOptions } from "./open-jobs.js";
import { note, printJson } from "./terminal.js";

export type DashboardOptions = JobCommandOptions &
  Partial<SignIn> & { port: number; anyPort: boolean; scheduler?: string; namespaces?: string[] };

export async function dashboard(options: DashboardOptions): Promise<void> {
  const signIn = signInOf(options);
  assertMeantForCluster("dashboard", options);
  const api = new Api(await connect(options));
  const { scheduler, selector } = options;
  const namespaces = options.namespaces ? scopesOf(options.namespaces) : [options.allNamespaces ? "" : api.namespace];
  const isList = namespaces.length > 1;
  const log = createLogger(process.stderr);
  const logFailure = failureLog(log, systemClock());
  const jobs = servedJobs(clusterJobs(api.inNamespace(isList ? "" : namespaces[0]!), selector), {
    namespaces,
    scheduler,
    refused: (error) => logFailure("could not watch ScheduledJobs; will try again", error),
  });
  // A cluster that cannot be read is an error now, not an empty page. Of a list, one namespace may have been deleted.
  if (!isList) await jobs.list();

  const source: Source = {
    jobs,
    namespaces: isList ? namespaces : undefined,
    readLog: (job, ...rest) => clusterLogs(api.inNamespace(job.metadata.namespace))(job, ...rest),
    place: {
      name: jobs.namespace || (signIn || isList ? "Your namespaces" : "All namespaces"),
      detail: [api.context, selector].filter(Boolean).join(" · "),
    },
    archive: await openArchive(scheduler),
    isNarrowed: selector !== undefined,
    log,
  };
  const reviews = new AccessReviews(kubeReview(api), systemClock(), {
    isClusterWide: !namespaces[0],
    failed: (error) => logFailure("an access review failed, and so denies", error),
  });
  // A proxy looks for the port that it was given.
  const anyPort = options.anyPort && !signIn;
  const served = await serveDashboard(source, { port: options.port, anyPort, team: signIn && { ...signIn, reviews } });
  const stopped = Promise.race(["SIGINT", "SIGTERM", "SIGHUP"].map((signal) => once(process, signal)));
  if (options.output) printJson({ url: served.url });
  else if (signIn) console.log(`The proxy of ${signIn.url} reaches the dashboard at ${served.url}`);
  else {
    console.log(`Dashboard for ${describePlace(jobs)}: ${served.url}`);
    note("Whoever has this link on this machine can act with your credentials. Ctrl-C stops it.");
  }
  await stopped;
  await served.close();
}

function signInOf({ url, userHeader, groupsHeader, userPrefix, groupsPrefix }: DashboardOptions): SignIn | undefined {
  if ((url ?? userHeader ?? groupsHeader ?? userPrefix ?? groupsPrefix) === undefined) return undefined;
  if (!url || !userHeader) throw new Error("A dashboard for the team needs both --url and --user-header.");
  if (!/^https?:\/\//.test(url) || !URL.canParse(url))
    throw new Error(`--url is ${quote(url)}. Give the address that people open, such as https://jobs.example.com.`);
  for (const header of [userHeader, groupsHeader ?? userHeader]) validateHeaderName(header);
  return { url, userHeader, groupsHeader, userPrefix, groupsPrefix };
}
