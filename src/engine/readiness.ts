import type { Cancel, Clock } from "../lib/clock.js";
import { errorLine } from "../lib/error-text.js";
import type { ScheduledJob } from "../resource/scheduled-job.js";
import type { Problem } from "../resource/settings.js";
import type { Facts } from "../runs/facts.js";
import type { BatchStore, Runner } from "./ports.js";

const SLOW_LOAD_MS = 30_000;

interface Check {
  /** The parts of the resource that the result depends on. */
  subject: string;
  generation: number;
  result: Facts["readiness"];
}

/** Checks handlers and PodTemplates in the background, so that a module that is slow to load holds up no other job. */
export class Readiness {
  private readonly checks = new Map<string, Check>();
  private readonly pending = new Map<Check, Cancel>();

  constructor(
    private readonly ports: { runner: Runner; batch: BatchStore; clock: Clock },
    private readonly changed: (name: string) => void,
  ) {}

  get isIdle(): boolean {
    return this.pending.size === 0;
  }

  of(job: ScheduledJob): Facts["readiness"] {
    const { name, generation } = job.metadata;
    const subject = [job.spec.handler, job.spec.mode, job.spec.job?.template].join("\n");
    const known = this.checks.get(name);
    if (known?.subject === subject && (typeof known.result === "string" || known.generation === generation)) {
      return known.result;
    }
    const check: Check = { subject, generation, result: "checking" };
    const conclude = (result: Facts["readiness"]): void => {
      this.pending.get(check)?.();
      this.pending.delete(check);
      check.result = result;
      this.changed(name);
    };
    const slow = `${job.spec.handler} has not finished loading after 30s. Look for a top-level await that never ends.`;
    this.checks.set(name, check);
    this.pending.set(
      check,
      this.ports.clock.after(SLOW_LOAD_MS, () => conclude({ reason: "InvalidHandler", message: slow })),
    );
    void this.find(job).then((problem) => conclude(problem ?? "ready"));
    return check.result;
  }

  forget(name: string): void {
    this.checks.delete(name);
  }

  /** A problem may have been a rollout under way. */
  forgetProblems(): void {
    for (const [name, { result }] of this.checks) if (typeof result !== "string") this.checks.delete(name);
  }

  stop(): void {
    for (const cancel of this.pending.values()) cancel();
    this.pending.clear();
  }

  private async find(job: ScheduledJob): Promise<Problem | undefined> {
    const handler = await this.ports.runner.check(job).catch(errorLine);
    if (handler) return { reason: "InvalidHandler", message: handler };
    const template = job.spec.mode === "Job" ? await this.ports.batch.check(job).catch(errorLine) : undefined;
    return template ? { reason: "NoPodTemplate", message: template } : undefined;
  }
}
