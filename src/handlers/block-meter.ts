import type { Cancel, Clock } from "../lib/clock.js";
import { Origins } from "./origins.js";

const BEAT_MS = 250;
/** A timer beats while attempts run. If a beat is later than this, the event loop was blocked and not merely busy. */
const LEAST_BLOCK_MS = 250;

/** The time of one attempt, which stands still while other code blocks the event loop. */
export interface OwnTime extends Pick<Clock, "after"> {
  /** Calls `work` so that what it blocks, now or later, counts as this attempt's. */
  run<T>(work: () => T): T;
  close(): void;
}

/** Another thread, which can end the process while the main thread is blocked. */
export interface Watchdog {
  /** Registers an attempt under a number that `hold` can use. The watchdog logs the run's id if that attempt blocks. */
  watch(id: number, runId: string): Cancel;
  /** Reports that the event loop is not blocked. */
  beat(): void;
  /** Reports which attempt's code is running (0 for none), and for how long after the last beat that code may block. */
  hold(id: number, allowanceMs: number): void;
}

interface Account {
  id: number;
  /**
   * When the process may be ended if this attempt is blocking it, on the monotonic clock and before adding `excusedMs`.
   */
  limitAt: number;
  excusedMs: number;
  /** For how long this attempt's code has run since the last beat. */
  heldMs: number;
}

/**
 * Finds out whose code blocks the event loop, so that no attempt is charged for the time that another took.
 *
 * That takes an async hook, which makes every `await` of the process several times slower. So in an app's own process
 * nothing is traced: an attempt that is alone is charged for a block, and of several attempts none is.
 */
export class BlockMeter {
  private readonly origins: Origins<Account> | undefined;
  private readonly watchdog: Watchdog | undefined;
  private readonly accounts = new Set<Account>();
  private holder: Account | undefined;
  private heldSince = 0;
  private beatAt = 0;
  /**
   * The latest limit of any attempt. It applies to code that cannot be traced, since that code could be any attempt's.
   */
  private lastLimitAt = 0;
  private beats: NodeJS.Timeout | undefined;
  private opened = 0;

  constructor(
    private readonly clock: Clock,
    { ownsProcess, watchdog }: { ownsProcess: boolean; watchdog?: Watchdog },
  ) {
    this.watchdog = watchdog;
    if (ownsProcess) this.origins = new Origins({ before: () => this.switchTo(this.currentAccount()) });
  }

  open(runId: string, limitMs: number): OwnTime {
    const { clock, accounts } = this;
    if (accounts.size === 0) this.start();
    const account = { id: ++this.opened, limitAt: clock.monotonic() + limitMs, excusedMs: 0, heldMs: 0 };
    accounts.add(account);
    this.lastLimitAt = Math.max(this.lastLimitAt, account.limitAt);
    this.updateWatchdog();
    const unwatch = this.watchdog?.watch(account.id, runId);
    return {
      run: (work) => (this.origins ? this.origins.run(account, work) : work()),
      after: (delayMs, callback) => this.after(account, delayMs, callback),
      close: () => {
        // This attempt may be the one that has just blocked, so the block is accounted for before the attempt is
        // removed.
        if (this.lateMs() > LEAST_BLOCK_MS) this.beat();
        unwatch?.();
        if (accounts.delete(account) && accounts.size === 0) this.stop();
      },
    };
  }

  private after(account: Account, delayMs: number, callback: () => void): Cancel {
    const { clock } = this;
    const ownNow = (): number => clock.monotonic() - account.excusedMs;
    const dueAt = ownNow() + delayMs;
    const check = (): void => {
      if (this.lateMs() > LEAST_BLOCK_MS) this.beat();
      if (ownNow() >= dueAt) callback();
      else cancel = clock.after(dueAt - ownNow(), check);
    };
    let cancel = clock.after(delayMs, check);
    return () => cancel();
  }

  /**
   * The meter runs only while there is an attempt, because its async hook is called for every callback of the process.
   */
  private start(): void {
    this.beatAt = this.heldSince = this.clock.monotonic();
    this.beats = setInterval(() => this.beat(), BEAT_MS).unref();
    this.origins?.enable();
  }

  private stop(): void {
    clearInterval(this.beats);
    this.origins?.disable();
    this.holder = undefined;
    this.lastLimitAt = 0;
  }

  private currentAccount(): Account | undefined {
    const origin = this.origins?.current();
    return origin?.viaConnection && this.accounts.size > 1 ? undefined : origin?.owner;
  }

  private switchTo(account: Account | undefined): void {
    if (account === this.holder) return;
    this.charge();
    this.holder = account;
    this.updateWatchdog();
  }

  private charge(): void {
    const now = this.clock.monotonic();
    if (this.holder) this.holder.heldMs += now - this.heldSince;
    this.heldSince = now;
  }

  private lateMs(): number {
    return this.clock.monotonic() - this.beatAt - BEAT_MS;
  }

  private beat(): void {
    const lateMs = this.lateMs();
    this.charge();
    this.beatAt = this.clock.monotonic();
    this.lastLimitAt = 0;
    const isExcusable = lateMs > LEAST_BLOCK_MS && (this.origins !== undefined || this.accounts.size > 1);
    for (const account of this.accounts) {
      if (isExcusable) account.excusedMs += Math.max(0, lateMs - account.heldMs);
      account.heldMs = 0;
      this.lastLimitAt = Math.max(this.lastLimitAt, account.limitAt + account.excusedMs);
    }
    this.watchdog?.beat();
    this.updateWatchdog();
  }

  private updateWatchdog(): void {
    const holder = this.holder && this.accounts.has(this.holder) ? this.holder : undefined;
    const limitAt = holder ? holder.limitAt + holder.excusedMs : this.lastLimitAt;
    this.watchdog?.hold(holder?.id ?? 0, limitAt - this.beatAt);
  }
}
