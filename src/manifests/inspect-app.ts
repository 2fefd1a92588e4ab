import { resolve } from "node:path";
import type { ScheduledJob } from "../api/scheduled-job.js";
import { loadHandler } from "../handlers/load.js";
import { boot, type Hooks } from "../handlers/boot.js";
import { containApp, type Containment } from "./contain-app.js";
import { messageOf } from "../lib/error-text.js";
import { isFolder, isModule } from "./inputs.js";
import { counted, formatProblem, type FileProblem } from "./problem.js";
import { readJobs, type ReadOptions, type SourcedJob } from "./read-jobs.js";

export interface InspectOptions extends Omit<ReadOptions, "guard"> {
  import?: string[];
  /** Jobs of a cluster, whose handlers must still load. */
  deployed?: ScheduledJob[];
}

export interface Inspection {
  jobs: SourcedJob[];
  problems: FileProblem[];
  /** The only way left to print a result and end the process. */
  exit: Containment["exit"];
}

/** Boots the app as a scheduler would, reads the jobs, and tears the app down. For commands only: see `containApp`. */
export async function inspectApp(files: string[], options: InspectOptions): Promise<Inspection> {
  const app = resolve(options.app);
  if (!(await isFolder(app).catch(() => false))) throw new Error(`--app ${options.app} is not a folder`);
  const { guard, uncaughtErrors, exit } = containApp();
  const problems: FileProblem[] = [];
  const report = (file: string) => (error: unknown) => void problems.push({ file, message: messageOf(error) });

  const hooks: Hooks | undefined = await guard(() => boot(app, options.import)).catch(report(options.app));
  // Without its loader or set-up, the app's code would only fail in misleading ways.
  if (!hooks) return { jobs: [], problems, exit };
  const read = await readJobs(files, { ...options, app, guard });
  for (const handler of new Set(options.deployed?.flatMap(({ spec }) => spec.handler ?? []))) {
    const [{ metadata }, ...others] = options.deployed!.filter(({ spec }) => spec.handler === handler) as [
      ScheduledJob,
      ...ScheduledJob[],
    ];
    const more = others.length > 0 ? ` and ${others.length} more` : "";
    await guard(() => loadHandler(app, handler, metadata.name)).catch(
      report(`the cluster's job ${metadata.name}${more}`),
    );
  }
  await guard(async () => await hooks.teardown?.()).catch(report("teardown"));
  uncaughtErrors.forEach(report(options.app));
  return { jobs: read.jobs, problems: [...read.problems, ...problems], exit };
}

/** The jobs of one schedule module. With any problem, prints it and ends the process. */
export async function inspectSchedule(file: string, options: InspectOptions): Promise<Inspection> {
  if (!isModule(file)) {
    throw new Error(`${file} is not a schedule module such as schedule.js: manifests go to kubectl apply as they are`);
  }
  const inspection = await inspectApp([file], options);
  if (inspection.problems.length > 0) await inspection.exit(1, "", reportProblems(inspection.problems));
  return inspection;
}

export function reportProblems(problems: FileProblem[]): string {
  if (problems.length === 0) return "";
  return `${problems.map(formatProblem).join("\n")}\n${counted(problems.length, "problem")} found.\n`;
}
