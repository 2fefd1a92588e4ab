// Several jobs on a virtual clock that starts on 2027-01-04 at 15:00. Dates are written as MM-DD.
import { healthOf } from "../../src/api/health.js";
import { owedBy } from "../../src/api/owed.js";
import { createWorld, fail } from "./world.js";

export const ALL = { catchUp: "All", retry: { maxAttempts: 1 } };
export const NIGHTLY = { cron: "0 2 * * *" };

export function backfill(from, to = from) {
  return { action: "Backfill", from: `2027-${from}T00:00:00Z`, to: `2027-${to}T23:59:59Z` };
}

/** Each job has `catchUp: All` and one attempt, unless its spec says otherwise. */
export function pipeline(specs, handlers = {}, schedulerOptions = {}) {
  const world = createWorld();
  const failing = {};
  const create = (name, spec) =>
    world.add(
      { ...ALL, ...spec },
      (context, sleep) => (failing[name]?.includes(context.date.slice(5)) ? fail() : handlers[name]?.(context, sleep)),
      name,
    );
  for (const [name, spec] of Object.entries(specs)) create(name, spec);
  return {
    ...world,
    create,
    scheduler: world.startSolo(schedulerOptions),
    /** From now on the job fails for just these dates. */
    fails: (name, ...dates) => void (failing[name] = dates),
    passTo: (time) => world.pass((Date.parse(`2027-${time}Z`) - world.clock.now()) / 1000),
    days: (name) => world.callsOf(name).map(({ context }) => context.date.slice(5)),
    health: (name) => healthOf(world.store.get(name), world.clock.now()).state,
    owed: (name) =>
      owedBy(world.store.get(name), world.clock.now()).map(({ date, reason, atFault, count }) =>
        [date.slice(5), reason, atFault && `by ${atFault}`, count && `x${count}`].filter(Boolean).join(" "),
      ),
  };
}
