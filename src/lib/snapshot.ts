import { MAX_DEPTH } from "./exact-json.js";

/**
 * Copies plain objects, arrays and Dates, at any depth, so that later changes to them do not reach the copy. Unlike
 * `structuredClone`, it keeps all else as it is, such as a signal, a callback or an instance of a class.
 */
export function snapshot(original: unknown): unknown {
  const copies = new Map<object, object>();

  function copy(value: unknown, depth: number): unknown {
    if (value instanceof Date) return new Date(value);
    // What is nested this deep is refused as JSON in any case, and copying it could overflow the stack.
    if (!isPlain(value) || depth > 2 * MAX_DEPTH) return value;
    if (!copies.has(value)) {
      // Until its copy is made, a value stands for itself, which ends a cycle.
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

/** An array, or an object that inherits nothing but what every object has. */
function isPlain(value: unknown): value is object {
  if (typeof value !== "object" || value === null) return false;
  return Array.isArray(value) || [Object.prototype, null].includes(Object.getPrototypeOf(value) as object | null);
}
