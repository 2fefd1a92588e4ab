import { healthOf } from "../../../src/api/health.js";
import { formatInstant } from "../../../src/schedule/instant.js";
import { checkHandovers, checkUpstreamSuccess } from "./chains.js";
import type { Delivery, JobLedger, Ledger, Loss } from "./ledger.js";
import { checkOccurrences } from "./occurrences.js";
import { checkPolicies } from "./policies.js";

export interface Violation {
  check: string;
  message: string;
}

/** How long a kubelet may take to report that a container has ended. */
const REPORT_LAG_MS = 2000;

const CHECKS = {
  "no claim starts twice": checkClaims,
  "no redelivery without cause": checkRedeliveries,
  "no overlap": checkOverlaps,
  "no overlap with a deleted job": checkNamesakes,
  "every occurrence ran or is recorded": checkOccurrences,
  "status tells the truth": checkRecords,
  "nothing starts early": checkEarlyStarts,
  "the spec is obeyed": checkPolicies,
  "each request is taken once": checkRequests,
  "a failure stays in sight": checkFailures,
  "no run before its upstream success": checkUpstreamSuccess,
  "each outcome reaches each follower once": checkHandovers,
  "every job runs again": checkRecovery,
};

/** Every way in which the ledger breaks the delivery guarantees. Deliveries must be in the order of their starts. */
export function judge(ledger: Ledger): Violation[] {
  return Object.entries(CHECKS).flatMap(([check, find]) =>
    ledger.jobs.flatMap((job) => [...find(job, ledger)].map((message) => ({ check, message }))),
  );
}

/** Whether the job has run an occurrence that fell due after the last fault, owes none, and has answered every request. */
export function hasRecovered(job: JobLedger, { calmSince }: Ledger): boolean {
  if (job.deletedAt) return true;
  const ranAgain = job.deliveries.some(
    ({ trigger, scheduledAt, outcome }) => trigger === "Schedule" && scheduledAt > calmSince && outcome === "succeeded",
  );
  return (
    ranAgain &&
    job.backlog.length === 0 &&
    [...job.requests.values()].every(({ inherited, takes }) => inherited || [...takes.values()].at(-1)?.finishedAt)
  );
}

/** Pairs of deliveries that ran at the same time, whether or not the contract allows it. */
export function* overlapsOf({ deliveries }: JobLedger, ledger: Ledger): Generator<[Delivery, Delivery]> {
  for (const [index, first] of deliveries.entries()) {
    const end = first.endedAt ?? lossOf(first, ledger, "died")?.at ?? Infinity;
    for (let next = index + 1; (deliveries[next]?.startedAt ?? Infinity) < end; next++) {
      yield [first, deliveries[next]!];
    }
  }
}

/** An attempt's number comes round again only under a new claim, and only if it deferred or was taken away. */
function* checkClaims(job: JobLedger, ledger: Ledger): Generator<string> {
  const earlier = new Map<string, Delivery[]>();
  let unseenClaims = job.claimCount - [...job.claims.keys()].filter((claim) => claim <= job.claimCount).length;
  for (const delivery of job.deliveries) {
    const key = `${delivery.runId} ${delivery.attempt}`;
    const all = [...(earlier.get(key) ?? []), delivery];
    earlier.set(key, all);
    const before = all.at(-2);
    if (!before) continue;
    const hasDeferred = before.outcome === "deferred" && before.endedAt! <= delivery.startedAt;
    // Either may be the stale one: a frozen process can wake up and start an old claim.
    const wasTakenAway =
      ledger.losses.some(({ process, at }) => process === before.process && at <= delivery.startedAt) ||
      isWrittenOff(delivery, before.startedAt, job, ledger);
    const claims = claimsOf(delivery, job).length;
    if ((all.length > claims && unseenClaims-- <= 0) || !(hasDeferred || wasTakenAway)) {
      yield `${describe(before)} started again as ${describe(delivery)}`;
    }
  }
}

