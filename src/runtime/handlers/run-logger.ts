// `context.log`: the app's pino logger, or ours, with secrets masked and the run's own fields protected.
import { format, types } from "node:util";
import type { Logger } from "pino";
import { stackOf } from "../../lib/error-text.js";
import { isSecretName, mask, MASK } from "../../lib/masking.js";

/** A handler's field of one of these names is logged as `fields.job` and so on, since `logs` goes by the real ones. */
export const OWN_FIELDS = ["level", "time", "msg", "job", "runId", "attempt"];
export const RENAMED = "fields.";

const MAX_DEPTH = 20;
const FLAG_OR_HEADER = /^(--|x-)[\w-]+$|^(authorization|(set-)?cookie)$/i;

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
  const text = typeof template === "string" ? template.replace(/%[oO]/g, values.length ? "%j" : "$&") : safe(template);
  return [safeFields(fields, true), mask(format(text, ...values.map((value) => safe(value))))];
}

function safeFields(fields: object, hasMessage: boolean): object {
  const isTaken = (key: string): boolean => OWN_FIELDS.includes(key) && (hasMessage || key !== "msg");
  const copy = safe(fields);
  const entries = Object.entries(typeof copy === "object" && copy ? copy : { value: copy });
  return Object.fromEntries(entries.map(([key, value]) => [isTaken(key) ? RENAMED + key : key, value]));
}

/** A copy as JSON would make it. `name` is what the value stands under: its key, or the item before it in a list. */
function safe(value: unknown, name = "", ancestors: unknown[] = []): unknown {
  const isSecret = name.length <= 100 && isSecretName(name);
  if (typeof value === "string") return isSecret && value ? MASK : mask(value);
  if (typeof value === "number" && isSecret) return MASK;
  if (typeof value !== "object" || value === null) return value;
  if (ancestors.includes(value)) return "[Circular]";
  if (ancestors.length >= MAX_DEPTH) return "[Too deep]";
  const within = [...ancestors, value];
  if (isError(value)) return safeError(value, within);
  const { toJSON } = value as { toJSON?: (this: object) => unknown };
  if (typeof toJSON === "function") return safe(toJSON.call(value), name, within);
  if (Array.isArray(value)) {
    // As in a command's arguments, or a message's raw headers.
    const asName = (item: unknown): string => (typeof item === "string" && FLAG_OR_HEADER.test(item) ? item : "");
    return value.map((item, at) => safe(item, isSecret ? name : asName(value[at - 1]), within));
  }
  return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, safe(field, key, within)]));
}

/** Fields such as `code` and `status` stay. Those that hold objects go: clients keep the whole request in them. */
function safeError(error: Error, within: unknown[]): object {
  const plain = Object.entries(error).filter(([, field]) => Object(field) !== field);
  const fields = safe({ ...Object.fromEntries(plain), name: error.name, message: error.message }, "", within);
  // With no constructor, pino's own serializer takes the type from `name`.
  return Object.assign(Object.create(null) as object, fields, { stack: stackOf(error) });
}

function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}
