// The process that `dev` starts for each version of the code: the real controller, and the app's handlers.
import type { Logger } from "pino";
import { memoryPorts } from "../memory/ports.js";
import { Replica } from "../controller/replica.js";
import { systemClock } from "../lib/system-clock.js";
import { DEFAULT_SCHEDULER, DEV_ARCHIVE_NAMESPACE } from "../api/names.js";
import type { StopCause } from "../rules/facts.js";
import { afterHang, ownProcess, type Host } from "../manager/host.js";
import { createLogger } from "../manager/logger.js";
import { bootApp, startArchiving } from "../manager/app.js";
import type { LogRecord } from "../client/log-line.js";
import { readNotices } from "../notices/settings-file.js";
import { readJobs } from "../manifests/read-jobs.js";
import type { DevOptions, ToSession } from "./messages.js";
import { printRecord } from "./readable-log.js";
import { remoteStore, sendToParent } from "./remote-store.js";

const GRACE_MS = 1000;

async function session(options: DevOptions, host: Host, log: Logger): Promise<number> {
  process.on("disconnect", () => host.stop({ exitCode: 0, why: "dev has ended", blameless: true, urgent: true }));
  process.on(
    "message",
    (message: ToSession) => message.kind === "stop" && host.stop({ exitCode: 0, why: message.why, blameless: true }),
  );
  const clock = systemClock();

  async function start(): Promise<(cause: StopCause) => Promise<void>> {
    const app = await bootApp(options, { clock, log, supervisor: host.supervisor });
    const loaded = await readJobs(options.files, { ...options, loadHandlers: true });
    const store = remoteStore({ kind: "loaded", ...loaded });
    const archiving = await startArchiving(
      { namespace: DEV_ARCHIVE_NAMESPACE, overridesNamespace: true, scheduler: DEFAULT_SCHEDULER },
      log,
    );
    const durableListeners = [...app.listeners, ...archiving.listeners];
    const ports = memoryPorts(store, { runner: app.runner, listeners: [], durableListeners, clock, log });
    const receivers = options.notices ? await readNotices(options.notices) : [];
    const notices =
      receivers[0] &&
      (await import("../notices/start.js")).startNotices(
        { receivers },
        { namespace: DEV_ARCHIVE_NAMESPACE, name: DEFAULT_SCHEDULER },
        ports,
      );
    const replica = new Replica(
      { ...ports, notifier: notices?.notifier },
      { scheduler: DEFAULT_SCHEDULER, timezone: options.timezone },
    );
    void replica.retired.then((cause) => host.stop(afterHang(cause)));
    await replica.start();
    notices?.startHeartbeats(() => replica.isLeading);
    return async (cause) => {
      await replica.stop(GRACE_MS, cause);
      await app.teardown(clock.monotonic());
    };
  }

  // Saving twice in quick succession stops a session that is still starting, which is no error.
  const stop = await Promise.race([start(), host.stopRequested.then(() => undefined)]);
  const request = await host.stopRequested;
  await stop?.(request);
  return request.exitCode;
}

// The app's code is not to see this argument.
const options = JSON.parse(process.argv.pop() ?? "") as DevOptions;
const log = createLogger({
  write(line) {
    const record = JSON.parse(line) as LogRecord;
    // Printed here, so that it keeps its place among the handler's own output.
    printRecord(record);
    if (record.runId) sendToParent({ kind: "log", record });
  },
});
void ownProcess({ log }, (host) => session(options, host, log));
