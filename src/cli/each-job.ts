// What the commands that act on many jobs share: how the jobs are chosen, and a line of output for each.
import { messageOf } from "../lib/error-text.js";
import { inTurns } from "../lib/in-turns.js";
import { printable } from "../lib/printable.js";
import type { ScheduledJob } from "../api/scheduled-job.js";
import type { JobsClient } from "../client/jobs-client.js";
import { findJob } from "../client/jobs.js";
import { counted } from "../manifests/problem.js";
import { openClient, type JobCommandOptions } from "./open-jobs.js";
import { clusterFields, interruption } from "./requests.js";
import { note, printJson } from "./terminal.js";

export type ChoiceOptions = JobCommandOptions & { set?: string; all?: boolean; dryRun?: boolean };

/** The jobs that a command acts on, each as it was when the command began. */
export interface Choice {
  client: JobsClient;
  jobs: ScheduledJob[];
  /** Whether one job was named. */
  isOne: boolean;
  signal: AbortSignal;
}

/** A name that is no job's is an error before anything is changed. */
export async function chooseJobs(names: string[], options: ChoiceOptions): Promise<Choice> {
  const { selector, set, all } = options;
  if (selector?.trim() === "" || set === "") throw new Error("-l and --set cannot be empty. For every job, use --all.");
  const ways = [names.length > 0, (selector ?? set) !== undefined, all].filter(Boolean);
  if (ways.length !== 1) throw new Error("Either name the jobs, or choose them with -l or --set, or use --all.");

  const client = await openClient(options);
  const jobs =
    names.length > 0
      ? await Promise.all([...new Set(names)].map((name) => findJob(client.jobs, name)))
      : await client.jobs.list(set, selector);
  if (jobs.length === 0) {
    throw new Error(
      all
        ? `There is no ScheduledJob in the namespace ${client.jobs.namespace}.`
        : "No ScheduledJob has those labels, or is in that set.",
    );
  }
  return { client, jobs, isOne: names.length === 1, signal: interruption() };
}

/** The arguments by which another command would choose the same jobs, quoted for a shell. */
export function sameChoice({ client }: Choice, names: string[], options: ChoiceOptions): string {
  const { selector, set, all, context, kubeconfig } = options;
  const flags = {
    "-l": selector,
    "--set": set,
    "-n": client.jobs.namespace,
    "--context": context,
    "--kubeconfig": kubeconfig as string | undefined,
  };
  const words = [
    ...names,
    ...(all ? ["--all"] : []),
    ...Object.entries(flags).flatMap(([flag, value]) => (value ? [flag, value] : [])),
  ];
  return words.map((word) => (/^[\w.,/:=@-]+$/.test(word) ? word : `'${word.replaceAll("'", `'\\''`)}'`)).join(" ");
}

/** What a command has to say of one job. */
export interface Outcome {
  message: string;
  /** For `-o json`. */
  fields?: object;
  /** The rest of the work, for `--wait`. It gives the message that takes the place of this one. */
  finish?: () => Promise<string>;
}

interface EachJob {
  act: (job: ScheduledJob) => Promise<Outcome>;
  /** For `-o json`: what is known of a job even if `act` fails. */
  fieldsOf?: (job: ScheduledJob) => object;
  /** For a command that was given one name: let its error end the command, as the other commands do. */
  throwsForOne?: boolean;
}

type Result = { job: string; message: string; ok: boolean };

/** What goes wrong with one job becomes its line and the exit status 1, and stops no other. */
export async function forEachJob(choice: Choice, { output }: ChoiceOptions, work: EachJob): Promise<void> {
  const { client, jobs, isOne, signal } = choice;
  const results: Result[] = [];
  const report = (job: ScheduledJob, { message, fields }: Outcome, ok = true): void => {
    results.push({ job: job.metadata.name, ...work.fieldsOf?.(job), ...fields, message, ok });
    if (!output) console.log(printable(`scheduledjob/${job.metadata.name} ${message}`));
  };
  const reportError = (job: ScheduledJob, error: unknown, fields?: object): void =>
    report(job, { message: `error: ${messageOf(error)}`, fields }, false);

  // Every job is asked before any is waited for, so that a slow job holds up no other.
  const unfinished: (() => Promise<void>)[] = [];
  await inTurns(jobs, async (job) => {
    try {
      if (signal.aborted) throw new Error("Interrupted before this job's turn.");
      const outcome = await work.act(job);
      const { finish, fields } = outcome;
      if (!finish) return report(job, outcome);
      unfinished.push(() =>
        finish().then(
          (message) => report(job, { message, fields }),
          (error: unknown) => reportError(job, error, fields),
        ),
      );
    } catch (error) {
      if (isOne && work.throwsForOne) throw error;
      reportError(job, error);
    }
  });
  if (unfinished.length > 0) note(`Waiting for ${counted(unfinished.length, "job")}.`);
  await inTurns(unfinished, (finish) => finish());

  if (output) printJson({ ...clusterFields(client), ...(isOne && results[0]), jobs: results });
  if (results.some(({ ok }) => !ok)) process.exitCode = 1;
}
