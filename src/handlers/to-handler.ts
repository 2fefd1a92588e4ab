// Whether an exported value is a handler, and of which kind.
import { types } from "node:util";
import type { Handler, HandlerClass, HandlerFunction, HandlerObject } from "./context.js";
import { findDefinedJob, isSchedule } from "./schedule.js";

export const USE_ASYNC = "Make it an async function that awaits its work.";
export const TAKES_CALLBACK = `takes a callback as its second parameter, and none is passed. ${USE_ASYNC}`;

/** Its message names the reference and the fix. */
export class LoadError extends Error {}

export type Exports = Record<string, unknown>;

export function toHandler(value: unknown, reference: string, jobName: string): Handler {
  const handler = classify(value, reference, jobName);
  const prototype = (handler.kind === "class" ? handler.Class.prototype : {}) as { handle?: HandlerObject["handle"] };
  const call = handler.kind === "function" ? handler.call : prototype.handle;
  const validationError = typeof call === "function" && validateForm(call);
  if (validationError) throw new LoadError(`${reference || "The handler"} ${validationError}`);
  return handler;
}

function classify(value: unknown, reference: string, jobName: string): Handler {
  if (isSchedule(value)) {
    const defined = findDefinedJob(value, jobName);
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

/** Why a function would return with its work undone, as far as that shows without calling it. */
export function validateForm(call: HandlerFunction): string | undefined {
  if (types.isGeneratorFunction(call)) return `is a generator, whose body would never run. ${USE_ASYNC}`;
  const parameters = /\(([^)]*)\)/.exec(Function.prototype.toString.call(call))?.[1] ?? "";
  return call.length > 1 && /,\s*(done|cb|callback|next)\s*,?\s*$/.test(parameters) ? TAKES_CALLBACK : undefined;
}

export function offer(exports: Exports): string {
  const names = Object.keys(exports).filter((name) => typeof exports[name] === "function" || isSchedule(exports[name]));
  return names.length > 0 ? `Name one of these after #: ${names.join(", ")}.` : "It exports no function.";
}
