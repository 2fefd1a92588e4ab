import { afterEach, beforeEach, expect, it, vi } from "vitest";
import { systemClock } from "../../../src/lib/system-clock.js";

const HOUR = 3_600_000;

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

it("waits 30 days without handing setTimeout a delay that overflows, and leaves no timer", () => {
  const timeouts = vi.spyOn(globalThis, "setTimeout");
  const ring = vi.fn();
  systemClock().after(720 * HOUR, ring);
  vi.advanceTimersByTime(720 * HOUR - 1);
  expect(ring).not.toHaveBeenCalled();
  vi.advanceTimersByTime(1);
  expect(ring).toHaveBeenCalledOnce();
  expect(Math.max(...timeouts.mock.calls.map(([, delay]) => delay))).toBeLessThan(2 ** 31);
  expect(vi.getTimerCount()).toBe(0);
});

it("notices within a second that the wall clock has stepped past the time", () => {
  const ring = vi.fn();
  systemClock().at(Date.now() + HOUR, ring);
  vi.setSystemTime(Date.now() + HOUR);
  vi.advanceTimersByTime(1001);
  expect(ring).toHaveBeenCalledOnce();
  expect(vi.getTimerCount()).toBe(0);
});

it("does not ring early when the wall clock has stepped back", () => {
  const ring = vi.fn();
  systemClock().at(Date.now() + 500, ring);
  vi.setSystemTime(Date.now() - HOUR);
  vi.advanceTimersByTime(HOUR + 499);
  expect(ring).not.toHaveBeenCalled();
  vi.advanceTimersByTime(1);
  expect(ring).toHaveBeenCalledOnce();
});
