// Traces an uncaught error to the attempt that caused it, so that one handler cannot bring down the other jobs.
//
// "Uncaught error" covers all that the app's code can do outside the promise that it returned: an uncaught exception,
// an unhandled rejection, process.exit and process.exitCode. Catching these takes global handlers, so containment is
// used only in a process that belongs to the scheduler, and never in the app's own.
import { setImmediate } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { backoffMs } from "../lib/clock.js";
import { ExitCalled, interceptExit } from "./intercept-exit.js";
import { Origins, type Origin } from "./origins.js";

export type UncaughtError = { kind: "thrown"; error: unknown } | { kind: "exit"; code: number };

/** Whoever some code belongs to: an attempt, a handler's module, or the app as a whole. */
export interface Owner {
  /** `isLate` says that the error was held back until all the attempts that could have caused it had ended. */
  onUncaught(uncaughtError: UncaughtError, isLate: boolean): void;
  /** The value that this owner's code last assigned to process.exitCode. */
  exitCode?: number;
}

/** An attempt that is running. */
export interface Suspect extends Owner {
  /** Reports an uncaught error that may or may not be this attempt's. */
  suspected(uncaughtError: UncaughtError): void;
  /** Reports that the handler can never finish. The given error came before that, and is taken to be the cause. */
  abandoned(uncaughtError: UncaughtError): void;
  /** False once its handler's promise has been garbage-collected without settling. */
  canFinish(): boolean;
}

/**
 * An uncaught error whose owner is not known. The doubt lasts until every suspect has ended, or until one of them turns
 * out to be unable to finish and so takes the blame.
 */
interface Doubt {
  uncaughtError: UncaughtError;
  suspects: Set<Suspect>;
  /** The owner that gets the error if every suspect ends by itself. */
  otherwise: Owner | undefined;
}

export class Containment {
  private readonly origins: Origins<Owner> = new Origins({ after: () => this.takeExitCode() });
  private readonly going = new Set<Suspect>();
  /** Every attempt, with whether it has had the process to itself. */
  private readonly wasAlone = new WeakMap<Owner, boolean>();
  private readonly doubts = new Set<Doubt>();
  /** The attempts that an uncaught error may have left waiting for a callback that never comes. */
  private readonly watched = new Map<Suspect, UncaughtError>();
  private turn: Promise<void> | undefined;
  private nextLook: NodeJS.Timeout | undefined;

  /** With `isPod`, the process exists for a single attempt, so every error during that attempt is the attempt's. */
  constructor(
    private readonly app: Owner,
    private readonly isPod = false,
  ) {
    const thrown = (error: unknown, origin: Origin<Owner> | undefined, isRejection: boolean): void => {
      if (!(error instanceof ExitCalled)) this.blame({ kind: "thrown", error }, origin, isRejection);
    };
    process.on("uncaughtException", (error) => thrown(error, this.origins.current(), false));
    process.on("unhandledRejection", (error, promise) => thrown(error, this.origins.of(promise), true));
    interceptExit((code) => {
      const origin = this.origins.current();
      this.takeExitCode();
      this.blame({ kind: "exit", code: code ?? this.ownerOf(origin).exitCode ?? 0 }, origin, true);
    });
    this.origins.enable();
  }

  /** Calls `work` so that any uncaught error from it, now or later, is traced to `owner`. */
  run<T>(owner: Owner, work: () => Promise<T>): Promise<T> {
    // Node reports a rejection only after the microtasks, which may be after the handler has returned.
    return this.origins.run(owner, work).finally(() => this.nextTurn());
  }

  began(attempt: Suspect): void {
    const [first] = this.going;
    if (first) this.wasAlone.set(first, false);
    this.wasAlone.set(attempt, !first);
    this.going.add(attempt);
  }

  ended(attempt: Suspect): void {
    this.going.delete(attempt);
    this.watched.delete(attempt);
    for (const doubt of this.doubts) {
      if (!doubt.suspects.delete(attempt) || doubt.suspects.size > 0) continue;
      this.doubts.delete(doubt);
      doubt.otherwise?.onUncaught(doubt.uncaughtError, true);
    }
  }

