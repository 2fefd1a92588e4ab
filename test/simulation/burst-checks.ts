// The checks that a burst changes only how soon runs start. Unlike the ledger's, they need to see the moment itself.
//
// They hold for every run in process, reserved or not. A reserved run is allowed two things: to begin up to a second after
// a change of its job, and to lack its summary, start and duration if its process died before it had told anybody.
import { healthOf } from "../../src/api/health.js";
import { reservationOf, startBy } from "../../src/api/phase.js";
import { findCondition, hasEnded, type Run, type ScheduledJob } from "../../src/api/scheduled-job.js";
import type { Pages } from "../../src/controller/bursts/journal.js";
import type { Invocation } from "../../src/rules/invocation.js";
import { MINUTE, SECOND } from "../../src/schedule/duration.js";
import type { Args } from "./handlers.js";
import { recordKey, type Delivery, type JobLedger, type Loss } from "./ledger/ledger.js";
import type { Listeners } from "./listeners.js";
import type { Process } from "./process.js";
import type { World } from "./world.js";

export const BURST_CHECKS = {
  change: "a change that is stored wins",
  limit: "a group keeps its limit",
  throttle: "a throttle holds",
  repeats: "a crash repeats no more runs than the limit",
  atMostOnce: "a job with one attempt is not reserved",
  followed: "a job that another follows is not reserved",
  started: "a run that has started is not overdue",
  overdue: "a reservation that is not taken up is overdue",
  early: "status shows no run before its time",
  line: "a wait in line is not too late",
  times: "recorded times are true",
  summary: "only a crash costs a summary",
  whole: "a deploy leaves the listeners each run whole",
  deleted: "a crash loses no more deleted jobs' runs than the limit",
  predecessor: "a job waits for its predecessor's run in another process",
  size: "the journal is small",
};

/** With any of these, a leader may not know of a claim, or two replicas may both believe that they lead. */
const BLINDING = /pause|partition|outage|call lost|write (delayed|committed)|watch|Lease deleted|status is wiped/;

/** What a slow API server takes over a status write. */
const SLOW_WRITE_MS = 100;

export function isBlinded({ counts }: World, also = /^$/): boolean {
  return Object.keys(counts).some((what) => BLINDING.test(what) || also.test(what));
}

export class BurstChecks {
  /** By the job's place in the ledger: when each generation was stored. */
  private readonly editedAt: number[][] = [];
  /** By that place and the run's id: when each scheduled run was first started in process. */
  private readonly starts = new Map<string, { startedAt: number; process: string; isReserved: boolean }>();
  /** From then on, groups may have no limit. */
  limitEndedAt = Infinity;
  private readonly leaseWrites: number[] = [];

  constructor(private readonly world: World) {
    world.leases.watch(({ holder }) => holder && this.leaseWrites.push(world.now));
  }

  /** Call when a replica starts an attempt in process. */
  starting({ runId, args, attempt, trigger }: Invocation, process: Process): void {
    const { world } = this;
    const index = (args as Args).ledger;
    const job = world.ledger.jobs[index]!;
    const claim = [...job.claims.values()].findLast((each) => each.runId === runId);
    if (!claim) return;
    const isReserved = attempt === 1 && claim.isReserved;
    if (isReserved) world.note("delivery of a reservation", process.name);
    if (attempt === 1 && trigger === "Schedule")
      this.starts.set(`${index} ${runId}`, { startedAt: world.now, process: process.name, isReserved });

    // The answer to a stored claim can come late, and its run then starts all the same. A reserved run has no such excuse.
    if (!isReserved && isBlinded(world, /write timed out/)) return;
    const changedAt = Math.min(this.editedAt[index]![claim.generation + 1] ?? Infinity, job.deletedAt ?? Infinity);
    if (changedAt < world.now - SECOND)
      world.violate(BURST_CHECKS.change, `${runId} started ${world.now - changedAt} ms after its job was changed`);

    const going = process.attemptsGoing;
    const limit = job.specs.at(-1)!.concurrency?.limit ?? Infinity;
    if (going > 0 && limit < Infinity && isReserved) world.noteOnce("group limit checked in a burst");
    if (going >= limit) world.violate(BURST_CHECKS.limit, `${runId} started beside ${going} others`);
    if (isBlinded(world)) return;
    if (attempt === 1 && trigger === "Schedule" && going >= this.throttleSince(claim.dueAt))
      world.violate(BURST_CHECKS.throttle, `${runId} started beside ${going} others`);
    this.checkPredecessors(job, process);
    if (isReserved) this.checkNotOverdue(job);
  }

