import { describe, expect, it } from "vitest";
import { kubeJobName } from "../../../src/rules/invocation.js";
import { createWorld, fail, soloWorld, takes } from "../../support/world.js";

const spec = { cron: "0 16 * * *", mode: "Job" };
const jobsOf = (world) => world.kubeJobsOf();
const writing = (state) => (method, _job, status) => method === "store.writeStatus" && status.lastRun?.status === state;

it("an attempt goes through Claimed, Queued and Running", async () => {
  const world = soloWorld(spec, takes("1m"));
  await world.pass("2h");
  expect(world.logs.map(({ run }) => run.status)).toEqual(["Claimed", "Queued", "Running", "Succeeded"]);
  expect(jobsOf(world)).toMatchObject([{ name: world.status().lastRun.batchJob }]);
});

describe.each([
  ["claim", writing("Claimed")],
  ["create", (method) => method === "kubeJobs.create"],
  ["record", writing("Queued")],
  ["unsuspend", (method) => method === "kubeJobs.unsuspend"],
  ["outcome", writing("Succeeded")],
  ["delete", (method) => method === "kubeJobs.remove"],
])("at the step %s", (_, isStep) => {
  const mishaps = {
    "dies just before": (scheduler) => scheduler.kill(),
    "dies just after": async (scheduler, call) => (await call(), scheduler.kill()),
    "stalls for a day, then goes on": (scheduler, call, world) => (
      scheduler.kill(),
      world.clock.after(86_400_000, call)
    ),
  };

  it.each(Object.keys(mishaps))("a leader that %s costs no lost and no second start", async (mishap) => {
    const world = createWorld();
    world.add({ ...spec, historyLimit: { succeeded: 0 } }, takes("1m"));
    const first = world.startSolo({
      async intercept(method, call, ...args) {
        if (!isStep(method, ...args)) return call();
        await mishaps[mishap](first, call, world);
        world.clock.after(6000, () => world.startSolo());
      },
    });
    await world.pass("3d2h");
    expect(first.diedAt).toBeDefined();
    expect(world.calls.map((call) => `${call.for.slice(8, 10)} #${call.attempt}`)).toEqual([
      "04 #1",
      "05 #1",
      "06 #1",
      "07 #1",
    ]);
    expect(jobsOf(world)).toMatchObject([{ name: world.status().lastRun.batchJob }]);
  });
});

it("a Job whose status write failed is adopted, and there is no second one", async () => {
  const world = createWorld();
  let refusals = 3;
  world.add(spec);
  world.startSolo({
    intercept: (method, call, ...args) => (writing("Queued")(method, ...args) && refusals-- > 0 ? fail() : call()),
  });
  await world.pass("2h");
  expect(world.calls).toHaveLength(1);
  expect(jobsOf(world)).toMatchObject([{ uid: "job-1" }]);
});

it("a Job that is deleted in mid-run is not recreated: the next attempt waits for its Pod, and has a new one", async () => {
  const world = soloWorld(spec, async ({ signal }, sleep) => (await sleep("1m"), signal.throwIfAborted()));
  await world.pass("1h10s");
  await world.kubeJobs.remove(jobsOf(world)[0]);
  await world.pass("1h");
  expect(world.times()).toEqual(["16:00:00", "16:01:10"]);
  expect(world.status().lastRun).toMatchObject({ status: "Succeeded", attempts: 2 });
});

it("after 100 failed runs and 100 good ones, only the newest 5 and 3 Jobs remain", async () => {
  const world = soloWorld(
    { interval: "1m", mode: "Job", retry: { maxAttempts: 1 } },
    () => world.calls.length <= 100 && fail(),
  );
  await world.pass("100m");
  expect(jobsOf(world).map(({ claim }) => claim)).toEqual([96, 97, 98, 99, 100]);
  await world.pass("100m");
  expect(jobsOf(world).map(({ claim }) => claim)).toEqual([96, 97, 98, 99, 100, 198, 199, 200]);
});

it("names of 253 characters that differ only at the end give valid and distinct Job names", () => {
  const names = ["a", "b"].flatMap((last) =>
    [1, 2, 1_000_000].map((claim) => {
      const name = `${"x".repeat(49)}.${"y".repeat(202)}${last}`;
      return kubeJobName({ metadata: { name, uid: last } }, `${name}-20270104t160000`, claim);
    }),
  );
  expect(new Set(names).size).toBe(6);
  for (const name of names) expect(name).toMatch(/^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])$/);
});
