// Dates on which a schedule's occurrences are skipped.
import { memoise } from "../lib/memoise.js";
import type { Cadence, Span, TimeRange } from "./cadence.js";
import { quote, ScheduleError } from "./errors.js";
import { parseEnd, parseInstant } from "./instant.js";

const ENTRY = /^(\d{4}-\d\d-\d\d)(?:\.\.(\d{4}-\d\d-\d\d))?$/;

const readEntry = memoise(5000, (zoneAndEntry: string): TimeRange => {
  const [, timezone = "", entry = ""] = /^(\S*) (.*)$/s.exec(zoneAndEntry) ?? [];
  const [, first, last = first] = ENTRY.exec(entry) ?? [];
  if (!first || !last || [first, last].some((day) => new Date(day).getUTCDate() !== Number(day.slice(8)))) {
    throw new ScheduleError(`${quote(entry)} is not a date or a range: write 2027-12-25, or 2027-12-24..2027-12-31`);
  }
  if (last < first) throw new ScheduleError(`${quote(entry)} ends before it begins: write ${last}..${first}`);
  return { from: parseInstant(first, timezone), to: parseEnd(last, timezone) };
});

/** From dates such as 2027-12-25, and ranges such as 2027-12-24..2027-12-31. */
export function parseExclusions(entries: string[] = [], timezone = "UTC"): TimeRange[] {
  return entries.map((entry) => readEntry(`${timezone} ${entry}`));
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
  const { first, last } = span;
  const until = excludedUntil(exclusions, first);
  const nextFrom = Math.min(...exclusions.flatMap(({ from }) => (from > first ? from : [])));
  const end = Math.min(until ?? nextFrom - 1, last);
  const part = { ...(cadence.span(first - 1, end) ?? span), isExcluded: until !== undefined };
  return [part, ...splitSpan(cadence, exclusions, end < last ? cadence.span(end, last) : undefined)];
}
