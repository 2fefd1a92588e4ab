// The record has no silent hole, and never outgrows the resource that holds it.
import { setImmediate } from "node:timers/promises";
import { pino } from "pino";
import { describe, expect, it } from "vitest";
import { toGoJson } from "../../../src/lib/exact-json.js";
import { toManifest } from "../../../src/api/scheduled-job.js";
import { notesIn } from "../../../src/rules/jobs/termination-message.js";
import { Replica } from "../../../src/controller/replica.js";
import { handlerRunner, onRunListeners } from "../../../src/handlers/runner.js";
import { MemoryJobStore } from "../../../src/memory/job-store.js";
import { memoryPorts } from "../../../src/memory/ports.js";
import { VirtualClock } from "../../../src/memory/virtual-clock.js";
import { counted, createWorld, fail, takes } from "../../support/world.js";

/** A listener that is down until it is told otherwise. */
function listener() {
  const self = {
    isUp: false,
    heard: [],
    name: "archive",
    deliver: async ({ run }) => (self.isUp ? self.heard.push(run) : fail()),
  };
  return self;
}
const total = (runs, status) =>
  runs.filter((run) => run.status === status).reduce((sum, { count = 1 }) => sum + count, 0);

it("a full outbox folds successes before failures, and the listener gets every run once, oldest first", async () => {
  const [world, archive] = [createWorld(), listener()];
  world.add(
    { interval: 1, endAt: "2027-01-04T15:05:00Z", retry: { maxAttempts: 1 } },
    () => world.calls.length % 10 === 0 && fail(),
  );
  world.startSolo({ durableListeners: [archive] });
  await world.pass("5m");
  expect(world.status().outbox).toHaveLength(100);
  archive.isUp = true;
  await world.pass("2m");
  expect([total(archive.heard, "Succeeded"), archive.heard.filter(({ status }) => status === "Failed").length]).toEqual(
    [270, 30],
  );
  expect(archive.heard[0]).toMatchObject({
    status: "Succeeded",
    scheduledAt: "2027-01-04T15:00:01Z",
    count: 201,
    through: expect.any(String),
  });
  expect(world.status().outbox).toBeUndefined();
});

it("a backfill waits while the outbox is half full, and says so", async () => {
  const [world, archive] = [createWorld(), listener()];
  world.add({ cron: "@daily" });
  world.startSolo({ durableListeners: [archive] });
  await world.request({ action: "Backfill", from: "2026-01-01T00:00:00Z", to: "2026-12-31T00:00:00Z" });
  await world.pass("5m");
  expect(world.calls.length).toBeLessThanOrEqual(51);
  expect(world.status().error).toContain("Waiting for archive");
  archive.isUp = true;
  await world.pass("5m");
  expect([archive.heard.length, world.status().dropped]).toEqual([365, undefined]);
});

it("onRun gets the namespace, the labels and all the args that the run was given", async () => {
  const [world, heard] = [createWorld(), []];
  world.handlers["./job.js"] = takes(5);
  world.store.apply({
    ...toManifest("job", { manual: true, handler: "./job.js", args: { a: 1, b: 1 } }),
    metadata: { name: "job", labels: { team: "shop" } },
  });
  world.startSolo({ durableListeners: onRunListeners([(run) => heard.push(run)], world) });
  await world.request({ action: "TriggerWith", args: { b: 2 } });
  world.edit({ args: { a: 3 } });
  await world.pass(10);
  expect(heard.at(-1)).toMatchObject({
    status: "Succeeded",
    namespace: "default",
    labels: { team: "shop" },
    args: { a: 1, b: 2 },
  });
});

it("status stays within 512 KiB whatever it is sent, refuses what does not fit, and still hears a cancel", async () => {
  const world = createWorld();
  const big = "<".repeat(1900);
  let hangs = false;
  const spec = {
    cron: "@hourly",
    catchUp: "All",
    historyLimit: { succeeded: 100, failed: 100 },
    retry: { backoff: 0 },
    args: { big: "&".repeat(16_000) },
  };
  world.add(spec, async (context, sleep) => {
    await context.checkpoint(big.slice(0, 1000));
    if (hangs) return takes("50m")(context, sleep);
    throw new Error(big);
  });
  let largest = 0;
  const intercept = (method, call, _job, status) => {
    if (method === "store.writeStatus") largest = Math.max(largest, Buffer.byteLength(toGoJson(status)));
    return call();
  };
  world.startSolo({ durableListeners: [listener()], intercept });
  await world.pass("12h");
  for (let index = 0; index < 30; index++) await world.request({ action: "TriggerWith", args: { big } });
  hangs = true;
  const answers = [];
  for (let index = 0; index < 30; index++) answers.push(await world.request({ action: "TriggerWith", args: { big } }));
  expect(answers.at(-1)).toMatchObject({
    status: "Refused",
    message: expect.stringContaining("fill the job's status"),
  });
  const accepted = answers.filter(({ status }) => status !== "Refused").map(({ id }) => id);
  expect(world.status().requests.map(({ id }) => id)).toEqual(expect.arrayContaining(accepted));
  expect(world.status().unrepaired.filter(({ runId }) => !runId.includes("manual"))).toHaveLength(12);
  await world.request({ action: "Cancel" });
  expect(world.status().lastRun.status).toBe("Cancelled");
  expect(largest).toBeGreaterThan(480 * 1024);
  expect(largest).toBeLessThanOrEqual(512 * 1024);
});

