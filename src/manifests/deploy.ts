import { ignoring } from "../kube/client/api-error.js";
import type { Api } from "../kube/client/api.js";
import { listAll } from "../kube/client/watch.js";
import { PLURAL } from "../api/names.js";
import type { Manifest, ScheduledJob } from "../api/scheduled-job.js";
import { planApply, type Deployment } from "./plan.js";

export interface Change {
  name: string;
  /** `removed` is in the cluster but no longer in the schedule; `orphaned` is from a schedule that is gone. */
  result: "created" | "configured" | "unchanged" | "pruned" | "removed" | "orphaned";
}

/** Makes the cluster match a schedule, and yields each change once it is made. */
export async function* deploy(api: Api, deployment: Deployment, prune: boolean): AsyncGenerator<Change> {
  const { items } = await listAll<ScheduledJob>(api, { resource: PLURAL });
  const { conflicts, removed, orphans } = planApply(deployment, items);
  if (conflicts.length > 0) throw new Error(`nothing was applied. ${conflicts.join(". ")}.`);

  // An admission policy or an outdated CRD should stop the deploy before half of it is made.
  for (const manifest of deployment.manifests) await applyOne(api, manifest, "All");

  const generations = new Map(items.map(({ metadata }) => [metadata.name, metadata.generation]));
  for (const manifest of deployment.manifests) {
    const { name, generation } = (await applyOne(api, manifest)).metadata;
    const before = generations.get(name);
    yield { name, result: before === undefined ? "created" : before === generation ? "unchanged" : "configured" };
  }

  for (const { name, uid } of removed.map((job) => job.metadata)) {
    const body = { preconditions: { uid }, propagationPolicy: "Background" };
    if (prune) await api.send("DELETE", api.path(PLURAL, name), { body }).catch(ignoring(404, 409));
    yield { name, result: prune ? "pruned" : "removed" };
  }
  for (const job of orphans) yield { name: job.metadata.name, result: "orphaned" };
}

/** Server-side, so that a field which the code no longer sets is removed, and one that it never set is left alone. */
function applyOne(api: Api, manifest: Manifest, dryRun?: "All"): Promise<ScheduledJob> {
  return api.send("PATCH", api.path(PLURAL, manifest.metadata.name), {
    query: { fieldManager: "scheduledjobs-apply", force: true, fieldValidation: "Strict", dryRun },
    contentType: "application/apply-patch+yaml",
    body: manifest,
  });
}
