import { simulateSeeds } from "./simulate.js";
import type { Options } from "./world.js";

process.on("message", async ({ first, count, ...options }: { first: number; count: number } & Options) => {
  process.send?.(await simulateSeeds(first, count, options));
});
