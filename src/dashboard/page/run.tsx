// The run that a job's page shows in full, with its log.
import type { ComponentChildren, VNode } from "preact";
import { useLayoutEffect, useRef, useState } from "preact/hooks";
import type { JobDetail, RunLog, RunLookup, RunRow, ShownRun } from "../views.js";
import { ActionButton } from "./actions.js";
import { urlOf } from "./api.js";
import { replay, replayFromCheckpoint } from "./buttons.js";
import { duration, relative, requester, timeOfDay } from "./format.js";
import { OwedPanel } from "./owed.js";
import { Facts, JobLinks, jsonOf, ProgressBar, RUN_TONES, RunPill, Time, WithCode } from "./parts.js";
import { usePolled } from "./polling.js";
import { jobLink, linkTo, queryOf } from "./route.js";

const FAST_POLL_MS = 3000;
const SLOW_POLL_MS = 600_000;
/** The last lines of a run can reach its log after its status. */
const LOG_LAG_MS = 15_000;
const LEVEL_TONES: Record<string, string> = { fatal: "bad", error: "bad", warn: "warn" };
/** What a run's id has after its job's name. */
const AFTER_NAME = /-\d{8}t\d{6}(-[a-z]+(-after)?-\d+)?$/;

interface PanelProps {
  view: JobDetail;
  zone: string;
  /** The number of the one whose log is shown. */
  attempt: string | undefined;
}

export function RunPanel({ id, ...props }: PanelProps & { id: string }): VNode {
  const { view } = props;
  const inStatus = view.runs.find((run) => run.id === id);
  // An ended run stays on screen when it leaves the history.
  const seen = useRef<ShownRun | undefined>(undefined);
  seen.current = inStatus ?? seen.current;
  const needsArchive = view.hasArchive && (!inStatus || (!!inStatus.finishedAt && !inStatus.givenArgs));
  const url =
    needsArchive || !inStatus || view.job?.followers.length ? urlOf("run", { job: view.id, run: id }) : undefined;
  const { value: found, error } = usePolled<RunLookup>(url, FAST_POLL_MS);
  const known = inStatus ?? found?.archived ?? (seen.current?.finishedAt ? seen.current : undefined);

  if (known) {
    const run = { ...known, givenArgs: known.givenArgs ?? found?.archived?.givenArgs };
    return <Details {...props} run={run} following={found?.following ?? []} isKept={!!inStatus || view.hasArchive} />;
  }
  if (found?.owed && view.job) return <OwedPanel job={view.job} occurrence={found.owed} zone={props.zone} />;
  const absent = seen.current
    ? "This run has ended, and is no longer in the history."
    : `There is no such run in the job's history${view.hasArchive ? ", or in the archive" : ", which keeps only the latest"}.`;
  const waiting = view.isArchiveDown ? "It may be in the archive." : !found && (error?.message ?? "Looking…");
  return (
    <section class="card run" aria-label="Selected run">
      <p class="empty">
        <code>{id}</code>
        <br />
        {waiting || absent}
      </p>
    </section>
  );
}

type RunProps = PanelProps & { run: ShownRun; isKept: boolean };

