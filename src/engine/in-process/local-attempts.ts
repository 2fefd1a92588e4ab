import type { Clock } from "../../lib/clock.js";
import type { ScheduledJob, ScheduledJobStatus, SchedulerProcess } from "../../resource/scheduled-job.js";
import { CANCELLED, interrupted, START_WINDOW_MS, type Failure, type Report } from "../../runs/facts.js";
import { invocationOf } from "../../runs/invocation.js";
import type { LocalAttempt, Runner } from "../ports.js";

interface Claim {
  uid: string;
  claim: number;
}

const UNSTARTED: LocalAttempt = { report: () => ({ state: "ended", outcome: { kind: "unstarted" } }), abort() {} };

/** The in-process attempts of this replica, from the claim that is sent to the outcome that is recorded. */
export class LocalAttempts {
  /** Claims that were sent and not yet seen stored. Only these can start, and each leaves this map when it does. */
  private readonly sent = new Map<string, Claim & { againstVersion: string }>();
  private readonly started = new Map<string, Claim & { attempt: LocalAttempt }>();
  private closed = false;

  constructor(
    private readonly ports: { runner: Runner; clock: Clock; process: SchedulerProcess },
    private readonly changed: (name: string) => void,
  ) {}

  /** Whether no attempt is going or unrecorded. */
  get isIdle(): boolean {
    return this.started.size === 0;
  }

  has(name: string): boolean {
    return this.started.has(name);
  }

  /** Whether status says that this process runs the job's attempt. */
  owns({ status, metadata }: ScheduledJob): boolean {
    return status.attempt?.process?.id === this.ports.process.id && status.cursor?.uid === metadata.uid;
  }

  /** Call before sending any status: a claim in it may commit without an answer. */
  sending({ metadata, status: before }: ScheduledJob, { attempt }: ScheduledJobStatus): void {
    if (attempt?.process && attempt.claim !== before.attempt?.claim) {
      this.sent.set(metadata.name, {
        uid: metadata.uid,
        claim: attempt.claim,
        againstVersion: metadata.resourceVersion,
      });
    }
  }

  /** Starts, aborts or lets go, as the stored job says. */
  follow(name: string, job: ScheduledJob | undefined): void {
    const sent = this.sent.get(name);
    if (sent && sent.againstVersion !== job?.metadata.resourceVersion) {
      this.sent.delete(name);
      if (job && this.isStored(sent, job)) this.started.set(name, { ...sent, attempt: this.start(job) });
    }
    const local = this.started.get(name);
    if (!local) return;
    const isCurrent = job !== undefined && this.isStored(local, job);
    if (local.attempt.report().state === "ended") {
      if (!isCurrent) this.started.delete(name);
    } else if (!job || job.metadata.deletionTimestamp || job.metadata.uid !== local.uid) {
      local.attempt.abort({ kind: "failed", reason: "Cancelled", error: "The ScheduledJob was deleted." });
    } else if (!isCurrent || job.status.attempt?.stopping) {
      local.attempt.abort({ kind: "failed", ...CANCELLED });
    }
  }

  /** For a job that this process `owns`. */
  report(job: ScheduledJob): Report {
    const local = this.started.get(job.metadata.name);
    if (local && this.isStored(local, job)) return local.attempt.report();
    return { state: "ended", outcome: interrupted("The scheduler has no record of its own claim", false) };
  }

  /** Aborts what is going, and starts nothing after. */
  close(why: Failure): void {
    this.closed = true;
    for (const { attempt } of this.started.values()) attempt.abort(why);
  }

  private isStored({ uid, claim }: Claim, job: ScheduledJob): boolean {
    return this.owns(job) && job.metadata.uid === uid && job.status.attempt?.claim === claim;
  }

  private start(job: ScheduledJob): LocalAttempt {
    const { attempt, lastRun } = job.status;
    if (!attempt || !lastRun || attempt.stopping || this.closed) return UNSTARTED;
    // After a long pause, others may already count this claim as gone.
    if (this.ports.clock.now() - Date.parse(attempt.startedAt) > START_WINDOW_MS) return UNSTARTED;
    return this.ports.runner.start(invocationOf(job, lastRun, attempt), () => this.changed(job.metadata.name));
  }
}
