import { setTimeout as sleep } from "node:timers/promises";
import type { Logger } from "pino";
import { KubeBatchStore } from "../../adapters/kube/batch-store.js";
import { assertAccess, type Permission } from "../../adapters/kube/client/access.js";
import type { ApiError } from "../../adapters/kube/client/api-error.js";
import { Api } from "../../adapters/kube/client/api.js";
import { connect } from "../../adapters/kube/client/connection.js";
import { crdFault } from "../../adapters/kube/crd-check.js";
import { eventListener } from "../../adapters/kube/events.js";
import { identify } from "../../adapters/kube/identity.js";
import { kubeJobStore } from "../../adapters/kube/job-store.js";
import { kubeJournalStore } from "../../adapters/kube/journal-store.js";
import { kubeLeaseStore } from "../../adapters/kube/lease-store.js";
import { kubeWitness } from "../../adapters/kube/witness.js";
import type { ControllerPorts } from "../../engine/controller.js";
import type { LeaseStore } from "../../engine/ports.js";
import { failureLog } from "../../lib/failure-log.js";
import { systemClock } from "../../lib/system-clock.js";
import type { Supervisor } from "../handlers/attempt.js";
import { startArchiving } from "./archiving.js";
import { bootApp, type App } from "./app.js";
import type { EngineOptions } from "./options.js";

/** Less than the Lease lasts, so that one lost renewal leaves time for another. */
const LEASE_TIMEOUT_MS = 3000;
const CRD_POLL_MS = 2000;

export interface Surroundings {
  log: Logger;
  supervisor?: Supervisor;
  /** To wait for a CRD that is too old to be upgraded, and not to fail. */
  awaitsCrd?: boolean;
}

/** Checks the cluster, then boots the app, so that a missing permission is not buried under the app's own output. */
export async function clusterPorts(
  options: EngineOptions & { scheduler: string },
  { log, supervisor, awaitsCrd }: Surroundings,
  { needs, failed }: { needs: Permission[]; failed?: (error: ApiError) => void },
): Promise<{ ports: ControllerPorts & { leases: LeaseStore }; app: App; namespace: string; context?: string }> {
  const api = new Api(await connect(options), { failed });
  await assertAccess(api, needs);
  const clock = systemClock();
  const logFailure = failureLog(log, clock);
  for (let fault = await crdFault(api); fault; fault = await crdFault(api)) {
    if (!awaitsCrd) throw new Error(fault);
    logFailure("not starting until the CRD is upgraded", fault);
    await sleep(CRD_POLL_MS);
  }
  const { process, serviceAccount } = await identify(api);
  const app = await bootApp(options, { clock, log, supervisor });
  const archiving = await startArchiving({ namespace: api.namespace, scheduler: options.scheduler }, log);
  // Connections of its own, so that a burst of claims cannot cost the Lease.
  const leaseApi = api.separate(LEASE_TIMEOUT_MS);
  const ports = {
    store: kubeJobStore(api, logFailure),
    batch: new KubeBatchStore(api, options.scheduler, logFailure, serviceAccount),
    leases: kubeLeaseStore(leaseApi, options.scheduler, logFailure),
    journal: kubeJournalStore(leaseApi, options.scheduler),
    serverTime: options.ignoreClockSkew ? undefined : () => api.serverTime(),
    witness: kubeWitness(api, process),
    listeners: [eventListener(api, clock, logFailure)],
    durableListeners: [...app.listeners, ...archiving.listeners],
    ...{ runner: app.runner, clock, log, process },
  };
  const teardown: App["teardown"] = async (deadline) =>
    void (await Promise.all([app.teardown(deadline), archiving.close()]));
  return { ports, app: { ...app, teardown }, namespace: api.namespace, context: api.context };
}
