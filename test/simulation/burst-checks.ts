// The checks that a burst changes only how soon runs start. Unlike the ledger's, they need to see the moment itself.
import { healthOf } from "../../src/api/health.js";
import { reservationOf } from "../../src/api/phase.js";
import { findCondition, hasEnded, type Run, type ScheduledJob } from "../../src/api/scheduled-job.js";
import type { Invocation } from "../../src/rules/invocation.js";
import { MINUTE, SECOND } from "../../src/schedule/duration.js";
import type { Args } from "./handlers.js";
import { recordKey, type Delivery, type JobLedger } from "./ledger/ledger.js";
import type { Process } from "./process.js";
import type { World } from "./world.js";

export const BURST_CHECKS = {
  change: "a change that is stored wins",
  limit: "a group keeps its limit",
  throttle: "a throttle holds",
  repeats: "a crash repeats no more runs than the limit",
  atMostOnce: "a job with one attempt is not reserved",
  overdue: "a reservation that is not taken up is overdue",
  early: "status shows no run before its time",
  line: "a wait in line is not too late",
  times: "recorded times are true",
  summary: "only a crash costs a summary",
};

/** With any of these, a leader may not know of a claim, or two replicas may both believe that they lead. */
const BLINDING = /pause|partition|outage|call lost|write (delayed|committed)|watch|Lease deleted|status is wiped/;

export function isBlinded({ counts }: World, also = /^$/): boolean {
  return Object.keys(counts).some((what) => BLINDING.test(what) || also.test(what));
}

export class BurstChecks {
  /** By the job's place in the ledger: when each generation was stored. */
  private readonly editedAt: number[][] = [];
  /** By that place and the run's id: when each run that had no stored claim was started. */
  private readonly starts = new Map<string, { startedAt: number; process: string }>();
  /** From then on, groups may have no limit. */
  limitEndedAt = Infinity;
  private readonly leaseWrites: number[] = [];

  constructor(private readonly world: World) {
    world.leases.watch(({ holder }) => holder && this.leaseWrites.push(world.now));
  }

  /** Call when a replica starts an attempt in process. */
  starting({ runId, args, attempt }: Invocation, process: Process): void {
    const { world } = this;
    const index = (args as Args).ledger;
    const job = world.ledger.jobs[index]!;
    const claim = [...job.claims.values()].findLast((each) => each.runId === runId);
    if (attempt > 1 || claim?.reservedFor === undefined) return;
    world.note("delivery of a reservation", process.name);
    this.starts.set(`${index} ${runId}`, { startedAt: world.now, process: process.name });

    const changedAt = Math.min(this.editedAt[index]![claim.reservedFor + 1] ?? Infinity, job.deletedAt ?? Infinity);
    if (changedAt < world.now - SECOND)
      world.violate(BURST_CHECKS.change, `${runId} started ${world.now - changedAt} ms after its job was changed`);

    const going = process.attemptsGoing;
    const limit = job.specs.at(-1)!.concurrency?.limit ?? Infinity;
    if (going > 0 && limit < Infinity) world.noteOnce("group limit checked in a burst");
    if (going >= limit) world.violate(BURST_CHECKS.limit, `${runId} started beside ${going} others`);
    if (isBlinded(world)) return;
    const throttles = world.store.list().flatMap(({ spec, status: { throttle } }) => {
      const holds = throttle && spec.handler && spec.mode !== "Job" && !world.hasClockSteps;
      // One that was stored after this run got its turn does not bind it.
      const since = Date.parse(throttle?.until ?? "") - 10 * MINUTE;
      return holds && since < claim.dueAt! - 3 * SECOND && world.now < since + 9 * MINUTE ? throttle.limit : [];
    });
    if (going >= Math.min(...throttles))
      world.violate(BURST_CHECKS.throttle, `${runId} started beside ${going} others`);
  }

