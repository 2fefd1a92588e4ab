import { render, type VNode } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import type { Frame, JobDetail, Overview } from "../views.js";
import { Actions } from "./actions.js";
import { keepTokens, urlOf } from "./api.js";
import { counted, moment, timeOfDay } from "./format.js";
import { JobPage } from "./job.js";
import { handleKey } from "./keyboard.js";
import { OverviewPage } from "./overview.js";
import { Pill, Segments } from "./parts.js";
import { usePolled, type Polled } from "./polling.js";
import { jobLink, routeOf, useRoute, useScrollMemory } from "./route.js";
import { RunsPage } from "./runs.js";

const POLL_MS = 1000;
/** What is older is not called live. */
const LIVE_MS = 3500;
const WARNINGS_SHOWN = 3;

interface Staleness {
  since: number;
  why: string;
}

function App(): VNode {
  const route = useRoute();
  const { job, q, show, ns, set, page, reach } = route;
  const place = job ? "job" : route.view === "runs" ? "runs" : "jobs";
  const url = {
    job: urlOf("job", { job, reach, before: route.before }),
    runs: urlOf("frame"),
    jobs: urlOf("jobs", { q, show, ns, set, page, reach }),
  }[place];
  const polled = usePolled<Frame>(url, POLL_MS, `${place} ${job}`);
  // The list is back at once when a job is left. A job's page waits for its answer, which says what run to open.
  const list = useRef<Polled<Frame>>({});
  if (place === "jobs" && polled.value) list.current = polled;
  const { value, from, answeredAt = 0 } = place === "jobs" ? list.current : polled;
  // Through a dropped connection, the last that was known is worth keeping on screen.
  const isRefused = !!polled.error?.status;
  if (isRefused && polled.error?.status !== 404) list.current = {};
  const frame = isRefused ? undefined : value;
  const stale = frame && stalenessOf({ ...polled, answeredAt }, frame);
  const isLive = !!frame && !stale && Date.now() - answeredAt < LIVE_MS;
  const overview = place === "jobs" ? (frame as Overview | undefined) : undefined;
  const isCurrent = !!frame && from === url;

  useScrollMemory(place === "runs" ? undefined : frame && (job ?? from), place !== "runs" && isCurrent);
  useFocus(job, frame !== undefined);
  const attention = overview?.counts.attention ? `(${overview.counts.attention}) ` : "";
  const subject = frame && `${attention}${job?.split("/").at(-1) ?? frame.place.name}`;
  document.title = [stale && `Stale since ${timeOfDay(stale.since)}`, subject, "scheduledjobs"]
    .filter(Boolean)
    .join(" · ");

  const banners = frame && <Banners frame={frame} stale={stale} />;
  return (
    <Actions>
      <Header frame={frame ?? list.current.value} stale={stale} isLive={isLive} isRuns={route.view === "runs"} />
      <main class={isLive ? undefined : "stale"}>
        {!frame && polled.error && (
          <p class="banner warn" role="alert">
            {polled.error.message}
          </p>
        )}
        {!frame && !polled.error && polled.isLate && <p class="empty">Waiting for the dashboard's process…</p>}
        {polled.error?.status === 404 && <a href={jobLink(undefined)}>← All jobs</a>}
        {frame && place === "job" && <JobPage key={job} view={frame as JobDetail} route={route} banners={banners} />}
        {frame && place === "runs" && <RunsPage frame={frame} route={route} banners={banners} />}
        {overview && (
          <OverviewPage
            view={overview}
            route={routeOf(from?.split("?")[1] ?? "")}
            isCurrent={isCurrent}
            banners={banners}
          />
        )}
      </main>
      {frame && (
        <footer>
          {job ? (
            <>
              <kbd>Esc</kbd> back
            </>
          ) : (
            <>
              <kbd>/</kbd> search
            </>
          )}{" "}
          · <kbd>j</kbd> <kbd>k</kbd> move · <kbd>Enter</kbd> open
        </footer>
      )}
    </Actions>
  );
}

function stalenessOf({ error, isLate, answeredAt = 0 }: Polled<Frame>, { now, outage }: Frame): Staleness | undefined {
  if (!error && !isLate) return outage ? { since: now, why: outage } : undefined;
  return { since: outage ? now : answeredAt, why: error?.message ?? "The dashboard's process is not answering." };
}

/** It stays in sight, however far the page is scrolled. */
function Header(props: { frame?: Frame; stale?: Staleness; isLive: boolean; isRuns: boolean }): VNode {
  const { frame, stale, isLive, isRuns } = props;
  const views = [
    { content: "Jobs", href: "#", isCurrent: !isRuns },
    { content: "Runs", href: "#view=runs", isCurrent: isRuns },
  ];
  return (
    <header class={stale ? "top warn" : "top"}>
      <div>
        <a class="brand" href="#" aria-label="scheduledjobs">
          <img src="icon.svg" alt="" width={24} />
          <span>scheduledjobs</span>
        </a>
        {frame && <span class="place">{frame.place.name}</span>}
        {frame && <Segments label="Views" choices={views} />}
        {frame && <span class="muted">{frame.user ?? frame.place.detail}</span>}
        {stale && <Pill label={`Stale since ${timeOfDay(stale.since)}`} tone="warn" />}
        {isLive && <Pill label="Live" tone={frame?.warnings.length ? "quiet" : "good"} />}
      </div>
    </header>
  );
}

function Banners({ frame: { warnings }, stale }: { frame: Frame; stale?: Staleness }): VNode | null {
  const lines = stale ? [`This is how things stood on ${moment(stale.since)}. ${stale.why}`] : warnings;
  if (lines.length === 0) return null;
  return (
    <div class="banner warn" role="alert">
      {lines.slice(0, WARNINGS_SHOWN).map((line) => (
        <p>{line}</p>
      ))}
      {lines.length > WARNINGS_SHOWN && <p>And {counted(lines.length - WARNINGS_SHOWN, "other problem")}.</p>}
    </div>
  );
}

/** On a new page, focus goes to the row of the job that was left, or else to the heading. A row that moves keeps it. */
function useFocus(job: string | undefined, isDrawn: boolean): void {
  const shown = useRef(job);
  const focused = document.activeElement as HTMLElement | null;
  useLayoutEffect(() => {
    if (!isDrawn) return;
    const left = shown.current;
    shown.current = job;
    const row = left && !job && document.querySelector<HTMLElement>(`[data-row="${CSS.escape(left)}"]`);
    // After a reload, the list has no place to go back to, and the row may be out of sight.
    if (left !== job) (row || document.querySelector("h1"))?.focus({ preventScroll: !row || isInSight(row) });
    else if (document.activeElement === document.body) focused?.focus({ preventScroll: true });
  });
}

function isInSight(element: HTMLElement): boolean {
  const { top, bottom } = element.getBoundingClientRect();
  return top >= 0 && bottom <= innerHeight;
}

keepTokens();
document.addEventListener("keydown", handleKey);
render(<App />, document.querySelector("#app")!);
