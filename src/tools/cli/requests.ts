import { systemClock } from "../../lib/system-clock.js";
import { awaitEnd, hasSucceeded, runOf, type Progress } from "../../sdk/client/await-end.js";
import { backfillRange } from "../../sdk/client/backfill-range.js";
import { findRun } from "../../sdk/client/job-state.js";
import { findJob, type Jobs } from "../../sdk/client/jobs.js";
import type { Waiting } from "../../sdk/client/polling.js";
import { submit, type Answer } from "../../sdk/client/submit.js";
import { counted } from "../manifests/problem.js";
import { openJobsToChange, type JobCommandOptions } from "./open-jobs.js";
import { describeProgress } from "./progress.js";
import { note, printable, printJson } from "./terminal.js";

export type RequestOptions = JobCommandOptions & { wait?: boolean };

/** What trigger, replay, backfill and cancel have in common: ask, say what was answered, and perhaps wait. */
export async function request(
  name: string,
  ask: Parameters<typeof submit>[2],
  options: RequestOptions,
  describe: (answer: Answer) => string,
): Promise<void> {
  const say = options.output ? note : (text: string): void => console.log(printable(text));
  const waiting: Waiting = { jobs: await openJobsToChange(options), clock: systemClock(), signal: interruption() };
  let answer = await submit(waiting, name, ask);
  if (!options.output || options.wait) say(`scheduledjob/${name} ${describe(answer)}`);

  if (options.wait) {
    let said: string | undefined;
    answer = await awaitEnd(waiting, answer, (progress: Progress) => {
      const line = describeProgress(progress);
      if (line !== said) say((said = line));
    });
    const { action, status, succeeded = 0, failed = 0, total = 1 } = answer.request;
    if (action === "Backfill") {
      const rest = status === "Cancelled" ? `, ${total - succeeded - failed} cancelled` : "";
      say(`${counted(total, "run")}: ${succeeded} succeeded, ${failed} failed${rest}`);
    }
    if (!hasSucceeded(answer)) process.exitCode = 1;
  }
  if (options.output) printJson({ ...placeOf(waiting.jobs), job: name, request: answer.request, run: runOf(answer) });
}

function placeOf({ context, namespace }: Jobs): object {
  return { context, namespace };
}

/** The first signal leaves time to withdraw a request that nobody has taken. The second ends the process. */
function interruption(): AbortSignal {
  const interrupted = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM", "SIGHUP"]) process.once(signal, () => interrupted.abort());
  return interrupted.signal;
}

/** Such as "as billing-20270105t070000-manual-4", or why it has not started. */
export function whereItStands({ job, request }: Answer): string {
  const { lastRun } = job.status;
  if (request.runId) return `run ${request.runId}`;
  return lastRun && !lastRun.finishedAt ? `it waits for run ${lastRun.id}` : "it waits its turn";
}

export function trigger(name: string, options: RequestOptions): Promise<void> {
  return request(name, { action: "Trigger" }, options, (answer) => `triggered: ${whereItStands(answer)}`);
}

export function replay(name: string, runId: string, options: RequestOptions): Promise<void> {
  return request(
    name,
    (job) => ({ action: "Replay", runId: findRun(job, runId).id }),
    options,
    (answer) => `replaying ${runId}: ${whereItStands(answer)}`,
  );
}

export type BackfillOptions = RequestOptions & { from: string; to: string };

export function backfill(name: string, options: BackfillOptions): Promise<void> {
  let period = "";
  return request(
    name,
    ({ status }) => {
      const range = backfillRange(options.from, options.to, status.timezone ?? "UTC");
      period = `from ${range.from} to ${range.to}`;
      return range;
    },
    options,
    (answer) => `backfilling ${counted(answer.request.total ?? 0, "run")} ${period}`,
  );
}

export type CancelOptions = JobCommandOptions & { force?: boolean; backlog?: boolean };

export function cancel(name: string, options: CancelOptions): Promise<void> {
  const action = options.backlog ? "CancelBacklog" : "Cancel";
  return request(name, { action, force: options.force }, options, ({ request: { runId, message } }) =>
    runId ? `run ${runId}: ${message}` : `idle: ${message}`,
  );
}

export async function setSuspended(name: string, suspended: boolean, options: JobCommandOptions): Promise<void> {
  const jobs = await openJobsToChange(options);
  const { spec, status } = await findJob(jobs, name);
  const changed = (spec.suspend ?? false) !== suspended;
  if (changed) await jobs.setSuspended(name, suspended);
  if (options.output) return printJson({ ...placeOf(jobs), job: name, suspended, changed });

  const [done, already] = suspended ? ["suspended", "is already suspended"] : ["resumed", "is not suspended"];
  const running = suspended && status.attempt ? `; run ${status.lastRun?.id} goes on unless you cancel it` : "";
  console.log(`scheduledjob/${name} ${changed ? done : already}${running}`);
}
