// 100 jobs of both modes, a tenth of their runs failing, under the election, the log and the metrics.
const { setImmediate } = require("node:timers/promises");
const { Replica } = require("../../dist/controller/replica.js");
const { handlerRunner } = require("../../dist/handlers/runner.js");
const { MemoryJobStore } = require("../../dist/memory/job-store.js");
const { memoryPorts } = require("../../dist/memory/ports.js");
const { VirtualClock } = require("../../dist/memory/virtual-clock.js");
const { Metrics } = require("../../dist/manager/metrics/metrics.js");
const { createLogger } = require("../../dist/manager/logger.js");
const { toManifest } = require("../../dist/api/scheduled-job.js");

async function soak() {
  const clock = new VirtualClock(Date.parse("2027-01-01T00:00:00Z"));
  const log = createLogger({ write() {} });
  const store = new MemoryJobStore(clock);
  const metrics = new Metrics();
  let runs = 0;
  function call({ scheduledAt }) {
    runs++;
    if (scheduledAt.getUTCSeconds() % 10 === 0) throw new Error("boom");
  }
  for (let index = 0; index < 100; index++) {
    const spec = {
      interval: 1,
      handler: "./job.js",
      retry: { maxAttempts: 1 },
      mode: index % 10 ? "InProcess" : "Job",
    };
    store.apply(toManifest(`job-${index}`, spec));
  }
  const runner = handlerRunner({ load: async () => ({ kind: "function", call }), hooks: {}, clock, log });
  const replica = new Replica(memoryPorts(store, { runner, clock, log, listeners: [metrics.recorded] }), {
    scheduler: "default",
  });
  await replica.start();

  const readings = [];
  while (runs < 100_000) {
    await clock.advance(250_000, setImmediate);
    globalThis.gc();
    readings.push(`${(process.memoryUsage().heapUsed / 1e6).toFixed(1)} MB at ${runs}`);
  }
  console.log(readings.join(", "));
}

void soak();
