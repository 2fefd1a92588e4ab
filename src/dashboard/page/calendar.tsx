// A month of a job's days, from which one day or a range can be run or dismissed.
import type { VNode } from "preact";
import type { Calendar as Month, DayState, DaySummary, JobDay, JobFacts, JobRow } from "../views.js";
import { ActionButton } from "./actions.js";
import { urlOf } from "./api.js";
import { backfill, catchUp, dismiss } from "./buttons.js";
import { day, monthName } from "./format.js";
import { DAY_STATES, Trouble } from "./parts.js";
import { usePolled } from "./polling.js";
import { daysLink, linkTo, type Route } from "./route.js";

const POLL_MS = 3000;
const WEEKDAYS = ["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"];

interface CalendarProps {
  job: JobRow & JobFacts;
  route: Route;
  /** What the archive knows of each day, which reaches further back than status. */
  archived: DaySummary[];
}

export function Calendar({ job, route, archived }: CalendarProps): VNode {
  const month = route.month ?? route.from?.slice(0, 7);
  const { value, error } = usePolled<Month>(urlOf("calendar", { job: job.id, month }), POLL_MS, job.id);
  const days = value?.days.map((each) => withArchive(each, archived)) ?? [];
  const states = (Object.keys(DAY_STATES) as DayState[]).filter(
    (state) => state !== "none" && days.some((each) => each.state === state),
  );

  return (
    <section class="card calendar" aria-label="Calendar">
      <div class="bar">
        <h2>{value ? monthName(value.month) : "Calendar"}</h2>
        {value && (
          <nav class="buttons" aria-label="Months">
            <a href={linkTo({ month: monthAfter(value.month, -1) })}>Earlier</a>
            <a href={linkTo({ month: monthAfter(value.month, 1) })}>Later</a>
          </nav>
        )}
      </div>
      <Trouble error={error} />
      <div class="days">
        {WEEKDAYS.map((name) => (
          <small aria-hidden>{name}</small>
        ))}
        {days[0] && Array.from({ length: (new Date(days[0].date).getUTCDay() + 6) % 7 }, () => <span />)}
        {days.map((each) => (
          <Day key={each.date} of={each} route={route} month={value!.month} isToday={each.date === value!.today} />
        ))}
      </div>
      <div class="bar">
        <div class="legend">
          {states.map((state) => (
            <span class={`key ${state} ${DAY_STATES[state].tone}`}>{DAY_STATES[state].label}</span>
          ))}
        </div>
      </div>
      <Chosen job={job} route={route} />
    </section>
  );
}

/** The archive has only counts for a day. With both successes and losses, it cannot tell whether one made up for the other. */
function withArchive(each: JobDay, archived: DaySummary[]): JobDay {
  const counts = archived.find(({ day }) => day === each.date)?.counts;
  if (!counts || (each.state !== "settled" && each.state !== "none")) return each;
  const hasLosses = !!(counts.Failed ?? counts.Missed ?? counts.Cancelled);
  if (counts.Succeeded) return hasLosses ? each : { ...each, state: "done" };
  return hasLosses ? { ...each, state: "lost" } : each;
}

function monthAfter(month: string, count: number): string {
  const first = new Date(month);
  first.setUTCMonth(first.getUTCMonth() + count);
  return first.toISOString().slice(0, 7);
}

function Day(props: { of: JobDay; route: Route; month: string; isToday: boolean }): VNode {
  const { of, route, month, isToday } = props;
  const { date, state, owed = 0 } = of;
  const { from = "", to = "" } = route;
  const { label, tone, sign } = DAY_STATES[state];
  const text = `${day(date)}: ${label.toLowerCase()}${owed > 1 ? `, ${owed.toLocaleString()} runs` : ""}`;
  // A second, later day makes a range. The same day again lets go of it.
  const isOneDay = from !== "" && from === to;
  const chosen = isOneDay && date === from ? {} : { from: isOneDay && date > from ? from : date, to: date };
  return (
    <a
      class={`day ${state} ${tone} ${isToday ? "today" : ""}`}
      // The run stays open, since on a phone its panel is above the calendar, and another would move the days.
      href={daysLink({ ...chosen, month, run: route.run })}
      title={text}
      aria-label={text}
      aria-current={(from <= date && date <= to) || undefined}
    >
      {Number(date.slice(8))}
      <span>{sign}</span>
    </a>
  );
}

function Chosen({ job, route: { from, to } }: Omit<CalendarProps, "archived">): VNode {
  if (!from || !to) {
    return (
      <div class="bar chosen">
        <small>Choose a day to run or dismiss it, and then a later one for a range.</small>
      </div>
    );
  }
  const days = { from, to };
  return (
    <div class="bar chosen">
      <p>
        {from === to ? day(from) : `${day(from)} to ${day(to)}`} · <a href={daysLink({})}>Clear</a>
      </p>
      <div class="buttons">
        <ActionButton {...backfill(job, days)} />
        <ActionButton {...dismiss(job, days)} />
        <ActionButton {...catchUp(job, days)} />
      </div>
    </div>
  );
}
