import { createRequire } from "node:module";
import { join } from "node:path";
import { ClusterKubeJobStore } from "../../src/kube/jobs/kube-job-store.js";
import { ApiError } from "../../src/kube/client/api-error.js";
import { Replica } from "../../src/controller/replica.js";
import { releasedPackage, type Release } from "../support/released.js";

/** The code that a simulated replica runs. */
export type Engine = typeof CURRENT;

export const CURRENT = { Replica, ClusterKubeJobStore, ApiError };

const MODULES: Record<Release, { watch: string; engine: string[] }> = {
  "0.1.0": { watch: "kube/watch", engine: ["controller/replica", "kube/batch-store", "kube/api-error"] },
  "0.2.0": {
    watch: "adapters/kube/client/watch",
    engine: ["engine/replica", "adapters/kube/batch-store", "adapters/kube/client/api-error"],
  },
};

const loaded: Partial<Record<Release, Engine>> = {};

export function releasedEngine(release: Release): Engine {
  if (loaded[release]) return loaded[release];
  const require = createRequire(join(releasedPackage(release), "package.json"));
  const load = (name: string) => require(`./dist/${name}.js`);
  // Its watch would use real timers and sockets.
  load(MODULES[release].watch).watch = (api, ...rest) => api.watch(...rest);
  const { Replica, KubeBatchStore, ApiError } = Object.assign({}, ...MODULES[release].engine.map(load));
  class WithOlderPorts extends Replica {
    constructor(ports, options) {
      const durableListeners = ports.durableListeners.map((each) => ({
        ...each,
        hear: each.deliver,
        hearsChanges: each.wantsChanges,
      }));
      super({ ...ports, batch: ports.kubeJobs, witness: ports.livenessOf, durableListeners }, options);
    }
  }
  return (loaded[release] = { Replica: WithOlderPorts, ClusterKubeJobStore: KubeBatchStore, ApiError });
}
