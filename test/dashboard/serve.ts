import { onTestFinished } from "vitest";
// The built server, because it serves the built page.
import { serveDashboard } from "../../dist/dashboard/server.js";
import { systemClock } from "../../src/lib/system-clock.js";

export async function serve(engine, more = {}) {
  await engine.start(systemClock());
  const place = { name: "shop", detail: "production" };
  const dashboard = await serveDashboard({ jobs: engine.jobs, readLog: engine.logs.read, place, ...more }, { port: 0 });
  onTestFinished(() => Promise.all([dashboard.close(), engine.stop()]));
  return dashboard;
}
