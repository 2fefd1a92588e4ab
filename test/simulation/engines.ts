import { createRequire } from "node:module";
import { join } from "node:path";
import { KubeBatchStore } from "../../src/kube/jobs/kube-job-store.js";
import { ApiError } from "../../src/kube/client/api-error.js";
import { Replica } from "../../src/controller/replica.js";
import { releasedPackage, type Release } from "../support/released.js";

/** The code that a simulated replica runs. */
export type Engine = typeof CURRENT;

export const CURRENT = { Replica, KubeBatchStore, ApiError };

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
  return (loaded[release] = Object.assign({}, ...MODULES[release].engine.map(load)));
}
