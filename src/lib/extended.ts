/**
 * The same as `{ ...base, ...more }`, for objects that are made by the thousand. When a field is added to a spread copy,
 * V8 gives that copy a hidden class of its own, which costs 500 bytes and slows down every read of it.
 */
export function extended<T extends object>(base: T, more?: Partial<T>): T {
  return Object.assign({}, base, more);
}