function* checkRedeliveries(job: JobLedger, ledger: Ledger): Generator<string> {
  const latest = new Map<string | number, Delivery>();
  for (const delivery of job.deliveries) {
    const key = delivery.trigger === "Schedule" ? delivery.scheduledAt : delivery.runId;
    const before = latest.get(key);
    latest.set(key, delivery);
    if (!before || before.outcome === "failed" || before.outcome === "deferred") continue;
    if ((before.endedAt ?? 0) >= timeoutOf(before, job) - ledger.clockErrorMs) continue;
    const { startedAt } = delivery;
    // A command's exit code counts for nothing once it has been told to stop.
    if (!job.specs.at(-1)!.handler && before.wasToldToStop) continue;
    const died = (lossOf(before, ledger, "died")?.at ?? Infinity) <= startedAt;
    if (died || [before, delivery].some((each) => isWrittenOff(each, startedAt, job, ledger, "unseen"))) continue;
    yield `${describe(before)} neither failed nor died, yet ${describe(delivery)} followed`;
  }
}

function* checkOverlaps(job: JobLedger, ledger: Ledger): Generator<string> {
  for (const pair of overlapsOf(job, ledger)) {
    // Either may be the stale one: a frozen process can wake up and start an old claim.
    if (pair.some((each) => isWrittenOff(each, pair[1].startedAt, job, ledger) || wasForced(each, job))) continue;
    yield `${describe(pair[0])} was still going when ${describe(pair[1])} began`;
  }
}

/** A job that is created again waits for the old one's attempt: in Job mode, and within one process. */
function* checkNamesakes(job: JobLedger, ledger: Ledger): Generator<string> {
  const [first] = job.deliveries;
  const older = ledger.jobs.slice(0, ledger.jobs.indexOf(job)).filter(({ name }) => first && name === job.name);
  for (const old of older) {
    for (const delivery of old.deliveries) {
      const isKeptApart = delivery.process === first!.process || (isInPod(delivery) && isInPod(first!));
      const end = delivery.endedAt ?? lossOf(delivery, ledger, "died")?.at ?? Infinity;
      if (!isKeptApart || end <= first!.startedAt || wasForced(delivery, old)) continue;
      if (isWrittenOff(delivery, first!.startedAt, old, ledger)) continue;
      yield `${describe(delivery)} of the deleted ${old.name} was still going when ${describe(first!)} began`;
    }
  }
}

function isInPod({ process }: Delivery): boolean {
  return process.startsWith("pod-");
}

/** The contract's exception: its Pod was taken away, or its node was cut off and its timeout a minute past. */
function isWrittenOff(delivery: Delivery, time: number, job: JobLedger, ledger: Ledger, also?: Loss["kind"]): boolean {
  const goneAt = timeoutOf(delivery, job) + 60_000 - ledger.clockErrorMs;
  return ledger.losses.some(({ process, kind, at, until = Infinity }) => {
    if (process !== delivery.process) return false;
    if (kind === "removed") return at <= time;
    return (kind === "partitioned" || kind === also) && Math.max(at, goneAt) <= Math.min(time, until);
  });
}

function claimsOf({ runId, attempt }: Delivery, { claims }: JobLedger) {
  return [...claims.values()].filter((claim) => claim.runId === runId && claim.attempt === attempt);
}

function timeoutOf(delivery: Delivery, job: JobLedger): number {
  const claims = claimsOf(delivery, job);
  return (
    (claims.findLast(({ runner }) => runner && delivery.process.endsWith(runner)) ?? claims.at(-1))?.timeoutAt ??
    Infinity
  );
}

function wasForced({ runId }: Delivery, { requests }: JobLedger): boolean {
  return [...requests.values()].some(({ force, runIds }) => force && runIds.has(runId));
}

