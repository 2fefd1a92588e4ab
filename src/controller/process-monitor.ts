// The one place that asks whether another scheduler's process is still alive.
//
// What must always hold: an answer says when its question was put, since a process may die while the call is under way.
import type { SchedulerProcess } from "../api/scheduled-job.js";
import type { Cancel, Clock } from "../lib/clock.js";
import type { Liveness, LivenessCheck } from "./ports.js";

export interface Answer {
  liveness: Liveness;
  /** On the monotonic clock. */
  askedAt: number;
}

export class ProcessMonitor {
  /** The calls that are under way, by the id of the process. */
  private readonly calls = new Map<string, Promise<Answer>>();

  constructor(private readonly ports: { livenessOf: LivenessCheck; clock: Clock }) {}

  /** Callers that ask about one process at the same time share one call. */
  ask(process: SchedulerProcess): Promise<Answer> {
    const call = this.calls.get(process.id) ?? this.call(process).finally(() => this.calls.delete(process.id));
    this.calls.set(process.id, call);
    return call;
  }

  /**
   * Asks now, and again `everyMs` after each answer, until the process is gone or the polling is cancelled.
   * After a call that failed, `answered` gets undefined.
   */
  poll(process: SchedulerProcess, everyMs: number, answered: (liveness: Liveness | undefined) => void): Cancel {
    let isCancelled = false;
    let cancelTimer: Cancel | undefined;
    const askAgain = async (): Promise<void> => {
      const answer = await this.ask(process).catch(() => undefined);
      if (isCancelled) return;
      if (answer?.liveness.state !== "gone") cancelTimer = this.ports.clock.after(everyMs, () => void askAgain());
      answered(answer?.liveness);
    };
    void askAgain();
    return () => {
      isCancelled = true;
      cancelTimer?.();
    };
  }

  private async call(process: SchedulerProcess): Promise<Answer> {
    const askedAt = this.ports.clock.monotonic();
    return { liveness: await this.ports.livenessOf(process), askedAt };
  }
}
