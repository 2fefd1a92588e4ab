import { fork } from "node:child_process";
import { once } from "node:events";
import { addSummary, emptySummary, type Summary } from "./simulate.js";
import type { Options } from "./world.js";

const SEEDS_PER_TASK = 250;

/** Spreads seeds over processes of their own. `progress` gets each part's summary, and the total so far. */
export async function simulateInWorkers(
  { first, seeds, workers, ...options }: Options & Record<"first" | "seeds" | "workers", number>,
  progress: (part: Summary, total: Summary) => void = () => {},
): Promise<Summary> {
  const total = emptySummary();
  let next = first;
  async function work(): Promise<void> {
    // Worlds die young, and each worker is to keep to one core.
    const execArgv = ["--import", "tsx", "--min-semi-space-size=32", "--single-threaded-gc"];
    const worker = fork("test/simulation/worker.ts", { execArgv });
    worker.on("exit", (code, signal) => {
      if (code !== 0) throw new Error(`A worker ended with ${signal ?? code}.`);
    });
    while (next < first + seeds) {
      worker.send({ first: next, count: Math.min(SEEDS_PER_TASK, first + seeds - next), ...options });
      next += SEEDS_PER_TASK;
      const [part] = await once(worker, "message");
      addSummary(total, part);
      progress(part, total);
    }
    worker.disconnect();
  }
  await Promise.all(Array.from({ length: workers }, work));
  return total;
}
