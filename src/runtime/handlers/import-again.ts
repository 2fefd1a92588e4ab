// Node keeps the error of a module that failed, for good, and so do all modules that import it. To try again, each of
// those gets a new URL. Modules that loaded keep theirs, so that the app still has one of each of its singletons.
import { register } from "node:module";
import { pathToFileURL } from "node:url";
import { MessageChannel, receiveMessageOnPort, type MessagePort } from "node:worker_threads";

/** By a module's own URL: that of its latest copy. */
const copies = new Map<string, string>();
/** Likewise: the modules that it imports, as far as a copy has shown them. */
const imports = new Map<string, Set<string>>();
let copiesMade = 0;
let hooks: MessagePort | undefined;

/** The URL under which a module is to be imported now. */
export function latestCopy(url: string): string {
  return copies.get(url) ?? url;
}

/** Evaluates a module that has failed once more, and with it each of its imports that failed. */
export async function importAgain(url: string): Promise<unknown> {
  const port = (hooks ??= registerHooks());
  // What a module imports is known only once a copy of it has been linked, so each round gets one level deeper.
  for (const known = new Set([url]); ;) {
    for (const [original, failedCopy] of await findFailed(known)) {
      if (latestCopy(original) !== failedCopy) continue;
      const copy = new URL(original);
      copy.searchParams.set("scheduledjobs-retry", String(++copiesMade));
      copies.set(original, copy.href);
      port.postMessage([original, copy.href]);
    }
    try {
      const copy = latestCopy(url);
      await evaluate(copy);
      return await import(copy);
    } catch (error) {
      const imported = importsOf(known, port).filter((each) => !known.has(each));
      const failed = await findFailed(new Set(imported));
      if (failed.size === 0) throw error;
      for (const each of failed.keys()) known.add(each);
    }
  }
}

function importsOf(modules: Set<string>, port: MessagePort): string[] {
  for (let next = receiveMessageOnPort(port); next; next = receiveMessageOnPort(port)) {
    const [parent, child] = next.message as [string, string];
    imports.set(parent, (imports.get(parent) ?? new Set<string>()).add(child));
  }
  return [...modules].flatMap((each) => [...(imports.get(each) ?? [])]);
}

async function findFailed(modules: Set<string>): Promise<Map<string, string>> {
  const failed = new Map<string, string>();
  for (const original of modules) {
    const copy = latestCopy(original);
    await evaluate(copy).catch(() => failed.set(original, copy));
  }
  return failed;
}

/** Through a module that only imports it: V8 aborts the process if it is asked for a part of a cycle that failed. */
function evaluate(url: string): Promise<unknown> {
  return import(`data:text/javascript,${encodeURIComponent(`import ${JSON.stringify(url)};`)}`);
}

function registerHooks(): MessagePort {
  const { port1, port2 } = new MessageChannel();
  register("./import-again-hooks.js", { parentURL: pathToFileURL(__filename), data: port2, transferList: [port2] });
  return port1;
}
