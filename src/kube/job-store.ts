import { StatusRefused, type JobStore } from "../controller/ports.js";
import type { FailureLog } from "../lib/failure-log.js";
import { API_VERSION, KIND, PLURAL } from "../api/names.js";
import type { ScheduledJob } from "../api/scheduled-job.js";
import { hasCode, ignoring } from "./client/api-error.js";
import type { Api } from "./client/api.js";
import { deleteIfMatching } from "./client/delete-if-matching.js";
import { normalise } from "./client/watch.js";

/** `scopes` are the namespaces to watch, or "" for all. */
export function clusterJobStore(api: Api, logFailure: FailureLog, scopes = [api.namespace]): JobStore {
  const pathTo = (namespace: string, ...rest: string[]): string => api.inNamespace(namespace).path(PLURAL, ...rest);
  return {
    watch(watcher) {
      const watches = scopes.map((namespace) =>
        api.inNamespace(namespace).watch<ScheduledJob>(
          { resource: PLURAL },
          {
            replaced: (jobs) => watcher.replaced(jobs, namespace),
            changed: (job) => watcher.changed(job),
            deleted: (job) => watcher.deleted(job),
            // A scheduler outlives the namespaces that it lists, but not its own.
            forbidden: namespace && namespace !== api.namespace ? () => watcher.forbidden?.(namespace) : undefined,
          },
          (error) => logFailure("could not watch ScheduledJobs; will try again", error),
        ),
      );
      return () => watches.forEach((cancel) => cancel());
    },

    read: (name, namespace = api.namespace) =>
      api.send<ScheduledJob>("GET", pathTo(namespace, name)).then(normalise, ignoring(404)),

    writeStatus: ({ metadata }, status) =>
      api
        .send<ScheduledJob>("PUT", pathTo(metadata.namespace, metadata.name, "status"), {
          // Strict, so that an outdated CRD is an error and not silently pruned state.
          query: { fieldValidation: "Strict" },
          // The metadata cannot change here, but must be sent whole. The API server would record a label that is left
          // out as nobody's, and a later server-side apply could then no longer remove that label.
          body: { apiVersion: API_VERSION, kind: KIND, metadata: { ...metadata, editedAt: undefined }, status },
        })
        .then(normalise, ignoring(404, 409))
        .catch((error: Error) => Promise.reject(isAboutContent(error) ? new StatusRefused(error.message) : error)),
    async expire({ metadata: { namespace, name, uid, resourceVersion } }) {
      await deleteIfMatching(api, pathTo(namespace, name), { uid, resourceVersion });
    },
  };
}

function isAboutContent(error: Error): boolean {
  const isPolicyOrSize = /denied (the )?request|too large|larger than max/.test(error.message);
  return hasCode(error, 400, 413, 422) || (hasCode(error, 403, 500) && isPolicyOrSize);
}
