import { dayAt } from "../api/occurrence.js";
import { countOf, lastDateOf } from "../api/owed-entry.js";
import { isFailure, owedBy } from "../api/owed.js";
import type { ScheduledJob, TakenRequest } from "../api/scheduled-job.js";
import { countLeftOut, describeLeftOut } from "../rules/chains/left-out.js";
import { previewBackfill } from "../client/backfill-preview.js";
import { finderAbove } from "../client/chains.js";
import type { RequestProgress, RunOptions } from "../client/client.js";
import type { JobsClient } from "../client/jobs-client.js";
import { findJob } from "../client/jobs.js";
import { counted } from "../manifests/problem.js";
import { openClient, type JobCommandOptions } from "./open-jobs.js";
import { describeProgress } from "./progress.js";
import { printable } from "../lib/printable.js";
import { note, printJson } from "./terminal.js";

export type RequestOptions = JobCommandOptions & { wait?: boolean; alone?: boolean };

/** What the requests have in common: ask, say what was answered, and perhaps show progress until the end. */
async function request(
  name: string,
  options: RequestOptions,
  ask: (client: JobsClient, how: RunOptions) => Promise<unknown>,
  describe: (taken: RequestProgress) => string,
): Promise<void> {
  const say = options.output ? note : (text: string): void => console.log(printable(text));
  const client = await openClient(options);
  let latest: RequestProgress | undefined;
  let said: string | undefined;
  let wasBar = false;
  function onProgress(progress: RequestProgress): void {
    if (!latest && (!options.output || options.wait)) say(`scheduledjob/${name} ${describe(progress)}`);
    latest = progress;
    const line = describeProgress(progress);
    if (!options.wait || line === said) return;
    // On a terminal, a bar moves in its place.
    const isBar =
      progress.run?.progress !== undefined && !progress.run.error && !options.output && process.stdout.isTTY;
    if (isBar && wasBar) process.stdout.write("\x1b[F\x1b[K");
    say(isBar ? line.slice(-(process.stdout.columns - 1)) : line);
    [said, wasBar] = [line, isBar];
  }
  await ask(client, { wait: options.wait, alone: options.alone, signal: interruption(), onProgress }).catch(
    (error: unknown) => {
      // A request that was cancelled before it started has been reported as that.
      if (latest?.request.status !== "Cancelled") throw error;
    },
  );
  if (!latest) return;
  const { request, run } = latest;
  if (options.wait && request.action === "Backfill") say(tally(request));
  if (options.wait && (request.status !== "Done" || request.failed || request.leftOut)) process.exitCode = 1;
  if (options.output) printJson({ ...clusterFields(client), job: name, request, run });
}

function tally({ status, succeeded = 0, failed = 0, leftOut = 0, total = 1 }: TakenRequest): string {
  const lacking = leftOut > 0 ? `, ${leftOut} left out` : "";
  const rest = status === "Cancelled" ? `, ${total - succeeded - failed - leftOut} cancelled` : "";
  return `${counted(total, "run")}: ${succeeded} succeeded, ${failed} failed${lacking}${rest}`;
}

export function clusterFields({ jobs: { context, namespace } }: JobsClient): object {
  return { context, namespace };
}

/** The first signal leaves time to withdraw a request that nobody has taken. The second ends the process. */
export function interruption(): AbortSignal {
  const interrupted = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => interrupted.abort());
  return interrupted.signal;
}

function whereItStands({ request, waitsFor }: RequestProgress): string {
  if (request.runId) return `run ${request.runId}`;
  return waitsFor ? `it waits for run ${waitsFor}` : "it waits its turn";
}

export type TriggerOptions = RequestOptions & { args?: Record<string, unknown> };

export function trigger(name: string, options: TriggerOptions): Promise<void> {
  return request(
    name,
    options,
    async (client, how) => {
      const job = await client.jobs.read(name);
      const advice = job && owedAdvice(job);
      if (advice) note(advice);
      return client.trigger(name, { ...how, args: options.args });
    },
    (taken) => `triggered: ${whereItStands(taken)}`,
  );
}

