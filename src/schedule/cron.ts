import { memoise } from "../lib/memoise.js";
import type { Cadence, Span } from "./cadence.js";
import { parseCron, splitExpressions, type CronFields } from "./cron-fields.js";
import { DAY } from "./duration.js";
import { quote, ScheduleError } from "./errors.js";
import { join, WallTimes } from "./wall-times.js";
import { assertZone, zonePeriods, type Period } from "./zone.js";

/** The times of all the expressions, and of each kind that daylight saving treats in its own way. */
interface CronTimes {
  wall: WallTimes;
  /** Those that run in every hour. They follow real time through a change of the clocks. */
  everyHour: WallTimes;
  someHours: WallTimes;
}

/** One way to match an instant against cron fields: by the wall-clock time that it has at this offset. */
interface Reading {
  times: WallTimes;
  offset: number;
}

const readCron = memoise(10_000, (cron: string): CronTimes => {
  const expressions = splitExpressions(cron).map((expression) => {
    const fields = parseCron(expression);
    if (!neverFires(fields)) return fields;
    throw new ScheduleError(
      `cron ${quote(expression)} never fires: none of its months has such a day. For a job that runs only on request, write manual: true in place of cron. For the last day of a month, use L`,
    );
  });
  return {
    wall: new WallTimes(expressions),
    everyHour: new WallTimes(expressions.filter(({ hours }) => hours.length === 24)),
    someHours: new WallTimes(expressions.filter(({ hours }) => hours.length < 24)),
  };
});

export function neverFires(fields: CronFields): boolean {
  return new WallTimes([fields]).first(0) === undefined;
}

/** `cron` may hold several expressions. Cheap to call again: their times and the zone's offsets are remembered. */
export function cronCadence(cron: string, timezone: string): Cadence {
  const { wall, everyHour, someHours } = readCron(cron);
  assertZone(timezone);
  const periodAt = zonePeriods(timezone);

  /** The daylight-saving rules: how an instant in this period is matched. */
  function readings({ offset, formerOffset }: Period): Reading[] {
    if (formerOffset === undefined) return [{ times: wall, offset }];
    // After the clock goes back, the repeated times have already run.
    if (formerOffset > offset) return [{ times: everyHour, offset }];
    // After it jumps forward, the skipped times run now.
    return [
      { times: wall, offset },
      { times: someHours, offset: formerOffset },
    ];
  }

  function next(after: number): number {
    for (let from = Math.floor(after) + 1; ;) {
      const soonest = wall.first(from - DAY);
      if (soonest === undefined) throw new RangeError(`no occurrence follows ${after}`);
      // Every offset is less than a day, so no occurrence can be earlier than this.
      from = Math.max(from, soonest - DAY);
      const period = periodAt(from);
      const found = Math.min(
        ...readings(period).map(({ times, offset }) => (times.first(from + offset) ?? Infinity) - offset),
      );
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
    const matches = ({ times, offset }: Reading): boolean => times.includes(occurrence + offset);
    const [asItIs, asSkipped] = readings(periodAt(occurrence));
    return asSkipped !== undefined && matches(asSkipped) && !matches(asItIs!);
  }

  return { next, span, isShifted };
}
