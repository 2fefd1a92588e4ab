import { inspect, stripVTControlCharacters } from "node:util";

const MAX_BYTES = 500;
const ELLIPSIS = "...";
/** Far more than can be shown, so that a password is never cut off from the "@" that gives it away. */
const MAX_EXAMINED = 8192;

/** Text fit for status, which more people can read than logs: one short line, with passwords in URLs masked. */
export function statusLine(text: string): string {
  const line = stripVTControlCharacters(text.slice(0, MAX_EXAMINED))
    .replace(/(:\/\/[^\s:/]*:)\S*@/g, "$1***@")
    .replace(/([?&;]\w*(?:password|passwd|pwd)=)[^\s&;]*/gi, "$1***")
    .replace(/[\s\p{Cc}\p{Cs}]+/gu, " ")
    .trim();
  if (Buffer.byteLength(line) <= MAX_BYTES) return line;
  const { read } = new TextEncoder().encodeInto(line, new Uint8Array(MAX_BYTES - ELLIPSIS.length));
  return line.slice(0, read) + ELLIPSIS;
}

/** Whatever was thrown, as a status line. */
export function errorLine(thrown: unknown): string {
  try {
    return statusLine(describe(thrown, 3)) || "An empty string was thrown";
  } catch {
    return "Something was thrown that cannot be shown";
  }
}

/** For the log: the stacks of an error and its causes, without its other fields, where HTTP clients keep credentials. */
export function stackOf(thrown: unknown): string {
  const stacks: string[] = [];
  try {
    for (
      let each = thrown;
      stacks.length === 0 || (each && stacks.length < 5);
      each = (each as Error | undefined)?.cause
    ) {
      const stack = (each as Partial<Error> | undefined)?.stack;
      stacks.push(typeof stack === "string" ? stack : inspect(each, { depth: 0 }));
    }
  } catch {
    stacks.push(errorLine(thrown));
  }
  return stacks.join("\nCaused by: ");
}

function describe(thrown: unknown, causesLeft: number): string {
  if (typeof thrown === "string") return thrown;
  if (typeof thrown !== "object" || thrown === null) return `${inspect(thrown)} was thrown`;
  const { name, message, cause, errors } = thrown as Partial<AggregateError>;
  // A thrown response or config object may hold credentials, so only the log gets its values.
  if (typeof message !== "string") return `An object was thrown, with ${Object.keys(thrown).join(", ") || "no fields"}`;
  const own = [name, message].filter(Boolean).join(": ");
  // "fetch failed" and an AggregateError say nothing without what lies behind them.
  const behind: unknown = cause ?? errors?.[0];
  return behind === undefined || causesLeft === 0 ? own : `${own} (${describe(behind, causesLeft - 1)})`;
}
