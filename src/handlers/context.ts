import type { Logger } from "pino";
import type { Trigger } from "../api/scheduled-job.js";

/** A number of seconds, or such as "90s", "5m", "1h30m" or "1d". */
export type Duration = string | number;

/** What `context.defer` gives. It takes effect only when the handler returns it. */
export interface Deferral {
  readonly deferMs: number;
}

/** What `context.skip` gives. It takes effect only when the handler returns it. */
export interface Skip {
  readonly why: string;
}

export interface JobContext<Args = Record<string, unknown>> {
  jobName: string;
  /** The occurrence that this run is for, however late it starts. */
  scheduledAt: Date;
  /** The job's zone. UTC for an interval that has none. */
  timezone: string;
  /** The day of `scheduledAt` in that zone, as YYYY-MM-DD. */
  date: string;
  /** True when this run makes up for lost time. */
  catchUp: boolean;
  /** The same for every delivery of this occurrence: retries, replays and backfills. */
  idempotencyKey: string;
  runId: string;
  /** From 1. */
  attempt: number;
  trigger: Trigger;
  /** The greatest `scheduledAt` that has succeeded, for "everything since" work. */
  lastSuccess: { scheduledAt: Date; finishedAt: Date; checkpoint?: unknown } | undefined;
  /** The latest checkpoint of an earlier attempt of this run. */
  resumeFrom: unknown;
  args: Args;
  /** Aborts on timeout, cancel and the end of the shutdown grace. */
  signal: AbortSignal;
  log: Logger;
  /** `return context.defer("5m")` runs the handler again later, without using up an attempt. */
  defer(this: void, duration: Duration): Deferral;
  /** `return context.skip("holiday")` records the run as Skipped, and leaves `lastSuccess` alone. */
  skip(this: void, reason: string): Skip;
  /** Keeps up to 1 KiB of JSON for this run's next attempt. It is cheap to call often. */
  checkpoint(this: void, value: unknown): Promise<void>;
  /** Shown while the run goes. The last text stays on it as `summary`. It is cheap to call often. */
  progress(this: void, text: string, counts?: { done?: number; total?: number }): void;
}

export type HandlerFunction<Args = Record<string, unknown>> = (context: JobContext<Args>) => unknown;

export interface HandlerObject<Args = Record<string, unknown>> {
  handle(context: JobContext<Args>): unknown;
}

/** Built afresh for each attempt: with `args`, or by the app's `resolve`. */
export type HandlerClass = new (...dependencies: never[]) => HandlerObject<never>;

/** What a handler reference leads to, once loaded. */
export type Handler =
  | { kind: "function"; call: HandlerFunction }
  | { kind: "class"; Class: HandlerClass }
  | { kind: "factory"; create: () => HandlerObject | Promise<HandlerObject> };
