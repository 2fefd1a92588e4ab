import { electionNeeds, EVALUATION_NEEDS } from "../../adapters/kube/client/access.js";
import { clockError } from "../../engine/clock-check.js";
import { Replica } from "../../engine/replica.js";
import { SHUTDOWN, type StopCause } from "../../runs/facts.js";
import { Metrics } from "../metrics/metrics.js";
import type { Sentinel } from "../process/sentinel.js";
import { clusterPorts, type Surroundings } from "./cluster-ports.js";
import { readOptions, type SchedulerOptions } from "./options.js";

export interface Launched {
  /** `urgent` gives handlers no grace. */
  stop(request?: StopCause & { urgent?: boolean }): Promise<void>;
}

/** Starts one replica on a cluster: all that `work` and `startScheduler` have in common. */
export async function launch(
  options: SchedulerOptions,
  surroundings: Surroundings,
  sentinel: Sentinel | undefined,
): Promise<Launched> {
  const { log } = surroundings;
  const { scheduler, timezone, graceMs } = readOptions(options);
  const port = await sentinel?.listening;
  const metrics = new Metrics();
  const { ports, app, namespace, context } = await clusterPorts({ ...options, scheduler }, surroundings, {
    needs: [...EVALUATION_NEEDS, ...electionNeeds(scheduler)],
    failed: metrics.apiFailed,
  });
  const listeners = [metrics.recorded, ...ports.listeners];
  const replica = new Replica(
    { ...ports, listeners },
    { scheduler, timezone, eligible: (isEligible) => sentinel?.setReady(isEligible) },
  );
  const scrape = metrics.expose(replica, { namespace, scheduler }, ports.clock);
  if (sentinel) sentinel.metrics = scrape;
  await replica.start();
  sentinel?.setReady(!clockError(ports));
  log.info({ context, namespace, scheduler, port, runner: ports.process.name }, "started");
  return {
    async stop(request = SHUTDOWN) {
      const { urgent } = request;
      const deadline = ports.clock.monotonic() + (urgent ? 0 : graceMs);
      sentinel?.setReady(false);
      log.info("draining");
      await replica.stop(urgent ? 0 : graceMs, request);
      await app.teardown(deadline);
      log.info("stopped");
    },
  };
}
