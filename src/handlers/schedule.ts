import type { ScheduledJobSpec } from "../api/scheduled-job.js";
import type { Handler } from "./context.js";

export interface DefinedJob {
  name: string;
  labels?: Record<string, string>;
  spec: Omit<ScheduledJobSpec, "handler">;
  handler: Handler;
}

/** What `defineSchedule` gives. */
export interface Schedule {
  readonly jobs: readonly DefinedJob[];
}

// A registered symbol, so that a schedule made by an app's bundled copy of this package is recognised too.
const BRAND = Symbol.for("scheduledjobs.Schedule");

export function toSchedule(jobs: DefinedJob[]): Schedule {
  return Object.freeze({ [BRAND]: true, jobs: Object.freeze(jobs) });
}

export function isSchedule(value: unknown): value is Schedule {
  return typeof value === "object" && value !== null && BRAND in value;
}

/** Each of thousands of jobs is looked up once, so a search of the list would take quadratic time. */
const jobsByName = new WeakMap<Schedule, Map<string, DefinedJob>>();

export function findDefinedJob(schedule: Schedule, name: string): DefinedJob | undefined {
  if (!jobsByName.has(schedule)) jobsByName.set(schedule, new Map(schedule.jobs.map((job) => [job.name, job])));
  return jobsByName.get(schedule)!.get(name);
}
