import { existsSync } from "node:fs";
import { createRequire } from "node:module";
import { resolve } from "node:path";
import { errorLine } from "../../lib/error-text.js";
import type { Run } from "../../resource/scheduled-job.js";
import type { HandlerClass } from "./context.js";
import { importExports } from "./load.js";

/** A run as status records it, and whose it is. */
export interface JobRun extends Run {
  jobName: string;
}

/** What an `--import`ed module may export. */
export interface Hooks {
  /** Builds a handler class, such as through the app's dependency injection. */
  resolve?(this: void, Class: HandlerClass): unknown;
  /** Awaited after every recorded change of a run. If it throws, that is logged and changes nothing. */
  onRun?(this: void, run: JobRun): unknown;
  /** Awaited after the last handler has ended. */
  teardown?(this: void): unknown;
}

/** Imports files of the app, or packages such as a TypeScript loader, in order. A later one's hook replaces an earlier one's. */
export async function boot(appDir: string, imports: string | string[] = []): Promise<Hooks> {
  const hooks: Hooks = {};
  for (const specifier of [imports].flat()) {
    const exports = await importExports(locate(appDir, specifier)).catch((cause: unknown) => {
      throw new Error(`--import ${specifier} failed: ${errorLine(cause)}`, { cause });
    });
    for (const name of ["resolve", "onRun", "teardown"] as const) {
      const hook = exports[name];
      if (hook === undefined) continue;
      if (typeof hook !== "function")
        throw new Error(`--import ${specifier} exports ${name}, which must be a function.`);
      hooks[name] = hook as () => unknown;
    }
  }
  return hooks;
}

function locate(appDir: string, specifier: string): string {
  const file = resolve(appDir, specifier);
  try {
    return createRequire(resolve(appDir, "package.json")).resolve(existsSync(file) ? file : specifier);
  } catch (cause) {
    throw new Error(`--import ${specifier} is neither a file nor a package of the app in ${resolve(appDir)}.`, {
      cause,
    });
  }
}
