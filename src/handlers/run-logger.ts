// `context.log`: the app's pino logger, or ours, with secrets masked and the run's own fields protected.
import { format } from "node:util";
import type { Logger } from "pino";
import { isError, maskFields } from "../lib/mask-fields.js";
import { mask } from "../lib/masking.js";

/**
 * The `logs` command relies on these fields. So a handler's own field of such a name is logged as `fields.job` and so
 * on.
 */
export const OWN_FIELDS = ["level", "time", "msg", "job", "runId", "attempt"];
export const RENAMED = "fields.";

export function runLogger(log: Logger): Logger {
  return new Proxy(log, {
    get(target, name, receiver) {
      if (name === "child") {
        return (bindings: object, options?: object) => runLogger(target.child(safeFields(bindings, true), options));
      }
      if (typeof name !== "string" || !Object.hasOwn(target.levels.values, name))
        return Reflect.get(target, name, receiver) as unknown;
      return (...args: unknown[]) => {
        if (target.isLevelEnabled(name)) target[name as "info"](...safeArguments(args));
      };
    },
  });
}

function safeArguments(args: unknown[]): [object, string | undefined] {
  const [first, ...rest] = args;
  const hasFields = typeof first === "object" || (first === undefined && rest.length > 0);
  const fields = (isError(first) ? { err: first } : hasFields ? (first ?? {}) : {}) as { err?: unknown };
  const [template, ...values] = hasFields ? rest : args;
  if (template === undefined) {
    const message = isError(fields.err) && !("msg" in fields) ? mask(fields.err.message) : undefined;
    return [safeFields(fields, message !== undefined), message];
  }
  // In pino, %o and %O give JSON.
  const text =
    typeof template === "string" ? template.replace(/%[oO]/g, values.length ? "%j" : "$&") : maskFields(template);
  return [safeFields(fields, true), mask(format(text, ...values.map((value) => maskFields(value))))];
}

function safeFields(fields: object, hasMessage: boolean): object {
  const isTaken = (key: string): boolean => OWN_FIELDS.includes(key) && (hasMessage || key !== "msg");
  const copy = maskFields(fields);
  const entries = Object.entries(typeof copy === "object" && copy ? copy : { value: copy });
  return Object.fromEntries(entries.map(([key, value]) => [isTaken(key) ? RENAMED + key : key, value]));
}
