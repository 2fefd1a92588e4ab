import { defineSchedule } from "../../src/index.js";
import { createTestScheduler } from "../../src/testing/index.js";

/** Triggers a job with this handler, lets its retries pass, and gives the run's record. */
export async function runWithRetries(handler) {
  const scheduler = createTestScheduler(defineSchedule((schedule) => void schedule.call(handler).name("job").daily()));
  await scheduler.trigger("job");
  await scheduler.advance("5m");
  return scheduler.history()[0];
}
