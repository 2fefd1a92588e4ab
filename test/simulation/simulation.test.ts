// The long runs of the simulation. The mixed ones build the previous release from the git history.
import { availableParallelism } from "node:os";
import { expect, it } from "vitest";
import { HAPPENINGS } from "./happenings.js";
import { simulateInWorkers } from "./workers.js";

/** One core is left for the tests that run beside these, and for their cluster. */
const workers = Math.max(1, availableParallelism() - 1);

it("the guarantees hold on a fixed set of seeds, in which every fault and every state comes up", async () => {
  const { failures, counts } = await simulateInWorkers({ first: 1, seeds: 1000, workers });
  const bursts = await simulateInWorkers({ first: 1, seeds: 1000, workers, bursts: true });
  expect([...failures, ...bursts.failures]).toEqual([]);
  expect(HAPPENINGS.filter((what) => !counts[what] && !bursts.counts[what])).toEqual([]);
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
