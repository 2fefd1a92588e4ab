import type { Logger } from "pino";
import type { LocalAttempt } from "../controller/ports.js";
import type { Cancel, Clock } from "../lib/clock.js";
import { errorLine, stackOf } from "../lib/error-text.js";
import { stackTop } from "../lib/stack-top.js";
import { OVERRUN_MS } from "../api/phase.js";
import { timedOut, type Ended, type Failure, type Notes, type Outcome } from "../rules/facts.js";
import type { Invocation } from "../rules/invocation.js";
import { encodeCheckpoint, PROGRESS_MESSAGE } from "../rules/jobs/termination-message.js";
import type { BlockMeter, OwnTime, Watchdog } from "./block-meter.js";
import { runAround, type Hooks } from "./boot.js";
import type { Containment, UncaughtError, Suspect } from "./containment.js";
import { ProgressReporter } from "./progress-reporter.js";
import { createContext, invoke } from "./invoke.js";
import type { Loader } from "./load.js";
import { isPermanent } from "./permanent-error.js";
import { runLogger } from "./run-logger.js";

/**
 * How long after an abort its cause appears in status. A handler that obeys its signal ends sooner, which saves a
 * write.
 */
const TROUBLE_SHOWS_AFTER_MS = 1000;
/**
 * A hang is written to status this often, so that replicas that cannot see this process know that it is still alive.
 */
const CONFIRM_HANG_EVERY_MS = 15_000;

/** The means of dealing with handlers that misbehave. A scheduler that is embedded in the app's process has none. */
export interface Supervisor {
  containment: Containment;
  watchdog?: Watchdog;
}

export interface AttemptPorts {
  load: Loader;
  hooks: Hooks;
  clock: Clock;
  log: Logger;
  supervisor?: Supervisor;
  /** Set where several attempts can share one event loop, so that an attempt is not charged for another's blocking. */
  meter?: BlockMeter;
  /** True in a Job's Pod. */
  hasOwnPod?: boolean;
  /** In a Job's Pod: called at once with each checkpoint, since the Pod may be killed in the next instant. */
  keepNotes?(this: void, notes: Notes): void;
}

/**
 * One call of a handler. The attempt ends only when the handler has ended, even after a timeout or a cancel, because
 * otherwise the job's next run could overlap this one.
 */
export class HandlerAttempt implements LocalAttempt, Suspect {
  exitCode: number | undefined;
  private readonly startedAt: number;
  /** The start on the monotonic clock, so that a step of the wall clock does not change the duration. */
  private readonly beganAt: number;
  private readonly ownTime: OwnTime | undefined;
  private readonly log: Logger;
  private readonly progressReporter: ProgressReporter;
  private readonly aborter = new AbortController();
  private readonly cleanups: Cancel[] = [];
  /** The handler's promise until it settles. It is held weakly, so that its collection proves that it never will. */
  private handlerPromise: WeakRef<Promise<unknown>> | undefined;
  private wasCalled = false;
  private hasReadSignal = false;
  /** An outcome that was decided while the handler was still running, such as by a timeout or an uncaught error. */
  private verdict: Outcome | undefined;
  private trouble: Failure | undefined;
  private hung: { at: number; cancelConfirming: Cancel } | undefined;
  private ended: Ended | undefined;

  constructor(
    private readonly ports: AttemptPorts,
    private readonly invocation: Invocation,
    private readonly changed: () => void,
  ) {
    const { clock, supervisor } = ports;
    this.startedAt = clock.now();
    this.beganAt = clock.monotonic();
    this.log = ports.log.child({ job: invocation.jobName, runId: invocation.runId, attempt: invocation.attempt });
    this.progressReporter = new ProgressReporter(clock, {
      shown: (notes) => this.shown(notes),
      checkpointed: ports.keepNotes,
    });
    const { timeoutSeconds } = invocation;
    this.ownTime = ports.meter?.open(invocation.runId, timeoutSeconds * 1000 + OVERRUN_MS);
    const time = this.ownTime ?? clock;
    this.cleanups.push(time.after(timeoutSeconds * 1000, () => this.abort(timedOut(timeoutSeconds, !ports.hasOwnPod))));
    if (supervisor) this.cleanups.push(time.after(timeoutSeconds * 1000 + OVERRUN_MS, () => this.reportHang()));
    supervisor?.containment.began(this);
    void this.run();
  }

  report(): ReturnType<LocalAttempt["report"]> {
    return (
      this.ended ?? {
        state: "running",
        since: this.startedAt,
        seenAlive: true,
        trouble: this.trouble,
        hungAt: this.hung?.at,
        notes: this.progressReporter.shown,
      }
    );
  }

  abort(why: Failure): void {
    if (this.ended || this.verdict) return;
    this.verdict = why;
    // After an interruption the process is about to end, so checkpoints are stored at once. After a timeout they stay
    // paced, because a handler that ignores the timeout may go on checkpointing for a long time.
    if (why.reason === "Interrupted") this.progressReporter.hurry();
    const show = (): void => {
      this.trouble = why;
      this.changed();
    };
    this.cleanups.push(this.ports.clock.after(TROUBLE_SHOWS_AFTER_MS, show));
    this.signal(why.error, why.reason === "TimedOut" ? "TimeoutError" : "AbortError");
  }

  onUncaught(uncaughtError: UncaughtError): void {
    const outcome = this.outcomeOf(uncaughtError);
    if (outcome.kind === "failed") return this.abort(outcome);
    if (this.ended || this.verdict) return;
    this.verdict = outcome;
    this.signal("The handler called process.exit(0).", "AbortError");
  }

