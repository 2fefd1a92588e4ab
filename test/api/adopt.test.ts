// What adopt does before any Pod is needed. The CronJobs here are due once a year.
import { afterAll, beforeAll, expect, it } from "vitest";
import { exec } from "../../e2e/cluster/exec.js";
import { leaseName } from "../../src/api/names.js";
import { accountWith } from "../support/access.js";
import { api, eventually, helm, kubeconfig, kubectl, useNamespace } from "../support/cluster.js";
import { folderWith } from "../support/folder.js";
import { CLI, ownScheduler, startWork } from "../support/scheduler.js";

const namespace = useNamespace("adopt");
const cleanups = [];
const jobs = ownScheduler(namespace, (cleanup) => cleanups.push(cleanup));
const pod = { spec: { restartPolicy: "Never", containers: [{ name: "main", image: "none" }] } };
const cronJob = (name, spec = {}, jobSpec = {}) => ({
  apiVersion: "batch/v1",
  kind: "CronJob",
  metadata: { name },
  spec: {
    schedule: `0 3 1 ${((new Date().getUTCMonth() + 6) % 12) + 1} *`,
    jobTemplate: { spec: { template: pod, ...jobSpec } },
    ...spec,
  },
});
const create = (...args) => api.create(namespace.path("cronjobs"), cronJob(...args));
const isSuspended = async (name) => (await api.get(namespace.path("cronjobs", name))).spec.suspend;
const adopt = (line) =>
  exec(process.execPath, [
    CLI,
    "adopt",
    "--scheduler",
    jobs.scheduler,
    ...line.split(" "),
    "-n",
    namespace.name,
    "--kubeconfig",
    kubeconfig,
  ]);
const isReady = (name, status) => jobs.reaches(name, { conditions: [{ type: "Ready", status }] });

beforeAll(() => void jobs.start());
afterAll(() => Promise.all(cleanups.map((cleanup) => cleanup())));

it("--all moves what it can and names the rest, after a dry run that changes nothing; and --undo restores each", async () => {
  await Promise.all([
    create("plain"),
    create("paused", { suspend: true }),
    create("wide", {}, { parallelism: 3 }),
    create("taken"),
    jobs.create("taken", "ok"),
  ]);
  await expect(adopt("--all --dry-run")).rejects.toThrow(/cronjob\/plain would be adopted/);
  expect([await jobs.names(), await isSuspended("plain")]).toEqual([["taken"], false]);

  const { stdout } = await adopt("--all").catch((error) => error);
  expect(stdout).toMatch(
    /paused adopted.*plain adopted.*taken refused\n.*runs .\/jobs.mjs#ok.*wide refused\n.*parallelism: 3/s,
  );
  expect(await Promise.all(["plain", "taken", "wide"].map(isSuspended))).toEqual([true, false, false]);
  await isReady("plain", "True");
  expect((await jobs.get("paused")).spec.suspend).toBe(true);
  expect(await adopt("cronjob/plain")).toContain("already adopted");

  await adopt("--undo plain paused");
  expect([await jobs.names(), await isSuspended("plain"), await isSuspended("paused")]).toEqual([
    ["taken"],
    false,
    true,
  ]);
});

it("changes nothing where no scheduler answers, or where the controller's zone is not UTC", async () => {
  await Promise.all([create("alone"), create("zoned")]);
  const lastScheduleTime = new Date(Math.floor(Date.now() / 60_000) * 60_000).toISOString();
  await api.patch(namespace.path("cronjobs", "zoned", "status"), { status: { lastScheduleTime } });
  await expect(adopt("alone zoned --scheduler nobody")).rejects.toThrow(
    /"nobody" did not answer.*zoned refused.*--timezone/s,
  );
  expect([await isSuspended("alone"), await isSuspended("zoned")]).toEqual([false, false]);
  expect(await jobs.names()).not.toContain("alone");
});

it.for(["helm", "helm3"])(
  "names the value by which %s would resume it, and takes over when that is changed",
  async (program) => {
    const template = JSON.stringify(cronJob(program), null, 1).replace(
      '"schedule"',
      'suspend: {{ .Values.purge.paused }},\n  "schedule"',
    );
    const chart = folderWith({
      "Chart.yaml": "{ apiVersion: v2, name: app, version: 1.0.0 }",
      "templates/purge.yaml": `# A CronJob\n${template}`,
    });
    const deploy = (paused) =>
      helm(
        ["upgrade", "--install", program, chart, "-n", namespace.name, "--set", `purge.paused=${paused}`],
        {},
        program,
      );
    await deploy(false);
    await expect(adopt(program)).rejects.toThrow(
      `Set suspend to true in the value purge.paused of the Helm release ${program}`,
    );
    expect(await isSuspended(program)).toBe(false);
    await isReady(program, "False");
    await deploy(true);
    await isReady(program, "True");
    expect((await jobs.get(program)).spec.suspend).toBe(false);
  },
);

