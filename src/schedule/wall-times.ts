import type { Span } from "./cadence.js";
import type { CronFields } from "./cron-fields.js";
import { DAY, HOUR, MINUTE } from "./duration.js";

// The rarest day that cron can name, a fifth Monday in February, comes at least this often.
const LONGEST_WAIT_DAYS = 41 * 366;

/** The wall-clock times that any of some cron expressions name, counted as if the clock were in UTC and never changed. */
export class WallTimes {
  /** The times of a day, by which of the expressions run on it: each has one bit of the key. */
  private readonly timesOfDay = new Map<number, number[]>();

  constructor(private readonly expressions: CronFields[]) {}

  /** The first at or after `from`; undefined if there will never be one. */
  first(from: number): number | undefined {
    if (this.expressions.length === 0) return undefined;
    const start = Math.floor(from / DAY) * DAY;
    for (let day = start; day < start + LONGEST_WAIT_DAYS * DAY; day += DAY) {
      const times = this.timesOn(day);
      const time = times[countBelow(times, from - day)];
      if (time !== undefined) return day + time;
    }
    return undefined;
  }

  /** The times from `from` up to, but not including, `until`. */
  between(from: number, until: number): Span | undefined {
    let span: Span | undefined;
    for (let day = Math.floor(from / DAY) * DAY; day < until; day += DAY) {
      const times = this.timesOn(day);
      const [low, high] = [countBelow(times, from - day), countBelow(times, until - day)];
      if (low < high) span = join(span, { first: day + times[low]!, last: day + times[high - 1]!, count: high - low });
    }
    return span;
  }

  includes(time: number): boolean {
    return this.between(time, time + 1) !== undefined;
  }

  /** In milliseconds since midnight, ascending. */
  private timesOn(day: number): number[] {
    const key = this.expressions.reduce((bits, fields) => bits * 2 + Number(runsOn(fields, day)), 0);
    let times = this.timesOfDay.get(key);
    if (!times) {
      const named = this.expressions.filter((fields) => runsOn(fields, day)).flatMap(timesNamedBy);
      times = [...new Set(named)].sort((a, b) => a - b);
      this.timesOfDay.set(key, times);
    }
    return times;
  }
}

function timesNamedBy({ hours, minutes }: CronFields): number[] {
  return hours.flatMap((hour) => minutes.map((minute) => hour * HOUR + minute * MINUTE));
}

function runsOn({ months, days, weekdays }: CronFields, day: number): boolean {
  const date = new Date(day);
  if (!months.includes(date.getUTCMonth() + 1)) return false;
  if (!days && !weekdays) return true;
  const endsMonthWithin = (count: number): boolean => new Date(day + count * DAY).getUTCMonth() !== date.getUTCMonth();
  if (days?.dates.includes(date.getUTCDate()) || (days?.last && endsMonthWithin(1))) return true;
  if (days?.nearestWeekday.some((wanted) => weekdayNearest(wanted, date) === date.getUTCDate())) return true;
  if (!weekdays) return false;
  return (
    weekdays.every.includes(date.getUTCDay()) ||
    weekdays.inMonth.some(
      ({ weekday, nth }) =>
        weekday === date.getUTCDay() &&
        (nth === "last" ? endsMonthWithin(7) : nth === Math.ceil(date.getUTCDate() / 7)),
    )
  );
}

/** The date of the Monday to Friday that is nearest to `wanted`, within the month of `inMonth`. */
function weekdayNearest(wanted: number | "last", inMonth: Date): number | undefined {
  const dayOf = (date: number, monthsOn = 0): Date =>
    new Date(Date.UTC(inMonth.getUTCFullYear(), inMonth.getUTCMonth() + monthsOn, date));
  const length = dayOf(0, 1).getUTCDate();
  const date = wanted === "last" ? length : wanted;
  if (date > length) return undefined;
  const weekday = dayOf(date).getUTCDay();
  if (weekday === 6) return date === 1 ? 3 : date - 1;
  if (weekday === 0) return date === length ? date - 2 : date + 1;
  return date;
}

export function join(earlier: Span | undefined, later: Span): Span {
  return earlier ? { first: earlier.first, last: later.last, count: earlier.count + later.count } : later;
}

/** A binary search, since every search for an occurrence comes here, and a day can have 1,440 times. */
function countBelow(ascending: number[], limit: number): number {
  let [low, high] = [0, ascending.length];
  while (low < high) {
    const middle = Math.floor((low + high) / 2);
    if (ascending[middle]! < limit) low = middle + 1;
    else high = middle;
  }
  return low;
}