function* checkRecords(job: JobLedger, ledger: Ledger): Generator<string> {
  const { deliveries, records } = job;
  for (const delivery of deliveries) {
    if (!records.has(delivery.runId) && job.reservedRun !== delivery.runId)
      yield `${describe(delivery)} was never in status`;
  }
  for (const run of records.values()) {
    if (run.reason === "Overlap" && wasFreeAt(Date.parse(run.through ?? ""), job, ledger)) {
      yield `${run.id} is Skipped through ${run.through} for an overlap, when no run was going`;
    }
    const isExcluded = (time = ""): boolean => job.exclusions.some(({ dates }) => isAmong(dates, Date.parse(time)));
    if (run.reason === "Excluded" && !(isExcluded(run.scheduledAt) && isExcluded(run.through)))
      yield `${run.id} was never excluded`;
    if (run.reason === "Replaced" && !job.specs.some(({ overlap }) => overlap))
      yield `${run.id} is Replaced without overlap: Replace`;
    if (run.status !== "Succeeded") continue;
    if (!deliveries.some(({ runId, outcome }) => runId === run.id && outcome === "succeeded")) {
      yield `${run.id} is Succeeded, but no handler succeeded`;
    }
  }
}

/** Whether the scheduled run before that time is known to have been over by then. */
function wasFreeAt(time: number, { deliveries, records }: JobLedger, { losses, clockErrorMs }: Ledger): boolean {
  const run = [...records.values()].findLast(
    ({ trigger, through, scheduledAt }) => trigger === "Schedule" && !through && Date.parse(scheduledAt) < time,
  );
  const last = deliveries.findLast(({ runId }) => runId === run?.id);
  if (!last?.endedAt || last.outcome === "deferred" || last.attempt !== run?.attempts) return false;
  if (deliveries.some(({ runId, outcome }) => runId === run.id && outcome === "deferred")) return false;
  return !losses.some(({ process }) => process === last.process) && last.endedAt + clockErrorMs + REPORT_LAG_MS < time;
}

function* checkEarlyStarts(job: JobLedger, { clockErrorMs }: Ledger): Generator<string> {
  for (const delivery of job.deliveries) {
    const { scheduledAt, startedAt, trigger } = delivery;
    if (trigger !== "Schedule" || job.isFollower) continue;
    if (startedAt + clockErrorMs < scheduledAt) yield `${describe(delivery)} began before its time`;
    if (scheduledAt <= job.createdAt) yield `${describe(delivery)} is from before the job existed`;
    if ((job.deletedAt ?? Infinity) + clockErrorMs < scheduledAt)
      yield `${describe(delivery)} fell due after the job was deleted`;
    for (const { from, seenAt = Infinity, until = Infinity } of job.suspensions) {
      if (from + clockErrorMs < scheduledAt && startedAt < until)
        yield `${describe(delivery)} passed a suspension that was stored before its time`;
      if (seenAt + clockErrorMs < scheduledAt && scheduledAt < until - clockErrorMs) {
        yield `${describe(delivery)} fell due while the job was suspended`;
      }
    }
    for (const { dates, seenAt = Infinity, until = Infinity } of job.exclusions) {
      if (isAmong(dates, scheduledAt) && seenAt + clockErrorMs < scheduledAt && scheduledAt < until - clockErrorMs) {
        yield `${describe(delivery)} fell due on an excluded date`;
      }
    }
  }
}

/** `dates` is one date or one range, in UTC. */
function isAmong(dates: string, time: number): boolean {
  const day = formatInstant(time).slice(0, 10);
  return dates !== "" && dates.slice(0, 10) <= day && day <= dates.slice(-10);
}

