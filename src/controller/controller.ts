// The controller is the reconciler with all its features, as a replica or a single run uses it: start it, wait for
// its work, and shut it down. reconciler.ts has the loop, and features.ts the list of features.
//
// What must always hold: a shutdown gives every outcome and every delivery its chance before the timers are cleared.
import type { ScheduledJob } from "../api/scheduled-job.js";
import { within, type Cancel } from "../lib/clock.js";
import { interrupted, type StopCause } from "../rules/facts.js";
import { createFeatures, type ControllerPorts, type Features } from "./features.js";
import type { OwnAttempt } from "./in-process/local-attempts.js";
import type { Ownership } from "./ports.js";
import { ProcessMonitor } from "./process-monitor.js";
import { Reconciler } from "./reconciler.js";

export type { ControllerPorts };

/** After the grace: the time for aborted handlers to return, and for their outcomes to be written. */
export const AFTER_ABORT_MS = 2000;
/** After that: the time for deliveries. Both fit in the five seconds that the chart adds to the grace. */
const LAST_DELIVERIES_MS = 2500;
/** A shutdown gives up on its writes once none has gone through for this long. */
const STALLED_MS = 1000;

export class Controller {
  /** Shared with the leader election, so that one call can answer both. */
  readonly processes: ProcessMonitor;
  private readonly reconciler: Reconciler;
  private readonly features: Features;
  private cancelWatch: Cancel | undefined;

  constructor(
    private readonly ports: ControllerPorts,
    ownership: Ownership,
  ) {
    this.processes = new ProcessMonitor(ports);
    this.reconciler = new Reconciler(ports, ownership);
    this.features = createFeatures(ports, this.reconciler, ownership, this.processes);
    this.reconciler.add(this.features.all);
  }

  /** Resolves once the jobs have been listed. */
  start(): Promise<void> {
    const { cache } = this.reconciler;
    return new Promise((listed) => {
      cache.subscribe({ listed });
      this.cancelWatch = this.ports.store.watch(cache);
    });
  }

  /** This scheduler's jobs, as last seen. */
  jobs(): ScheduledJob[] {
    return this.reconciler.jobs();
  }

  /** Takes a fresh look at every job, and at whatever kept one from being ready. */
  resync(): void {
    this.reconciler.resync();
  }

  /** Whether nothing is left to do until time passes or something changes. */
  get isIdle(): boolean {
    return this.reconciler.hasFinished(["runs", "deliveries", "calls"]);
  }

  /** Whether the job has something to start, and waits for room in its concurrency group. */
  isInLine({ metadata }: ScheduledJob): boolean {
    return this.features.limiter.turnOf(metadata.uid).since !== undefined;
  }

  /** The name of a job whose handler has hung in this process, if there is one. */
  get hungJob(): string | undefined {
    return this.features.localAttempts.hungJob;
  }

  /** Whether other replicas will soon count a hung attempt of this process as over, so that nothing is worth a wait. */
  get mustExitNow(): boolean {
    return this.features.localAttempts.mustExitNow;
  }

  ownAttempts(): OwnAttempt[] {
    return this.features.localAttempts.all();
  }

  until(holds: () => boolean): Promise<void> {
    return this.reconciler.until(holds);
  }

  /** Call once the replica no longer leads. Gives its runs the grace to finish, aborts the rest, and stops. */
  async drain(graceMs: number, { why, blameless }: StopCause): Promise<void> {
    const { reconciler, features } = this;
    const { clock } = this.ports;
    features.outbox.hurry();
    reconciler.resync();
    const drained = this.until(() => reconciler.hasFinished(["runs", "deliveries"]));
    await within(clock, graceMs, Promise.race([drained, this.until(() => this.mustExitNow)]));

    features.localAttempts.close(interrupted(why, { blameless }));
    await within(clock, AFTER_ABORT_MS, drained);
    reconciler.skipBulkWrites();
    await this.finishWrites();
    const delivered = this.until(() => reconciler.hasFinished(["deliveries"]));
    await within(clock, LAST_DELIVERIES_MS, delivered);
    this.stop();
  }

  /** Leaves no timer or watch. An attempt that ends later still gets one try at recording its outcome. */
  stop(): void {
    this.cancelWatch?.();
    this.reconciler.stop();
  }

  /** An outcome that is not written means work done twice, so writes get time for as long as they keep going through. */
  private async finishWrites(): Promise<void> {
    const { reconciler } = this;
    let before = Infinity;
    while (reconciler.pendingWrites > 0 && reconciler.pendingWrites < before) {
      before = reconciler.pendingWrites;
      const written = this.until(() => reconciler.pendingWrites === 0);
      await within(this.ports.clock, STALLED_MS, written);
    }
  }
}
