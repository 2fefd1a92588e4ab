import { isDeepStrictEqual } from "node:util";
import type { Api } from "../kube/client/api.js";
import { deleteIfMatching } from "../kube/client/delete-if-matching.js";
import { listAll } from "../kube/client/watch.js";
import { PLURAL } from "../api/names.js";
import type { Manifest, ScheduledJob } from "../api/scheduled-job.js";
import { inTurns } from "../lib/in-turns.js";
import { isAlreadyApplied, type WithManagedFields } from "./already-applied.js";
import { planApply, type Deployment } from "./plan.js";

export interface Change {
  name: string;
  /** `removed` is in the cluster but no longer in the schedule; `orphaned` is from a schedule that is gone. */
  result: "created" | "configured" | "unchanged" | "pruned" | "removed" | "orphaned";
}

const FIELD_MANAGER = "scheduledjobs-apply";

/** Makes the cluster match a schedule. It yields each change that it has made, also if it then throws. */
export async function* deploy(api: Api, deployment: Deployment, prune: boolean): AsyncGenerator<Change> {
  const { items, unchanged } = await compareWithCluster(api, deployment.manifests);
  const { conflicts, removed, orphans } = planApply(deployment, items);
  if (conflicts.length > 0) throw new Error(`nothing was applied. ${conflicts.join(". ")}.`);
  const toApply = deployment.manifests.filter(({ metadata }) => !unchanged.has(metadata.name));

  // An admission policy or an outdated CRD should stop the deploy before half of it is made.
  const trial = await applyAll(api, toApply, { dryRun: "All" });
  if (trial.error) throw trial.error;

  const { applied, error } = await applyAll(api, toApply);
  const existing = new Map(items.map((job) => [job.metadata.name, job]));
  for (const { name } of deployment.manifests.map(({ metadata }) => metadata)) {
    const after = applied.get(name);
    if (after) yield { name, result: resultOf(existing.get(name), after) };
    else if (unchanged.has(name)) yield { name, result: "unchanged" };
  }
  if (error) throw error;

  for (const { name, uid } of removed.map((job) => job.metadata)) {
    const isGone = prune && (await deleteIfMatching(api, api.path(PLURAL, name), { uid }));
    yield { name, result: isGone ? "pruned" : "removed" };
  }
  for (const job of orphans) yield { name: job.metadata.name, result: "orphaned" };
}

/** The namespace's jobs, and the names of those that an apply of their manifest would leave as they are. */
async function compareWithCluster(
  api: Api,
  manifests: Manifest[],
): Promise<{ items: ScheduledJob[]; unchanged: Set<string> }> {
  const wanted = new Map(manifests.map((manifest) => [manifest.metadata.name, manifest]));
  const unchanged = new Set<string>();
  function onStored(stored: WithManagedFields): void {
    const manifest = wanted.get(stored.metadata.name);
    if (manifest && isAlreadyApplied(manifest, stored, FIELD_MANAGER)) unchanged.add(stored.metadata.name);
  }
  const { items } = await listAll<ScheduledJob>(api, { resource: PLURAL }, { onStored });
  return { items, unchanged };
}

/** After the first error it sends no more, but waits for the writes under way, so that `applied` has them all. */
async function applyAll(
  api: Api,
  manifests: Manifest[],
  { dryRun }: { dryRun?: "All" } = {},
): Promise<{ applied: Map<string, ScheduledJob>; error?: Error }> {
  const applied = new Map<string, ScheduledJob>();
  let error: Error | undefined;
  await inTurns(manifests, async (manifest) => {
    if (error) return;
    await applyOne(api, manifest, dryRun).then(
      (job) => applied.set(job.metadata.name, job),
      (cause: Error) => (error ??= cause),
    );
  });
  return { applied, error };
}

function resultOf(before: ScheduledJob | undefined, { metadata }: ScheduledJob): Change["result"] {
  if (!before) return "created";
  const { generation, labels } = before.metadata;
  return generation === metadata.generation && isDeepStrictEqual(labels, metadata.labels) ? "unchanged" : "configured";
}

/** Server-side, so that a field which the code no longer sets is removed, and one that it never set is left alone. */
function applyOne(api: Api, manifest: Manifest, dryRun?: "All"): Promise<ScheduledJob> {
  return api.send("PATCH", api.path(PLURAL, manifest.metadata.name), {
    query: { fieldManager: FIELD_MANAGER, force: true, fieldValidation: "Strict", dryRun },
    contentType: "application/apply-patch+yaml",
    body: manifest,
  });
}
