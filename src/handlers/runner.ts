import type { DurableListener, RunChange, Runner } from "../controller/ports.js";
import { errorLine, stackOf } from "../lib/error-text.js";
import { HandlerAttempt, type AttemptPorts } from "./attempt.js";
import type { Hooks } from "./boot.js";
import type { Owner } from "./containment.js";
import { isPermanent } from "./permanent-error.js";
import { LoadError } from "./to-handler.js";

export function handlerRunner(ports: AttemptPorts): Runner {
  // A job that is not ready is checked again and again, mostly with the same error.
  const logged = new WeakSet<LoadError>();
  return {
    start: (invocation, changed) => new HandlerAttempt(ports, invocation, changed),
    async check({ spec: { handler = "" }, metadata: { name } }) {
      const { load, supervisor, log } = ports;
      // A module's own timers and sockets outlive its loading, and must not take the other jobs down.
      const module: Owner = {
        onUncaught(uncaughtError) {
          if (uncaughtError.kind === "exit")
            log.error({ handler, code: uncaughtError.code }, "a handler's module called process.exit");
          else log.error({ stack: stackOf(uncaughtError.error), handler }, "stray error from a handler's module");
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

export function onRunListeners(onRuns: Hooks["onRun"][], { log }: Pick<AttemptPorts, "log">): DurableListener[] {
  return onRuns
    .filter((onRun) => onRun !== undefined)
    .map((onRun, index) => ({
      name: index === 0 ? "onRun" : `onRun ${index + 1}`,
      wantsChanges: true,
      async deliver({ job, run, spec }: RunChange) {
        const { metadata } = job;
        const about = { jobName: metadata.name, namespace: metadata.namespace, labels: metadata.labels ?? {} };
        try {
          await onRun(structuredClone({ ...run, ...about, args: { ...(spec ?? job.spec).args, ...run.args } }));
        } catch (error) {
          if (!isPermanent(error)) throw error;
          log.error({ stack: stackOf(error), job: metadata.name, runId: run.id }, "onRun failed for good");
        }
      },
    }));
}
