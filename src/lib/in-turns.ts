/** Enough to keep a scheduler busy, and too few to overload the API server. */
const AT_ONCE = 10;

export async function inTurns<T>(items: T[], work: (item: T) => Promise<void>): Promise<void> {
  const line = items.values();
  const worker = async (): Promise<void> => {
    for (const item of line) await work(item);
  };
  await Promise.all(Array.from({ length: AT_ONCE }, worker));
}
