import { readFileSync, renameSync } from "node:fs";
import { join } from "node:path";
import { beforeAll, beforeEach, expect, it } from "vitest";
import { GROUP, PLURAL } from "../../src/api/names.js";
import { Api } from "../../src/kube/client/api.js";
import { connect } from "../../src/kube/client/connection.js";
import { clusterJobStore } from "../../src/kube/job-store.js";
import { deploy } from "../../src/manifests/deploy.js";
import { accountWith } from "../support/access.js";
import { api, kubeconfig, kubectl, useNamespace } from "../support/cluster.js";
import { appFolder, scheduleModule } from "../unit/manifests/app-folder.js";
import { manifest } from "../unit/api/manifest-cases.js";

const namespace = useNamespace("apply");
const path = (...rest) => namespace.path(PLURAL, ...rest);
const names = async () => (await api.list(path())).map((job) => job.metadata.name);
const daily = (...jobs) => jobs.map((name) => `schedule.call(work).name("${name}").daily();`).join("");

let deployerConfig;
let app;

// Every test applies as an account that has only the permissions that the command is documented to need.
beforeAll(async () => {
  const verbs = ["get", "list", "create", "patch", "delete"];
  const file = await accountWith(namespace, "deployer", [{ apiGroups: [GROUP], resources: [PLURAL], verbs }]);
  deployerConfig = readFileSync(file, "utf8");
});

beforeEach(async () => {
  await kubectl(["delete", "--raw", path()]);
  app = appFolder({ kubeconfig: deployerConfig });
});

const PLACE = /^In the namespace apply-\w+ of the context \S+:\n$/;

function apply(body, { file = "schedule.js", args = [] } = {}) {
  app.write(file, scheduleModule(body));
  return app.run(["apply", file, "--kubeconfig", "kubeconfig", "-n", namespace.name, ...args]);
}
const prune = (body, { file = "schedule.js", args = [] } = {}) => apply(body, { file, args: ["--prune", ...args] });

it("a deploy creates, updates and prunes, and keeps the status of jobs that stay", async () => {
  expect(await apply(daily("a", "b", "c"))).toMatchObject({ code: 0, stderr: expect.stringMatching(PLACE) });
  await api.patch(path("b", "status"), { status: { claims: 7 } });

  const next = `${daily("a", "d")} schedule.call(work).name("b").every("5m");`;
  expect((await apply(next)).stdout).toBe(`scheduledjob/a unchanged
scheduledjob/d created
scheduledjob/b configured
scheduledjob/c is no longer in the schedule: apply with --prune to delete it
`);
  expect(await names()).toEqual(["a", "b", "c", "d"]);

  expect((await prune(next)).stdout).toContain("scheduledjob/c pruned");
  expect(await names()).toEqual(["a", "b", "d"]);
  expect(await api.get(path("b"))).toMatchObject({ spec: { interval: "5m" }, status: { claims: 7 } });
});

it("an option that is removed from the code is removed from the resource", async () => {
  await apply(daily("plain"));
  const options = `.mode("Job").job({ resources: { limits: { cpu: 1 } } }).retry({ maxAttempts: 1 })
    .args({ a: { b: 1 } }).timezone("Europe/Paris").catchUp("All").suspend()`;
  expect((await apply(`schedule.call(work).name("a").daily()${options}`)).code).toBe(0);
  expect((await apply(daily("a"))).stderr).toMatch(PLACE);
  expect((await api.get(path("a"))).spec).toEqual((await api.get(path("plain"))).spec);
});

it("labels are set and removed, and a change of them alone counts as one", async () => {
  await apply(daily("a"));
  const labelled = await apply('schedule.call(work).name("a").daily().labels({ team: "billing" })');
  expect([labelled.stdout, (await api.get(path("a"))).metadata.labels.team]).toEqual([
    "scheduledjob/a configured\n",
    "billing",
  ]);
  await apply(daily("a"));
  expect((await api.get(path("a"))).metadata.labels).not.toHaveProperty("team");
});

it("after a scheduler has written its status, a job's label can still be removed", async () => {
  const store = clusterJobStore(new Api(await connect({ kubeconfig, namespace: namespace.name })), () => {});
  await apply('schedule.call(work).name("a").every("5m").labels({ team: "billing" })');
  await apply('schedule.call(work).name("a").daily().labels({ team: "billing" })');
  const owners = async () => (await api.get(path("a"))).metadata.managedFields.filter((each) => !each.subresource);
  await api.patch(path("a"), { metadata: { annotations: { note: "x" } } });
  const before = await owners();

  expect(await store.writeStatus(await store.read("a"), { claims: 1 })).toBeDefined();
  expect(await owners()).toEqual(before);
  await apply(daily("a"));
  expect((await api.get(path("a"))).metadata.labels).not.toHaveProperty("team");
});

it("an operator's suspension survives a deploy, but an edit of what the code sets does not", async () => {
  const body = 'schedule.call(work).name("a").daily().suspend(false)';
  await apply(body);
  await api.patch(path("a"), { spec: { suspend: true, cron: "@hourly" } });
  await prune(body);
  expect((await api.get(path("a"))).spec).toMatchObject({ suspend: true, cron: "0 0 * * *" });
});

