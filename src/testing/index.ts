import type { TestJobs } from "./test-jobs.js";
import { TestScheduler, type TestSchedulerOptions } from "./test-scheduler.js";

export type { TestJobs, TestScheduler, TestSchedulerOptions };

/** The real controller on a virtual clock and an in-memory store: no cluster, and no sleeping. */
export function createTestScheduler(jobs: TestJobs, options: TestSchedulerOptions = {}): TestScheduler {
  return new TestScheduler(jobs, options);
}
