import { validateArgs } from "../lib/exact-json.js";
import { validateKey, validateLabelValue, validateName } from "../api/metadata-rules.js";
import { MAX_NEEDS } from "../api/spec-schema.js";
import type { CatchUp, Mode, Overlap } from "../api/scheduled-job.js";
import { GROUP } from "../api/names.js";
import type { Duration } from "../handlers/context.js";
import type { DefinedJob } from "../handlers/schedule.js";
import { cronCadence } from "../schedule/cron.js";
import { parseDuration } from "../schedule/duration.js";
import { quote, ScheduleError } from "../schedule/errors.js";
import { parseExclusions } from "../schedule/exclusions.js";
import { formatInstant, parseEnd, parseInstant, toTime } from "../schedule/instant.js";
import { assertZone } from "../schedule/zone.js";

type Spec = DefinedJob["spec"];

export interface Definition {
  name?: string;
  labels?: Record<string, string>;
  spec: Spec;
}

/**
 * The options of one job. Each sets the `spec` field of the same name, and throws at once if it sees an invalid value.
 */
export class JobBuilder {
  readonly #definition: Definition;

  constructor(definition: Definition) {
    this.#definition = definition;
  }

  /** The name of its ScheduledJob. A job that is renamed is a new job, with no history. */
  name(name: string): this {
    this.#definition.name = checkedName(name);
    return this;
  }

  /** The labels of its ScheduledJob, by which commands and notices choose jobs. */
  labels(labels: Record<string, string>): this {
    if (!isPlainObject(labels)) throw new ScheduleError("labels must be a plain object, such as { team: 'billing' }");
    for (const [key, value] of Object.entries(labels)) {
      const validationError = validateKey(key) ?? validateLabelValue(text(`the label ${key}`, value));
      if (validationError) throw new ScheduleError(validationError);
      if (key.startsWith(`${GROUP}/`)) throw new ScheduleError(`the label ${key} is for scheduledjobs itself to set`);
    }
    this.#definition.labels = { ...this.#definition.labels, ...labels };
    return this;
  }

  /** Five fields, such as "0 6 * * MON", or a macro such as "@daily". With several, it runs at the times of each. */
  cron(...expressions: [string, ...string[]]): this {
    const cron = expressions.map((each) => text("cron", each)).join("; ");
    cronCadence(cron, "UTC");
    return this.#setCadence({ cron });
  }

  /** At this interval, counted from `startAt` or else from the job's creation. */
  every(interval: Duration): this {
    return this.#setCadence({ interval: duration("interval", interval) });
  }

  /** The same as `every`. */
  interval(interval: Duration): this {
    return this.every(interval);
  }

  /** On the hour. */
  hourly(): this {
    return this.cron("0 * * * *");
  }

  /** At midnight. */
  daily(): this {
    return this.dailyAt("00:00");
  }

  /** Every day at "HH:mm", on the 24-hour clock. */
  dailyAt(time: string): this {
    const [, hour, minute] = /^([01]?\d|2[0-3]):([0-5]\d)$/.exec(time) ?? [];
    if (!hour) throw new ScheduleError(`${quote(time)} is not a time of day: use HH:mm, from "00:00" to "23:59"`);
    return this.cron(`${Number(minute)} ${Number(hour)} * * *`);
  }

  /** Once. Text with no offset is read in the job's zone. */
  at(time: Date | string): this {
    return this.#setCadence({ at: timeText("at", time) });
  }

  /** After each run of that job which succeeds, for the same day. */
  after(name: string): this {
    return this.#setCadence({ after: checkedName(name) });
  }

