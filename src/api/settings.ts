// Reads a spec into settings: defaults filled in, durations and times parsed, and any problem that keeps the job from
// running.
import { validateArgs } from "../lib/exact-json.js";
import type { Cadence } from "../schedule/cadence.js";
import { splitExpressions } from "../schedule/cron-fields.js";
import { cronCadence } from "../schedule/cron.js";
import { DAY, parseDuration, SECOND } from "../schedule/duration.js";
import { validateVisible, quote, ScheduleError } from "../schedule/errors.js";
import { parseExclusions } from "../schedule/exclusions.js";
import { formatInstant, parseEnd, parseInstant } from "../schedule/instant.js";
import { assertZone } from "../schedule/zone.js";
import type { Schema } from "./json-schema.js";
import { DEFINED_IN_CODE_LABEL, homeOf } from "./names.js";
import {
  cronJobNameOf,
  modeOf,
  schedulerOf,
  type Followed,
  type CatchUp,
  type Cursor,
  type Manifest,
  type Mode,
  type Overlap,
  type ScheduledJobSpec,
} from "./scheduled-job.js";
import { hasOwnSchedule } from "./spec-rules.js";
import { DEFAULTS, specSchema } from "./spec-schema.js";
import { cadenceOf, type Timing } from "./timing.js";

/** Stands for "no timeout", since every attempt has to store a number. */
export const NO_TIMEOUT_MS = 3650 * DAY;
const MAX_ARGS_BYTES = 16 * 1024;

/** What "late" means, for catchUp: None, for context.catchUp and for health. */
export const LATE_AFTER_MS = 60_000;

/** Why a job is not Ready. The message names the value and the fix. */
export interface Problem {
  reason:
    | "InvalidSchedule"
    | "InvalidAfter"
    | "InvalidHandler"
    | "NoPodTemplate"
    | "UnknownField"
    | "NotAllowed"
    | "CursorAhead"
    | "CronJobNotHandedOver";
  message: string;
}

