import type { Request } from "../../resource/request.js";
import { quote } from "../../time/errors.js";
import { formatInstant, parseEnd, parseInstant } from "../../time/instant.js";

/** Both ends are included, so a bare date as `to` takes in that whole day. */
export function backfillRange(from: string, to: string, timezone: string): Request & { action: "Backfill" } {
  const first = parseInstant(from, timezone);
  const last = parseEnd(to, timezone);
  if (last < first) throw new Error(`--from ${quote(from)} is later than --to ${quote(to)}. Swap them.`);
  return { action: "Backfill", from: formatInstant(first), to: formatInstant(last) };
}