  /** Each occurrence waits until those jobs have done theirs of the same date. This job and those must have `catchUp("All")`. */
  needs(...names: (string | string[])[]): this {
    const needs = [...new Set([...(this.#definition.spec.needs ?? []), ...names.flat().map(checkedName)])];
    if (needs.length > MAX_NEEDS) throw new ScheduleError(`needs has ${needs.length} jobs: use at most ${MAX_NEEDS}`);
    return this.#set({ needs });
  }

  /** Only on request. */
  manual(): this {
    return this.#setCadence({ manual: true });
  }

  startAt(time: Date | string): this {
    return this.#set({ startAt: timeText("startAt", time) });
  }

  /** Included. A date takes in that whole day. */
  endAt(time: Date | string): this {
    return this.#set({ endAt: timeText("endAt", time) });
  }

  /** Dates such as "2027-12-25", and ranges such as "2027-12-24..2027-12-31". */
  except(...dates: (string | string[])[]): this {
    const except = [...(this.#definition.spec.except ?? []), ...dates.flat().map((date) => text("except", date))];
    parseExclusions(except);
    return this.#set({ except });
  }

  /** Always throws. It is for jobs that a client makes. */
  deleteAfter(duration: never): never {
    throw new ScheduleError(
      `deleteAfter(${quote(duration)}) cannot be in a schedule, since each deploy would create it again`,
    );
  }

  overlap(policy: Overlap): this {
    return this.#set({ overlap: oneOf("overlap", policy, ["Skip", "Replace"]) });
  }

  /** An IANA name, such as "Europe/London". With `every`, only for whole days or weeks. */
  timezone(timezone: string): this {
    assertZone(text("timezone", timezone));
    return this.#set({ timezone });
  }

  /** A JSON object for `context.args` and a class's constructor. It is stored in the resource, so hold no secrets. */
  args(args: object): this {
    if (!isPlainObject(args)) throw new ScheduleError("args must be a plain object, such as { region: 'eu' }");
    const validationError = validateArgs(args);
    if (validationError) throw new ScheduleError(`${validationError}. Through a factory, a job can be given any value`);
    return this.#set({ args: JSON.parse(JSON.stringify(args)) as Spec["args"] });
  }

  /** Defaults to "Job" for `schedule.job`, and to "InProcess" for `schedule.call`. */
  mode(mode: Mode): this {
    return this.#set({ mode: oneOf("mode", mode, ["InProcess", "Job"]) });
  }

  suspend(suspend?: boolean): this {
    return this.#set({ suspend: oneOf("suspend", suspend === undefined || suspend, [true, false]) });
  }

  catchUp(policy: CatchUp): this {
    return this.#set({ catchUp: oneOf("catchUp", policy, ["Latest", "All", "None"]) });
  }

  startingDeadline(deadline: Duration): this {
    return this.#set({ startingDeadline: duration("startingDeadline", deadline) });
  }

  /** For one attempt. */
  timeout(timeout: Duration): this {
    return this.#set({ timeout: duration("timeout", timeout) });
  }

  jitter(jitter: Duration): this {
    parseDuration(jitter);
    return this.#set({ jitter });
  }

  retry(retry: NonNullable<Spec["retry"]>): this {
    const { backoff } = options("retry", retry, ["maxAttempts", "backoff"]);
    if (backoff !== undefined) parseDuration(backoff);
    return this.#set({ retry: { ...this.#definition.spec.retry, ...retry } });
  }

  /** A job of a schedule is its own group, so a limit takes effect among the jobs that name the same `group`. */
  concurrency(concurrency: NonNullable<Spec["concurrency"]>): this {
    options("concurrency", concurrency, ["group", "limit"]);
    return this.#set({ concurrency: { ...this.#definition.spec.concurrency, ...concurrency } });
  }

  historyLimit(limits: NonNullable<Spec["historyLimit"]>): this {
    options("historyLimit", limits, ["succeeded", "failed"]);
    return this.#set({ historyLimit: { ...this.#definition.spec.historyLimit, ...limits } });
  }

  /** The Pod of each attempt, in Job mode. */
  job(job: Omit<NonNullable<Spec["job"]>, "cronJob" | "follow">): this {
    const { startTimeout } = options("job", job, ["resources", "template", "startTimeout"]);
    if (startTimeout !== undefined) duration("startTimeout", startTimeout);
    return this.#set({ job: { ...this.#definition.spec.job, ...job } });
  }

  scheduler(scheduler: string): this {
    return this.#set({ scheduler: text("scheduler", scheduler) });
  }

  #setCadence(cadence: Spec): this {
    const earlier = cadenceIn(this.#definition.spec);
    if (earlier === undefined) return this.#set(cadence);
    throw new ScheduleError(
      `this job already runs on ${quote(earlier)}: keep one cadence, or define a second job under another name`,
    );
  }

  #set(fields: Spec): this {
    Object.assign(this.#definition.spec, fields);
    return this;
  }
}

const TAKE_ANY_NUMBER = ["constructor", "cron", "needs", "except"];

const INSTEAD_OF_MORE_ARGUMENTS: Record<string, (given: unknown[]) => string> = {
  after: ([first, ...others]) => `use after(${quote(first)}).needs(${others.map(quote).join(", ")})`,
  daily: ([time]) => `it runs at midnight, so use dailyAt(${quote(time)})`,
  dailyAt: () => 'for several times a day, use, for example, cron("30 8 * * *", "0 17 * * *")',
  hourly: () => 'it runs on the hour, so use, for example, cron("15 * * * *")',
};

// JavaScript drops an argument that a method has no parameter for. In a schedule that would lose a dependency or a time.
for (const name of Object.getOwnPropertyNames(JobBuilder.prototype).filter((each) => !TAKE_ANY_NUMBER.includes(each))) {
  const methods = JobBuilder.prototype as unknown as Record<string, (...given: unknown[]) => unknown>;
  const method = methods[name]!;
  methods[name] = function (...given) {
    assertAtMost(method.length, `${name}()`, given, INSTEAD_OF_MORE_ARGUMENTS[name]?.(given));
    return method.apply(this, given);
  };
}

export function assertAtMost(count: number, method: string, given: unknown[], advice?: string): void {
  if (given.length <= count) return;
  const takes = count === 0 ? "no argument" : "one argument";
  throw new ScheduleError(`${method} takes ${takes}, and was given ${given.length}${advice ? `: ${advice}` : ""}`);
}

export function cadenceIn({ cron, interval, at, after, manual }: Spec): Duration | undefined {
  return cron ?? interval ?? at ?? (after && `${after}'s success`) ?? (manual ? "request" : undefined);
}

function timeText(option: string, time: Date | string): string {
  const written = time instanceof Date ? formatInstant(toTime(time)) : text(option, time);
  (option === "endAt" ? parseEnd : parseInstant)(written, "UTC");
  return written;
}

export function checkedName(name: unknown): string {
  const checked = text("a job's name", name);
  const validationError = validateName(checked);
  if (validationError) throw new ScheduleError(validationError);
  return checked;
}

function text(option: string, value: unknown): string {
  if (typeof value !== "string") throw new ScheduleError(`${option} must be a string, not ${quote(value)}`);
  return value;
}

function duration(option: string, value: Duration): Duration {
  if (parseDuration(value) === 0) throw new ScheduleError(`${option} is ${quote(value)}: use at least 1s`);
  return value;
}

function oneOf<Value>(option: string, value: Value, allowed: Value[]): Value {
  if (allowed.includes(value)) return value;
  throw new ScheduleError(`${option} is ${quote(value)}: use one of ${allowed.map(quote).join(", ")}`);
}

function options<Options extends object>(option: string, value: Options, keys: (keyof Options & string)[]): Options {
  const unknownKeys = isPlainObject(value)
    ? Object.keys(value).filter((key) => !keys.some((known) => known === key))
    : [value];
  if (unknownKeys.length === 0) return value;
  throw new ScheduleError(`${option} takes { ${keys.join(", ")} }, not ${quote(unknownKeys[0])}`);
}

function isPlainObject(value: unknown): boolean {
  return Object.prototype.toString.call(value) === "[object Object]";
}
