// A scheduler of many namespaces, on the virtual clock. Its store has each name once, so namesakes are left to test/api.
import { expect, it } from "vitest";
import { toManifest } from "../../../src/api/scheduled-job.js";
import { counted, createWorld, takes } from "../../support/world.js";

const scheduler = "cluster.scheduledjobs";

function clusterWorld(command = () => {}) {
  const world = createWorld();
  world.kubeJobs.check = async () => undefined;
  world.handlers[""] = command;
  const add = (namespace, name, spec = {}) =>
    world.store.apply({
      ...toManifest(name, { cron: "5 15 * * *", job: { cronJob: name }, scheduler, ...spec }),
      metadata: { namespace, name },
    });
  return { ...world, add };
}

it("a namespace with 300 jobs due holds up another's for no more than its turn", async () => {
  const world = clusterWorld();
  for (let index = 0; index < 300; index++) world.add("flood", `flood-${index}`);
  world.add("shop", "backup");
  world.startSolo({ scheduler, intercept: world.limitWrites(20) });
  await world.pass("5m3s");
  expect(world.callsOf("backup")).toHaveLength(1);
  expect(world.callsOf("flood").length).toBeLessThan(30);
});

it("a concurrency group, and after, stay within a namespace", async () => {
  const command = counted(takes("1m"));
  const world = clusterWorld(command);
  for (const [namespace, name] of [
    ["shop", "a"],
    ["shop", "b"],
    ["data", "c"],
  ])
    world.add(namespace, name, { concurrency: { group: "db", limit: 1 } });
  world.add("data", "d", { cron: undefined, after: "a" });
  world.startSolo({ scheduler });
  await world.pass("10m");
  expect([command.most, world.calls.length]).toEqual([2, 3]);
  expect(world.status("d").error).toBe("after: there is no job a in this namespace.");
});

it("a namespace whose admission webhook is slow holds up no other's Job", async () => {
  const world = clusterWorld();
  for (let index = 0; index < 40; index++) world.add("slow", `slow-${index}`);
  world.add("shop", "backup", { cron: "6 15 * * *" });
  const intercept = async (method, call, job) => {
    if (method === "kubeJobs.create" && job.metadata.namespace === "slow")
      await new Promise((answered) => world.clock.after(25_000, answered));
    return call();
  };
  world.startSolo({ scheduler, intercept });
  await world.pass("6m1s");
  expect(world.callsOf("backup")).toHaveLength(1);
});
