import type { Run } from "../api/scheduled-job.js";
import { isRepeat } from "../rules/outcome.js";
import { formatDuration } from "../schedule/duration.js";

import { OWN_FIELDS, RENAMED } from "../handlers/run-logger.js";
import { parseTime } from "../lib/parse-time.js";

/** A line of the scheduler's logger, or of a handler's `context.log`. A handler may put anything in any field. */
export type LogRecord = Record<string, unknown>;

export interface LogLine {
  time: string;
  /** Absent for plain output. */
  level?: string;
  /** For people. A stack follows on lines of its own. */
  text: string;
}

/** Stack frames of Node and of this package, which say nothing about the handler. */
const INTERNAL_FRAME = /^\s+at .*(node:internal|node:async_hooks|[\\/]scheduledjobs[\\/]dist[\\/])/;

/** Undefined for plain output, JSON of the app's own included. */
export function parseRecord(line: string): LogRecord | undefined {
  if (!/^\{"level":"\w+","time":"/.test(line)) return undefined;
  try {
    return JSON.parse(line) as LogRecord;
  } catch {
    return undefined;
  }
}

/** The run whose change the controller logged with this record. */
export function recordedRun({ handler, run, runId, attempt }: LogRecord): Run | undefined {
  return handler && runId && attempt === undefined && (run as Run | undefined)?.id === runId ? (run as Run) : undefined;
}

export function describeRecord(record: LogRecord): string {
  const run = recordedRun(record);
  if (run) return describeRun(run, parseTime(String(record.time)));
  const stacks: string[] = [];
  // Without a run's id, it is from the app's own logger, and these are the app's own fields.
  const hidden = record.runId ? OWN_FIELDS : ["level", "time", "msg"];
  const fields = Object.entries(record).flatMap(([key, value]) => {
    if (hidden.includes(key)) return [];
    const name = key.startsWith(RENAMED) ? key.slice(RENAMED.length) : key;
    const { stack, ...others } = (key === "stack" ? { stack: value } : Object(value)) as LogRecord;
    if (typeof stack !== "string") return `${name}=${JSON.stringify(value)}`;
    stacks.push(stack);
    return Object.entries(others)
      .filter(([field]) => !["type", "name", "message"].includes(field))
      .map(([field, detail]) => `${name}.${field}=${JSON.stringify(detail)}`);
  });
  const message = typeof record.msg === "string" ? record.msg : JSON.stringify(record.msg);
  const frames = stacks.flatMap((each) => each.split("\n")).filter((frame) => !INTERNAL_FRAME.test(frame));
  return [[message, ...fields].filter(Boolean).join(" "), ...frames].join("\n");
}

function describeRun(run: Run, loggedAt: number | undefined): string {
  const { status, attempts = 1, trigger, durationMs, error, reason, count, nextAttemptAt } = run;
  const retryAt = parseTime(nextAttemptAt);
  const wait = formatDuration(retryAt === undefined || loggedAt === undefined ? 0 : Math.max(0, retryAt - loggedAt));
  const asked = trigger === "Schedule" ? "" : ` (${trigger.toLowerCase()})`;
  switch (status) {
    case "Running":
      return error ?? `started${asked}${attempts > 1 ? `, attempt ${attempts}` : ""}`;
    case "Succeeded":
      return durationMs === undefined
        ? "succeeded"
        : `succeeded in ${durationMs} ms${run.summary ? `: ${run.summary}` : ""}`;
    case "Retrying":
      if (isRepeat(run)) return `attempt ${attempts} was cut short, and goes again: ${error}`;
      return `attempt ${attempts} failed, again in ${wait}: ${error}`;
    case "Deferred":
      return `deferred for ${wait}`;
    case "Skipped":
    case "Missed":
      return count ? `${status.toLowerCase()} ${count} (${reason})` : `skipped: ${run.summary}`;
    default:
      return [status.toLowerCase(), error].filter(Boolean).join(": ");
  }
}