/** A spec with its defaults filled in and its durations parsed. */
export interface Settings {
  timing: Timing;
  /** The schedule's end and its excluded dates, in the form that the cursor stores. */
  bounds: Pick<Cursor, "endAt" | "except">;
  /** The upstream job. With one, `timing` has only the chain's zone and a `startAt`. */
  after: string | undefined;
  isManual: boolean;
  isCommand: boolean;
  /** Under `job.follow`, the CronJob's settings. They are already merged into the other fields. */
  followed: Followed | undefined;
  /** Set while the job takes its schedule from a CronJob that has not been seen yet. */
  awaitsSchedule: boolean;
  overlap: Overlap;
  deleteAfterMs: number;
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

/** Settings are cached by spec object, because a job is decided several times for each version of it. */
const known = new WeakMap<ScheduledJobSpec, { defaultTimezone: string; settings: Settings }>();

export function readSettings(
  { spec, status }: { spec: ScheduledJobSpec; status?: { followed?: Followed } },
  defaultTimezone = "UTC",
): Settings {
  const before = known.get(spec);
  const followed = spec.job?.follow ? status?.followed : undefined;
  const takesDefault = spec.timezone === undefined && spec.interval === undefined;
  const isSame =
    before?.settings.followed === followed && (!takesDefault || before?.defaultTimezone === defaultTimezone);
  if (before && isSame) return before.settings;
  const settings = parseSpec(withFollowed(spec, followed), followed, defaultTimezone);
  known.set(spec, { defaultTimezone, settings });
  return settings;
}

/** The spec, with the CronJob's settings for the fields that it leaves out. */
export function withFollowed(spec: ScheduledJobSpec, followed: Followed | undefined): ScheduledJobSpec {
  if (!spec.job?.follow) return spec;
  const { cron, interval, manual, timezone = "UTC", overlap, startingDeadline, timeout, maxAttempts } = followed ?? {};
  const schedule = hasOwnSchedule(spec) ? {} : { cron, interval, manual };
  const hasZone = spec.after === undefined && spec.interval === undefined;
  return {
    startingDeadline,
    timeout: timeout ?? NO_TIMEOUT_MS / SECOND,
    ...(spec.after === undefined && { overlap }),
    ...(hasZone && { timezone }),
    ...spec,
    ...schedule,
    // A CronJob's @every is a plain interval, which has no zone.
    ...(schedule.interval && { timezone: undefined }),
    retry: { maxAttempts, ...spec.retry },
  };
}

function parseSpec(spec: ScheduledJobSpec, followed: Followed | undefined, defaultTimezone: string): Settings {
  const validationErrors: string[] = [];
  function checked<T>(field: string, text: unknown, read: () => T): T | undefined {
    try {
      return read();
    } catch (error) {
      if (!(error instanceof ScheduleError)) throw error;
      const invisible = validateVisible(text);
      const message = invisible ? `${quote(String(text))} ${invisible}` : error.message;
      validationErrors.push(field ? `${field}: ${message}` : message);
      return undefined;
    }
  }
  const duration = (field: string, value: string | number | undefined): number | undefined =>
    value === undefined ? undefined : checked(field, value, () => parseDuration(value));

  const timezone = spec.timezone ?? (spec.interval === undefined ? defaultTimezone : undefined);
  const zone =
    checked("", timezone, () => {
      assertZone(timezone ?? "UTC");
      return timezone;
    }) ?? "UTC";
  // Occurrences fall on whole seconds.
  const time = (field: "at" | "startAt" | "endAt", cadence?: Cadence): string | undefined => {
    const [text, parse, round] =
      field === "endAt" ? [spec.endAt, parseEnd, Math.floor] : [spec[field], parseInstant, Math.ceil];
    return text === undefined
      ? undefined
      : checked(field, text, () => formatInstant(round(parse(text, zone, cadence) / SECOND) * SECOND));
  };
  const cron = spec.cron && checked("", spec.cron, () => splitExpressions(spec.cron!).join("; "));
  const byClock = cron === undefined ? undefined : checked("", cron, () => cronCadence(cron, zone));
  const timing: Timing = {
    cron,
    intervalSeconds: spec.interval === undefined ? undefined : (duration("interval", spec.interval) ?? 0) / 1000,
    timezone,
    at: time("at"),
    startAt: time("startAt", byClock),
  };
  const cadence = byClock ?? (timing.startAt && validationErrors.length === 0 ? cadenceOf(timing, 0) : undefined);
  const bounds = { endAt: time("endAt", cadence), except: spec.except?.length ? spec.except : undefined };
  for (const entry of spec.except ?? []) if (!checked("except", entry, () => parseExclusions([entry], zone))) break;
  if (timing.startAt && bounds.endAt && bounds.endAt < timing.startAt) {
    validationErrors.push(`endAt ${quote(spec.endAt)} is before startAt ${quote(spec.startAt)}: swap them`);
  }

  const mode = modeOf(spec);
  const settings: Settings = {
    timing,
    bounds,
    mode,
    after: spec.after,
    followed,
    awaitsSchedule: spec.job?.follow === true && !hasOwnSchedule(spec),
    isManual: spec.manual === true,
    isCommand: spec.handler === undefined,
    overlap: spec.overlap ?? DEFAULTS.overlap,
    deleteAfterMs: duration("deleteAfter", spec.deleteAfter) ?? Infinity,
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
    problem: undefined,
  };
  const invalid: Problem | undefined = validationErrors[0]
    ? { reason: "InvalidSchedule", message: validationErrors.join(" ") }
    : undefined;
  settings.problem = unknownFieldProblem(spec) ?? notAllowedProblem(spec) ?? invalid ?? argsProblem(spec);
  return settings;
}

/** The jobs whose runs count together against `concurrency.limit`. */
interface Group {
  kind: "group" | "CronJob" | "template" | "job" | "handler";
  name: string | undefined;
}

function groupOf(manifest: Manifest): Group {
  const { concurrency, handler, job } = manifest.spec;
  const [{ metadata }, cronJob] = [manifest, cronJobNameOf(manifest)];
  if (concurrency?.group) return { kind: "group", name: concurrency.group };
  if (!handler) return cronJob ? { kind: "CronJob", name: cronJob } : { kind: "template", name: job?.template };
  // All jobs of one schedule in code have that schedule as their handler, so grouping by handler would join unrelated
  // jobs.
  if (metadata.labels?.[DEFINED_IN_CODE_LABEL]) return { kind: "job", name: metadata.name };
  return { kind: "handler", name: handler };
}

export function groupKey(job: Manifest): string {
  const { kind, name } = groupOf(job);
  return `${job.metadata.namespace}/${kind}/${name}`;
}

/**
 * The group and rank by which a job's calls to the API server are queued. An app's scheduler takes turns between
 * concurrency groups, and a cluster scheduler between namespaces. There every rank is raised by one, because rank 0
 * goes before all groups and would let one namespace's cancels hold up another's work.
 */
export function placeInLine(job: Manifest, rank: number): { group: string; rank: number } {
  return homeOf(schedulerOf(job)) ? { group: job.metadata.namespace!, rank: rank + 1 } : { group: groupKey(job), rank };
}

export function describeGroup(job: Manifest): string {
  const { kind, name } = groupOf(job);
  return `the ${kind} ${name}`;
}

/**
 * A cluster scheduler runs only CronJobs. Otherwise whoever writes a job could run code or a Pod of their choice with
 * that scheduler's rights.
 */
function notAllowedProblem({ scheduler = "", handler, job }: ScheduledJobSpec): Problem | undefined {
  const given = Object.entries({ handler, "job.template": job?.template, "job.resources": job?.resources });
  const [field] = (homeOf(scheduler) && given.find(([, value]) => value !== undefined)) || [];
  if (!field) return undefined;
  return {
    reason: "NotAllowed",
    message: `The scheduler ${scheduler} runs only CronJobs, as they are written. Remove ${field}, or give the job to an app's own scheduler.`,
  };
}

/**
 * The CRD may be newer than this scheduler. Ignoring an unknown field could run a job that the field says not to run.
 */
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

/** The API server cannot check args, because CEL cannot look into an object of unknown shape. */
function argsProblem({ args = {} }: ScheduledJobSpec): Problem | undefined {
  const validationError = validateArgs(args);
  if (validationError) return { reason: "InvalidHandler", message: validationError };
  const bytes = Buffer.byteLength(JSON.stringify(args));
  if (bytes <= MAX_ARGS_BYTES) return undefined;
  return {
    reason: "InvalidHandler",
    message: `args is ${bytes} bytes, over the limit of 16 KiB. Store the data elsewhere and pass its name.`,
  };
}
