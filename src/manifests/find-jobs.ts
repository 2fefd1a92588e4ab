import { basename, resolve } from "node:path";
import { messageOf } from "../lib/error-text.js";
import { API_VERSION, KIND } from "../api/names.js";
import { candidatesIn, type Found } from "./candidates.js";
import { isFolder, isModule, manifestsUnder, readText, STDIN } from "./inputs.js";
import { manifestsOfSchedule, referenceTo } from "./schedule-module.js";

/** Runs a step that loads the app's code. */
export type Guard = <T>(load: () => Promise<T>) => Promise<T>;

export interface FindOptions {
  app: string;
  /** For the jobs of a schedule module that name none. */
  scheduler?: string;
  guard?: Guard;
}

const FILE_ERRORS = new Map([
  ["ENOENT", "no such file or folder"],
  ["EACCES", "cannot be read: permission denied"],
]);

/** Whatever is meant as a ScheduledJob in the FILE arguments, and what kept any of them from being read. */
export async function findJobs(files: string[], options: FindOptions): Promise<Found> {
  const { app, scheduler, guard = (load) => load() } = options;
  const all: Found = { candidates: [], problems: [] };
  const seen = new Set<string>();
  let hasSchedule = false;
  let withCronJob: string | undefined;

  async function read(path: string, isInFolder: boolean): Promise<void> {
    if (seen.has(resolve(path))) return;
    seen.add(resolve(path));
    const file = path === STDIN ? "stdin" : path;
    try {
      if (isModule(path)) {
        const manifests = await guard(() => manifestsOfSchedule(resolve(app), referenceTo(path, app), scheduler));
        all.candidates.push(...manifests.map((manifest) => ({ file, value: { ...manifest } })));
        hasSchedule = true;
      } else if (await isFolder(path)) {
        for (const child of await manifestsUnder(path)) await read(child, true);
      } else {
        const text = await readText(path);
        // A folder also holds files, such as a tsconfig.json with comments, whose syntax is no concern of ours.
        if (isInFolder && !/scheduledjob|handler/i.test(text)) {
          if (/\bkind\W+CronJob\b/.test(text)) withCronJob ??= path;
          return;
        }
        const { candidates, problems, hasCronJob } = candidatesIn(text, file);
        if (hasCronJob) withCronJob ??= path;
        all.candidates = all.candidates.concat(candidates);
        all.problems = all.problems.concat(problems);
      }
    } catch (error) {
      const code = isModule(path) ? undefined : (error as NodeJS.ErrnoException).code;
      all.problems.push({ file, line: lineIn(path, error), message: FILE_ERRORS.get(code ?? "") ?? messageOf(error) });
    }
  }

  for (const file of files) await read(file, false);
  // An empty schedule is how an app removes its last job.
  if (all.candidates.length + all.problems.length === 0 && !hasSchedule && files.length > 0) {
    all.problems.push({
      file: files.map((file) => (file === STDIN ? "stdin" : file)).join(", "),
      message: withCronJob
        ? `no ScheduledJob found, but a CronJob. To get its ScheduledJob: scheduledjobs adopt -f ${withCronJob}`
        : `no ScheduledJob found: a manifest has apiVersion: ${API_VERSION} and kind: ${KIND}, and a schedule module is named by its own path`,
    });
  }
  return all;
}

/** The line of a module at which loading it failed, from the stack. */
function lineIn(path: string, error: unknown): number | undefined {
  const cause = error instanceof Error ? error.cause : undefined;
  const [name] = basename(path).split("#");
  const [, rest] = cause instanceof Error ? (cause.stack?.split(`/${name}:`) ?? []) : [];
  const digits = rest?.match(/^[1-9]\d*/)?.[0];
  return digits === undefined ? undefined : Number(digits);
}
