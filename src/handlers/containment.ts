// Strays are what the app's code does outside the promise that it gave: an uncaught exception, an unhandled rejection,
// process.exit and process.exitCode. Only a process that belongs to the scheduler may take those over.
import { setImmediate } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { runInNewContext } from "node:vm";
import { backoffMs } from "../lib/clock.js";
import { ExitCalled, interceptExit } from "./intercept-exit.js";
import { Origins, type Origin } from "./origins.js";

export type UncaughtError = { kind: "thrown"; error: unknown } | { kind: "exit"; code: number };

/** Whose code it is: an attempt's, a handler module's, or the app's at large. */
export interface Owner {
  /** `isLate`: the attempts that were going when it came have all ended. */
  onUncaught(uncaught: UncaughtError, isLate: boolean): void;
  /** What its code last gave process.exitCode. */
  exitCode?: number;
}

/** An attempt, while it is going. */
export interface Suspect extends Owner {
  /** A stray came that may be this attempt's, or not. */
  suspected(uncaught: UncaughtError): void;
  /** Its handler can never finish, and this stray came before. */
  abandoned(uncaught: UncaughtError): void;
  /** False once its handler's promise has been garbage-collected without settling. */
  canFinish(): boolean;
}

/** A stray whose owner is in doubt, until each attempt that was going has ended or has turned out to be it. */
interface Doubt {
  uncaught: UncaughtError;
  suspects: Set<Suspect>;
  /** Who gets it if none of them was. */
  otherwise: Owner | undefined;
}

export class Containment {
  private readonly origins: Origins<Owner> = new Origins({ after: () => this.takeExitCode() });
  private readonly going = new Set<Suspect>();
  /** Every attempt, with whether it has had the process to itself. */
  private readonly wasAlone = new WeakMap<Owner, boolean>();
  private readonly doubts = new Set<Doubt>();
  /** The attempts that a stray may have left waiting for a callback that never comes. */
  private readonly watched = new Map<Suspect, UncaughtError>();
  private nextLook: NodeJS.Timeout | undefined;

  /** `isPod`: the process exists for one attempt, so all that happens during it is that attempt's. */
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

  /** Calls `work` so that whatever strays from it, now or later, is traced to `owner`. */
  run<T>(owner: Owner, work: () => Promise<T>): Promise<T> {
    // Node reports a rejection only after the microtasks, which may be after the handler has returned.
    return this.origins.run(owner, work).finally(() => setImmediate());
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
      doubt.otherwise?.onUncaught(doubt.uncaught, true);
    }
  }

  private ownerOf(origin: Origin<Owner> | undefined): Owner {
    const [only] = this.going;
    return (this.isPod ? only : undefined) ?? origin?.owner ?? this.app;
  }

  /** A timer or a connection may serve all runs, whoever started it. A connection is an attempt's own only if it was alone. */
  private isSure(origin: Origin<Owner> | undefined, isOwnDeed: boolean): boolean {
    if (this.isPod || this.going.size === 0) return true;
    const owner = this.ownerOf(origin);
    const isGoing = this.going.has(owner as Suspect);
    return origin?.viaConnection ? isGoing && this.wasAlone.get(owner) === true : isGoing || isOwnDeed;
  }

  /** `isOwnDeed`: a promise, or a call of process.exit, is its maker's even once that has ended. */
  private blame(uncaught: UncaughtError, origin: Origin<Owner> | undefined, isOwnDeed: boolean): void {
    const owner = this.ownerOf(origin);
    if (this.isSure(origin, isOwnDeed)) {
      owner.onUncaught(uncaught, false);
      return this.watch(
        [...this.going].filter((attempt) => attempt === owner),
        uncaught,
      );
    }
    const suspects = new Set(this.going);
    const otherwise = this.wasAlone.has(owner) ? undefined : owner;
    // One is enough to settle what becomes of the process, and a broken timer raises its error again and again.
    if (otherwise && ![...this.doubts].some((doubt) => doubt.otherwise === otherwise))
      this.doubts.add({ uncaught, suspects, otherwise });
    for (const suspect of suspects) suspect.suspected(uncaught);
    this.watch([...suspects], uncaught);
  }

  /** The setter cannot be replaced, so the value is collected after each callback, before another's code can see it. */
  private takeExitCode(): void {
    if (process.exitCode === undefined) return;
    const code = Number(process.exitCode);
    process.exitCode = undefined;
    const origin = this.origins.current();
    if (this.isSure(origin, true)) this.ownerOf(origin).exitCode = code;
    else if (code !== 0) for (const suspect of this.going) suspect.suspected({ kind: "exit", code });
  }

  private watch(attempts: Suspect[], uncaught: UncaughtError): void {
    const unwatched = attempts.filter((attempt) => !this.watched.has(attempt));
    for (const attempt of attempts) this.watched.set(attempt, uncaught);
    if (unwatched.length > 0) this.lookForAbandoned(1);
  }

  /** A promise that nothing can resolve any more is garbage. That is the only proof that its handler is over. */
  private lookForAbandoned(round: number): void {
    const look = (): void => {
      if (this.watched.size === 0) return;
      collectGarbage();
      for (const [attempt, uncaught] of this.watched) {
        if (attempt.canFinish()) continue;
        for (const doubt of this.doubts) if (doubt.suspects.has(attempt)) this.doubts.delete(doubt);
        attempt.abandoned(uncaught);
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
