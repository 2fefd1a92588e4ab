// `suspend` and `resume`. They only set `spec.suspend`, so without `--catch-up` they need no running scheduler.
import { countOf, withoutParts, type OwedEntry } from "../api/owed-entry.js";
import { isBlocked, owedBy } from "../api/owed.js";
import { cronJobNameOf, openRun, type ScheduledJob } from "../api/scheduled-job.js";
import { describeCronJobSuspension } from "../api/suspension.js";
import { followerFinder, type FindFollowers } from "../client/chains.js";
import { toOwedWork } from "../client/job-state.js";
import { describeOwed, fellInSuspension } from "../client/owed-requests.js";
import { counted } from "../manifests/problem.js";
import { assertNoneLeft, describePartly } from "./catch-up.js";
import { chooseJobs, forEachJob, sameChoice, type Choice, type ChoiceOptions, type Outcome } from "./each-job.js";
import { note } from "./terminal.js";

export type SuspendOptions = ChoiceOptions & { reason?: string };

export async function suspend(names: string[], options: SuspendOptions): Promise<void> {
  const { reason, dryRun } = options;
  const choice = await chooseJobs(names, options);
  await forEachJob(choice, options, {
    throwsForOne: true,
    async act(job) {
      const changed = dryRun ? !job.spec.suspend : await choice.client.suspend(job.metadata.name, { reason });
      const done = dryRun ? "would be suspended" : "suspended";
      const run = openRun(job.status);
      const running = run ? `; run ${run.id} goes on unless you cancel it` : "";
      const unstopped = job.status.cronJob?.runsItself
        ? `; but its CronJob ${cronJobNameOf(job)} runs this work itself, and goes on unless you suspend that`
        : "";
      return {
        message: `${changed ? done : "is already suspended"}${running}${unstopped}`,
        fields: { suspended: true, changed },
      };
    },
  });
}

export type ResumeOptions = ChoiceOptions & { catchUp?: boolean; wait?: boolean };

export async function resume(names: string[], options: ResumeOptions): Promise<void> {
  const { catchUp, wait, dryRun } = options;
  if (wait && !catchUp) throw new Error("--wait goes with --catch-up. Without that, resume starts nothing.");
  const choice = await chooseJobs(names, options);
  const findFollowers = followerFinder(choice.client.jobs);
  let isAnythingLeft = false;

  await forEachJob(choice, options, {
    throwsForOne: true,
    async act(job) {
      const changed = dryRun ? job.spec.suspend === true : await choice.client.resume(job.metadata.name);
      const now = Date.now();
      const toRun = catchUp ? fellInSuspension(job, now) : [];
      const others = withoutParts(job, owedBy(job, now), toRun);
      // Blocked days run when the job above has done them, so no command is given for those.
      const [blocked, left] = [others.filter(isBlocked), others.filter((entry) => !isBlocked(entry))];
      isAnythingLeft ||= left.length > 0;

      const done = dryRun ? "would be resumed" : "resumed";
      const owes = left.length > 0 && `it ${catchUp ? "also " : ""}owes ${describeOwed(job, left)}`;
      const waits = blocked[0] && `it waits for ${blocked[0].atFault} with ${describeOwed(job, blocked)}`;
      const still = describeCronJobSuspension(job);
      const notSuspended = still ? "is not suspended itself" : "is not suspended";
      const line = (catchingUp?: string): string =>
        [changed ? done : notSuspended, still, catchingUp, owes, waits].filter(Boolean).join("; ");
      const fields = { suspended: still !== undefined, changed, owed: owedBy(job, now).map(toOwedWork) };
      if (!catchUp) return { message: line(), fields };

      const { message, finish } = await catchUpSuspension(choice, { job, toRun, findFollowers }, options);
      return { message: line(message), fields, finish: finish && (async () => line(await finish())) };
    },
  });

  if (!isAnythingLeft || options.output) return;
  const same = sameChoice(choice, names, options);
  note(`To run what is owed: scheduledjobs catch-up ${same}`);
  note(`To let it go:        scheduledjobs dismiss ${same}`);
}

interface Suspension {
  job: ScheduledJob;
  /** What had fallen in the suspension when the command read the job. */
  toRun: OwedEntry[];
  findFollowers: FindFollowers;
}

async function catchUpSuspension(
  { client, signal }: Choice,
  { job, toRun, findFollowers }: Suspension,
  { dryRun, wait }: ResumeOptions,
): Promise<Outcome> {
  const { name } = job.metadata;
  const NOTHING = "nothing to catch up on";
  if (dryRun) return { message: toRun.length > 0 ? `would run ${describeOwed(job, toRun)}` : NOTHING };

  const request = await client.catchUpSuspension(job, { signal });
  const total = request?.total ?? 0;
  if (total === 0 && toRun.length === 0) return { message: NOTHING };
  // An occurrence may have fallen due between the read and the resume, so the scheduler's count is the one to show.
  const asked = total > 0 ? `catching up on ${counted(total, "run")}` : "is already catching up, or has just finished";
  const message = describePartly(request, "catching up on") ?? asked;
  const finish = async (): Promise<string> => {
    assertNoneLeft(await client.awaitRepairs(name, { signal }, findFollowers), toRun, "owed");
    return `caught up on ${counted(Math.max(total, countOf(toRun)), "run")}`;
  };
  return { message, finish: wait ? finish : undefined };
}
