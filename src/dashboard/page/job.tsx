import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect } from "preact/hooks";
import type { DaySummary, JobDetail, JobFacts, JobRow, RunsPage, TakenRequest } from "../views.js";
import { ActionButton } from "./actions.js";
import { urlOf } from "./api.js";
import { cancelRequest, cancelRun, retryNow, runNow, suspendOrResume } from "./buttons.js";
import { Calendar } from "./calendar.js";
import { Chain } from "./chain.js";
import { counted, day, OWN_ZONE, relative, requester } from "./format.js";
import { RunTable, StatusChoice } from "./history.js";
import { Months } from "./months.js";
import { Owed } from "./owed.js";
import {
  Facts,
  HEALTH,
  HealthPill,
  JobLinks,
  jsonOf,
  LabelLinks,
  Pill,
  ProgressBar,
  RunPages,
  Suspended,
  Time,
  Trouble,
  WithCode,
} from "./parts.js";
import { Period } from "./period.js";
import { usePolled, type Polled } from "./polling.js";
import { currentRoute, daysLink, go, jobLink, linkTo, type Route } from "./route.js";
import { RunPanel } from "./run.js";
import { Awaited, RUNS_POLL_MS } from "./runs.js";
import { Axis, Legend, ReachChoice, Timeline } from "./timeline.js";

const REQUESTS_SHOWN = 5;
const DAYS_POLL_MS = 60_000;

export function JobPage({
  view,
  route,
  banners,
}: {
  view: JobDetail;
  route: Route;
  banners: ComponentChildren;
}): VNode {
  const { id, job } = view;
  const { from, to, status, older: after } = route;
  const zone = job?.timezone ?? route.zone ?? OWN_ZONE;
  const hasArchive = view.hasArchive && !view.isArchiveDown;
  const isArchived = hasArchive && (view.runs.length === 0 || !!(from ?? to ?? status ?? after));
  const url = isArchived ? urlOf("history", { job: id, from, to, zone, status, after }) : undefined;
  const archived = usePolled<RunsPage>(url, RUNS_POLL_MS);
  const days = usePolled<DaySummary[]>(hasArchive ? urlOf("days", { job: id, zone }) : undefined, DAYS_POLL_MS);

  const blockedRunId = job?.health === "blocked" ? job.owedPage.occurrences[0]?.runId : undefined;
  // The run that opens is put in the address, so that a later one does not take its place, and a link names it.
  const first = isArchived
    ? archived.value?.rows[0]?.run.id
    : (job?.failedRunId ?? blockedRunId ?? job?.lastRun?.id ?? view.runs[0]?.id);
  const runId = route.run ?? first;
  useLayoutEffect(() => {
    if (runId !== route.run || id !== route.job) go(linkTo({ job: id, run: runId }), { replace: true });
  }, [runId, route.run, id, route.job]);
  const isListed = job?.health === "failing" && job.owedCount > 0;
  const isExplainedBelow = isListed || job?.problem === view.runs.find((run) => run.id === runId)?.error;

  return (
    <>
      <Heading view={view} runId={runId} />
      {banners}
      {job?.problem && !isExplainedBelow && (
        <p class={`banner ${HEALTH[job.health].tone}`}>
          <WithCode text={job.problem} />
          {job.atFault.length > 0 && (
            <>
              {" "}
              At fault: <JobLinks namespace={job.namespace} names={job.atFault} />
            </>
          )}
        </p>
      )}
      {job?.suspended && (
        <p class="banner quiet">
          <Suspended job={job} now={view.now} />
        </p>
      )}
      {job?.upstream && job.atFault.length === 0 && (
        <p class="banner active">
          <a href={jobLink(`${job.namespace}/${job.after}`)}>{job.upstream}</a>. This job runs after it has succeeded.
        </p>
      )}
      {job && !view.isArchiveDown && <Undelivered {...job} />}
      {job && <Requests job={job} open={view.requests} />}
      {job && <Owed job={job} zone={zone} route={route} />}
      <div class={job && !job.isManual ? "split with-calendar" : "split"}>
        {job?.isInChain && <Chain job={job} from={from} run={runId} />}
        {job && !job.isManual && <Calendar job={job} route={route} archived={days.value ?? []} />}
        {job && (
          <section class="card about">
            <About job={job} view={view} zone={zone} archived={days.value ?? []} />
            <div class="bar">
              <Legend />
              <ReachChoice frame={view} />
            </div>
            <div class="span">
              <Axis frame={view} />
              <Timeline job={job} frame={view} />
            </div>
          </section>
        )}
        {hasArchive && <Months days={days} route={route} now={view.now} />}
        <History view={view} route={route} zone={zone} runId={runId} archived={isArchived ? archived : undefined} />
        {runId && <RunPanel key={runId} view={view} id={runId} zone={zone} attempt={route.attempt} />}
      </div>
    </>
  );
}

