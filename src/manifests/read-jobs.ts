import { resolve } from "node:path";
import type { Manifest } from "../api/scheduled-job.js";
import { isRecord, withoutNulls, type FieldProblem } from "../api/validate.js";
import { appLoader } from "../handlers/load.js";
import { messageOf } from "../lib/error-text.js";
import { findJobs, type FindOptions } from "./find-jobs.js";
import { judge } from "../api/judge.js";
import { formatSource, type FileProblem, type Source } from "./problem.js";

export interface ReadOptions extends FindOptions {
  /** The scheduler's zone. */
  timezone?: string;
  /** Whether a handler that does not load is a problem. */
  loadHandlers?: boolean;
}

export interface SourcedJob {
  manifest: Manifest;
  source: Source;
  warnings: FileProblem[];
}

/** Reads FILE arguments: manifests, folders of them, "-" and schedule modules. `jobs` holds those without a problem. */
export async function readJobs(
  files: string[],
  options: ReadOptions,
): Promise<{ jobs: SourcedJob[]; problems: FileProblem[] }> {
  const { timezone = "UTC", loadHandlers = false, guard = (load) => load() } = options;
  const { candidates, problems } = await findJobs(files, options);
  const loadHandler = appLoader(resolve(options.app));
  const jobs: SourcedJob[] = [];
  const firstSources = new Map<string, Source>();

  for (const { file, value, lineOf, slips = [] } of candidates) {
    const fields = withoutNulls(value) as Record<string, unknown>;
    const source = { file, line: lineOf?.([]) };
    const name = textAt(fields.metadata, "name");
    const slipped = (isError: boolean): FileProblem[] =>
      slips.filter((slip) => slip.isError === isError).map(({ line, message }) => ({ file, line, job: name, message }));
    const inexact = slipped(true);
    // The slip has the very line, and the digits as they were typed.
    const validationErrors: FieldProblem[] = judge(fields, timezone).filter(
      ({ path }) => !inexact[0] || path[1] !== "args",
    );

    const key = `${textAt(fields.metadata, "namespace") ?? ""}/${name}`;
    const first = firstSources.get(key);
    if (first) {
      const message = `the name is taken by the job at ${formatSource(first)}: rename one of them`;
      validationErrors.push({ path: ["metadata", "name"], message });
    } else if (name) firstSources.set(key, source);

    const handler = textAt(fields.spec, "handler");
    if (loadHandlers && handler && !validationErrors.some(({ path }) => path[1] === "handler")) {
      await guard(() => loadHandler(handler, name ?? "")).catch((error: unknown) =>
        validationErrors.push({ path: ["spec", "handler"], message: messageOf(error) }),
      );
    }

    if (validationErrors.length + inexact.length === 0)
      jobs.push({ manifest: fields as unknown as Manifest, source, warnings: slipped(false) });
    const hasValidMetadata = !validationErrors.some(({ path }) => path[0] === "metadata");
    const labels = hasValidMetadata ? (fields as Partial<Manifest>).metadata?.labels : undefined;
    const located = validationErrors.map(({ path, message }) => ({
      file,
      line: lineOf?.(path),
      job: name,
      labels,
      message,
    }));
    // One job can have more problems than a call can take arguments.
    for (const problem of [...located, ...inexact].sort((a, b) => (a.line ?? 0) - (b.line ?? 0)))
      problems.push(problem);
  }
  return { jobs, problems };
}

function textAt(parent: unknown, field: string): string | undefined {
  return isRecord(parent) && typeof parent[field] === "string" ? parent[field] : undefined;
}
