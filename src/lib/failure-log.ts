import type { Logger } from "pino";
import type { Clock } from "./clock.js";
import { errorLine } from "./error-text.js";

const QUIET_MS = 30_000;
const MAX_LINES = 20;

export type FailureLog = (what: string, error: unknown, fields?: object) => void;

/** Logs each distinct failure once in a while. In an outage, every job fails in the same way several times a second. */
export function failureLog(log: Logger, clock: Clock): FailureLog {
  const said = new Set<string>();
  let since = -Infinity;
  return (what, thrown, fields) => {
    if (clock.monotonic() - since > QUIET_MS) {
      said.clear();
      since = clock.monotonic();
    }
    const error = errorLine(thrown);
    if (said.has(what + error) || said.size >= MAX_LINES) return;
    said.add(what + error);
    log.warn({ ...fields, error }, what);
  };
}