it("a deploy with no change writes nothing, whatever its jobs set", async () => {
  const body = `${daily("plain")} schedule.call(work).name("a").daily().mode("Job").labels({ team: "billing" })
    .job({ resources: { limits: { cpu: 1 } } }).args({ list: [1, { b: 2 }], empty: {} }).except("2030-12-25");`;
  await apply(body);
  await api.patch(path("a"), { spec: { suspend: true } });
  const reader = await accountWith(namespace, "reader", [{ apiGroups: [GROUP], resources: [PLURAL], verbs: ["list"] }]);
  expect(await apply(body, { args: ["--kubeconfig", reader] })).toMatchObject({
    code: 0,
    stdout: "scheduledjob/plain unchanged\nscheduledjob/a unchanged\n",
  });
});

it("a field that the code gains becomes its own, even if it has that value already", async () => {
  await apply(daily("a"));
  await apply('schedule.call(work).name("a").daily().catchUp("Latest")');
  const { managedFields } = (await api.get(path("a"))).metadata;
  expect(managedFields).toMatchObject([{ fieldsV1: { "f:spec": { "f:catchUp": {} } } }]);
});

it("pruning leaves hand-written jobs, other schedules' and other schedulers'", async () => {
  await api.create(path(), manifest({}, { name: "by-hand" }));
  await apply(daily("reports"), { file: "reports.js" });
  await apply(daily("blog"), { args: ["--scheduler", "blog"] });
  await apply(daily("mine"));
  expect(JSON.parse((await prune("", { args: ["-o", "json"] })).stdout)).toEqual([{ name: "mine", result: "pruned" }]);
  expect(await names()).toEqual(["blog", "by-hand", "reports"]);
});

it("a job that is created again during a prune is kept, and is not reported as pruned", async () => {
  await apply(daily("a", "b", "c"));
  const { apiVersion, kind, metadata, spec } = await api.get(path("a"));
  const manifests = [{ apiVersion, kind, metadata: { name: "a", annotations: metadata.annotations }, spec }];
  const deployment = { reference: "./schedule.js", manifests, schedulers: ["default"], isGone: () => false };
  const changes = deploy(new Api(await connect({ kubeconfig, namespace: namespace.name })), deployment, true);
  expect((await changes.next()).value.name).toBe("a");

  await kubectl(["delete", "--raw", path("b")]);
  await api.create(path(), manifest({}, { name: "b" }));
  expect((await changes.next()).value).toEqual({ name: "b", result: "removed" });
  expect((await changes.next()).value).toEqual({ name: "c", result: "pruned" });
  expect((await changes.next()).done).toBe(true);
  expect(await names()).toEqual(["a", "b"]);
});

it("a schedule that names its scheduler in code prunes only there", async () => {
  const forBlog = (name) => `schedule.call(work).name("${name}").daily().scheduler("blog");`;
  await apply(daily("of-default"));
  await apply(forBlog("a") + forBlog("b"));
  await prune(forBlog("a"));
  expect(await names()).toEqual(["a", "of-default"]);
});

it.each([
  ["fails to load", `${daily("b")} throw new Error("no config");`, "no config"],
  ["ends the process", "process.exit(0);", "process.exit(0)"],
  [
    "has an invalid job",
    `${daily("b")} schedule.call(work).name("c").daily().retry({ maxAttempts: 0 })`,
    "maxAttempts",
  ],
  ["wants a hand-written job's name", daily("b", "by-hand"), "by-hand already exists, written by hand"],
])("a schedule that %s changes nothing", async (_, body, cause) => {
  await api.create(path(), manifest({}, { name: "by-hand" }));
  await apply(daily("a"));
  const before = await api.list(path());
  expect(await prune(body)).toMatchObject({ code: 1, stderr: expect.stringContaining(cause) });
  expect(await api.list(path())).toEqual(before);
  expect(before).toHaveLength(2);
});

it("a job that the API server refuses stops the deploy before any change", async () => {
  await apply(daily("a"));
  await api.create(path(), manifest({ handler: "./schedule.js", cron: undefined, interval: 60 }, { name: "c" }));
  expect(await prune(daily("b", "c"))).toMatchObject({
    code: 1,
    stderr: expect.stringContaining("exactly one of cron"),
  });
  expect(await names()).toEqual(["a", "c"]);
});

it("a schedule cannot take another's job, unless it is that schedule renamed", async () => {
  await apply(daily("a", "b"), { file: "old.js" });
  const { uid } = (await api.get(path("a"))).metadata;
  expect((await prune(daily("a"))).stderr).toContain("a already exists, from the schedule ./old.js");

  renameSync(join(app.dir, "old.js"), join(app.dir, "schedule.js"));
  await prune(daily("a"));
  expect(await api.list(path())).toMatchObject([{ metadata: { uid }, spec: { handler: "./schedule.js" } }]);
});
