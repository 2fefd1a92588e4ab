// How a job stands on a day, as far as its status can tell: for its calendar, and for each step of its chain.
import { firstOfChain, namesAbove, type Find } from "../api/chain.js";
import { dayAt, dayOf } from "../api/occurrence.js";
import { countOf } from "../api/owed-entry.js";
import { isBlocked, isFailure } from "../api/owed.js";
import { openRun, runsOf, type ScheduledJob } from "../api/scheduled-job.js";
import { marksOf, standingOf, type Mark, type State } from "../api/standing.js";
import { timetableOf, type Timetable } from "../api/timetable.js";
import { owedInPeriod } from "../client/periods.js";
import { DAY } from "../schedule/duration.js";
import { quote } from "../schedule/errors.js";
import { excludedUntil, periodOfDate } from "../schedule/exclusions.js";
import type { Calendar, Chain, DayState, JobDay } from "./views.js";

/** A longer chain is cut, from the steps that are furthest from the open job. */
const STEPS_SHOWN = 20;

const DAY_STATES: Record<State, DayState> = {
  owed: "owed",
  lost: "lost",
  dismissed: "dismissed",
  done: "done",
  presumedDone: "settled",
  skipped: "skipped",
  coming: "coming",
  unknown: "none",
};

/** A day with several occurrences shows the first state in this list that one of its occurrences has. */
const MOST_TELLING_FIRST: DayState[] = ["lost", "dismissed", "done", "declined", "settled", "skipped", "coming"];

class JobDays {
  private readonly marks: Mark[];
  private readonly table: Timetable | undefined;
  private readonly timezone: string | undefined;
  readonly today: string;

  constructor(
    private readonly job: ScheduledJob,
    find: Find<ScheduledJob>,
    private readonly now: number,
  ) {
    const first = firstOfChain(job, find) ?? job;
    const { cursor } = first.status;
    this.marks = marksOf(job, now);
    this.table = cursor && timetableOf(first, cursor, 0);
    this.timezone = cursor?.timezone;
    this.today = dayAt(first, now).date;
  }

  on(date: string): JobDay {
    const { job, now } = this;
    const owed = owedInPeriod(job, now, { from: date, to: date });
    if (owed.length > 0) {
      const state = owed.some(isFailure) ? "failed" : owed.every(isBlocked) ? "blocked" : "owed";
      return { date, state, owed: countOf(owed) };
    }
    const run = openRun(job.status);
    if (run && dayOf(job, run).date === date) return { date, state: "running" };
    const states = [...this.statesOfOccurrences(date), ...this.statesOfRuns(date)];
    return { date, state: MOST_TELLING_FIRST.find((state) => states.includes(state)) ?? "none" };
  }

  private statesOfOccurrences(date: string): DayState[] {
    if (!this.table) return [];
    const { cadence, exclusions } = this.table;
    const day = periodOfDate(date, this.timezone, cadence);
    const states: DayState[] = [];
    for (let time = cadence.next(day.from - 1); time <= day.to;) {
      const { state, until } = standingOf(this.job, this.marks, time);
      const isUnmarked = state === "presumedDone" || state === "coming";
      states.push(isUnmarked && excludedUntil(exclusions, time) !== undefined ? "skipped" : DAY_STATES[state]);
      time = until < day.to ? cadence.next(Math.max(until, time)) : Infinity;
    }
    return states;
  }

  /** A run keeps its date through an edit of the schedule, which may have no occurrence at its time now. */
  private statesOfRuns(date: string): DayState[] {
    return runsOf(this.job.status)
      .filter((run) => run.trigger !== "Manual" && !run.through && dayOf(this.job, run).date === date)
      .flatMap((run): DayState[] => {
        if (run.reason === "Declined") return ["declined"];
        return run.status === "Succeeded" ? ["done"] : [];
      });
  }
}

/** `month` is such as 2027-03. By default it is the present one. */
export function calendarOf(
  job: ScheduledJob,
  month: string | undefined,
  find: Find<ScheduledJob>,
  now: number,
): Calendar {
  const days = new JobDays(job, find, now);
  const shown = month ?? days.today.slice(0, 7);
  if (!/^\d{4}-(0[1-9]|1[0-2])$/.test(shown)) throw new Error(`${quote(shown)} is not a month: write 2027-03.`);
  const dates = Array.from({ length: 31 }, (_, index) => new Date(Date.parse(shown) + index * DAY).toISOString())
    .filter((instant) => instant.startsWith(shown))
    .map((instant) => instant.slice(0, 10));
  return { month: shown, today: days.today, days: dates.map((date) => days.on(date)) };
}

/** The jobs above and below this one. `neighbours` are those of its namespace. By default the date is today. */
export function chainOf(job: ScheduledJob, date: string | undefined, neighbours: ScheduledJob[], now: number): Chain {
  const byName = new Map(neighbours.map((each) => [each.metadata.name, each]));
  const find: Find<ScheduledJob> = (name) => byName.get(name);
  const above = (each: ScheduledJob): ScheduledJob[] => namesAbove(each).flatMap((name) => find(name) ?? []);
  const below = ({ metadata }: ScheduledJob): ScheduledJob[] =>
    neighbours.filter((each) => namesAbove(each).includes(metadata.name));
  const [upward, downward] = [reach(job, above), reach(job, below)];
  const day = date ?? new JobDays(job, find, now).today;
  const stages = inStages([...new Set([...upward.jobs, ...downward.jobs])]).map((stage) =>
    stage.map((each) => ({
      name: each.metadata.name,
      above: namesAbove(each),
      state: new JobDays(each, find, now).on(day).state,
    })),
  );
  return { date: day, stages, isCut: upward.isCut || downward.isCut };
}

/** The job and those that `next` leads to from it, nearest first. */
function reach(
  job: ScheduledJob,
  next: (job: ScheduledJob) => ScheduledJob[],
): { jobs: ScheduledJob[]; isCut: boolean } {
  const found = new Set([job]);
  for (const each of found) {
    for (const other of next(each)) found.add(other);
    if (found.size > STEPS_SHOWN) break;
  }
  return { jobs: [...found].slice(0, STEPS_SHOWN), isCut: found.size > STEPS_SHOWN };
}

/** Each job comes in a later stage than those above it. The jobs of a cycle share the last. */
function inStages(jobs: ScheduledJob[]): ScheduledJob[][] {
  if (jobs.length === 0) return [];
  const names = jobs.map(({ metadata }) => metadata.name);
  const top = jobs.filter((job) => !namesAbove(job).some((name) => names.includes(name)));
  return top.length === 0 ? [jobs] : [top, ...inStages(jobs.filter((job) => !top.includes(job)))];
}
