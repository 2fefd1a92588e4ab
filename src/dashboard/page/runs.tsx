// Every job's runs in a period.
import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect } from "preact/hooks";
import type { Frame, RunRow, RunsPage as Found } from "../views.js";
import { urlOf } from "./api.js";
import { dateIn, OWN_ZONE } from "./format.js";
import { Period, RunTable, StatusChoice } from "./history.js";
import { releaseKeys } from "./keyboard.js";
import { NamespaceChoice, Pages, Search, Trouble } from "./parts.js";
import { usePolled, useSettled } from "./polling.js";
import { go, linkTo, useScrollMemory, type Route } from "./route.js";

export const RUNS_POLL_MS = 15_000;

export function RunsPage({ frame, route, banners }: { frame: Frame; route: Route; banners: ComponentChildren }): VNode {
  const { show: status, ns, page, zone = OWN_ZONE } = route;
  const today = dateIn(frame.now, OWN_ZONE);
  const [from, to] = (route.since ?? route.until) ? [route.since, route.until] : [today, today];
  const q = useSettled(route.q);
  // With the archive's state in it, so that they are read again as soon as that changes.
  const url = urlOf("runs", { from, to, zone, status, q, ns, page, archive: String(!frame.isArchiveDown) });
  const found = usePolled<Found>(url, RUNS_POLL_MS, "runs");
  const view = found.error ? undefined : found.value;
  const isCurrent = found.from === url && q === route.q;
  useLayoutEffect(() => void (isCurrent && releaseKeys()));
  useScrollMemory(view && `runs ${view.page}`, isCurrent);

  const nameOf = (row: Partial<RunRow>): VNode => (
    <>
      {frame.spansNamespaces ? row.job : row.job?.split("/")[1]}
      {row.isDeleted && <span class="muted"> (deleted)</span>}
    </>
  );
  // The zone goes into the address with the dates, so that a link means the same days to a colleague.
  const choose = (since?: string, until?: string): void => go(linkTo({ since, until, zone, page: undefined }));

  return (
    <>
      <h1 tabindex={-1}>Runs</h1>
      {banners}
      <div class="bar tools">
        <StatusChoice current={status} link={(show) => linkTo({ show, page: undefined })} />
        {frame.spansNamespaces && <NamespaceChoice namespaces={found.value?.namespaces ?? []} />}
        <Search label="Search runs" placeholder="Job, run, error or requester" />
        <Period from={from} to={to} zone={zone} changed={choose} />
      </div>
      <Trouble error={found.error} />
      <section class="card" aria-label="Runs" aria-busy={!isCurrent}>
        {!!view?.rows.length && <RunTable rows={view.rows} zone={zone} now={frame.now} nameOf={nameOf} />}
        {!view?.rows.length && (
          <p class="empty">{view ? "No run matches." : found.error ? "No answer." : "Looking…"}</p>
        )}
        {view && (
          <div class="bar">
            <small>
              Runs that were due or ended in this period.
              {!frame.hasArchive && " There is no archive, so these are only the few that each job keeps."}
            </small>
            <Pages field="page" {...view} />
          </div>
        )}
      </section>
    </>
  );
}
