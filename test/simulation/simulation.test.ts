import { availableParallelism } from "node:os";
import { describe, expect, it } from "vitest";
import { BURST_CHECKS } from "./burst-checks.js";
import { ALLOWANCES, HAPPENINGS } from "./happenings.js";
import { judge } from "./ledger/checks.js";
import { LIVENESS } from "./liveness.js";
import { runWorld, simulate, simulateSeeds } from "./simulate.js";
import { simulateInWorkers } from "./workers.js";
import { BURST_RULES, MIXED } from "./world.js";
import { createWorld, takes } from "../support/world.js";

const SEEDS = 2000;
/** npm test runs these beside tests that need a core for their cluster. */
const WORKERS = Math.max(1, availableParallelism() - 1);

it("the guarantees hold on a fixed set of seeds, in which every fault and every state comes up", async () => {
  const { failures, counts } = await simulateInWorkers({ first: 1, seeds: SEEDS / 2, workers: WORKERS });
  const bursts = await simulateInWorkers({ first: 1, seeds: SEEDS / 2, workers: WORKERS, bursts: true });
  expect([...failures, ...bursts.failures]).toEqual([]);
  expect(HAPPENINGS.filter((what) => !counts[what] && !bursts.counts[what])).toEqual([]);
});

it("a seed replays exactly, traced or not", async () => {
  const traced = async (seed) => {
    const lines = [];
    return { summary: await simulate(seed, { brief: true, trace: (line) => lines.push(line) }), lines };
  };
  for (let seed = 1; seed <= 20; seed++) {
    const first = await traced(seed);
    expect(first.lines.join("\n")).toContain("begins");
    expect(await traced(seed)).toEqual(first);
    expect(await simulate(seed, { brief: true })).toEqual(first.summary);
  }
});

/** Few seeds show that these rules are needed. To begin at one that does saves a minute of searching. */
const FIRST_SEEDS = { acknowledgement: 363, "lost-page": 310 };

it.each([
  ["guarded-write", "no claim starts twice"],
  ["evidence", "no overlap"],
  ["suspended-create", "no claim starts twice"],
  ["acknowledgement", "every ended run is heard, in order"],
  ["admission", "every occurrence ran or is recorded"],
  ["closing", "no claim starts twice"],
  ["lost-page", "every occurrence ran or is recorded"],
  ["probe", "nothing starts early"],
  ["fence", "no overlap"],
] as const)('without the rule %s, a seed breaks "%s"', async (without, expected) => {
  const broken = new Set();
  for (let seed = FIRST_SEEDS[without] ?? 1; seed <= SEEDS && !broken.has(expected); seed++) {
    const [failure] = (await simulate(seed, { without, brief: true, bursts: without in BURST_RULES })).failures;
    for (const { check } of failure?.violations ?? []) broken.add(check);
  }
  expect(broken).toContain(expected);
});

it.each([
  ["fresh-probe", BURST_CHECKS.change],
  ["throttle", BURST_CHECKS.throttle],
  ["at-most-once", BURST_CHECKS.atMostOnce],
  ["overdue", BURST_CHECKS.overdue],
  ["own-field", BURST_CHECKS.early],
  ["earlier-line", BURST_CHECKS.line],
  ["maker-first", BURST_CHECKS.summary],
  ["journal-times", BURST_CHECKS.times],
  ["unrepaired", "a failure stays in sight"],
  ["upstream-success", "no run before its upstream success"],
  ["keep-until-taken", "each outcome reaches each follower once"],
  ["take-once", "each outcome reaches each follower once"],
  ["new-feed", "each outcome reaches each follower once"],
  ["limit", BURST_CHECKS.limit],
  ["journal-outcomes", BURST_CHECKS.repeats],
] as const)('with the rule %s cut from the source, a seed breaks "%s"', async (without, expected) => {
  const broken = ({ failures }) => failures.flatMap(({ violations }) => violations.map(({ check }) => check));
  const options = { first: 1, seeds: SEEDS, workers: 1, bursts: true, brief: true, without };
  expect(broken(await simulateInWorkers(options, (part) => broken(part).includes(expected)))).toContain(expected);
});

it.each(Object.entries(ALLOWANCES))("some seed needs what is %s", async (allowance, faults) => {
  const options = { first: 1, seeds: SEEDS, workers: 1, bursts: true, brief: true, faults: [...faults, MIXED] };
  // This one takes a leader of 0.1.0 for minutes on end.
  const wasUnsuspended = allowance.includes("waits for a handler");
  const { counts, failures } = await simulateInWorkers(
    { ...options, wasUnsuspended },
    (part) => allowance in part.counts,
  );
  expect([counts[allowance] > 0, failures]).toEqual([true, []]);
});

it.each(["Job creation fails", "Job release is refused"])(
  "when %s, the first release's engine leaves a state unexplained, and this one does not",
  async (only) => {
    const broken = async (wasUnsuspended) => {
      const { failures } = await simulateSeeds(1, 8, { only, wasUnsuspended });
      return failures.flatMap(({ violations }) => violations.map(({ check }) => check));
    };
    expect(await broken(true)).toContain(LIVENESS);
    expect(await broken(false)).toEqual([]);
  },
);

