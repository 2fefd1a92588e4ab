// An ended run stays in status until its listeners have heard of it, so that a crash or a deploy loses none.
import {
  isDeleted,
  hasEnded,
  openRun,
  workOf,
  type OutboxEntry,
  type Run,
  type ScheduledJobStatus,
} from "../api/scheduled-job.js";
import { MINUTE, SECOND } from "../schedule/duration.js";
import { formatInstant } from "../schedule/instant.js";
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
  const { listeners = [] } = facts.delivery ?? {};
  if (!status.outbox && !status.specs && listeners.length === 0) return;
  const forgets = facts.leadingSince !== undefined && facts.now >= facts.leadingSince + FORGET_LISTENER_MS;
  const stillUndelivered = ({ run, unheardBy }: OutboxEntry): OutboxEntry => ({
    run,
    unheardBy: unheardBy.filter((name) =>
      listeners.includes(name) ? !facts.delivery?.isDelivered(name, run) : !forgets,
    ),
  });
  const { generation } = job.metadata;
  const added = draft.changes.filter(hasEnded).map((run) => ({ run: { generation, ...run }, unheardBy: listeners }));
  const entries = [...(status.outbox ?? []).map(stillUndelivered), ...added].filter(
    ({ unheardBy }) => unheardBy.length > 0,
  );
  status.outbox = entries.length > 0 ? entries : undefined;
  for (let excess = entries.length - MAX_ENTRIES; excess > 0; excess--)
    Object.assign(status, summariseOutbox(status, facts.now));

  const inUse = new Set(
    [openRun(status), ...(status.outbox ?? []).map(({ run }) => run)].map((run) => run?.generation),
  );
  if (facts.delivery && status.reservation) inUse.add(status.reservation.generation);
  const present = { generation, handler: workOf(job), args: job.spec.args };
  const specs = [...(status.specs ?? []).filter((each) => each.generation !== generation), present].filter((each) =>
    inUse.has(each.generation),
  );
  status.specs = specs.length > 0 ? specs.slice(-MAX_SPECS) : undefined;
}

/** Who keeps the outbox so full that a series of requested runs has to wait, lest it make the outbox fold. */
export function slowListeners({ outbox = [] }: ScheduledJobStatus): string | undefined {
  return outbox.length >= MAX_ENTRIES / 2 ? outbox[0]?.unheardBy.join(" and ") : undefined;
}

/** Makes one entry of the two oldest that are alike, failures last. Undefined if no two are. */
export function summariseOutbox(
  { outbox = [], dropped }: ScheduledJobStatus,
  now: number,
): Pick<ScheduledJobStatus, "outbox" | "dropped"> | undefined {
  const oldest = new Map<string, OutboxEntry>();
  let pair: [OutboxEntry, OutboxEntry] | undefined;
  for (const entry of outbox) {
    const kind = [entry.run.status, entry.run.trigger, ...entry.unheardBy].join();
    const first = oldest.get(kind);
    if (!first) oldest.set(kind, entry);
    else if (!pair || worthOf(entry.run) < worthOf(pair[0].run)) pair = [first, entry];
  }
  if (!pair) return undefined;
  const [first, second] = pair;
  const count = (dropped?.count ?? 0) + pair.filter(({ run }) => !run.foldedSince).length;
  return {
    outbox: outbox.flatMap((each) =>
      each === second ? [] : each === first ? { ...first, run: summarise(first.run, second.run) } : each,
    ),
    dropped: { count, lastAt: formatInstant(now) },
  };
}

/** How much is lost with a run's own record. A requested success may be what repaired a failure. */
function worthOf({ status, trigger }: Run): number {
  if (status === "Failed") return 3;
  return status === "Cancelled" || status === "Missed" ? 2 : Number(trigger !== "Schedule");
}

function summarise(first: Run, second: Run): Run {
  const times = [first, second].flatMap(({ scheduledAt, through = scheduledAt }) =>
    [scheduledAt, through].map(Date.parse),
  );
  return {
    ...{ id: first.id, trigger: first.trigger, status: first.status },
    scheduledAt: formatInstant(Math.min(...times)),
    through: formatInstant(Math.max(...times)),
    count: (first.count ?? 1) + (second.count ?? 1),
    reason: first.reason === second.reason ? first.reason : undefined,
    error: second.error,
    foldedSince: first.foldedSince ?? first.finishedAt,
    finishedAt: second.finishedAt,
  };
}
