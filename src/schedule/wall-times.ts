import type { Span } from "./cadence.js";
import type { CronFields } from "./cron-fields.js";
import { DAY, HOUR, MINUTE } from "./duration.js";

// The rarest day that cron can name, a fifth Monday in February, comes at least this often.
const LONGEST_WAIT_DAYS = 41 * 366;

/** The wall-clock times that cron fields name, counted as if the clock were in UTC and never changed. */
export class WallTimes {
  constructor(private readonly fields: CronFields) {}

  /** The first at or after `from`; undefined if there will never be one. */
  first(from: number): number | undefined {
    const start = Math.floor(from / DAY) * DAY;
    for (let day = start; day < start + LONGEST_WAIT_DAYS * DAY; day += DAY) {
      if (!this.runsOn(day)) continue;
      const index = this.countBefore(from - day);
      if (index < this.countBefore(DAY)) return day + this.timeOfDay(index);
    }
    return undefined;
  }

  /** The times from `from` up to, but not including, `until`. */
  between(from: number, until: number): Span | undefined {
    let span: Span | undefined;
    for (let day = Math.floor(from / DAY) * DAY; day < until; day += DAY) {
      if (!this.runsOn(day)) continue;
      const [low, high] = [this.countBefore(from - day), this.countBefore(until - day)];
      if (low >= high) continue;
      span = join(span, { first: day + this.timeOfDay(low), last: day + this.timeOfDay(high - 1), count: high - low });
    }
    return span;
  }

  includes(time: number): boolean {
    return this.between(time, time + 1) !== undefined;
  }

  private runsOn(day: number): boolean {
    const { months, days, weekdays } = this.fields;
    const date = new Date(day);
    if (!months.includes(date.getUTCMonth() + 1)) return false;
    if (!days && !weekdays) return true;
    const endsMonthWithin = (count: number): boolean =>
      new Date(day + count * DAY).getUTCMonth() !== date.getUTCMonth();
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

  /** How many of a day's times are earlier than `sinceMidnight`, which may lie outside the day. */
  private countBefore(sinceMidnight: number): number {
    const { hours, minutes } = this.fields;
    const hour = Math.floor(sinceMidnight / HOUR);
    const withinHour = hours.includes(hour) ? countBelow(minutes, (sinceMidnight - hour * HOUR) / MINUTE) : 0;
    return countBelow(hours, hour) * minutes.length + withinHour;
  }

  private timeOfDay(index: number): number {
    const { hours, minutes } = this.fields;
    return (hours[Math.floor(index / minutes.length)] ?? 0) * HOUR + (minutes[index % minutes.length] ?? 0) * MINUTE;
  }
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

function countBelow(ascending: number[], limit: number): number {
  // Every search for an occurrence comes here, and V8 runs findIndex faster than findLastIndex.
  const firstNotBelow = ascending.findIndex((value) => value >= limit);
  return firstNotBelow < 0 ? ascending.length : firstNotBelow;
}
