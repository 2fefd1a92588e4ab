// Dates on which a schedule's occurrences are skipped.
import { memoise } from "../lib/memoise.js";
import type { Cadence, Span, TimeRange } from "./cadence.js";
import { SECOND } from "./duration.js";
import { quote, ScheduleError } from "./errors.js";
import { calendarLacks, parseEnd, parseInstant } from "./instant.js";
import { isZone, zonePeriods } from "./zone.js";

const ENTRY = /^(\d{4}-\d\d-\d\d)(?:\.\.(\d{4}-\d\d-\d\d))?$/;

const readEntry = memoise(5000, (zoneAndEntry: string) => {
  const [, timezone = "", entry = ""] = /^(\S*) (.*)$/s.exec(zoneAndEntry) ?? [];
  const [, first = "", last = first] = ENTRY.exec(entry) ?? [];
  const validationError = first ? validateRange(first, last) : validateForm(entry);
  if (validationError) throw new ScheduleError(`${quote(entry)} ${validationError}`);
  const rangeFor = (cadence?: Cadence): TimeRange => ({
    from: parseInstant(first, timezone, cadence),
    to: parseEnd(last, timezone, cadence),
  });
  const range = rangeFor();
  // A day's bounds depend on the cadence only just after a change of the clocks, which can shift an occurrence past
  // midnight.
  const followsChange = [range.from, range.to + SECOND].some(
    (time) => zonePeriods(timezone)(time).formerOffset !== undefined,
  );
  return (cadence: Cadence | undefined): TimeRange => (followsChange ? rangeFor(cadence) : range);
});

function validateForm(entry: string): string {
  const tidied = entry.replace(/\s/g, "");
  if (ENTRY.test(tidied)) return `has spaces: write ${tidied}`;
  const [, date] = /^(.{10})T00:00:00Z$/.exec(entry) ?? [];
  if (date) return `is a time, as kustomize makes of a date with no quotes: write "${date}", in quotes`;
  return "is not a date or a range: write 2027-12-25, or 2027-12-24..2027-12-31";
}

function validateRange(first: string, last: string): string | undefined {
  const lack = calendarLacks(first) ?? calendarLacks(last);
  if (lack) return `is not a date: ${lack}`;
  if (first <= last) return undefined;
  // Whichever repair gives the shorter range is the likelier.
  const nextYear = `${Number(last.slice(0, 4)) + 1}${last.slice(4)}`;
  const [begin, end, later] = [first, last, nextYear].map(Date.parse) as [number, number, number];
  const spansNewYear = later >= begin && later - begin < begin - end;
  return `ends before it begins: write ${spansNewYear ? `${first}..${nextYear}` : `${last}..${first}`}`;
}

/**
 * Reads dates such as 2027-12-25, and ranges such as 2027-12-24..2027-12-31. With a `cadence`, an occurrence that
 * daylight saving has shifted past midnight counts for the day that the schedule meant.
 */
export function parseExclusions(entries: string[] = [], timezone = "UTC", cadence?: Cadence): TimeRange[] {
  return entries.map((entry) => readEntry(`${timezone} ${entry}`)(cadence));
}

/** The end of the exclusion that holds this time, if one does. */
export function excludedUntil(exclusions: TimeRange[], time: number): number | undefined {
  return exclusions.find(({ from, to }) => from <= time && time <= to)?.to;
}

/** The first occurrence later than `after` that is not excluded. */
export function nextIncluded(cadence: Cadence, exclusions: TimeRange[], after: number): number {
  const next = cadence.next(after);
  const until = excludedUntil(exclusions, next);
  return until === undefined ? next : nextIncluded(cadence, exclusions, until);
}

/** Cuts a span of the cadence into parts that are each wholly excluded, or not at all. */
export function splitSpan(
  cadence: Cadence,
  exclusions: TimeRange[],
  span: Span | undefined,
): (Span & { isExcluded: boolean })[] {
  if (!span || exclusions.length === 0) return span ? [{ ...span, isExcluded: false }] : [];
  const parts = [];
  for (let first = span.first; first <= span.last;) {
    const until = excludedUntil(exclusions, first);
    const nextFrom = exclusions.reduce((least, { from }) => (from > first ? Math.min(least, from) : least), Infinity);
    const end = Math.min(until ?? nextFrom - 1, span.last);
    parts.push({ ...(cadence.span(first - 1, end) ?? span), isExcluded: until !== undefined });
    first = cadence.next(end);
  }
  return parts;
}

/** A zone that another Node version stored may be unknown to this one. That must not leave a job stuck, so UTC stands in. */
export function periodOfDate(date: string, timezone = "UTC", cadence?: Cadence): TimeRange {
  return parseExclusions([date], isZone(timezone) ? timezone : "UTC", cadence)[0]!;
}
