import { MAX_DEPTH } from "./exact-json.js";

/**
 * Copying stops here so that it cannot overflow the stack. `validateJson` refuses anything deeper than `MAX_DEPTH`,
 * but counts from a value such as `args`, so this limit leaves room for the objects around that value.
 */
const MAX_COPY_DEPTH = 2 * MAX_DEPTH;

/**
 * Copies plain objects, arrays and Dates, at any depth, so that later changes to them do not reach the copy. Unlike
 * `structuredClone`, it keeps all else as it is, such as a signal, a callback or an instance of a class.
 */
export function snapshot(original: unknown): unknown {
  const copies = new Map<object, object>();

  function copy(value: unknown, depth: number): unknown {
    if (value instanceof Date) return new Date(value);
    if (!isPlain(value) || depth > MAX_COPY_DEPTH) return value;
    if (!copies.has(value)) {
      // A field that refers back to `value` finds this entry and keeps the original, so a cycle ends the recursion.
      copies.set(value, value);
      copies.set(value, copyFields(value, depth + 1));
    }
    return copies.get(value);
  }

  function copyFields(value: object, depth: number): object {
    if (Array.isArray(value)) return value.map((item) => copy(item, depth));
    return Object.fromEntries(Object.entries(value).map(([key, field]) => [key, copy(field, depth)]));
  }

  return copy(original, 0);
}

/** An array, an object literal or an object with no prototype, but not an instance of another class. */
function isPlain(value: unknown): value is object {
  if (typeof value !== "object" || value === null) return false;
  return Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value) as object | null);
}
