import type { Cancel, Clock } from "./clock.js";

/** setTimeout fires at once for anything longer. */
const LONGEST_TIMER_MS = 2 ** 31 - 1;
const STEP_CHECK_MS = 1000;
const STEP_TOLERANCE_MS = 50;

/** Timers are hints: the clock is read again on each wake. */
function waitUntil(read: () => number, time: number, callback: () => void): { rearm: () => void; cancel: Cancel } {
  let timer: NodeJS.Timeout | undefined;
  const cancel = (): void => clearTimeout(timer);
  const rearm = (): void => {
    cancel();
    const delay = Math.min(Math.max(Math.ceil(time - read()), 0), LONGEST_TIMER_MS);
    timer = setTimeout(() => (read() >= time ? callback() : rearm()), delay);
  };
  rearm();
  return { rearm, cancel };
}

export function systemClock(): Clock {
  const now = (): number => Date.now();
  const monotonic = (): number => performance.now();
  const wallTimers = new Set<{ rearm: () => void }>();
  let stepCheck: NodeJS.Timeout | undefined;
  let offset = 0;

  // Node's timers follow the monotonic clock, so they know nothing of a wall clock that steps or a machine that slept.
  function checkForStep(): void {
    if (Math.abs(now() - monotonic() - offset) < STEP_TOLERANCE_MS) return;
    offset = now() - monotonic();
    for (const timer of wallTimers) timer.rearm();
  }

  return {
    now,
    monotonic,
    after: (delayMs, callback) => waitUntil(monotonic, monotonic() + delayMs, callback).cancel,
    at(time, callback) {
      if (wallTimers.size === 0) {
        offset = now() - monotonic();
        stepCheck = setInterval(checkForStep, STEP_CHECK_MS);
      }
      const timer = waitUntil(now, time, () => {
        cancel();
        callback();
      });
      function cancel(): void {
        timer.cancel();
        if (wallTimers.delete(timer) && wallTimers.size === 0) clearInterval(stepCheck);
      }
      wallTimers.add(timer);
      return cancel;
    },
  };
}
