// What a job owes, as a line for `kubectl get`, `list` and the dashboard.
import type { Lack } from "./jobs-above.js";
import { countOf, lastDateOf, type OwedEntry } from "./owed-entry.js";
import { isBlocked, isFailure } from "./owed.js";
import type { OwedReason, ScheduledJob, ScheduledJobStatus } from "./scheduled-job.js";

export const WHAT_HAPPENED: Record<OwedReason, string> = {
  Failed: "failed",
  Cancelled: "was cancelled",
  Missed: "was missed",
  Suspended: "fell in a suspension",
  Blocked: "is blocked",
};

/** Describes the failures among `owed`. Undefined if there are none, or if the error of `lastRun` says enough. */
export function describeFailures(status: ScheduledJobStatus, owed: OwedEntry[]): string | undefined {
  const { olderUnrepaired = 0, lastRun } = status;
  const failures = owed.filter(isFailure);
  const latest = failures.at(-1);
  if (!latest)
    return olderUnrepaired
      ? `Older failures that are unrepaired: ${olderUnrepaired}. Only dismiss clears them.`
      : undefined;

  const count = countOf(failures) + olderUnrepaired;
  const time = latest.through ?? latest.scheduledAt;
  const isLastRun = lastRun?.status === "Failed" && lastRun.scheduledAt === time;
  const oneSuccessClearsAll = !olderUnrepaired && failures.every(({ untilNextSuccess }) => untilNextSuccess);
  if (isLastRun && (count === 1 || oneSuccessClearsAll)) return undefined;
  const which =
    count === 1 ? `The run for ${time} is unrepaired` : `${count} runs are unrepaired, the latest for ${time}`;
  return latest.error ? `${which}: ${latest.error}` : `${which}.`;
}

/** Describes what of `owed` is neither a failure nor blocked. Undefined if there is nothing of the kind. */
export function describeBehind(job: ScheduledJob, owed: OwedEntry[]): string | undefined {
  const { olderOwed = 0 } = job.status;
  const others = owed.filter((entry) => !isFailure(entry) && !isBlocked(entry));
  const latest = others.at(-1);
  if (!latest) return olderOwed ? `Older runs that are owed: ${olderOwed}. Only dismiss clears them.` : undefined;

  const count = countOf(others) + olderOwed;
  const which = `${latest.through ?? latest.scheduledAt}, which ${WHAT_HAPPENED[latest.reason]}`;
  const what = count === 1 ? `A run is owed for ${which}` : `${count} runs are owed, the latest for ${which}`;
  const lacking = others.find(({ awaits }) => awaits);
  if (!lacking) return `${what}. Use catch-up, or dismiss.`;
  return `${what}. ${describeLack(job, lacking, lackOf(lacking))} Or dismiss.`;
}

/** Describes what of `owed` is blocked. Undefined if nothing is. */
export function describeBlocked(job: ScheduledJob, owed: OwedEntry[]): string | undefined {
  const blocked = owed.filter(isBlocked);
  const waiting = blocked.filter(({ awaits }) => awaits);
  const shown = waiting.length > 0 ? waiting : blocked;
  const latest = shown.at(-1);
  if (!latest) return undefined;
  const [count, date] = [countOf(shown), lastDateOf(job, latest)];
  const what = count === 1 ? `The run for ${date} is` : `${count} runs, the latest for ${date}, are`;
  return latest.awaits
    ? `${what} blocked until ${latest.atFault} has done that day.`
    : `${what} no longer blocked by ${latest.atFault}, and will be made up for by ${count === 1 ? "itself" : "themselves"}.`;
}

type Shortfall = Pick<Lack, "atFault" | "state">;

/** What an entry with `awaits` has stored of its lack. */
export function lackOf(entry: OwedEntry): Shortfall {
  return { atFault: entry.atFault!, state: isBlocked(entry) ? "owed" : "lost" };
}

/** Says which job lacks the days of an entry of `job`, with the command that does them. */
export function describeLack(job: ScheduledJob, entry: OwedEntry, { atFault, state }: Shortfall): string {
  const [from, to] = [entry.date, lastDateOf(job, entry)];
  const days = from === to ? from : `${from} to ${to}`;
  if (state === "coming") return `${atFault} has yet to do ${days}.`;
  const [verb, command] = state === "owed" ? ["owes", "catch-up"] : ["has not done", "backfill"];
  const where = `--from ${from} --to ${to} -n ${job.metadata.namespace}`;
  return `${atFault} ${verb} ${days}: run \`scheduledjobs ${command} ${atFault} ${where}\`.`;
}
