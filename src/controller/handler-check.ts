// Checks that each job's handler loads and, in Job mode, that a Pod can be made for it. Standbys check too, so that
// the handlers are loaded by the time that they lead. A check that fails is made again and again, since its cause may
// be a rollout, or a database that was down.
//
// What must always hold: a check runs in the background, so a module that is slow to load holds up no other job.
import { cronJobNameOf, isDeleted, modeOf, type ScheduledJob, type ScheduledJobSpec } from "../api/scheduled-job.js";
import type { Problem } from "../api/settings.js";
import { backoffMs, type Cancel, type Clock } from "../lib/clock.js";
import { errorLine } from "../lib/error-text.js";
import type { Facts } from "../rules/facts.js";
import type { Feature, Host, PendingWork } from "./feature.js";
import type { KubeJobStore, Runner } from "./ports.js";

const SLOW_LOAD_MS = 30_000;
const FIRST_RETRY_MS = 1000;
const LONGEST_RETRY_MS = 30_000;

/** A check stays in memory after it has passed, so it holds only the spec that was checked, and not the whole job. */
interface Check {
  uid: string;
  generation: number;
  spec: ScheduledJobSpec;
  result: Facts["specCheck"];
  failures: number;
  /** Cancels the wait for a slow module, or for the next try. */
  cancelTimer?: Cancel;
}

export class HandlerChecks implements Feature {
  private readonly checks = new Map<string, Check>();
  private readonly underWay = new Set<Check>();
  private isStopped = false;

  constructor(
    private readonly ports: { runner: Runner; kubeJobs: KubeJobStore; clock: Clock },
    private readonly host: Host,
  ) {}

  /** Begins a check of this version of the job, unless an earlier check holds for it too. */
  track(job: ScheduledJob): void {
    if (this.isStopped || !this.host.isOurs(job) || isDeleted(job)) return;
    const { uid, generation } = job.metadata;
    const known = this.checks.get(uid);
    const isEditedSinceProblem = known !== undefined && hasProblem(known) && known.generation !== generation;
    if (known && hasSameSubject(known, job) && !isEditedSinceProblem) return;
    this.forget(uid);
    const check: Check = { uid, generation, spec: job.spec, result: "checking", failures: 0 };
    this.checks.set(uid, check);
    // The history is left out, since a check that fails holds on to the job for its next try.
    void this.run(check, { ...job, status: { lastRun: job.status.lastRun } });
  }

  observe(job: ScheduledJob, facts: Facts): void {
    facts.specCheck = this.resultFor(job);
  }

  resync(): void {
    for (const [uid, check] of this.checks) {
      if (hasProblem(check)) this.forget(uid);
    }
  }

  forget(uid: string): void {
    const check = this.checks.get(uid);
    if (!check) return;
    check.cancelTimer?.();
    this.underWay.delete(check);
    this.checks.delete(uid);
  }

  pending(): PendingWork | undefined {
    return this.underWay.size > 0 ? "calls" : undefined;
  }

  stop(): void {
    this.isStopped = true;
    for (const uid of this.checks.keys()) this.forget(uid);
  }

  resultFor({ metadata }: ScheduledJob): Facts["specCheck"] {
    return this.checks.get(metadata.uid)?.result ?? "checking";
  }

  private async run(check: Check, job: ScheduledJob): Promise<void> {
    // The timer of the last try has fired, and would keep the job in memory after the check has passed.
    check.cancelTimer = undefined;
    this.underWay.add(check);
    const problem = (await this.checkHandler(check, job)) ?? (await this.checkPod(job));
    if (this.checks.get(check.uid) !== check) return;
    this.conclude(check, problem ?? "ready");
    if (!problem) return;
    const waitMs = backoffMs(++check.failures, FIRST_RETRY_MS, LONGEST_RETRY_MS);
    check.cancelTimer = this.ports.clock.after(waitMs, () => void this.run(check, job));
  }

  /** A module that is slow is reported meanwhile, and its job still becomes ready if it loads in the end. */
  private async checkHandler(check: Check, job: ScheduledJob): Promise<Problem | undefined> {
    if (job.spec.handler === undefined) return undefined;
    const slow = `${job.spec.handler} has not finished loading after 30s. Look for a top-level await that never ends.`;
    const reportSlow = (): void => this.conclude(check, { reason: "InvalidHandler", message: slow });
    check.cancelTimer = this.ports.clock.after(SLOW_LOAD_MS, reportSlow);
    const message = await this.ports.runner.check(job).catch(errorLine);
    check.cancelTimer();
    check.cancelTimer = undefined;
    return message ? { reason: "InvalidHandler", message } : undefined;
  }

  private async checkPod(job: ScheduledJob): Promise<Problem | undefined> {
    if (modeOf(job.spec) !== "Job") return undefined;
    const message = await this.ports.kubeJobs.check(job).catch(errorLine);
    return message ? { reason: "NoPodTemplate", message } : undefined;
  }

  private conclude(check: Check, result: Facts["specCheck"]): void {
    this.underWay.delete(check);
    check.result = result;
    this.host.wake(check.uid);
  }
}

/** Whether the job still has the handler, mode, PodTemplate and CronJob that were checked. */
function hasSameSubject({ spec }: Check, job: ScheduledJob): boolean {
  if (spec === job.spec) return true;
  const isSameCode = spec.handler === job.spec.handler && spec.mode === job.spec.mode;
  const isSameCronJob = cronJobNameOf({ ...job, spec }) === cronJobNameOf(job);
  return isSameCode && isSameCronJob && spec.job?.template === job.spec.job?.template;
}

function hasProblem({ result }: Check): boolean {
  return result !== "ready" && result !== "checking";
}
