// Makes the requests that deal with what a job owes. Each names the times that its sender saw, so that it leaves later
// occurrences alone. The client, the commands and the testing kit all make them here.
import { latestSuspendedOccurrence } from "../api/latest-suspension.js";
import { countOf, entryOfSpan, firstOf, lastDateOf, lastOf, periodOf, type OwedEntry } from "../api/owed-entry.js";
import { countUnlisted, owedBy } from "../api/owed.js";
import { isInScope } from "../api/replays.js";
import { encodePeriods, type RequestOf } from "../api/request.js";
import type { ScheduledJob } from "../api/scheduled-job.js";
import { readSettings } from "../api/settings.js";
import { counted } from "../manifests/problem.js";
import { formatInstant } from "../schedule/instant.js";
import type { Period } from "./client.js";
import { owedInPeriod } from "./periods.js";

/** Some of what a job owes, as somebody saw it. */
export interface SeenAsOwed {
  entries: OwedEntry[];
  /** How many occurrences were only counted. */
  unlisted: number;
}

/** Those that are only counted have no known time, so they are in no period. */
export function seeOwed(job: ScheduledJob, now: number, period: Period = {}): SeenAsOwed {
  const isAll = period.from === undefined && period.to === undefined;
  return { entries: owedInPeriod(job, now, period), unlisted: isAll ? countUnlisted(job) : 0 };
}

/** Undefined if there is nothing to run. */
export function catchUpRequest(entries: OwedEntry[]): RequestOf<"CatchUp"> | undefined {
  if (!entries[0]) return undefined;
  const [from, to] = [firstOf(entries[0]), Math.max(...entries.map(lastOf))];
  return { action: "CatchUp", from: formatInstant(from), to: formatInstant(to) };
}

export function dismissRequest({ entries, unlisted }: SeenAsOwed): RequestOf<"Dismiss"> {
  return { action: "Dismiss", periods: encodePeriods(entries.map(periodOf)), unlisted: unlisted || undefined };
}

/** What `resume --catch-up` would run now. */
export function fellInSuspension(job: ScheduledJob, now: number): OwedEntry[] {
  const owed = owedBy(job, now).filter((entry) => isInScope(entry, "Suspension"));
  if (owed.length > 0 || readSettings(job).catchUp !== "Latest") return owed;
  const time = latestSuspendedOccurrence(job, now);
  if (time === undefined) return [];
  return [entryOfSpan(job, { first: time, last: time, count: 1 }, job.status.cursor ?? {}, "Suspended")];
}

/** Such as "3 runs, from 2027-01-05 to 2027-01-07". There must be at least one entry. */
export function describeOwed(job: ScheduledJob, entries: OwedEntry[], noun = "run"): string {
  const [first, last] = [entries[0]!.date, lastDateOf(job, entries.at(-1)!)];
  return `${counted(countOf(entries), noun)}, ${first === last ? `for ${first}` : `from ${first} to ${last}`}`;
}
