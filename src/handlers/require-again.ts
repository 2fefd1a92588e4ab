// Node keeps the failure of an ES module that was loaded with require(), and require() takes no new URL for a second
// try. So that module is imported again, and the copy that loaded is put in require's cache under the file's name.
import { createRequire, Module } from "node:module";
import { isAbsolute } from "node:path";
import { pathToFileURL } from "node:url";
import { importAgain } from "./import-again.js";
import type { Exports } from "./to-handler.js";

/**
 * With these codes, require() refuses the kind of module. Importing it instead would hide an error that every new
 * process has.
 */
const REFUSALS = ["ERR_REQUIRE_ESM", "ERR_REQUIRE_ASYNC_MODULE"];

/** For each error, the innermost require() that threw it, and that call's number. */
const failedRequires = new WeakMap<object, { file: string; call: number }>();
let isWatching = false;

/** Evaluates a module that has failed once more, and with it each module that failed under its imports and requires. */
export async function loadAgain(url: string, triedFiles = new Set<string>()): Promise<unknown> {
  watchRequires();
  for (;;) {
    try {
      return await importAgain(url);
    } catch (error) {
      const file = fileThatFailed(error);
      if (!file || triedFiles.has(file)) throw error;
      triedFiles.add(file);
      offerToRequire(file, (await loadAgain(pathToFileURL(file).href, triedFiles)) as Exports);
    }
  }
}

/** An error does not say which module threw it, so from the first retry on every require() is watched. */
function watchRequires(): void {
  if (isWatching) return;
  isWatching = true;
  const prototype: { require: (this: Module, id: string) => unknown } = Module.prototype;
  const original = prototype.require;
  let calls = 0;
  prototype.require = function (id) {
    const call = ++calls;
    try {
      return original.call(this, id);
    } catch (error) {
      if (error instanceof Error) noteFailure(error, call, this, id);
      throw error;
    }
  };
}

function noteFailure(error: NodeJS.ErrnoException, call: number, parent: Module, id: string): void {
  const isFromNestedCall = (failedRequires.get(error)?.call ?? 0) > call;
  if (isFromNestedCall || REFUSALS.includes(error.code ?? "")) return;
  try {
    const file = createRequire(parent.filename).resolve(id);
    if (isAbsolute(file)) failedRequires.set(error, { file, call });
  } catch {
    // The module does not exist, so there is nothing to load again.
  }
}

/** The app may have caught the error of a require(), and thrown another with that as its cause. */
function fileThatFailed(error: unknown): string | undefined {
  if (!(error instanceof Error)) return undefined;
  return (failedRequires.get(error.cause as object) ?? failedRequires.get(error))?.file;
}

/** A CommonJS module has entered the cache by itself, and stays as it is. */
function offerToRequire(file: string, namespace: Exports): void {
  const module = new Module(file);
  module.filename = file;
  module.loaded = true;
  module.exports = asRequired(namespace);
  createRequire(file).cache[file] ??= module;
}

/** What require() gives for an ES module. It marks one that has a default export, for the sake of compiled imports. */
function asRequired(namespace: Exports): unknown {
  if ("module.exports" in namespace) return namespace["module.exports"];
  if (!("default" in namespace) || "__esModule" in namespace) return namespace;
  const marked = { __esModule: true };
  for (const name of Object.keys(namespace)) {
    Object.defineProperty(marked, name, { enumerable: true, get: () => namespace[name] });
  }
  return marked;
}
