import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

const withCluster = { globalSetup: ["e2e/cluster/install-crd.ts"], testTimeout: 120_000, hookTimeout: 120_000 };
const withPods = {
  globalSetup: [...withCluster.globalSetup, "e2e/support/images.ts"],
  testTimeout: 420_000,
  hookTimeout: 420_000,
};

const QUICK_SIMULATION = "test/simulation/quick.test.ts";

const projects = [
  // npm test runs these two projects, so they may need nothing but Node.
  { name: "unit", include: ["test/unit/**/*.test.ts"], testTimeout: 60_000, maxWorkers: 3 },
  { name: "quick-simulation", include: [QUICK_SIMULATION], testTimeout: 300_000, maxWorkers: 3 },

  // npm run test:cluster runs all the rest. See e2e/run-tests.mts.
  // The long simulation runs at the lowest priority, so it may have to wait long for the processor.
  {
    name: "simulation",
    include: ["test/simulation/*.test.ts"],
    exclude: [QUICK_SIMULATION],
    testTimeout: 2_400_000,
    maxWorkers: 2,
  },
  { name: "services", include: ["test/services/*.test.ts"], testTimeout: 60_000, hookTimeout: 60_000, maxWorkers: 3 },
  { name: "chart", include: ["test/chart/**/*.test.ts"], testTimeout: 120_000, maxWorkers: 3 },
  {
    name: "dashboard",
    include: ["test/dashboard/**/*.test.ts"],
    testTimeout: 120_000,
    hookTimeout: 300_000,
    maxWorkers: 3,
  },
  { name: "api", include: ["test/api/**/*.test.ts"], ...withCluster, maxWorkers: 3 },
  { name: "e2e", include: ["e2e/*.test.ts", "e2e/scenarios/*.test.ts"], ...withPods, maxWorkers: 3, maxConcurrency: 6 },
  // One file at a time: these restart the API server.
  { name: "chaos", include: ["e2e/chaos/*.test.ts"], ...withPods, maxWorkers: 1 },
  // Last, since it puts an older CRD in the cluster for a while.
  { name: "upgrade", include: ["e2e/upgrade/*.test.ts"], ...withPods, maxWorkers: 1 },
];

/** These wait for minutes on end. Begun last, they would keep the run going with nothing beside them. */
const LONGEST = /scenarios\/(adopt|owner|pager)|api\/bursts-across-releases/;

class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]): Promise<TestSpecification[]> {
    const rank = ({ project, moduleId }: TestSpecification): number =>
      project.config.sequence.groupOrder - (LONGEST.test(moduleId) ? 0.5 : 0);
    return (await super.sort(files)).sort((a, b) => rank(a) - rank(b));
  }
}

export default defineConfig({
  test: {
    sequence: { sequencer: LongestFirst },
    projects: projects.map((test, index) => ({
      test: {
        ...test,
        // Projects that use the cluster run one after another, so that none takes the processor from another.
        sequence: { groupOrder: test.globalSetup ? index : 0 },
        // A command's output is shown whole, since a rare failure may not come again.
        chaiConfig: { truncateThreshold: 2000 },
      },
    })),
  },
});
