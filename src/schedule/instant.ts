import { DateTime } from "luxon";
import { memoise } from "../lib/memoise.js";
import type { Cadence } from "./cadence.js";
import { DAY, SECOND } from "./duration.js";
import { quote, ScheduleError } from "./errors.js";
import { assertZone, instantsOf, zonePeriods } from "./zone.js";

const ISO = /^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?)?)?$/i;

/** The last second that Kubernetes can store. No occurrence is later. */
export const END_OF_TIME = Date.UTC(9999, 11, 31, 23, 59, 59);

/**
 * ISO 8601 in UTC, with milliseconds only where there are some. The texts are cached, because each decision about a job
 * formats the same few times again, and so does each job of a burst.
 */
export const formatInstant = memoise(256, (ms: number): string => new Date(ms).toISOString().replace(".000Z", "Z"));

/** Reads a stored time that may be absent. The caller says what absence means, with `??`. */
export function optionalTime(stored: string | undefined): number | undefined {
  return stored === undefined ? undefined : Date.parse(stored);
}

/**
 * Reads ISO 8601. A date, or a time with no offset, is read in `timezone` and refused without one. With a `cadence`,
 * a date is the day as that schedule names it.
 */
export function parseInstant(text: string, timezone?: string, cadence?: Cadence): number {
  const time = readInstant(text, timezone, cadence);
  if (time > END_OF_TIME) throw new ScheduleError(`${quote(text)} is after the year 9999 in UTC: give an earlier time`);
  return time;
}

/** Like `parseInstant`, for the end of a period. A date includes that whole day, and 9999-12-31 means for ever. */
export function parseEnd(text: string, timezone: string, cadence?: Cadence): number {
  const start = readInstant(text, timezone);
  if (text.includes(":")) return Math.min(start, END_OF_TIME);
  return text === "9999-12-31" ? END_OF_TIME : startOfDay(Date.parse(text) + DAY, timezone, cadence) - SECOND;
}

function readInstant(text: string, timezone: string | undefined, cadence?: Cadence): number {
  const match = ISO.exec(text);
  const written = DateTime.fromISO(text.replace(" ", "T").toUpperCase(), { zone: "utc" });
  if (!match || !written.isValid) throw new ScheduleError(`${quote(text)} ${whyNoTime(text)}`);
  const time = written.toMillis();
  if (time < 0) throw new ScheduleError(`${quote(text)} is before 1970: give a later time`);
  if (match[1]) return time;
  if (timezone === undefined) {
    throw new ScheduleError(
      `${quote(text)} has no offset: write ${formatInstant(time)} for UTC, or end it with one such as -05:00`,
    );
  }

  assertZone(timezone);
  if (!text.includes(":")) return startOfDay(time, timezone, cadence);
  const { candidates, real, likeliest } = instantsOf(time, timezone);
  if (real.length === 1) return likeliest;
  const validationError = real.length === 0 ? "does not exist" : "happens twice";
  throw new ScheduleError(
    `${quote(text)} ${validationError} in ${timezone}, where the clock changes then: write ${candidates.map(formatInstant).join(" or ")}`,
  );
}

/** Why the text is not a valid time, worded to follow the quoted text in a message. */
export function whyNoTime(text: string): string {
  if (/^\d{9,13}$/.test(text)) {
    const time = Number(text) * (text.length > 11 ? 1 : SECOND);
    return `looks like Unix time, and is not a valid ISO time: write "${formatInstant(time)}"`;
  }
  const lack = ISO.test(text) ? (calendarLacks(text) ?? "a day has no such time") : undefined;
  return `is not a valid ISO time: ${lack ?? 'write it as "2027-01-05T07:00:00Z"'}`;
}

/** Why there is no such day, for a text that begins with YYYY-MM-DD. */
export function calendarLacks(text: string): string | undefined {
  const [year = 0, month = 0, day = 0] = text.slice(0, 10).split("-").map(Number);
  const first = DateTime.utc(year, month, { locale: "en-US" });
  if (!first.isValid) return `there is no month ${month}, and the order is year, month, day`;
  return day < 1 || day > first.daysInMonth ? `${first.toFormat("LLLL y")} has ${first.daysInMonth} days` : undefined;
}

/**
 * When a day begins in the zone. `midnight` is given as if in UTC. A daylight-saving gap that ends at midnight shifts
 * the evening's occurrences past it, and the day then begins after them.
 */
function startOfDay(midnight: number, timezone: string, cadence: Cadence | undefined): number {
  const { candidates, likeliest } = instantsOf(midnight, timezone);
  const unshifted = candidates[0] ?? likeliest;
  if (!cadence || unshifted <= likeliest) return likeliest;
  const first = cadence.next(likeliest - 1);
  return first < unshifted && cadence.isShifted(first) ? unshifted : likeliest;
}

/** The day that the schedule meant for an occurrence, if a daylight-saving gap has shifted it into the next day. */
export function shiftedDate(time: number, timezone: string, cadence: Cadence): string | undefined {
  const date = dateInZone(time, timezone);
  const isOfEve = time < startOfDay(Date.parse(date), timezone, cadence) && cadence.next(time - 1) === time;
  return isOfEve ? dateInZone(Date.parse(date) - DAY, "UTC") : undefined;
}

/** As a clock in the zone shows it, such as "Sun 2027-03-14 03:30 -04:00". */
export function formatInZone(ms: number, timezone: string): string {
  return DateTime.fromMillis(ms, { zone: timezone, locale: "en-US" }).toFormat("ccc yyyy-MM-dd HH:mm ZZ");
}

/** As YYYY-MM-DD. */
export function dateInZone(ms: number, timezone: string): string {
  return new Date(ms + zonePeriods(timezone)(ms).offset).toISOString().slice(0, 10);
}

/** Reads a time that a caller of the library gives, as a Date or as ISO text. */
export function toTime(date: Date | string, timezone?: string): number {
  if (typeof date === "string") return parseInstant(date, timezone);
  const time = Number(date);
  if (Number.isNaN(time)) throw new ScheduleError(`${String(date)} is not a time: give a valid Date, or ISO text`);
  return time;
}
