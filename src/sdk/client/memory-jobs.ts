import type { MemoryJobStore } from "../../adapters/memory/job-store.js";
import { REQUEST_ANNOTATION } from "../../resource/names.js";
import { hasSameRequest, type Jobs } from "./jobs.js";

export function memoryJobs(store: MemoryJobStore): Jobs {
  return {
    namespace: "default",
    list: () => Promise.resolve(store.list()),
    read: (name) => store.read(name),
    watch: (watcher) => store.watch(watcher),
    swapRequest(seen, annotation = "") {
      const { name } = seen.metadata;
      const isCurrent = hasSameRequest(seen, store.get(name));
      if (isCurrent) store.patch(name, { annotations: { [REQUEST_ANNOTATION]: annotation } });
      return Promise.resolve(isCurrent);
    },
    setSuspended(name, suspend) {
      store.patch(name, { spec: { suspend } });
      return Promise.resolve();
    },
    heartbeat: () => Promise.resolve(undefined),
  };
}
