// Adds to a list of entries, such as what a job owes, so that consecutive occurrences share one.
import { firstOf, joined, oldestFirst, only, partsOutside, type OwedEntry } from "../api/owed-entry.js";
import { entryAt } from "../api/owed.js";
import { timingOfChain, type StoredTiming } from "../api/timing.js";
import { draftedJob, type Situation } from "./draft.js";

/** The list with this entry in place of whatever it had for that first occurrence, joined to its neighbours. */
export function withEntry(situation: Situation, list: OwedEntry[], added: OwedEntry): OwedEntry[] {
  const job = draftedJob(situation);
  const entries = [...partsOutside(job, list, only(firstOf(added))), added].sort(oldestFirst);
  const timings = [entryAt(job, list, firstOf(added)) ?? [], ...timingsOfOccurrences(situation)].flat();
  const index = entries.indexOf(added);
  for (const later of [index + 1, index].filter((each) => each > 0 && each < entries.length)) {
    const range = joined(job, [entries[later - 1]!, entries[later]!], timings);
    if (range) entries.splice(later - 1, 2, range);
  }
  return entries;
}

/** A follower's occurrences are those of the first job of its chain. */
function timingsOfOccurrences({ status, facts }: Situation): StoredTiming[] {
  const first = facts.upstream?.first;
  return [...(status.backlog ?? []), first ? timingOfChain(first) : (status.cursor ?? {})];
}
