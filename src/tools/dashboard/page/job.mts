import type { JobDetail, Run, TakenRequest } from "../views.js";
import { h, svg, type Child } from "./dom.mjs";
import { counted, duration, moment, relative } from "./format.mjs";
import { actionButton, facts, HEALTH, healthPill, runPill } from "./parts.mjs";
import { jobLink } from "./route.mjs";
import { runPanel } from "./run.mjs";
import type { Selection } from "./selection.mjs";
import { axis, legend, reachChoice, timeline } from "./timeline.mjs";

export function jobPage(view: JobDetail, selection: Selection): Child {
  const { job, policy, lastSuccessAt, now } = view;
  // A failure's own error is in the panel of its run.
  const problem = job.problem !== selection.run?.error && job.problem;
  const when = (instant: string | undefined): Child =>
    instant && h("span", { title: instant }, relative(instant, now), h("small", {}, moment(instant)));
  return [
    heading(view),
    problem && h("p", { class: `banner ${HEALTH[job.health][1]}`, "data-key": "problem" }, problem),
    requests(view.requests),
    h(
      "section",
      { class: "card", "data-key": "facts" },
      facts({
        "Next run": when(job.nextRunAt) ?? (job.suspended ? "Suspended" : "None"),
        "Last success": when(lastSuccessAt) ?? "Never",
        Handler: h("code", {}, job.handler),
        Mode: job.mode === "Job" ? "A Pod for each attempt" : "In process",
        Timeout: policy.timeout,
        Attempts: `At most ${policy.maxAttempts}`,
        "Catch-up": policy.catchUp,
        Concurrency: policy.concurrency,
      }),
      h("div", { class: "bar" }, legend(), reachChoice(view)),
      h("div", { class: "span" }, axis(view), timeline(job, view)),
    ),
    h(
      "div",
      { class: "split", "data-key": "runs" },
      h(
        "section",
        { class: "card", "aria-label": "History" },
        view.runs.length > 0 ? history(view, selection) : h("p", { class: "empty" }, "This job has not run yet."),
      ),
      runPanel(view, selection),
    ),
  ];
}

function heading({ job }: JobDetail): Element {
  const { name, schedule = "" } = job;
  return h(
    "div",
    { class: "bar", "data-key": "heading" },
    h(
      "div",
      {},
      h("a", { href: jobLink(undefined) }, "← All jobs"),
      h("div", { class: "title" }, h("h1", { tabindex: -1 }, name), healthPill(job)),
      h("p", { class: "muted" }, job.words, job.timezone && job.words !== schedule && [" · ", h("code", {}, schedule)]),
    ),
    h(
      "div",
      { class: "buttons" },
      job.busy && h("span", { "data-key": "cancel" }, actionButton("cancel", name)),
      actionButton(job.suspended ? "resume" : "suspend", name),
      actionButton("trigger", name, { primary: job.health !== "failing" }),
    ),
  );
}

function requests(open: TakenRequest[]): Child {
  const backfills = open.filter(({ action }) => action === "Backfill");
  const waiting = open.filter(({ action, status }) => action !== "Backfill" && status === "Waiting").length;
  if (backfills.length + waiting === 0) return undefined;
  return h(
    "div",
    { class: "banner active requests", "data-key": "requests" },
    backfills.map(({ total = 1, succeeded = 0, failed = 0 }) =>
      h(
        "p",
        {},
        h("progress", { max: total, value: succeeded + failed, "aria-label": "Backfill" }),
        `Backfill: ${succeeded + failed} of ${counted(total, "run")} done${failed ? `, ${failed} failed` : ""}`,
      ),
    ),
    waiting > 0 && h("p", {}, `${counted(waiting, "requested run")} waiting`),
  );
}

function history({ job, runs, now }: JobDetail, selection: Selection): Element {
  const longest = Math.max(1, ...runs.map(({ durationMs = 0 }) => durationMs));
  const row = (run: Run): Element => {
    const link = { href: jobLink(job.name, run.id), "data-row": true, "aria-current": run.id === selection.run?.id };
    const origin = [run.trigger === "Schedule" ? "" : run.trigger, run.catchUp && "Catch-up"];
    const about = [relative(run.startedAt ?? run.scheduledAt, now), ...origin, run.error ?? run.reason];
    return h(
      "tr",
      { "data-key": run.id },
      h(
        "th",
        { scope: "row" },
        h("a", link, moment(run.scheduledAt)),
        h("small", {}, about.filter(Boolean).join(" · ")),
      ),
      h("td", { class: "state" }, runPill(run)),
      h("td", { class: "attempts" }, run.attempts?.toString()),
      h("td", { class: "duration" }, run.durationMs !== undefined && durationBar(run.durationMs, longest)),
    );
  };
  const columns = { scheduled: "Scheduled for", state: "Status", attempts: "Attempts", duration: "Duration" };
  const headings = Object.entries(columns).map(([name, label]) => h("th", { class: name, scope: "col" }, label));
  return h("table", { class: "runs" }, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, runs.map(row)));
}

function durationBar(ms: number, longest: number): Child {
  const share = Math.max(3, Math.round((100 * ms) / longest));
  const bar = svg("rect", { x: `${100 - share}%`, width: `${share}%`, height: "100%", rx: 1.5 });
  return [duration(ms), svg("svg", { "aria-hidden": true }, bar)];
}
