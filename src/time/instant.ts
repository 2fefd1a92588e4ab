import { DateTime } from "luxon";
import { DAY, SECOND } from "./duration.js";
import { quote, ScheduleError } from "./errors.js";
import { assertZone, zonePeriods } from "./zone.js";

const ISO = /^\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(Z|[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?)?)?$/i;

/** ISO 8601 in UTC, with milliseconds only where there are some. */
export function formatInstant(ms: number): string {
  return new Date(ms).toISOString().replace(".000Z", "Z");
}

/** Reads ISO 8601. A date, or a time with no offset, is read in `timezone` and refused without one. */
export function parseInstant(text: string, timezone?: string): number {
  const match = ISO.exec(text);
  const written = DateTime.fromISO(text.replace(" ", "T").toUpperCase(), { zone: "utc" });
  if (!match || !written.isValid) {
    throw new ScheduleError(`${quote(text)} is not a valid ISO time: write it as 2027-01-05T07:00:00Z`);
  }
  const time = written.toMillis();
  if (time < 0) throw new ScheduleError(`${quote(text)} is before 1970: give a later time`);
  if (match[1]) return time;
  if (timezone === undefined) {
    throw new ScheduleError(
      `${quote(text)} has no offset: write ${formatInstant(time)} for UTC, or end it with one such as -05:00`,
    );
  }

  assertZone(timezone);
  const { candidates, real, likeliest } = instantsOf(time, timezone);
  // A date means the start of that day, even where the clock changes at midnight.
  const isDate = !text.includes(":");
  if (real.length === 1 || isDate) return likeliest;
  const fault = real.length === 0 ? "does not exist" : "happens twice";
  throw new ScheduleError(
    `${quote(text)} ${fault} in ${timezone}, where the clock changes then: write ${candidates.map(formatInstant).join(" or ")}`,
  );
}

/** Like `parseInstant`, for the end of a period: a date takes in that whole day. */
export function parseEnd(text: string, timezone: string): number {
  const start = parseInstant(text, timezone);
  if (text.includes(":")) return start;
  return instantsOf(Date.parse(`${text}T00:00:00Z`) + DAY, timezone).likeliest - SECOND;
}

/** When a zone's clock shows a time, given as if in UTC. `real` has none in a gap, and two in a repeated hour. */
export function instantsOf(
  wall: number,
  timezone: string,
): { candidates: number[]; real: number[]; likeliest: number } {
  const offsetAt = (instant: number): number => zonePeriods(timezone)(instant).offset;
  const asBefore = wall - offsetAt(wall - DAY);
  const candidates = [...new Set([asBefore, wall - offsetAt(wall + DAY)])];
  const real = candidates.filter((instant) => instant + offsetAt(instant) === wall);
  return { candidates, real, likeliest: real[0] ?? asBefore };
}

/** As a clock in the zone shows it, such as "Sun 2027-03-14 03:30 -04:00". */
export function formatInZone(ms: number, timezone: string): string {
  return DateTime.fromMillis(ms, { zone: timezone, locale: "en-US" }).toFormat("ccc yyyy-MM-dd HH:mm ZZ");
}

/** As YYYY-MM-DD. */
export function dateInZone(ms: number, timezone: string): string {
  return new Date(ms + zonePeriods(timezone)(ms).offset).toISOString().slice(0, 10);
}

/** A time as the library's callers give it. */
export function toTime(date: Date | string, timezone?: string): number {
  if (typeof date === "string") return parseInstant(date, timezone);
  const time = Number(date);
  if (Number.isNaN(time)) throw new ScheduleError(`${String(date)} is not a time: give a valid Date, or ISO text`);
  return time;
}
