// The half of import-again.ts that runs on Node's loader thread. Neither half ever waits for the other.
// It runs as text, which `npm run generate` makes from this file. So it may import only Node's own modules.
import type { InitializeHook, ResolveHook } from "node:module";
import { receiveMessageOnPort, type MessagePort } from "node:worker_threads";

const copies = new Map<string, string>();
const originals = new Map<string, string>();
let port: MessagePort;

export const initialize: InitializeHook<MessagePort> = (given) => void (port = given);

/** Leads to the latest copy of a module, and reports what each copy imports. */
export const resolve: ResolveHook = async (specifier, context, nextResolve) => {
  const resolved = await nextResolve(specifier, context);
  for (let next = receiveMessageOnPort(port); next; next = receiveMessageOnPort(port)) {
    const [original, copy] = next.message as [string, string];
    copies.set(original, copy);
    originals.set(copy, original);
  }
  const parent = originals.get(context.parentURL ?? "");
  // A JSON module is not reported: it would only fail in the same way again, and importing it takes attributes.
  if (parent && resolved.format !== "json" && resolved.url.startsWith("file:"))
    port.postMessage([parent, resolved.url]);
  return { ...resolved, url: copies.get(resolved.url) ?? resolved.url };
};
