import { hasCode } from "../kube/client/api-error.js";
import { schedulerOf, type ScheduledJob } from "../api/scheduled-job.js";
import type { Jobs } from "../client/jobs.js";

export interface Served {
  /** The empty name stands for all. */
  namespaces: string[];
  scheduler?: string;
  /** One namespace of a list refuses to be watched, as when it has been deleted. The others go on. */
  refused(error: unknown): void;
}

/** Only the jobs of these namespaces and that scheduler. Any other is as if it did not exist. */
export function servedJobs(all: Jobs, served: Served): Jobs {
  const { namespaces, scheduler } = served;
  const isServed = (job: ScheduledJob): boolean => scheduler === undefined || schedulerOf(job) === scheduler;
  return {
    ...all,
    inNamespace: (namespace) => servedJobs(all.inNamespace(namespace), served),
    list: async (...args) => (await all.list(...args)).filter(isServed),
    names: async () => (await all.list()).filter(isServed).map(({ metadata }) => metadata.name),
    read: async (name) => [await all.read(name)].find((job) => job && isServed(job)),
    watch(watcher, failed) {
      const isList = namespaces.length > 1;
      const watches = namespaces.map((namespace) =>
        all.inNamespace(namespace).watch(
          {
            ...watcher,
            replaced: (jobs) => watcher.replaced(jobs.filter(isServed), namespace),
            changed: (job) => (isServed(job) ? watcher.changed(job) : watcher.deleted(job)),
          },
          (error) => (isList && hasCode(error, 403) ? served.refused(error) : failed(error)),
        ),
      );
      return () => watches.forEach((cancel) => cancel());
    },
  };
}
