import type { Logger } from "pino";
import type { Invocation } from "../../runs/invocation.js";
import { parseDuration } from "../../time/duration.js";
import type { Hooks } from "./boot.js";
import type { Deferral, Handler, HandlerObject, JobContext } from "./context.js";

/** Gives the promise of the handler, holding on to it no longer than the handler itself does. */
export async function invoke(handler: Handler, context: JobContext, { resolve }: Hooks): Promise<unknown> {
  if (handler.kind === "function") return handler.call.call(undefined, context);
  const built = (await (handler.kind === "factory"
    ? handler.create()
    : resolve
      ? resolve(handler.Class)
      : new handler.Class(context.args as never))) as Partial<HandlerObject> | undefined;
  if (typeof built?.handle === "function") return built.handle(context);
  const maker =
    handler.kind === "factory"
      ? "The factory"
      : resolve
        ? `resolve(${handler.Class.name})`
        : `new ${handler.Class.name}`;
  throw new TypeError(`${maker} gave no object with handle(context).`);
}

export function createContext(
  invocation: Invocation,
  { log, signal, deferrals }: { log: Logger; signal: () => AbortSignal; deferrals: Set<unknown> },
): JobContext {
  const { jobName, runId, attempt, trigger, catchUp, idempotencyKey, lastSuccess } = invocation;
  return {
    ...{ jobName, runId, attempt, trigger, catchUp, idempotencyKey, log },
    scheduledAt: new Date(invocation.scheduledAt),
    lastSuccess: lastSuccess && {
      scheduledAt: new Date(lastSuccess.scheduledAt),
      finishedAt: new Date(lastSuccess.finishedAt),
    },
    // A copy: the original belongs to the cached resource.
    args: structuredClone(invocation.args),
    get signal() {
      return signal();
    },
    defer(duration): Deferral {
      // At least a second, so that a handler that always defers cannot flood the API server.
      const deferral = { deferMs: Math.max(parseDuration(duration), 1000) };
      deferrals.add(deferral);
      return deferral;
    },
  };
}
