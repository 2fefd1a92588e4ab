import type { Clock } from "../../lib/clock.js";
import type { SchedulerProcess } from "../../resource/scheduled-job.js";
import { interrupted, type Report } from "../../runs/facts.js";
import type { Fate, Witness } from "../ports.js";

export const WITNESS_PERIOD_MS = 1000;

/** Reports on attempts that run in another replica. However many it has, it is asked after once a period. */
export class RemoteAttempts {
  private fates = new Map<string, Promise<Fate>>();
  private askedSince = -Infinity;

  constructor(private readonly ports: { witness: Witness; clock: Clock }) {}

  async report(runner: SchedulerProcess): Promise<Report> {
    const fate = await this.fateOf(runner);
    if (fate.state !== "gone") return { state: "elsewhere", seenAlive: fate.state === "alive" };
    const outcome = interrupted(`The scheduler ${runner.name} ${fate.cause} in mid-run`, fate.crashed);
    return { state: "ended", outcome, endedAt: fate.at };
  }

  private fateOf(runner: SchedulerProcess): Promise<Fate> {
    const now = this.ports.clock.monotonic();
    if (now - this.askedSince >= WITNESS_PERIOD_MS) {
      this.fates = new Map();
      this.askedSince = now;
    }
    const fate = this.fates.get(runner.id) ?? this.ports.witness(runner);
    this.fates.set(runner.id, fate);
    return fate;
  }
}