interface HistoryProps {
  view: JobDetail;
  route: Route;
  zone: string;
  runId: string | undefined;
  /** Undefined while the runs are those of the job's status. */
  archived: Polled<RunsPage> | undefined;
}

function History({ view, route, zone, runId, archived }: HistoryProps): VNode {
  const { id, job, now } = view;
  const rows = archived ? archived.value?.rows : view.runs.map((run) => ({ job: id, run }));
  const isChosen = view.hasArchive && !!(route.from ?? route.to ?? route.status ?? route.older);
  const link = (change: Route): string => linkTo({ ...change, older: undefined, run: undefined, attempt: undefined });
  const none = view.isArchiveDown
    ? "Its runs, if it has any, are in the archive."
    : isChosen || !job
      ? "The archive has no such run."
      : job.due
        ? "Its first run is due or under way."
        : "This job has not run yet.";

  return (
    <section class="card history" aria-label="History">
      {view.hasArchive && !view.isArchiveDown && (
        <div class="bar choices">
          <Period from={route.from} to={route.to} zone={zone} changed={(from, to) => go(daysLink({ from, to }))} />
          <StatusChoice current={route.status} link={(status) => link({ status })} />
          {isChosen && <a href={link({ from: undefined, to: undefined, status: undefined })}>Latest runs</a>}
        </div>
      )}
      <Trouble error={archived?.error} />
      <Awaited count={archived?.value?.awaited} />
      {job?.suspended && !isChosen && (
        <p class="bar muted">While it is suspended, its occurrences are skipped. They are listed once it is resumed.</p>
      )}
      {!!rows?.length && <RunTable rows={rows} zone={zone} now={now} selected={runId} />}
      {rows?.length === 0 && <p class="empty">{none}</p>}
      {archived?.value && (archived.value.next ?? route.older) && (
        <div class="bar">
          <RunPages field="older" next={archived.value.next} />
        </div>
      )}
    </section>
  );
}

/** Every button is always there, above all that can change its height, so that none slides under a finger. */
function Heading({
  view: { id, job, spansNamespaces, hasArchive },
  runId,
}: {
  view: JobDetail;
  runId: string | undefined;
}): VNode {
  return (
    <div class="heading">
      <a href={jobLink(undefined)}>← {currentRoute().view ? "Runs" : "All jobs"}</a>
      {job && (
        <div class="buttons">
          <ActionButton {...cancelRun(job, runId)} />
          <ActionButton {...retryNow(job, runId)} />
          <ActionButton {...suspendOrResume(job)} />
          <ActionButton {...runNow(job)} primary={job.health !== "failing"} />
        </div>
      )}
      <div class="title">
        <h1 tabindex={-1}>{spansNamespaces ? id : id.split("/")[1]}</h1>
        {job ? <HealthPill job={job} hasArchive={hasArchive} /> : <Pill label="No such job now" tone="quiet" />}
      </div>
      {job && (
        <p class="muted">
          {job.words}
          {job.schedule?.includes("*") && job.words !== job.schedule && (
            <>
              {" "}
              · <code>{job.schedule}</code>
            </>
          )}
        </p>
      )}
    </div>
  );
}

