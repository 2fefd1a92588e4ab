import type { Logger } from "pino";
import { within } from "../lib/clock.js";
import { errorLine, messageOf, stackOf } from "../lib/error-text.js";
import { systemClock } from "../lib/system-clock.js";
import { SHUTDOWN, type StopCause } from "../rules/facts.js";
import type { Supervisor } from "../handlers/attempt.js";
import { Containment, type Owner } from "../handlers/containment.js";
import type { ThreadWatchdog } from "./watchdog.js";

const FLUSH_MS = 1000;

export interface StopRequest extends StopCause {
  exitCode: number;
  /** Handlers get no grace. */
  urgent?: boolean;
}

/** The end of a process in which a handler has hung. */
export function afterHang(cause: StopCause): StopRequest {
  return { ...cause, exitCode: 1, urgent: true };
}

/** Start-up was given up. */
export class Stopped extends Error {}

export interface Host {
  supervisor: Supervisor;
  /** Resolves at the first reason to stop. */
  stopRequested: Promise<StopRequest>;
  stop(this: void, request: StopRequest): void;
}

/**
 * Runs a command that owns its process: it takes over signals and strays, and ends the process
 * with the exit code that `main` gives, whatever the app has left open.
 */
export async function ownProcess(
  { log, watchdog, isPod }: { log: Logger; watchdog?: ThreadWatchdog; isPod?: boolean },
  main: (host: Host) => Promise<number>,
): Promise<never> {
  const exit = process.exit.bind(process);
  let stop: Host["stop"] = () => {};
  const stopRequested = new Promise<StopRequest>((resolve) => (stop = resolve));
  const shutDown = { ...SHUTDOWN, exitCode: 0 };
  process.on("SIGTERM", () => stop(shutDown));
  process.once("SIGINT", () => {
    process.once("SIGINT", () => exit(130));
    stop(shutDown);
  });
  // Otherwise each line logged about the closed pipe would raise the next error.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => stop(shutDown));

  const app: Owner = {
    onUncaught(uncaught, isLate) {
      // It may have come from an attempt that is going, and free repeats would have it end the process ten times more.
      const blameless = isLate;
      if (uncaught.kind === "exit")
        return stop({ exitCode: uncaught.code, why: "The app called process.exit outside the run", blameless });
      log.fatal({ stack: stackOf(uncaught.error) }, "an exception belongs to no run; draining and ending the process");
      const why = `An exception outside the run ended the process (${errorLine(uncaught.error)})`;
      stop({ exitCode: 1, why, blameless });
    },
  };
  const containment = new Containment(app, isPod);
  const supervisor = { containment, watchdog: watchdog };
  const exitCode = await main({ supervisor, stopRequested, stop }).catch((error: unknown) => {
    console.error(`error: ${messageOf(error)}`);
    if (error instanceof Error && error.cause instanceof Error) log.debug({ stack: stackOf(error.cause) }, "cause");
    return 1;
  });
  await within(systemClock(), FLUSH_MS, new Promise((flushed) => process.stdout.write("", flushed)));
  return exit(exitCode);
}

/** Gives up on start-up when told to stop, so that an `--import` that hangs cannot hold the process. */
export async function unlessStopped<T>({ stopRequested }: Host, work: Promise<T>): Promise<T> {
  const stopped = stopRequested.then(() => Promise.reject(new Stopped("Stopped before start-up had finished.")));
  return Promise.race([work, stopped]);
}
