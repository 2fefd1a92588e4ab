import type { Cancel } from "../../lib/clock.js";
import type { ScheduledJob } from "../../api/scheduled-job.js";
import { SECOND } from "../../schedule/duration.js";
import type { BurstPorts } from "./reservations.js";

const FRESH_MS = SECOND;
const EVERY_MS = FRESH_MS / 2;
const SLOW_PROBES_THAT_END_A_BURST = 3;

/** On the wall clock, and on the monotonic one. */
type Sent = { at: number; monotonic: number };

/** Writes to a reserved job, and waits to see that on the watch, which has then shown every earlier change too. */
export class Probe {
  private readonly awaited = new Map<number, Sent>();
  private latest: Sent = { at: -Infinity, monotonic: -Infinity };
  private count = 0;
  private slow = 0;
  private inFlight = 0;
  private cancelNext: Cancel | undefined;

  constructor(
    private readonly ports: BurstPorts,
    private readonly on: {
      /** Those whose reservations are due and have not started. Probes go on while there are any. */
      waiting(): ScheduledJob[];
      written(this: void, job: ScheduledJob): void;
      failed(this: void, error: unknown): void;
      changed(): void;
    },
  ) {}

  /** Whether the cache shows all that was stored before that time, and over a second ago. */
  isFreshSince(time: number): boolean {
    const { at, monotonic } = this.latest;
    return at >= time && this.ports.clock.monotonic() - monotonic <= FRESH_MS;
  }

  get isActive(): boolean {
    return this.cancelNext !== undefined;
  }

  get isLagging(): boolean {
    return this.slow >= SLOW_PROBES_THAT_END_A_BURST;
  }

  start(): void {
    if (!this.cancelNext) this.send();
  }

  /** Call with each version that the watch shows. */
  saw({ status: { reservation } }: ScheduledJob): void {
    const sent = reservation?.process.id === this.ports.process.id && this.awaited.get(reservation.probe ?? 0);
    if (!sent || this.ports.clock.monotonic() - sent.monotonic > FRESH_MS) return;
    this.awaited.delete(reservation.probe!);
    if (sent.monotonic >= this.latest.monotonic) this.latest = sent;
    this.slow = 0;
    this.on.changed();
  }

  stop(): void {
    this.cancelNext?.();
    this.cancelNext = undefined;
    this.awaited.clear();
    this.slow = 0;
  }

  private send(): void {
    const { clock } = this.ports;
    const waiting = this.on.waiting();
    // One that is far from its start, and not always the same: its writes may be refused.
    const job = waiting.at(-1 - (this.count % waiting.length));
    if (!job) return this.stop();
    for (const [number, { monotonic }] of this.awaited) {
      if (clock.monotonic() - monotonic >= FRESH_MS && this.awaited.delete(number)) this.slow++;
    }
    this.cancelNext = clock.after(EVERY_MS, () => this.send());
    // An API server that is slow must not be given ever more to do.
    if (this.inFlight < (this.isLagging ? 1 : SLOW_PROBES_THAT_END_A_BURST)) void this.write(job);
    if (this.isLagging) this.on.changed();
  }

  private async write(job: ScheduledJob): Promise<void> {
    const { clock, store } = this.ports;
    this.awaited.set(++this.count, { at: clock.now(), monotonic: clock.monotonic() });
    this.inFlight++;
    const status = { ...job.status, reservation: { ...job.status.reservation!, probe: this.count } };
    await store.writeStatus(job, status).then((stored) => stored && this.on.written(stored), this.on.failed);
    this.inFlight--;
  }
}
