import { isDeepStrictEqual } from "node:util";
import { hasCode, ignoring } from "../../adapters/kube/client/api-error.js";
import { JSON_PATCH, MERGE_PATCH, type Api } from "../../adapters/kube/client/api.js";
import { listAll, slim } from "../../adapters/kube/client/watch.js";
import type { Metadata } from "../../adapters/kube/objects.js";
import { nameFault } from "../../resource/metadata-rules.js";
import { leaseName, PLURAL, REQUEST_ANNOTATION } from "../../resource/names.js";
import type { ScheduledJob } from "../../resource/scheduled-job.js";
import { requestOf, type Jobs } from "./jobs.js";

const ANNOTATION_PATH = `/metadata/annotations/${REQUEST_ANNOTATION.replace("/", "~1")}`;

export function clusterJobs(api: Api): Jobs {
  // A "name" such as .. would be a path to something else.
  const read: Jobs["read"] = async (name) =>
    nameFault(name) ? undefined : api.send<ScheduledJob>("GET", api.path(PLURAL, name)).then(slim, ignoring(404));

  return {
    namespace: api.namespace,
    context: api.context,
    read,
    list: async () => (await listAll<ScheduledJob>(api, { resource: PLURAL })).items,
    watch: (watcher, failed) => api.watch({ resource: PLURAL }, watcher, failed),

    async swapRequest(seen, annotation) {
      const { name } = seen.metadata;
      const body = swapPatch(seen, annotation);
      try {
        await api.send("PATCH", api.path(PLURAL, name), { contentType: JSON_PATCH, body });
        return true;
      } catch (error) {
        if (hasCode(error, 404, 409)) return false;
        if (!hasCode(error, 422)) throw error;
        // A failed test and an admission policy's refusal have the same code.
        const current = await read(name);
        if (current && isDeepStrictEqual(swapPatch(current, annotation), body)) throw error;
        return false;
      }
    },

    async setSuspended(name, suspend) {
      await api.send("PATCH", api.path(PLURAL, name), { contentType: MERGE_PATCH, body: { spec: { suspend } } });
    },

    heartbeat: (scheduler) =>
      api.send<{ metadata: Metadata }>("GET", api.path("leases", leaseName(scheduler))).then(
        ({ metadata }) => metadata.resourceVersion,
        (error) => (hasCode(error, 404) ? "none" : undefined),
      ),
  };
}

/**
 * Guarded by the request's own fields. A backfill changes resourceVersion faster than a distant client can
 * read and write, so a cancel that was guarded by that would never land. Testing for null passes on an absent field.
 */
function swapPatch(seen: ScheduledJob, annotation: string | undefined): object[] {
  const test = (path: string, value: string | undefined): object => ({ op: "test", path, value: value ?? null });
  const guards = [test("/metadata/uid", seen.metadata.uid), test("/status/lastRequest", seen.status.lastRequest)];
  if (!seen.metadata.annotations) {
    const path = "/metadata/annotations";
    return [...guards, test(path, undefined), { op: "add", path, value: { [REQUEST_ANNOTATION]: annotation } }];
  }
  const change = annotation === undefined ? { op: "remove" } : { op: "add", value: annotation };
  return [...guards, test(ANNOTATION_PATH, requestOf(seen)), { ...change, path: ANNOTATION_PATH }];
}
