import { once } from "node:events";
import { Worker } from "node:worker_threads";
import type { Cancel } from "../lib/clock.js";
import { BLOCKED_MESSAGE } from "../rules/crashes.js";
import type { Watchdog } from "../handlers/block-meter.js";
import { WATCHDOG_THREAD } from "../lib/thread-sources.generated.js";
import type { FromWatchdog, WatchdogSetup, ToWatchdog } from "./watchdog-thread.js";

/** A thread that stays awake while handlers block the main one. It answers the probes, and ends a process that spins. */
export class ThreadWatchdog implements Watchdog {
  /** Gives the body of /metrics. */
  metrics: () => Promise<string> = () => Promise.resolve("");
  private readonly worker: Worker;
  private readonly unsent: ToWatchdog[] = [];
  private readonly pulse = { beats: sharedNumber(), holder: sharedNumber(), allowanceMs: sharedNumber() };

  /** With no port, nothing is served. */
  constructor({ port }: Pick<WatchdogSetup, "port">) {
    const setup: WatchdogSetup = { port, pulse: this.pulse, lastWords: BLOCKED_MESSAGE };
    // With no flags, so that the app's loaders and tracers are not started a second time.
    this.worker = new Worker(WATCHDOG_THREAD, { eval: true, workerData: setup, execArgv: [], env: {} });
    this.worker.on("message", (message: FromWatchdog) => {
      if (message.kind === "scrape") void this.metrics().then((body) => this.post({ kind: "metrics", body }));
    });
    this.listening = once(this.worker, "message").then(
      ([message]) => (message as FromWatchdog & { kind: "started" }).port,
      (cause: unknown) => {
        throw new Error(`Port ${port} cannot be used: ${(cause as Error).message}. Choose another with --port.`, {
          cause,
        });
      },
    );
  }

  /** The port that it serves. */
  readonly listening: Promise<number | undefined>;

  setReady(ready: boolean): void {
    this.post({ kind: "ready", ready });
  }

  watch(id: number, runId: string): Cancel {
    this.post({ kind: "watch", id, runId });
    return () => this.post({ kind: "unwatch", id });
  }

  beat(): void {
    this.pulse.beats[0] = performance.now();
  }

  hold(id: number, allowanceMs: number): void {
    this.pulse.holder[0] = id;
    this.pulse.allowanceMs[0] = allowanceMs;
  }

  async stop(): Promise<void> {
    await this.worker.terminate();
  }

  /**
   * Sends messages in batches, because waking the thread costs more than starting a run. The batch goes out in a
   * microtask that comes before the handler is called, so a handler that blocks cannot hold it back.
   */
  private post(message: ToWatchdog): void {
    if (this.unsent.push(message) === 1) queueMicrotask(() => this.worker.postMessage(this.unsent.splice(0)));
  }
}

function sharedNumber(): Float64Array {
  return new Float64Array(new SharedArrayBuffer(Float64Array.BYTES_PER_ELEMENT));
}
