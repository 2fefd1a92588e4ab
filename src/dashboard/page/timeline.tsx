import type { VNode } from "preact";
import type { Frame, JobRow } from "../views.js";
import { counted, moment, span } from "./format.js";
import { RUN_TONES, Segments, type Tone } from "./parts.js";
import { jobLink, linkTo } from "./route.js";

const MIDDLE = 15;
/** Height tells the outcomes apart where colour does not. */
const HEIGHTS: Record<Tone, number> = { bad: 20, good: 10, active: 10, warn: 4, quiet: 4 };
/** In percent of the width. A margin keeps the marks at each end whole. */
const HALF_WIDTH = 49;

export const percent = (value: number): string => `${value.toFixed(2)}%`;

export function Timeline({ job, frame: { now, reach } }: { job: JobRow; frame: Frame }): VNode {
  const { past, coming, dense, keptFrom = -Infinity } = job.timeline;
  const at = (time: number): number => 50 + HALF_WIDTH * Math.max(-1, Math.min(1, (time - now) / reach));
  const failed = past.filter(({ status }) => status === "Failed").length;
  const label = `${counted(past.length, "past run")}, ${failed} failed; ${dense ? "many" : coming.length} coming`;
  // Failures go last, so that they are on top.
  const marks = past
    .map((run) => ({ ...run, tone: RUN_TONES[run.status] }))
    .sort((a, b) => HEIGHTS[a.tone] - HEIGHTS[b.tone]);
  const track = { y1: MIDDLE + 0.5, y2: MIDDLE + 0.5 };

  return (
    <svg class="timeline" role="img" aria-label={label}>
      <line class="track" x1={percent(at(keptFrom))} x2="100%" {...track} />
      {keptFrom > now - reach && <line class="forgotten" x1={0} x2={percent(at(keptFrom))} {...track} />}
      <line class="now" x1="50%" x2="50%" y1={0} y2="100%" />
      {coming.map((time) => (
        <circle class={dense ? "dense" : "coming"} r={dense ? 1.5 : 3} cx={percent(at(time))} cy={MIDDLE}>
          <title>Due {moment(time, job.timezone)}</title>
        </circle>
      ))}
      {marks.map(({ id, status, tone, from, to, count = 1 }) => (
        <a key={`${id} ${status}`} href={jobLink(job.id, id)} tabindex={-1}>
          <title>
            {status}
            {count > 1 && ` ×${count}`}, {moment(from, job.timezone)}
          </title>
          <rect
            class={`mark ${tone}`}
            x={percent(at(from))}
            width={percent(Math.max(0.01, at(to) - at(from)))}
            y={MIDDLE - HEIGHTS[tone] / 2}
            height={HEIGHTS[tone]}
          />
        </a>
      ))}
    </svg>
  );
}

export function Axis({ frame: { reach } }: { frame: Frame }): VNode {
  return (
    <div class="axis">
      <span>{span(reach)} ago</span>
      <span class="now">now</span>
      <span>in {span(reach)}</span>
    </div>
  );
}

export function ReachChoice({ frame: { reach, reaches } }: { frame: Frame }): VNode {
  const choices = reaches.map((each) => ({
    content: span(each),
    href: linkTo({ reach: String(each) }),
    isCurrent: each === reach,
  }));
  return <Segments label="How far the timeline reaches" choices={choices} />;
}

export function Legend(): VNode {
  const keys = {
    good: "Succeeded",
    bad: "Failed",
    active: "Under way",
    warn: "Missed",
    quiet: "Skipped or cancelled",
    coming: "Coming",
    forgotten: "Past historyLimit",
  };
  return (
    <div class="legend" aria-hidden>
      {Object.entries(keys).map(([name, label]) => (
        <span class={name}>{label}</span>
      ))}
    </div>
  );
}
