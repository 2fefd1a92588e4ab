// A reserved run starts with no write to its job, so no conflict would stop it if the job had just been suspended. The
// probe closes that gap. It writes to one reserved job, and waits to see that write on the watch. The watch shows changes
// in order, so by then it has shown every suspension, edit and deletion that was stored earlier.
//
// What must always hold: a probe vouches for the cache only for a second from when it was sent.
import type { Cancel } from "../../lib/clock.js";
import type { ScheduledJob } from "../../api/scheduled-job.js";
import { SECOND } from "../../schedule/duration.js";
import type { BurstPorts } from "./ports.js";

const FRESH_MS = SECOND;
const EVERY_MS = FRESH_MS / 2;
const SLOW_PROBES_THAT_END_A_BURST = 3;
const MAX_IN_FLIGHT = 3;

/** When a probe was sent, on the wall clock and on the monotonic one. */
type Sent = { at: number; monotonic: number };

export class Probe {
  /** The probes that the watch has yet to show, by their numbers. */
  private readonly awaited = new Map<number, Sent>();
  /** The latest probe that the watch has shown in time. */
  private latest: Sent = { at: -Infinity, monotonic: -Infinity };
  private count = 0;
  /** How many probes in a row it has not shown in time. */
  private slow = 0;
  private inFlight = 0;
  private cancelNext: Cancel | undefined;

  constructor(
    private readonly ports: BurstPorts,
    private readonly on: {
      /** The jobs whose reserved runs are due and have not started. Probes go on while there are any. */
      waiting(): ScheduledJob[];
      written(this: void, job: ScheduledJob): void;
      failed(this: void, error: unknown): void;
      /** A probe has come back, or the watch is found to lag. */
      changed(): void;
    },
  ) {}

  /** Whether the watch has shown a probe that was sent at or after that time, and within the last second. */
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
    // The probe goes to a job near the end of the line, so as not to get in the way of a start. It goes to another each
    // time, because the API server may refuse the writes to one job.
    const job = waiting.at(-1 - (this.count % waiting.length));
    if (!job) return this.stop();
    for (const [number, { monotonic }] of this.awaited) {
      if (clock.monotonic() - monotonic < FRESH_MS) continue;
      this.awaited.delete(number);
      this.slow++;
    }
    this.cancelNext = clock.after(EVERY_MS, () => this.send());
    // An API server that is slow must not be given ever more to do.
    if (this.inFlight < (this.isLagging ? 1 : MAX_IN_FLIGHT)) void this.write(job);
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
