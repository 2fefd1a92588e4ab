import { validateAfter, validateNeeds } from "../api/chain.js";
import type { Manifest } from "../api/scheduled-job.js";
import type { FileProblem } from "./problem.js";
import type { SourcedJob } from "./read-jobs.js";

interface Others {
  /** The cluster's jobs, where a deploy is being checked. */
  deployed: Manifest[] | undefined;
  /** The names of the jobs that have a problem of their own. */
  invalid: (string | undefined)[];
}

/** What is wrong with `after` and `needs`, which shows only when the jobs are seen together. */
export function checkChains(
  jobs: SourcedJob[],
  { deployed, invalid }: Others,
): Record<"problems" | "warnings", FileProblem[]> {
  const byName = new Map<string, Manifest[]>();
  for (const each of [...jobs.map(({ manifest }) => manifest), ...(deployed ?? [])])
    byName.set(each.metadata.name, [...(byName.get(each.metadata.name) ?? []), each]);
  const [problems, warnings]: [FileProblem[], FileProblem[]] = [[], []];

  for (const { manifest, source } of jobs) {
    const { metadata, spec } = manifest;
    // A manifest that names no namespace may be applied to any.
    const find = (name: string): Manifest | undefined =>
      byName
        .get(name)
        ?.find(({ metadata: { namespace = metadata.namespace } }) => namespace === (metadata.namespace ?? namespace));
    const at = { ...source, job: metadata.name };
    const links = [
      { field: "after", names: spec.after === undefined ? [] : [spec.after], validate: validateAfter },
      { field: "needs", names: spec.needs ?? [], validate: validateNeeds },
    ];
    for (const { field, names, validate } of links) {
      if (names.some((name) => invalid.includes(name))) continue;
      const missing = names.find((name) => !find(name));
      const message = missing === undefined ? validate(manifest, find) : undefined;
      if (message) problems.push({ ...at, message });
      if (missing === undefined) continue;
      // Another template of the same deploy may yet bring it.
      if (deployed) warnings.push({ ...at, message: `${field}: there is no job ${missing} yet` });
      else
        problems.push({
          ...at,
          message: `${field}: there is no job ${missing} in these files. If another file has it, check both together`,
        });
    }
    const upstream = spec.after === undefined ? undefined : find(spec.after);
    const message = upstream && catchUpWarning(manifest, upstream);
    if (message) warnings.push({ ...at, message });
  }
  return { problems, warnings };
}

/** A chain keeps every day only if each of its steps has `catchUp: All`. */
function catchUpWarning({ spec }: Manifest, upstream: Manifest): string | undefined {
  const [hasAll, upstreamHasAll] = [spec.catchUp === "All", upstream.spec.catchUp === "All"];
  if (hasAll === upstreamHasAll) return undefined;
  return hasAll
    ? `it has catchUp: All, but ${spec.after} has not, so each day which that job misses is skipped here too`
    : `${spec.after} has catchUp: All, but this job has not, so it may run only the latest of the days which that job catches up on`;
}
