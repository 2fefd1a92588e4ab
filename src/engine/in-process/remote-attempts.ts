import type { Clock } from "../../lib/clock.js";
import type { SchedulerProcess } from "../../resource/scheduled-job.js";
import { interrupted, type Report } from "../../runs/facts.js";
import type { Liveness, Witness } from "../ports.js";

export const WITNESS_PERIOD_MS = 1000;

/** Reports on attempts that run in another replica. However many it has, it is asked after once a period. */
export class RemoteAttempts {
  private answers = new Map<string, Promise<Liveness>>();
  private askedSince = -Infinity;

  constructor(private readonly ports: { witness: Witness; clock: Clock }) {}

  async report(runner: SchedulerProcess): Promise<Report> {
    const liveness = await this.livenessOf(runner);
    if (liveness.state !== "gone") return { state: "elsewhere", seenAlive: liveness.state === "alive" };
    const outcome = interrupted(`The scheduler ${runner.name} ${liveness.cause} in mid-run`, liveness.crashed);
    return { state: "ended", outcome, endedAt: liveness.at };
  }

  private livenessOf(runner: SchedulerProcess): Promise<Liveness> {
    const now = this.ports.clock.monotonic();
    if (now - this.askedSince >= WITNESS_PERIOD_MS) {
      this.answers = new Map();
      this.askedSince = now;
    }
    const liveness = this.answers.get(runner.id) ?? this.ports.witness(runner);
    this.answers.set(runner.id, liveness);
    return liveness;
  }
}
