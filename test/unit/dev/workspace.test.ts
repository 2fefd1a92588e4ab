import { expect, it, vi } from "vitest";
import { memoryJobs } from "../../../src/client/memory-jobs.js";
import { submit } from "../../../src/client/submit.js";
import { Workspace } from "../../../src/dev/workspace.js";
import { toManifest } from "../../../src/api/scheduled-job.js";
import { createWorld } from "../../support/world.js";

it("a request made just after a reload is not refused for the old code's problem", async () => {
  vi.spyOn(console, "log").mockImplementation(() => {});
  const world = createWorld();
  const workspace = Object.assign(new Workspace(world.clock, undefined), { store: world.store });
  const manifests = [toManifest("job", { cron: "@yearly", handler: "./job.js" })];
  workspace.load(manifests, []);
  const broken = world.startSolo();
  await world.pass(1);
  expect(world.condition("Ready").status).toBe("False");

  broken.kill();
  world.handlers["./job.js"] = () => {};
  workspace.load(manifests, []);
  const answer = submit({ jobs: memoryJobs(world.store), clock: world.clock }, "job", { action: "Trigger" });
  await world.pass(1);
  world.startSolo();
  await world.pass(5);
  await answer;
  expect(world.calls).toMatchObject([{ trigger: "Manual" }]);
});
