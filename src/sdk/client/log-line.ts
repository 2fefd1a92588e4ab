import type { Run } from "../../resource/scheduled-job.js";
import { isRepeat } from "../../runs/outcome.js";
import { formatDuration } from "../../time/duration.js";

/** A line of the engine's logger, or of a handler's `context.log`. A handler may put anything in any field. */
export type LogRecord = Record<string, unknown>;

export interface LogLine {
  time: string;
  /** Absent for plain output. */
  level?: string;
  /** For people. A stack follows on lines of its own. */
  text: string;
}

const CONTEXT_FIELDS = ["level", "time", "msg", "job", "runId", "attempt"];
/** These say nothing about the handler. */
const ENGINE_FRAME = /^\s+at .*(node:internal|node:async_hooks|[\\/]handlers[\\/](invoke|attempt|containment)\.[jt]s)/;

/** Undefined for plain output, JSON of the app's own included. */
export function parseRecord(line: string): LogRecord | undefined {
  if (!line.startsWith('{"level":"')) return undefined;
  try {
    return JSON.parse(line) as LogRecord;
  } catch {
    return undefined;
  }
}

/** The run whose change the engine logged with this record. */
export function recordedRun({ handler, run, runId }: LogRecord): Run | undefined {
  return handler && runId && (run as Run | undefined)?.id === runId ? (run as Run) : undefined;
}

export function describeRecord(record: LogRecord): string {
  const run = recordedRun(record);
  if (run) return describeRun(run, Date.parse(String(record.time)));
  const { stack, err, ...rest } = record;
  const errStack = (err as LogRecord | undefined)?.stack;
  const stacks = [stack, errStack].filter((each) => typeof each === "string");
  const fields = Object.entries({
    ...rest,
    stack: typeof stack === "string" ? undefined : stack,
    err: typeof errStack === "string" ? undefined : err,
  })
    .filter(([key, value]) => value !== undefined && !CONTEXT_FIELDS.includes(key))
    .map(([key, value]) => `${key}=${JSON.stringify(value)}`);
  const message = typeof record.msg === "string" ? record.msg : JSON.stringify(record.msg);
  const frames = stacks.flatMap((each) => each.split("\n")).filter((frame) => !ENGINE_FRAME.test(frame));
  return [[message, ...fields].filter(Boolean).join(" "), ...frames].join("\n");
}

function describeRun(run: Run, now: number): string {
  const { status, attempts = 1, trigger, durationMs, error, reason, count, nextAttemptAt } = run;
  const wait = formatDuration(Math.max(0, Date.parse(nextAttemptAt ?? "") - now) || 0);
  const asked = trigger === "Schedule" ? "" : ` (${trigger.toLowerCase()})`;
  switch (status) {
    case "Running":
      return error ?? `started${asked}${attempts > 1 ? `, attempt ${attempts}` : ""}`;
    case "Succeeded":
      return durationMs === undefined ? "succeeded" : `succeeded in ${durationMs} ms`;
    case "Retrying":
      if (isRepeat(run)) return `attempt ${attempts} was cut short, and goes again: ${error}`;
      return `attempt ${attempts} failed, again in ${wait}: ${error}`;
    case "Deferred":
      return `deferred for ${wait}`;
    case "Skipped":
    case "Missed":
      return `${status.toLowerCase()} ${count} (${reason})`;
    default:
      return [status.toLowerCase(), error].filter(Boolean).join(": ");
  }
}
