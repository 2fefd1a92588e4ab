import type { DueSummary } from "./controller/run-once.js";
import type { Scheduler } from "./manager/scheduler.js";
import type { RunDueOptions, SchedulerOptions } from "./manager/options.js";

export { InvalidJobError, toJobName } from "./client/client.js";
export { createClient } from "./client/create-client.js";
export type {
  Client,
  ClientOptions,
  HistoryOptions,
  HistoryRun,
  JobDefinition,
  JobInfo,
  Period,
  RepairOptions,
  ReplayOptions,
  RequestProgress,
  RunOptions,
  TriggerOptions,
  WaitOptions,
} from "./client/client.js";
export type { OwedWork } from "./client/job-state.js";
export { defineSchedule } from "./define/define-schedule.js";
export { PermanentError } from "./handlers/permanent-error.js";

export type { ScheduleBuilder } from "./define/define-schedule.js";
export type { JobBuilder } from "./define/job-builder.js";
export type { Schedule } from "./handlers/schedule.js";
export type { HeardRun, Hooks, JobRun } from "./handlers/boot.js";
export type {
  Deferral,
  Duration,
  HandlerClass,
  HandlerFunction,
  HandlerObject,
  JobContext,
  Skip,
} from "./handlers/context.js";
export type {
  Manifest,
  Owed,
  Owed as Unrepaired,
  Run,
  RunStatus,
  ScheduledJob,
  ScheduledJobSpec,
  ScheduledJobStatus,
  TakenRequest,
  Trigger,
} from "./api/scheduled-job.js";
export type { DueSummary, RunDueOptions, Scheduler, SchedulerOptions };

// These two load the controller only when they are called, because handlers import this file and must start quickly.

/** Runs a scheduler inside this process, as `scheduledjobs work` does in one of its own. */
export async function startScheduler(options: SchedulerOptions = {}): Promise<Scheduler> {
  return (await import("./manager/scheduler.js")).startScheduler(options);
}

/** Starts what is due, once, and waits for those attempts. A second call for the same time starts nothing. */
export async function runDue(options: RunDueOptions = {}): Promise<DueSummary> {
  return (await import("./manager/scheduler.js")).runDue(options);
}
