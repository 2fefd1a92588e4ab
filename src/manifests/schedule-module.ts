import { existsSync, realpathSync } from "node:fs";
import { basename, dirname, join, relative, resolve, sep } from "node:path";
import { DEFINED_IN_CODE_LABEL } from "../api/names.js";
import { toManifest, type Manifest } from "../api/scheduled-job.js";
import { loadExport } from "../handlers/load.js";
import { isSchedule } from "../handlers/schedule.js";

/** The handler reference for a module that was named on the command line, from the working folder or else the app's. */
export function referenceTo(argument: string, app: string): string {
  const [, file = argument, name = "default"] = /^(.*)#([^#/]+)$/.exec(argument) ?? [];
  const paths = [resolve(file), resolve(app, file)]
    .filter((path) => existsSync(path))
    .map((path) => relative(realpathSync(app), join(realpathSync(dirname(path)), basename(path))).split(sep));
  if (paths.length === 0) throw new Error("no such file");
  const inside = paths.find(([first]) => first !== "..");
  if (!inside) throw new Error(`lies outside the app folder ${resolve(app)}: give --app the folder that holds it`);
  return `./${inside.join("/")}${name === "default" ? "" : `#${name}`}`;
}

export async function manifestsOfSchedule(app: string, reference: string, scheduler?: string): Promise<Manifest[]> {
  const schedule = await loadExport(app, reference);
  if (!isSchedule(schedule)) {
    throw new Error(
      `${reference} is not a schedule: export the result of defineSchedule, as default or named after a #`,
    );
  }
  return schedule.jobs.map(({ name, labels, spec: { suspend, ...spec } }) => ({
    // A stated `suspend: false` would undo an operator's suspension at each deploy.
    ...toManifest(name, { ...(scheduler && { scheduler }), ...spec, ...(suspend && { suspend }), handler: reference }),
    metadata: { name, labels: { ...labels, [DEFINED_IN_CODE_LABEL]: "true" } },
  }));
}
