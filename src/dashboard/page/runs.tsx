// Every job's runs in a period.
import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect } from "preact/hooks";
import type { Frame, RunRow, RunsPage as Found, RunTotals } from "../views.js";
import { urlOf } from "./api.js";
import { counted, dateIn, OWN_ZONE } from "./format.js";
import { RunTable, StatusChoice } from "./history.js";
import { releaseKeys, useFocusOnNewPage } from "./keyboard.js";
import { NamespaceChoice, RunPages, Search, Trouble } from "./parts.js";
import { Period } from "./period.js";
import { usePolled, useSettled } from "./polling.js";
import { go, linkTo, useScrollMemory, type Route } from "./route.js";

export const RUNS_POLL_MS = 15_000;

export function RunsPage({ frame, route, banners }: { frame: Frame; route: Route; banners: ComponentChildren }): VNode {
  const { show: status, ns, after, zone = OWN_ZONE } = route;
  const today = dateIn(frame.now, OWN_ZONE);
  const isChosen = !!(route.since ?? route.until);
  const [from, to] = isChosen ? [route.since, route.until] : [today, today];
  // The days and their zone go into the address, so that a link means the same days tomorrow, and to a colleague.
  useLayoutEffect(() => {
    if (!isChosen) go(linkTo({ since: today, until: today, zone }), { replace: true });
  }, [isChosen]);
  const q = useSettled(route.q);
  // With the archive's state in it, so that they are read again as soon as that changes.
  const search = { from, to, zone, q, ns, archive: String(!frame.isArchiveDown) };
  const url = urlOf("runs", { ...search, status, after });
  const totals = usePolled<RunTotals>(urlOf("totals", search), RUNS_POLL_MS);
  const found = usePolled<Found>(url, RUNS_POLL_MS, "runs");
  const view = found.error ? undefined : found.value;
  const isCurrent = found.from === url && q === route.q;
  useLayoutEffect(() => void (isCurrent && releaseKeys()));
  useScrollMemory(view && found.from?.replace(/&archive=\w+/, ""), isCurrent);
  useFocusOnNewPage(view && new URLSearchParams(found.from).get("after"));

  const nameOf = (row: Partial<RunRow>): VNode => (
    <>
      {frame.spansNamespaces ? row.job : row.job?.split("/")[1]}
      {row.isDeleted && <span class="muted"> (deleted)</span>}
    </>
  );
  const choose = (since?: string, until?: string): void => go(linkTo({ since, until, zone, after: undefined }));

  const none = frame.isArchiveDown
    ? "No job's own history has such a run. The archive may, once it can be read again."
    : "No run matches.";

  return (
    <>
      <h1 tabindex={-1}>Runs</h1>
      {banners}
      <div class="bar tools">
        <StatusChoice
          current={status}
          totals={totals.error || frame.isArchiveDown ? undefined : totals.value}
          link={(show) => linkTo({ show, after: undefined })}
        />
        {frame.spansNamespaces && <NamespaceChoice namespaces={found.value?.namespaces ?? []} />}
        <Search label="Search runs" placeholder="Job, run, error, requester or argument" />
        <Period from={from} to={to} zone={zone} changed={choose} />
      </div>
      <Trouble error={found.error} />
      {!frame.isArchiveDown && <Awaited count={view?.awaited} />}
      <section class="card" aria-label="Runs" aria-busy={!isCurrent}>
        {!!view?.rows.length && <RunTable rows={view.rows} zone={zone} now={frame.now} nameOf={nameOf} />}
        {!view?.rows.length && <p class="empty">{view ? none : found.error ? "No answer." : "Looking…"}</p>}
        {view && (
          <div class="bar">
            <small>
              Runs that were due or ended in this period.
              {!frame.hasArchive && " There is no archive, so these are only the few that each job keeps."}
            </small>
            <RunPages field="after" next={view.next} />
          </div>
        )}
      </section>
    </>
  );
}

export function Awaited({ count }: { count: number | undefined }): VNode | null {
  if (!count) return null;
  return <p class="banner warn">The archive has yet to get {counted(count, "run")}, which may be missing here.</p>;
}
