import { DateTime } from "luxon";
import type { Request } from "../../resource/request.js";
import { quote } from "../../time/errors.js";
import { formatInstant, parseInstant } from "../../time/instant.js";

/** Both ends are included, so a bare date as `to` takes in that whole day. */
export function backfillRange(from: string, to: string, timezone: string): Request & { action: "Backfill" } {
  const first = parseInstant(from, timezone);
  let last = parseInstant(to, timezone);
  if (!to.includes(":")) {
    const dayAfter = DateTime.fromISO(to, { zone: "utc" }).plus({ days: 1 }).toFormat("yyyy-MM-dd");
    last = parseInstant(dayAfter, timezone) - 1000;
  }
  if (last < first) throw new Error(`--from ${quote(from)} is later than --to ${quote(to)}. Swap them.`);
  return { action: "Backfill", from: formatInstant(first), to: formatInstant(last) };
}