  /** Handlers that return together share this wait, so that their ends are then dealt with in one go. */
  private nextTurn(): Promise<void> {
    return (this.turn ??= setImmediate().then(() => (this.turn = undefined)));
  }

  private ownerOf(origin: Origin<Owner> | undefined): Owner {
    const [only] = this.going;
    return (this.isPod ? only : undefined) ?? origin?.owner ?? this.app;
  }

  /**
   * Whether the traced owner is certainly the one to blame. A timer or a connection can serve every run, whichever run
   * created it. So an error from a connection is blamed on its creator only if no other attempt ran beside that one.
   */
  private isSure(origin: Origin<Owner> | undefined, isOwnDeed: boolean): boolean {
    if (this.isPod || this.going.size === 0) return true;
    const owner = this.ownerOf(origin);
    const isGoing = this.going.has(owner as Suspect);
    return origin?.viaConnection ? isGoing && this.wasAlone.get(owner) === true : isGoing || isOwnDeed;
  }

  /**
   * `isOwnDeed` is true for a rejected promise and for a call of process.exit. Those belong to the attempt that made
   * them even after that attempt has ended.
   */
  private blame(uncaughtError: UncaughtError, origin: Origin<Owner> | undefined, isOwnDeed: boolean): void {
    const owner = this.ownerOf(origin);
    if (this.isSure(origin, isOwnDeed)) {
      owner.onUncaught(uncaughtError, false);
      return this.watch(
        [...this.going].filter((attempt) => attempt === owner),
        uncaughtError,
      );
    }
    const suspects = new Set(this.going);
    const otherwise = this.wasAlone.has(owner) ? undefined : owner;
    // A broken timer raises its error again and again. One doubt for each owner is enough to decide whether the process
    // ends.
    if (otherwise && ![...this.doubts].some((doubt) => doubt.otherwise === otherwise))
      this.doubts.add({ uncaughtError, suspects, otherwise });
    for (const suspect of suspects) suspect.suspected(uncaughtError);
    this.watch([...suspects], uncaughtError);
  }

  /**
   * Node does not let the setter of process.exitCode be replaced. So the value is taken and cleared after each
   * callback, before the code of another attempt can see it.
   */
  private takeExitCode(): void {
    if (process.exitCode === undefined) return;
    const code = Number(process.exitCode);
    process.exitCode = undefined;
    const origin = this.origins.current();
    if (this.isSure(origin, true)) this.ownerOf(origin).exitCode = code;
    else if (code !== 0) for (const suspect of this.going) suspect.suspected({ kind: "exit", code });
  }

  private watch(attempts: Suspect[], uncaughtError: UncaughtError): void {
    const unwatched = attempts.filter((attempt) => !this.watched.has(attempt));
    for (const attempt of attempts) this.watched.set(attempt, uncaughtError);
    if (unwatched.length > 0) this.lookForAbandoned(1);
  }

  /**
   * Ends the watched attempts whose promise has been garbage-collected. Nothing can settle such a promise any more, and
   * there is no other proof that a handler has stopped for good.
   */
  private lookForAbandoned(round: number): void {
    const look = (): void => {
      if (this.watched.size === 0) return;
      collectGarbage();
      for (const [attempt, uncaughtError] of this.watched) {
        if (attempt.canFinish()) continue;
        for (const doubt of this.doubts) if (doubt.suspects.has(attempt)) this.doubts.delete(doubt);
        attempt.abandoned(uncaughtError);
      }
      this.lookForAbandoned(round + 1);
    };
    clearTimeout(this.nextLook);
    this.nextLook = setTimeout(look, backoffMs(round, 200, 20_000));
  }
}

let gc: (() => void) | undefined;

function collectGarbage(): void {
  setFlagsFromString("--expose-gc");
  (gc ??= runInNewContext("gc") as () => void)();
}
