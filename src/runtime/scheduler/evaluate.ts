import { EVALUATION_NEEDS } from "../../adapters/kube/client/access.js";
import { clockError, describeClockError } from "../../engine/clock-check.js";
import { Evaluation, type DueSummary } from "../../engine/evaluation.js";
import type { StopCause } from "../../runs/facts.js";
import { formatInstant, toTime } from "../../time/instant.js";
import { clusterPorts, type Surroundings } from "./cluster-ports.js";
import { readOptions, type RunDueOptions } from "./options.js";

/** One evaluation on a cluster: all that `run-due` and `runDue` have in common. */
export async function evaluate(
  options: RunDueOptions,
  surroundings: Surroundings,
  stopRequested: Promise<StopCause & { urgent?: boolean }> = new Promise(() => {}),
): Promise<DueSummary> {
  const { scheduler, timezone, graceMs } = readOptions(options);
  const at = options.at === undefined ? Date.now() : toTime(options.at, timezone);
  if (at > Date.now()) {
    throw new Error(
      `${formatInstant(at)} is in the future, and nothing may run early. To try a future time, use scheduledjobs/testing.`,
    );
  }
  const { ports, app, namespace, context } = await clusterPorts({ ...options, scheduler }, surroundings, {
    needs: EVALUATION_NEEDS,
  });
  ports.log.info({ context, namespace, scheduler }, "evaluating");
  const evaluation = new Evaluation(ports, { scheduler, timezone, at });
  try {
    const errorMs = clockError(ports);
    if (errorMs) throw new Error(describeClockError(errorMs));
    const result = await Promise.race([evaluation.run(), stopRequested]);
    if ("due" in result) return result;
    await evaluation.stop(result.urgent ? 0 : graceMs, result);
    throw new Error("Stopped before the evaluation had finished.");
  } finally {
    await app.teardown(ports.clock.monotonic() + graceMs);
  }
}
