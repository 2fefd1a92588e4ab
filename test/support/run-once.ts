import { MemoryLogs } from "../../src/client/memory-logs.js";
import { soloWorld } from "./world.js";

/** Runs the handler once in the real engine. Gives all that left it, and the run's log as `logs` shows it. */
export async function runOnce(handler) {
  const world = soloWorld({ interval: "1h", retry: { maxAttempts: 1 } }, handler);
  await world.request();
  const logs = new MemoryLogs();
  world.logs.forEach((record) => logs.add(record));
  const { lastRun } = world.status();
  const shown = (await logs.read(undefined, lastRun)).lines.map(({ text }) => text).join("\n");
  return { error: lastRun.error, shown, records: world.logs, all: JSON.stringify([world.status(), world.logs]) };
}
