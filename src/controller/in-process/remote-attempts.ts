// The in-process attempts of other replicas, as the leader sees them. All that it can learn of one is whether its
// process is still there. However many attempts a process has, a single call asks after it.
//
// What must always hold: an attempt is reported as ended only on evidence that its process is gone.
import type { Run, ScheduledJob, SchedulerProcess } from "../../api/scheduled-job.js";
import type { Cancel, Clock } from "../../lib/clock.js";
import { errorLine } from "../../lib/error-text.js";
import { findContention } from "../../rules/crashes.js";
import { interrupted, type Contention, type Facts, type Report } from "../../rules/facts.js";
import type { Feature, Host, PendingWork, RunsAheadOfStatus, Verdict } from "../feature.js";
import { phaseToObserve, toObservation } from "../observation.js";
import type { Liveness } from "../ports.js";
import type { ProcessMonitor } from "../process-monitor.js";

const RETRY_MS = 1000;

/** What is known of one other process. */
interface Inquiry {
  liveness?: Liveness;
  /** On the monotonic clock: when the call that gave `liveness` was made. */
  askedAt: number;
  callError?: string;
  /** Counted when a crash first becomes known. Later counts would be too low, as its runs are recorded one by one. */
  contention?: Contention;
  /** The UIDs of the jobs that wait for the answer. Set during a call, and for a moment after one that failed. */
  askers?: Set<string>;
  cancelRetry?: Cancel;
}

interface Parts {
  processes: ProcessMonitor;
  bursts: RunsAheadOfStatus;
}

export class RemoteAttempts implements Feature {
  private readonly inquiries = new Map<string, Inquiry>();
  private isStopped = false;

  constructor(
    private readonly ports: { clock: Clock; process: SchedulerProcess },
    private readonly host: Host,
    private readonly parts: Parts,
  ) {}

  observe(job: ScheduledJob, facts: Facts): void {
    const runner = job.status.attempt?.process;
    if (!runner || runner.id === this.ports.process.id) return;
    const phase = phaseToObserve(job, facts);
    if (!phase) return;
    const inquiry = this.inquiries.get(runner.id) ?? { askedAt: -Infinity };
    const finding = {
      report: toReport(inquiry, runner, phase.run),
      ageMs: this.ports.clock.monotonic() - inquiry.askedAt,
      callError: inquiry.callError,
    };
    facts.observation = toObservation(finding, facts.now);
  }

  act({ metadata, status }: ScheduledJob, verdict: Verdict): void {
    const runner = status.attempt?.process;
    if (!runner || this.isStopped || !verdict?.effects?.some(({ kind }) => kind === "checkLiveness")) return;
    const inquiry = this.inquiries.get(runner.id) ?? this.open(runner);
    if (inquiry.askers) {
      inquiry.askers.add(metadata.uid);
    } else {
      inquiry.askers = new Set([metadata.uid]);
      void this.ask(runner, inquiry);
    }
  }

  pending(): PendingWork | undefined {
    const isAsking = [...this.inquiries.values()].some(({ askers, callError }) => askers && callError === undefined);
    return isAsking ? "calls" : undefined;
  }

  stop(): void {
    this.isStopped = true;
    for (const { cancelRetry } of this.inquiries.values()) cancelRetry?.();
  }

  /** This is also when the inquiries about processes that no job names any more are dropped. */
  private open(runner: SchedulerProcess): Inquiry {
    const named = new Set(this.jobsWithoutOutcome().map(({ status }) => status.attempt?.process?.id));
    for (const [id, { askers }] of this.inquiries) {
      if (!named.has(id) && !askers) this.inquiries.delete(id);
    }
    const inquiry = { askedAt: -Infinity };
    this.inquiries.set(runner.id, inquiry);
    return inquiry;
  }

  private async ask(runner: SchedulerProcess, inquiry: Inquiry): Promise<void> {
    const { clock } = this.ports;
    const wakeAskers = (): void => inquiry.askers?.forEach((uid) => this.host.wake(uid));
    const finish = (): void => {
      wakeAskers();
      inquiry.askers = undefined;
    };
    try {
      const { liveness, askedAt } = await this.parts.processes.ask(runner);
      const isUnexplainedCrash = liveness.state === "gone" && liveness.crashed && !liveness.culprit;
      inquiry.liveness = liveness;
      inquiry.askedAt = askedAt;
      inquiry.callError = undefined;
      inquiry.contention = isUnexplainedCrash
        ? findContention(this.jobsWithoutOutcome(), runner.id, clock.now())
        : undefined;
      finish();
    } catch (error) {
      inquiry.callError = errorLine(error);
      wakeAskers();
      if (!this.isStopped) inquiry.cancelRetry = clock.after(RETRY_MS, finish);
    }
  }

  /** All jobs, but those whose run in another process has its outcome in the journal. It was over before any crash. */
  private jobsWithoutOutcome(): ScheduledJob[] {
    const isOwn = ({ status }: ScheduledJob): boolean => status.attempt?.process?.id === this.ports.process.id;
    return this.host.jobs().filter((job) => isOwn(job) || this.parts.bursts.outcomeIn(job) === undefined);
  }
}

function toReport({ liveness, contention }: Inquiry, runner: SchedulerProcess, run: Run): Report {
  if (!liveness) return { state: "unknown" };
  if (liveness.state !== "gone") return { state: "elsewhere", seenAlive: liveness.state === "alive" };
  const { cause, crashed, culprit, at } = liveness;
  const isAnothersFault = contention !== undefined || (culprit !== undefined && culprit !== run.id);
  const blameless = !crashed || isAnothersFault;
  const outcome = interrupted(`The scheduler ${runner.name} ${cause} in mid-run`, { crashed, blameless, contention });
  return { state: "ended", outcome, endedAt: at };
}
