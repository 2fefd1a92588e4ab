// A world with many in-process jobs that are due together, on a slow API server.
import { createWorld } from "./world.js";

export const COUNT = 200;
export const lateness = ({ at, for: occurrence }) => Date.parse(at) - Date.parse(occurrence);

/** Jobs that are due at 15:05, and two replicas, ten seconds before that. A write takes 25 ms. */
export async function nearlyDue(
  spec = {},
  handler?,
  { count = COUNT, perSecond = 40, refusesJournal = () => false, prepare = undefined, ...options } = {},
) {
  const world = createWorld();
  const names = world.addMany("burst", count, { cron: "5 15 * * *", ...spec }, handler);
  prepare?.(world);
  const limited = world.limitWrites(perSecond);
  /** The size of each write. */
  const bytes = { "journal.write": [], "store.writeStatus": [] };
  const intercept = async (method, call, ...sent) => {
    bytes[method]?.push(JSON.stringify(sent.at(-1)).length);
    if (!method.startsWith("journal")) return limited(method, call);
    await new Promise((resolve) => world.clock.after(25, resolve));
    if (refusesJournal()) throw new Error("forbidden");
    return call();
  };
  const heard = [];
  const durableListeners = spec.args?.isHeard && [{ name: "onRun", deliver: async ({ run }) => void heard.push(run) }];
  const start = (more = {}) => world.startReplica({ intercept, hasJournal: true, durableListeners, ...more });
  const leader = start(options);
  await world.pass(1);
  const standby = start();
  await world.pass(289);
  const statuses = () => new Set(names.map((name) => world.status(name).lastRun?.status));
  const reserved = () => names.filter((name) => world.status(name).reservation).length;
  return { world, names, leader, standby, start, statuses, reserved, heard, bytes };
}

export const passMs = (world, ms) => world.clock.advance(ms, () => new Promise(setImmediate));

export async function untilCalls(world, count) {
  while (world.calls.length < count) await passMs(world, 5);
}
