import { resolve } from "node:path";
import { validateArgs } from "../lib/exact-json.js";
import { DEFINED_IN_CODE_LABEL } from "../api/names.js";
import { toManifest, type Manifest } from "../api/scheduled-job.js";
import { validateManifest, withoutNulls } from "../api/validate.js";
import { appLoader, type Loader } from "../handlers/load.js";
import { toHandler } from "../handlers/to-handler.js";
import { isSchedule, type Schedule } from "../handlers/schedule.js";

/** A schedule from `defineSchedule`, or manifests whose handlers are files of the app. */
export type TestJobs = Schedule | readonly Manifest[];

export function readTestJobs(jobs: TestJobs, app = "."): { manifests: Manifest[]; load: Loader } {
  const loadFile = appLoader(resolve(app));
  if (isSchedule(jobs)) {
    // Not loaded from its file, so that the test's mocks apply to its handlers.
    return {
      manifests: jobs.jobs.map(({ name, labels, spec }) =>
        validated({
          ...toManifest(name, { ...spec, handler: "./schedule" }),
          metadata: { name, labels: { ...labels, [DEFINED_IN_CODE_LABEL]: "true" } },
        }),
      ),
      load: (reference, jobName) =>
        reference === "./schedule"
          ? Promise.resolve(toHandler(jobs, reference, jobName))
          : loadFile(reference, jobName),
    };
  }
  if (!Array.isArray(jobs)) {
    throw new TypeError("createTestScheduler takes a schedule from defineSchedule, or an array of manifests.");
  }
  return { manifests: jobs.map(validated), load: loadFile };
}

/** Refuses what the API server would, and what could not be sent to it. */
function validated(given: Manifest): Manifest {
  const manifest = withoutNulls(given) as Partial<Manifest>;
  const problems = [
    ...validateManifest(manifest).map(({ message }) => message),
    validateArgs(manifest.spec?.args ?? {}),
  ]
    .filter(Boolean)
    .map((message) => `${manifest.metadata?.name ?? "a manifest"}: ${message}`);
  if (problems.length > 0) throw new Error(problems.join("\n"));
  return manifest as Manifest;
}
