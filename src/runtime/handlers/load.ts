import { realpath, stat } from "node:fs/promises";
import { isAbsolute, relative, resolve, sep } from "node:path";
import { pathToFileURL } from "node:url";
import type { Clock } from "../../lib/clock.js";
import { errorLine } from "../../lib/error-text.js";
import type { Handler, HandlerClass, HandlerFunction } from "./context.js";
import { importAgain, latestCopy } from "./import-again.js";
import { isSchedule } from "./schedule.js";

const FIRST_RETRY_MS = 1000;

/** Its message names the reference and the fix. */
export class LoadError extends Error {}

export type Exports = Record<string, unknown>;

/** Gives the handler that a job refers to. */
export type Loader = (reference: string, jobName: string) => Promise<Handler>;

/** A module's exports as its author wrote them, be it an ES module, CommonJS, or TypeScript compiled to that. */
export async function importExports(file: string, again = false): Promise<Exports> {
  const url = pathToFileURL(file).href;
  const namespace = (await (again ? importAgain(url) : import(latestCopy(url)))) as Exports;
  const commonJs = require.cache[file]?.exports as Exports | undefined;
  // Node finds only some of a CommonJS module's names, and takes the whole of `exports` for its default.
  if (commonJs === undefined || commonJs !== namespace.default) return namespace;
  return commonJs.__esModule ? commonJs : { ...commonJs, default: commonJs };
}

/** The value that `./module#export` refers to. Whoever writes a ScheduledJob may run only the app's own code. */
export async function loadExport(appDir: string, reference: string, again = false): Promise<unknown> {
  const [path = "", name = "default"] = reference.split("#");
  const file = await confine(appDir, path);
  const exports = await importExports(file, again).catch((cause: unknown) => {
    const isTypeScript =
      /\.[cm]?ts$/.test(file) && (cause as NodeJS.ErrnoException | undefined)?.code === "ERR_UNKNOWN_FILE_EXTENSION";
    const why = isTypeScript
      ? "this Node cannot run TypeScript. Name the compiled file, or use --import tsx."
      : errorLine(cause);
    throw new LoadError(`${path} failed to load: ${why}`, { cause });
  });
  if (Object.hasOwn(exports, name)) return exports[name];
  throw new LoadError(`${path} has no ${name === "default" ? "default export" : `export ${name}`}. ${offer(exports)}`);
}

export async function loadHandler(appDir: string, reference: string, jobName: string): Promise<Handler> {
  return toHandler(await loadExport(appDir, reference), reference, jobName);
}

export function toHandler(value: unknown, reference: string, jobName: string): Handler {
  if (isSchedule(value)) {
    const defined = value.jobs.find(({ name }) => name === jobName);
    if (defined) return defined.handler;
    throw new LoadError(
      `The schedule in ${reference} defines no job ${jobName}. Define it, or delete this ScheduledJob.`,
    );
  }
  if (typeof value !== "function") {
    // Such as `module.exports = { a, b }`, referred to without a name.
    const fix = reference.includes("#") ? "" : ` ${offer(Object(value) as Exports)}`;
    throw new LoadError(`${reference} is not a function, or a class with handle(context).${fix}`);
  }
  if ("handle" in Object(value.prototype)) return { kind: "class", Class: value as HandlerClass };
  const source = Function.prototype.toString.call(value);
  if (!/^class\b/.test(source)) return { kind: "function", call: value as HandlerFunction };
  // As a field, own or inherited, `handle` exists only on an instance.
  if (/\b(handle|extends)\b/.test(source)) return { kind: "class", Class: value as HandlerClass };
  throw new LoadError(`The class ${reference} has no method handle(context). Add one, or export a function.`);
}

/** Loads each handler once. Given a clock, it tries a module that failed again: it may have needed a database. */
export function appLoader(appDir: string, clock?: Pick<Clock, "monotonic">): Loader {
  const loads = new Map<string, { value: Promise<unknown>; failingSince?: number; retryAt?: number }>();
  return async (reference, jobName) => {
    let load = loads.get(reference);
    if (!load || (clock && clock.monotonic() >= (load.retryAt ?? Infinity))) {
      const next: typeof load = {
        value: loadExport(appDir, reference, load !== undefined),
        failingSince: load?.failingSince,
      };
      next.value.catch((error: LoadError) => {
        if (!error.cause) return void loads.delete(reference);
        const now = clock?.monotonic() ?? 0;
        next.failingSince ??= now;
        // Node never frees a module, so each try costs memory for good. This makes some 70 in a year.
        next.retryAt = now + Math.max(FIRST_RETRY_MS, (now - next.failingSince) / 4);
      });
      loads.set(reference, (load = next));
    }
    return toHandler(await load.value, reference, jobName);
  };
}

function offer(exports: Exports): string {
  const names = Object.keys(exports).filter((name) => typeof exports[name] === "function" || isSchedule(exports[name]));
  return names.length > 0 ? `Name one of these after #: ${names.join(", ")}.` : "It exports no function.";
}

async function confine(appDir: string, path: string): Promise<string> {
  const root = await realpath(appDir);
  const assertInside = (file: string): string => {
    const steps = relative(root, file).split(sep);
    const where = steps[0] === ".." || isAbsolute(relative(root, file)) ? `outside the app folder ${root}` : undefined;
    if (!where && !steps.includes("node_modules")) return file;
    throw new LoadError(
      `${path} lies ${where ?? "in node_modules"}. Name a file of the app that re-exports the handler.`,
    );
  };
  // Checked before looking too, so that the answer tells nothing of which files exist elsewhere.
  const file = await realpath(assertInside(resolve(root, path))).catch(() => undefined);
  if (file && (await stat(assertInside(file))).isFile()) return file;
  throw new LoadError(
    `There is no file ${path} in ${root}. Give the path with its extension, and check that the image has it.`,
  );
}
