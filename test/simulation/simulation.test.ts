// The long runs of the simulation. The mixed ones build the previous release from the git history.
import { availableParallelism } from "node:os";
import { expect, it } from "vitest";
import { HAPPENINGS, LASTING_FAULTS } from "./happenings.js";
import { simulateInWorkers } from "./workers.js";

/** One core is left for the tests that run beside these, and for their cluster. */
const workers = Math.max(1, availableParallelism() - 1);

it("the guarantees hold on a fixed set of seeds, in which every fault and every state comes up", async () => {
  const parts = [
    await simulateInWorkers({ first: 1, seeds: 1000, workers }),
    await simulateInWorkers({ first: 1, seeds: 1000, workers, bursts: true }),
  ];
  // Each lasting fault comes up in only one world of about 300, so it gets worlds of its own too.
  for (const only of LASTING_FAULTS) parts.push(await simulateInWorkers({ first: 1, seeds: 2, workers: 1, only }));
  expect(parts.flatMap(({ failures }) => failures)).toEqual([]);
  expect(HAPPENINGS.filter((what) => !parts.some(({ counts }) => counts[what]))).toEqual([]);
});

it.each([
  ["plain", {}, "process ended by an overrun"],
  ["burst", { bursts: true }, "outcome taken from the journal"],
])("the guarantees hold beside the previous release, in %s worlds", async (_kind, options, typicalState) => {
  const { failures, counts } = await simulateInWorkers({ first: 1, seeds: 400, workers, mixed: true, ...options });
  expect(failures).toEqual([]);
  expect(counts["replica of the previous release"]).toBeGreaterThan(0);
  expect(counts[typicalState]).toBeGreaterThan(0);
});
