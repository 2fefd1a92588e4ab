import { stat } from "node:fs/promises";
import { resolve } from "node:path";
import type { Logger } from "pino";
import type { ArchiveOwner } from "../archive/writer.js";
import type { DurableListener, Runner } from "../controller/ports.js";
import { within, type Clock } from "../lib/clock.js";
import { stackOf } from "../lib/error-text.js";
import { ARCHIVE_VARIABLE } from "../api/names.js";
import { DAY, parseDuration } from "../schedule/duration.js";
import type { AttemptPorts } from "../handlers/attempt.js";
import { BlockMeter } from "../handlers/block-meter.js";
import { boot, type Hooks } from "../handlers/boot.js";
import { appLoader } from "../handlers/load.js";
import { handlerRunner, onRunListeners } from "../handlers/runner.js";
import type { CommonOptions } from "./options.js";

/**
 * The chart adds five seconds to the grace. Two of them are for recording outcomes, and teardown must fit in the rest.
 */
const LEAST_TEARDOWN_MS = 2500;
const DEFAULT_RETENTION = "400d";

/** The app's code, booted. */
export interface App {
  runner: Runner;
  listeners: DurableListener[];
  /**
   * Calls the app's teardown hook, and waits for it until `deadline` on the monotonic clock, or for a short minimum if
   * that is later. Never rejects.
   */
  teardown(deadline: number): Promise<void>;
}

export async function bootApp(
  options: Pick<CommonOptions, "app" | "import" | keyof Hooks>,
  ports: Pick<AttemptPorts, "supervisor" | "hasOwnPod" | "keepNotes"> &
    Partial<Pick<AttemptPorts, "load">> & { clock: Clock; log: Logger },
): Promise<App> {
  const { clock, log, supervisor } = ports;
  const appDir = resolve(options.app ?? ".");
  if (!(await stat(appDir).catch(() => undefined))?.isDirectory())
    throw new Error(`The app folder ${appDir} does not exist.`);
  const imported = await boot(appDir, options.import);
  const hooks: Hooks = {
    resolve: options.resolve ?? imported.resolve,
    around: options.around ?? imported.around,

    teardown: options.teardown ?? imported.teardown,
  };
  const meter = ports.hasOwnPod
    ? undefined
    : new BlockMeter(clock, { ownsProcess: supervisor !== undefined, watchdog: supervisor?.watchdog });
  return {
    runner: handlerRunner({ ...ports, hooks, meter, load: ports.load ?? appLoader(appDir, clock) }),
    listeners: onRunListeners(options.onRun ? [options.onRun] : imported.onRuns, ports),
    async teardown(deadline) {
      try {
        const limitMs = Math.max(deadline - clock.monotonic(), LEAST_TEARDOWN_MS);
        if (!(await within(clock, limitMs, Promise.resolve(hooks.teardown?.()))))
          log.warn("teardown did not finish in time");
      } catch (error) {
        log.error({ stack: stackOf(error) }, "teardown failed");
      }
    },
  };
}

/** The archive's listener, if there is an archive. Without its variable, none of its code is even loaded. */
export async function startArchiving(
  owner: ArchiveOwner,
  log: Logger,
): Promise<{ listeners: DurableListener[]; close(): Promise<void> }> {
  const url = process.env[ARCHIVE_VARIABLE];
  if (!url) return { listeners: [], close: () => Promise.resolve() };
  const retentionMs = parseDuration(process.env.SCHEDULEDJOBS_ARCHIVE_RETENTION || DEFAULT_RETENTION);
  if (retentionMs < DAY)
    throw new Error("SCHEDULEDJOBS_ARCHIVE_RETENTION is under a day. A bare number is seconds: write such as 400d.");
  const { ArchiveWriter } = await import("../archive/writer.js");
  const writer = new ArchiveWriter(url, { ...owner, retentionMs }, log);
  return { listeners: [writer], close: () => writer.close() };
}
