// The app that a release runs while its fixtures are recorded. It imports nothing of the package, so any release will do.
import { setTimeout as sleep } from "node:timers/promises";

export function ok() {}

export async function digest({ log }) {
  log.info("began");
  await sleep(150);
}

export const hold = () => sleep(3_600_000);

export function fail() {
  throw new Error("the warehouse is down");
}

export function failUntilReplayed({ trigger }) {
  if (trigger !== "Replay") fail();
}

export async function checkpointAndFail({ attempt, checkpoint }) {
  await checkpoint({ customer: attempt * 10 });
  fail();
}

/** Fails for every other occurrence of a job with an interval of 2 s. */
export function flaky({ scheduledAt }) {
  if (scheduledAt % 4000 < 2000) fail();
}

export function onRun({ jobName }) {
  if (jobName === "audited") throw new Error("the audit log is down");
}
