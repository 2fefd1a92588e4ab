// An ended run stays in status until its listeners have heard of it, so that a crash or a deploy loses no notice.
import { isDeleted, hasEnded, openRun, workOf, type OutboxEntry } from "../resource/scheduled-job.js";
import { MINUTE, SECOND } from "../time/duration.js";
import { formatInstant } from "../time/instant.js";
import type { Draft, Situation } from "./draft.js";

const MAX_ENTRIES = 100;
/** Each may hold 16 KiB. */
const MAX_SPECS = 10;
/** A job that writes again this soon takes its acknowledgements along, and so costs no third write. */
const RIDE_WITHIN_MS = 5 * MINUTE;
const OWN_WRITE_AFTER_MS = 5 * SECOND;
/** Longer than a rollout, in which the leader may lack a listener that other replicas have. */
const FORGET_LISTENER_MS = 10 * MINUTE;

/** When what has been heard is worth a write of its own. */
export function acknowledgeAt({ job, status, facts }: Situation): number {
  const { delivery, leadingSince } = facts;
  if (!status.outbox) return Infinity;
  const isForeign = status.outbox.some(({ unheardBy }) =>
    unheardBy.some((name) => !delivery?.listeners.includes(name)),
  );
  const forgetAt = isForeign && leadingSince !== undefined ? leadingSince + FORGET_LISTENER_MS : Infinity;
  if (delivery?.deliveredSince === undefined) return forgetAt;
  // Otherwise the next leader would tell them again.
  if (leadingSince === undefined || isDeleted(job)) return -Infinity;
  const rideUntil = delivery.deliveredSince + RIDE_WITHIN_MS;
  const writesSoon = status.attempt !== undefined || Date.parse(status.nextRunAt ?? "") <= rideUntil;
  return Math.min(forgetAt, OWN_WRITE_AFTER_MS + (writesSoon ? rideUntil : delivery.deliveredSince));
}

/** With every write: takes out what has been heard, and puts in the runs that this write ends. */
export function updateOutbox(draft: Draft): void {
  const { job, status, facts } = draft;
  const { listeners = [], needsSpec = false } = facts.delivery ?? {};
  if (!status.outbox && !status.specs && listeners.length === 0) return;
  const forgets = facts.leadingSince !== undefined && facts.now >= facts.leadingSince + FORGET_LISTENER_MS;
  const stillUnheard = ({ run, unheardBy }: OutboxEntry): OutboxEntry => ({
    run,
    unheardBy: unheardBy.filter((name) =>
      listeners.includes(name) ? !facts.delivery?.isDelivered(name, run) : !forgets,
    ),
  });
  const { generation } = job.metadata;
  const added = draft.changes
    .filter(hasEnded)
    .map((run) => ({ run: needsSpec ? { generation, ...run } : run, unheardBy: listeners }));
  const entries = [...(status.outbox ?? []).map(stillUnheard), ...added].filter(
    ({ unheardBy }) => unheardBy.length > 0,
  );
  const excess = entries.splice(0, Math.max(0, entries.length - MAX_ENTRIES)).length;
  if (excess > 0) status.dropped = { count: (status.dropped?.count ?? 0) + excess, lastAt: formatInstant(facts.now) };
  status.outbox = entries.length > 0 ? entries : undefined;

  const inUse = new Set([openRun(status), ...entries.map(({ run }) => run)].map((run) => run?.generation));
  if (needsSpec && status.reservation) inUse.add(status.reservation.generation);
  const present = { generation, handler: workOf(job.spec), args: job.spec.args };
  const specs = [...(status.specs ?? []).filter((each) => each.generation !== generation), present].filter((each) =>
    inUse.has(each.generation),
  );
  status.specs = specs.length > 0 ? specs.slice(-MAX_SPECS) : undefined;
}
