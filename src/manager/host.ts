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

/** The request to end a process in which a handler has hung. */
export function afterHang(cause: StopCause): StopRequest {
  return { ...cause, exitCode: 1, urgent: true };
}

/** Thrown when the process is asked to stop before it has finished starting. */
export class Stopped extends Error {}

export interface Host {
  supervisor: Supervisor;
  /** Resolves at the first reason to stop. */
  stopRequested: Promise<StopRequest>;
  stop(this: void, request: StopRequest): void;
}

/**
 * Runs a command that owns its process. It takes over signals and uncaught errors, and ends the process with the exit
 * code that `main` gives, whatever the app has left open.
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
  // Stop when the output is closed. Otherwise logging the error about the closed pipe would raise the next such error.
  for (const stream of [process.stdout, process.stderr]) stream.on("error", () => stop(shutDown));

  const app: Owner = {
    onUncaught(uncaughtError, isLate) {
      // Unless the error is late, a running attempt may have caused it. A blameless interruption is repeated without
      // using up an attempt, so such a handler could end the process ten more times.
      const blameless = isLate;
      if (uncaughtError.kind === "exit")
        return stop({ exitCode: uncaughtError.code, why: "The app called process.exit outside the run", blameless });
      log.fatal(
        { stack: stackOf(uncaughtError.error) },
        "an exception belongs to no run; draining and ending the process",
      );
      const why = `An exception outside the run ended the process (${errorLine(uncaughtError.error)})`;
      stop({ exitCode: 1, why, blameless });
    },
  };
  const containment = new Containment(app, isPod);
  const supervisor = { containment, watchdog };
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
