// The part of the simulation that runs with the unit tests. It needs nothing but Node, so no world here is mixed.
import { describe, expect, it } from "vitest";
import { createWorld, takes } from "../support/world.js";
import { judge } from "./ledger/checks.js";
import { runWorld, simulate } from "./simulate.js";
import { simulateInWorkers } from "./workers.js";

it.each([
  ["plain", { seeds: 200 }, "delivery in a Job"],
  ["burst", { seeds: 100, bursts: true }, "delivery of a reservation"],
  ["chain", { seeds: 50, chains: true }, "reason Upstream"],
  ["operators'", { seeds: 15, operator: true }, "final catch-up"],
  ["pipeline", { seeds: 5, operator: true, chains: true }, "day blocked"],
])("the guarantees hold in %s worlds", { timeout: 300_000 }, async (_kind, options, typicalState) => {
  const { failures, counts } = await simulateInWorkers({ first: 1, workers: 1, ...options });
  expect(failures).toEqual([]);
  expect(counts[typicalState]).toBeGreaterThan(0);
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

it("a burst world and its twin without reservations have the same jobs, edits and deletions", async () => {
  const historyOf = ({ ledger }) =>
    ledger.jobs.map(({ name, createdAt, deletedAt, specs }) => [name, createdAt, deletedAt, specs]);
  for (const only of ["other field edited", "suspended or resumed", "job deleted and created again"] as const) {
    const [world, twin] = [
      await runWorld(1, { bursts: true, only }),
      await runWorld(1, { bursts: true, only, withoutReservations: true }),
    ];
    expect(historyOf(twin)).toEqual(historyOf(world));
    expect(world.counts[only]).toBeGreaterThan(0);
    expect([world, twin].map(({ counts }) => counts["occurrence reserved"] > 0)).toEqual([true, false]);
  }
});

it.each(["Job creation fails", "Job release is refused"])("when %s for minutes, status says so", async (only) => {
  const { failures, counts } = await simulateInWorkers({ first: 1, seeds: 8, workers: 1, only });
  expect(failures).toEqual([]);
  expect(counts["state explained"]).toBeGreaterThan(0);
});

describe("a ledger that is tampered with", () => {
  /** That of the first job that was never edited, and whose runs all succeeded: some scheduled, some asked for. */
  async function findPlainLedger() {
    for (let seed = 1; seed <= 2000; seed++) {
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
