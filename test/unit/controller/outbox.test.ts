// onRun, and any other listener that must hear of every run that ends.
import { describe, expect, it } from "vitest";
import { hasEnded } from "../../../src/api/scheduled-job.js";
import { PermanentError } from "../../../src/handlers/permanent-error.js";
import { onRunListeners } from "../../../src/handlers/runner.js";
import { createWorld, fail, takes } from "../../support/world.js";

const never = () => new Promise(() => {});

/** `heard` has the ended runs whose call of `onRun` returned, and `changes` the others. */
function listening(spec, handler?) {
  const world = createWorld();
  const [heard, changes] = [[], []];
  const sleep = (ms) => new Promise((resolve) => world.clock.after(ms, resolve));
  function start(behave: (run) => unknown = () => {}, others = []) {
    async function onRun(run) {
      await behave(run);
      (hasEnded(run) ? heard : changes).push(run);
    }
    return world.startReplica({ durableListeners: [...onRunListeners([onRun], world), ...others] });
  }
  world.add(spec, handler);
  return { ...world, heard, changes, sleep, start, minutes: () => heard.map((run) => +run.scheduledAt.slice(14, 16)) };
}

describe("every run that ends is heard", () => {
  it("once, with its changes before it, in two writes a run", async () => {
    const world = listening({ interval: "1m" });
    const replica = world.start();
    await world.pass(1);
    const { writes } = replica;
    await world.pass("10m");

    expect(world.minutes()).toEqual([1, 2, 3, 4, 5, 6, 7, 8, 9, 10]);
    expect(world.changes.map(({ status }) => status)).toEqual(Array(10).fill("Running"));
    expect(replica.writes - writes).toBe(20);
  });

  it("and a job that is seldom due empties its outbox with a write of its own", async () => {
    const world = listening({ cron: "1 15 * * *" });
    world.start();
    await world.pass(70);
    expect([world.minutes(), world.status().outbox]).toEqual([[1], undefined]);
  });

  it("in order, after the listener has been failing", async () => {
    const world = listening({ interval: "1m" });
    const until = world.clock.now() + 270_000;
    world.start(() => world.clock.now() < until && fail());
    await world.pass("6m30s");
    expect(world.minutes()).toEqual([1, 2, 3, 4, 5, 6]);
    expect(world.logged("onRun failed")[0].error).toContain("boom");
  });

  it("after a call that hung", async () => {
    const world = listening({ cron: "1 15 * * *" });
    let calls = 0;
    world.start((run) => hasEnded(run) && calls++ === 0 && never());
    await world.pass(80);
    expect([world.minutes(), world.logged("onRun timed out").length]).toEqual([[1], 1]);
  });

  it("from the next leader, after a crash in mid-call", async () => {
    const world = listening({ cron: "1 15 * * *" });
    const first = world.start((run) => hasEnded(run) && (first.kill(), never()));
    await world.pass(1);
    world.start();
    await world.pass("2m");
    expect([world.minutes(), world.status().outbox]).toEqual([[1], undefined]);
  });

  it("not again by a replica whose call fails after another has acknowledged the run", async () => {
    const world = listening({ cron: "1 15 * * *" });
    let calls = 0;
    world.start((run) => hasEnded(run) && calls++ === 0 && never());
    await world.pass(65);
    const job = await world.store.read("job");
    await world.store.writeStatus(job, { ...job.status, outbox: undefined });
    await world.pass("2m");
    expect([calls, world.logged("onRun timed out").length]).toEqual([1, 1]);
  });

  it("not again after a deploy", async () => {
    const world = listening({ interval: "1m" });
    const first = world.start();
    await world.pass(90);
    world.start();
    void first.engine.stop(25_000).then(first.kill);
    await world.pass("2m");
    expect(world.minutes()).toEqual([1, 2, 3]);
  });

  it.each([
    ["ends within the grace", 6, "Succeeded"],
    ["is aborted after it", "1h", "Failed"],
  ])("before the scheduler stops, if it %s and onRun takes 2.5 s", async (_, duration, status) => {
    const world = listening({ interval: "1m", retry: { maxAttempts: 1 } }, takes(duration));
    const replica = world.start(() => world.sleep(2500));
    await world.pass(65);
    const atStop = replica.engine.stop(25_000).then(() => [...world.heard]);
    await world.pass(30);
    expect(await atStop).toMatchObject([{ status }]);
  });

  it("occurrences that never start too, and the run of a deleted job", async () => {
    const world = listening({ interval: "1m" }, takes(150));
    world.start();
    await world.pass(190);
    world.store.delete("job");
    await world.pass("1m");
    expect(world.heard.map(({ status }) => status)).toEqual(["Skipped", "Skipped", "Succeeded"]);
  });

  it("but not again once onRun has thrown a PermanentError", async () => {
    const world = listening({ interval: "1m" });
    world.start(({ id }) => id.endsWith("150100") && Promise.reject(new PermanentError("no such channel")));
    await world.pass(130);
    expect(world.minutes()).toEqual([2]);
  });
});

it.each([
  ["fails", fail],
  ["hangs", never],
])("a listener that always %s stops no job and no other listener, and 100 runs wait for it", async (_, deliver) => {
  const world = listening({ interval: 1 });
  world.start(undefined, [{ name: "archive", deliver }]);
  await world.pass(130);

  expect([world.times(), world.heard.length]).toEqual([world.times("for"), 130]);
  const { outbox, dropped } = world.status();
  expect([outbox.length, outbox[0].run.count, outbox[1].run.id, dropped.count]).toEqual([
    100,
    31,
    world.heard[31].id,
    31,
  ]);
  expect(outbox[0].unheardBy).toEqual(["archive"]);
});

it("the archive hears what a run was given, whatever has been edited since", async () => {
  const world = listening({ interval: "1m", args: { rate: 1 } }, takes(30));
  const specs = [];
  const deliver = async ({ spec }) =>
    world.clock.now() < Date.parse("2027-01-04T15:03:00Z") ? fail() : specs.push(spec);
  world.start(undefined, [{ name: "archive", deliver }]);
  await world.pass(70);
  world.edit({ args: { rate: 2 } });
  await world.pass("3m");
  expect(specs.map(({ args }) => args.rate)).toEqual([1, 2, 2]);
});

it("with no listener nothing is stored, and what a removed one never heard goes after ten minutes", async () => {
  const world = listening({ interval: "1m" });
  const first = world.start(fail);
  await world.pass(70);
  first.kill();
  world.startReplica();
  await world.pass("9m");
  expect(world.status().outbox).toHaveLength(1);
  await world.pass("2m");
  expect(world.status().outbox).toBeUndefined();
});
