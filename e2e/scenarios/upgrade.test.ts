import { expect, test } from "vitest";
import { api } from "../../test/support/cluster.js";
import { ONLY_ON_REQUEST } from "../support/jobs.js";
import { useRelease } from "../support/release.js";
import { until } from "../support/wait.js";

const survivor = { name: "survivor", ...ONLY_ON_REQUEST, mode: "Job", handler: "./handlers.js#hold" };
const added = { name: "added", ...ONLY_ON_REQUEST, handler: "./added.js" };
const { namespace, jobs, witness, schedulers, deploy, helm, cli } = useRelease("upgrade", { jobs: [survivor] });

const schedulerPods = async () => (await schedulers.pods()).map((pod) => pod.metadata.name);

test("an upgrade with a bad handler fails and says why, and the old version keeps running", async () => {
  const before = await schedulerPods();
  const typo = { ...added, handler: "./handlers.js#reprot" };
  await expect(deploy({ version: "2", jobs: [survivor, typo] })).rejects.toThrow(/shop-scheduledjobs-check/);
  const [checkPod] = await api.list(namespace.path("pods"), "job-name=shop-scheduledjobs-check");
  expect(await api.get(namespace.path("pods", checkPod.metadata.name, "log"))).toMatch(/^.*added.*reprot/);

  expect(await jobs.names()).toEqual(["survivor"]);
  await jobs.start("still-running", "report");
  expect(before).toContain((await witness.sees("still-running", "start")).pod);
  expect(await schedulerPods()).toEqual(before);
});

test("an upgrade adds a job with its new handler, and a Job under way outlives it and is recorded once", async () => {
  await jobs.request("survivor");
  await witness.sees("survivor", "start");
  const before = await schedulerPods();

  await deploy({ version: "2", jobs: [survivor, added] });
  await schedulers.leader();
  expect((await schedulerPods()).filter((pod) => before.includes(pod))).toEqual([]);
  await jobs.ready("added");
  await cli("trigger", "added", "--wait");
  expect(await witness.events("added")).toHaveLength(1);

  await witness.release("survivor");
  expect(await jobs.outcome("survivor")).toMatchObject({ status: "Succeeded", attempts: 1 });
  expect((await jobs.status("survivor")).history ?? []).toEqual([]);
  expect((await witness.events("survivor")).map(({ event }) => event)).toEqual(["start", "release", "end"]);
});

test("the run of a job that is deleted in a deploy finishes, the new leader logs it, and its namesake waits", async () => {
  await jobs.start("renamed", "hold", { mode: "Job" });
  const { runId } = await witness.sees("renamed", "start");
  const { uid } = (await jobs.get("renamed")).metadata;
  await jobs.delete("renamed");
  await deploy({ version: "1", jobs: [survivor] });
  await schedulers.leader();
  await jobs.start("renamed", "report", { mode: "Job" });
  await until(async () => expect((await jobs.status("renamed")).error).toContain(`Waiting for ${runId}`));

  await witness.release("renamed");
  expect(await jobs.outcome("renamed")).toMatchObject({ status: "Succeeded" });
  expect((await witness.events("renamed")).map(({ event }) => event)).toEqual(["start", "release", "end", "start"]);
  const logged = (await schedulers.logged("run ended")).filter((line) => line.runId === runId);
  expect(logged).toMatchObject([{ run: { status: "Succeeded" } }]);
  await until(async () =>
    expect(await api.list(namespace.path("jobs"), `scheduledjobs.dev/job-uid=${uid}`)).toEqual([]),
  );
  await jobs.delete("renamed");
});

test("a second release is refused the same scheduler, and with another runs only its own jobs", async () => {
  const second = { release: "billing", replicas: 1, jobs: [] };
  await expect(deploy(second)).rejects.toThrow('release "shop" already runs the scheduler "default"');

  await deploy({ ...second, scheduler: "billing" });
  await jobs.start("invoices", "report", { scheduler: "billing" });
  await jobs.outcome("invoices");
  expect(await witness.events("invoices")).toMatchObject([{ pod: expect.stringMatching(/^billing-/) }]);
});

test("uninstalling removes the release's own jobs, and keeps the CRD and the others", async () => {
  await helm(["uninstall", "shop"]);
  await until(async () => expect(await jobs.names()).toEqual(["invoices", "still-running"]));
});