  journalWritten(pages: Pages): void {
    const { world } = this;
    // That makes 16 kB for a burst of 10,000.
    const mostBytes = 1000 + 1.5 * world.store.list().length;
    for (const [name, page] of world.options.mixed ? [] : Object.entries(pages)) {
      const { length } = JSON.stringify(page);
      if (length > mostBytes) world.violate(BURST_CHECKS.size, `${name} has ${length} bytes`);
    }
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
  finish(listeners: Listeners, limit = Infinity): void {
    const { world } = this;
    if (isBlinded(world, /journal deleted|journal is refused|force-deleted|overrun/)) return;
    this.checkRepeats(limit);
    if (world.options.mixed || isBlinded(world, /listener|write timed out/)) return;
    this.checkWholeRuns(listeners);
    this.checkDeletedJobsRuns(listeners, limit);
  }

  /** The lowest throttle that was stored before a run of that due time can have got its turn, and still holds. */
  private throttleSince(dueAt: number): number {
    const { world } = this;
    const throttles = world.store.list().flatMap(({ spec, status: { throttle } }) => {
      const holds = throttle && spec.handler && spec.mode !== "Job" && !world.hasClockSteps;
      const since = Date.parse(throttle?.until ?? "") - 10 * MINUTE;
      return holds && since < dueAt - 3 * SECOND && world.now < since + 9 * MINUTE ? throttle.limit : [];
    });
    return Math.min(...throttles);
  }

  /** The ledger checks this within one process. Another can know of a deleted job's run only if it saw the deletion. */
  private checkPredecessors(job: JobLedger, process: Process): void {
    const { world } = this;
    if (world.options.mixed || isBlinded(world, /force|be seen|evidence never|overrun/)) return;
    for (const { name, deletedAt = -Infinity, deliveries } of world.ledger.jobs) {
      const last = deliveries.at(-1);
      if (name !== job.name || deletedAt < process.listedAt || !last || last.endedAt) continue;
      const hasDied = world.ledger.losses.some((loss) => loss.process === last.process && loss.kind === "died");
      if (!hasDied && last.process.startsWith("sched"))
        world.violate(BURST_CHECKS.predecessor, `${name} started beside ${last.runId} in ${last.process}`);
    }
  }

  /** Status may get this run only after every other of the burst whose deadline is no later than its own. */
  private checkNotOverdue({ latest }: JobLedger): void {
    const { world } = this;
    const own = latest!.status.reservation!;
    const isAhead = ({ status: { reservation } }: ScheduledJob) =>
      reservation?.page === own.page && startBy(reservation) <= startBy(own);
    const recordedAt = Date.parse(own.scheduledAt) + MINUTE + world.store.list().filter(isAhead).length * SLOW_WRITE_MS;
    if (world.isLarge && !world.options.mixed && healthOf(latest!, recordedAt).state === "overdue")
      world.violate(BURST_CHECKS.started, latest!.metadata.name);
  }

  private checkWholeRuns(listeners: Listeners): void {
    const { ledger, store } = this.world;
    for (const [index, { name, deliveries, records, deletedAt }] of ledger.jobs.entries()) {
      if (deletedAt || store.get(name)?.status.dropped) continue;
      for (const run of records.values()) {
        const last = deliveries.findLast(({ runId }) => runId === run.id);
        const wentWell = run.status === "Succeeded" || run.reason === "Declined";
        if (!wentWell || !last?.process.startsWith("sched") || this.crashOf(last)) continue;
        const isWhole = ({ summary, startedAt, durationMs, earlierAttempts }: Run) =>
          (summary === last.summary || !last.summary) &&
          (startedAt ?? earlierAttempts) !== undefined &&
          durationMs !== undefined;
        if (listeners.heardOf(index, run.id).some((heard) => heard.length > 0 && !heard.some(isWhole)))
          this.world.violate(BURST_CHECKS.whole, `${run.id} of ${last.process}`);
      }
    }
  }

  /** A delivery that was on its way at the crash is lost too, so only the runs that had ended well before it count. */
  private checkDeletedJobsRuns(listeners: Listeners, limit: number): void {
    const { world } = this;
    const lost = new Map<string, number>();
    for (const [index, { deliveries, deletedAt }] of world.ledger.jobs.entries()) {
      for (const delivery of deletedAt ? deliveries : []) {
        const { runId, process, outcome, startedAt, endedAt = Infinity } = delivery;
        const diedAt = this.crashOf(delivery)?.at ?? -Infinity;
        if (outcome !== "succeeded" || endedAt > diedAt - 4 * world.slowestCallMs || startedAt >= this.limitEndedAt)
          continue;
        if (process.startsWith("sched") && listeners.heardOf(index, runId).some((heard) => heard.length === 0))
          lost.set(process, (lost.get(process) ?? 0) + 1);
      }
    }
    for (const [process, runs] of lost)
      if (runs > limit) world.violate(BURST_CHECKS.deleted, `${runs} runs of ${process} were lost`);
  }

  private crashOf({ process }: Delivery): Loss | undefined {
    return this.world.ledger.losses.find((loss) => loss.process === process && loss.kind === "crashed");
  }

  private checkRepeats(limit: number): void {
    const { world } = this;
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
    if (status.feed && !this.world.options.mixed) this.world.violate(BURST_CHECKS.followed, metadata.name);
    const { overdueMs } = healthOf(job, Date.parse(status.reservation!.scheduledAt) + 2 * MINUTE);
    const allowedMs = this.world.ledger.jobs.length * 2 * SLOW_WRITE_MS;
    if (overdueMs < 2 * MINUTE - allowedMs)
      this.world.violate(BURST_CHECKS.overdue, `${metadata.name}, by ${overdueMs} ms`);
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
    const { startedAt = NaN, process, isReserved } = this.starts.get(`${index} ${run.id}`) ?? {};
    const [delivery, ...more]: Delivery[] = deliveries.filter(({ runId }) => runId === run.id);
    if (
      !delivery?.endedAt ||
      delivery.process !== process ||
      more.length > 0 ||
      run.attempts !== 1 ||
      run.earlierAttempts
    )
      return;
    // Version 0.3.0 finds no times on today's pages, and takes the time at which it records a run for its end.
    if (world.options.mixed && !(run.startedAt && run.durationMs !== undefined)) return;
    const toleranceMs = SECOND + 2 * world.ledger.clockErrorMs;
    // A run's start is the time of its claim, whose write may be slow. Version 0.3.0 took an admission for a claim.
    const isClaimed = !isReserved || (world.options.mixed && isBlinded(world));
    const startErrorMs = Date.parse(run.startedAt ?? "") - startedAt;
    // A time that is left out gives NaN, which is no error.
    const errors = [
      isClaimed ? Math.max(0, startErrorMs) : startErrorMs,
      Date.parse(run.finishedAt!) - delivery.endedAt,
      (run.durationMs ?? NaN) - (delivery.endedAt - startedAt),
    ];
    if (errors.some((errorMs) => Math.abs(errorMs) > toleranceMs))
      world.violate(BURST_CHECKS.times, `the start, end and duration of ${run.id} are off by ${errors.join(", ")} ms`);

    if (run.summary === delivery.summary && run.startedAt && run.durationMs !== undefined) return;
    world.noteOnce("outcome taken from the journal");
    const isLost = world.ledger.losses.some(({ process, kind }) => process === delivery.process && kind !== "stopped");
    if (!isLost && world.now < delivery.endedAt + 40 * SECOND) world.violate(BURST_CHECKS.summary, run.id);
  }
}
