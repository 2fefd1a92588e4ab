import { once } from "node:events";
import { join } from "node:path";
import { Worker } from "node:worker_threads";
import type { Cancel } from "../../lib/clock.js";
import type { FromSentinel, SentinelSetup, ToSentinel } from "./sentinel-thread.js";

/** A thread that stays awake while handlers block the main one. It answers the probes, and ends a process that spins. */
export class Sentinel {
  /** Gives the body of /metrics. */
  metrics: () => Promise<string> = () => Promise.resolve("");
  private readonly worker: Worker;
  private guards = 0;

  /** With no port, nothing is served. */
  constructor(setup: SentinelSetup) {
    // With no flags, so that the app's loaders and tracers are not started a second time.
    this.worker = new Worker(join(__dirname, "sentinel-thread.js"), { workerData: setup, execArgv: [], env: {} });
    this.worker.on("message", (message: FromSentinel) => {
      if (message.kind === "scrape") void this.metrics().then((body) => this.post({ kind: "metrics", body }));
    });
    this.listening = once(this.worker, "message").then(
      ([message]) => (message as FromSentinel & { kind: "started" }).port,
      (cause: unknown) => {
        throw new Error(`Port ${setup.port} cannot be used: ${(cause as Error).message}. Choose another with --port.`, {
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

  /** Ends the process unless cancelled within the limit. */
  guard(runId: string, limitMs: number): Cancel {
    const id = ++this.guards;
    this.post({ kind: "guard", id, runId, limitMs });
    return () => this.post({ kind: "unguard", id });
  }

  async stop(): Promise<void> {
    await this.worker.terminate();
  }

  private post(message: ToSentinel): void {
    this.worker.postMessage(message);
  }
}
