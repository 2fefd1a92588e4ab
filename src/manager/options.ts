import type { Logger } from "pino";
import type { ClusterOptions } from "../kube/client/connection.js";
import { validateNamespace } from "../api/metadata-rules.js";
import { DEFAULT_SCHEDULER, DNS_LABEL, MAX_SCHEDULER_LENGTH } from "../api/names.js";
import { parseDuration } from "../schedule/duration.js";
import { assertZone } from "../schedule/zone.js";
import type { Hooks } from "../handlers/boot.js";
import type { Duration } from "../handlers/context.js";

/** The flags of `work` and `run-due`. A hook given here replaces the one that `import` exports. */
export interface CommonOptions extends ClusterOptions, Hooks {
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

export interface SchedulerOptions extends CommonOptions {
  /** Serves /healthz, /readyz and /metrics; 0 picks a free port. Nothing is served without it. */
  port?: number;
  /**
   * Runs the adopted CronJobs of these namespaces, or with "*" of all namespaces, and no handlers. The scheduler is
   * then named cluster.NAMESPACE, after its own namespace.
   */
  namespaces?: string[];
}

export interface RunDueOptions extends CommonOptions {
  /** Only what was due by this time starts. Defaults to now, and may not be later. */
  at?: Date | string;
}

/** Refuses a bad option before anything is started. */
export function readOptions(options: SchedulerOptions): {
  scheduler: string;
  timezone: string | undefined;
  graceMs: number;
  /** For a scheduler of many namespaces: those to watch, or "" for all. */
  scopes: string[] | undefined;
} {
  const { scheduler = DEFAULT_SCHEDULER, timezone, grace = "25s" } = options;
  if (timezone !== undefined) assertZone(timezone);
  if (scheduler.length > MAX_SCHEDULER_LENGTH || !DNS_LABEL.test(scheduler)) {
    throw new Error(
      `${JSON.stringify(scheduler)} is not a scheduler name: use up to ${MAX_SCHEDULER_LENGTH} lower-case letters, digits and hyphens.`,
    );
  }
  const scopes = options.namespaces && scopesOf(options.namespaces);
  if (scopes && scheduler !== DEFAULT_SCHEDULER)
    throw new Error("A scheduler of many namespaces is named after its own. Leave out the scheduler's name.");
  return { scheduler, timezone, scopes, graceMs: parseDuration(grace) };
}

export function scopesOf(namespaces: string[]): string[] {
  if (namespaces.length === 1 && namespaces[0] === "*") return [""];
  const [validationError] = namespaces.flatMap((each) => validateNamespace(each) ?? []);
  if (validationError || namespaces.length === 0)
    throw new Error(`namespaces: ${validationError ?? "name at least one"}. Or give "*" alone.`);
  return [...new Set(namespaces)];
}
