import { createHash } from "node:crypto";

/** A run of consecutive occurrences. Times are milliseconds since the epoch throughout. */
export interface Span {
  first: number;
  last: number;
  count: number;
}

/** The occurrences of a schedule. Each falls on a whole second. */
export interface Cadence {
  /** The first occurrence later than `after`. */
  next(after: number): number;
  /** The occurrences later than `after` and no later than `through`. Quick however many there are. */
  span(after: number, through: number): Span | undefined;
  /** Whether this occurrence was moved out of a daylight-saving gap. */
  isShifted(occurrence: number): boolean;
}

/** Occurrences every `intervalMs` before and after `anchor`. */
export function intervalCadence(intervalMs: number, anchor: number): Cadence {
  const latest = (time: number): number => anchor + Math.floor((time - anchor) / intervalMs) * intervalMs;
  return {
    next: (after) => latest(after) + intervalMs,
    span(after, through) {
      const count = (latest(through) - latest(after)) / intervalMs;
      return count > 0 ? { first: latest(after) + intervalMs, last: latest(through), count } : undefined;
    },
    isShifted: () => false,
  };
}

/** The first `count` occurrences later than `after`. */
export function upcoming(cadence: Cadence, after: number, count: number): number[] {
  let time = after;
  return Array.from({ length: count }, () => (time = cadence.next(time)));
}

/** How long an occurrence's start is put off, in milliseconds. Every replica computes the same amount. */
export function jitterDelay(key: string, occurrence: number, jitterMs: number, cadence: Cadence): number {
  if (jitterMs === 0) return 0;
  const choices = Math.min(jitterMs + 1, cadence.next(occurrence) - occurrence);
  return createHash("sha256").update(`${key}\n${occurrence}`).digest().readUIntBE(0, 6) % choices;
}
