// Works out the occurrences of a backfill. The scheduler answers the request with this, and `--dry-run` shows it.
import type { Cursor, ScheduledJob, TakenRequest } from "../../api/scheduled-job.js";
import { MAX_BACKFILL_RUNS } from "../../api/request.js";
import type { Settings } from "../../api/settings.js";
import { exclusionsOf, timetableOf } from "../../api/timetable.js";
import { timingOf, type StoredTiming } from "../../api/timing.js";
import { ScheduleError } from "../../schedule/errors.js";
import { splitSpan } from "../../schedule/exclusions.js";
import { formatInstant, optionalTime, parseInstant } from "../../schedule/instant.js";

interface Subject {
  settings: Settings;
  /** The job whose schedule counts: the first of its chain, or the job itself. Undefined if the chain is broken. */
  first: ScheduledJob | undefined;
  now: number;
}

/** The fields of the request from which its runs are made. */
type Plan = StoredTiming & Pick<TakenRequest, "except"> & { total: number; next: string };

/** Throws a ScheduleError that says why, if there is nothing to run or too much. */
export function planBackfill({ settings, first, now }: Subject, { from, to }: { from: string; to: string }): Plan {
  if (settings.problem?.reason === "UnknownField") throw new ScheduleError(settings.problem.message);
  if (settings.isManual) throw new ScheduleError("A manual job has no occurrences. Use trigger.");
  const cursor = first?.status.cursor;
  const table = cursor && timetableOf(first, cursor, 0);
  if (settings.after && !table)
    throw new ScheduleError("The chain has no first job with a schedule, so it has no occurrences.");
  if (!table || settings.problem?.reason === "InvalidSchedule")
    throw new ScheduleError("The schedule is invalid. Fix it first.");

  // A follower has the first job's times, within its own bounds.
  const own: Partial<Cursor> = settings.after ? { ...settings.timing, ...settings.bounds } : {};
  const span = table.cadence.span(
    Math.max(parseInstant(from), optionalTime(own.startAt) ?? -Infinity) - 1,
    Math.min(parseInstant(to), optionalTime(own.endAt) ?? Infinity, now),
  );
  const except = [...(cursor.at ? [] : (cursor.except ?? [])), ...(own.except ?? [])];
  const anchor = settings.after && first.metadata.creationTimestamp;
  const followed = { ...timingOf(cursor), anchor, except: except.length > 0 ? except : undefined };
  const parts = splitSpan(table.cadence, exclusionsOf(followed, table.cadence), span).filter(
    ({ isExcluded }) => !isExcluded,
  );
  const total = parts.reduce((sum, { count }) => sum + count, 0);
  if (!parts[0])
    throw new ScheduleError(
      `The schedule has no past occurrence from ${from} to ${to}${span ? " that is not excluded" : ""}.`,
    );
  if (total > MAX_BACKFILL_RUNS)
    throw new ScheduleError(`That is ${total} runs, over the limit of ${MAX_BACKFILL_RUNS}. Ask for a shorter period.`);
  return { total, next: formatInstant(parts[0].first), ...followed };
}
