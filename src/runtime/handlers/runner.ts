import type { Listener, Runner } from "../../engine/ports.js";
import { errorLine, stackOf } from "../../lib/error-text.js";
import { HandlerAttempt, type AttemptPorts } from "./attempt.js";
import type { Hooks } from "./boot.js";
import { LoadError } from "./load.js";

export function handlerRunner(ports: AttemptPorts): Runner {
  return {
    start: (invocation, changed) => new HandlerAttempt(ports, invocation, changed),
    async check({ spec: { handler }, metadata: { name } }) {
      const { load, supervisor, log } = ports;
      // A module's own timers and sockets outlive its loading, and must not take the other jobs down.
      const strays = {
        thrown: (error: unknown) =>
          log.error({ stack: stackOf(error), handler }, "stray error from a handler's module"),
        exited: (code: number) => log.error({ handler, code }, "a handler's module called process.exit"),
      };
      try {
        await (supervisor ? supervisor.contain(strays, () => load(handler, name)) : load(handler, name));
        return undefined;
      } catch (error) {
        if (!(error instanceof LoadError)) return errorLine(error);
        if (error.cause) log.error({ stack: stackOf(error.cause), job: name, handler }, "handler failed to load");
        return error.message;
      }
    },
  };
}

export function onRunListeners({ onRun }: Hooks, log: AttemptPorts["log"]): Listener[] {
  if (!onRun) return [];
  return [
    async ({ job: { metadata }, runs }) => {
      for (const run of runs) {
        try {
          await onRun({ ...run, jobName: metadata.name });
        } catch (error) {
          log.error({ stack: stackOf(error), job: metadata.name, runId: run.id }, "onRun failed");
        }
      }
    },
  ];
}
