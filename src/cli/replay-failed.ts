// `replay --failed`: one request for each job, so that any number of people can run it any number of times.
import { messageOf } from "../lib/error-text.js";
import { inTurns } from "../lib/in-turns.js";
import { countOf, standingFailures } from "../api/failures.js";
import type { ScheduledJob } from "../api/scheduled-job.js";
import type { JobsClient } from "../client/jobs-client.js";
import { findJob } from "../client/jobs.js";
import { counted } from "../manifests/problem.js";
import { openClient } from "./open-jobs.js";
import { interruption, clusterFields, type ReplayOptions } from "./requests.js";
import { printable } from "../lib/printable.js";
import { note, printJson } from "./terminal.js";

interface Result {
  job: string;
  failures: number;
  message: string;
  ok: boolean;
}

export async function replayFailed(names: string[], options: ReplayOptions): Promise<void> {
  const { selector, set, dryRun, wait, resume, alone } = options;
  const isSelected = selector !== undefined || set !== undefined;
  if (names.length > 0 === isSelected || selector === "" || set === "")
    throw new Error("With --failed, either name the jobs, or choose them with -l or --set.");
  const client = await openClient(options);
  const jobs = isSelected
    ? await client.jobs.list(set, selector)
    : await Promise.all([...new Set(names)].map((name) => findJob(client.jobs, name)));
  if (jobs.length === 0) throw new Error("No ScheduledJob has those labels, or is in that set.");

  const signal = interruption();
  const results: Result[] = [];
  const report = (result: Result): void => {
    results.push(result);
    if (!options.output) console.log(printable(`scheduledjob/${result.job} ${result.message}`));
  };
  // All are asked for before any is waited for, so that a slow job holds up no other.
  const waits: (() => Promise<Result>)[] = [];
  await inTurns(jobs, async (job) => {
    const result = await attempt(job, async () => {
      const failures = standingFailures(job);
      const [count, first, last] = [countOf(failures), failures[0]?.scheduledAt, failures.at(-1)];
      const older = job.status.olderUnrepaired;
      const rest = older ? `; ${older} older are no longer listed, and take a backfill and dismiss` : "";
      if (!last) return `has no failure to replay${rest}`;
      const which = `${counted(count, "failure")}, ${count > 1 ? `from ${first} to ` : "for "}${last.through ?? last.scheduledAt}${rest}`;
      if (dryRun) return `would replay ${which}`;
      const request = await client.replayFailed(job.metadata.name, { resume, alone, signal });
      return request?.total ? `replaying ${which}` : "is being replayed already, or has just been";
    });
    if (wait && !dryRun && result.ok && result.failures > 0)
      waits.push(() => attempt(job, () => outcomeOf(client, job, signal)));
    else report(result);
  });
  if (waits.length > 0) note(`Waiting for ${counted(waits.length, "job")}.`);
  await inTurns(waits, async (outcome) => report(await outcome()));
  if (options.output) printJson({ ...clusterFields(client), jobs: results });
  if (results.some(({ ok }) => !ok)) process.exitCode = 1;
}

async function outcomeOf(client: JobsClient, before: ScheduledJob, signal: AbortSignal): Promise<string> {
  const failures = standingFailures(before);
  // Only a job that has failures is waited for.
  const newest = failures.at(-1)!;
  const last = Date.parse(newest.through ?? newest.scheduledAt);
  const after = await client.awaitReplays(before.metadata.name, { signal });
  const left = standingFailures(after).filter(({ scheduledAt }) => Date.parse(scheduledAt) <= last);
  if (left[0])
    throw new Error(
      `${countOf(left)} of ${countOf(failures)} are still unrepaired: ${left.at(-1)?.error ?? "see its history"}`,
    );
  return `repaired ${counted(countOf(failures), "failure")}`;
}

/** What goes wrong with one job is its line, and stops no other. */
function attempt(job: ScheduledJob, work: () => Promise<string>): Promise<Result> {
  const about = { job: job.metadata.name, failures: countOf(standingFailures(job)) };
  return work().then(
    (message) => ({ ...about, message, ok: true }),
    (error: unknown) => ({ ...about, message: `error: ${messageOf(error)}`, ok: false }),
  );
}
