import { simulateSeeds } from "./simulate.js";
import type { Options } from "./world.js";

type Task = Options & { first: number; count: number; traces?: boolean };

process.on("message", async ({ first, count, traces, ...options }: Task) => {
  process.send?.(await simulateSeeds(first, count, { ...options, trace: traces ? console.log : undefined }));
});
