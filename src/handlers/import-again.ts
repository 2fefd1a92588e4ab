// Node caches the error of a module that failed, and of every module that imports it, for the life of the process. To
// try again, each of those modules is imported under a new URL, which makes a "copy" of it. Modules that loaded keep
// their URLs, so that the app still has only one of each of its singletons.
import { register } from "node:module";
import { MessageChannel, receiveMessageOnPort, type MessagePort } from "node:worker_threads";
import { IMPORT_AGAIN_HOOKS } from "../lib/thread-sources.generated.js";

/** The URL of each module's latest copy, by the module's own URL. */
const copies = new Map<string, string>();
/** What each module is known to import, by the module's own URL. */
const imports = new Map<string, Set<string>>();
let copiesMade = 0;
let hooks: MessagePort | undefined;

/** The URL under which a module is to be imported now. */
export function latestCopy(url: string): string {
  return copies.get(url) ?? url;
}

/** Evaluates a module that has failed once more, and with it each of its imports that failed. */
export async function importAgain(url: string): Promise<unknown> {
  // A module's imports are known only once a copy of it has been linked, so each round finds one more level of them.
  // The rounds end, because a module joins `toRetry` only once, and a copy that loaded is never replaced.
  for (const toRetry = new Set([url]); ;) {
    for (const [original, failedCopy] of copies.has(url) ? await findFailed(toRetry) : [[url, url] as const]) {
      if (latestCopy(original) === failedCopy) makeCopy(original);
    }
    const copiesBefore = new Map(copies);
    try {
      await evaluate(url);
      return await import(/* webpackIgnore: true */ latestCopy(url));
    } catch (error) {
      const imported = [...toRetry].flatMap((each) => [...(knownImports().get(each) ?? [])]);
      const failed = await findFailed(imported);
      const newlyFailed = [...failed.keys()].filter((each) => !toRetry.has(each));
      // Another handler's retry may have loaded a new copy of an import, after this round had linked to the failed one.
      const isErrorStale = imported.some((each) => !failed.has(each) && copies.get(each) !== copiesBefore.get(each));
      if (newlyFailed.length === 0 && !isErrorStale) throw error;
      for (const each of newlyFailed) toRetry.add(each);
    }
  }
}

function makeCopy(original: string): void {
  const copy = new URL(original);
  copy.searchParams.set("scheduledjobs-retry", String(++copiesMade));
  copies.set(original, copy.href);
  (hooks ??= registerHooks()).postMessage([original, copy.href]);
}

/** Gives the copies that failed, by their modules' own URLs. */
async function findFailed(modules: Iterable<string>): Promise<Map<string, string>> {
  const failed = new Map<string, string>();
  for (const original of modules) {
    const copy = latestCopy(original);
    await evaluate(original).catch(() => failed.set(original, copy));
  }
  return failed;
}

/**
 * Imports a module's latest copy. V8 aborts the process if a member of a failed cycle is imported directly, so a module
 * that others import is reached through a wrapper module. Other modules get no wrapper, because a CommonJS module that
 * fails under one leaves an unhandled rejection.
 */
function evaluate(original: string): Promise<unknown> {
  const copy = latestCopy(original);
  const isImported = [...knownImports().values()].some((each) => each.has(original));
  return import(/* webpackIgnore: true */ isImported ? asModule(`import ${JSON.stringify(copy)};`) : copy);
}

function asModule(source: string): string {
  return `data:text/javascript,${encodeURIComponent(source)}`;
}

function knownImports(): Map<string, Set<string>> {
  for (let next; hooks && (next = receiveMessageOnPort(hooks));) {
    const [parent, child] = next.message as [string, string];
    imports.set(parent, (imports.get(parent) ?? new Set<string>()).add(child));
  }
  return imports;
}

function registerHooks(): MessagePort {
  const { port1, port2 } = new MessageChannel();
  register(asModule(IMPORT_AGAIN_HOOKS), { data: port2, transferList: [port2] });
  return port1;
}
