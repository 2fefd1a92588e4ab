import { toKebabCase } from "../api/metadata-rules.js";
import { SPEC_RULES } from "../api/spec-rules.js";
import type { Handler, HandlerClass, HandlerFunction, HandlerObject } from "../handlers/context.js";
import { toHandler } from "../handlers/to-handler.js";
import { toSchedule, type DefinedJob, type Schedule } from "../handlers/schedule.js";
import { quote, ScheduleError } from "../schedule/errors.js";
import { assertAtMost, cadenceIn, checkedName, JobBuilder, type Definition } from "./job-builder.js";

export type HandlerFactory = () => HandlerObject<never> | Promise<HandlerObject<never>>;

export interface ScheduleBuilder {
  /**
   * A class with `handle(context)`, or a function that builds such an object, run in Job mode.
   * A class is named by its static `jobName`, else DatabaseBackup is database-backup. A factory needs `.name()`.
   */
  job(handler: HandlerClass | HandlerFactory): JobBuilder;
  /** A function, run inside the scheduler. It needs `.name()`. */
  call<Args = Record<string, unknown>>(handler: HandlerFunction<Args>): JobBuilder;
}

interface Entry {
  definition: Definition;
  handler: Handler;
  /** Holds the stack of the line that added the job, for errors that show only once the callback has returned. */
  origin: { stack?: string };
}

/** Defines jobs in code. Export the result from a module, and give that module to `dev`, `apply` or the chart. */
export function defineSchedule(define: (schedule: ScheduleBuilder) => unknown): Schedule {
  if (typeof define !== "function") throw new ScheduleError("defineSchedule takes a function: (schedule) => { ... }");
  const entries: Entry[] = [];
  let isOpen = true;

  function add(handler: Handler, definition: Definition): JobBuilder {
    if (!isOpen)
      throw new ScheduleError("a job was added after defineSchedule returned: add it in the callback itself");
    const origin = {};
    Error.captureStackTrace(origin, add);
    entries.push({ definition, handler, origin });
    return new JobBuilder(definition);
  }

  const result = define({
    job: (...given) => add(jobHandler(onlyHandler("schedule.job()", given)), { spec: { mode: "Job" } }),
    call: (...given) => add(callHandler(onlyHandler("schedule.call()", given) as HandlerFunction), { spec: {} }),
  });
  isOpen = false;
  if (typeof (result as Promise<unknown> | undefined)?.then === "function") {
    // What it goes on to throw follows from this error, and must not crash the process.
    Promise.resolve(result).catch(() => undefined);
    throw new ScheduleError(
      "defineSchedule's callback cannot be async: await what it needs before calling defineSchedule",
    );
  }

  const jobs = new Map<string, DefinedJob>();
  for (const [index, entry] of entries.entries()) {
    try {
      const job = finish(entry, index);
      if (jobs.has(job.name))
        throw new ScheduleError(`two jobs are named ${quote(job.name)}: give one another .name()`);
      jobs.set(job.name, job);
    } catch (error) {
      if (error instanceof ScheduleError) error.stack = entry.origin.stack?.replace(/^.*/, () => String(error));
      throw error;
    }
  }
  return toSchedule([...jobs.values()]);
}

function finish({ definition, handler }: Entry, index: number): DefinedJob {
  const name = definition.name ?? (handler.kind === "class" ? nameOfClass(handler.Class) : undefined);
  if (name === undefined) throw new ScheduleError(`job ${index + 1} of the schedule has no name: add .name("...")`);
  const spec = structuredClone(definition.spec);
  if (cadenceIn(spec) === undefined) {
    throw new ScheduleError(
      `job ${quote(name)} has no cadence: add .cron(), .every(), .hourly(), .daily(), .dailyAt(), .at(), .after() or .manual()`,
    );
  }
  const broken = SPEC_RULES.find((rule) => !rule.holds({ ...spec, handler: "" }));
  if (broken) throw new ScheduleError(`job ${quote(name)}: ${broken.message}`);
  return { name, labels: definition.labels, spec, handler };
}

function nameOfClass(Class: HandlerClass & { jobName?: unknown }): string | undefined {
  const name = Class.jobName ?? (toKebabCase(Class.name) || undefined);
  return name === undefined ? undefined : checkedName(name);
}

function onlyHandler<Given>(method: string, given: [Given]): Given {
  assertAtMost(1, method, given, "give the handler its values with .args({ ... })");
  return given[0];
}

function jobHandler(handler: HandlerClass | HandlerFactory): Handler {
  if (typeof handler !== "function") {
    throw new ScheduleError(
      `schedule.job takes a class, or a factory such as () => new Report(), and was given ${kindOf(handler)}`,
    );
  }
  const loaded = toHandler(handler, handler.name, "");
  if (loaded.kind === "class") return loaded;
  if (handler.length > 0) {
    throw new ScheduleError("a factory for schedule.job takes no arguments: for a handler function, use schedule.call");
  }
  return { kind: "factory", create: handler as () => HandlerObject };
}

function callHandler(handler: HandlerFunction): Handler {
  if (typeof handler !== "function") {
    throw new ScheduleError(`schedule.call takes a function, and was given ${kindOf(handler)}`);
  }
  const loaded = toHandler(handler, handler.name, "");
  if (loaded.kind === "class") throw new ScheduleError("schedule.call takes a function: for a class, use schedule.job");
  return loaded;
}

function kindOf(value: unknown): string {
  return typeof value === "object" && value !== null ? "an object" : quote(value);
}
