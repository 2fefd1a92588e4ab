import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { Filter, JobRow, Overview, SetRow } from "../views.js";
import { ActionButton, type ButtonProps } from "./actions.js";
import { urlOf } from "./api.js";
import { catchUp, replay, replaySet, runNow, steerList, suspendOrResume } from "./buttons.js";
import { counted, relative } from "./format.js";
import { releaseKeys, useFocusOnNewPage } from "./keyboard.js";
import {
  HEALTH,
  HealthPill,
  JobLinks,
  LabelLinks,
  NamespaceChoice,
  Pages,
  Pill,
  ProgressBar,
  Search,
  Segments,
  Suspended,
  Time,
} from "./parts.js";
import { usePolled, useSettled } from "./polling.js";
import { jobLink, linkTo, type Route } from "./route.js";
import { Axis, Legend, ReachChoice, Timeline } from "./timeline.js";

const FILTERS: Record<Filter, string> = {
  all: "All",
  attention: "Needs attention",
  running: "Running",
  suspended: "Suspended",
};

const DELETED_POLL_MS = 60_000;

interface OverviewProps {
  view: Overview;
  /** What `view` is the answer to. The address may have moved on, and then it is not current. */
  route: Route;
  isCurrent: boolean;
  banners: ComponentChildren;
}

export function OverviewPage({ view, route, isCurrent, banners }: OverviewProps): VNode {
  const { page, pageSize, matching } = view;
  const last = Math.min(page * pageSize, matching);
  useLayoutEffect(() => void (isCurrent && releaseKeys()));
  useFocusOnNewPage(page);
  const filters = Object.entries(FILTERS).map(([filter, label]) => ({
    content: (
      <>
        {label}
        <span>{view.counts[filter as Filter].toLocaleString()}</span>
      </>
    ),
    href: linkTo({ show: filter === "all" ? undefined : filter, page: undefined }),
    isCurrent: filter === (route.show ?? "all"),
  }));
  return (
    <>
      <div class="bar">
        <div>
          {route.set && <a href={linkTo({ set: undefined, page: undefined })}>← All jobs</a>}
          <h1 tabindex={-1}>{headline(view, route)}</h1>
        </div>
        <ListButtons view={view} route={route} />
      </div>
      {banners}
      <div class="bar tools">
        <Segments label="Which jobs" choices={filters} />
        {view.spansNamespaces && <NamespaceChoice namespaces={view.namespaces} />}
        <Search label="Search jobs" placeholder="Name, handler, error or label=value" />
        <ReachChoice frame={view} />
      </div>
      <section class="card" aria-busy={!isCurrent}>
        {view.rows.length > 0 ? (
          <>
            <Table view={view} />
            <div class="bar">
              <Legend />
              <Pages
                page={page}
                hasMore={last < matching}
                text={`${(page - 1) * pageSize + 1}–${last} of ${matching.toLocaleString()}`}
              />
            </div>
          </>
        ) : (
          <Nothing route={route} />
        )}
      </section>
      <Deleted view={view} q={route.q} />
    </>
  );
}

/** Only for a list that has been narrowed, so that no one press stops every job. */
function ListButtons({ view, route }: Pick<OverviewProps, "view" | "route">): VNode | null {
  const { q, ns, set, show } = route;
  if (!(q || ns || set || show) || view.rows.length === 0) return null;
  const mayAct = view.rows.some((row) => row.mayAct);
  return (
    <div class="buttons">
      {set && view.failing > 0 && <ActionButton {...replaySet(set, mayAct)} />}
      <ActionButton {...steerList("suspend", view, route)} />
      <ActionButton {...steerList("resume", view, route)} />
      <ActionButton {...steerList("catch-up", view, route)} />
    </div>
  );
}

function headline({ counts: { all, attention } }: Overview, { q, ns, set }: Route): string {
  const jobs = `${counted(all, q || ns ? "matching job" : "job")}${set ? ` in the set ${set.split("/").at(-1)}` : ""}`;
  if (attention > 0) return `${attention.toLocaleString()} of ${jobs} ${attention === 1 ? "needs" : "need"} attention`;
  if (all > 0) return `${jobs}, none failing`;
  return q || ns || set ? "No job matches" : "No jobs";
}

function Nothing({ route: { q, show, ns, set } }: { route: Route }): VNode {
  if (!(q || show || ns || set)) return <p class="empty">There are no ScheduledJobs here yet.</p>;
  return (
    <p class="empty">
      {q ? (
        <>
          Nothing here matches “<bdi>{q}</bdi>”.
        </>
      ) : (
        "None at the moment."
      )}{" "}
      <a href="#">Show all jobs</a>.
    </p>
  );
}

function Deleted({ view, q }: { view: Overview; q: string | undefined }): VNode | null {
  const isWanted = useSettled(q) === q && !!q && view.hasArchive;
  const { value: ids = [] } = usePolled<string[]>(isWanted ? urlOf("deleted", { q }) : undefined, DELETED_POLL_MS);
  if (ids.length === 0) return null;
  return (
    <p class="muted deleted">
      Deleted, with runs in the archive:
      {ids.map((id) => (
        <a href={jobLink(id)}>{view.spansNamespaces ? id : id.split("/")[1]}</a>
      ))}
    </p>
  );
}

