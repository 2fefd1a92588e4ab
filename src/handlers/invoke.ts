import type { Outcome } from "../rules/facts.js";
import { toProgress } from "../rules/jobs/termination-message.js";
import type { Invocation } from "../rules/invocation.js";
import { parseDuration } from "../schedule/duration.js";
import { dateInZone } from "../schedule/instant.js";
import type { Hooks } from "./boot.js";
import type { Deferral, Handler, HandlerFunction, HandlerObject, JobContext, Skip } from "./context.js";
import { PermanentError } from "./permanent-error.js";
import { isThenable, settleResult } from "./result.js";
import { validateForm, TAKES_CALLBACK } from "./to-handler.js";

/**
 * Calls the handler and checks its result. This function keeps no reference to the handler's promise, so that
 * containment can tell when that promise has become garbage.
 */
export async function invoke(handler: Handler, context: JobContext, hooks: Hooks): Promise<unknown> {
  const self = handler.kind === "function" ? undefined : await build(handler, context, hooks);
  const call = handler.kind === "function" ? handler.call : (self as { handle: HandlerFunction }).handle;
  const validationError = validateForm(call);
  if (validationError) throw new PermanentError(`The handler ${validationError}`);
  const returned = call.call(self, context);
  if (call.length > 1 && !isThenable(returned)) throw new PermanentError(`The handler ${TAKES_CALLBACK}`);

  const result: unknown = await returned;
  await settleResult(result);
  return result;
}

async function build(
  handler: Exclude<Handler, { kind: "function" }>,
  { args }: JobContext,
  { resolve }: Hooks,
): Promise<HandlerObject> {
  const { maker, made } = construct(handler, args, resolve);
  const built = (await made) as Partial<HandlerObject> | undefined;
  if (typeof built?.handle !== "function") throw new TypeError(`${maker} gave no object with handle(context).`);
  return built as HandlerObject;
}

/** `maker` names what was called, for an error message. */
function construct(
  handler: Exclude<Handler, { kind: "function" }>,
  args: JobContext["args"],
  resolve: Hooks["resolve"],
): { maker: string; made: unknown } {
  if (handler.kind === "factory") return { maker: "The factory", made: handler.create() };
  const { Class } = handler;
  if (resolve) return { maker: `resolve(${Class.name})`, made: resolve(Class) };
  return { maker: `new ${Class.name}`, made: new Class(args as never) };
}

export function createContext(
  invocation: Invocation,
  {
    signal,
    choices,
    log,
    checkpoint,
    progress,
  }: Pick<JobContext, "log" | "checkpoint" | "progress"> & {
    signal: () => AbortSignal;
    /** What it means to return a value that `defer` or `skip` gave. */
    choices: Map<unknown, Outcome>;
  },
): JobContext {
  const { jobName, runId, attempt, trigger, catchUp, idempotencyKey, lastSuccess } = invocation;
  return {
    jobName,
    runId,
    attempt,
    trigger,
    catchUp,
    idempotencyKey,
    log,
    checkpoint,
    progress,
    resumeFrom: fromJson(invocation.checkpoint),
    scheduledAt: new Date(invocation.scheduledAt),
    lastSuccess: lastSuccess && {
      scheduledAt: new Date(lastSuccess.scheduledAt),
      finishedAt: new Date(lastSuccess.finishedAt),
      ...(lastSuccess.checkpoint && { checkpoint: fromJson(lastSuccess.checkpoint) }),
    },
    // A copy: the original belongs to the cached resource.
    args: structuredClone(invocation.args),
    get timezone() {
      // In a rollout, the previous version's scheduler can start this Pod, and may not pass a zone. Guessing one could
      // make the handler work on the wrong day.
      if (!invocation.timezone) throw new Error("The scheduler that started this attempt is too old to give its zone.");
      return invocation.timezone;
    },
    get date() {
      return invocation.date ?? dateInZone(Date.parse(invocation.scheduledAt), this.timezone);
    },
    get signal() {
      return signal();
    },
    defer(duration): Deferral {
      // At least a second, so that a handler that always defers cannot flood the API server.
      const deferral = { deferMs: Math.max(parseDuration(duration), 1000) };
      choices.set(deferral, { kind: "deferred", ...deferral });
      return deferral;
    },
    skip(reason): Skip {
      const skip = { why: toProgress({ text: String(reason ?? "") }).text };
      choices.set(skip, { kind: "skipped", ...skip });
      return skip;
    },
  };
}

function fromJson(json: string | undefined): unknown {
  return json === undefined ? undefined : JSON.parse(json);
}