function Details({ following, ...props }: RunProps & { following: RunRow[] }): VNode {
  const { view, run, zone, isKept } = props;
  const { job, runs, now } = view;
  const time = (at: string | undefined): ComponentChildren => at && <Time at={at} zone={zone} />;
  const link = (id: string, of = view.id): VNode =>
    view.hasArchive || of !== view.id || runs.some((each) => each.id === id) ? (
      <a href={jobLink(of, id)}>
        <code>{id}</code>
      </a>
    ) : (
      <code>{id}</code>
    );
  const links = (rows: Pick<RunRow, "job" | "run">[]): VNode[] | false =>
    rows.length > 0 &&
    rows.map((row) => (
      <div>
        {link(row.run.id, row.job)} <RunPill run={row.run} />
      </div>
    ));
  const isRange = (run.count ?? 1) > 1;
  const replays = runs.filter(({ retryOf, id }) => retryOf === run.id && id !== run.repairedBy);
  const going = job?.lastRun && !job.lastRun.finishedAt && job.lastRun.id !== run.id && job.lastRun;
  const canResume = job && isKept && run.status === "Failed" && !run.repairedBy;

  return (
    <section class="card run" aria-label="Selected run">
      <div class="bar">
        <RunPill run={run} />
        <h2>{run.id}</h2>
        <CopyLink job={view.id} run={run.id} />
        {job && (
          <ActionButton {...replay(job, run)} {...((!run.finishedAt || isRange || !isKept) && { intent: undefined })} />
        )}
      </div>
      {run.progress && <ProgressBar {...run.progress} />}
      <Facts
        of={{
          [isRange ? "From" : "Scheduled for"]: time(run.scheduledAt),
          Through: isRange && time(run.through),
          Started: time(run.startedAt),
          Duration: run.durationMs !== undefined && duration(run.durationMs, !!run.batchJob),
          Attempts: run.attempts !== undefined && `${run.attempts} of ${Math.max(run.attempts, job?.maxAttempts ?? 0)}`,
          Interruptions: run.interruptions,
          "Next attempt": run.nextAttemptAt && relative(run.nextAttemptAt, now),
          Reason: run.reason,
          "Job at fault": job && run.atFault && <JobLinks namespace={job.namespace} names={[run.atFault]} />,
          Summary: run.summary && <bdi>{run.summary}</bdi>,
          "Requested by": run.requestedBy && <bdi>{requester(run)}</bdi>,
          Arguments: run.givenArgs ? jsonOf(run.givenArgs) : !run.through && <UnknownArgs {...props} />,
          "Resumed from": run.resumedFrom && <code class="json">{run.resumedFrom}</code>,
          "Last checkpoint": run.checkpoint && (
            <>
              <code class="json">{run.checkpoint}</code>
              {canResume && <ActionButton {...replayFromCheckpoint(job, run)} />}
            </>
          ),
          Image: run.image && <code>{run.image}</code>,
          "Dismissed by": run.dismissedBy && <bdi>{run.dismissedBy}</bdi>,
          Follows: run.follows && link(run.follows, view.id.replace(/[^/]*$/, run.follows.replace(AFTER_NAME, ""))),
          "Followed by": links(following),
          "Replay of": run.retryOf && link(run.retryOf),
          [`${run.status}, and repaired by`]: run.repairedBy && link(run.repairedBy),
          "Replayed as": links(replays.map((each) => ({ job: view.id, run: each }))),
          "Going now": going && going.retryOf !== run.id && link(going.id),
        }}
      />
      {run.error && (
        <p class={`banner ${run.repairedBy ? "quiet" : RUN_TONES[run.status]}`}>
          <code>{run.error}</code>
        </p>
      )}
      {run.error && run.stack && (
        <details class="stack">
          <summary>Where it was thrown</summary>
          <pre>{run.stack}</pre>
        </details>
      )}
      <Attempts {...props} />
      <Log {...props} />
    </section>
  );
}

function UnknownArgs({ run }: RunProps): VNode {
  return (
    <>
      {jsonOf(run.args)}
      <small>{run.args ? "Over the" : "The"} job's own, which may have been edited since.</small>
    </>
  );
}

