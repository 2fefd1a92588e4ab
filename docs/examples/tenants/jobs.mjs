/** Stands in for a mail provider that takes an idempotency key, or a table with a unique column. */
export const sent = new Map();

function sendOnce(key, message, log) {
  if (sent.has(key)) return;
  sent.set(key, message);
  log.info(message, "sent");
}

export async function digest({ args: { tenant }, date, log }) {
  // By the tenant's own day. One who moves the time from 08:00 to 18:00 has two occurrences on that day.
  sendOnce(`digest/${tenant}/${date}`, { to: tenant, subject: `Your digest for ${date}` }, log);
}

export async function remind({ args: { tenant }, idempotencyKey, log }) {
  sendOnce(idempotencyKey, { to: tenant, subject: "Your trial ends soon" }, log);
}
