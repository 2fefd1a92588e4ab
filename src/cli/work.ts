import { setFlagsFromString } from "node:v8";
import { afterHang, ownProcess, unlessStopped } from "../manager/host.js";
import { createLogger, linesTo } from "../manager/logger.js";
import { ThreadWatchdog } from "../manager/watchdog.js";
import type { RunDueOptions, SchedulerOptions } from "../manager/options.js";
import { runOnceOnCluster, launch } from "../manager/scheduler.js";

export type WorkOptions = SchedulerOptions & { notices?: string; dashboardUrl?: string };

export async function work({ notices: file, dashboardUrl, ...options }: WorkOptions): Promise<never> {
  const receivers = file === undefined ? [] : await (await import("../notices/settings-file.js")).readNotices(file);
  const notices = receivers[0] && { receivers, dashboardUrl };
  // On a node with much memory, V8 would let the heap grow to four times what is live before it collects.
  setFlagsFromString("--heap-growing-percent=40");
  // Replacing thousands of cached jobs fragments the heap. This flag makes V8 compact the heap, and free the rest.
  setFlagsFromString("--optimize-for-size");
  const log = createLogger();
  const watchdog = new ThreadWatchdog({ port: options.port });
  return ownProcess({ log, watchdog }, async (host) => {
    const launched = await unlessStopped(
      host,
      launch(options, { log, supervisor: host.supervisor, awaitsCrd: true, notices }, watchdog),
    );
    const request = await Promise.race([host.stopRequested, launched.retired.then(afterHang)]);
    await launched.stop(request);
    return request.exitCode;
  });
}

export type RunDueCommandOptions = RunDueOptions & { output?: "json" };

export function runDue(options: RunDueCommandOptions): Promise<never> {
  // Standard output is for the result.
  const log = createLogger(linesTo(process.stderr));
  return ownProcess(
    { log, watchdog: new ThreadWatchdog({ port: undefined }) },
    async ({ supervisor, stopRequested }) => {
      const summary = await runOnceOnCluster(options, { log, supervisor }, stopRequested);
      const { due, dispatched, skipped } = summary;
      console.log(
        options.output ? JSON.stringify(summary) : `due ${due}, dispatched ${dispatched}, skipped ${skipped}`,
      );
      return 0;
    },
  );
}
