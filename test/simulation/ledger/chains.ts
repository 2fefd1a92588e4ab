// The checks of `after`. They go by the runs that status showed, and take no account from the feed or the inbox's rules.
import type { Run } from "../../../src/api/scheduled-job.js";
import type { JobLedger, Ledger } from "./ledger.js";

const countOf = (runs: Run[]): number => runs.reduce((sum, { count = 1 }) => sum + count, 0);

function upstreamsOf({ specs }: JobLedger, { jobs }: Ledger): JobLedger[] {
  return jobs.filter(({ name }) => specs.some(({ after }) => after === name));
}

function hasPassedOver({ records }: JobLedger, time: number): boolean {
  return [...records.values()].some(
    ({ scheduledAt, through }) => through && Date.parse(scheduledAt) <= time && time <= Date.parse(through),
  );
}

export function* checkUpstreamSuccess(job: JobLedger, ledger: Ledger): Generator<string> {
  for (const { runId, trigger, scheduledAt, startedAt } of job.isFollower ? job.deliveries : []) {
    const follows = job.records.get(runId)?.follows;
    if (!follows && trigger !== "Schedule") continue;
    const hasSucceeded = upstreamsOf(job, ledger).some(({ records, deliveries }) => {
      const run = records.get(follows!);
      // An occurrence that a new upstream job brings after the follower has recorded its miss is run as a replay.
      const isMadeUp = trigger === "Replay" && run?.trigger === "Schedule" && hasPassedOver(job, scheduledAt);
      const isSame =
        run && (run.trigger === trigger || isMadeUp) && Date.parse(run.scheduledAt) === scheduledAt && !run.alone;
      const hasReturned = deliveries.some(
        (each) => each.runId === follows && each.outcome === "succeeded" && each.endedAt! <= startedAt,
      );
      return isSame && run.status === "Succeeded" && hasReturned;
    });
    if (!hasSucceeded) yield `${runId} began with no success of ${follows} before it`;
  }
}

export function* checkHandovers(job: JobLedger, ledger: Ledger): Generator<string> {
  if (!job.isFollower) return;
  const upstreams = upstreamsOf(job, ledger);
  const taken = [...job.records.values()].filter(({ follows }) => follows);
  const offered = upstreams.flatMap(({ records }) => [...records.values()].filter(({ alone }) => !alone));
  if (countOf(taken) > countOf(offered)) yield `${job.name} took ${countOf(taken)} of ${countOf(offered)} outcomes`;
  for (const { id, follows, through, reason } of taken) {
    const isOfRun = (run: Run): boolean => !run.through && run.follows === follows;
    if (!through && taken.filter(isOfRun).length > offered.filter((run) => run.id === follows).length)
      yield `${follows} was followed more than once, by ${id}`;
    const isRepeatAbove = offered.some((run) => run.id === follows && run.reason === "AlreadyRan");
    if (reason === "AlreadyRan" && upstreams.length === 1 && !isRepeatAbove)
      yield `${follows} came twice to ${job.name}`;
  }

  const hasReached = ({ id, trigger, scheduledAt, through = scheduledAt }: Run): boolean =>
    [...taken, ...(job.latest?.status.inbox ?? []).map((each) => ({ ...each, follows: each.runId }))].some((each) =>
      trigger === "Schedule"
        ? each.trigger === trigger && each.scheduledAt <= through && through <= (each.through ?? each.scheduledAt)
        : each.follows === id,
    );
  const mayBeOutOfBounds = ({ scheduledAt, through = scheduledAt }: Run): boolean =>
    job.specs.some(({ endAt }) => Date.parse(through) > Date.parse(endAt ?? ""));
  for (const { after, seenAt = Infinity, until = Infinity } of job.follows) {
    for (const { outcomes } of upstreams.filter(({ name }) => name === after)) {
      const owed = outcomes.filter(({ run, at }) => seenAt < at && at < until && !run.alone);
      // They are taken in order. The last few may go with a deletion or an edit, and recovery shows that the rest came.
      const last = owed.findLast(({ run }) => taken.some((each) => !each.through && each.follows === run.id));
      for (const { run, at } of owed)
        if (at < (last?.at ?? 0) && !hasReached(run) && !mayBeOutOfBounds(run))
          yield `${run.id} ${run.status} never reached ${job.name}`;
    }
  }
}
