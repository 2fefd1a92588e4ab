import type { DueSummary } from "../../engine/evaluation.js";
import { createLogger } from "../process/logger.js";
import { Sentinel } from "../process/sentinel.js";
import { evaluate } from "./evaluate.js";
import { launch } from "./launch.js";
import type { RunDueOptions, SchedulerOptions } from "./options.js";

// The host process is the app's: nothing here installs a global handler, or ends it.

export interface Scheduler {
  /** The port of /healthz, /readyz and /metrics, if one was asked for. */
  readonly port: number | undefined;
  /** Hands over the Lease and gives handlers the grace to finish. Afterwards nothing of it keeps the process alive. */
  stop(): Promise<void>;
}

export async function startScheduler(options: SchedulerOptions): Promise<Scheduler> {
  const sentinel = options.port === undefined ? undefined : new Sentinel({ port: options.port });
  const launched = await launch(options, { log: options.logger ?? createLogger() }, sentinel).catch(
    async (error: unknown) => {
      await sentinel?.stop();
      throw error;
    },
  );
  let stopped: Promise<void> | undefined;
  return {
    port: await sentinel?.listening,
    stop: () => (stopped ??= launched.stop().then(() => sentinel?.stop())),
  };
}

export function runDue(options: RunDueOptions): Promise<DueSummary> {
  return evaluate(options, { log: options.logger ?? createLogger() });
}
