import type { Action, HealthState, JobRow, Run } from "../views.js";
import { h, type Child } from "./dom.mjs";

export type Tone = "good" | "bad" | "warn" | "active" | "quiet";

export const HEALTH: Record<HealthState, [label: string, tone: Tone]> = {
  failing: ["Failing", "bad"],
  "not-ready": ["Not ready", "bad"],
  overdue: ["Overdue", "warn"],
  retrying: ["Retrying", "warn"],
  waiting: ["Waiting", "active"],
  missed: ["Missed", "warn"],
  unseen: ["Not seen", "warn"],
  suspended: ["Suspended", "quiet"],
  completed: ["Completed", "good"],
  healthy: ["Healthy", "good"],
  new: ["Scheduled", "quiet"],
};

export const RUN_TONES: Record<Run["status"], Tone> = {
  Claimed: "active",
  Queued: "active",
  Running: "active",
  Deferred: "active",
  Retrying: "bad",
  Succeeded: "good",
  Failed: "bad",
  Cancelled: "quiet",
  Skipped: "quiet",
  Missed: "warn",
};

export function pill(label: string, tone: Tone): Element {
  return h("span", { class: `pill ${tone}` }, label);
}

export function healthPill({ health, lastRun, problem }: JobRow): Element {
  return !problem && lastRun && !lastRun.finishedAt ? runPill(lastRun) : pill(...HEALTH[health]);
}

export function runPill({ status, count = 1 }: Run): Element {
  return pill(count > 1 ? `${status} ×${count.toLocaleString()}` : status, RUN_TONES[status]);
}

export function segments(label: string, choices: { content: Child; href: string; isCurrent: boolean }[]): Element {
  const links = choices.map(({ content, href, isCurrent }) => h("a", { href, "aria-current": isCurrent }, content));
  return h("nav", { class: "segments", "aria-label": label }, links);
}

export function facts(entries: Record<string, Child>): Element {
  const known = Object.entries(entries).filter(([, value]) => value);
  const items = known.map(([name, value]) => h("div", { "data-key": name }, h("dt", {}, name), h("dd", {}, value)));
  return h("dl", { class: "facts" }, items);
}

const LABELS: Record<Action, string> = {
  trigger: "Run now",
  replay: "Replay",
  cancel: "Cancel",
  suspend: "Suspend",
  resume: "Resume",
};

/** The jobs for which an action is under way. */
export const acting = new Set<string>();

/** Not `disabled` while it waits, which would drop the focus. */
export function actionButton(
  action: Action,
  job: string,
  options: { run?: string; primary?: boolean; waits?: boolean } = {},
): Element {
  const attributes = {
    class: options.primary && "primary",
    "data-action": action,
    "data-job": job,
    "data-run": options.run,
    "aria-label": `${LABELS[action]}: ${job}`,
    "aria-disabled": acting.has(job) || options.waits,
  };
  return h("button", attributes, LABELS[action]);
}
