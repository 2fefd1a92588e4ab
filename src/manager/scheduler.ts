// Puts the controller together with a cluster's ports and the app's code, either as a replica or to run once.
import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { ClusterKubeJobStore } from "../kube/jobs/kube-job-store.js";
import { assertAccess } from "../kube/client/access.js";
import type { ApiError } from "../kube/client/api-error.js";
import { Api } from "../kube/client/api.js";
import { connect } from "../kube/client/connection.js";
import { watchSecondsFor } from "../kube/client/watch.js";
import { validateCrd } from "../kube/crd-check.js";
import { eventListener } from "../kube/events.js";
import { identify } from "../kube/identity.js";
import { clusterJobStore } from "../kube/job-store.js";
import { clusterJournalStore } from "../kube/journal-store.js";
import { clusterLeaseStore } from "../kube/lease-store.js";
import { clusterLiveness } from "../kube/process-liveness.js";
import { clockError, describeClockError } from "../controller/clock-check.js";
import type { ControllerPorts } from "../controller/controller.js";
import { RunOnce, type DueSummary } from "../controller/run-once.js";
import type { LeaseStore, Runner } from "../controller/ports.js";
import { Replica } from "../controller/replica.js";
import { failureLog } from "../lib/failure-log.js";
import { systemClock } from "../lib/system-clock.js";
import { clusterScheduler } from "../api/names.js";
import { SHUTDOWN, type StopCause } from "../rules/facts.js";
import { formatInstant, toTime } from "../schedule/instant.js";
import type { Supervisor } from "../handlers/attempt.js";
import { Metrics } from "./metrics/metrics.js";
import { createLogger } from "./logger.js";
import { ThreadWatchdog } from "./watchdog.js";
import { bootApp, startArchiving, type App } from "./app.js";
import type { NoticeSettings } from "../notices/start.js";
import { readOptions, type SchedulerOptions, type RunDueOptions } from "./options.js";

/** Less than the Lease lasts, so that one lost renewal leaves time for another. */
const LEASE_TIMEOUT_MS = 3000;
const CRD_POLL_MS = 2000;

/** For a scheduler of many namespaces. A job with a handler is not ready there, and so is never started. */
const NO_HANDLERS: Runner = {
  check: () => Promise.resolve("This scheduler runs no handler."),
  start() {
    throw new Error("This scheduler runs no handler.");
  },
};

interface Dependencies {
  log: Logger;
  supervisor?: Supervisor;
  /** If the CRD is too old, wait for it to be upgraded instead of failing. */
  awaitsCrd?: boolean;
  notices?: NoticeSettings;
}

export interface Launched {
  /** Resolves when a handler has hung and the process should end. Without a `supervisor` it never resolves. */
  retired: Promise<StopCause>;
  /** `urgent` gives handlers no grace. */
  stop(request?: StopCause & { urgent?: boolean }): Promise<void>;
}

/** Starts one replica on a cluster: all that `work` and `startScheduler` have in common. */
export async function launch(
  options: SchedulerOptions,
  dependencies: Dependencies,
  watchdog: ThreadWatchdog | undefined,
): Promise<Launched> {
  const { log } = dependencies;
  const { timezone, graceMs } = readOptions(options);
  const port = await watchdog?.listening;
  const metrics = new Metrics();
  const { ports, app, namespace, context, scheduler } = await clusterPorts(options, dependencies, {
    isElected: true,
    failed: metrics.apiFailed,
  });
  const listeners = [metrics.recorded, ...ports.listeners];
  const notices =
    dependencies.notices &&
    (await import("../notices/start.js")).startNotices(
      dependencies.notices,
      { namespace, name: scheduler },
      { ...ports, registry: metrics.registry },
    );
  const replica = new Replica(
    { ...ports, listeners, notifier: notices?.notifier },
    { scheduler, timezone, eligible: (isEligible) => watchdog?.setReady(isEligible) },
  );
  const scrape = metrics.expose(replica, { namespace, scheduler }, ports.clock);
  if (watchdog) watchdog.metrics = scrape;
  await replica.start();
  const stopHeartbeats = notices?.startHeartbeats(() => replica.isLeading);
  watchdog?.setReady(!clockError(ports));
  log.info({ context, namespace, scheduler, port, runner: ports.process.name }, "started");
  return {
    retired: replica.retired,
    async stop(request = SHUTDOWN) {
      const { urgent } = request;
      const deadline = ports.clock.monotonic() + (urgent ? 0 : graceMs);
      watchdog?.setReady(false);
      log.info("draining");
      stopHeartbeats?.();
      await replica.stop(urgent ? 0 : graceMs, request);
      await app.teardown(deadline);
      log.info("stopped");
    },
  };
}

