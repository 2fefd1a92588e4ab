// Holds jobs to `concurrency.limit`. It tells the limiter what each job has running and wants to start, and gives
// each job its turn as a fact.
//
// What must always hold: a run keeps its room from the moment that its turn is granted until its outcome is in status
// or in the journal. Only a claim whose writes keep failing gives up its room sooner.
import { isInitialised, type ScheduledJob } from "../../api/scheduled-job.js";
import { groupKey } from "../../api/settings.js";
import { DEFAULTS } from "../../api/spec-schema.js";
import type { Clock } from "../../lib/clock.js";
import { throttleOf } from "../../rules/crashes.js";
import type { Facts } from "../../rules/facts.js";
import type { Feature, Host, RunsAheadOfStatus, Verdict } from "../feature.js";
import type { LocalAttempts } from "../in-process/local-attempts.js";
import type { ConcurrencyLimiter, Demand } from "./limiter.js";

/** A claim whose write failed may yet commit, so it keeps its room. A job whose writes go on failing gives it up. */
const FAILURES_THAT_KEEP_ROOM = 3;

interface Parts {
  limiter: ConcurrencyLimiter;
  localAttempts: LocalAttempts;
  bursts: RunsAheadOfStatus;
}

export class ConcurrencyLimits implements Feature {
  constructor(
    private readonly ports: { clock: Clock },
    private readonly host: Host,
    private readonly parts: Parts,
  ) {}

  observe({ metadata }: ScheduledJob, facts: Facts): void {
    facts.turn = this.parts.limiter.turnOf(metadata.uid);
  }

  act(job: ScheduledJob, verdict: Verdict): void {
    const { limiter, bursts } = this.parts;
    const { uid } = job.metadata;
    if (!this.host.isOurs(job)) return this.forget(uid);
    limiter.update(uid, bursts.holdBackEarlyStart(uid, this.demandOf(job, verdict)), this.ports.clock.now());
  }

  /** Turns are granted only after the pass, so that of all the jobs that fell due together the earliest goes first. */
  afterPass(): void {
    const { limiter, bursts } = this.parts;
    for (const uid of limiter.grant()) {
      if (!bursts.takesTurn(uid)) this.host.wake(uid);
    }
  }

  forget(uid: string): void {
    this.parts.limiter.update(uid, undefined, this.ports.clock.now());
  }

  private demandOf(job: ScheduledJob, verdict: Verdict): Demand {
    const { localAttempts, bursts } = this.parts;
    const { metadata, spec, status } = job;
    const cannotWrite = this.host.writeFailuresOf(metadata.uid) > FAILURES_THAT_KEEP_ROOM;
    const outcomeIn = bursts.outcomeIn(job);
    const mayBeGoing = status.attempt ? isInitialised(job) : bursts.mayHaveStarted(job);
    return {
      group: groupKey(job),
      limit: spec.concurrency?.limit ?? DEFAULTS.concurrencyLimit,
      handler: spec.mode === "Job" ? undefined : spec.handler,
      isRunning: (mayBeGoing && outcomeIn !== "journal") || localAttempts.isOccupied(job),
      isFinishing: outcomeIn === "next write",
      isReserved: verdict?.startsReserved === true,
      dueSince: cannotWrite ? undefined : verdict?.dueSince,
      throttle: verdict?.throttle ?? throttleOf(status, this.ports.clock.now()),
    };
  }
}
