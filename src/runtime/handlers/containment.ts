import { AsyncLocalStorage } from "node:async_hooks";
import { setImmediate } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { backoffMs, type Cancel } from "../../lib/clock.js";
import type { Strays, Supervisor } from "./attempt.js";
import { ExitCalled, interceptExit } from "./intercept-exit.js";

/**
 * Takes over uncaught exceptions, unhandled rejections and process.exit for the whole process, and hands each
 * to the attempt that it came from. Only for a process that belongs to the scheduler.
 */
export function containStrays(unowned: Strays): Pick<Supervisor, "contain" | "whenAbandoned"> {
  const owner = new AsyncLocalStorage<Strays>();
  const thrown = (error: unknown): void => {
    if (!(error instanceof ExitCalled)) (owner.getStore() ?? unowned).thrown(error);
  };
  process.on("uncaughtException", thrown);
  process.on("unhandledRejection", thrown);
  interceptExit((code) => (owner.getStore() ?? unowned).exited(code));
  return {
    // Node reports a rejection only after the microtasks, which may be after the handler has returned.
    contain: (strays, work) => owner.run(strays, work).finally(() => setImmediate()),
    whenAbandoned,
  };
}

let collectGarbage: (() => void) | undefined;

/** A promise that nothing can resolve any more is garbage. That is the only proof that its handler is over. */
function whenAbandoned(promise: WeakRef<Promise<unknown>>, callback: () => void): Cancel {
  let timer: NodeJS.Timeout;
  const look = (round: number): void => {
    timer = setTimeout(
      () => {
        setFlagsFromString("--expose-gc");
        collectGarbage ??= runInNewContext("gc") as () => void;
        collectGarbage();
        if (promise.deref()) look(round + 1);
        else callback();
      },
      backoffMs(round, 200, 20_000),
    );
  };
  look(1);
  return () => clearTimeout(timer);
}
