// A scheduler of several namespaces, with the chart's rights, against tenants who have the `edit` role.
import { existsSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, it } from "vitest";
import { Api } from "../../src/kube/client/api.js";
import { connect } from "../../src/kube/client/connection.js";
import { snapshotOf } from "../../src/rules/invocation.js";
import { toManifest } from "../../src/api/scheduled-job.js";
import { exec } from "../../e2e/cluster/exec.js";
import { accountWith, kubeconfigOf } from "../support/access.js";
import { api, eventually, helm, kubeconfig, kubectl, useNamespace } from "../support/cluster.js";
import { folderWith } from "../support/folder.js";
import { jobsIn } from "../support/jobs.js";
import { CLI, startWork } from "../support/scheduler.js";

const [home, shop, data, doomed, other] = ["home", "shop", "data", "doomed", "other"].map((name) => useNamespace(name));
const scheduler = `cluster.${home.name}`;
const cleanups = [];
const finished = (cleanup) => void cleanups.push(cleanup);
const app = folderWith({ "jobs.cjs": 'require("fs").writeFileSync(__dirname + "/loaded", "");' }, [], finished);
/** No node takes it, so its Job stays as it was made. */
const POD = { restartPolicy: "Never", nodeSelector: { no: "node" }, containers: [{ name: "main", image: "none" }] };
let tenant, work;

async function handOver(namespace, name, spec = {}) {
  await api.create(namespace.path("cronjobs"), {
    metadata: { name, annotations: { "scheduledjobs.dev/job": "." } },
    spec: { schedule: "0 0 29 2 *", suspend: true, jobTemplate: { spec: { template: { spec: POD } } } },
  });
  await jobsIn(namespace).create(name, { job: { follow: true }, scheduler, ...spec });
}
const scrape = async () => (await fetch(`http://127.0.0.1:${work.logged("started")[0].port}/metrics`)).text();
const asTenant = (plural, body) => tenant.send("POST", tenant.path(plural), { body });
const runs = (namespace, name) =>
  jobsIn(namespace)
    .request(name)
    .then(() => jobsIn(namespace).reaches(name, { lastRun: { status: "Queued" } }));

beforeAll(async () => {
  const served = [shop, data, doomed].map(({ name }) => name).join();
  const values = `replicas=0,image.repository=none,image.tag=1,namespaces={${served}}`;
  await Promise.all([
    helm(["install", "scheduledjobs", "charts/scheduledjobs", "--skip-crds", "-n", home.name, "--set", values]),
    kubectl(["apply", "-f", "scripts/cluster-roles.yaml"]),
  ]);
  const mayCreate = [{ apiGroups: ["scheduledjobs.dev"], resources: ["scheduledjobs"], verbs: ["create"] }];
  tenant = new Api(
    await connect({ kubeconfig: await accountWith(shop, "tenant", mayCreate, "edit"), namespace: shop.name }),
  );
  work = startWork(
    home,
    ["--kubeconfig", await kubeconfigOf(home, "scheduledjobs"), "--namespaces", served, "--app", app],
    finished,
  );
  await work.awaitLog("leading");
});
afterAll(() => Promise.all(cleanups.map((cleanup) => cleanup())));