function* checkRequests(job: JobLedger): Generator<string> {
  const askedFor = new Set<string>();
  for (const [id, { inherited, takes, runIds, isSeries }] of job.requests) {
    const isRight = inherited ? takes.size === 0 : takes.size === 1 || (job.deletedAt && takes.size === 0);
    if (!isRight) yield `request ${id} to ${job.name} was taken ${takes.size} times`;
    const [taken] = takes.values();
    if (!taken || taken.action === "Cancel" || taken.action === "Dismiss") continue;
    const asked = taken.action === "Backfill" || isSeries ? (taken.total ?? 0) : 1;
    // The total of a series is without the days that a job above lacks.
    const total = asked - (isSeries ? 0 : (taken.leftOut ?? 0));
    const times = new Set([...runIds].map((runId) => job.records.get(runId)?.scheduledAt));
    if (runIds.size > total || times.size < runIds.size || (taken.status === "Done" && runIds.size < total)) {
      yield `request ${id} to ${job.name} was for ${total} runs, and made [${[...runIds].join(", ")}]`;
    }
    for (const runId of runIds) askedFor.add(runId);
  }
  for (const delivery of job.deliveries) {
    if (delivery.trigger !== "Schedule" && !askedFor.has(delivery.runId) && !job.records.get(delivery.runId)?.follows)
      yield `nobody asked for ${describe(delivery)}`;
  }
}

/**
 * Under `catchUp: All`, the check of occurrences shows that each ran or is accounted for. This adds that one whose run
 * failed is listed, and keeps the job Failing, for just as long as it is neither repaired nor dismissed.
 */
function* checkFailures({ latest, specs, records, requests }: JobLedger): Generator<string> {
  if (!latest || specs.some(({ catchUp }) => catchUp !== "All")) return;
  const { unrepaired = [] } = latest.status;
  const runs = [...records.values()];
  const dismissals = [...requests.values()]
    .flatMap(({ takes }) => [...takes.values()])
    .filter(({ action, status }) => action === "Dismiss" && status === "Done");
  const isOwed = ({ trigger, follows, scheduledAt }): boolean =>
    trigger === "Schedule" || (follows && !scheduledAt.includes("."));
  const failed = runs.filter((run) => isOwed(run) && run.status === "Failed");
  for (const { id, scheduledAt, finishedAt } of failed) {
    const ofOccurrence = runs.filter((run) => run.scheduledAt === scheduledAt);
    const isRepaired = ofOccurrence
      .slice(ofOccurrence.findIndex((run) => run.id === id))
      .some(({ status, reason }) => status === "Succeeded" || reason === "Declined");
    const isListed = unrepaired.some(
      (each) => each.scheduledAt <= scheduledAt && scheduledAt <= (each.through ?? each.scheduledAt),
    );
    const mayBeDismissed = dismissals.some(({ runId }) => !runId || ofOccurrence.some((run) => run.id === runId));
    if (!isRepaired && !isListed && !mayBeDismissed) yield `${id} failed at ${finishedAt}, and is not listed`;
    const isLatest = ofOccurrence.findLast(({ status }) => status === "Failed")?.id === id;
    if (isRepaired && isLatest && unrepaired.some((each) => [each.scheduledAt, each.through].includes(scheduledAt)))
      yield `${id} is repaired, and still listed`;
    if (isListed && !healthOf(latest, Date.parse(finishedAt!)).failure)
      yield `${id} is listed, and its job is not Failing`;
  }
  const owed = unrepaired.filter(({ untilNextSuccess }) => !untilNextSuccess);
  for (const { scheduledAt, through = scheduledAt, count = 1 } of owed) {
    // A failed backfill or replay is listed too, except by a replica of the previous release.
    const within = runs.filter(
      (run) => run.status === "Failed" && scheduledAt <= run.scheduledAt && run.scheduledAt <= through,
    );
    const { size } = new Set(within.map((run) => run.scheduledAt));
    if (size < count) yield `${count} are listed from ${scheduledAt}, and ${size} failed`;
  }
}

function* checkRecovery(job: JobLedger, ledger: Ledger): Generator<string> {
  if (!hasRecovered(job, ledger)) yield `${job.name} has not recovered since ${formatInstant(ledger.calmSince)}`;
}

function lossOf({ process }: Delivery, { losses }: Ledger, kind: Loss["kind"]): Loss | undefined {
  return losses.find((loss) => loss.process === process && loss.kind === kind);
}

function describe({ runId, attempt, process, startedAt }: Delivery): string {
  return `${runId} attempt ${attempt} (${process}, ${formatInstant(startedAt)})`;
}
