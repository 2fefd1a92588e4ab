const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
] as const;

const time = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" } as const;
const date = { month: "short", day: "numeric" } as const;
const TO_MINUTE = new Intl.DateTimeFormat(undefined, { ...date, ...time });
const TO_SECOND = new Intl.DateTimeFormat(undefined, { ...date, ...time, second: "2-digit" });
const WITH_YEAR = new Intl.DateTimeFormat(undefined, { ...date, ...time, year: "numeric" });
const TIME_OF_DAY = new Intl.DateTimeFormat(undefined, { ...time, second: "2-digit" });

export const ZONE = TIME_OF_DAY.resolvedOptions().timeZone;

/** The largest unit and the one after it: 45s, 5m 10s, 3d 4h. */
export function span(ms: number): string {
  const first = UNITS.findIndex(([, size]) => ms >= size);
  const parts = UNITS.map(([unit, size], at) => `${Math.floor((ms % (UNITS[at - 1]?.[1] ?? Infinity)) / size)}${unit}`);
  const shown = first === -1 ? ["0s"] : parts.slice(first, first + 2);
  return shown.filter((part, at) => at === 0 || !part.startsWith("0")).join(" ");
}

export function duration(ms: number): string {
  if (ms < 1000) return `${ms}ms`;
  return ms < 10_000 ? `${(ms / 1000).toFixed(1)}s` : span(ms);
}

/** Past a minute it leaves out the seconds, so that the page is calm. */
export function relative(instant: string, now: number): string {
  const ms = Date.parse(instant) - now;
  const size = Math.abs(ms);
  if (size < 1000) return ms < 0 ? "just now" : "now";
  const text = span(size < 60_000 ? size : size - (size % 60_000));
  return ms < 0 ? `${text} ago` : `in ${text}`;
}

export function moment(instant: string | number): string {
  const at = new Date(instant);
  if (Math.abs(Date.now() - at.getTime()) > 300 * 86_400_000) return WITH_YEAR.format(at);
  return (at.getSeconds() === 0 ? TO_MINUTE : TO_SECOND).format(at);
}

export function timeOfDay(instant: string): string {
  const at = Date.parse(instant);
  return Number.isNaN(at) ? "" : TIME_OF_DAY.format(at);
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}
