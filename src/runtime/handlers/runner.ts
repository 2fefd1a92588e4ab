import type { Listener, Runner } from "../../engine/ports.js";
import { within } from "../../lib/clock.js";
import { errorLine, stackOf } from "../../lib/error-text.js";
import { HandlerAttempt, type AttemptPorts } from "./attempt.js";
import type { Hooks } from "./boot.js";
import type { Owner } from "./containment.js";
import { LoadError } from "./to-handler.js";

/** Well within the default grace, so that one call that hangs leaves time for those behind it. */
const ON_RUN_TIMEOUT_MS = 15_000;

export function handlerRunner(ports: AttemptPorts): Runner {
  // A job that is not ready is checked again and again, mostly with the same error.
  const logged = new WeakSet<LoadError>();
  return {
    start: (invocation, changed) => new HandlerAttempt(ports, invocation, changed),
    async check({ spec: { handler = "" }, metadata: { name } }) {
      const { load, supervisor, log } = ports;
      // A module's own timers and sockets outlive its loading, and must not take the other jobs down.
      const module: Owner = {
        strayed(stray) {
          if (stray.kind === "exit") log.error({ handler, code: stray.code }, "a handler's module called process.exit");
          else log.error({ stack: stackOf(stray.error), handler }, "stray error from a handler's module");
        },
      };
      try {
        await (supervisor?.containment.run(module, () => load(handler, name)) ?? load(handler, name));
        return undefined;
      } catch (error) {
        if (!(error instanceof LoadError)) return errorLine(error);
        if (error.cause && !logged.has(error)) {
          log.error({ stack: stackOf(error.cause), job: name, handler }, "handler failed to load");
        }
        logged.add(error);
        return error.message;
      }
    },
  };
}

export function onRunListeners({ onRun }: Hooks, { log, clock }: Pick<AttemptPorts, "log" | "clock">): Listener[] {
  if (!onRun) return [];
  return [
    async ({ job: { metadata }, runs }) => {
      for (const run of runs) {
        const about = { job: metadata.name, runId: run.id };
        const call = Promise.resolve({ ...run, jobName: metadata.name })
          .then(onRun)
          .catch((error: unknown) => log.error({ stack: stackOf(error), ...about }, "onRun failed"));
        if (!(await within(clock, ON_RUN_TIMEOUT_MS, call))) log.error(about, "onRun timed out; going on without it");
      }
    },
  ];
}
