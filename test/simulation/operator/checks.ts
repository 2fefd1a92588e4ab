// The checks that hold at every moment of an operator's world.
import { healthOf, NEEDS_ATTENTION } from "../../../src/api/health.js";
import { dayIn, lastOf, timesOf } from "../../../src/api/owed-entry.js";
import { owedBy } from "../../../src/api/owed.js";
import { runsOf, type ScheduledJob } from "../../../src/api/scheduled-job.js";
import { collectRuns } from "../../../src/client/history.js";
import { isWell } from "../../../src/rules/notices/problems.js";
import { formatInstant } from "../../../src/schedule/instant.js";
import { FOLLOWER, HEAD, MANUAL } from "./book.js";
import type { Shop } from "./shop.js";

export const OPERATOR_CHECKS = {
  healthy: "a job is healthy only if every date is done, declined, excluded or dismissed",
  settled: "nothing is owed that is done, excluded or dismissed",
  date: "a run has the date of its occurrence",
  args: "a triggered run's failure stands until its arguments succeed",
  ranges: "consecutive occurrences share an entry",
  errors: "an entry shows no other run's error",
  retrying: "a job is retrying just while a failed run goes again",
  replays: "a replay of all failures runs each",
  cancel: "cancel --requests leaves a scheduled run alone",
  backfill: "a backfill takes in whole days",
  history: "history shows each namespace's ranges",
  catchUp: "catch-up does each owed date once",
  answer: "each request is answered",
};

/** Each occurrence that the job lists, with its date. */
export function listedBy(job: ScheduledJob, now: number): Map<number, string> {
  return new Map(
    owedBy(job, now).flatMap((entry) =>
      timesOf(job, entry).map((time) => [time, dayIn(job, entry, time).date] as const),
    ),
  );
}

export function checkAll(site: Shop): void {
  site.book.advanceTo(site.now);
  for (const name of [HEAD, FOLLOWER]) {
    checkOwed(site, site.job(name));
    checkErrors(site, site.job(name));
    if (site.hasOneSchedule) checkRanges(site, site.job(name));
  }
  checkCustomers(site, site.job(MANUAL));
}

function checkOwed(site: Shop, job: ScheduledJob): void {
  const { name } = job.metadata;
  const listed = listedBy(job, site.now);
  const { state } = healthOf(job, site.now);
  const looksWell = !NEEDS_ATTENTION.some((each) => each === state) || isWell(job, site.now);
  for (const { time, date, standing } of site.book.occurrences[name].values()) {
    const which = `${name} for ${formatInstant(time)}`;
    if (standing === "owed") {
      site.note("occurrence owed");
      if (!listed.has(time)) site.violate(OPERATOR_CHECKS.healthy, `${which} is not listed, and the job is ${state}`);
      else if (looksWell && !job.spec.suspend)
        site.violate(OPERATOR_CHECKS.healthy, `${which} is owed, and it looks well`);
      else if (listed.get(time) !== date)
        site.violate(OPERATOR_CHECKS.date, `${which} is listed for ${listed.get(time)}, not ${date}`);
    }
    // A follower that is suspended owes a day again if the job above it runs that day again.
    if (standing === "settled" && name === HEAD && listed.has(time))
      site.violate(OPERATOR_CHECKS.settled, `${which} is listed`);
  }
}

function checkCustomers(site: Shop, job: ScheduledJob): void {
  const listed = owedBy(job, site.now).map(({ args }) => args?.customer);
  const failedCustomers = [...site.book.failedCustomers.values()];
  if (failedCustomers.some((customer) => !listed.includes(customer)))
    site.violate(OPERATOR_CHECKS.args, `${failedCustomers} have failed, and [${listed}] are listed`);
}

/** The handlers' errors name their occurrence. */
function checkErrors(site: Shop, job: ScheduledJob): void {
  for (const entry of owedBy(job, site.now)) {
    const named = entry.error?.match(/failed for (\S+Z)/)?.[1];
    if (named && Date.parse(named) !== lastOf(entry))
      site.violate(OPERATOR_CHECKS.errors, `the entry up to ${formatInstant(lastOf(entry))} says: ${entry.error}`);
  }
}

export function checkCancelled(site: Shop, job: ScheduledJob): void {
  if (job.status.attempt?.stopping !== "Cancelled") return;
  site.note("cancelled handler went on");
  if (healthOf(job, site.now).state === "retrying")
    site.violate(OPERATOR_CHECKS.retrying, `${job.status.lastRun!.id} is cancelled, and shows as retrying`);
}

function checkRanges(site: Shop, job: ScheduledJob): void {
  const times = [...site.book.occurrences[HEAD].keys()].sort((a, b) => a - b);
  const failures = (job.status.unrepaired ?? []).filter(({ untilNextSuccess }) => !untilNextSuccess);
  for (const [index, later] of failures.slice(1).entries()) {
    const position = times.indexOf(lastOf(failures[index]!));
    // Backfills may have left gaps in the book before the job's creation.
    const isKnown = position >= 0 && times[position]! > Date.parse(job.metadata.creationTimestamp);
    if (isKnown && times[position + 1] === Date.parse(later.scheduledAt))
      site.violate(OPERATOR_CHECKS.ranges, `${job.metadata.name} has another entry from ${later.scheduledAt}`);
  }
}

/** Reads history as `history -A` would, where only another namespace's job of this name has had its runs archived. */
export async function checkHistory(site: Shop): Promise<void> {
  const job = site.job(HEAD);
  const runs = runsOf(job.status);
  const archive = { runs: async () => runs.map((run) => ({ namespace: "staging", job: HEAD, run })) };
  const found = await collectRuns({ namespace: "", jobs: [job] }, archive as never, { limit: 1000 });
  if (found.length !== 2 * runs.length)
    site.violate(OPERATOR_CHECKS.history, `${found.length} are shown of ${2 * runs.length}`);
}
