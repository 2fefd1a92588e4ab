// A run is for one day, which neither a retry, a replay nor an edit of the schedule may change. To keep status small, a
// run stores its day only where the job's present timing would give another.
import { dayOf, type Day } from "../api/occurrence.js";
import { dayIn, firstOf } from "../api/owed-entry.js";
import { entryAt, listedAsOwed } from "../api/owed.js";
import { hasEnded, runsOf, type Run, type ScheduledJob } from "../api/scheduled-job.js";
import { draftedJob, type Draft, type Situation } from "./draft.js";

type NewRun = Omit<Run, "status">;

/** Gives a new run its day. The run may bring one, from the timing or the upstream run that it comes from. */
export function withDay(situation: Situation, run: NewRun): NewRun {
  const { status, facts } = situation;
  const job = draftedJob(situation);
  const known = run.trigger === "Schedule" || run.follows ? undefined : earlierDay(job, run);
  const isInChain = status.feed !== undefined || facts.upstream !== undefined;
  if (!known && !run.date && !isInChain) return run;

  // The first job's schedule says which day an occurrence is for, where daylight saving has moved it past midnight.
  const day = known ?? dayOf(facts.upstream?.first ?? job, run);
  const isImplied = !isInChain && !run.follows && isSameDay(day, dayOf(job, { scheduledAt: run.scheduledAt }));
  return isImplied ? { ...run, date: undefined, timezone: undefined } : { ...run, ...day };
}

/** The day that a requested run's occurrence had, if the job owes it, or the run replays one that history has. */
function earlierDay(job: ScheduledJob, run: NewRun): Day | undefined {
  const entry = entryAt(job, listedAsOwed(job), firstOf(run));
  if (entry) return dayIn(job, entry, firstOf(run));
  const replayed = runsOf(job.status).find(({ id, date }) => id === run.retryOf && date);
  return replayed && dayOf(job, replayed);
}

/** After an edit of the timing, stores the day of each run that the edit would move. `before` has the old timing. */
export function keepDays(draft: Draft, before: ScheduledJob): void {
  const { status } = draft;
  const after = draftedJob(draft);
  const keep = (run: Run): Run => {
    const [was, is] = [dayOf(before, run), dayOf(after, run)];
    // The zone alone matters only to a run that may go again.
    const isMoved = hasEnded(run) ? was.date !== is.date : !isSameDay(was, is);
    return isMoved ? { ...run, ...was } : run;
  };
  status.lastRun = status.lastRun && keep(status.lastRun);
  status.history = status.history?.map(keep);
}

function isSameDay(a: Day, b: Day): boolean {
  return a.date === b.date && a.timezone === b.timezone;
}