interface AboutProps {
  job: JobRow & JobFacts;
  view: JobDetail;
  zone: string;
  archived: DaySummary[];
}

function About({ job, view: { now, hasArchive }, zone, archived }: AboutProps): VNode {
  const archivedSuccess = archived.findLast(({ counts }) => counts.Succeeded);
  const noSuccess = hasArchive ? "None recent" : "Never";
  const when = (at: string | undefined): ComponentChildren =>
    at && (
      <>
        {relative(at, now)}
        <small>
          <Time at={at} zone={zone} />
        </small>
      </>
    );
  const waitsUntil = job.lastRun?.nextAttemptAt;
  const jobLinks = (names: string[]): VNode | false =>
    names.length > 0 && <JobLinks namespace={job.namespace} names={names} />;
  return (
    <Facts
      of={{
        [waitsUntil ? "Goes again" : job.due ? "Due or under way" : "Next run"]:
          when(waitsUntil ?? job.nextRunAt) ??
          (job.suspended ? "Suspended" : job.isManual ? "On request" : job.after ? `After ${job.after}` : "None"),
        "Last success":
          when(job.lastSuccessAt) ?? (archivedSuccess ? `${day(archivedSuccess.day)}, in the archive` : noSuccess),
        [job.isCommand ? "Command of" : "Handler"]: job.handler && <code>{job.handler}</code>,
        Settings: job.followsCronJob && "The CronJob's, unless this job sets its own",
        "Runs after": jobLinks(job.after ? [job.after] : []),
        "Followed by": jobLinks(job.followers),
        Mode: job.mode === "Job" ? "A Pod for each attempt" : "In process",
        Timeout: job.timeout,
        Attempts: `At most ${job.maxAttempts}`,
        "Catch-up": job.catchUp,
        Concurrency: job.concurrency,
        "Not on": job.except.join(", ").replaceAll("..", " to "),
        Arguments: jsonOf(job.args),
        Labels: Object.keys(job.labels).length > 0 && <LabelLinks labels={job.labels} />,
      }}
    />
  );
}

function Undelivered({ undelivered, dropped }: JobFacts): VNode | null {
  if (undelivered === 0) return null;
  return (
    <p class="banner warn">
      onRun or the archive has yet to get {counted(undelivered, "run")}
      {dropped > 0 && `, and gets ${dropped.toLocaleString()} only as a count`}. The scheduler's log says why.
    </p>
  );
}

const isSeries = ({ action, total = 1 }: TakenRequest): boolean => action === "Backfill" || total > 1;

function Requests({ job, open }: { job: JobRow; open: TakenRequest[] }): VNode | null {
  const pending = open.filter((request) => isSeries(request) || request.status === "Waiting");
  if (pending.length === 0) return null;
  return (
    <div class="banner active requests">
      {pending.slice(0, REQUESTS_SHOWN).map((request) => {
        const { id, action, total = 1, succeeded = 0, failed = 0, retryOf } = request;
        const by = request.requestedBy ? `, for ${requester(request)}` : "";
        return (
          <div key={id} class="bar">
            {isSeries(request) ? (
              <ProgressBar
                done={succeeded + failed}
                total={total}
                text={`${action.toLowerCase()}${by}${failed ? `, ${failed} failed` : ""}`}
              />
            ) : (
              <p>
                {retryOf ? `A replay of ${retryOf}` : action === "Replay" ? "A replay" : "A run"} waits its turn{by}.
              </p>
            )}
            <ActionButton {...cancelRequest(job, request)} />
          </div>
        );
      })}
      {pending.length > REQUESTS_SHOWN && <p>And {pending.length - REQUESTS_SHOWN} more.</p>}
    </div>
  );
}
