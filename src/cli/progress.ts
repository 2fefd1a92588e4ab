import type { Progress, Run } from "../api/scheduled-job.js";
import type { RequestProgress } from "../client/client.js";
import { elapsed } from "./terminal.js";

const BAR_WIDTH = 20;

/** One line on where a request stands. It changes only when there is news. */
export function describeProgress({ request, run, outage }: RequestProgress): string {
  if (outage) return "The API server is not answering; still waiting.";
  const { succeeded = 0, failed = 0, total = 1 } = request;
  if (request.action === "Backfill") {
    const trouble = run?.error ? `; ${run.id} ${describeRun(run)}` : "";
    return `${succeeded + failed}/${total} done${failed ? `, ${failed} failed` : ""}${trouble}`;
  }
  if (run) return `${run.id} ${describeRun(run)}`;
  // A small historyLimit can drop the run before it is seen to end.
  if (request.runId) return `${request.runId} ${succeeded ? "Succeeded" : "Failed"}`;
  return request.status === "Cancelled" ? "Cancelled before it started" : "Waiting";
}

function describeRun({
  status,
  attempts = 1,
  durationMs,
  nextAttemptAt,
  finishedAt,
  error,
  progress,
  summary,
  batchJob,
}: Run): string {
  const details = [
    attempts > 1 || status === "Retrying" ? `attempt ${attempts}` : "",
    finishedAt && durationMs !== undefined ? elapsed(durationMs, batchJob !== undefined) : "",
    nextAttemptAt ? `again at ${nextAttemptAt}` : "",
  ].filter(Boolean);
  const said = error ?? summary ?? (progress && bar(progress));
  return `${status}${details.length > 0 ? ` (${details.join(", ")})` : ""}${said ? `: ${said}` : ""}`;
}

/** Such as "[##########----------] 150/300 invoiced". */
function bar({ text, done, total }: Progress): string {
  if (done === undefined || !total) return [done, text].filter((part) => part !== undefined).join(" ");
  const filled = Math.min(Math.floor((BAR_WIDTH * done) / total), BAR_WIDTH);
  return `[${"#".repeat(filled).padEnd(BAR_WIDTH, "-")}] ${done}/${total} ${text}`;
}