  /** Call with every version of a job, as it is stored. */
  stored(job: ScheduledJob, before: ScheduledJob | undefined): void {
    const { world } = this;
    const { metadata, spec, status } = job;
    const index = (spec.args as Args).ledger;
    (this.editedAt[index] ??= [])[metadata.generation] ??= world.now;
    if (!status.attempt && reservationOf(job) && status.reservation!.page !== before?.status.reservation?.page)
      this.checkReservation(job);
    if (status === before?.status) return;

    const { lastRun, history = [] } = status;
    if (lastRun?.trigger === "Schedule" && Date.parse(lastRun.scheduledAt) > world.now + world.ledger.clockErrorMs)
      world.violate(BURST_CHECKS.early, `${lastRun.id} is ${lastRun.status}`);
    const ledger = world.ledger.jobs[index]!;
    for (const run of [lastRun, ...history]) {
      const known = run && ledger.records.get(recordKey(run));
      if (!run || (known && hasEnded(known))) continue;
      if (run.reason === "TooLate") this.checkTooLate(run, before!, ledger);
      if (run.status === "Succeeded" || run.reason === "Declined") this.checkRecord(run, index, ledger);
    }
  }

  /** Call once the world is over. */
  finish(limit = Infinity): void {
    const { world } = this;
    if (isBlinded(world, /journal|force-deleted|overrun/)) return;
    const repeated = new Map<string, number>();
    for (const { deliveries } of world.ledger.jobs) {
      for (const [at, { runId, process, startedAt, outcome = "succeeded" }] of deliveries.entries()) {
        const isRepeated = outcome === "succeeded" && deliveries[at + 1]?.runId === runId;
        if (isRepeated && startedAt < this.limitEndedAt && process.startsWith("sched"))
          repeated.set(process, (repeated.get(process) ?? 0) + 1);
      }
    }
    for (const [process, runs] of repeated)
      if (runs > limit) world.violate(BURST_CHECKS.repeats, `${runs} runs of ${process} were repeated`);
  }

  private checkReservation(job: ScheduledJob): void {
    const { metadata, spec, status } = job;
    this.world.note("occurrence reserved", metadata.name);
    if (spec.retry?.maxAttempts === 1) this.world.violate(BURST_CHECKS.atMostOnce, metadata.name);
    const { overdueMs } = healthOf(job, Date.parse(status.reservation!.scheduledAt) + 2 * MINUTE);
    if (overdueMs !== 2 * MINUTE) this.world.violate(BURST_CHECKS.overdue, `${metadata.name}, by ${overdueMs} ms`);
  }

  private checkTooLate(run: Run, { status }: ScheduledJob, { schedules, suspensions }: JobLedger): void {
    const { world } = this;
    const dueAt = Date.parse(run.through!);
    const wasFree =
      schedules.length + suspensions.length === 1 &&
      !status.lastRun &&
      findCondition(status, "Ready")?.status === "True";
    const times = [...this.leaseWrites.slice(this.leaseWrites.findLastIndex((at) => at < dueAt)), world.now];
    const wasLed = times[0]! < dueAt && times.every((at, index) => at - (times[index - 1] ?? at) < 30 * SECOND);
    if (wasFree && wasLed && !isBlinded(world, /clock|created again/))
      world.violate(BURST_CHECKS.line, `${run.id} is TooLate, although there was a leader throughout`);
  }

  private checkRecord(run: Run, index: number, { deliveries }: JobLedger): void {
    const { world } = this;
    const { startedAt = NaN, process } = this.starts.get(`${index} ${run.id}`) ?? {};
    const [delivery, ...more]: Delivery[] = deliveries.filter(({ runId }) => runId === run.id);
    if (!delivery?.endedAt || delivery.process !== process || more.length > 0 || run.attempts !== 1) return;
    const toleranceMs = SECOND + 2 * world.ledger.clockErrorMs;
    const wasKnownLate = isBlinded(world) && Date.parse(run.startedAt ?? "") < startedAt;
    const errors = [
      // If the journal has only admitted it when a new leader looks, that is the time of its claim.
      wasKnownLate ? 0 : Date.parse(run.startedAt ?? "") - startedAt,
      Date.parse(run.finishedAt!) - delivery.endedAt,
      (run.durationMs ?? NaN) - (delivery.endedAt - startedAt),
    ];
    if (errors.some((errorMs) => Math.abs(errorMs) > toleranceMs))
      world.violate(BURST_CHECKS.times, `the start, end and duration of ${run.id} are off by ${errors.join(", ")} ms`);

    if (run.summary === delivery.summary) return;
    world.noteOnce("outcome taken from the journal");
    const isLost = world.ledger.losses.some(({ process, kind }) => process === delivery.process && kind !== "stopped");
    if (!isLost && world.now < delivery.endedAt + 40 * SECOND) world.violate(BURST_CHECKS.summary, run.id);
  }
}