it.concurrent("has rights only in its list, and none on Secrets", async () => {
  const user = `system:serviceaccount:${home.name}:scheduledjobs`;
  const may = async ([namespace, verb, resource, group = "", subresource]) => {
    const spec = { user, resourceAttributes: { namespace: namespace?.name, verb, resource, group, subresource } };
    return (await api.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", { spec })).status.allowed;
  };
  const refused = [
    ...[other, home, undefined].map((namespace) => [namespace, "create", "jobs", "batch"]),
    ...[other, undefined].map((namespace) => [namespace, "list", "scheduledjobs", "scheduledjobs.dev"]),
    ...[shop, home].map((namespace) => [namespace, "get", "secrets"]),
    [other, "get", "pods"],
    [shop, "get", "pods", "", "log"],
    [shop, "patch", "cronjobs", "batch"],
  ];
  expect(await Promise.all([[shop, "create", "jobs", "batch"], ...refused].map(may))).toEqual([
    true,
    ...refused.map(() => false),
  ]);
});

it("adopt finds it outside the usual namespace, for an admin and then for a tenant, but not for a namespace that it does not serve", async () => {
  const adopt = async (namespace, name, config, ...flags) => {
    const spec = { schedule: "0 0 29 2 *", jobTemplate: { spec: { template: { spec: POD } } } };
    await api.create(namespace.path("cronjobs"), { metadata: { name }, spec });
    const args = ["adopt", name, "-n", namespace.name, "--kubeconfig", config, "-o", "json", ...flags];
    return JSON.parse(await exec(process.execPath, [CLI, ...args]))[0];
  };
  const adopted = { result: "adopted", manifest: { spec: { scheduler } } };
  expect(await adopt(shop, "by-admin", kubeconfig)).toMatchObject(adopted);
  expect(await adopt(shop, "by-tenant", await kubeconfigOf(shop, "tenant"))).toMatchObject(adopted);
  expect((await adopt(other, "unserved", kubeconfig, "--dry-run")).manifest.spec.scheduler).not.toBe(scheduler);
});

it.concurrent.for([
  ["handler", { handler: "./jobs.cjs" }],
  ["job.template", { job: { template: "default" } }],
  ["job.resources", { job: { follow: true, resources: { limits: { memory: "1Ti" } } } }],
])("does not take a tenant's %s", async ([field, spec]) => {
  await asTenant("scheduledjobs", toManifest(field, { interval: 1, scheduler, ...spec }));
  const status = await jobsIn(shop).reaches(field, { conditions: [{ type: "Ready", reason: "NotAllowed" }] });
  expect([status.error, status.claims]).toEqual([expect.stringContaining(`Remove ${field}`), undefined]);
  expect(existsSync(join(app, "loaded"))).toBe(false);
});

it.concurrent("keeps namesakes apart, and lets no tenant use another namespace's CronJob", async () => {
  await handOver(data, "backup");
  await asTenant("scheduledjobs", toManifest("backup", { interval: 1, job: { follow: true }, scheduler }));
  await jobsIn(shop).reaches("backup", { error: "There is no CronJob backup in this namespace." });
  await runs(data, "backup");
  const metrics = await scrape();
  for (const [{ name }, ready] of [
    [shop, 0],
    [data, 1],
  ])
    expect(metrics).toContain(`job_ready{scheduledjob="backup",namespace="${name}",scheduler="${scheduler}"} ${ready}`);
  await eventually(() =>
    expect(work.logged("run queued").find(({ job }) => job === "backup").namespace).toBe(data.name),
  );
});

it.concurrent("takes no tenant's Job for the run of another namespace's job", async () => {
  await handOver(data, "victim");
  await runs(data, "victim");
  const victim = snapshotOf(await jobsIn(data).get("victim"));
  await handOver(data, "target");
  const ghost = { ...victim, metadata: { ...victim.metadata, name: "target", uid: "ghost" } };
  for (const [name, uid, snapshot] of [
    ["ghost", "ghost", JSON.stringify(ghost)],
    ["broken", "broken", "{"],
    ["twin", victim.metadata.uid, ""],
  ]) {
    const labels = { "scheduledjobs.dev/job-uid": uid, "scheduledjobs.dev/detached": "true" };
    const annotations = {
      "scheduledjobs.dev/snapshot": snapshot,
      "scheduledjobs.dev/claim": name === "twin" ? "0" : "1",
    };
    await asTenant("jobs", { metadata: { name, labels, annotations }, spec: { template: { spec: POD } } });
  }
  await runs(data, "target");
  // As a Job of the victim's, it would have been cleaned up.
  expect((await api.get(shop.path("jobs", "twin"))).metadata.deletionTimestamp).toBeUndefined();
});

it(
  "goes on beside a namespace that a quota refuses, and forgets its jobs for as long as it has no rights there",
  { timeout: 240_000 },
  async () => {
    await api.create(doomed.path("resourcequotas"), {
      metadata: { name: "none" },
      spec: { hard: { "count/jobs.batch": "0" } },
    });
    // A quota counts only once its controller has written its status.
    await eventually(async () =>
      expect((await api.get(doomed.path("resourcequotas", "none"))).status.hard).toBeDefined(),
    );
    await Promise.all(Array.from({ length: 10 }, (_, index) => handOver(doomed, `busy-${index}`, { interval: 1 })));
    // Not status.error, which each next occurrence clears.
    const refused = expect.objectContaining({ type: "LastRunSucceeded", message: expect.stringContaining("quota") });
    await jobsIn(doomed).reaches("busy-0", { conditions: expect.arrayContaining([refused]) });
    await Promise.all([handOver(data, "during"), handOver(data, "later")]);
    await runs(data, "during");

    // A namespace's contents are deleted in no set order, and the rights may go first.
    const [binding] = await api.list(doomed.path("rolebindings"));
    const hasItsJobs = async () =>
      (await scrape()).includes(`job_ready{scheduledjob="busy-0",namespace="${doomed.name}"`);
    expect(await hasItsJobs()).toBe(true);
    await api.delete(doomed.path("rolebindings", binding.metadata.name));
    await eventually(async () => expect(await hasItsJobs()).toBe(false), { timeout: 90_000 });
    await runs(data, "later");

    const { claims } = await jobsIn(doomed).status("busy-0");
    await api.create(doomed.path("rolebindings"), { ...binding, metadata: { name: binding.metadata.name } });
    await eventually(async () => expect((await jobsIn(doomed).status("busy-0")).claims).toBeGreaterThan(claims));
  },
);
