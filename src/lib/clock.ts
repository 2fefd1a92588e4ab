export type Cancel = () => void;

export interface Clock {
  /** Wall time, which may step. */
  now(): number;
  /** Milliseconds from some fixed point, which never step. */
  monotonic(): number;
  /** Calls back once the wall clock has reached `time`, however it gets there. */
  at(time: number, callback: () => void): Cancel;
  /** Calls back after a delay on the monotonic clock. */
  after(delayMs: number, callback: () => void): Cancel;
}

/** Calls back once the code that is running has finished. Jest's fake timers would hold back queueMicrotask. */
export function soon(callback: () => void): void {
  void Promise.resolve().then(callback);
}

/** Doubling waits, for whatever fails again and again. */
export function backoffMs(failures: number, firstMs: number, longestMs: number): number {
  return Math.min(firstMs * 2 ** (failures - 1), longestMs);
}

/** Resolves to whether `work` was done within the limit. */
export function within(clock: Clock, limitMs: number, work: Promise<unknown>): Promise<boolean> {
  return new Promise((resolve, reject) => {
    const cancel = clock.after(limitMs, () => resolve(false));
    work.then(() => resolve(true), reject).finally(cancel);
  });
}
