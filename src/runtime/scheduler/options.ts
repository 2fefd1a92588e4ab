import type { Logger } from "pino";
import type { ClusterOptions } from "../../adapters/kube/client/connection.js";
import { DEFAULT_SCHEDULER, DNS_LABEL, MAX_SCHEDULER_LENGTH } from "../../resource/names.js";
import { parseDuration } from "../../time/duration.js";
import { assertZone } from "../../time/zone.js";
import type { Hooks } from "../handlers/boot.js";
import type { Duration } from "../handlers/context.js";

/** The flags of `work` and `run-due`. A hook given here replaces the one that `import` exports. */
export interface EngineOptions extends ClusterOptions, Hooks {
  /** The folder to which handlers are relative. Defaults to the working folder. */
  app?: string;
  /** Modules to load first. */
  import?: string | string[];
  /** Which scheduler's jobs to run. Defaults to "default". */
  scheduler?: string;
  /** The zone of cron jobs that name none. Defaults to UTC. */
  timezone?: string;
  /** How long handlers get to finish when it stops. Defaults to 25s. */
  grace?: Duration;
  /** Leads although this machine's clock is over a minute from the API server's. */
  ignoreClockSkew?: boolean;
  /** Defaults to JSON lines on standard output. */
  logger?: Logger;
}

export interface SchedulerOptions extends EngineOptions {
  /** Serves /healthz, /readyz and /metrics; 0 picks a free port. Nothing is served without it. */
  port?: number;
}

export interface RunDueOptions extends EngineOptions {
  /** Only what was due by this time starts. Defaults to now, and may not be later. */
  at?: Date | string;
}

/** Refuses a bad option before anything is started. */
export function readOptions(options: EngineOptions): {
  scheduler: string;
  timezone: string | undefined;
  graceMs: number;
} {
  const { scheduler = DEFAULT_SCHEDULER, timezone, grace = "25s" } = options;
  if (timezone !== undefined) assertZone(timezone);
  if (scheduler.length > MAX_SCHEDULER_LENGTH || !DNS_LABEL.test(scheduler)) {
    throw new Error(
      `${JSON.stringify(scheduler)} is not a scheduler name: use up to ${MAX_SCHEDULER_LENGTH} lower-case letters, digits and hyphens.`,
    );
  }
  return { scheduler, timezone, graceMs: parseDuration(grace) };
}
