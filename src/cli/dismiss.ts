import { countOf } from "../api/owed-entry.js";
import { owedForRun } from "../api/owed.js";
import type { ScheduledJob } from "../api/scheduled-job.js";
import type { Period } from "../client/client.js";
import { toOwedWork } from "../client/job-state.js";
import { describeOwed, seeOwed, type SeenAsOwed } from "../client/owed-requests.js";
import { counted } from "../manifests/problem.js";
import { chooseJobs, forEachJob, type ChoiceOptions } from "./each-job.js";

export type DismissOptions = ChoiceOptions & Period;

export async function dismiss(words: string[], options: DismissOptions): Promise<void> {
  const runId = runIdAmong(words);
  if (runId && (options.from ?? options.to)) throw new Error("Give either a run, or --from and --to.");
  const choice = await chooseJobs(runId ? words.slice(0, 1) : words, options);
  const { client, isOne, signal } = choice;
  const now = Date.now();

  await forEachJob(choice, options, {
    throwsForOne: true,
    async act(job) {
      const { name } = job.metadata;
      const seen = runId ? { entries: owedForRun(job, runId), unlisted: 0 } : seeOwed(job, now, options);
      const owed = seen.entries.map(toOwedWork);
      const isEmpty = countOf(seen.entries) + seen.unlisted === 0;
      if (options.dryRun)
        return {
          message: isEmpty ? "has nothing to dismiss" : `would dismiss ${describeSeen(job, seen)}`,
          fields: { owed },
        };
      // With one name, `-o json` always has the scheduler's answer.
      if (isEmpty && !isOne) return { message: "has nothing to dismiss", fields: { owed } };
      const request = await (runId
        ? client.dismiss(name, runId, { signal })
        : client.dismissSeen(name, seen, { signal }));
      return { message: request.message ?? "", fields: { owed, request } };
    },
  });
}

/** Two words are a job and its run if the second has the form of that job's run ids. Otherwise all are jobs. */
function runIdAmong([name, second, ...more]: string[]): string | undefined {
  const isRunId = second?.startsWith(`${name}-`) && /-\d{8}t\d{6}/.test(second.slice(name?.length));
  return isRunId && more.length === 0 ? second : undefined;
}

function describeSeen(job: ScheduledJob, { entries, unlisted }: SeenAsOwed): string {
  const listed = entries.length > 0 && describeOwed(job, entries);
  return [listed, unlisted > 0 && `${counted(unlisted, "older run")} no longer listed`].filter(Boolean).join(", and ");
}
