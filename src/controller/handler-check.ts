import { backoffMs, type Cancel, type Clock } from "../lib/clock.js";
import { errorLine } from "../lib/error-text.js";
import { cronJobNameOf, modeOf, type ScheduledJob } from "../api/scheduled-job.js";
import type { Problem } from "../api/settings.js";
import type { Facts } from "../rules/facts.js";
import type { KubeJobStore, Runner } from "./ports.js";

const SLOW_LOAD_MS = 30_000;
const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 30_000;

interface Check {
  /** The parts of the resource that the result depends on. */
  subject: string;
  job: ScheduledJob;
  result: Facts["specCheck"];
  failures: number;
  /** Of the wait for a slow module, or for the next try. */
  cancelTimer?: Cancel;
}

/**
 * Checks handlers and PodTemplates in the background, so that a module that is slow to load holds up no other job.
 * A problem is checked again and again: it may be a rollout, or a database that was down.
 */
export class HandlerChecks {
  private readonly checks = new Map<string, Check>();
  private readonly pending = new Set<Check>();
  private isStopped = false;

  constructor(
    private readonly ports: { runner: Runner; kubeJobs: KubeJobStore; clock: Clock },
    private readonly changed: (uid: string) => void,
  ) {}

  get isIdle(): boolean {
    return this.pending.size === 0;
  }

  of({ metadata }: ScheduledJob): Facts["specCheck"] {
    return this.checks.get(metadata.uid)?.result ?? "checking";
  }

  /** Begins a check of this version of the job, unless there is one that holds for it. */
  require(job: ScheduledJob): void {
    const { uid, generation } = job.metadata;
    const subject = [job.spec.handler, job.spec.mode, job.spec.job?.template, cronJobNameOf(job)].join("\n");
    const known = this.checks.get(uid);
    const isEditedSinceProblem = typeof known?.result === "object" && known.job.metadata.generation !== generation;
    if (this.isStopped || (known?.subject === subject && !isEditedSinceProblem)) return;
    this.forget(uid);
    // Without its history, which would otherwise be kept for as long as the job exists.
    const check: Check = {
      subject,
      job: { ...job, status: { lastRun: job.status.lastRun } },
      result: "checking",
      failures: 0,
    };
    this.checks.set(uid, check);
    void this.run(check);
  }

  forget(uid: string): void {
    const check = this.checks.get(uid);
    check?.cancelTimer?.();
    if (check) this.pending.delete(check);
    this.checks.delete(uid);
  }

  forgetProblems(): void {
    for (const [uid, { result }] of this.checks) if (typeof result !== "string") this.forget(uid);
  }

  stop(): void {
    this.isStopped = true;
    for (const uid of this.checks.keys()) this.forget(uid);
  }

  private async run(check: Check): Promise<void> {
    const { runner, kubeJobs, clock } = this.ports;
    const { job } = check;
    const slow = `${job.spec.handler} has not finished loading after 30s. Look for a top-level await that never ends.`;
    this.pending.add(check);
    check.cancelTimer = clock.after(SLOW_LOAD_MS, () =>
      this.conclude(check, { reason: "InvalidHandler", message: slow }),
    );
    const handler = job.spec.handler === undefined ? undefined : await runner.check(job).catch(errorLine);
    check.cancelTimer();
    const template = !handler && modeOf(job.spec) === "Job" ? await kubeJobs.check(job).catch(errorLine) : undefined;
    if (this.checks.get(job.metadata.uid) !== check) return;

    const message = handler ?? template;
    const problem: Problem | undefined = message
      ? { reason: handler ? "InvalidHandler" : "NoPodTemplate", message }
      : undefined;
    this.conclude(check, problem ?? "ready");
    if (!problem) return;
    const waitMs = backoffMs(++check.failures, FIRST_RETRY_MS, LONGEST_RETRY_MS);
    check.cancelTimer = clock.after(waitMs, () => void this.run(check));
  }

  private conclude(check: Check, result: Facts["specCheck"]): void {
    this.pending.delete(check);
    check.result = result;
    this.changed(check.job.metadata.uid);
  }
}
