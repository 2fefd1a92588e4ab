import { validateArgs } from "../lib/exact-json.js";
import { validateName } from "../api/metadata-rules.js";
import type { CatchUp, Mode, Overlap } from "../api/scheduled-job.js";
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

  /** Five fields, such as "0 6 * * MON", or a macro such as "@daily". */
  cron(expression: string): this {
    cronCadence(text("cron", expression), "UTC");
    return this.#setCadence({ cron: expression });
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
  daily(...none: never[]): this {
    if (none.length > 0) throw new ScheduleError(`daily() runs at midnight: use dailyAt(${quote(none[0])})`);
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
  deleteAfter(...none: never[]): never {
    throw new ScheduleError(
      `deleteAfter(${quote(none[0])}) cannot be in a schedule, since each deploy would create it again`,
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

  suspend(suspend = true): this {
    return this.#set({ suspend: oneOf("suspend", suspend, [true, false]) });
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