it.for([
  ["client", []],
  ["server", ["--server-side"]],
])("tells a %s-side apply that states suspend from one that does not", async ([side, flags]) => {
  const items = [cronJob(`${side}-states`, { suspend: false }), cronJob(`${side}-silent`)];
  await kubectl(["apply", ...flags, "-n", namespace.name, "-f", "-"], {
    input: JSON.stringify({ apiVersion: "v1", kind: "List", items }),
  });
  await expect(adopt(`${side}-states ${side}-silent`)).rejects.toThrow(
    /states waiting.*in the manifest that.*silent adopted/s,
  );
});

it("after --undo, Helm 4 can suspend the CronJob with no conflict", async () => {
  const chart = folderWith({
    "Chart.yaml": "{ apiVersion: v2, name: app, version: 1.0.0 }",
    "templates/job.yaml": "{{ toYaml .Values.cronJob }}",
  });
  const deploy = (spec) =>
    helm(["upgrade", "--install", "back", chart, "-n", namespace.name, "-f", "-"], {
      input: JSON.stringify({ cronJob: cronJob("back", spec) }),
    });
  await deploy({});
  await adopt("back");
  const [ran, ended] = [-2, -1].map((minutes) =>
    new Date(Math.floor(Date.now() / 60_000 + minutes) * 60_000).toISOString().replace(".000", ""),
  );
  await api.patch(namespace.path("scheduledjobs", "back", "status"), {
    status: { cursor: { lastOccurrence: ran }, lastSuccess: { scheduledAt: ran, finishedAt: ended } },
  });
  await adopt("--undo back");
  // Argo CD calls a CronJob Degraded that has had no success since its last occurrence.
  expect((await api.get(namespace.path("cronjobs", "back"))).status).toEqual({
    lastScheduleTime: ran,
    lastSuccessfulTime: ended,
  });
  await deploy({ suspend: true });
  expect(await isSuspended("back")).toBe(true);
});

it("what -f prints is ready under kustomize's namePrefix and nameSuffix", async () => {
  const pair = await exec(process.execPath, [CLI, "adopt", "-f", "-", "--scheduler", jobs.scheduler], {
    input: JSON.stringify(cronJob("renamed")),
  });
  const kustomization = "{ resources: [pair.yaml], namePrefix: prod-, nameSuffix: -v2 }";
  await kubectl([
    "apply",
    "-n",
    namespace.name,
    "-k",
    folderWith({ "pair.yaml": pair, "kustomization.yaml": kustomization }),
  ]);
  await isReady("prod-renamed-v2", "True");
});

it("changes nothing under a scheduler whose Lease does not say which process leads", async () => {
  const renewTime = new Date().toISOString().replace("Z", "000Z");
  await api.create(namespace.path("leases"), {
    metadata: { name: leaseName("older") },
    spec: { holderIdentity: "older", leaseDurationSeconds: 15, renewTime },
  });
  await create("early");
  await expect(adopt("early --scheduler older")).rejects.toThrow("too old to follow a CronJob");
  expect([await isSuspended("early"), (await jobs.names()).includes("early")]).toEqual([false, false]);
});

it("a scheduler that may not write the CronJob's status says so, and runs the job", async ({ onTestFinished }) => {
  const all = ["get", "list", "watch", "create", "update", "patch", "delete"];
  const account = await accountWith(namespace, "older-role", [
    { apiGroups: ["scheduledjobs.dev"], resources: ["scheduledjobs", "scheduledjobs/status"], verbs: all },
    {
      apiGroups: ["", "batch", "coordination.k8s.io"],
      resources: ["pods", "events", "jobs", "cronjobs", "leases"],
      verbs: all,
    },
  ]);
  startWork(namespace, ["--scheduler", "limited", "--kubeconfig", account], onTestFinished);
  await create("unkept");
  await adopt("unkept --scheduler limited");
  await jobs.edit("unkept", { interval: 5 });
  const message = expect.stringMatching(/status cannot be kept.*forbidden/);
  await eventually(async () => {
    expect(await jobs.status("unkept")).toMatchObject({
      lastRun: { status: "Queued" },
      conditions: [{ status: "True", message }],
    });
  });
});
