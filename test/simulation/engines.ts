import { createRequire } from "node:module";
import { join } from "node:path";
import { KubeBatchStore } from "../../src/adapters/kube/batch-store.js";
import { ApiError } from "../../src/adapters/kube/client/api-error.js";
import { Replica } from "../../src/engine/replica.js";
import { releasedPackage } from "../support/released.js";

/** The code that a simulated replica runs. */
export type Engine = typeof CURRENT;

export const CURRENT = { Replica, KubeBatchStore, ApiError };

let released: Engine | undefined;

export function releasedEngine(): Engine {
  if (released) return released;
  const load = createRequire(join(releasedPackage(), "package.json"));
  // Its watch would use real timers and sockets.
  load("./dist/kube/watch.js").watch = (api, ...rest) => api.watch(...rest);
  const modules = ["controller/replica", "kube/batch-store", "kube/api-error"];
  return (released = Object.assign({}, ...modules.map((name) => load(`./dist/${name}.js`))));
}
