import type { JobDetail, Overview } from "../views.js";
import { handleButtons } from "./actions.mjs";
import { call, takeToken, type CallError } from "./api.mjs";
import { render } from "./dom.mjs";
import { framed } from "./frame.mjs";
import { jobPage } from "./job.mjs";
import { handleKeys } from "./keyboard.mjs";
import { overviewPage } from "./overview.mjs";
import { currentRoute, linkTo } from "./route.mjs";
import { Selection } from "./selection.mjs";

const POLL_MS = 1000;

const app = document.querySelector("#app")!;
const selection = new Selection(draw);
let view: Overview | JobDetail | undefined;
let failure: CallError | undefined;
let latestRefresh = 0;
let timer: ReturnType<typeof setTimeout> | undefined;

/** Asks for the one view that the address names, and goes on asking while the page can be seen. */
async function refresh(): Promise<void> {
  takeToken();
  const turn = ++latestRefresh;
  const { job, run, ...query } = currentRoute();
  const answer = await call<Overview | JobDetail>("GET", job ? [job] : [], query).catch((error: CallError) => error);
  if (turn !== latestRefresh) return;
  clearTimeout(timer);
  timer = setTimeout(() => document.hidden || void refresh(), POLL_MS);

  const before = view;
  if (answer instanceof Error) {
    failure = answer;
    // Through a dropped connection, the last that was known is worth keeping on screen.
    if (answer.status !== 0) view = undefined;
  } else {
    [view, failure] = [answer, undefined];
    if ("job" in answer) selection.update(answer, run);
  }
  draw();
  if (before && view && jobOf(before) !== jobOf(view)) arrive(jobOf(before));
}

function jobOf(shown: Overview | JobDetail): string | undefined {
  return "job" in shown ? shown.job.name : undefined;
}

function draw(): void {
  const route = currentRoute();
  const content = view && ("job" in view ? jobPage(view, selection) : overviewPage(view, route));
  const log = document.querySelector(".log");
  const wasAtEnd = log && log.scrollTop + log.clientHeight >= log.scrollHeight - 4;
  render(app, framed(content, { frame: view, failure, onJobPage: !!route.job }));

  // A log opens at its end, where the failure is, and stays there as it grows.
  const shown = document.querySelector(".log");
  if (shown && (shown !== log || wasAtEnd)) shown.scrollTop = shown.scrollHeight;
  const search = document.querySelector<HTMLInputElement>("#search");
  if (search && search.value !== (route.q ?? "")) search.value = route.q ?? "";
  const attention = view && "counts" in view && view.counts.attention > 0 ? `(${view.counts.attention}) ` : "";
  document.title = view ? `${attention}${jobOf(view) ?? view.place.name} · scheduledjobs` : "scheduledjobs";
}

/** Focus goes to the row of the job that was left, else to the new page's heading. */
function arrive(left: string | undefined): void {
  scrollTo(0, 0);
  const row = left ? document.querySelector<HTMLElement>(`tr[data-key="${CSS.escape(left)}"] [data-row]`) : null;
  (row ?? document.querySelector("h1"))?.focus();
}

addEventListener("hashchange", ({ oldURL }) => {
  if (new URLSearchParams(oldURL.split("#")[1]).get("page") !== (currentRoute().page ?? null)) scrollTo(0, 0);
  void refresh();
});
document.addEventListener("visibilitychange", () => void refresh());
app.addEventListener("input", ({ target }) => {
  history.replaceState(null, "", linkTo({ q: (target as HTMLInputElement).value, page: undefined }));
  // Every link carries the search, and one may be followed before the server has answered.
  draw();
  void refresh();
});
handleButtons(refresh);
handleKeys();
void refresh();
