// The long runs of the simulation. The mixed ones build the previous release from the git history.
import { availableParallelism } from "node:os";
import { expect, it } from "vitest";
import {
  HAPPENINGS,
  LASTING_FAULTS,
  NOTICE_HAPPENINGS,
  OPERATOR_HAPPENINGS,
  PIPELINE_HAPPENINGS,
} from "./happenings.js";
import { simulateInWorkers } from "./workers.js";

/** They run at the lowest priority, and outlast the tests beside them. */
const workers = availableParallelism();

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

it("no job that owes work looks healthy, on a fixed set of operators' seeds in which every act comes up", async () => {
  const { failures, counts } = await simulateInWorkers({ first: 1, seeds: 80, workers, operator: true });
  expect(failures).toEqual([]);
  expect(OPERATOR_HAPPENINGS.filter((what) => !counts[what])).toEqual([]);
});

it("no job of a diamond loses a date or runs it too soon, on a fixed set of seeds in which every act comes up", async () => {
  const { failures, counts } = await simulateInWorkers({ first: 1, seeds: 40, workers, operator: true, chains: true });
  expect(failures).toEqual([]);
  expect(PIPELINE_HAPPENINGS.filter((what) => !counts[what])).toEqual([]);
});

it("on call hears what is true and in time, on a fixed set of seeds in which every act and message comes up", async () => {
  const { failures, counts } = await simulateInWorkers({ first: 1, seeds: 6, workers, notices: true });
  expect(failures).toEqual([]);
  expect(NOTICE_HAPPENINGS.filter((what) => !counts[what])).toEqual([]);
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
