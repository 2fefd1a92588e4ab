// What a job's page has only with an archive: months at a glance.
import type { VNode } from "preact";
import type { DaySummary, Run } from "../views.js";
import { day, duration } from "./format.js";
import { RUN_TONES, Trouble } from "./parts.js";
import type { Polled } from "./polling.js";
import { daysLink, type Route } from "./route.js";
import { percent } from "./timeline.js";

const DAY_MS = 86_400_000;
const LEAST_DAYS = 30;
/** In pixels: durations above, and below them a strip of outcomes. */
const PLOT = { height: 84, stripTop: 92, stripHeight: 14 };
/** A day has the colour of the first of these that it has. */
const WORST_FIRST: Run["status"][] = ["Failed", "Missed", "Succeeded", "Cancelled", "Skipped"];

export function Months({
  days: polled,
  route,
  now,
}: {
  days: Polled<DaySummary[]>;
  route: Route;
  now: number;
}): VNode | null {
  const { value: days = [], error } = polled;
  if (error) return <Trouble error={error} />;
  if (!days[0]) return null;

  const last = Math.max(Date.parse(days.at(-1)!.day), now - (now % DAY_MS));
  const first = Math.min(Date.parse(days[0].day), last - LEAST_DAYS * DAY_MS);
  const width = 100 / ((last - first) / DAY_MS + 1);
  const longest = Math.max(1, ...days.map(({ longestMs }) => longestMs ?? 0));
  const dates = [0, 0.5, 1].map((share) => day(new Date(first + share * (last - first)).toISOString().slice(0, 10)));

  return (
    <section class="card months" aria-label="By day">
      <div class="bar">
        <h2>By day</h2>
        <div class="legend">
          <span class="median">Median duration</span>
          <span class="longest">Longest, up to {duration(longest)}</span>
          <span class="bad">A day with a failure</span>
        </div>
      </div>
      <div class="span">
        <svg class="plot" height={PLOT.stripTop + PLOT.stripHeight}>
          {days.map((summary) => (
            <Day
              key={summary.day}
              summary={summary}
              longest={longest}
              width={width}
              left={((Date.parse(summary.day) - first) / DAY_MS) * width}
              isChosen={summary.day === route.from && summary.day === route.to}
            />
          ))}
        </svg>
        <div class="axis">
          {dates.map((date) => (
            <span>{date}</span>
          ))}
        </div>
      </div>
    </section>
  );
}

interface DayProps {
  summary: DaySummary;
  longest: number;
  /** In percent. */
  left: number;
  width: number;
  isChosen: boolean;
}

function Day({ summary: { day: date, counts, medianMs, longestMs }, longest, left, width, isChosen }: DayProps): VNode {
  const present = WORST_FIRST.filter((status) => counts[status]);
  const took = medianMs === null ? "" : `; median ${duration(medianMs)}, longest ${duration(longestMs ?? 0)}`;
  const label = `${day(date)}: ${present.map((status) => `${counts[status]} ${status.toLowerCase()}`).join(", ")}${took}`;
  const column = { x: percent(left + width * 0.1), width: percent(width * 0.8) };
  const bar = (ms: number | null): { y: number; height: number } => {
    const height = ms === null ? 0 : Math.max(1, (ms / longest) * PLOT.height);
    return { y: PLOT.height - height, height };
  };
  const tone = RUN_TONES[present[0] ?? "Skipped"];
  // Height tells a failure apart where colour does not.
  const inset = tone === "bad" ? 0 : 4;

  return (
    <a href={daysLink({ from: date, to: date })} tabindex={-1} aria-label={label} aria-current={isChosen || undefined}>
      <title>{label}</title>
      <rect class="column" x={percent(left)} width={percent(width)} height="100%" />
      <rect class="longest" {...column} {...bar(longestMs)} />
      <rect class="median" {...column} {...bar(medianMs)} />
      <rect class={`outcome ${tone}`} {...column} y={PLOT.stripTop + inset} height={PLOT.stripHeight - 2 * inset} />
    </a>
  );
}