describe("a ledger that is tampered with", () => {
  /** That of the first job that was never edited, and whose runs all succeeded: some scheduled, some asked for. */
  async function findPlainLedger() {
    for (let seed = 1; seed <= SEEDS; seed++) {
      const { ledger } = await runWorld(seed, { only: "trigger", brief: true });
      const job = ledger.jobs.find(
        ({ specs, deliveries }) =>
          new Set(specs.map((spec) => JSON.stringify(spec))).size === 1 &&
          deliveries.every(({ outcome }) => outcome === "succeeded") &&
          deliveries.filter(({ trigger }) => trigger === "Schedule").length >= 3 &&
          deliveries.some(({ trigger }) => trigger !== "Schedule"),
      );
      if (job && !job.deletedAt && ledger.losses.length === 0) return { ...ledger, jobs: [job] };
    }
  }
  let plain;
  const again = (job, run, attempt) => job.deliveries.push({ ...run, attempt, startedAt: 2e12, endedAt: 2e12 });
  const retryAtOnce = (job, [run]) => {
    for (const spec of job.specs) spec.retry = { maxAttempts: 3, backoff: 600 };
    run.outcome = "failed";
    job.deliveries.push({ ...run, attempt: 2, startedAt: run.endedAt });
  };

  it.each([
    ["no claim starts twice", (job, [run]) => again(job, run, 1)],
    ["no redelivery without cause", (job, [run]) => again(job, run, 2)],
    ["no overlap", (_job, [run, next]) => (run.endedAt = next.startedAt + 1)],
    ["every occurrence ran or is recorded", (job, [, run]) => job.deliveries.splice(job.deliveries.indexOf(run), 1)],
    ["status tells the truth", (_job, [run]) => (run.outcome = "failed")],
    ["nothing starts early", (_job, [run]) => (run.startedAt = run.scheduledAt - 100_000)],
    ["the spec is obeyed", (job, [run]) => again(job, run, 4)],
    ["the spec is obeyed", retryAtOnce],
    ["each request is taken once", (job) => job.requests.forEach(({ runIds }) => runIds.clear())],
    ["every job runs again", (job, runs) => (job.deliveries = runs.slice(0, 1))],
  ])('breaks "%s"', async (expected, tamper) => {
    const ledger = structuredClone((plain ??= await findPlainLedger()));
    const [job] = ledger.jobs;
    expect(judge(ledger)).toEqual([]);
    tamper(
      job,
      job.deliveries.filter(({ trigger }) => trigger === "Schedule"),
    );
    expect(judge(ledger).map(({ check }) => check)).toContain(expected);
  });
});

describe("in Job mode", () => {
  /** From the moment that a Pod is running, the cache shows it so for `staleMs`. */
  function freezeCache(world, staleMs, seenAlive) {
    const cached = world.kubeJobs.cached.bind(world.kubeJobs);
    let frozen;
    world.kubeJobs.cached = (owner) => {
      const [job] = cached(owner);
      if (job?.report.state === "running") frozen ??= { ...job, active: false, report: { ...job.report, seenAlive } };
      return frozen && world.clock.now() < frozen.report.since + staleMs ? [frozen] : cached(owner);
    };
  }

  it("a stale cache that shows a Pod running costs no occurrence", async () => {
    const world = createWorld();
    freezeCache(world, 11 * 60_000, true);
    world.add({ cron: "*/10 * * * *", mode: "Job" }, takes("1m"));
    world.startSolo();
    await world.pass("25m");
    expect(world.times("for")).toEqual(["15:10:00", "15:20:00"]);
  });

  it("a stale cache that shows a Pod not ready does not have a run that succeeded done again", async () => {
    const world = createWorld();
    freezeCache(world, 11 * 60_000, false);
    world.add({ cron: "10 15 * * *", mode: "Job", timeout: "2m" }, takes("1m"));
    world.startSolo();
    await world.pass("25m");
    expect(world.runs()).toMatchObject([{ status: "Succeeded", attempts: 1 }]);
  });

  it("a suspended Job that comes and goes unseen by the watch does not hold its job for good", async () => {
    const world = createWorld();
    const { kubeJobs } = world;
    const remove = kubeJobs.remove.bind(kubeJobs);
    kubeJobs.watch = () => () => {};
    kubeJobs.cached = () => [];
    // Deleting it in the foreground takes a moment, in which releasing it does nothing.
    kubeJobs.unsuspend = async (job) => void world.clock.after(500, () => void remove(job));
    world.add({ cron: "1 15 * * *", mode: "Job", retry: { maxAttempts: 1 } });
    world.startSolo();
    await world.pass("2m");
    expect(world.status().lastRun).toMatchObject({ status: "Failed", reason: "Interrupted" });
  });

  it("time in which a Pod's node is dead is downtime, so its latest occurrence catches up", async () => {
    const world = createWorld();
    const cached = world.kubeJobs.cached.bind(world.kubeJobs);
    const onDeadNode = (job) => ({
      ...job,
      report: { state: "running", seenAlive: false, since: Date.parse("2027-01-04T15:10:00Z") },
    });
    world.kubeJobs.cached = (owner) =>
      cached(owner).map((job) => (job.claim === 1 && job.wasUnsuspended ? onDeadNode(job) : job));
    world.kubeJobs.read = async (_name, uid) => world.kubeJobsOf().find((job) => job.uid === uid);
    world.add({ cron: "*/10 * * * *", mode: "Job", timeout: "25m", retry: { maxAttempts: 1 } }, takes("1s"));
    world.startSolo();
    await world.pass("39m");
    expect(world.times("for")).toEqual(["15:10:00", "15:30:00"]);
  });
});
