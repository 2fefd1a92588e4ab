import { countOf, standingFailures } from "../api/failures.js";
import type { ScheduledJob, TakenRequest } from "../api/scheduled-job.js";
import { dateOf } from "../rules/invocation.js";
import { backfillRange } from "../client/backfill-range.js";
import type { RequestProgress, RunOptions } from "../client/client.js";
import type { JobsClient } from "../client/jobs-client.js";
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
  if (options.wait && (request.status !== "Done" || request.failed)) process.exitCode = 1;
  if (options.output) printJson({ ...clusterFields(client), job: name, request, run });
}

function tally({ status, succeeded = 0, failed = 0, total = 1 }: TakenRequest): string {
  const rest = status === "Cancelled" ? `, ${total - succeeded - failed} cancelled` : "";
  return `${counted(total, "run")}: ${succeeded} succeeded, ${failed} failed${rest}`;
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
      const advice = job && failureAdvice(job);
      if (advice) note(advice);
      return client.trigger(name, { ...how, args: options.args });
    },
    (taken) => `triggered: ${whereItStands(taken)}`,
  );
}

/** People reach for `trigger` to repair a failure, and it does today's work. */
function failureAdvice(job: ScheduledJob): string | undefined {
  const failures = standingFailures(job);
  const latest = failures.at(-1);
  if (!latest) return undefined;
  const { name, namespace } = job.metadata;
  const failed = dateOf(job, Date.parse(latest.through ?? latest.scheduledAt));
  const target = countOf(failures) > 1 ? "--failed" : latest.runId;
  return `note: this run is for ${dateOf(job, Date.now())}. To repeat the one that failed, for ${failed}: scheduledjobs replay ${name} ${target} -n ${namespace}`;
}

export type ReplayOptions = RequestOptions & { failed?: boolean; resume?: boolean; dryRun?: boolean; set?: string };

export async function replay([name, runId, ...more]: string[], options: ReplayOptions): Promise<void> {
  if (!name || !runId || more.length > 0)
    throw new Error("Give a job and one of its runs, or use --failed for all that failed.");
  if (options.dryRun ?? options.selector ?? options.set) throw new Error("--dry-run, -l and --set go with --failed.");
  return request(
    name,
    options,
    (client, how) => client.replay(name, runId, { ...how, resume: options.resume }),
    (taken) => `replaying ${runId}: ${whereItStands(taken)}`,
  );
}

export type BackfillOptions = RequestOptions & { from: string; to: string };

export function backfill(name: string, options: BackfillOptions): Promise<void> {
  const { from, to } = options;
  return request(
    name,
    options,
    (client, how) => client.backfill(name, { ...how, from, to }),
    ({ request: { total = 0, timezone } }) => {
      const range = backfillRange(from, to, timezone ?? "UTC");
      return `backfilling ${counted(total, "run")} from ${range.from} to ${range.to}`;
    },
  );
}

export type CancelOptions = JobCommandOptions & { force?: boolean; backlog?: boolean };

export function cancel(name: string, options: CancelOptions): Promise<void> {
  const { force, backlog } = options;
  return request(name, options, (client, how) => client.cancel(name, { ...how, force, backlog }), describeAnswer);
}

export function retry(name: string, options: JobCommandOptions): Promise<void> {
  return request(name, options, (client, how) => client.retry(name, how), describeAnswer);
}

export function dismiss(name: string, runId: string | undefined, options: JobCommandOptions): Promise<void> {
  return request(
    name,
    options,
    (client, how) => client.dismiss(name, runId, how),
    ({ request }) => request.message ?? "",
  );
}

function describeAnswer({ request: { runId, message } }: RequestProgress): string {
  return runId ? `run ${runId}: ${message}` : `idle: ${message}`;
}

export async function setSuspended(
  name: string,
  suspended: boolean,
  options: JobCommandOptions & { reason?: string },
): Promise<void> {
  const client = await openClient(options);
  const changed = await (suspended ? client.suspend(name, { reason: options.reason }) : client.resume(name));
  if (options.output) return printJson({ ...clusterFields(client), job: name, suspended, changed });

  const [done, already] = suspended ? ["suspended", "is already suspended"] : ["resumed", "is not suspended"];
  const run = suspended ? (await client.get(name))?.lastRun : undefined;
  const running = run && !run.finishedAt ? `; run ${run.id} goes on unless you cancel it` : "";
  console.log(`scheduledjob/${name} ${changed ? done : already}${running}`);
}
