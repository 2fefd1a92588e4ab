import type { ScheduledJobSpec } from "../api/scheduled-job.js";
import type { Handler } from "./context.js";

export interface DefinedJob {
  name: string;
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
