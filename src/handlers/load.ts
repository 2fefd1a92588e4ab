import { readFile, realpath, stat } from "node:fs/promises";
import { createRequire } from "node:module";
import { isAbsolute, relative, resolve, sep } from "node:path";
import { pathToFileURL } from "node:url";
import type { Clock } from "../lib/clock.js";
import { errorLine } from "../lib/error-text.js";
import { learnSecrets } from "../lib/masking.js";
import type { Handler } from "./context.js";
import { exportsNothing } from "./exports-nothing.js";
import { latestCopy } from "./import-again.js";
import { loadAgain } from "./require-again.js";
import { LoadError, offer, toHandler, type Exports } from "./to-handler.js";

const FIRST_RETRY_MS = 1000;

/** Gives the handler that a job refers to. */
export type Loader = (reference: string, jobName: string) => Promise<Handler>;

/** A module's exports as its author wrote them, be it an ES module, CommonJS, or TypeScript compiled to that. */
export async function importExports(file: string, again = false): Promise<Exports> {
  const url = pathToFileURL(file).href;
  try {
    const namespace = (await (again ? loadAgain(url) : import(/* webpackIgnore: true */ latestCopy(url)))) as Exports;
    const commonJs: unknown = createRequire(file).cache[file]?.exports;
    // Node finds only some of a CommonJS module's names, and takes the whole of `exports` for its default. So does jiti.
    const isCommonJs = commonJs !== undefined && commonJs === namespace.default;
    const isCompiled = Object.keys(namespace).length === 1 && (Object(namespace.default) as Exports).__esModule;
    return isCommonJs || isCompiled ? await fromCommonJs(namespace.default) : namespace;
  } catch (error) {
    // Jest has no import() unless Node is given a flag. Its require also applies the test's transforms and mocks.
    if (!/--experimental-vm-modules/.test(String(error))) throw error;
    return await fromCommonJs(createRequire(file)(file));
  } finally {
    learnSecrets();
  }
}

async function fromCommonJs(given: unknown): Promise<Exports> {
  // With a top-level await, webpack exports a promise.
  const exports = (await given) as Exports;
  return exports.__esModule ? exports : { ...exports, default: exports };
}

/** Why a module did not load, with the fix where that is known. */
export function loadFailure(cause: unknown): string {
  const line = errorLine(cause);
  if (/Unknown file extension "\.[cm]?ts"/.test(line))
    return "this Node cannot run TypeScript. Name the compiled file, or use --import tsx.";
  if (!line.includes("Dynamic require of")) return line;
  return `${line}. An ES module bundle has no require. Give esbuild --banner:js="import { createRequire } from 'node:module'; const require = createRequire(import.meta.url);", or --packages=external.`;
}

/** The value that `./module#export` refers to. Whoever writes a ScheduledJob may run only the app's own code. */
export async function loadExport(appDir: string, reference: string, again = false): Promise<unknown> {
  const [path = "", name = "default"] = reference.split("#");
  const file = await confine(appDir, path);
  // To load a script is to run it: in `check`, and in every replica at each start.
  if (exportsNothing(await readFile(file, "utf8"), file)) {
    throw new LoadError(
      `${path} exports nothing, so it was not run. Move its work into an exported function, or run it as a job with a command: see docs/cronjobs.md.`,
    );
  }
  const exports = await importExports(file, again).catch((cause: unknown) => {
    throw new LoadError(`${path} failed to load: ${loadFailure(cause)}`, { cause });
  });
  if (Object.hasOwn(exports, name)) return exports[name];
  throw new LoadError(`${path} has no ${name === "default" ? "default export" : `export ${name}`}. ${offer(exports)}`);
}

export async function loadHandler(appDir: string, reference: string, jobName: string): Promise<Handler> {
  return toHandler(await loadExport(appDir, reference), reference, jobName);
}

/**
 * Loads each handler once. With a clock, a module that failed to load is tried again later, since it may only have
 * needed a database that was down.
 */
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
        // Node never frees a module, so each try costs memory for good. This backoff makes about 70 tries in a year.
        next.retryAt = now + Math.max(FIRST_RETRY_MS, (now - next.failingSince) / 4);
      });
      loads.set(reference, (load = next));
    }
    return toHandler(await load.value, reference, jobName);
  };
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
  // The path is also checked before the disk is read, so that an error cannot reveal which files exist outside the app.
  const file = await realpath(assertInside(resolve(root, path))).catch(() => undefined);
  if (file && (await stat(assertInside(file))).isFile()) return file;
  throw new LoadError(
    `There is no file ${path} in ${root}. Give the path with its extension, and check that the image has it.`,
  );
}
