// Whatever was thrown, as text that may be shown: one line for status, and all of it for the log.
import { inspect, stripVTControlCharacters } from "node:util";
import { learnSecrets, mask } from "./masking.js";

const MAX_LINE_BYTES = 500;
/** So that an error's own message leaves room in the line for its cause. */
const MAX_PART_BYTES = 240;
const MAX_LOGGED_BYTES = 32_000;
const MAX_LOGGED_ERRORS = 20;
const CUT = " ... ";

/** Text fit for status, which more people can read than logs: one short line, with secrets masked. */
export function statusLine(text: string, maxBytes = MAX_LINE_BYTES): string {
  const line = mask(stripVTControlCharacters(text))
    .replace(/[\s\p{Cc}\p{Cs}]+/gu, " ")
    .trim();
  return cutMiddle(line, maxBytes);
}

/** Whatever was thrown, as a status line. */
export function errorLine(thrown: unknown): string {
  learnSecrets();
  try {
    return statusLine(describe(thrown, 3)) || "An empty string was thrown";
  } catch {
    return "Something was thrown that cannot be shown";
  }
}

/** The whole message, for a terminal. */
export function messageOf(thrown: unknown): string {
  return mask(thrown instanceof Error ? thrown.message : String(thrown));
}

/**
 * For the log: the stacks of an error, of its causes and of the errors that it gathers. Not their other fields, where
 * clients keep the request with its credentials.
 */
export function stackOf(thrown: unknown): string {
  learnSecrets();
  const stacks: string[] = [];
  const seen = new Set<unknown>();
  function add(label: string, each: unknown): void {
    if (seen.has(each) || seen.size >= MAX_LOGGED_ERRORS) return;
    seen.add(each);
    stacks.push(label + cutMiddle(mask(ownStack(each)), MAX_LOGGED_BYTES));
    const { cause, errors } = Object(each) as Partial<AggregateError>;
    if (Array.isArray(errors)) errors.forEach((one, at) => add(`Error ${at + 1} of ${errors.length}: `, one));
    if (cause !== undefined) add("Caused by: ", cause);
  }
  try {
    add("", thrown);
  } catch {
    stacks.push(errorLine(thrown));
  }
  return stacks.join("\n");
}

function ownStack(thrown: unknown): string {
  if (typeof thrown === "string") return thrown;
  const { stack, message } = Object(thrown) as Partial<Error>;
  // Sequelize gathers an item for each invalid field, which holds the value and the whole row.
  if (typeof message === "string" && "validatorKey" in Object(thrown)) return message;
  if (typeof stack !== "string") return inspect(thrown, { depth: 4 });
  // A message that was changed after the error was made is not in its stack.
  return typeof message === "string" && !stack.includes(message) ? `${message}\n${stack}` : stack;
}

function describe(thrown: unknown, causesLeft: number): string {
  if (typeof thrown === "string") return thrown;
  if (typeof thrown !== "object" || thrown === null) return `${inspect(thrown)} was thrown`;
  const { name, message, cause, errors } = thrown as Partial<AggregateError>;
  // A thrown response or config object may hold anything, so only the log gets its values.
  if (typeof message !== "string") return `An object was thrown, with ${Object.keys(thrown).join(", ") || "no fields"}`;
  const own = [name, message].filter(Boolean).join(": ");
  // "fetch failed" and an AggregateError say nothing without what lies behind them.
  const behind: unknown = cause ?? errors?.[0];
  if (behind === undefined || causesLeft === 0) return own;
  const others = cause === undefined && errors && errors.length > 1 ? `, and ${errors.length - 1} more` : "";
  const [outer, inner] = [own, describe(behind, causesLeft - 1)].map((part) => statusLine(part, MAX_PART_BYTES));
  return `${outer} (${inner}${others})`;
}

/** The start says what failed, and the end says why: a cause, a command's last line, or the stack's frames. */
export function cutMiddle(text: string, maxBytes: number): string {
  const bytes = Buffer.from(text);
  if (bytes.length <= maxBytes) return text;
  const half = Math.floor((maxBytes - CUT.length) / 2);
  const head = bytes.toString("utf8", 0, half).replace(/\uFFFD+$/, "");
  const tail = bytes.toString("utf8", bytes.length - half).replace(/^\uFFFD+/, "");
  return head.trimEnd() + CUT + tail.trimStart();
}
