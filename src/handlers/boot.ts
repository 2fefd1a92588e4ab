import { existsSync } from "node:fs";
import Module, { createRequire } from "node:module";
import { resolve } from "node:path";
import { messageOf } from "../lib/error-text.js";
import type { Run } from "../api/scheduled-job.js";
import type { HandlerClass, JobContext } from "./context.js";
import { importExports, loadFailure } from "./load.js";
import type { Exports } from "./to-handler.js";

/** A run as status records it, and whose it is. */
export interface JobRun extends Run {
  jobName: string;
}

/** What `onRun` gets. */
export interface HeardRun extends JobRun {
  namespace: string;
  labels: Record<string, string>;
  /** The handler's arguments: those of the spec, overridden by those of the request. */
  args: Record<string, unknown>;
}

/** What an `--import`ed module may export. */
export interface Hooks {
  /** Builds a handler class, such as through the app's dependency injection. */
  resolve?(this: void, Class: HandlerClass): unknown;
  /** Wraps every attempt, in both modes. `run` calls the handler, and rejects with its real error. */
  around?(this: void, context: JobContext, run: () => Promise<unknown>): unknown;
  /**
   * Called at least once for every run that ends, and so called again if it throws. For other changes of a run it is
   * called at most once.
   */
  onRun?(this: void, run: HeardRun): unknown;
  /** Awaited after the last handler has ended. */
  teardown?(this: void): unknown;
}

/** The hooks of several modules. Each `onRun` is a listener of its own, so that one that is down holds up no other. */
export type BootedHooks = Omit<Hooks, "onRun"> & { onRuns: NonNullable<Hooks["onRun"]>[] };

/** Imports files of the app, or packages such as a TypeScript loader, in order. */
export async function boot(appDir: string, imports: string | string[] = []): Promise<BootedHooks> {
  const modules: Hooks[] = [];
  for (const specifier of [imports].flat()) {
    const exports = await importAsNode(resolve(appDir), specifier).catch((cause: unknown) => {
      const why = isNotFound(cause, specifier)
        ? `is neither a file nor a package of the app in ${resolve(appDir)}.`
        : `failed: ${loadFailure(cause)}`;
      throw new Error(`--import ${specifier} ${why}`, { cause });
    });
    // A loader such as tsx exports Node's own `resolve` hook, which builds no handlers.
    if (typeof exports.load === "function" && typeof exports.initialize === "function") continue;
    for (const name of ["resolve", "around", "onRun", "teardown"] as const) {
      if (exports[name] !== undefined && typeof exports[name] !== "function")
        throw new Error(`--import ${specifier} exports ${name}, which must be a function.`);
    }
    modules.push(exports);
  }
  return combine(modules);
}

/** A later module goes inside an earlier one: its `around` is called second, and its `teardown` first. */
function combine(modules: Hooks[]): BootedHooks {
  const all = <Name extends keyof Hooks>(name: Name): NonNullable<Hooks[Name]>[] => [
    ...new Set(modules.map((hooks) => hooks[name]).filter((hook) => hook !== undefined)),
  ];
  const arounds = all("around");
  return {
    resolve: all("resolve").at(-1),
    around:
      arounds[0] &&
      arounds.reduce((outer, inner) => (context, run) => outer(context, () => runAround(inner, context, run))),
    onRuns: all("onRun"),
    async teardown() {
      const failures: unknown[] = [];
      for (const teardown of all("teardown").reverse())
        await Promise.resolve()
          .then(teardown)
          .catch((error) => failures.push(error));
      if (failures.length > 0) throw failures[0];
    },
  };
}

/**
 * Calls an `around` hook. The handler decides the outcome: a hook that swallows the handler's error, forgets to await
 * it, or fails after it has succeeded changes nothing. A hook can only replace the handler's error with another.
 */
export async function runAround(
  around: NonNullable<Hooks["around"]>,
  context: JobContext,
  run: () => Promise<unknown>,
): Promise<unknown> {
  let running: Promise<unknown> | undefined;
  const runOnce = (): Promise<unknown> => {
    (running ??= run()).catch(() => {});
    return running;
  };
  try {
    await around(context, runOnce);
  } catch (error) {
    const hasSucceeded = await running?.then(
      () => true,
      () => false,
    );
    if (!hasSucceeded) throw error;
    context.log.error({ err: error }, "around failed after the handler had succeeded");
  }
  if (!running) throw new Error("around returned without calling run(), so the handler did not run.");
  return running;
}

/** Takes all that `node --import` would take in the app's folder, and also a path as `require` would take it. */
async function importAsNode(appDir: string, specifier: string): Promise<Exports> {
  const parent = resolve(appDir, "package.json");
  const asRequired = (request: string): Promise<Exports> => importExports(createRequire(parent).resolve(request));
  const file = resolve(appDir, specifier);
  if (existsSync(file) || specifier.startsWith(".")) return asRequired(file);
  try {
    const namespace = await importFrom(parent)(specifier);
    return { ...(Object(namespace.default) as Exports), ...namespace };
  } catch (error) {
    // Fall back to require's resolution only if the specifier itself was not found, and not a module that it imports.
    if (messageOf(error).includes(`imported from ${parent}`) || codeOf(error) === "MODULE_NOT_FOUND")
      return asRequired(specifier);
    throw error;
  }
}

/** An import() that resolves as if it stood in that file. Node has no stable way to name the parent. */
function importFrom(parent: string): (specifier: string) => Promise<Exports> {
  const module = new Module(parent) as Module & { _compile(code: string, file: string): void };
  module._compile("module.exports = (specifier) => import(specifier);", parent);
  return module.exports as (specifier: string) => Promise<Exports>;
}

function isNotFound(error: unknown, specifier: string): boolean {
  const missing = /^Cannot find module '([^']*)'/.exec(messageOf(error))?.[1];
  return codeOf(error) === "MODULE_NOT_FOUND" && missing?.endsWith(specifier.replace(/^[./]+/, "")) === true;
}

function codeOf(error: unknown): string {
  return String((error as NodeJS.ErrnoException | undefined)?.code);
}
