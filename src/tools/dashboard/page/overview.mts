import type { Filter, JobRow, Overview } from "../views.js";
import { h, type Child } from "./dom.mjs";
import { counted, moment, relative } from "./format.mjs";
import { actionButton, HEALTH, healthPill, segments } from "./parts.mjs";
import { jobLink, linkTo, type Route } from "./route.mjs";
import { axis, legend, reachChoice, timeline } from "./timeline.mjs";

const FILTERS: Record<Filter, string> = {
  all: "All",
  attention: "Needs attention",
  running: "Running",
  suspended: "Suspended",
};

export function overviewPage(view: Overview, { q = "", show = "all" }: Route): Child {
  const filters = Object.entries(FILTERS).map(([filter, label]) => ({
    content: [label, h("span", {}, view.counts[filter as Filter].toLocaleString())],
    href: linkTo({ show: filter === "all" ? undefined : filter, page: undefined }),
    isCurrent: filter === show,
  }));
  const search = { id: "search", type: "search", value: q, autocomplete: "off", "aria-label": "Search jobs" };
  const none = q || show !== "all" ? "No job matches." : "There are no ScheduledJobs here yet.";
  return [
    h("h1", { tabindex: -1 }, headline(view, q)),
    h(
      "div",
      { class: "bar", "data-key": "tools" },
      segments("Which jobs", filters),
      h("input", { ...search, placeholder: "Search names, handlers, errors" }),
      reachChoice(view),
    ),
    h(
      "section",
      { class: "card", "data-key": "jobs" },
      view.rows.length > 0
        ? [table(view), h("div", { class: "bar" }, legend(), pages(view))]
        : h("p", { class: "empty" }, none),
    ),
  ];
}

function headline({ counts: { all, attention } }: Overview, search: string): string {
  const jobs = counted(all, search ? "matching job" : "job");
  if (attention > 0) return `${attention.toLocaleString()} of ${jobs} ${attention === 1 ? "needs" : "need"} attention`;
  return all > 0 ? `${jobs}, none failing` : "No jobs";
}

function table(view: Overview): Element {
  const columns = {
    job: "Job",
    state: "Status",
    when: axis(view),
    next: "Next run",
    actions: h("span", { class: "unseen" }, "Action"),
  };
  const headings = Object.entries(columns).map(([name, content]) => h("th", { class: name, scope: "col" }, content));
  const rows = steady(view.rows).map((job) => row(job, view));
  return h("table", { class: "jobs" }, h("thead", {}, h("tr", {}, headings)), h("tbody", {}, rows));
}

/** While the pointer is on a button the rows keep their order, so that no other job slides under the click. */
function steady(rows: JobRow[]): JobRow[] {
  if (!document.querySelector(".jobs button:hover")) return rows;
  const shown = [...document.querySelectorAll<HTMLElement>(".jobs tbody tr")].map(({ dataset }) => dataset.key);
  const place = ({ name }: JobRow): number => [...shown, name].indexOf(name);
  return rows.toSorted((a, b) => place(a) - place(b));
}

function row(job: JobRow, view: Overview): Element {
  const { name, words, problem, lastRun, nextRunAt } = job;
  const ranAt = lastRun?.finishedAt ?? lastRun?.startedAt;
  const last = ranAt ? `${lastRun?.finishedAt ? "ran" : "began"} ${relative(ranAt, view.now)}` : "has not run";
  return h(
    "tr",
    { "data-key": name, class: HEALTH[job.health][1] },
    h(
      "th",
      { class: "job", scope: "row" },
      h("a", { href: jobLink(name), "data-row": true }, name),
      h("small", { title: job.schedule }, words),
      problem && h("code", { title: problem }, problem),
    ),
    h("td", { class: "state" }, healthPill(job), h("small", {}, last)),
    h("td", { class: "when" }, timeline(job, view)),
    h(
      "td",
      { class: "next" },
      nextRunAt
        ? [relative(nextRunAt, view.now), h("small", {}, moment(nextRunAt))]
        : h("span", { class: "muted" }, job.suspended ? "suspended" : "none"),
    ),
    h("td", { class: "actions" }, likeliestAction(job)),
  );
}

/** Never Cancel, which would turn into Run now under the pointer when the run ended. */
function likeliestAction({ name, health, failedRunId, busy }: JobRow): Child {
  if (health === "not-ready" || health === "unseen") return undefined;
  if (failedRunId) return actionButton("replay", name, { run: failedRunId, primary: true, waits: busy });
  return actionButton(health === "suspended" ? "resume" : "trigger", name);
}

function pages({ page, pageSize, matching }: Overview): Child {
  if (matching <= pageSize) return undefined;
  const last = Math.min(page * pageSize, matching);
  const step = (label: string, to: number): Element =>
    h("a", { href: linkTo({ page: String(to) }), "data-key": label }, label);
  return h(
    "nav",
    { class: "buttons", "aria-label": "Pages" },
    h("span", { class: "muted" }, `${(page - 1) * pageSize + 1}–${last} of ${matching.toLocaleString()}`),
    page > 1 && step("Previous", page - 1),
    last < matching && step("Next", page + 1),
  );
}