/** People reach for `trigger` to make up for a day, and it does today's work. */
function owedAdvice(job: ScheduledJob): string | undefined {
  const now = Date.now();
  const owed = owedBy(job, now);
  const latest = owed.at(-1);
  if (!latest) return undefined;
  const { name, namespace } = job.metadata;
  const date = lastDateOf(job, latest);
  const today = `note: this run is for ${dayAt(job, now).date}.`;
  return countOf(owed) === 1 && isFailure(latest)
    ? `${today} To repeat the one that failed, for ${date}: scheduledjobs replay ${name} ${latest.runId} -n ${namespace}`
    : `${today} To run what is owed, up to ${date}: scheduledjobs catch-up ${name} -n ${namespace}`;
}

export type ReplayOptions = RequestOptions & {
  failed?: boolean;
  resume?: boolean;
  force?: boolean;
  dryRun?: boolean;
  set?: string;
  all?: boolean;
};

export async function replay([name, runId, ...more]: string[], options: ReplayOptions): Promise<void> {
  if (!name || !runId || more.length > 0)
    throw new Error("Give a job and one of its runs, or use --failed for all that failed.");
  if (options.dryRun ?? options.selector ?? options.set ?? options.all)
    throw new Error("--dry-run, -l, --set and --all go with --failed.");
  return request(
    name,
    options,
    (client, how) => client.replay(name, runId, { ...how, resume: options.resume, force: options.force }),
    (taken) => `replaying ${runId}: ${whereItStands(taken)}`,
  );
}

export type BackfillOptions = RequestOptions & { from: string; to: string; force?: boolean; dryRun?: boolean };

export function backfill(name: string, options: BackfillOptions): Promise<void> {
  if (options.dryRun) return backfillDryRun(name, options);
  let period = "";
  return request(
    name,
    options,
    async (client, how) => {
      const ask = await client.prepareBackfill(name, options, how);
      period = describePeriod(ask);
      return client.requestBackfill(name, ask, { ...how, force: options.force });
    },
    ({ request: { total = 0, message } }) => withRemark(`backfilling ${counted(total, "run")} ${period}`, message),
  );
}

async function backfillDryRun(name: string, options: BackfillOptions): Promise<void> {
  const client = await openClient(options);
  const { from, to } = await client.prepareBackfill(name, options, {});
  const job = await findJob(client.jobs, name);
  const find = await finderAbove(client.jobs, job);
  const preview = previewBackfill(job, find, { from, to }, Date.now());
  const { total } = preview;
  const leftOut = options.force ? [] : preview.leftOut;
  if (options.output)
    return printJson({
      ...clusterFields(client),
      job: name,
      total,
      leftOut: countLeftOut(leftOut) || undefined,
      from,
      to,
    });
  const line = `scheduledjob/${name} would backfill ${counted(total, "run")} ${describePeriod({ from, to })}`;
  console.log(withRemark(line, describeLeftOut(job, leftOut)));
}

/** A line of output, with the scheduler's sentences about what is left out, if there are any. */
export function withRemark(line: string, remark: string | undefined): string {
  return remark ? `${line}. ${remark}` : line;
}

function describePeriod({ from, to }: { from: string; to: string }): string {
  return `from ${from} to ${to}`;
}

export type CancelOptions = JobCommandOptions & { force?: boolean; backlog?: boolean; requests?: boolean };

export function cancel(name: string, options: CancelOptions): Promise<void> {
  const { force, backlog, requests } = options;
  return request(
    name,
    options,
    (client, how) => client.cancel(name, { ...how, force, backlog, requests }),
    (taken) => (requests ? describeCancelledRequests(taken) : describeAnswer(taken)),
  );
}

function describeCancelledRequests({ request: { runId, message } }: RequestProgress): string {
  return runId ? `run ${runId}: ${message}` : (message ?? "");
}

export function retry(name: string, options: JobCommandOptions): Promise<void> {
  return request(name, options, (client, how) => client.retry(name, how), describeAnswer);
}

function describeAnswer({ request: { runId, message } }: RequestProgress): string {
  return runId ? `run ${runId}: ${message}` : `idle: ${message}`;
}
