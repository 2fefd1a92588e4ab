import { ApiError } from "../kube/client/api-error.js";
import type { Clock } from "../lib/clock.js";
import type { ScheduledJob } from "../api/scheduled-job.js";
import type { Jobs } from "./jobs.js";

/** What waiting for a scheduler takes. */
export interface Waiting {
  jobs: Jobs;
  clock: Clock;
  /** The user has stopped waiting. */
  signal?: AbortSignal;
}

const FIRST_POLL_MS = 50;
const LONGEST_POLL_MS = 1000;
/** A few hundred clients that wait this long make some ten reads a second. */
const LONGEST_BACKOFF_MS = 40_000;
const LONGEST_SLOWDOWN_MS = 8000;

/**
 * Gives a function that waits between two looks. It waits longer as time goes on, as the API server slows down, and by
 * `backoffMs`, so that many waiting clients do not keep the scheduler from the very writes that they wait for.
 */
export function pacer({ clock, signal }: Waiting): (backoffMs?: number) => Promise<void> {
  const began = clock.monotonic();
  let woke = began;
  return async (backoffMs = 0) => {
    const now = clock.monotonic();
    const leastMs = Math.min(FIRST_POLL_MS + (now - began) / 4, LONGEST_POLL_MS);
    const delayMs = leastMs + Math.min(backoffMs, LONGEST_BACKOFF_MS) + Math.min(2 * (now - woke), LONGEST_SLOWDOWN_MS);
    await new Promise<void>((resolve) => {
      const wake = (): void => {
        cancel();
        signal?.removeEventListener("abort", wake);
        resolve();
      };
      // Clients that look in step would all write at once, and all but one in vain.
      const cancel = clock.after(delayMs * (1 - Math.random() * 0.75), wake);
      signal?.addEventListener("abort", wake);
    });
    woke = clock.monotonic();
  };
}

/** Whether asking the API server again may go better. One that has just restarted can refuse even its administrator. */
export function isTransient(error: unknown, sinceOutage = false): error is ApiError {
  if (!(error instanceof ApiError)) return false;
  return sinceOutage || error.code === 0 || error.code === 429 || error.code >= 500;
}

/** The same resource as it is now. */
export async function reread({ jobs }: Waiting, { metadata }: ScheduledJob): Promise<ScheduledJob> {
  const job = await jobs.read(metadata.name);
  if (job?.metadata.uid !== metadata.uid) throw new Error(`${metadata.name} has been deleted.`);
  return job;
}

/** Gives a function that returns for how long it has been given the same value. */
export function stopwatch(clock: Clock): (value: unknown) => number {
  let last: { value: unknown; since: number } | undefined;
  return (value) => {
    if (!last || last.value !== value) last = { value, since: clock.monotonic() };
    return clock.monotonic() - last.since;
  };
}
