// Which scheduler is to have a namespace's CronJobs, and whether it can run them.
import { setTimeout as sleep } from "node:timers/promises";
import { hasCode, ignoring } from "../../kube/client/api-error.js";
import type { Api } from "../../kube/client/api.js";
import { listAll } from "../../kube/client/watch.js";
import { LEASE_LABEL, namespacesOf, readStoredLease, toLease } from "../../kube/lease-store.js";
import type { StoredLease } from "../../kube/objects.js";
import { systemClock } from "../../lib/system-clock.js";
import { clusterScheduler, DEFAULT_SCHEDULER, DNS_LABEL, homeOf, leaseName, PLURAL } from "../../api/names.js";
import { findCondition, isInitialised, schedulerOf, type ScheduledJob } from "../../api/scheduled-job.js";
import { clusterJobs } from "../../client/cluster-jobs.js";
import { pacer } from "../../client/polling.js";
import { ANSWER_MS } from "../../client/submit.js";
import { POLL_MS } from "./move.js";

/** The name that the scheduler of many namespaces has, if it is installed where the docs say. */
const USUAL_CLUSTER_SCHEDULER = clusterScheduler("scheduledjobs");
/** Longer than a failover, and than the leader's clock may be off. */
const LIVE_FOR_MS = 90_000;

export class NoAnswer extends Error {}

/** The namespace's own where one is live, else the cluster's. Undefined where none can be seen. */
export async function chooseScheduler(api: Api): Promise<string | undefined> {
  return (await ownScheduler(api)) ?? (await schedulerOfCluster(api));
}

async function ownScheduler(api: Api): Promise<string | undefined> {
  const leases = (await listAll<StoredLease>(api, { resource: "leases" }).catch(ignoring(403)))?.items ?? [
    await leaseOf(api, DEFAULT_SCHEDULER),
  ];
  const names = liveSchedulers(api, leases).filter((name) => DNS_LABEL.test(name));
  return names.includes(DEFAULT_SCHEDULER) ? DEFAULT_SCHEDULER : onlyOne(names);
}

async function schedulerOfCluster(api: Api): Promise<string | undefined> {
  const selection = { resource: "leases", labelSelector: LEASE_LABEL } as const;
  const listed = await listAll<StoredLease>(api.inNamespace(""), selection).catch(ignoring(403));
  const serving = listed?.items.filter((lease) => serves(lease, api.namespace)) ?? [];
  // A CronJob's owner may not list Leases, but may see which scheduler the namespace's other jobs have.
  const names = listed
    ? liveSchedulers(api, serving)
    : (await clusterJobs(api).list()).filter(isInitialised).map(schedulerOf);
  const found = onlyOne([...new Set(names.filter(homeOf))]);
  if (found) return found;
  try {
    const usual = await readStoredLease(api, USUAL_CLUSTER_SCHEDULER);
    return usual && isLive(api, usual) && serves(usual, api.namespace) ? USUAL_CLUSTER_SCHEDULER : undefined;
  } catch (error) {
    // It is then only a guess, which `untilSeen` checks before the CronJob is changed.
    if (hasCode(error, 403)) return USUAL_CLUSTER_SCHEDULER;
    throw error;
  }
}

function onlyOne(names: string[]): string | undefined {
  if (names.length < 2) return names[0];
  throw new Error(`the namespace has the schedulers ${names.join(" and ")}: choose one with --scheduler`);
}

function liveSchedulers(api: Api, leases: (StoredLease | undefined)[]): string[] {
  const prefix = leaseName("");
  return leases.flatMap((lease) =>
    lease?.metadata.name.startsWith(prefix) && isLive(api, lease) ? lease.metadata.name.slice(prefix.length) : [],
  );
}

function serves(lease: StoredLease, namespace: string): boolean {
  return namespacesOf(lease)?.some((each) => each === "*" || each === namespace) ?? true;
}

/** Before version 0.4.0 a scheduler did not know a handover by deadline, so nothing at all would run the CronJob. */
export async function assertNewEnough(api: Api, scheduler: string): Promise<void> {
  const lease = await leaseOf(api, scheduler);
  if (lease && isLive(api, lease) && !namespacesOf(lease)) throw tooOld(scheduler);
}

/** Waits until the job's scheduler has shown that it can take over, and gives the job as it is then. */
export async function untilSeen(api: Api, name: string): Promise<ScheduledJob> {
  for (const deadline = Date.now() + ANSWER_MS; ; await sleep(POLL_MS)) {
    const job = await api.send<ScheduledJob>("GET", api.path(PLURAL, name));
    const ready = job.status.observedGeneration === job.metadata.generation && findCondition(job.status, "Ready");
    // For someone who may not read the Lease, this is the first sign of an older scheduler, which lacks that field.
    if (ready && !job.status.effectiveMode) throw tooOld(schedulerOf(job));
    if (ready && (ready.status === "True" || ready.reason === "CronJobNotHandedOver")) return job;
    if (ready) throw new Error(`the scheduler cannot run it, so nothing was changed: ${ready.message}`);
    if (Date.now() > deadline) {
      throw new NoAnswer(
        `the scheduler "${schedulerOf(job)}" did not answer, so nothing was changed. ${howToGetScheduler(api)}`,
      );
    }
  }
}

/**
 * Gives the scheduler time to see the CronJob's handover, since until then the job refuses requests. It never throws:
 * the handover is made, whether or not the scheduler or the API server answers now.
 */
export async function allowTimeToTakeOver(api: Api, name: string): Promise<void> {
  const waiting = { jobs: clusterJobs(api), clock: systemClock() };
  const pause = pacer(waiting);
  for (const deadline = Date.now() + ANSWER_MS; Date.now() < deadline; await pause()) {
    const job = await waiting.jobs.read(name).catch(() => undefined);
    if (!job || findCondition(job.status, "Ready")?.reason !== "CronJobNotHandedOver") return;
  }
}

export function howToGetScheduler({ namespace }: Api): string {
  return `If the cluster's scheduler is installed, name it with --scheduler cluster.ITS_NAMESPACE, and see that its namespaces include ${namespace}. Otherwise install the chart first.`;
}

function tooOld(scheduler: string): Error {
  return new Error(`the scheduler "${scheduler}" is older than 0.4.0, so nothing was changed. Upgrade it first`);
}

function leaseOf(api: Api, scheduler: string): Promise<StoredLease | undefined> {
  return readStoredLease(api, scheduler).catch(ignoring(403));
}

function isLive(api: Api, stored: StoredLease): boolean {
  const { holder, renewedAt } = toLease(stored);
  return holder !== undefined && api.serverTime() - renewedAt < LIVE_FOR_MS;
}
