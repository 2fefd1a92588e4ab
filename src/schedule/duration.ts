import { quote, ScheduleError } from "./errors.js";

export const SECOND = 1000;
export const MINUTE = 60 * SECOND;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;

const UNITS = [
  ["d", DAY],
  ["h", HOUR],
  ["m", MINUTE],
  ["s", SECOND],
] as const;
const DURATION = /^(?=\d)(?:(\d+)w)?(?:(\d+)d)?(?:(\d+)h)?(?:(\d+)m)?(?:(\d+)s)?$/;
const TEN_YEARS = 3653 * DAY;

/** Milliseconds, from a number of seconds or such as "90s", "5m", "1h30m" or "1d". */
export function parseDuration(value: string | number): number {
  const text = String(value);
  const amounts = DURATION.exec(/^\d+$/.test(text) ? `${text}s` : text);
  if (!amounts) {
    throw new ScheduleError(
      `${quote(value)} is not a duration: use a whole number of seconds, or such as 90s, 5m, 1h30m or 1d`,
    );
  }
  const ms = [["w", 7 * DAY] as const, ...UNITS].reduce(
    (sum, [, size], index) => sum + Number(amounts[index + 1] ?? 0) * size,
    0,
  );
  if (ms > TEN_YEARS) {
    throw new ScheduleError(
      `${quote(value)} is longer than 10 years: use a shorter duration (a bare number is seconds)`,
    );
  }
  return ms;
}

/** The shortest form that `parseDuration` reads back, to the nearest second. */
export function formatDuration(ms: number): string {
  let rest = Math.round(ms / SECOND) * SECOND;
  let text = "";
  for (const [unit, size] of UNITS) {
    if (rest >= size) text += `${Math.floor(rest / size)}${unit}`;
    rest %= size;
  }
  return text || "0s";
}