  suspected(uncaughtError: UncaughtError): void {
    const fields =
      uncaughtError.kind === "thrown" ? { stack: stackOf(uncaughtError.error) } : { exitCode: uncaughtError.code };
    this.log.warn(fields, "a stray error's owner is in doubt; this run goes on unless it can never finish");
  }

  canFinish(): boolean {
    return !this.handlerPromise || this.handlerPromise.deref() !== undefined;
  }

  abandoned(uncaughtError: UncaughtError): void {
    this.end(this.verdict ?? this.outcomeOf(uncaughtError));
  }

  private reportHang(): void {
    const { clock } = this.ports;
    if (!this.hung) this.log.error("a handler is ignoring its timeout; only ending the process can stop it");
    this.hung = { at: clock.now(), cancelConfirming: clock.after(CONFIRM_HANG_EVERY_MS, () => this.reportHang()) };
    this.changed();
  }

  private outcomeOf(uncaughtError: UncaughtError): Outcome {
    if (uncaughtError.kind === "thrown") return this.failure(uncaughtError.error);
    return uncaughtError.code === 0
      ? { kind: "succeeded" }
      : this.failure(`The handler called process.exit(${uncaughtError.code}).`);
  }

  private async run(): Promise<void> {
    const choices = new Map<unknown, Outcome>();
    let result: unknown;
    try {
      const call = (): Promise<unknown> => this.contain(() => this.call(choices));
      result = await (this.ownTime ? this.ownTime.run(call) : call());
    } catch (error) {
      const isShutdown = this.verdict?.kind === "failed" && this.verdict.blameless;
      if (isShutdown && !this.wasCalled) return this.end({ kind: "unstarted" });
      return this.end(this.verdict ?? this.failure(error));
    }
    const wasAskedToStop =
      this.verdict?.kind === "failed" && ["Cancelled", "Interrupted"].includes(this.verdict.reason);
    if (this.verdict && !wasAskedToStop) return this.end(this.verdict);
    if (this.exitCode)
      return this.end(this.verdict ?? this.failure(`The handler set process.exitCode to ${this.exitCode}.`));
    // A handler that returns a deferral or a skip has stopped at a safe place, so its choice overrides the
    // interruption.
    const chosen = choices.get(result);
    if (chosen) return this.end(chosen);
    // A handler that never read its signal has done all its work. If that counted as interrupted, the work would be
    // repeated.
    this.end(this.verdict && this.hasReadSignal ? this.verdict : { kind: "succeeded" });
  }

  private call(choices: Map<unknown, Outcome>): Promise<unknown> {
    const { invocation, ports } = this;
    const signal = (): AbortSignal => {
      this.hasReadSignal = true;
      return this.aborter.signal;
    };
    const promise = ports.load(invocation.handler, invocation.jobName).then((handler) => {
      // Node makes the signal only when it is first read, and most handlers never read it.
      if (this.verdict) this.aborter.signal.throwIfAborted();
      this.wasCalled = true;
      const checkpoint = (value: unknown): Promise<void> => this.checkpoint(value);
      const progress = this.progressReporter.progress.bind(this.progressReporter);
      const context = createContext(invocation, { log: runLogger(this.log), signal, choices, checkpoint, progress });
      const run = (): Promise<unknown> => invoke(handler, context, ports.hooks);
      return ports.hooks.around ? runAround(ports.hooks.around, context, run) : run();
    });
    if (!ports.supervisor) return promise;
    this.handlerPromise = new WeakRef(promise);
    return promise.finally(() => (this.handlerPromise = undefined));
  }

  /**
   * During a shutdown, a checkpoint throws if the handler has never read its signal. Such a handler would otherwise
   * keep working until the process is killed, and the work after its last stored checkpoint would be repeated.
   */
  private async checkpoint(value: unknown): Promise<void> {
    await this.progressReporter.checkpoint(value);
    const isShuttingDown = this.verdict?.kind === "failed" && this.verdict.blameless;
    if (isShuttingDown && !this.hasReadSignal) this.aborter.signal.throwIfAborted();
  }

  private shown(notes: Notes): void {
    if (!this.ports.hasOwnPod) return this.changed();
    this.ports.keepNotes?.(notes);
    // The scheduler reads this line, whatever level the app logs at.
    const fields = { progress: notes.progress, podCheckpoint: encodeCheckpoint(notes.checkpoint) };
    this.log.child({}, { level: "info" }).info(fields, PROGRESS_MESSAGE);
  }

  private contain<T>(work: () => Promise<T>): Promise<T> {
    return this.ports.supervisor?.containment.run(this, work) ?? work();
  }

  /**
   * Aborts the signal inside the containment, so that an error in one of the handler's abort listeners is traced to
   * this attempt.
   */
  private signal(message: string, name: string): void {
    const abort = (): Promise<void> => Promise.resolve(this.aborter.abort(new DOMException(message, name)));
    void this.contain(abort);
  }

  private failure(thrown: unknown): Failure {
    this.log.error(
      { stack: stackOf(thrown) },
      this.ended ? "stray error after the attempt had ended" : "handler failed",
    );
    return {
      kind: "failed",
      reason: "HandlerError",
      error: errorLine(thrown),
      stack: stackTop(thrown),
      permanent: isPermanent(thrown),
    };
  }

  private end(outcome: Outcome): void {
    if (this.ended) return;
    for (const cleanup of this.cleanups) cleanup();
    this.hung?.cancelConfirming();
    this.progressReporter.close();
    this.ownTime?.close();
    this.ports.supervisor?.containment.ended(this);
    const endedAt = this.startedAt + Math.round(this.ports.clock.monotonic() - this.beganAt);
    this.ended = { state: "ended", outcome, startedAt: this.startedAt, endedAt, notes: this.progressReporter.latest };
    this.changed();
  }
}
