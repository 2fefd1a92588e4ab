import { isDeepStrictEqual } from "node:util";
import { hasCode, ignoring } from "../kube/client/api-error.js";
import { JSON_PATCH, MERGE_PATCH, type Api } from "../kube/client/api.js";
import { deleteIfMatching } from "../kube/client/delete-if-matching.js";
import { listNames } from "../kube/client/list-names.js";
import { listAll, normalise } from "../kube/client/watch.js";
import { readLease } from "../kube/lease-store.js";
import { validateName } from "../api/metadata-rules.js";
import { PLURAL, REQUEST_ANNOTATION, SET_LABEL, SUSPENSION_ANNOTATION } from "../api/names.js";
import type { ScheduledJob } from "../api/scheduled-job.js";
import { requestOf, type Jobs } from "./jobs.js";

/** So that a CRD that is too old is an error, and no field is dropped in silence. */
const STRICT = { fieldValidation: "Strict" };
/** Longer than the API server's own limit of 60 s, since to find a few jobs by label it may read all the others. */
const SEARCH_TIMEOUT_MS = 65_000;
const ANNOTATION_PATH = `/metadata/annotations/${REQUEST_ANNOTATION.replace("/", "~1")}`;

/** `labelSelector` narrows what is listed and watched. */
export function clusterJobs(api: Api, labelSelector?: string): Jobs {
  let user: string | undefined;
  // A "name" such as .. would be a path to something else.
  const read: Jobs["read"] = async (name) =>
    validateName(name)
      ? undefined
      : api.send<ScheduledJob>("GET", api.path(PLURAL, name)).then(normalise, ignoring(404));

  return {
    namespace: api.namespace,
    context: api.context,
    read,
    inNamespace: (namespace) => clusterJobs(api.inNamespace(namespace), labelSelector),
    async list(set, selector = labelSelector) {
      const labels = [set && `${SET_LABEL}=${set}`, selector].filter(Boolean).join() || undefined;
      const timeoutMs = labels === undefined ? undefined : SEARCH_TIMEOUT_MS;
      return (await listAll<ScheduledJob>(api, { resource: PLURAL, labelSelector: labels }, { timeoutMs })).items;
    },
    names: () => listNames(api, PLURAL),
    watch: (watcher, failed) => api.watch({ resource: PLURAL, labelSelector }, watcher, failed),
    create: (body) =>
      api.send<ScheduledJob>("POST", api.path(PLURAL), { body, query: STRICT }).then(normalise, ignoring(409)),
    close: () => api.close(),

    async replaceSpec({ metadata: { name, uid, generation } }, spec, labels) {
      // Not guarded by resourceVersion, which each run changes.
      const body = [
        test("/metadata/uid", uid),
        test("/metadata/generation", generation),
        { op: "replace", path: "/spec", value: spec },
        ...(labels ? [{ op: "add", path: "/metadata/labels", value: labels }] : []),
      ];
      try {
        return normalise(
          await api.send<ScheduledJob>("PATCH", api.path(PLURAL, name), {
            contentType: JSON_PATCH,
            body,
            query: STRICT,
          }),
        );
      } catch (error) {
        if (!hasCode(error, 404, 409, 422)) throw error;
        const current = (await read(name))?.metadata;
        if (error.code === 422 && current?.uid === uid && current.generation === generation) throw error;
        return undefined;
      }
    },

    async delete({ metadata: { name, uid } }) {
      await deleteIfMatching(api, api.path(PLURAL, name), { uid });
    },

    async user() {
      const path = "/apis/authentication.k8s.io/v1/selfsubjectreviews";
      const ask = (): Promise<{ status: { userInfo: { username?: string } } }> => api.send("POST", path, { body: {} });
      return (user ??= (await ask().catch(ignoring(403, 404)))?.status.userInfo.username);
    },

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

    async setSuspended(name, suspend, note) {
      const metadata = note === undefined ? undefined : { annotations: { [SUSPENSION_ANNOTATION]: note } };
      await api.send("PATCH", api.path(PLURAL, name), {
        contentType: MERGE_PATCH,
        body: { metadata, spec: { suspend } },
      });
    },

    heartbeat: (scheduler) =>
      readLease(api, scheduler).then(
        (lease) => lease?.version ?? "none",
        () => undefined,
      ),
  };
}

/**
 * Guarded by the request's own fields. A backfill changes resourceVersion faster than a distant client can
 * read and write, so a cancel that was guarded by that would never land. Testing for null passes on an absent field.
 */
function swapPatch(seen: ScheduledJob, annotation: string | undefined): object[] {
  const guards = [test("/metadata/uid", seen.metadata.uid), test("/status/lastRequest", seen.status.lastRequest)];
  if (!seen.metadata.annotations) {
    const path = "/metadata/annotations";
    return [...guards, test(path, undefined), { op: "add", path, value: { [REQUEST_ANNOTATION]: annotation } }];
  }
  const change = annotation === undefined ? { op: "remove" } : { op: "add", value: annotation };
  return [...guards, test(ANNOTATION_PATH, requestOf(seen)), { ...change, path: ANNOTATION_PATH }];
}

function test(path: string, value: string | number | undefined): object {
  return { op: "test", path, value: value ?? null };
}
