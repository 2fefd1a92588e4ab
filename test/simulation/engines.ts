// The code that a simulated replica runs: today's, or that of the previous release behind today's names.
import { createRequire } from "node:module";
import { join } from "node:path";
import { Replica } from "../../src/controller/replica.js";
import { handlerRunner } from "../../src/handlers/runner.js";
import { ApiError } from "../../src/kube/client/api-error.js";
import { ClusterKubeJobStore } from "../../src/kube/jobs/kube-job-store.js";
import { previousRelease } from "../support/released.js";

export interface Engine {
  Replica: typeof Replica;
  ClusterKubeJobStore: typeof ClusterKubeJobStore;
  ApiError: typeof ApiError;
  /** `endProcess` is for a runner that ends its own process when a handler has hung. Today's leaves that to the replica. */
  handlerRunner(ports: Parameters<typeof handlerRunner>[0], endProcess: () => void): ReturnType<typeof handlerRunner>;
}

export const CURRENT: Engine = { Replica, ClusterKubeJobStore, ApiError, handlerRunner };

let previous: Engine | undefined;

/** The first call may build that release, which needs the git history. */
export function previousEngine(): Engine {
  return (previous ??= loadPreviousEngine());
}

function loadPreviousEngine(): Engine {
  const require = createRequire(join(previousRelease(), "package.json"));
  const load = (name: string) => require(`./dist/${name}.js`);
  // The release's own watch would use real timers and sockets.
  load("adapters/kube/client/watch").watch = (api, ...rest) => api.watch(...rest);
  const { OVERRUN_MS } = load("resource/phase");
  const { handlerRunner } = load("runtime/handlers/runner");

  class PreviousReplica extends load("engine/replica").Replica {
    /** Version 0.3.0 never hands over after a hang. */
    readonly retired = new Promise(() => {});

    constructor(ports, options) {
      const durableListeners = ports.durableListeners.map((listener) => ({
        ...listener,
        hear: listener.deliver,
        hearsChanges: listener.wantsChanges,
      }));
      super({ ...ports, batch: ports.kubeJobs, witness: ports.livenessOf, durableListeners }, options);
    }
  }

  return {
    Replica: PreviousReplica as unknown as typeof Replica,
    ClusterKubeJobStore: load("adapters/kube/batch-store").KubeBatchStore,
    ApiError: load("adapters/kube/client/api-error").ApiError,
    handlerRunner(ports, endProcess) {
      const guard = ({ timeoutSeconds }) => ports.clock.after(timeoutSeconds * 1000 + OVERRUN_MS, endProcess);
      return handlerRunner({ ...ports, supervisor: ports.supervisor && { ...ports.supervisor, guard } });
    },
  };
}
