import type { Request } from "../api/request.js";
import type { Cadence } from "../schedule/cadence.js";
import { quote } from "../schedule/errors.js";
import { formatInstant, parseEnd, parseInstant } from "../schedule/instant.js";

/** Both ends are included, so a bare date as `to` takes in that whole day. */
export function backfillRange(
  from: string,
  to: string,
  timezone: string,
  cadence?: Cadence,
): Request & { action: "Backfill" } {
  const first = parseInstant(from, timezone, cadence);
  const last = parseEnd(to, timezone, cadence);
  if (last < first) throw new Error(`--from ${quote(from)} is later than --to ${quote(to)}. Swap them.`);
  return { action: "Backfill", from: formatInstant(first), to: formatInstant(last) };
}
