import { isDeepStrictEqual } from "node:util";
import type { Logger } from "pino";
import {
  findCondition,
  hasEnded,
  type Run,
  type ScheduledJob,
  type ScheduledJobStatus,
} from "../resource/scheduled-job.js";
import type { Listener, Recorded } from "./ports.js";

/** In a long outage, only the last few writes can still be on their way. */
const MAX_UNCONFIRMED = 8;

interface Write {
  before: ScheduledJob;
  status: ScheduledJobStatus;
  runs: Run[];
}

/** Tells the log and the listeners of each write once it is seen in the store, even if its answer was lost. */
export class Announcer {
  private readonly unconfirmed = new Map<string, Write[]>();
  private readonly deliveries = new Map<string, Promise<void>>();

  constructor(
    private readonly log: Logger,
    private readonly listeners: Listener[],
    private readonly progressed: () => void,
  ) {}

  get isIdle(): boolean {
    return this.deliveries.size === 0;
  }

  /** Call before sending the write: the watch may show it before its answer comes. */
  expect(before: ScheduledJob, status: ScheduledJobStatus, runs: Run[]): void {
    const { name } = before.metadata;
    const earlier = this.unconfirmed.get(name)?.slice(1 - MAX_UNCONFIRMED) ?? [];
    this.unconfirmed.set(name, [...earlier, { before, status, runs }]);
  }

  /** The latest write was refused, so a version that looks like it is another replica's. */
  withdraw(name: string): void {
    this.unconfirmed.get(name)?.pop();
  }

  saw(name: string, job: ScheduledJob | undefined): void {
    const writes = this.unconfirmed.get(name) ?? [];
    const write = job && writes.find(({ status }) => isDeepStrictEqual(status, job.status));
    if (write || !job) this.unconfirmed.delete(name);
    if (write) this.announce({ job, runs: write.runs, problem: newProblem(write.before, job) });
  }

  private announce(recorded: Recorded): void {
    const { name } = recorded.job.metadata;
    logRecorded(this.log, recorded);
    if (this.listeners.length === 0) return;
    const delivery = this.deliver(this.deliveries.get(name), recorded).then(() => {
      if (this.deliveries.get(name) === delivery) this.deliveries.delete(name);
      this.progressed();
    });
    this.deliveries.set(name, delivery);
  }

  private async deliver(previous: Promise<void> | undefined, recorded: Recorded): Promise<void> {
    await previous;
    for (const listener of this.listeners) {
      try {
        await listener(recorded);
      } catch (err) {
        this.log.error({ err, job: recorded.job.metadata.name }, "a listener failed");
      }
    }
  }
}

function newProblem(before: ScheduledJob, after: ScheduledJob): Recorded["problem"] {
  const ready = findCondition(after.status, "Ready");
  return ready?.status === "False" && ready.message !== findCondition(before.status, "Ready")?.message
    ? ready
    : undefined;
}

function logRecorded(log: Logger, { job, runs, problem }: Recorded): void {
  const about = { job: job.metadata.name, handler: job.spec.handler };
  if (problem) log.warn({ ...about, reason: problem.reason, error: problem.message }, "job is not ready");
  for (const run of runs) {
    const level = run.status === "Failed" ? "error" : run.error ? "warn" : "info";
    log[level]({ ...about, runId: run.id, run }, hasEnded(run) ? "run ended" : `run ${run.status.toLowerCase()}`);
  }
}
