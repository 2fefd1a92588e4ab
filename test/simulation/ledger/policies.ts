import { intervalCadence, jitterDelay } from "../../../src/schedule/cadence.js";
import { parseDuration } from "../../../src/schedule/duration.js";
import { formatInstant } from "../../../src/schedule/instant.js";
import type { Delivery, JobLedger, Ledger } from "./ledger.js";

/** Holds a job to `retry`, `catchUp` and `jitter`, for each of them that was never edited. */
export function* checkPolicies(job: JobLedger, ledger: Ledger): Generator<string> {
  const { specs, deliveries } = job;
  const { clockErrorMs, losses } = ledger;
  const isUndisturbed = (delivery: Delivery): delivery is Delivery & { endedAt: number } =>
    delivery.endedAt !== undefined && !losses.some(({ process }) => process === delivery.process);

  const maxAttempts = unedited(specs.map(({ retry }) => retry?.maxAttempts ?? 3));
  const backoffMs = unedited(specs.map(({ retry }) => parseDuration(retry?.backoff ?? "10s")));
  for (const [index, { runId, attempt, startedAt }] of deliveries.entries()) {
    const before = deliveries[index - 1];
    if (maxAttempts && attempt > maxAttempts) {
      const wasRepeat = before?.runId === runId && before.wasShutDown && before.attempt === maxAttempts;
      yield `${wasRepeat ? "a shutdown cost the last attempt, so " : ""}${runId} had an attempt ${attempt} of ${maxAttempts}`;
    }
    if (before?.runId === runId && before.attempt === attempt && before.outcome !== "deferred" && maxAttempts === 1) {
      yield `${runId} was delivered twice, although maxAttempts is 1`;
    }
    const endedInGoodOrder = ({ process }: Delivery): boolean =>
      losses.every((loss) => loss.process !== process || loss.kind === "stopped" || loss.kind === "died");
    if (before?.runId === runId && before.wasShutDown && before.attempt === attempt - 1 && endedInGoodOrder(before)) {
      const wasFree =
        [...job.claims.values()].filter((claim) => claim.runId === runId && claim.attempt === before.attempt).length >
        1;
      if (!wasFree && maxAttempts && maxAttempts > 1) yield `a shutdown cost ${runId} an attempt`;
    }
    // Not always the call before: a frozen process can wake up in between, and start an old claim.
    const failed = deliveries.slice(0, index).findLast((each) => each.runId === runId && each.attempt < attempt);
    if (!backoffMs || failed?.outcome !== "failed" || !isUndisturbed(failed)) continue;
    // Kubernetes rounds the time of a container's exit down to the second.
    if (startedAt < failed.endedAt + backoffMs - 2 * clockErrorMs - 1000) yield `${runId} did not wait to retry`;
  }

  const catchUp = unedited(specs.map((spec) => spec.catchUp ?? "Latest"));
  // A job that was edited before any scheduler saw it, or whose schedule was invalid, is not known to owe anything.
  const owesAll = job.schedules[0]?.seenAt === job.createdAt && job.schedules.every(({ everyMs }) => everyMs);
  for (const { id, reason = "", scheduledAt } of catchUp === "All" ? job.records.values() : []) {
    const time = Date.parse(scheduledAt) + clockErrorMs;
    const wasOwed =
      reason === "ScheduleChanged" || (reason === "Suspended" && !job.suspensions.some(({ from }) => from <= time));
    if (owesAll && wasOwed) yield `${id} is ${reason}, although catchUp: All owed it`;
    if (["Overlap", "Superseded", "TooLate"].includes(reason)) yield `${id} is ${reason}, although catchUp is All`;
  }

  const jitterMs = unedited(specs.map(({ jitter }) => (jitter ? parseDuration(jitter) : 0)));
  const everyMs = unedited(job.schedules.map((schedule) => schedule.everyMs));
  if (jitterMs === undefined || everyMs === undefined) return;
  const scheduled = deliveries.filter(({ trigger }) => trigger === "Schedule");
  const wasForced = [...job.requests.values()].some(({ force }) => force);
  for (const { runId, scheduledAt, startedAt } of scheduled) {
    const cadence = intervalCadence(everyMs, scheduledAt);
    const dueAt = scheduledAt + jitterDelay(`${job.namespace}/${job.name}`, scheduledAt, jitterMs, cadence);
    if (startedAt + clockErrorMs < dueAt) yield `${runId} began before ${formatInstant(dueAt)}, its time with jitter`;
    if (catchUp === undefined || catchUp === "All" || wasForced || specs.some(({ overlap }) => overlap)) continue;
    const busy = scheduled.find(
      (other) =>
        isUndisturbed(other) && other.startedAt + clockErrorMs < dueAt && dueAt < other.endedAt - clockErrorMs - 1000,
    );
    if (busy && busy.runId !== runId) yield `${runId} fell due during ${busy.runId}, and ran later`;
  }
}

function unedited<T>(values: T[]): T | undefined {
  return new Set(values).size === 1 ? values[0] : undefined;
}
