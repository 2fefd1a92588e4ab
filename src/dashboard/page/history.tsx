// A table of runs, and what chooses them: for one job's history and for the runs of all.
import type { VNode } from "preact";
import type { Run, RunRow, RunTotals } from "../views.js";
import { duration, relative, requester } from "./format.js";
import { RunPill, Segments, Time } from "./parts.js";
import { jobLink } from "./route.js";

const STATUSES = {
  All: undefined,
  Failed: "Failed",
  Missed: "Missed",
  Succeeded: "Succeeded",
  Other: "Skipped,Cancelled,Claimed,Queued,Running,Retrying,Deferred",
};

interface RunTableProps {
  rows: Pick<RunRow, "job" | "run">[];
  zone: string;
  now: number;
  selected?: string;
  /** Where the runs are of several jobs. */
  nameOf?(this: void, row: Pick<RunRow, "job" | "run">): VNode;
}

export function RunTable({ rows, zone, now, selected, nameOf }: RunTableProps): VNode {
  const longest = Math.max(1, ...rows.map(({ run }) => run.durationMs ?? 0));
  return (
    <table class="runs">
      <thead>
        <tr>
          <th scope="col">{nameOf ? "Job" : "Scheduled for"}</th>
          {nameOf && (
            <th scope="col" class="scheduled">
              Scheduled for
            </th>
          )}
          <th scope="col" class="state">
            Status
          </th>
          <th scope="col" class="attempts">
            Attempts
          </th>
          <th scope="col" class="duration">
            Duration
          </th>
        </tr>
      </thead>
      <tbody>
        {rows.map((row) => {
          const { job, run } = row;
          const time = <Time at={run.scheduledAt} zone={zone} />;
          return (
            <tr key={`${job} ${run.id} ${run.through ? run.reason : ""}`}>
              <th scope="row">
                <a
                  href={jobLink(job, run.id)}
                  data-row={run.id}
                  onClick={showRun}
                  aria-current={run.id === selected || undefined}
                >
                  {nameOf?.(row) ?? time}
                </a>
                <small>
                  {remarksOn(run, now).map((remark, at) => (
                    <>
                      {at > 0 && " · "}
                      <bdi>{remark}</bdi>
                    </>
                  ))}
                </small>
              </th>
              {nameOf && <td class="scheduled">{time}</td>}
              <td class="state">
                <RunPill run={run} />
              </td>
              <td class="attempts">{run.attempts}</td>
              <td class="duration">
                {run.durationMs !== undefined && (
                  <Duration ms={run.durationMs} inPod={!!run.batchJob} longest={longest} />
                )}
              </td>
            </tr>
          );
        })}
      </tbody>
    </table>
  );
}

interface StatusChoiceProps {
  current?: string;
  totals?: RunTotals;
  link(this: void, status?: string): string;
}

export function StatusChoice({ current, totals, link }: StatusChoiceProps): VNode {
  const totalOf = (statuses: string | undefined): number =>
    Object.entries(totals ?? {})
      .filter(([status]) => statuses?.split(",").includes(status) ?? true)
      .reduce((sum, [, count]) => sum + count, 0);
  const choices = Object.entries(STATUSES).map(([label, status]) => ({
    content: (
      <>
        {label}
        {totals && <span> {totalOf(status).toLocaleString()}</span>}
      </>
    ),
    href: link(status),
    isCurrent: status === current,
  }));
  return <Segments label="Which runs" choices={choices} />;
}

/** On a narrow screen the run opens above the list, out of sight. */
function showRun(): void {
  setTimeout(() => document.querySelector(".run")?.scrollIntoView({ block: "nearest" }));
}

function remarksOn(run: Run, now: number): string[] {
  return [
    relative(run.startedAt ?? run.scheduledAt, now),
    run.trigger !== "Schedule" && run.trigger,
    run.catchUp && "Catch-up",
    run.error ?? run.summary ?? run.progress?.text ?? run.reason,
    requester(run),
    run.dismissedBy && `dismissed by ${run.dismissedBy}`,
  ].filter((remark) => typeof remark === "string");
}

function Duration({ ms, inPod, longest }: { ms: number; inPod: boolean; longest: number }): VNode {
  const share = Math.max(3, Math.round((100 * ms) / longest));
  return (
    <>
      {duration(ms, inPod)}
      <svg aria-hidden>
        <rect x={`${100 - share}%`} width={`${share}%`} height="100%" rx={1.5} />
      </svg>
    </>
  );
}
