import type { MemoryJobStore } from "../memory/job-store.js";
import { DEFAULT_SCHEDULER, REQUEST_ANNOTATION, SET_LABEL, SUSPENSION_ANNOTATION } from "../api/names.js";
import { toManifest, type Manifest, type ScheduledJob } from "../api/scheduled-job.js";
import { parseSelector } from "../api/selector.js";
import { hasSameRequest, type Jobs } from "./jobs.js";

export function memoryJobs(store: MemoryJobStore): Jobs {
  // There is one scheduler here, whichever a job names.
  const apply = ({ spec, ...manifest }: Manifest): ScheduledJob =>
    store.apply({ ...manifest, spec: { ...spec, scheduler: DEFAULT_SCHEDULER } });
  const isSame = ({ metadata }: ScheduledJob): boolean => store.get(metadata.name)?.metadata.uid === metadata.uid;
  return {
    namespace: "default",
    inNamespace: () => memoryJobs(store),
    list(set, selector = "") {
      const matches = parseSelector(selector);
      const isWanted = ({ metadata: { labels } }: ScheduledJob): boolean =>
        (!set || labels?.[SET_LABEL] === set) && matches(labels);
      return Promise.resolve(store.list().filter(isWanted));
    },
    create: (manifest) => Promise.resolve(store.get(manifest.metadata.name) ? undefined : apply(manifest)),
    replaceSpec: (seen, spec, labels) =>
      Promise.resolve(
        isSame(seen)
          ? apply({ ...toManifest(seen.metadata.name, spec), metadata: { name: seen.metadata.name, labels } })
          : undefined,
      ),
    delete: (seen) => Promise.resolve(isSame(seen) ? store.delete(seen.metadata.name) : undefined),
    user: () => Promise.resolve(undefined),
    close() {},
    names: () => Promise.resolve(store.list().map(({ metadata }) => metadata.name)),
    read: (name) => store.read(name),
    watch: (watcher) => store.watch(watcher),
    swapRequest(seen, annotation = "") {
      const { name } = seen.metadata;
      const isCurrent = hasSameRequest(seen, store.get(name));
      if (isCurrent) store.patch(name, { annotations: { [REQUEST_ANNOTATION]: annotation } });
      return Promise.resolve(isCurrent);
    },
    setSuspended(name, suspend, note) {
      store.patch(name, {
        spec: { suspend },
        annotations: note === undefined ? undefined : { [SUSPENSION_ANNOTATION]: note ?? "" },
      });
      return Promise.resolve();
    },
    heartbeat: () => Promise.resolve(undefined),
  };
}
