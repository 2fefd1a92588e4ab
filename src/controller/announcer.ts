// Announces each status write of this replica to the log and the listeners, once that write is known to be stored.
// A change that is stored elsewhere, as in a burst's journal, can be announced before that.
//
// What must always hold: a write is announced at most once, also if its answer is lost and only the watch shows it.
import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import { maskFields } from "../lib/mask-fields.js";
import { homeOf } from "../api/names.js";
import { requesterOf } from "../api/request.js";
import { findCondition, hasEnded, schedulerOf, workOf, type Run, type ScheduledJob } from "../api/scheduled-job.js";
import type { Write } from "../rules/decide.js";
import type { Listener, Recorded } from "./ports.js";

/** Of the many writes that fail in a long outage, only the last few can still commit. */
const MAX_UNCONFIRMED = 8;

interface SentWrite {
  before: ScheduledJob;
  write: Write;
}

export interface AnnouncerEvents {
  recorded(recorded: Recorded): void;
  /** A listener's call has ended. */
  callEnded(): void;
}

export class Announcer {
  private readonly unconfirmed = new Map<string, SentWrite[]>();
  private calls = 0;

  constructor(
    private readonly ports: { log: Logger; listeners: Listener[] },
    private readonly on: AnnouncerEvents,
  ) {}

  get isIdle(): boolean {
    return this.calls === 0;
  }

  /** Call before sending the write: the watch may show it before its answer comes. */
  expect(before: ScheduledJob, write: Write): void {
    const { uid } = before.metadata;
    const earlier = this.unconfirmed.get(uid)?.slice(1 - MAX_UNCONFIRMED) ?? [];
    this.unconfirmed.set(uid, [...earlier, { before, write }]);
  }

  /** The latest write was refused. If its status turns up all the same, another replica has written it. */
  withdraw(uid: string): void {
    this.unconfirmed.get(uid)?.pop();
  }

  forget(uid: string): void {
    this.unconfirmed.delete(uid);
  }

  /** Call with each version of a job. If it has the status of a write that was sent, that write is announced. */
  saw(job: ScheduledJob): void {
    const sent = this.unconfirmed
      .get(job.metadata.uid)
      ?.find(({ write }) => isDeepStrictEqual(write.status, job.status));
    if (!sent) return;
    this.forget(job.metadata.uid);
    logDismissal(this.ports.log, sent.before, job);
    this.announce({ job, before: sent.before, runs: sent.write.changes, problem: newProblem(sent.before, job) });
  }

  announce(recorded: Recorded): void {
    logRecorded(this.ports.log, recorded);
    this.on.recorded(recorded);
    for (const listener of this.ports.listeners) void this.call(listener, recorded);
  }

  private async call(listener: Listener, recorded: Recorded): Promise<void> {
    this.calls++;
    try {
      // In a later microtask, so that no listener runs in the middle of a step of the controller.
      await Promise.resolve(recorded).then(listener);
    } catch (err) {
      this.ports.log.error({ err, job: recorded.job.metadata.name }, "a listener failed");
    }
    this.calls--;
    this.on.callEnded();
  }
}

function newProblem(before: ScheduledJob, after: ScheduledJob): Recorded["problem"] {
  const ready = findCondition(after.status, "Ready");
  const earlier = findCondition(before.status, "Ready");
  // Every adoption has this reason for a moment, between the creation of the job and the change to the CronJob.
  if (ready?.reason === "CronJobNotHandedOver" && earlier?.status !== "True") return undefined;
  return ready?.status === "False" && ready.message !== earlier?.message ? ready : undefined;
}

function logRecorded(log: Logger, { job, runs, problem }: Recorded): void {
  const about = { ...inLog(job), handler: workOf(job) };
  if (problem) log.warn({ ...about, reason: problem.reason, error: problem.message }, "job is not ready");
  for (const run of runs) {
    log[levelOf(run)](
      { ...about, runId: run.id, run: forLog(run) },
      hasEnded(run) ? "run ended" : `run ${run.status.toLowerCase()}`,
    );
  }
}

function levelOf({ status, error }: Run): "error" | "warn" | "info" {
  if (status === "Failed") return "error";
  return error ? "warn" : "info";
}

/** The fields that name a job in the log. The namespace is left out where it is the scheduler's own. */
export function inLog(job: ScheduledJob): { job: string; namespace?: string } {
  return { job: job.metadata.name, namespace: homeOf(schedulerOf(job)) && job.metadata.namespace };
}

/** A run as the log shows it. The log has the whole stack already, from when the handler threw. */
export function forLog(run: Run): object {
  return { ...run, args: run.args && maskFields(run.args), stack: undefined };
}

function logDismissal(log: Logger, before: ScheduledJob, { status }: ScheduledJob): void {
  const request = status.lastRequest === before.status.lastRequest ? undefined : status.requests?.at(-1);
  if (request?.action !== "Dismiss" || request.status !== "Done") return;
  log.warn(
    { ...inLog(before), runId: request.runId, ...requesterOf(request), what: request.message },
    "failure dismissed",
  );
}
