import { chainOf } from "../api/chain.js";
import type { Manifest } from "../api/scheduled-job.js";
import type { FileProblem } from "./problem.js";
import type { SourcedJob } from "./read-jobs.js";

interface Others {
  /** The cluster's jobs, where a deploy is being checked. */
  deployed: Manifest[] | undefined;
  /** The names of the jobs that have a problem of their own. */
  invalid: (string | undefined)[];
}

/** What is wrong with `after`, which shows only when the jobs are seen together. */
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
    if (spec.after === undefined || invalid.includes(spec.after)) continue;
    // A manifest that names no namespace may be applied to any.
    const find = (name: string): Manifest | undefined =>
      byName
        .get(name)
        ?.find(({ metadata: { namespace = metadata.namespace } }) => namespace === (metadata.namespace ?? namespace));
    const { upstream, validationError } = chainOf(manifest, find);
    const at = { ...source, job: metadata.name };
    if (!find(spec.after)) {
      // Another template of the same deploy may yet bring it.
      if (deployed) warnings.push({ ...at, message: `after: there is no job ${spec.after} yet` });
      else
        problems.push({
          ...at,
          message: `after: there is no job ${spec.after} in these files. If another file has it, check both together`,
        });
    } else if (validationError) {
      problems.push({ ...at, message: validationError });
    } else if (spec.catchUp === "All" && upstream!.spec.catchUp !== "All") {
      const message = `it has catchUp: All, but ${spec.after} has not, so each day which that job misses is skipped here too`;
      warnings.push({ ...at, message });
    }
  }
  return { problems, warnings };
}
