// `status.outbox` keeps each ended run until it is delivered to every listener, so that a crash or a deploy loses none.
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
import { formatInstant, optionalTime } from "../schedule/instant.js";
import type { Draft, Situation } from "./draft.js";

const MAX_ENTRIES = 100;
/** `status.specs` is kept short, because each spec may hold 16 KiB of args. */
const MAX_SPECS = 10;
/**
 * If the job will write again this soon, acknowledgements wait for that write. A run then costs two writes, not three.
 */
const SHARE_WRITE_WITHIN_MS = 5 * MINUTE;
const OWN_WRITE_AFTER_MS = 5 * SECOND;
/**
 * How long a leader keeps entries for a listener that it lacks. During a rollout, other replicas may have that
 * listener.
 */
const FORGET_LISTENER_MS = 10 * MINUTE;

/** When deliveries are worth a write of their own, to take them out of the outbox. */
export function acknowledgeAt({ job, status, facts }: Situation): number {
  const { delivery, leadingSince } = facts;
  if (!status.outbox) return Infinity;
  const hasUnknownListener = status.outbox.some(({ unheardBy }) =>
    unheardBy.some((name) => !delivery?.listeners.includes(name)),
  );
  const forgetAt = hasUnknownListener && leadingSince !== undefined ? leadingSince + FORGET_LISTENER_MS : Infinity;
  if (delivery?.deliveredSince === undefined) return forgetAt;
  // Write at once, or the next leader would deliver these runs again.
  if (leadingSince === undefined || isDeleted(job)) return -Infinity;
  const shareUntil = delivery.deliveredSince + SHARE_WRITE_WITHIN_MS;
  const writesSoon = status.attempt !== undefined || (optionalTime(status.nextRunAt) ?? Infinity) <= shareUntil;
  return Math.min(forgetAt, OWN_WRITE_AFTER_MS + (writesSoon ? shareUntil : delivery.deliveredSince));
}

/** Called for every write. Adds the runs that this write ends, and removes the runs that have been delivered. */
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
  const entries = [...(status.outbox ?? []), ...added]
    .map(stillUndelivered)
    .filter(({ unheardBy }) => unheardBy.length > 0);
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

/**
 * The listeners that have let the outbox get half full. A series of requested runs waits for them, so that the outbox
 * does not overflow into summaries.
 */
export function slowListeners({ outbox = [] }: ScheduledJobStatus): string | undefined {
  return outbox.length >= MAX_ENTRIES / 2 ? outbox[0]?.unheardBy.join(" and ") : undefined;
}

/**
 * Merges the two oldest entries of the same kind into one summary, choosing failures last. Undefined if no two are of
 * the same kind.
 */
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
  const summary = { ...first, run: summarise(first.run, second.run) };
  return {
    outbox: outbox.filter((each) => each !== second).map((each) => (each === first ? summary : each)),
    dropped: { count, lastAt: formatInstant(now) },
  };
}

/**
 * How much a listener loses if the run is summarised. A requested success counts, since it may have repaired a failure.
 */
function worthOf({ status, trigger }: Run): number {
  if (status === "Failed") return 3;
  return status === "Cancelled" || status === "Missed" ? 2 : Number(trigger !== "Schedule");
}

function summarise(first: Run, second: Run): Run {
  const times = [first, second].flatMap(({ scheduledAt, through = scheduledAt }) =>
    [scheduledAt, through].map(Date.parse),
  );
  return {
    id: first.id,
    trigger: first.trigger,
    status: first.status,
    scheduledAt: formatInstant(Math.min(...times)),
    through: formatInstant(Math.max(...times)),
    count: (first.count ?? 1) + (second.count ?? 1),
    reason: first.reason === second.reason ? first.reason : undefined,
    error: second.error,
    foldedSince: first.foldedSince ?? first.finishedAt,
    finishedAt: second.finishedAt,
  };
}
