import { fork } from "node:child_process";
import { once } from "node:events";
import { rmSync } from "node:fs";
import { build } from "esbuild";
import { mutate } from "./mutations.js";
import { addSummary, emptySummary, type Summary } from "./simulate.js";
import type { Options } from "./world.js";

const SEEDS_PER_TASK = 25;
/** An operator's world takes ten times as long as another, and a search can end only between tasks. */
const OPERATOR_SEEDS_PER_TASK = 1;

/** Spreads seeds over processes of their own. `progress` gets each part's summary, and the total so far, and ends the run by giving true. */
export async function simulateInWorkers(
  { first, seeds, workers, ...options }: Options & Record<"first" | "seeds" | "workers", number> & { traces?: boolean },
  progress: (part: Summary, total: Summary) => unknown = () => {},
): Promise<Summary> {
  const total = emptySummary();
  const perTask = options.operator || options.notices ? OPERATOR_SEEDS_PER_TASK : SEEDS_PER_TASK;
  let next = first;
  // tsx names every closure as it is made, which takes a good part of a world's time.
  const outfile = `node_modules/.cache/simulation-${process.pid}.cjs`;
  await build({
    entryPoints: ["test/simulation/worker.ts"],
    bundle: true,
    platform: "node",
    packages: "external",
    plugins: [mutate(options.without)],
    outfile,
  });
  async function work(): Promise<void> {
    // Worlds die young, and each worker is to keep to one core. Every error would have the environment searched for secrets.
    const execArgv = ["--min-semi-space-size=32", "--single-threaded-gc"];
    const worker = fork(outfile, { execArgv, env: { PATH: process.env.PATH, HOME: process.env.HOME } });
    worker.on("exit", (code, signal) => {
      if (code !== 0) throw new Error(`A worker ended with ${signal ?? code}.`);
    });
    while (next < first + seeds) {
      worker.send({ first: next, count: Math.min(perTask, first + seeds - next), ...options });
      next += perTask;
      const [part] = await once(worker, "message");
      addSummary(total, part);
      if (progress(part, total) === true) next = Infinity;
    }
    worker.disconnect();
  }
  await Promise.all(Array.from({ length: workers }, work)).finally(() => rmSync(outfile));
  return total;
}