function Attempts({ run, zone, attempt: chosen }: RunProps): VNode | null {
  const { earlierAttempts = [], attempts: last = 1 } = run;
  if (earlierAttempts.length === 0) return null;
  const choice = (attempt: number | undefined, text: string): VNode => (
    <a href={linkTo({ attempt: attempt?.toString() })} aria-current={attempt?.toString() === chosen || undefined}>
      {text}
    </a>
  );
  return (
    <nav class="attempts-made" aria-label="Attempts">
      {earlierAttempts.map(({ attempt, startedAt, finishedAt, reason, error, resumedFrom }, index) => (
        <p>
          {/* An attempt that is cut short goes again under its number, and the two share one log. */}
          {earlierAttempts[index - 1]?.attempt === attempt
            ? `Attempt ${attempt}, again`
            : choice(attempt, `Attempt ${attempt}`)}{" "}
          <span class="muted">
            {[startedAt, finishedAt].map((at) => (at ? timeOfDay(at, zone) : "?")).join(" to ")} · {reason}
            {resumedFrom && <bdi> · resumed from {resumedFrom}</bdi>}
          </span>
          <code>{error}</code>
        </p>
      ))}
      <p>
        {!run.nextAttemptAt && (
          <>
            {choice(last, `Attempt ${last}${earlierAttempts.at(-1)?.attempt === last ? " again" : ""}, the latest`)}{" "}
            ·{" "}
          </>
        )}
        {choice(undefined, "The whole log")}
      </p>
    </nav>
  );
}

/** The address has no token, so a colleague opens it with their own dashboard and their own rights. */
function CopyLink({ job, run }: { job: string; run: string }): VNode {
  const [label, setLabel] = useState("Copy link");
  const copy = (): void =>
    // A page that is not served over HTTPS has no clipboard.
    void Promise.resolve(`${location.origin}${location.pathname}#${queryOf({ job, run })}`)
      .then((link) => navigator.clipboard.writeText(link))
      .then(
        () => setLabel("Copied"),
        () => setLabel("Not allowed"),
      )
      .then(() => setTimeout(() => setLabel("Copy link"), 2000));
  return <button onClick={copy}>{label}</button>;
}

/** A backfill of any other range would repeat work: that of a summary, of the CronJob, or of a catch-up. */
function isRangeLeftUndone({ count = 1, foldedSince, repairedBy, reason }: ShownRun): boolean {
  return count > 1 && !foldedSince && !repairedBy && reason !== "CronJob" && reason !== "AlreadyRan";
}

function Log({ view, run, zone, attempt, isKept }: RunProps): VNode {
  const isGrowing = !run.finishedAt || view.now - Date.parse(run.finishedAt) < LOG_LAG_MS;
  // The status is in the address only so that a change of it is read at once.
  const url = isKept ? urlOf("log", { job: view.id, run: run.id, attempt, status: run.status }) : undefined;
  const { value: log, error } = usePolled<RunLog>(url, isGrowing ? FAST_POLL_MS : SLOW_POLL_MS, `${run.id} ${attempt}`);
  const notes = [
    !isKept && "This run is no longer in the history.",
    isRangeLeftUndone(run) &&
      `To run these: \`scheduledjobs backfill ${view.job?.name} --from ${run.scheduledAt} --to ${run.through}\``,
    ...(error && isKept ? [`The log cannot be read: ${error.message}`] : (log?.notes ?? ["Reading the log…"])),
  ].filter((note) => typeof note === "string");

  return (
    <>
      {!!log?.lines.length && <Lines lines={log.lines} zone={zone} />}
      {notes.length > 0 && (
        <div class="notes">
          {notes.map((note) => (
            <small>
              <WithCode text={note} />
            </small>
          ))}
        </div>
      )}
    </>
  );
}

/** It opens at its end, where the failure is, and stays there as it grows. */
function Lines({ lines, zone }: { lines: RunLog["lines"]; zone: string | undefined }): VNode {
  const box = useRef<HTMLDivElement>(null);
  const wasAtEnd = !box.current || box.current.scrollTop + box.current.clientHeight >= box.current.scrollHeight - 4;
  useLayoutEffect(() => void (wasAtEnd && box.current?.scrollTo(0, box.current.scrollHeight)), [lines]);
  return (
    <div class="log" ref={box} tabindex={0} role="region" aria-label="Log">
      {lines.map(({ time, level = "", text, source }, at) => (
        <>
          {source !== lines[at - 1]?.source && <div class="source">Pod {source}</div>}
          <p class={LEVEL_TONES[level]}>
            <time title={time}>{timeOfDay(time, zone)}</time>
            <span>{text}</span>
          </p>
        </>
      ))}
    </div>
  );
}
