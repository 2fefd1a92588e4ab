import { createHash } from "node:crypto";
import { DateTime } from "luxon";
import { DAY, MINUTE } from "./duration.js";
import { instantsOf } from "./zone.js";

/** Consecutive occurrences. Times are milliseconds since the epoch throughout. */
export interface Span {
  first: number;
  last: number;
  count: number;
}

/** The occurrences of a schedule. Each falls on a whole second. */
export interface Cadence {
  /** The first occurrence later than `after`. Infinity if none is. */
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

/** Occurrences every so many days before and after `anchor`, at its time of day in the zone. */
export function dayCadence(days: number, anchor: number, timezone: string): Cadence {
  const start = DateTime.fromMillis(anchor, { zone: timezone });
  const wallAt = (index: number): number => anchor + start.offset * MINUTE + index * days * DAY;
  // As in cron: a time that the clock jumps over runs that much later, and one that it repeats runs the first time.
  const nth = (index: number): number => (index === 0 ? anchor : instantsOf(wallAt(index), timezone).likeliest);
  function latestIndex(time: number): number {
    let index = Math.floor((time - anchor) / (days * DAY)) + 2;
    while (nth(index) > time) index--;
    return index;
  }
  return {
    next: (after) => nth(latestIndex(after) + 1),
    span(after, through) {
      const [before, last] = [latestIndex(after), latestIndex(through)];
      return last > before ? { first: nth(before + 1), last: nth(last), count: last - before } : undefined;
    },
    isShifted: (occurrence) => instantsOf(wallAt(latestIndex(occurrence)), timezone).real.length === 0,
  };
}

export function onceCadence(at: number): Cadence {
  return within(intervalCadence(DAY, at), { from: at, to: at });
}

/** Both ends are included. */
export interface TimeRange {
  from: number;
  to: number;
}

/** Only the occurrences in the range. */
export function within(cadence: Cadence, { from = -Infinity, to = Infinity }: Partial<TimeRange>): Cadence {
  if (from === -Infinity && to === Infinity) return cadence;
  return {
    ...cadence,
    next(after) {
      const next = after < to ? cadence.next(Math.max(after, from - 1)) : Infinity;
      return next <= to ? next : Infinity;
    },
    span(after, through) {
      const [low, high] = [Math.max(after, from - 1), Math.min(through, to)];
      return low < high ? cadence.span(low, high) : undefined;
    },
  };
}

/** The first `count` occurrences later than `after`. */
export function upcoming(cadence: Cadence, after: number, count: number): number[] {
  let time = after;
  return Array.from({ length: count }, () => (time < Infinity ? (time = cadence.next(time)) : time)).filter(
    Number.isFinite,
  );
}

/** How long an occurrence's start is put off, in milliseconds. Every replica computes the same amount. */
export function jitterDelay(key: string, occurrence: number, jitterMs: number, cadence: Cadence): number {
  if (jitterMs === 0) return 0;
  const choices = Math.min(jitterMs + 1, cadence.next(occurrence) - occurrence);
  return createHash("sha256").update(`${key}\n${occurrence}`).digest().readUIntBE(0, 6) % choices;
}
