import type { ControllerPorts } from "../controller/controller.js";
import type { JobStore, LeaseStore } from "../controller/ports.js";
import { formatInstant } from "../schedule/instant.js";
import { MemoryBatchStore } from "./kube-job-store.js";
import { MemoryLeaseStore } from "./lease-store.js";

/** The ports of a scheduler that is alone with its store, so that any other runner that status names is gone. */
export function memoryPorts(
  store: JobStore,
  given: Pick<ControllerPorts, "runner" | "listeners" | "durableListeners" | "clock" | "log">,
): ControllerPorts & { leases: LeaseStore; batch: MemoryBatchStore } {
  const startedAt = formatInstant(given.clock.now());
  return {
    ...given,
    store,
    batch: new MemoryBatchStore(given.runner),
    leases: new MemoryLeaseStore(),
    witness: () => Promise.resolve({ state: "gone", cause: "was restarted", crashed: true }),
    process: { id: `${process.pid}-${startedAt}`, name: "local", host: "local", pid: process.pid, startedAt },
  };
}
