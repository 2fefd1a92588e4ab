import type { Logger } from "pino";
import { KubeBatchStore } from "../../adapters/kube/batch-store.js";
import { assertAccess, type Permission } from "../../adapters/kube/client/access.js";
import type { ApiError } from "../../adapters/kube/client/api-error.js";
import { Api } from "../../adapters/kube/client/api.js";
import { connect } from "../../adapters/kube/client/connection.js";
import { eventListener } from "../../adapters/kube/events.js";
import { identify } from "../../adapters/kube/identity.js";
import { kubeJobStore } from "../../adapters/kube/job-store.js";
import { kubeLeaseStore } from "../../adapters/kube/lease-store.js";
import { kubeWitness } from "../../adapters/kube/witness.js";
import type { ControllerPorts } from "../../engine/controller.js";
import type { LeaseStore } from "../../engine/ports.js";
import { failureLog } from "../../lib/failure-log.js";
import { systemClock } from "../../lib/system-clock.js";
import type { Supervisor } from "../handlers/attempt.js";
import { bootApp, type App } from "./app.js";
import type { EngineOptions } from "./options.js";

/** Less than the Lease lasts, so that one lost renewal leaves time for another. */
const LEASE_TIMEOUT_MS = 3000;

export interface Surroundings {
  log: Logger;
  supervisor?: Supervisor;
}

/** Checks the cluster, then boots the app, so that a missing permission is not buried under the app's own output. */
export async function clusterPorts(
  options: EngineOptions & { scheduler: string },
  { log, supervisor }: Surroundings,
  { needs, failed }: { needs: Permission[]; failed?: (error: ApiError) => void },
): Promise<{ ports: ControllerPorts & { leases: LeaseStore }; app: App; namespace: string }> {
  const connection = await connect(options);
  const api = new Api(connection, { failed });
  await assertAccess(api, needs);
  const process = await identify(api);
  const clock = systemClock();
  const logFailure = failureLog(log, clock);
  const app = await bootApp(options, { clock, log, supervisor });
  const ports = {
    store: kubeJobStore(api, logFailure),
    batch: new KubeBatchStore(api, options.scheduler, logFailure),
    // On a connection of its own, so that a burst of claims cannot cost the Lease.
    leases: kubeLeaseStore(new Api(connection, { failed, timeoutMs: LEASE_TIMEOUT_MS }), options.scheduler, logFailure),
    witness: kubeWitness(api, process),
    listeners: [...app.listeners, eventListener(api, clock, logFailure)],
    ...{ runner: app.runner, clock, log, process },
  };
  return { ports, app, namespace: api.namespace };
}
