// The handlers of the manifests in this folder. Each logs where a real one would do its work.
import { invoices, payments } from "./services.mjs";

/** @typedef {import("scheduledjobs").JobContext} JobContext */

/** @param {JobContext} context */
export async function billCustomers({ date, signal }) {
  const month = date.slice(0, 7);
  for (const customer of await invoices.unbilled(month)) {
    signal.throwIfAborted();
    await payments.charge(customer, { idempotencyKey: `invoice/${month}/${customer}` });
    await invoices.markBilled(month, customer);
  }
}

/** @param {JobContext} context */
export async function exportOrders({ lastSuccess, scheduledAt, log }) {
  // From the last success, so that a night that failed or was missed is covered by the next.
  log.info({ from: lastSuccess?.scheduledAt, to: scheduledAt }, "exported orders");
}

/** @param {JobContext} context */
export async function pollShipments({ lastSuccess, log }) {
  log.info({ since: lastSuccess?.scheduledAt }, "polled shipments");
}
