import { interceptExit } from "../handlers/intercept-exit.js";
import { messageOf } from "../lib/error-text.js";
import type { Guard } from "./find-jobs.js";

const LOAD_LIMIT_SECONDS = 60;

export interface Containment {
  /** Fails a step that calls process.exit or never finishes. */
  guard: Guard;
  /** What the app's code threw outside any step. */
  uncaughtErrors: Set<string>;
  /** Prints the command's result and ends the process, whatever the app has left open. */
  exit: (code: number, stdout: string, stderr: string) => Promise<never>;
}

/** Takes over the process for a command that loads the app's code, so that the command alone decides output and exit status. */
export function containApp(): Containment {
  const exitProcess = process.exit.bind(process);
  const writeOut = process.stdout.write.bind(process.stdout);
  const writeError = process.stderr.write.bind(process.stderr);
  const uncaughtErrors = new Set<string>();
  const reported = new Set<unknown>();
  let failStep: ((error: Error) => void) | undefined;

  process.stdout.write = writeError;
  interceptExit((_code, error) => {
    error.message += ": a module must not end the process as it loads";
    if (failStep) failStep(error);
    else uncaughtErrors.add(error.message);
    reported.add(error);
  });
  process.on("uncaughtException", (error) => {
    if (!reported.has(error))
      uncaughtErrors.add(`the app threw outside any handler, which would end the scheduler: ${messageOf(error)}`);
  });
  process.on("beforeExit", () =>
    failStep?.(new Error("loading never finishes: it awaits something that cannot happen")),
  );

  async function guard<T>(load: () => Promise<T>): Promise<T> {
    const tooSlow = (): void => failStep?.(new Error(`loading has not finished after ${LOAD_LIMIT_SECONDS} s`));
    const timer = setTimeout(tooSlow, LOAD_LIMIT_SECONDS * 1000).unref();
    try {
      return await new Promise<T>((resolve, reject) => {
        failStep = reject;
        load().then(resolve, reject);
      });
    } catch (error) {
      reported.add(error);
      throw error;
    } finally {
      clearTimeout(timer);
      failStep = undefined;
      // Lets a rejection that the step left unhandled surface, and beforeExit fire again.
      await new Promise(setImmediate);
    }
  }

  async function exit(code: number, stdout: string, stderr: string): Promise<never> {
    await new Promise((flushed) => writeOut(stdout, flushed));
    await new Promise((flushed) => writeError(stderr, flushed));
    return exitProcess(code);
  }

  return { guard, uncaughtErrors, exit };
}
