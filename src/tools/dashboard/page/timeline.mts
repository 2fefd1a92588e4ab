import type { Frame, JobRow } from "../views.js";
import { h, svg } from "./dom.mjs";
import { counted, moment, span } from "./format.mjs";
import { RUN_TONES, segments, type Tone } from "./parts.mjs";
import { jobLink, linkTo } from "./route.mjs";

const MIDDLE = 15;
/** Height tells the outcomes apart where colour does not. */
const HEIGHTS: Record<Tone, number> = { bad: 20, good: 10, active: 10, warn: 4, quiet: 4 };
/** In percent of the width. A margin keeps the marks at each end whole. */
const HALF_WIDTH = 49;

export function timeline({ name, timeline: { past, coming, dense } }: JobRow, { now, reach }: Frame): Element {
  const at = (time: number): number => 50 + HALF_WIDTH * Math.max(-1, Math.min(1, (time - now) / reach));
  const percent = (value: number): string => `${value.toFixed(2)}%`;

  // Failures go last, so that they are on top.
  const marks = past
    .toSorted((a, b) => HEIGHTS[RUN_TONES[a.status]] - HEIGHTS[RUN_TONES[b.status]])
    .map(({ id, status, from, to, count = 1 }) => {
      const tone = RUN_TONES[status];
      const box = { x: percent(at(from)), width: percent(Math.max(0.01, at(to) - at(from))) };
      return svg(
        "a",
        { href: jobLink(name, id), tabindex: -1, "data-key": id },
        svg("title", {}, `${status}${count > 1 ? ` ×${count}` : ""}, ${moment(from)}`),
        svg("rect", { class: `mark ${tone}`, ...box, y: MIDDLE - HEIGHTS[tone] / 2, height: HEIGHTS[tone] }),
      );
    });
  const dot = dense ? { class: "dense", r: 1.5 } : { class: "coming", r: 3 };
  const future = coming.map((time) =>
    svg("circle", { ...dot, cx: percent(at(time)), cy: MIDDLE }, svg("title", {}, `Due ${moment(time)}`)),
  );

  const failed = past.filter(({ status }) => status === "Failed").length;
  const label = `${counted(past.length, "past run")}, ${failed} failed; ${dense ? "many" : coming.length} coming`;
  return svg(
    "svg",
    { class: "timeline", role: "img", "aria-label": label },
    svg("line", { class: "track", x1: 0, x2: "100%", y1: MIDDLE + 0.5, y2: MIDDLE + 0.5 }),
    svg("line", { class: "now", x1: "50%", x2: "50%", y1: 0, y2: "100%" }),
    svg("g", {}, future),
    svg("g", {}, marks),
  );
}

export function axis({ reach }: Frame): Element {
  const label = (x: string, anchor: string, text: string): Element =>
    svg("text", { x, y: 13, "text-anchor": anchor, class: text === "now" && "now" }, text);
  return svg(
    "svg",
    { class: "axis", role: "img", "aria-label": `Timeline, ${span(reach)} to each side of now` },
    label("0", "start", `${span(reach)} ago`),
    label("50%", "middle", "now"),
    label("100%", "end", `in ${span(reach)}`),
  );
}

export function reachChoice({ reach, reaches }: Frame): Element {
  return segments(
    "How far the timeline reaches",
    reaches.map((each) => ({ content: span(each), href: linkTo({ reach: String(each) }), isCurrent: each === reach })),
  );
}

export function legend(): Element {
  const keys = {
    good: "Succeeded",
    bad: "Failed",
    active: "Under way",
    warn: "Missed",
    quiet: "Skipped or cancelled",
    coming: "Coming",
  };
  return h(
    "div",
    { class: "legend", "aria-hidden": true },
    Object.entries(keys).map(([name, label]) => h("span", { class: name }, label)),
  );
}
