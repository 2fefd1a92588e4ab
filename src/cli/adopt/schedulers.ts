// Which scheduler is to have a namespace's CronJobs.
import { ignoring } from "../../kube/client/api-error.js";
import type { Api } from "../../kube/client/api.js";
import { listAll } from "../../kube/client/watch.js";
import { readLease, toLease } from "../../kube/lease-store.js";
import type { StoredLease } from "../../kube/objects.js";
import type { Lease } from "../../controller/ports.js";
import { clusterScheduler, DEFAULT_SCHEDULER, DNS_LABEL, leaseName } from "../../api/names.js";

/** Where the docs install the scheduler that serves many namespaces. */
const USUAL_HOME = "scheduledjobs";
/** Longer than a failover, and than the leader's clock may be off. */
const LIVE_FOR_MS = 90_000;

/** The namespace's own where one is live, else the cluster's. Undefined where none can be seen. */
export async function liveScheduler(api: Api): Promise<string | undefined> {
  const listed = await listAll<StoredLease>(api, { resource: "leases" }).catch(ignoring(403));
  const prefix = leaseName("");
  const own = (listed?.items ?? [])
    .filter((stored) => stored.metadata.name.startsWith(prefix) && isLive(api, toLease(stored)))
    .map(({ metadata }) => metadata.name.slice(prefix.length))
    .filter((name) => DNS_LABEL.test(name));
  if (own.length > 1 && !own.includes(DEFAULT_SCHEDULER))
    throw new Error(`the namespace has the schedulers ${own.join(" and ")}: choose one with --scheduler`);
  if (own[0]) return own.includes(DEFAULT_SCHEDULER) ? DEFAULT_SCHEDULER : own[0];
  for (const name of [...(listed ? [] : [DEFAULT_SCHEDULER]), clusterScheduler(USUAL_HOME)])
    if (isLive(api, await leaseOf(api, name))) return name;
  return undefined;
}

/** Only since 0.3.0, which brought `job.follow`, does a leader say in its Lease which process it is. */
export async function assertCanFollow(api: Api, scheduler: string): Promise<void> {
  const lease = await leaseOf(api, scheduler);
  if (lease?.holder && isLive(api, lease) && !lease.process)
    throw new Error(
      `the scheduler "${scheduler}" is too old to follow a CronJob, so nothing was changed. Upgrade it first`,
    );
}

function leaseOf(api: Api, scheduler: string): Promise<Lease | undefined> {
  return readLease(api, scheduler).catch(ignoring(403));
}

function isLive(api: Api, lease: Lease | undefined): boolean {
  return lease?.holder !== undefined && api.serverTime() - lease.renewedAt < LIVE_FOR_MS;
}
