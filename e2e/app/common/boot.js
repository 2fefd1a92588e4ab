import { tell } from "./witness.js";

globalThis.booted = true;

export function resolve(Class) {
  return new Class({ builtBy: "resolve" });
}

export async function teardown() {
  if (globalThis.resolvedContext) await tell(globalThis.resolvedContext, "teardown");
}

globalThis.wrapped = new WeakSet();

export function around(context, run) {
  globalThis.wrapped.add(context);
  return run();
}