describe("the runs of a job that is deleted while its listener is down", () => {
  async function deleted() {
    const [world, archive] = [createWorld(), listener()];
    world.add({ interval: "1m" });
    const leader = world.startReplica({ durableListeners: [archive] });
    await world.pass(1);
    const standby = () => world.startReplica({ durableListeners: [archive] });
    const remove = () => world.pass("4m10s").then(() => world.store.delete("job"));
    const stop = () => Promise.all([leader.engine.stop(25_000).then(leader.kill), world.pass("1m")]);
    const lost = () => world.logs.filter(({ msg }) => msg.includes("was not delivered"));
    return { world, archive, standby, remove, stop, lost };
  }

  it("get one more try in a drain", async () => {
    const { archive, remove, stop, lost } = await deleted();
    await remove();
    archive.isUp = true;
    await stop();
    expect([archive.heard.length, lost()]).toEqual([4, []]);
  });

  it("are logged whole if that fails, and a standby delivers them later", async () => {
    const { world, archive, standby, remove, stop, lost } = await deleted();
    standby();
    await remove();
    await stop();
    expect(lost()).toMatchObject(Array(4).fill({ listener: "archive", run: { status: "Succeeded" } }));
    archive.isUp = true;
    await world.pass("2m");
    expect(archive.heard).toEqual(lost().map(({ run }) => run));
  });
});

describe("a job that is created again during its run, under a leader that then hands over,", () => {
  async function recreated() {
    const [world, handler] = [createWorld(), counted(takes(100))];
    world.add({ interval: 10 }, handler);
    const leader = world.startReplica();
    await world.pass(1);
    world.startReplica();
    await world.pass(10);
    world.store.delete("job");
    world.add({ interval: 10 }, handler);
    void leader.engine.stop(200_000).then(leader.kill);
    await world.pass(30);
    return { world, handler };
  }

  it("waits for the old attempt, and says so", async () => {
    const { world, handler } = await recreated();
    expect(world.status().error).toContain("a deleted job of this name");
    await world.pass(80);
    expect([world.calls.map(({ on }) => on), handler.most]).toEqual([["replica-1", "replica-2"], 1]);
  });

  it("is freed by cancel --force", async () => {
    const { world } = await recreated();
    await world.request({ action: "Cancel", force: true });
    expect(world.calls).toHaveLength(2);
  });
});

it("a checkpoint in a Pod's log reaches status, and the next attempt has it after the Pod has vanished", async () => {
  const world = createWorld();
  const line = JSON.stringify({ podCheckpoint: [{ customer: 20 }], msg: "progress" });
  world.kubeJobs.notesOf = async () => notesIn(`${line}\nother output\n`);
  world.add({ manual: true, mode: "Job" }, takes("1h"));
  world.startSolo();
  await world.request();
  await world.pass(5);
  expect(world.status().lastRun.checkpoint).toBe('{"customer":20}');
  await world.kubeJobs.remove(world.kubeJobsOf()[0]);
  await world.pass("1m");
  expect(world.calls.map(({ context }) => context.resumeFrom)).toEqual([undefined, { customer: 20 }]);
});

// The sizes are those of the status that 0.3.0 wrote after each of the same runs.
it.each([
  { durableListeners: [], sizesBefore: [899, 1151, 1391, 1631, 1871, 2111, 2111, 2111] },
  {
    durableListeners: [{ name: "archive", deliver: async () => {} }],
    sizesBefore: [1313, 1580, 1835, 2090, 2345, 2600, 2600, 2600],
  },
])(
  "a short run that succeeds costs two writes, and no larger a status than in 0.3.0, with $durableListeners.length listeners",
  async ({ durableListeners, sizesBefore }) => {
    const clock = new VirtualClock(Date.parse("2027-01-04T15:00:00Z"));
    const store = new MemoryJobStore(clock);
    const log = pino({ enabled: false });
    const runner = handlerRunner({ clock, log, hooks: {}, load: async () => ({ kind: "function", call() {} }) });
    const ports = memoryPorts(store, { runner, listeners: [], durableListeners, clock, log });
    const process = { ...ports.process, image: "registry.example.com/acme/shop:1.4.2" };
    store.apply(toManifest("job", { interval: "1m", handler: "./jobs.js#sync" }));
    await new Replica({ ...ports, process }, { scheduler: "default", timezone: undefined }).start();
    for (const sizeBefore of sizesBefore) {
      await clock.advance(60_000, setImmediate);
      expect(toGoJson(store.get("job").status).length).toBeLessThanOrEqual(sizeBefore);
    }
    const { metadata, status } = store.get("job");
    // One version is the job's creation, and one its first status.
    expect(metadata.resourceVersion).toBe(String(2 + 2 * sizesBefore.length));
    expect(status.lastRun.image).toContain("shop");
  },
);
