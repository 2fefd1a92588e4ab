// The real engine on the in-memory store, with handlers given as functions.
import { setImmediate } from "node:timers/promises";
import { memoryJobs } from "../../../src/client/memory-jobs.js";
import { MemoryLogs } from "../../../src/client/memory-logs.js";
import { Replica } from "../../../src/controller/replica.js";
import { handlerRunner } from "../../../src/handlers/runner.js";
import { MemoryJobStore } from "../../../src/memory/job-store.js";
import { memoryPorts } from "../../../src/memory/ports.js";
import { VirtualClock } from "../../../src/memory/virtual-clock.js";
import { createLogger } from "../../../src/manager/logger.js";
import { toManifest } from "../../../src/api/scheduled-job.js";

/** It starts on a virtual clock. `start` can be given another. */
export function memoryEngine(handlers, startAt = Date.parse("2027-01-05T07:00:00Z")) {
  const virtual = new VirtualClock(startAt);
  const store = new MemoryJobStore({ now: () => engine.clock.now() });
  const logs = new MemoryLogs();
  const log = createLogger({
    write: (line) => logs.add({ ...JSON.parse(line), time: new Date(engine.clock.now()).toISOString() }),
  });
  async function load(reference) {
    const call = handlers[reference.split("#")[1]];
    if (!call) throw new Error(`./jobs.js has no export named ${reference.split("#")[1]}.`);
    return { kind: "function", call };
  }
  let replica;

  const engine = {
    store,
    logs,
    clock: virtual,
    jobs: memoryJobs(store),
    create(name, handler, spec = {}, metadata = {}) {
      const manifest = toManifest(name, {
        ...(!spec.cron && { interval: "365d" }),
        handler: `./jobs.js#${handler}`,
        ...spec,
      });
      return store.apply({ ...manifest, metadata: { name, ...metadata } });
    },
    status: (name) => store.get(name).status,
    start(clock = virtual) {
      engine.clock = clock;
      const runner = handlerRunner({ load, hooks: {}, clock, log });
      replica = new Replica(memoryPorts(store, { runner, listeners: [], clock, log }), { scheduler: "default" });
      return replica.start();
    },
    stop: () => (engine.clock === virtual ? engine.settle(replica?.stop(0)) : replica.stop(0)),
    advance: (ms) => virtual.advance(ms, () => setImmediate()),
    /** Lets virtual time pass until `work` has settled, and gives its result. */
    async settle(work) {
      let isSettled = false;
      Promise.allSettled([work]).then(() => (isSettled = true));
      while (!isSettled) await engine.advance(100);
      return work;
    },
    /** For handlers: takes time on the engine's clock. */
    nap: (ms, signal?) =>
      new Promise((resolve, reject) => {
        const cancel = engine.clock.after(ms, () => {
          signal?.removeEventListener("abort", abort);
          resolve(undefined);
        });
        function abort() {
          cancel();
          reject(signal.reason);
        }
        signal?.addEventListener("abort", abort);
      }),
  };
  return engine;
}