/** Runs what is due once, on a cluster: all that `run-due` and `runDue` have in common. */
export async function runOnceOnCluster(
  options: RunDueOptions,
  dependencies: Dependencies,
  stopRequested: Promise<StopCause & { urgent?: boolean }> = new Promise(() => {}),
): Promise<DueSummary> {
  const { scheduler, timezone, graceMs } = readOptions(options);
  const at = options.at === undefined ? Date.now() : toTime(options.at, timezone);
  if (at > Date.now()) {
    throw new Error(
      `${formatInstant(at)} is in the future, and nothing may run early. To try a future time, use scheduledjobs/testing.`,
    );
  }
  const { ports, app, namespace, context } = await clusterPorts(options, dependencies, { isElected: false });
  ports.log.info({ context, namespace, scheduler }, "evaluating");
  const runOnce = new RunOnce(ports, { scheduler, timezone, at });
  try {
    const errorMs = clockError(ports);
    if (errorMs) throw new Error(describeClockError(errorMs));
    const result = await Promise.race([runOnce.run(), stopRequested]);
    if ("due" in result) return result;
    await runOnce.stop(result.urgent ? 0 : graceMs, result);
    throw new Error("Stopped before the evaluation had finished.");
  } finally {
    await app.teardown(ports.clock.monotonic() + graceMs);
  }
}

export interface Scheduler {
  /** The port of /healthz, /readyz and /metrics, if one was asked for. */
  readonly port: number | undefined;
  /** Hands over the Lease and gives handlers the grace to finish. Afterwards nothing of it keeps the process alive. */
  stop(): Promise<void>;
}

/**
 * The process belongs to the app, so neither this function nor `runDue` installs a global handler or ends the process.
 */
export async function startScheduler(options: SchedulerOptions): Promise<Scheduler> {
  const watchdog = options.port === undefined ? undefined : new ThreadWatchdog({ port: options.port });
  const launched = await launch(options, { log: options.logger ?? createLogger() }, watchdog).catch(
    async (error: unknown) => {
      await watchdog?.stop();
      throw error;
    },
  );
  let stopped: Promise<void> | undefined;
  return {
    port: await watchdog?.listening,
    stop: () => (stopped ??= launched.stop().then(() => watchdog?.stop())),
  };
}

export function runDue(options: RunDueOptions): Promise<DueSummary> {
  return runOnceOnCluster(options, { log: options.logger ?? createLogger() });
}

interface OnCluster {
  ports: ControllerPorts & { leases: LeaseStore };
  /** Its `teardown` also closes the connections to the cluster and to the archive. */
  app: App;
  namespace: string;
  scheduler: string;
  context?: string;
}

/** An app may call `runDue` in a loop, so a start that fails leaves no connection open either. */
async function clusterPorts(
  options: SchedulerOptions,
  dependencies: Dependencies,
  { isElected, failed }: { isElected: boolean; failed?: (error: ApiError) => void },
): Promise<OnCluster> {
  const watchSeconds = watchSecondsFor(readOptions(options).scopes?.length ?? 1);
  const api = new Api(await connect(options), { failed, watchSeconds });
  try {
    return await bootOnCluster(api, options, dependencies, isElected);
  } catch (error) {
    api.close();
    throw error;
  }
}

/** Checks the cluster, then boots the app, so that a missing permission is not buried under the app's own output. */
async function bootOnCluster(
  api: Api,
  options: SchedulerOptions,
  { log, supervisor, awaitsCrd }: Dependencies,
  isElected: boolean,
): Promise<OnCluster> {
  const { scopes, ...named } = readOptions(options);
  const scheduler = scopes ? clusterScheduler(api.namespace) : named.scheduler;
  await assertAccess(api, { scheduler, scopes, isElected });
  const clock = systemClock();
  const logFailure = failureLog(log, clock);
  for (let crdProblem = await validateCrd(api); crdProblem; crdProblem = await validateCrd(api)) {
    if (!awaitsCrd) throw new Error(crdProblem);
    logFailure("not starting until the CRD is upgraded", crdProblem);
    await sleep(CRD_POLL_MS);
  }
  const { process, serviceAccount } = await identify(api);
  const app = await bootApp(options, { clock, log, supervisor });
  const archiving = await startArchiving({ namespace: api.namespace, scheduler }, log);
  // The Lease has connections of its own, so that a burst of status writes cannot delay its renewal.
  const leaseApi = api.separate(LEASE_TIMEOUT_MS);
  const ports = {
    store: clusterJobStore(api, logFailure, scopes),
    kubeJobs: new ClusterKubeJobStore(api, scheduler, logFailure, serviceAccount, scopes),
    leases: clusterLeaseStore(leaseApi, scheduler, logFailure, scopes),
    journal: scopes ? undefined : clusterJournalStore(leaseApi, scheduler),
    serverTime: options.ignoreClockSkew ? undefined : () => api.serverTime(),
    livenessOf: clusterLiveness(api, process),
    listeners: [eventListener(api, clock, logFailure)],
    durableListeners: [...app.listeners, ...archiving.listeners],
    runner: scopes ? NO_HANDLERS : app.runner,
    clock,
    log,
    process,
  };
  const teardown: App["teardown"] = async (deadline) => {
    await Promise.all([app.teardown(deadline), archiving.close()]);
    api.close();
    leaseApi.close();
  };
  return { ports, app: { ...app, teardown }, namespace: api.namespace, scheduler, context: api.context };
}
