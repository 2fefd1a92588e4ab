// The handlers of a made-up shop. Each logs where a real one would do its work.
import { hostname } from "node:os";

/** @typedef {import("scheduledjobs").JobContext} JobContext */

/** @param {JobContext} context */
export async function snapshotMetrics({ date, log }) {
  log.info({ day: date }, "stored the day's metrics");
}

/** @param {JobContext} context */
export async function syncOrders({ lastSuccess, scheduledAt, log }) {
  log.info({ from: lastSuccess?.scheduledAt, to: scheduledAt }, "synced orders");
}

/** Always fails, to show where an error ends up. */
export async function refreshRates() {
  throw new Error("rates API responded 503");
}

/** @param {JobContext} context */
export async function buildReport({ args, log }) {
  log.info({ format: args.format, pod: hostname() }, "built the sales report");
}
