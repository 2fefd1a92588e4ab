// What an app can do with its jobs. Importing the package loads this file, so it holds little but types.
import { createHash } from "node:crypto";
import type { ClusterOptions } from "../kube/client/cluster-options.js";
import type { Run, RunStatus, ScheduledJobSpec, TakenRequest } from "../api/scheduled-job.js";
import type { JobRun } from "../handlers/boot.js";
import type { JobSummary } from "./job-state.js";

export interface ClientOptions extends ClusterOptions {
  /** `upsert`, `remove` and `list` touch only this set's jobs. It guards against mistakes, and is no security boundary. */
  set?: string;
  /** Which scheduler runs the jobs that it makes. Defaults to "default". */
  scheduler?: string;
}

/** A spec, in which a time may be a Date. */
export type JobDefinition = Omit<ScheduledJobSpec, "at" | "startAt" | "endAt"> &
  Partial<Record<"at" | "startAt" | "endAt", Date | string>>;

export interface JobInfo extends JobSummary {
  spec: ScheduledJobSpec;
}

export interface WaitOptions {
  /** Resolves only once the request's runs have ended, however they did. */
  wait?: boolean;
  /** Stops waiting. A request that no scheduler has taken yet is withdrawn. */
  signal?: AbortSignal;
  /** Called when the request has been taken, and at each look after that. */
  onProgress?(this: void, progress: RequestProgress): void;
}

export interface RequestProgress {
  request: TakenRequest;
  /** The request's latest run, while the history has it. */
  run: Run | undefined;
  /** Another run, behind which the request waits. */
  waitsFor: string | undefined;
  /** Set while the API server does not answer. */
  outage: string | undefined;
}

export interface RunOptions extends WaitOptions {
  /** The jobs that follow this one do not run after it. */
  alone?: boolean;
}

export interface TriggerOptions extends RunOptions {
  /** Merged over `spec.args`, for this run alone. At most 2 KiB of JSON. */
  args?: Record<string, unknown>;
}

export interface RepairOptions extends RunOptions {
  /** Also runs the days that a job above this one has not done. */
  force?: boolean;
}

export interface ReplayOptions extends RepairOptions {
  /** Starts from the failed run's last checkpoint. */
  resume?: boolean;
}

/** Both ends are included. Text with no offset is read in the job's zone, and a date is a whole day. */
export type Period = Partial<Record<"from" | "to", Date | string>>;

export interface HistoryOptions {
  /** With either, it reaches back into the archive. Text with no offset is in the job's zone, and a date is a whole day. */
  from?: Date | string;
  to?: Date | string;
  /** Defaults to 1,000. */
  limit?: number;
  status?: RunStatus[];
}

/** A run from the archive also has its `handler`, and in `givenArgs` the arguments that the handler was given. */
export type HistoryRun = JobRun & { handler?: string; givenArgs?: Record<string, unknown> };

export interface Client {
  /**
   * Creates the job or replaces its spec. Throws `InvalidJobError`, and changes nothing, if the spec is invalid.
   * `warnings` are those that `check` would print.
   */
  upsert(
    name: string,
    spec: JobDefinition,
    options?: { labels?: Record<string, string> },
  ): Promise<JobInfo & { changed: boolean; warnings: string[] }>;
  /** Says whether there was such a job. A run under way finishes. */
  remove(name: string): Promise<boolean>;
  get(name: string): Promise<JobInfo | undefined>;
  list(options?: { selector?: string }): Promise<JobInfo[]>;
  /** Newest first. */
  history(name: string, options?: HistoryOptions): Promise<HistoryRun[]>;
  trigger(name: string, options: TriggerOptions & { wait: true }): Promise<JobRun>;
  /** Undefined for a run that has to wait its turn. */
  trigger(name: string, options?: TriggerOptions): Promise<JobRun | undefined>;
  replay(name: string, runId: string, options: ReplayOptions & { wait: true }): Promise<JobRun>;
  replay(name: string, runId: string, options?: ReplayOptions): Promise<JobRun | undefined>;
  /** Replays each failure that stands, oldest first, but for those that are being replayed. Undefined if none stands. */
  replayFailed(name: string, options?: ReplayOptions): Promise<TakenRequest | undefined>;
  /**
   * Runs what the job owes, oldest first, but for what is being run already. Undefined if it owes nothing in the period.
   * `wait` includes the runs of its followers.
   */
  catchUp(name: string, options?: RepairOptions & Period): Promise<TakenRequest | undefined>;
  /** Lets go of what one run left owed, or of all that the job now owes in the period. */
  dismiss(name: string, runId?: string, options?: Omit<WaitOptions, "wait"> & Period): Promise<TakenRequest>;
  backfill(name: string, options: RepairOptions & Required<Period>): Promise<TakenRequest>;
  /**
   * With `only`, the id of a run or a request, it touches nothing else, and rejects if that has ended. With `requests`, it
   * ends the job's requested runs and those that follow them, and no scheduled run.
   */
  cancel(
    name: string,
    options?: Omit<WaitOptions, "wait"> & { force?: boolean; backlog?: boolean; requests?: boolean; only?: string },
  ): Promise<TakenRequest>;
  /** Makes a Retrying or Deferred run go now. */
  retry(name: string, options?: Omit<WaitOptions, "wait"> & { only?: string }): Promise<TakenRequest>;
  /** `suspend` and `resume` resolve to whether they changed anything. */
  suspend(name: string, options?: { reason?: string }): Promise<boolean>;
  /** With `catchUp`, it also runs what fell in the suspension, as far as the job's own `catchUp` asks. */
  resume(name: string, options?: WaitOptions & { catchUp?: boolean }): Promise<boolean>;
  close(): Promise<void>;
}

/** Its message is fit to show to whoever typed the value. */
export class InvalidJobError extends Error {
  override name = "InvalidJobError";

  /** An app that is bundled can hold two copies of this class. */
  static override [Symbol.hasInstance](value: unknown): boolean {
    return (value as Error | undefined)?.name === "InvalidJobError";
  }

  constructor(
    /** Such as "timezone" or "retry.maxAttempts". Empty for a rule that spans fields. */
    readonly field: string,
    message: string,
  ) {
    super(message);
  }
}

/** A valid name for a job, such as `digest-acme-6f1c2a9be04d7735a1c8`. It never changes, and differs for each id. */
export function toJobName(prefix: string, id: string | number | bigint): string {
  if (typeof prefix !== "string" || !["string", "number", "bigint"].includes(typeof id)) {
    throw new TypeError(`toJobName takes a prefix and an id that is text or a number, and was given ${String(id)}`);
  }
  const hash = createHash("sha256")
    .update(JSON.stringify([prefix, String(id)]))
    .digest("hex");
  const readable = `${prefix}-${id}`
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .slice(0, 42);
  return `${readable}-${hash.slice(0, 20)}`.replace(/-+/g, "-").replace(/^-/, "");
}
