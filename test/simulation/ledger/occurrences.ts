import { hasEnded } from "../../../src/api/scheduled-job.js";
import { formatInstant } from "../../../src/schedule/instant.js";
import type { JobLedger, Ledger } from "./ledger.js";

/** Occurrences that ran, or that status owns up to. */
interface Account {
  first: number;
  last: number;
  count: number;
  what: string;
}

/**
 * Works out from the spec alone which occurrences there were, and holds the accounts against them. Between an edit
 * and a scheduler's seeing it either schedule may count, so there it checks only that nothing is counted twice.
 */
export function* checkOccurrences(job: JobLedger, { clockErrorMs }: Ledger): Generator<string> {
  if (job.isFollower) return;
  const accounts = accountsOf(job);
  for (const [index, account] of accounts.entries()) {
    const next = accounts[index + 1];
    // A one-off that was set in downtime may lie among what the schedule before it still owed.
    const isOneOff = job.schedules.some(
      ({ kind, first }) => kind === "at" && [account.first, next?.first].includes(first),
    );
    if (next && next.first <= account.last && !isOneOff) yield `${next.what} is also counted in ${account.what}`;
  }
  const latest = accounts.at(-1)?.last ?? 0;
  for (const { kind, everyMs, seenAt, until = Infinity, ...bounds } of job.schedules) {
    if (seenAt === undefined) continue;
    const from = seenAt === job.createdAt ? seenAt : seenAt + clockErrorMs;
    const to = Math.min(until - clockErrorMs - 1, latest);
    const within = accounts.filter(({ first }) => from < first && first <= to);
    // While a cron is invalid, what the schedule before it would have run is recorded.
    const isInvalid = kind === "cron" && !everyMs;
    for (const { what, first } of within) {
      if (!isInvalid && (first < bounds.first || first > bounds.last)) yield `${what} lies outside the schedule`;
      else if (!everyMs && kind !== "at" && what.startsWith("run")) yield `${what} has no valid schedule`;
    }
    const isOwed = kind === "at" && from < bounds.first && bounds.first <= to;
    if (isOwed && !accounts.some(({ first, last }) => first <= bounds.first && bounds.first <= last))
      yield `${job.name} lost ${formatInstant(bounds.first)}`;
    if (everyMs === undefined) continue;
    const previous = Math.max(job.createdAt, ...accounts.filter(({ first }) => first <= from).map(({ last }) => last));
    const anchor = kind === "cron" ? 0 : bounds.first > -Infinity ? bounds.first : previous;
    let expected = anchor + (Math.floor((Math.max(from, previous, bounds.first - 1) - anchor) / everyMs) + 1) * everyMs;
    for (const { first, last, count, what } of within) {
      if (first > expected) yield `${job.name} lost ${formatInstant(expected)}, before ${what}`;
      if (first < expected) yield `${what} is not on the schedule`;
      if (last <= to && last !== first + (count - 1) * everyMs) yield `${what} counts ${count} wrongly`;
      expected = last + everyMs;
    }
    if (expected <= Math.min(to, bounds.last)) yield `${job.name} lost ${formatInstant(expected)}`;
  }
}

function accountsOf({ deliveries, records, backlog, deletedAt }: JobLedger): Account[] {
  const started = new Set(deliveries.filter(({ trigger }) => trigger === "Schedule").map((each) => each.scheduledAt));
  const stretches: Account[] = [];
  for (const run of records.values()) {
    const first = Date.parse(run.scheduledAt);
    if (run.through) {
      stretches.push({ first, last: Date.parse(run.through), count: run.count ?? 0, what: `${run.reason} ${run.id}` });
    } else if (run.trigger === "Schedule" && ((run.reason && run.reason !== "Declined") || !hasEnded(run))) {
      // Its claim died, or was cancelled, before the handler could begin.
      started.add(first);
    }
  }
  for (const { next, last, cron, intervalSeconds } of deletedAt ? backlog : []) {
    const everyMs = cron ? Number(/\/(\d+)/.exec(cron)?.[1] ?? 1) * 60_000 : intervalSeconds! * 1000;
    const span = { first: Date.parse(next), last: Date.parse(last) };
    stretches.push({ ...span, count: (span.last - span.first) / everyMs + 1, what: `the backlog from ${next}` });
  }
  const runs = [...started].map((time) => ({ first: time, last: time, count: 1, what: `run ${formatInstant(time)}` }));
  return [...runs, ...stretches].sort((a, b) => a.first - b.first);
}
