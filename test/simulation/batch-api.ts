import type { Api } from "../../src/kube/client/api.js";
import { HANDLER_CONTAINER, TEMPLATE_LABEL } from "../../src/api/names.js";
import type { BatchCluster } from "./batch-cluster.js";
import type { Engine } from "./engines.js";
import type { Link } from "./link.js";
import type { Process } from "./process.js";
import { INJECTED, type World } from "./world.js";

const TEMPLATES = Object.entries({ default: HANDLER_CONTAINER, command: "command" }).map(([name, container]) => ({
  metadata: { name, uid: name, resourceVersion: "1", labels: { [TEMPLATE_LABEL]: name } },
  template: { spec: { containers: [{ name: container }] } },
}));

/** The part of the API server that the real Job store talks to, as one replica reaches it. */
export function batchApi(world: World, cluster: BatchCluster, process: Process, link: Link, { ApiError }: Engine): Api {
  const refuse = (code: number, why = "injected") => new ApiError(code, why);
  const listOf = (collection, selector = "") => {
    const [label, value] = selector.split("=");
    const matches = ({ metadata: { labels } }) => (value ? labels[label] === value : label in labels);
    return { metadata: {}, items: [...collection.items.values()].filter(matches) };
  };

  function create(body) {
    if (world.hasLasting("Job creation fails", process.name)) return refuse(500);
    if (world.strikes("Job refused", 0.1, process.name)) return refuse(403, "exceeded quota");
    if (cluster.named(body.metadata.name)) return refuse(409);
    const job = cluster.create(body);
    if (world.options.without === "suspended-create")
      cluster.update(job.metadata.uid, { ...job, spec: { ...job.spec, suspend: false } });
    return job;
  }

  function patchJob(job, patch) {
    const patched = Array.isArray(patch) ? applyJsonPatch(job, patch) : applyMergePatch(job, patch);
    if (patched?.metadata.uid !== job.metadata.uid) return refuse(Array.isArray(patch) ? 422 : 409);
    if (job.spec.suspend && world.hasLasting("Job release is refused", process.name)) return refuse(422);
    return cluster.update(job.metadata.uid, patched);
  }

  function answer(method, [resource, name], { body, query }) {
    if (resource === "events") return { metadata: {}, items: [] };
    if (method === "POST") return create(body);
    if (!name) return listOf(cluster[resource], query.labelSelector);
    const isStop = method === "DELETE" || resource === "pods";
    if (isStop && world.hasLasting("Jobs cannot be stopped", process.name)) return refuse(500);
    if (resource === "pods") return cluster.jobPods.get(body.metadata.uid)?.stop() ?? {};
    const job = cluster.named(name);
    if (!job) return refuse(404);
    if (method === "GET") return job;
    if (method === "PATCH") return patchJob(job, body);
    return body.preconditions.uid === job.metadata.uid ? (cluster.remove(job.metadata.uid) ?? {}) : refuse(409);
  }

  const api = {
    namespace: "default",
    inNamespace: () => api,
    path: (...parts) => parts.join("/"),
    serverTime: () => world.now,
    open: async () => undefined,

    async send(method, path, call = {}) {
      const parts = path.split("/");
      const exposure = { GET: 0.3, DELETE: 0.3, POST: 3, PATCH: 1 }[method];
      const kind = method === "GET" ? "read" : "write";
      const result = await link.call(kind, `${method} ${parts[0]}`, () => answer(method, parts, call), exposure);
      if (result instanceof Error) throw result;
      return result;
    },

    watch({ resource, slim = (each) => each }, whole, failed) {
      const watcher = {
        replaced: (all) => whole.replaced(all.map(slim)),
        changed: (each) => whole.changed(slim(each)),
        deleted: (each) => whole.deleted(slim(each)),
      };
      const isTemplates = resource === "podtemplates";
      const source = isTemplates
        ? (each) => (each.replaced(TEMPLATES), () => {})
        : (each) => cluster[resource].watch(each);
      const isRefused = () => {
        const refused = world.hasLasting(
          isTemplates ? "PodTemplates cannot be listed" : "Jobs cannot be watched",
          process.name,
        );
        if (refused) process.after(0, () => failed(INJECTED));
        return refused;
      };
      return link.watch(resource, source, watcher, isRefused);
    },
  };
  return api as unknown as Api;
}

/** Undefined if a test fails. */
function applyJsonPatch(object, patch) {
  const patched = JSON.parse(JSON.stringify(object));
  for (const { op, path, value } of patch) {
    const keys = path
      .split("/")
      .slice(1)
      .map((key) => key.replace("~1", "/"));
    const last = keys.pop();
    const parent = keys.reduce((each, key) => each[key], patched);
    if (op !== "test") parent[last] = value;
    else if (parent[last] !== value) return undefined;
  }
  return patched;
}

function applyMergePatch(object, patch) {
  if (typeof patch !== "object" || Array.isArray(patch)) return patch;
  const patched = { ...object };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete patched[key];
    else patched[key] = applyMergePatch(patched[key], value);
  }
  return patched;
}
