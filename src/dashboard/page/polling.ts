import { useLayoutEffect, useRef, useState } from "preact/hooks";
import { call, type CallError } from "./api.js";

/** With a poll each second, frozen data is marked within five. */
const LATE_MS = 2500;

export interface Polled<T> {
  /** The last answer. It stays through a failure, and while another `url` of the same subject is asked for. */
  value?: T;
  /** The `url` that gave it, and when. */
  from?: string;
  answeredAt?: number;
  error?: CallError;
  /** An answer is overdue, to this `url` or to one before it. */
  isLate?: boolean;
}

/** Has every poll ask again now. */
export function refreshAll(): void {
  dispatchEvent(new Event("refresh"));
}

/** Asks for `url` again and again, in a hidden tab too, since its title is in sight. Without one it rests. */
export function usePolled<T>(url: string | undefined, everyMs: number, subject = url): Polled<T> {
  const [state, setState] = useState<Polled<T> & { subject?: string }>({});
  const [isLate, setLate] = useState(false);
  // It outlasts a change of `url`, or else typing would put off the warning for as long as it went on.
  const lateTimer = useRef<number | undefined>(undefined);

  useLayoutEffect(() => {
    if (!url) return;
    let [turn, timer] = [0, 0];

    const ask = async (): Promise<void> => {
      const own = ++turn;
      clearTimeout(timer);
      lateTimer.current ??= window.setTimeout(() => setLate(true), LATE_MS);
      const change: Polled<T> = await call<T>(url).then(
        (value) => ({ value, from: url, answeredAt: Date.now(), error: undefined }),
        (error: CallError) => ({ error }),
      );
      if (own !== turn) return;
      clearTimeout(lateTimer.current);
      lateTimer.current = undefined;
      setLate(false);
      setState((before) => ({ ...(before.subject === subject && before), ...change, subject }));
      timer = window.setTimeout(again, change.error ? Math.min(everyMs, 3000) : everyMs);
    };
    const again = (): void => void ask();

    const listening = new AbortController();
    for (const event of ["refresh", "visibilitychange"]) addEventListener(event, again, { signal: listening.signal });
    again();
    return () => {
      turn++;
      clearTimeout(timer);
      listening.abort();
    };
  }, [url, everyMs, subject]);

  return { ...(state.subject === subject && state), isLate };
}

/** The value once it has stood still for a moment, for a query that is too costly to make at each key. */
export function useSettled<T>(value: T): T {
  const [settled, setSettled] = useState(value);
  useLayoutEffect(() => {
    const timer = setTimeout(() => setSettled(value), 300);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}
