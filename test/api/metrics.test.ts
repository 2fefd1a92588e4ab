import { rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterEach, expect, onTestFinished, test } from "vitest";
import { api, eventually, hasAdmissionPolicies, useNamespace } from "../support/cluster.js";
import { jobsIn } from "../support/jobs.js";
import { startWork } from "../support/scheduler.js";
import { valuesOf } from "../unit/metrics/scraped.js";

const namespace = useNamespace("metrics");
const jobs = jobsIn(namespace);

afterEach(() => api.delete(namespace.path("scheduledjobs")));

async function startReplica(scheduler) {
  const replica = startWork(namespace, ["--scheduler", scheduler]);
  const { port } = await replica.awaitLog("started");
  const get = (path, signal?) => fetch(`http://127.0.0.1:${port}${path}`, { signal });
  const read = async () => valuesOf(await (await get("/metrics")).text());
  const shows = (expected) => eventually(async () => expect(await read()).toMatchObject(expected));
  return { ...replica, get, read, shows };
}

test("a failure is reported by the leader, then by its successor, and goes with the job", async () => {
  const first = await startReplica("failover");
  await first.shows({ leader: 1 });
  await jobs.create("nightly", { interval: "365d", handler: "./jobs.mjs#giveUp", scheduler: "failover" });
  await jobs.request("nightly");
  await first.shows({ "job_failing{nightly}": 1, "runs_total{nightly,Failed}": 1 });

  const second = await startReplica("failover");
  first.kill("SIGTERM");
  await second.shows({ leader: 1, "job_failing{nightly}": 1, "job_ready{nightly}": 1 });
  await jobs.delete("nightly");
  await eventually(async () => expect(Object.keys(await second.read()).join()).not.toContain("nightly"));
});

test("a blocked replica stays live and answers no scrape, while the other reports its jobs", async () => {
  const file = join(tmpdir(), namespace.name);
  onTestFinished(() => rmSync(file, { force: true }));
  const first = await startReplica("blocking");
  await first.shows({ leader: 1 });
  const spec = { interval: "365d", handler: "./jobs.mjs#blockUntilFile", args: { file }, scheduler: "blocking" };
  await jobs.create("blocker", spec);
  await jobs.request("blocker");
  await first.awaitLog("began");

  const second = await startReplica("blocking");
  await second.shows({ leader: 1, "job_overdue_seconds{blocker}": 0, "job_failing{blocker}": 0 });
  expect((await first.get("/healthz")).status).toBe(200);
  await expect(first.get("/metrics", AbortSignal.timeout(500))).rejects.toThrow("timeout");
  writeFileSync(file, "");
  await first.shows({ leader: 0, "runs_total{blocker,Succeeded}": 1 });
});

test("a write that the API server refuses is counted, and the first Lease's absence is not", async ({ skip }) => {
  skip(!(await hasAdmissionPolicies()));
  const replica = await startReplica("refused");
  await replica.shows({ leader: 1 });
  expect(await replica.read()).not.toHaveProperty(["api_errors_total{404}"]);

  const metadata = { name: namespace.name };
  const admission = "/apis/admissionregistration.k8s.io/v1";
  const resourceRules = [
    { apiGroups: ["coordination.k8s.io"], apiVersions: ["v1"], operations: ["UPDATE"], resources: ["leases"] },
  ];
  const namespaceSelector = { matchLabels: { "kubernetes.io/metadata.name": namespace.name } };
  const validations = [{ expression: "false", reason: "Forbidden" }];
  for (const [path, spec] of [
    [
      `${admission}/validatingadmissionpolicies`,
      { matchConstraints: { resourceRules, namespaceSelector }, validations },
    ],
    [`${admission}/validatingadmissionpolicybindings`, { policyName: namespace.name, validationActions: ["Deny"] }],
  ]) {
    await api.create(path, { metadata, spec });
    onTestFinished(() => api.delete(`${path}/${namespace.name}`));
  }
  await replica.shows({ "api_errors_total{403}": expect.any(Number) });
});
