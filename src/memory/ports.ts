import type { ControllerPorts } from "../controller/controller.js";
import type { JobStore, LeaseStore } from "../controller/ports.js";
import { formatInstant } from "../schedule/instant.js";
import { MemoryKubeJobStore } from "./kube-job-store.js";
import { MemoryLeaseStore } from "./lease-store.js";

/** The ports of a scheduler that is alone with its store, so that any other runner that status names is gone. */
export function memoryPorts(
  store: JobStore,
  given: Pick<ControllerPorts, "runner" | "listeners" | "durableListeners" | "clock" | "log">,
): ControllerPorts & { leases: LeaseStore; kubeJobs: MemoryKubeJobStore } {
  const startedAt = formatInstant(given.clock.now());
  return {
    ...given,
    store,
    kubeJobs: new MemoryKubeJobStore(given.runner),
    leases: new MemoryLeaseStore(),
    livenessOf: () => Promise.resolve({ state: "gone", cause: "was restarted", crashed: true }),
    process: { id: `${process.pid}-${startedAt}`, name: "local", host: "local", pid: process.pid, startedAt },
  };
}
