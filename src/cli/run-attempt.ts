import { openSync, writeSync } from "node:fs";
import type { Runner } from "../controller/ports.js";
import { within, type Clock } from "../lib/clock.js";
import { errorLine, stackOf } from "../lib/error-text.js";
import { stackTop } from "../lib/stack-top.js";
import { systemClock } from "../lib/system-clock.js";
import { ATTEMPT_VARIABLE } from "../api/names.js";
import type { Ended, Failure, Notes } from "../rules/facts.js";
import type { Invocation } from "../rules/invocation.js";
import { encodeResult, TERMINATION_LOG } from "../rules/jobs/termination-message.js";
import { afterHang, ownProcess, Stopped, unlessStopped, type Host } from "../manager/host.js";
import { createLogger } from "../manager/logger.js";
import { bootApp, type App } from "../manager/app.js";
import { parseDuration } from "../schedule/duration.js";
import type { AppOptions } from "./options.js";

export type RunAttemptOptions = AppOptions & { grace: string };

/**
 * Only success exits with 0, because a Complete Job counts as a success even if its Pod is lost. 75 is "try again
 * later".
 */
const EXIT_CODES = { succeeded: 0, deferred: 75, skipped: 76, failed: 1, unstarted: 1 };

/** The outcome after SIGTERM. Only the scheduler can tell whether the cause was a drain, a cancel or a deletion. */
const ASKED_TO_STOP: Failure = { kind: "failed", reason: "Interrupted", error: "The Pod was told to stop." };

/** Runs one attempt in a Job's Pod, which has no way to the API server. */
export function runAttempt(options: RunAttemptOptions): Promise<never> {
  const variable = process.env[ATTEMPT_VARIABLE];
  if (!variable)
    throw new Error(`${ATTEMPT_VARIABLE} is not set. The scheduler runs this command, in the Pod of a Job.`);
  const invocation = JSON.parse(variable) as Invocation;
  const graceMs = parseDuration(options.grace);
  const log = createLogger();
  const clock = systemClock();
  return ownProcess({ log, isPod: true }, async (host) => {
    const startedAt = clock.now();
    const message = terminationMessage();
    const keepNotes = (notes: Notes): void => message.write({ notes });
    let app: App | undefined;
    let result: Ended;
    try {
      app = await unlessStopped(
        host,
        bootApp(options, { clock, log, supervisor: host.supervisor, hasOwnPod: true, keepNotes }),
      );
      result = await attempt(app.runner, invocation, { host, clock, graceMs });
    } catch (error) {
      log.error({ stack: stackOf(error) }, "the app failed to start");
      const wasAskedToStop = error instanceof Stopped && (await host.stopRequested).blameless;
      const outcome: Failure = wasAskedToStop
        ? ASKED_TO_STOP
        : { kind: "failed", reason: "HandlerError", error: errorLine(error), stack: stackTop(error) };
      result = { state: "ended", outcome, startedAt, endedAt: clock.now() };
    }
    log.info(
      { job: invocation.jobName, runId: invocation.runId, ...result.outcome, stack: undefined },
      "attempt ended",
    );
    // Before teardown, which can no longer change the outcome.
    message.write(result);
    await app?.teardown(clock.monotonic() + graceMs);
    return EXIT_CODES[result.outcome.kind];
  });
}

/**
 * Each message overwrites the last in a single write. Truncating the file first would leave nothing if the Pod were
 * killed in between.
 */
function terminationMessage(): { write(result: Partial<Ended>): void } {
  const file = openSync(TERMINATION_LOG, "w");
  let longest = 0;
  let notes: Notes | undefined;
  return {
    write(result) {
      notes = { ...notes, ...result.notes };
      const json = Buffer.from(encodeResult({ ...result, notes }));
      longest = Math.max(longest, json.length);
      writeSync(file, Buffer.concat([json, Buffer.alloc(longest - json.length, " ")]), 0, longest, 0);
    },
  };
}

async function attempt(
  runner: Runner,
  invocation: Invocation,
  { host, clock, graceMs }: { host: Host; clock: Clock; graceMs: number },
): Promise<Ended> {
  let ended: () => void = () => {};
  const hasEnded = new Promise<void>((resolve) => (ended = resolve));
  const running = runner.start(invocation, () => {
    const report = running.report();
    if (report.state === "ended") ended();
    else if (report.hungAt !== undefined) host.stop(afterHang({ why: "The handler has hung", blameless: false }));
  });
  const request = await Promise.race([hasEnded, host.stopRequested]);
  const stopped: Failure = request?.exitCode
    ? { kind: "failed", reason: "HandlerError", error: `${request.why}.` }
    : ASKED_TO_STOP;
  // SIGTERM is also how a cancel arrives, so the signal aborts at once and the grace is for winding down.
  running.abort(stopped);
  await within(clock, request?.urgent ? 0 : graceMs, hasEnded);
  const report = running.report();
  if (report.state === "ended") return report;
  return { state: "ended", outcome: report.trouble ?? stopped, startedAt: report.since, endedAt: clock.now() };
}
