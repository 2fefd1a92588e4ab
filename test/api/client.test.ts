// The client on a real API server, with exactly the rights that the chart grants it.
import { afterAll, beforeAll, expect, it } from "vitest";
import { exec } from "../../e2e/cluster/exec.js";
import { createClient } from "../../src/index.js";
import { render } from "../chart/render.js";
import { accountWith } from "../support/access.js";
import { api, eventually, kubeconfig as adminConfig, useNamespace } from "../support/cluster.js";
import { folderWith } from "../support/folder.js";
import { APP, CLI, ownScheduler } from "../support/scheduler.js";

const namespace = useNamespace("client");
const cleanups = [];
const jobs = ownScheduler(namespace, (cleanup) => cleanups.push(cleanup));
const OK = { manual: true, handler: "./jobs.mjs#ok" };
let options, client, work;

beforeAll(async () => {
  work = jobs.start();
  const { rules } = (await render({ scheduler: jobs.scheduler, client: { serviceAccounts: ["web"] } })).named(
    "Role",
    "-client",
  );
  options = {
    kubeconfig: await accountWith(namespace, "web", rules),
    namespace: namespace.name,
    scheduler: jobs.scheduler,
  };
  client = createClient({ ...options, set: "digests" });
});
afterAll(() => Promise.all([client.close(), ...cleanups.map((cleanup) => cleanup())]));

it("upsert creates, writes nothing for the same spec, and wins against a job that keeps writing its status", async () => {
  await client.upsert("same", OK);
  await jobs.reaches("same", { observedGeneration: 1 });
  const before = await jobs.get("same");
  expect([(await client.upsert("same", OK)).changed, await jobs.get("same")]).toEqual([false, before]);

  const specs = [1, 2, 3, 4, 5].map((n) => ({ interval: 1, handler: OK.handler, args: { n } }));
  await Promise.all(specs.map((spec) => client.upsert("busy", spec)));
  expect((await jobs.get("busy")).metadata.generation).toBe(5);
  expect(await client.remove("busy")).toBe(true);
});

it("a set touches no other job", async () => {
  await jobs.create("by-hand", "ok");
  const other = createClient({ ...options, set: "trials" });
  await expect(other.upsert("same", OK)).rejects.toThrow("belongs to the set digests");
  await expect(client.remove("by-hand")).rejects.toThrow("comes from a manifest");
  expect([await other.list(), (await client.list()).map(({ name }) => name)]).toEqual([[], ["same"]]);
  await other.close();
});

it("upserts that are made from one object, changed in between, each store what they were given", async () => {
  const tenants = createClient({ ...options, set: "tenants" });
  const spec = { ...OK, args: { tenant: "" } };
  const calls = ["acme", "globex"].map((tenant) => {
    spec.args.tenant = tenant;
    return tenants.upsert(tenant, spec);
  });
  expect((await Promise.all(calls)).map((job) => job.spec.args)).toEqual([{ tenant: "acme" }, { tenant: "globex" }]);
  await Promise.all(["acme", "globex"].map((tenant) => tenants.remove(tenant)));
  await tenants.close();
});

it("a run records its args and who asked, also from the command", async () => {
  const run = await client.trigger("same", { args: { customer: 42 }, wait: true });
  expect(run).toMatchObject({
    status: "Succeeded",
    args: { customer: 42 },
    requestedBy: `system:serviceaccount:${namespace.name}:web`,
  });
  const flags = ["-n", namespace.name, "--kubeconfig", adminConfig, "-o", "json"];
  const output = await exec(process.execPath, [CLI, "trigger", "same", "--args", '{"n": null}', "--wait", ...flags]);
  expect(JSON.parse(output).run).toMatchObject({ args: { n: null }, requestedBy: expect.any(String) });
});

it("a one-off that is moved in downtime still runs, since the API server says when it was moved", async ({
  onTestFinished,
}) => {
  const own = ownScheduler(namespace, onTestFinished);
  const spec = { handler: OK.handler, scheduler: own.scheduler };
  await client.upsert("moved", { ...spec, at: "2130-01-01" });
  // By the time that a scheduler is up, this is over a minute past.
  await client.upsert("moved", { ...spec, at: new Date(Date.now() - 45_000) });
  await new Promise((resolve) => setTimeout(resolve, 16_000));
  own.start();
  await own.reaches("moved", { lastRun: { status: "Succeeded" } });
});

it("deleteAfter deletes a job that has completed", async () => {
  const at = new Date(Math.ceil(Date.now() / 1000) * 1000 - 45_000);
  await client.upsert("brief", { at, handler: OK.handler, deleteAfter: 0 });
  await jobs.reaches("brief", { lastRun: { status: "Succeeded" } });
  await eventually(async () => expect(await client.get("brief")).toBeUndefined(), { timeout: 100_000, interval: 1000 });
  expect(Date.now() - at.getTime()).toBeGreaterThanOrEqual(120_000);
});

// A client that finds the job taken by another sleeps for up to 40 s, and on a busy machine can find that several times.
it("20 clients that trigger one job at once all get their run", async () => {
  await client.upsert("crowd", { ...OK, historyLimit: { succeeded: 0 } });
  const clients = Array.from({ length: 20 }, () => createClient(options));
  const runs = await Promise.all(clients.map((each) => each.trigger("crowd", { wait: true }).finally(each.close)));
  expect(new Set(runs.map(({ id, status }) => `${status} ${id}`)).size).toBe(20);
  expect(work.logged("began").filter(({ job }) => job === "crowd")).toHaveLength(20);
}, 360_000);

it("the deploy's check fails on a handler that the cluster's jobs still need, and warns if it cannot look", async () => {
  const check = (app, kubeconfig = adminConfig) =>
    exec(process.execPath, [
      CLI,
      "check",
      "--scheduler",
      jobs.scheduler,
      "--release",
      "shop",
      "--app",
      app,
      "-n",
      namespace.name,
      "--kubeconfig",
      kubeconfig,
    ]);
  await jobs.create("of-release", "fail");
  await api.patch(namespace.path("scheduledjobs", "of-release"), {
    metadata: { annotations: { "meta.helm.sh/release-name": "shop" } },
  });
  await jobs.create("paused", "nap", { suspend: true });
  await jobs.create("broken", "absent");
  await jobs.reaches("broken", { observedGeneration: 1 });

  expect(await check(APP)).toContain("no problems");
  const renamed = folderWith({ "jobs.mjs": "export const fine = () => {};" });
  await expect(check(renamed)).rejects.toThrow(/job \S+ and \d more: .*no export ok.*\n1 problem/);
  const blind = await accountWith(namespace, "blind", [{ apiGroups: [""], resources: ["events"], verbs: ["list"] }]);
  expect(await check(renamed, blind)).toContain("no problems");
});

it("catchUp runs what fell in a suspension", async () => {
  await client.upsert("owing", { interval: 1, handler: OK.handler, catchUp: "All", suspend: true });
  await eventually(async () => expect((await client.get("owing")).owed).not.toEqual([]));
  const [{ scheduledAt }] = (await client.get("owing")).owed;
  await client.catchUp("owing", { to: scheduledAt, wait: true });
  expect(await client.history("owing", { status: ["Succeeded"] })).toMatchObject([{ scheduledAt }]);
  await client.remove("owing");
});
