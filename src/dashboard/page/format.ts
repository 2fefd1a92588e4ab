const UNITS = [
  ["d", 86_400_000],
  ["h", 3_600_000],
  ["m", 60_000],
  ["s", 1000],
] as const;

const TIME = { hour: "2-digit", minute: "2-digit", hourCycle: "h23" } as const;
const DATE = { month: "short", day: "numeric" } as const;
const formats = new Map<string, Intl.DateTimeFormat>();

/** The largest unit and the one after it: 45s, 5m 10s, 3d 4h. */
export function span(ms: number): string {
  const first = UNITS.findIndex(([, size]) => ms >= size);
  const parts = UNITS.map(([unit, size], at) => `${Math.floor((ms % (UNITS[at - 1]?.[1] ?? Infinity)) / size)}${unit}`);
  const shown = first === -1 ? ["0s"] : parts.slice(first, first + 2);
  return shown.filter((part, at) => at === 0 || !part.startsWith("0")).join(" ");
}

/** Kubernetes gives a container's times to the second. */
export function duration(ms: number, inPod = false): string {
  if (inPod && ms % 1000 === 0) return ms === 0 ? "<1s" : span(ms);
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

/** In the job's zone if it has one, else in the browser's. Either way it says which. */
export function moment(instant: string | number, timeZone?: string): string {
  const at = new Date(instant);
  const isFar = Math.abs(Date.now() - at.getTime()) > 300 * 86_400_000;
  const more = isFar ? ({ year: "numeric" } as const) : at.getSeconds() > 0 && ({ second: "2-digit" } as const);
  return format(at, { ...DATE, ...TIME, ...more, timeZone, timeZoneName: "short" });
}

export function timeOfDay(instant: string | number, timeZone?: string): string {
  const at = new Date(instant);
  return Number.isNaN(at.getTime()) ? "" : format(at, { ...TIME, second: "2-digit", timeZone });
}

/** Of a date such as 2027-03-03. */
export function day(date: string): string {
  return format(new Date(date), { ...DATE, timeZone: "UTC" });
}

/** Of a month such as 2027-03. */
export function monthName(month: string): string {
  return format(new Date(month), { month: "long", year: "numeric", timeZone: "UTC" });
}

export const OWN_ZONE = Intl.DateTimeFormat().resolvedOptions().timeZone;

/** Such as 2027-03-03. */
export function dateIn(instant: number, timeZone: string): string {
  return new Date(instant).toLocaleDateString("sv", { timeZone });
}

/** `onBehalfOf` is only what the requesting account claims, so it is never shown without that account. */
export function requester({
  requestedBy,
  onBehalfOf,
}: {
  requestedBy?: string;
  onBehalfOf?: string;
}): string | undefined {
  return requestedBy && onBehalfOf ? `${onBehalfOf}, through ${requestedBy}` : requestedBy;
}

/** Unlike the `counted` of the commands, this one groups digits as the browser's locale does. */
export function counted(count: number, noun: string): string {
  return `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
}

function format(at: Date, options: Intl.DateTimeFormatOptions): string {
  const key = JSON.stringify(options);
  try {
    if (!formats.has(key)) formats.set(key, new Intl.DateTimeFormat(undefined, options));
  } catch {
    // A job that is not ready may name a zone that does not exist.
    formats.set(key, new Intl.DateTimeFormat(undefined, { ...options, timeZone: "UTC" }));
  }
  return formats.get(key)!.format(at);
}