/** While the pointer is on a button the rows keep their order and their buttons, so that nothing slides under the click. */
function Table({ view }: { view: Overview }): VNode {
  const [isPointed, setPointed] = useState(false);
  const held = useRef(view.rows);
  if (!isPointed) held.current = view.rows;
  const ids = held.current.map(({ id }) => id);
  const place = ({ id }: JobRow | SetRow): number => [...ids, id].indexOf(id);
  const pointed = ({ target, pointerType }: PointerEvent): void =>
    setPointed(pointerType === "mouse" && (target as Element).matches("button"));

  return (
    <table class="jobs" onPointerOver={pointed} onPointerLeave={() => setPointed(false)}>
      <thead>
        <tr>
          <th class="job" scope="col">
            Job
          </th>
          <th class="state" scope="col">
            Status
          </th>
          <th class="when" scope="col">
            <Axis frame={view} />
          </th>
          <th class="next" scope="col">
            Next run
          </th>
          <th class="actions" scope="col">
            <span class="unseen">Action</span>
          </th>
        </tr>
      </thead>
      <tbody>
        {view.rows
          .toSorted((a, b) => place(a) - place(b))
          .map((row) => {
            if ("set" in row) return <SetLine key={`set ${row.id}`} row={row} view={view} />;
            const before = held.current.find((each): each is JobRow => each.id === row.id && !("set" in each));
            return <JobLine key={row.id} job={row} view={view} button={likeliestButton(row, before ?? row)} />;
          })}
      </tbody>
    </table>
  );
}

/** `before` is the job as it was when the pointer came. Never Cancel, which a run's end would turn into Run now. */
function likeliestButton(job: JobRow, before: JobRow): ButtonProps {
  if (before.health === "behind") return catchUp(job);
  if (!before.failedRunId || before.health !== "failing")
    return before.health === "suspended" ? suspendOrResume(before) : runNow(job);
  const button = replay(job, { id: before.failedRunId, status: "Failed" });
  return job.failedRunId ? button : { ...button, intent: undefined };
}

function JobLine({ job, view, button }: { job: JobRow; view: Overview; button: ButtonProps }): VNode {
  const { id, name, words, problem, lastRun } = job;
  const nextRunAt = lastRun?.nextAttemptAt ?? job.nextRunAt;
  const ranAt = lastRun?.finishedAt ?? lastRun?.startedAt;
  const ran = ranAt
    ? `${lastRun?.finishedAt ? "ran" : "began"} ${relative(ranAt, view.now)}`
    : lastRun
      ? ""
      : view.hasArchive
        ? ""
        : "has not run";
  return (
    <tr class={HEALTH[job.health].tone}>
      <th class="job" scope="row">
        <a href={jobLink(id)} data-row={id}>
          {view.spansNamespaces && <span class="muted">{job.namespace}/</span>}
          {name}
        </a>
        <small title={job.schedule}>{words}</small>
        {job.suspended && (job.suspension || job.health !== "suspended") && (
          <small>
            <Suspended job={job} now={view.now} />
          </small>
        )}
        {job.suspended && job.owedCount > 0 && <small>It owes {counted(job.owedCount, "run")}.</small>}
        {view.isByLabel && (
          <small>
            <LabelLinks labels={job.labels} />
          </small>
        )}
        {job.upstream && <small>{job.upstream}</small>}
        {problem && <code>{problem}</code>}
        {job.atFault.length > 0 && (
          <small>
            At fault: <JobLinks namespace={job.namespace} names={job.atFault} />
          </small>
        )}
        {lastRun?.progress && <ProgressBar {...lastRun.progress} />}
      </th>
      <td class="state">
        <HealthPill job={job} hasArchive={view.hasArchive} />
        <small>{job.due ? "due or under way" : ran}</small>
      </td>
      <td class="when">
        <Timeline job={job} frame={view} />
      </td>
      <td class="next">
        {nextRunAt ? (
          <>
            {lastRun?.nextAttemptAt && "goes again "}
            {job.due ? "now" : relative(nextRunAt, view.now)}
            <small>
              <Time at={nextRunAt} zone={job.timezone} />
            </small>
          </>
        ) : (
          <span class="muted">
            {job.suspended ? "suspended" : job.isManual ? "on request" : job.after ? job.schedule : "none"}
          </span>
        )}
      </td>
      <td class="actions">
        <ActionButton {...button} />
      </td>
    </tr>
  );
}

function SetLine({
  row: { id, set, namespace, folded, counts, mayAct },
  view,
}: {
  row: SetRow;
  view: Overview;
}): VNode {
  return (
    <tr class={counts[0] && HEALTH[counts[0][0]].tone}>
      <th class="job" scope="row">
        <a href={linkTo({ set: id, page: undefined })} data-row={`set ${id}`}>
          {view.spansNamespaces && <span class="muted">{namespace}/</span>}
          {set} ›
        </a>
        <small>{counted(folded, "job")} of this set, folded</small>
      </th>
      <td class="counts" colSpan={3}>
        {counts.map(([state, count]) => (
          <Pill
            key={state}
            tone={HEALTH[state].tone}
            label={`${count.toLocaleString()} ${HEALTH[state].label.toLowerCase()}`}
          />
        ))}
      </td>
      <td class="actions">{counts[0]?.[0] === "failing" && <ActionButton {...replaySet(id, mayAct)} />}</td>
    </tr>
  );
}
