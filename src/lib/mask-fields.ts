import { types } from "node:util";
import { stackOf } from "./error-text.js";
import { MASK } from "./mask.js";
import { maskLiterals } from "./mask-query-values.js";
import { isSecretName, mask } from "./masking.js";

const MAX_DEPTH = 20;
const FLAG_OR_HEADER = /^(--|x-)[\w-]+$|^(authorization|(set-)?cookie)$/i;
const SQL = /^\s*(insert\s+(ignore\s+)?into|delete\s+from|(update|select|with)\s)/i;
const BOUND_VALUES = ["params", "parameters", "bindings", "values"];

/** A copy as JSON would make it. `name` is what the value stands under: its key, or the item before it in a list. */
export function maskFields(value: unknown, name = "", ancestors: unknown[] = []): unknown {
  const isSecret = name.length <= 100 && isSecretName(name);
  if (typeof value === "string") return isSecret && value ? MASK : mask(value);
  if (typeof value === "number" && isSecret) return MASK;
  if (typeof value !== "object" || value === null) return value;
  if (ancestors.includes(value)) return "[Circular]";
  if (ancestors.length >= MAX_DEPTH) return "[Too deep]";
  const within = [...ancestors, value];
  if (isError(value)) return maskError(value, within);
  const { toJSON } = value as { toJSON?: (this: object) => unknown };
  if (typeof toJSON === "function") return maskFields(toJSON.call(value), name, within);
  if (Array.isArray(value)) {
    // As in a command's arguments, or a message's raw headers.
    const asName = (item: unknown): string => (typeof item === "string" && FLAG_OR_HEADER.test(item) ? item : "");
    return value.map((item, at) => maskFields(item, isSecret ? name : asName(value[at - 1]), within));
  }
  const fields = withoutQueryValues(Object.entries(value));
  return Object.fromEntries(fields.map(([key, field]) => [key, maskFields(field, key, within)]));
}

/** Database libraries keep a query on their errors: its SQL, which may have values written in, and its bound values. */
function withoutQueryValues(fields: [string, unknown][]): [string, unknown][] {
  const isSql = (key: string, field: unknown): field is string =>
    (key === "sql" || key === "query") && typeof field === "string" && SQL.test(field);
  if (!fields.some(([key, field]) => isSql(key, field))) return fields;
  return fields.map(([key, field]) => {
    if (isSql(key, field)) return [key, maskLiterals(field)];
    return [key, BOUND_VALUES.includes(key) ? MASK : field];
  });
}

/** Fields such as `code` and `status` stay. Those that hold objects go: clients keep the whole request in them. */
function maskError(error: Error, within: unknown[]): object {
  const plain = Object.entries(error).filter(([, field]) => Object(field) !== field);
  const fields = maskFields({ ...Object.fromEntries(plain), name: error.name, message: error.message }, "", within);
  // With no constructor, pino's own serializer takes the type from `name`.
  return Object.assign(Object.create(null) as object, fields, { stack: stackOf(error) });
}

export function isError(value: unknown): value is Error {
  return value instanceof Error || types.isNativeError(value);
}
