import { memoise } from "../lib/memoise.js";
import type { Cadence, Span } from "./cadence.js";
import { parseCron } from "./cron-fields.js";
import { DAY } from "./duration.js";
import { quote, ScheduleError } from "./errors.js";
import { join, WallTimes } from "./wall-times.js";
import { assertZone, zonePeriods, type Period } from "./zone.js";

const readCron = memoise(10_000, (expression: string) => {
  const fields = parseCron(expression);
  const wall = new WallTimes(fields);
  return { wall, fires: wall.first(0) !== undefined, followsRealTime: fields.hours.length === 24 };
});

/** Cheap to call again: the parsed expression and the zone's offsets are both remembered. */
export function cronCadence(expression: string, timezone: string): Cadence {
  const { wall, fires, followsRealTime } = readCron(expression);
  if (!fires) {
    throw new ScheduleError(
      `cron ${quote(expression)} never fires: none of its months has such a day. For a job that runs only on request, write manual: true in place of cron. For the last day of a month, use L`,
    );
  }
  assertZone(timezone);
  const periodAt = zonePeriods(timezone);

  /** The daylight-saving rules: the offsets with which an instant in this period is matched against the cron fields. */
  function readings({ offset, formerOffset }: Period): number[] {
    if (formerOffset === undefined || followsRealTime) return [offset];
    // After the clock goes back, the repeated times have already run. After it jumps forward, the skipped times run
    // now.
    return formerOffset > offset ? [] : [offset, formerOffset];
  }

  function next(after: number): number {
    for (let from = Math.floor(after) + 1; ;) {
      const soonest = wall.first(from - DAY);
      if (soonest === undefined) throw new RangeError(`no occurrence follows ${after}`);
      // Every offset is less than a day, so no occurrence can be earlier than this.
      from = Math.max(from, soonest - DAY);
      const period = periodAt(from);
      const found = Math.min(...readings(period).map((offset) => (wall.first(from + offset) ?? Infinity) - offset));
      if (found < period.end) return found;
      from = period.end;
    }
  }

  function span(after: number, through: number): Span | undefined {
    let total: Span | undefined;
    for (let from = next(after); from <= through;) {
      const period = periodAt(from);
      const isSteady = period.formerOffset === undefined;
      // Just after the clocks change, two offsets can match the same instant, so occurrences are counted one by one
      // there.
      const until = isSteady ? Math.min(period.end, Math.floor(through) + 1) : from + 1;
      const found = isSteady ? wall.between(from + period.offset, until + period.offset) : undefined;
      total = join(total, { first: from, last: found ? found.last - period.offset : from, count: found?.count ?? 1 });
      from = next(until - 1);
    }
    return total;
  }

  function isShifted(occurrence: number): boolean {
    const [offset = 0, formerOffset] = readings(periodAt(occurrence));
    return (
      formerOffset !== undefined && wall.includes(occurrence + formerOffset) && !wall.includes(occurrence + offset)
    );
  }

  return { next, span, isShifted };
}
