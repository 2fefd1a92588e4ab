// Compares this machine's clock with the API server's. A leader that is ahead would run jobs early and then not at all,
// and one that is behind would hold them back while all looks well.
//
// What must always hold: an error of up to a minute counts as none, since the API server's time is known only roughly.
import type { Clock } from "../lib/clock.js";
import { formatDuration, MINUTE } from "../schedule/duration.js";
import type { ServerTime } from "./ports.js";

/** How far this machine's clock is ahead of the API server's, or 0 if they are within a minute. */
export function clockError({ clock, serverTime }: { clock: Clock; serverTime?: ServerTime }): number {
  const aheadMs = serverTime ? clock.now() - serverTime() : 0;
  return Math.abs(aheadMs) > MINUTE ? Math.round(aheadMs) : 0;
}

export function describeClockError(aheadMs: number): string {
  const amount = formatDuration(Math.round(Math.abs(aheadMs) / MINUTE) * MINUTE);
  return `This machine's clock is about ${amount} ${aheadMs > 0 ? "ahead of" : "behind"} the API server's. Set it right, or if the API server's is the wrong one, use --ignore-clock-skew.`;
}
