/** Remembers the results for up to `limit` keys, and forgets the oldest first. */
export function memoise<Key, Value>(limit: number, compute: (key: Key) => Value): (key: Key) => Value {
  const results = new Map<Key, Value>();
  return (key) => {
    if (results.has(key)) return results.get(key) as Value;
    const result = compute(key);
    if (results.size >= limit) results.delete(results.keys().next().value as Key);
    results.set(key, result);
    return result;
  };
}
