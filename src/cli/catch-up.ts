// `catch-up`, and `replay --failed`, which is the same for failures alone. Each makes one request of each job, which leaves
// out what is done or being run. So any number of people can run them any number of times.
import { namesAbove, type Find } from "../api/chain.js";
import { JobsAbove } from "../api/jobs-above.js";
import { countOf, partsIn, periodOf, withoutParts, type OwedEntry } from "../api/owed-entry.js";
import { describeLack, lackOf } from "../api/owed-words.js";
import { failuresOf, owedBy } from "../api/owed.js";
import type { ScheduledJob, TakenRequest } from "../api/scheduled-job.js";
import { finderAbove, followerFinder } from "../client/chains.js";
import type { Period } from "../client/client.js";
import { toOwedWork } from "../client/job-state.js";
import { describeOwed, seeOwed } from "../client/owed-requests.js";
import { counted } from "../manifests/problem.js";
import { describeLeftOut, leftOutOfOwed, type LeftOut } from "../rules/chains/left-out.js";
import { chooseJobs, forEachJob, type Choice, type ChoiceOptions } from "./each-job.js";
import { withRemark, type ReplayOptions } from "./requests.js";

export type CatchUpOptions = ChoiceOptions & Period & { wait?: boolean; alone?: boolean; force?: boolean };

export async function catchUp(names: string[], options: CatchUpOptions): Promise<void> {
  const { dryRun, wait, alone, force } = options;
  const choice = await chooseJobs(names, options);
  const { client, signal } = choice;
  const findFollowers = followerFinder(client.jobs);
  const findLeftOut = leftOutFinder(choice, options);
  const now = Date.now();

  await forEachJob(choice, options, {
    async act(job) {
      const { entries, unlisted } = seeOwed(job, now, options);
      const fields = { owed: entries.map(toOwedWork) };
      const older = describeUnlisted(unlisted);
      const finish = async (): Promise<string> => {
        const chain = await client.awaitRepairs(job.metadata.name, { signal }, alone ? undefined : findFollowers);
        assertNoneLeft(chain, entries, "owed");
        if (unlisted > 0) throw new Error(`caught up on ${counted(countOf(entries), "run")}${older}`);
        return `caught up on ${describeOwed(job, entries)}`;
      };

      if (entries.length === 0 && unlisted > 0 && wait && !dryRun) throw new Error(`has nothing to run${older}`);
      if (entries.length === 0)
        return { message: unlisted > 0 ? `has nothing to run${older}` : "owes nothing", fields };
      if (dryRun) return { message: preview(job, "run", entries, await findLeftOut(job, entries)) + older, fields };
      const request = await client.catchUpOn(job.metadata.name, entries, { alone, force, signal });
      const asked = request?.total
        ? `catching up on ${describeOwed(job, entries)}${older}`
        : "is already catching up, or has just finished";
      const message = describePartly(request, "catching up on") ?? asked;
      return { message, fields, finish: wait ? finish : undefined };
    },
  });
}

export async function replayFailed(names: string[], options: ReplayOptions): Promise<void> {
  const { dryRun, wait, resume, alone, force } = options;
  const choice = await chooseJobs(names, options);
  const { client, signal } = choice;
  const findLeftOut = leftOutFinder(choice, options);

  await forEachJob(choice, options, {
    fieldsOf: (job) => ({ failures: countOf(failuresOf(job)) }),
    async act(job) {
      const failures = failuresOf(job);
      const older = describeUnlisted(job.status.olderUnrepaired ?? 0);
      const finish = async (): Promise<string> => {
        assertNoneLeft(await client.awaitRepairs(job.metadata.name, { signal }), failures, "unrepaired");
        const repaired = `repaired ${counted(countOf(failures), "failure")}`;
        if (older) throw new Error(`${repaired}${older}`);
        return repaired;
      };

      if (failures.length === 0 && older && wait && !dryRun) throw new Error(`has no failure to replay${older}`);
      if (failures.length === 0) return { message: `has no failure to replay${older}` };
      const which = `${describeOwed(job, failures, "failure")}${older}`;
      if (dryRun) return { message: preview(job, "failure", failures, await findLeftOut(job, failures)) + older };
      const request = await client.replayFailed(job.metadata.name, { resume, alone, force, signal });
      const asked = request?.total ? `replaying ${which}` : "is being replayed already, or has just been";
      const message = describePartly(request, "replaying") ?? asked;
      return { message, finish: wait ? finish : undefined };
    },
  });
}

/** For `--dry-run`. The namespace is listed at most once, and only for a job that has others above it. */
function leftOutFinder(
  { client }: Choice,
  { force }: { force?: boolean },
): (job: ScheduledJob, entries: OwedEntry[]) => Promise<LeftOut[]> {
  let finder: Promise<Find<ScheduledJob>> | undefined;
  return async (job, entries) => {
    if (force || namesAbove(job).length === 0) return [];
    finder ??= finderAbove(client.jobs, job);
    return leftOutOfOwed(job, JobsAbove.of(job, await finder, Date.now()), entries);
  };
}

function preview(job: ScheduledJob, noun: "run" | "failure", entries: OwedEntry[], leftOut: LeftOut[]): string {
  const lacking = leftOut.map(({ entry }) => entry);
  const runnable = withoutParts(job, entries, lacking);
  const what = runnable.length > 0 ? describeOwed(job, runnable, noun) : "nothing";
  return withRemark(`would ${noun === "run" ? "run" : "replay"} ${what}`, describeLeftOut(job, leftOut));
}

/** The line for a request that leaves days out. Undefined for any other. */
export function describePartly(request: TakenRequest | undefined, doing: string): string | undefined {
  if (!request?.leftOut) return undefined;
  return withRemark(
    request.total ? `${doing} ${counted(request.total, "run")}` : "has nothing to run yet",
    request.message,
  );
}

function describeUnlisted(count: number): string {
  return count > 0 ? `; ${counted(count, "older run")} no longer listed: use backfill, and then dismiss` : "";
}

/** Throws if a job still owes any of these occurrences. `chain` is the job that was asked, and then those below it. */
export function assertNoneLeft(chain: ScheduledJob[], asked: OwedEntry[], state: "owed" | "unrepaired"): void {
  for (const job of chain) {
    const owed = owedBy(job, Date.now());
    const left = asked.flatMap((entry) => partsIn(job, owed, periodOf(entry)));
    if (left.length === 0) continue;
    const where = job === chain[0] ? "" : ` by its follower ${job.metadata.name}`;
    const lacking = left.find(({ awaits }) => awaits);
    const why = lacking ? describeLack(job, lacking, lackOf(lacking)) : (left.at(-1)?.error ?? "see its history");
    throw new Error(`${countOf(left)} of ${countOf(asked)} are still ${state}${where}: ${why}`);
  }
}
