// A replay, a backfill or a catch-up does not run a day that a job above lacks, unless it is forced. These rules find
// such days, and say which job lacks them.
import type { JobsAbove, Part, ProofFor } from "../../api/jobs-above.js";
import { dayOf, isManualTime, occurrenceId } from "../../api/occurrence.js";
import {
  countOf,
  dayIn,
  entryOfSpan,
  firstOf,
  oldestFirst,
  lastDateOf,
  partsIn,
  partsOutside,
  periodOf,
  type OwedEntry,
} from "../../api/owed-entry.js";
import { describeLack, lackOf } from "../../api/owed-words.js";
import { entryAt, isFailure, listedAsOwed } from "../../api/owed.js";
import { runsOf, type ScheduledJob, type TakenRequest } from "../../api/scheduled-job.js";
import { exclusionsOf } from "../../api/timetable.js";
import { storedCadence, type StoredTiming } from "../../api/timing.js";
import type { Cadence, TimeRange } from "../../schedule/cadence.js";
import { nextIncluded, periodOfDate, splitSpan } from "../../schedule/exclusions.js";

/** Consecutive occurrences that are left out, and why. */
export type LeftOut = Part & { lack: NonNullable<Part["lack"]> };

/** What a request would run if no job above lacked anything. A backfill has a timing, and a single replay has none. */
export type Plan = Pick<TakenRequest, "next" | "except"> & StoredTiming;

/** The parts of these owed entries that may not run now. */
export function leftOutOfOwed(job: ScheduledJob, above: JobsAbove | undefined, entries: OwedEntry[]): LeftOut[] {
  if (!above?.links.length) return [];
  return entries.flatMap((entry) => {
    if (isManualTime(entry.scheduledAt)) return [];
    if (entry.awaits) return awaited(entry);
    // A day that has never got as far as a run has not passed the gate of `needs` either.
    const proofFor: ProofFor = ({ field }) => (field === "needs" && !isFailure(entry) ? "cursor" : "noObjection");
    return above.split(job, entry, proofFor).filter(isLeftOut);
  });
}

/** Those of the next `count` occurrences of a backfill or a single replay that may not run now, oldest first. */
export function leftOutOfPlan(job: ScheduledJob, above: JobsAbove | undefined, plan: Plan, count: number): LeftOut[] {
  if (!above?.links.length || !plan.next || isManualTime(plan.next)) return [];
  const awaiting = listedAsOwed(job).filter(({ awaits }) => awaits);
  const cadence = storedCadence(job, plan, plan.next);
  return entriesOfPlan(job, plan, count)
    .flatMap((entry) => {
      const known: OwedEntry[] = [];
      let rest = [entry];
      for (const owed of awaiting) {
        const { reason, awaits, atFault } = owed;
        const period = periodInPlan(job, owed, entry, cadence);
        known.push(...partsIn(job, rest, period).map((part) => ({ ...part, reason, awaits, atFault })));
        rest = partsOutside(job, rest, period);
      }
      const others = rest.flatMap((part) => above.split(job, part, () => "noObjection"));
      return [...known.map(awaited), ...others.filter(isLeftOut)];
    })
    .sort((a, b) => oldestFirst(a.entry, b.entry));
}

/** The period of a plan that an owed entry stands for. If the entry is of an earlier schedule, that is its whole days. */
function periodInPlan(
  job: ScheduledJob,
  owed: OwedEntry,
  { timezone }: OwedEntry,
  cadence: Cadence | undefined,
): TimeRange {
  if (!cadence || cadence.next(firstOf(owed) - 1) === firstOf(owed)) return periodOf(owed);
  return {
    from: periodOfDate(owed.date, timezone, cadence).from,
    to: periodOfDate(lastDateOf(job, owed), timezone, cadence).to,
  };
}

/** The plan's next occurrences. An entry serves as a range of them here, and is never listed. */
function entriesOfPlan(job: ScheduledJob, plan: Plan, count: number): OwedEntry[] {
  const first = Date.parse(plan.next!);
  const cadence = storedCadence(job, plan, plan.next!);
  if (!cadence) {
    const earlier = entryAt(job, listedAsOwed(job), first);
    const run = runsOf(job.status).find(({ scheduledAt }) => scheduledAt === plan.next);
    const day = earlier ? dayIn(job, earlier, first) : dayOf(job, run ?? { scheduledAt: plan.next! });
    return [{ runId: occurrenceId(job, first), scheduledAt: plan.next!, reason: "Missed", ...day }];
  }
  const exclusions = exclusionsOf(plan, cadence);
  let last = first;
  for (let counted = 1; counted < count; counted++) last = nextIncluded(cadence, exclusions, last);
  return splitSpan(cadence, exclusions, cadence.span(first - 1, last))
    .filter(({ isExcluded }) => !isExcluded)
    .map((span) => entryOfSpan(job, span, plan, "Missed"));
}

function awaited(entry: OwedEntry): LeftOut {
  return { entry, lack: { awaits: entry.awaits!, isStalled: false, ...lackOf(entry) } };
}

function isLeftOut(part: Part): part is LeftOut {
  return part.lack !== undefined;
}

export function countLeftOut(parts: LeftOut[]): number {
  return countOf(parts.map(({ entry }) => entry));
}

/** For the answer to a request. Undefined if nothing is left out. */
export function describeLeftOut(job: ScheduledJob, parts: LeftOut[]): string | undefined {
  const [first] = parts;
  if (!first) return undefined;
  const count = countLeftOut(parts);
  const [what, them] = count === 1 ? ["1 run is", "it"] : [`${count} runs are`, "them"];
  return `${what} left out. ${describeLack(job, first.entry, first.lack)} --force runs ${them} anyway.`;
}
