import { Api } from "../kube/client/api.js";
import { connect } from "../kube/client/connection.js";
import { systemClock } from "../lib/system-clock.js";
import type { Client, ClientOptions } from "./client.js";
import { clusterJobs } from "./cluster-jobs.js";
import { openArchive, openDevArchive } from "./history.js";
import { DEV_VARIABLE, devJobs } from "./dev-jobs.js";
import { JobsClient } from "./jobs-client.js";

export async function openClient(options: ClientOptions): Promise<Client> {
  const devUrl = process.env[DEV_VARIABLE];
  if (devUrl)
    return new JobsClient(devJobs(devUrl), systemClock(), {
      set: options.set,
      archive: await openDevArchive(),
    });
  return new JobsClient(clusterJobs(new Api(await connect(options))), systemClock(), {
    ...options,
    archive: await openArchive(),
  });
}
