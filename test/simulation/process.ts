import type { Cancel, Clock } from "../../src/lib/clock.js";
import type { Loss } from "./ledger/ledger.js";
import type { World } from "./world.js";

/** A scheduler or a Job's Pod. All that it does begins with one of its timers, so they are how it is paused or killed. */
export class Process implements Clock {
  isDead = false;
  /** When a scheduler had listed the jobs. */
  listedAt = Infinity;
  handlersGoing = 0;
  /** Likewise, from when the engine starts each. */
  attemptsGoing = 0;
  watchLag = { ms: 0, until: 0 };
  pausedUntil = 0;
  partitionedUntil = 0;
  /** Until then its node does not report. */
  unseenUntil = 0;
  private skewMs = 0;
  private errorMs = 0;
  private readonly wallTimers = new Set<() => void>();

  constructor(
    private readonly world: World,
    readonly name: string,
    private readonly died: (crashed: boolean) => void,
  ) {}

  get isPaused(): boolean {
    return this.world.now < this.pausedUntil;
  }

  get isPartitioned(): boolean {
    return this.world.now < this.partitionedUntil;
  }

  now(): number {
    return this.world.now + this.skewMs + this.errorMs;
  }

  monotonic(): number {
    return this.world.now;
  }

  after(delayMs: number, callback: () => void): Cancel {
    const { world } = this;
    let cancelled = false;
    const fire = (): void => {
      if (cancelled || this.isDead) return;
      // What piled up during a pause comes in any order.
      if (this.isPaused) world.timeline.after(this.pausedUntil - world.now + world.random.between(0, 3), fire);
      else callback();
    };
    world.timeline.after(delayMs, fire);
    return () => void (cancelled = true);
  }

  at(time: number, callback: () => void): Cancel {
    let cancelTimer: Cancel | undefined;
    const cancel = (): void => {
      cancelTimer?.();
      this.wallTimers.delete(arm);
    };
    const arm = (): void => {
      cancelTimer?.();
      cancelTimer = this.after(time - this.now(), () => {
        cancel();
        callback();
      });
    };
    this.wallTimers.add(arm);
    arm();
    return cancel;
  }

  setSkew(skewMs: number): void {
    const { ledger } = this.world;
    this.skewMs = skewMs;
    ledger.clockErrorMs = Math.max(ledger.clockErrorMs, Math.abs(skewMs));
    for (const arm of this.wallTimers) arm();
  }

  /** An error so large that the replica is to notice it, so the checks make no allowance for it. */
  setWrongClock(errorMs: number): void {
    this.errorMs = errorMs;
    this.world.trace?.(this.name, `its clock is wrong by ${errorMs} ms`);
    for (const arm of this.wallTimers) arm();
  }

  pause(durationMs: number): void {
    this.pausedUntil = Math.max(this.pausedUntil, this.world.now + durationMs);
    this.world.trace?.(this.name, `paused for ${durationMs} ms`);
    // Where no runner can be seen alive, one that is frozen is as good as on a frozen node.
    if (this.unseenUntil === Infinity) this.lose("partitioned", this.pausedUntil + 3);
  }

  partition(durationMs: number): void {
    this.partitionedUntil = Math.max(this.partitionedUntil, this.world.now + durationMs);
    this.world.trace?.(this.name, `cut off for ${durationMs} ms`);
  }

  /** Its node is cut off, and may be frozen as well. */
  loseNode(durationMs: number): void {
    this.partition(durationMs);
    this.unseenUntil = Math.max(this.unseenUntil, this.partitionedUntil);
    this.lose("partitioned", this.partitionedUntil);
    if (this.world.random.chance(0.5)) this.pause(durationMs);
  }

  lose(kind: Loss["kind"], until?: number): void {
    this.world.ledger.losses.push({ process: this.name, kind, at: this.world.now, until });
  }

  die(crashed: boolean): void {
    if (this.isDead) return;
    this.isDead = true;
    this.lose("died");
    if (crashed) this.lose("crashed");
    this.world.trace?.(this.name, "dead");
    this.died(crashed);
  }
}
