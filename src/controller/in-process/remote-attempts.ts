import type { Cancel, Clock } from "../../lib/clock.js";
import { errorLine } from "../../lib/error-text.js";
import type { Run, ScheduledJob, SchedulerProcess } from "../../api/scheduled-job.js";
import { findContention } from "../../rules/crashes.js";
import { interrupted, type Contention, type Report } from "../../rules/facts.js";
import type { Finding, Liveness, LivenessCheck } from "../ports.js";

const RETRY_MS = 1000;

interface Inquiry {
  liveness?: Liveness;
  /** When that was asked, on the monotonic clock. */
  askedAt: number;
  callError?: string;
  /** Counted when the crash is first known, since its victims are then recorded one by one. */
  contention?: Contention;
  /** The jobs that wait for the answer. Set while a call is under way, and for a moment after one that failed. */
  askers?: Set<string>;
  cancelRetry?: Cancel;
}

/** The in-process attempts of other replicas. However many one has, a single call asks after it. */
export class RemoteAttempts {
  private readonly inquiries = new Map<string, Inquiry>();
  private isStopped = false;

  constructor(
    private readonly ports: { livenessOf: LivenessCheck; clock: Clock },
    private readonly on: { jobs(): ScheduledJob[]; changed(uid: string): void },
  ) {}

  get isIdle(): boolean {
    return [...this.inquiries.values()].every(({ askers, callError }) => !askers || callError !== undefined);
  }

  observe(runner: SchedulerProcess, run: Run): Finding {
    const inquiry = this.inquiries.get(runner.id) ?? { askedAt: -Infinity };
    const ageMs = this.ports.clock.monotonic() - inquiry.askedAt;
    return { report: toReport(inquiry, runner, run), ageMs, callError: inquiry.callError };
  }

  ask({ metadata, status }: ScheduledJob): void {
    const runner = status.attempt?.process;
    if (!runner || this.isStopped) return;
    const inquiry = this.inquiries.get(runner.id) ?? this.open(runner);
    if (inquiry.askers) return void inquiry.askers.add(metadata.uid);
    inquiry.askers = new Set([metadata.uid]);
    void this.call(runner, inquiry);
  }

  stop(): void {
    this.isStopped = true;
    for (const { cancelRetry } of this.inquiries.values()) cancelRetry?.();
  }

  private open(runner: SchedulerProcess): Inquiry {
    const named = new Set(this.on.jobs().map(({ status }) => status.attempt?.process?.id));
    for (const [id, { askers }] of this.inquiries) if (!named.has(id) && !askers) this.inquiries.delete(id);
    const inquiry = { askedAt: -Infinity };
    this.inquiries.set(runner.id, inquiry);
    return inquiry;
  }

  private async call(runner: SchedulerProcess, inquiry: Inquiry): Promise<void> {
    const { livenessOf, clock } = this.ports;
    const tell = (): void => inquiry.askers?.forEach((uid) => this.on.changed(uid));
    const finish = (): void => {
      tell();
      inquiry.askers = undefined;
    };
    const askedAt = clock.monotonic();
    try {
      const liveness = await livenessOf(runner);
      const hasCrashed = liveness.state === "gone" && liveness.crashed && !liveness.culprit;
      const contention = hasCrashed ? findContention(this.on.jobs(), runner.id, clock.now()) : undefined;
      Object.assign(inquiry, { liveness, contention, askedAt, callError: undefined });
      finish();
    } catch (error) {
      inquiry.callError = errorLine(error);
      tell();
      if (!this.isStopped) inquiry.cancelRetry = clock.after(RETRY_MS, finish);
    }
  }
}

function toReport({ liveness, contention }: Inquiry, runner: SchedulerProcess, run: Run): Report {
  if (!liveness) return { state: "unknown" };
  if (liveness.state !== "gone") return { state: "elsewhere", seenAlive: liveness.state === "alive" };
  const { cause, crashed, culprit, at } = liveness;
  const blameless = !crashed || contention !== undefined || (culprit !== undefined && culprit !== run.id);
  const outcome = interrupted(`The scheduler ${runner.name} ${cause} in mid-run`, { crashed, blameless, contention });
  return { state: "ended", outcome, endedAt: at };
}
