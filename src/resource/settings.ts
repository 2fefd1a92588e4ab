import { intervalCadence, type Cadence } from "../time/cadence.js";
import { cronCadence } from "../time/cron.js";
import { formatDuration, parseDuration } from "../time/duration.js";
import { quote, ScheduleError } from "../time/errors.js";
import type { Schema } from "./json-schema.js";
import { DEFINED_IN_CODE_LABEL } from "./names.js";
import type { CatchUp, Cursor, Manifest, Mode, ScheduledJobSpec } from "./scheduled-job.js";
import { DEFAULTS, specSchema } from "./spec-schema.js";

const MAX_ARGS_BYTES = 16 * 1024;

/** What "late" means, for catchUp: None, for context.catchUp and for health. */
export const LATE_AFTER_MS = 60_000;

/** Why a job is not Ready. The message names the value and the fix. */
export interface Problem {
  reason: "InvalidSchedule" | "InvalidHandler" | "NoPodTemplate" | "UnknownField" | "CursorAhead";
  message: string;
}

/** What decides a job's occurrences: cron in a zone, or an interval. */
export type Timing = Pick<Cursor, "cron" | "timezone" | "intervalSeconds">;

/** A spec with its defaults filled in and its durations parsed. */
export interface Settings {
  timing: Timing;
  mode: Mode;
  suspend: boolean;
  catchUp: CatchUp;
  startingDeadlineMs: number;
  timeoutMs: number;
  maxAttempts: number;
  backoffMs: number;
  jitterMs: number;
  historyLimit: { succeeded: number; failed: number };
  startTimeoutMs: number;
  concurrencyLimit: number;
  /** With a problem nothing may start, and the other fields serve only to finish a run under way. */
  problem: Problem | undefined;
}

export function readSettings({ spec }: { spec: ScheduledJobSpec }, defaultTimezone = "UTC"): Settings {
  const faults: string[] = [];
  function checked<T>(field: string, read: () => T): T | undefined {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof ScheduleError)) throw error;
      faults.push(field ? `${field}: ${error.message}` : error.message);
      return undefined;
    }
  }
  const duration = (field: string, value: string | number | undefined): number | undefined =>
    value === undefined ? undefined : checked(field, () => parseDuration(value));

  const timing: Timing =
    spec.cron === undefined
      ? { intervalSeconds: (duration("interval", spec.interval) ?? 0) / 1000 }
      : { cron: spec.cron.trim().replace(/\s+/g, " "), timezone: spec.timezone ?? defaultTimezone };
  checked("", () => cadenceOf(timing, 0));

  const mode = spec.mode ?? DEFAULTS.mode;
  const settings = {
    timing,
    mode,
    suspend: spec.suspend ?? DEFAULTS.suspend,
    catchUp: spec.catchUp ?? DEFAULTS.catchUp,
    startingDeadlineMs: duration("startingDeadline", spec.startingDeadline) ?? Infinity,
    timeoutMs:
      duration("timeout", spec.timeout) ?? parseDuration(DEFAULTS.timeout[mode === "Job" ? mode : "InProcess"]),
    maxAttempts: spec.retry?.maxAttempts ?? DEFAULTS.maxAttempts,
    backoffMs: duration("retry.backoff", spec.retry?.backoff) ?? parseDuration(DEFAULTS.backoff),
    jitterMs: duration("jitter", spec.jitter) ?? 0,
    historyLimit: { ...DEFAULTS.historyLimit, ...spec.historyLimit },
    startTimeoutMs: duration("job.startTimeout", spec.job?.startTimeout) ?? parseDuration(DEFAULTS.startTimeout),
    concurrencyLimit: spec.concurrency?.limit ?? DEFAULTS.concurrencyLimit,
  };
  const invalid: Problem | undefined = faults[0] ? { reason: "InvalidSchedule", message: faults.join(" ") } : undefined;
  return { ...settings, problem: unknownFieldProblem(spec) ?? invalid ?? argsProblem(spec) };
}

/** The jobs whose runs count together against `concurrency.limit`, in words that can be shown. */
export function groupOf({ metadata, spec }: Manifest): string {
  if (spec.concurrency?.group) return `the group ${spec.concurrency.group}`;
  // Every job of a schedule has that schedule as its handler.
  return metadata.labels?.[DEFINED_IN_CODE_LABEL] ? `the job ${metadata.name}` : `the handler ${spec.handler}`;
}

/** The CRD may be newer than this scheduler. To ignore a field could be to run a job that was told not to. */
function unknownFieldProblem(spec: ScheduledJobSpec): Problem | undefined {
  const unknown = findUnknown(spec, specSchema, "spec");
  if (unknown.length === 0) return undefined;
  return {
    reason: "UnknownField",
    message: `This version of scheduledjobs does not know ${unknown.join(", ")}. Upgrade the package in the app's image, or remove that.`,
  };
}

function findUnknown(value: unknown, { properties, enum: choices }: Schema, path: string): string[] {
  if (value === undefined || value === null) return [];
  if (choices) return choices.includes(value as string) ? [] : [`${path}: ${quote(value)}`];
  if (!properties) return [];
  return Object.entries(value).flatMap(([key, field]) =>
    Object.hasOwn(properties, key) ? findUnknown(field, properties[key]!, `${path}.${key}`) : `${path}.${key}`,
  );
}

/** CEL cannot measure an object of unknown shape, so the API server lets this through. */
function argsProblem({ args }: ScheduledJobSpec): Problem | undefined {
  const bytes = Buffer.byteLength(JSON.stringify(args ?? {}));
  if (bytes <= MAX_ARGS_BYTES) return undefined;
  return {
    reason: "InvalidHandler",
    message: `args is ${bytes} bytes, over the limit of 16 KiB. Store the data elsewhere and pass its name.`,
  };
}

/** Undefined for an empty timing. `anchor` is any one occurrence of an interval. */
export function cadenceOf({ cron, timezone, intervalSeconds }: Timing, anchor: number): Cadence | undefined {
  if (cron !== undefined) return cronCadence(cron, timezone ?? "UTC");
  return intervalSeconds ? intervalCadence(intervalSeconds * 1000, anchor) : undefined;
}

export function displayTiming({ cron, intervalSeconds }: Timing): string | undefined {
  return cron ?? (intervalSeconds ? `every ${formatDuration(intervalSeconds * 1000)}` : undefined);
}
