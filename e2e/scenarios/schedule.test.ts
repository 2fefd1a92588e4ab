import { expect, test } from "vitest";
import { api } from "../../test/support/cluster.js";
import { useRelease } from "../support/release.js";

// Under Helm 3, which the other files do not use.
const { namespace, jobs, witness, schedulers, deploy, helm, cli } = useRelease("schedule", {
  helm: "helm3",
  replicas: 1,
  schedule: "./schedule.js",
});

test("the schedule in the image follows an install, an upgrade and a rollback", async () => {
  expect(await jobs.names()).toEqual(["kept", "removed"]);
  const secrets = await api.list(namespace.path("secrets"));
  expect(secrets.map(({ type }) => type)).not.toContain("kubernetes.io/service-account-token");
  await jobs.create("by-hand", "report");
  await jobs.request("kept");
  const lastRun = await jobs.outcome("kept");
  expect(lastRun.status).toBe("Succeeded");

  await deploy({ version: "2" });
  expect(await jobs.names()).toEqual(["added", "by-hand", "kept"]);
  await schedulers.leader();
  await jobs.ready("kept");
  expect(await jobs.status("kept")).toMatchObject({ lastRun, schedule: "every 300d" });
  await jobs.ready("added");
  await cli("trigger", "added", "--wait");
  expect(await witness.events("added")).toMatchObject([{ pod: (await jobs.pods("added"))[0].metadata.name }]);

  await helm(["rollback", "shop", "1", "--wait"]);
  expect(await jobs.names()).toEqual(["by-hand", "kept", "removed"]);
  await jobs.ready("kept");
  expect(await jobs.status("kept")).toMatchObject({ lastRun, schedule: "every 365d" });
});

test("a schedule that does not load fails the upgrade, and prunes nothing", async () => {
  const before = await jobs.names();
  await expect(deploy({ schedule: "./no-such-schedule.js" })).rejects.toThrow(/no-such-schedule\.js/);
  expect(await jobs.names()).toEqual(before);
});

test("the orphans that a handler leaves are reaped", async () => {
  await jobs.start("orphans", "leaveOrphans");
  expect(await jobs.outcome("orphans")).toMatchObject({ status: "Succeeded" });
  expect(await witness.events("orphans")).toMatchObject([{ zombies: 0 }]);
});
