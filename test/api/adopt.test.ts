// What adopt does before any Pod is needed. The CronJobs here are due once a year.
import { afterAll, beforeAll, expect, it } from "vitest";
import { stringify } from "yaml";
import { exec } from "../../e2e/cluster/exec.js";
import { leaseName } from "../../src/api/names.js";
import { toManifest } from "../../src/api/scheduled-job.js";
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
const edit = (name, spec) => api.patch(namespace.path("cronjobs", name), { spec });
const specOf = async (name) => (await api.get(namespace.path("cronjobs", name))).spec;
const isSuspended = async (name) => (await specOf(name)).suspend;
const deadlineOf = async (name) => (await specOf(name)).startingDeadlineSeconds;
const cli = (line) =>
  exec(process.execPath, [CLI, ...line.split(" "), "-n", namespace.name, "--kubeconfig", kubeconfig]);
const adopt = (line) => cli(`adopt --scheduler ${jobs.scheduler} ${line}`);
const isReady = (name, status) => jobs.reaches(name, { conditions: [{ type: "Ready", status }] });

beforeAll(() => jobs.start().awaitLog("leading"));
afterAll(() => Promise.all(cleanups.map((cleanup) => cleanup())));

it("--all moves what it can and names the rest, after a dry run that changes nothing; and --undo restores each", async () => {
  await Promise.all([
    create("plain", { startingDeadlineSeconds: 200 }),
    create("paused", { suspend: true }),
    create("wide", {}, { parallelism: 3 }),
    create("taken"),
    jobs.create("taken", "ok"),
  ]);
  await expect(adopt("--all --dry-run")).rejects.toThrow(/cronjob\/plain would be adopted/);
  expect([await jobs.names(), await deadlineOf("plain")]).toEqual([["taken"], 200]);

  const { stdout } = await adopt("--all").catch((error) => error);
  expect(stdout).toMatch(
    /paused adopted.*plain adopted.*taken refused\n.*runs .\/jobs.mjs#ok.*wide refused\n.*parallelism: 3/s,
  );
  expect(await Promise.all(["plain", "taken", "wide"].map(deadlineOf))).toEqual([0, undefined, undefined]);
  await isReady("plain", "True");
  await jobs.reaches("paused", { cronJob: { suspended: true } });
  expect([(await jobs.get("paused")).spec.suspend, (await jobs.get("plain")).spec.startingDeadline]).toEqual([
    false,
    200,
  ]);
  expect(await adopt("cronjob/plain")).toContain("already adopted");

  await adopt("--undo plain paused");
  expect([await jobs.names(), await isSuspended("plain"), await isSuspended("paused")]).toEqual([
    ["taken"],
    false,
    true,
  ]);
  expect([await deadlineOf("plain"), await deadlineOf("paused")]).toEqual([200, undefined]);
});

it("kubectl, list, resume and the CronJob's Events say who runs it, and which switch holds", async () => {
  await create("switched");
  await adopt("switched");
  await isReady("switched", "True");
  await edit("switched", { suspend: true });
  await jobs.reaches("switched", { cronJob: { suspended: true } });
  expect(await kubectl(["get", "sj", "switched", "-o", "wide", "-n", namespace.name])).toMatch(
    / True +true .* Job +UTC/,
  );
  await cli("suspend switched");
  expect(await cli("list")).toMatch(/^switched .*suspended \(ScheduledJob, CronJob\)/m);
  expect(await cli("resume switched")).toContain("resumed; its CronJob switched is still suspended");
  await eventually(async () =>
    expect(await kubectl(["describe", "cronjob", "switched", "-n", namespace.name])).toMatch(
      /Adopted .*The ScheduledJob switched runs this CronJob.*\n.*Stopped /,
    ),
  );

  await cli("suspend switched");
  await edit("switched", { suspend: false, startingDeadlineSeconds: 100 });
  await isReady("switched", "False");
  expect(await cli("list")).toMatch(/^switched .*by its CronJob .*runs this work itself/m);
  expect(await cli("suspend switched")).toContain("goes on unless you suspend that");

  await adopt("switched");
  await adopt("--undo switched");
  expect(await specOf("switched")).toMatchObject({ suspend: true, startingDeadlineSeconds: 100 });
});

it("a handover by suspension ends with a resume until adopt is run, which prints an edit that gives the owner the switch", async () => {
  await create("older", { startingDeadlineSeconds: 300 });
  expect(await adopt("older --by-suspending")).toContain("its owner can stop it only with");
  await isReady("older", "True");
  await edit("older", { suspend: false });
  await isReady("older", "False");
  await edit("older", { suspend: true });
  await jobs.reaches("older", { error: expect.stringContaining("suspended again") });

  const output = await adopt("older");
  await isReady("older", "True");
  expect(await specOf("older")).toMatchObject({ suspend: true, startingDeadlineSeconds: 300 });
  for (const command of output.match(/kubectl patch.*/g))
    await exec("sh", ["-c", `${command} --kubeconfig ${kubeconfig}`]);
  await edit("older", { suspend: true });
  await jobs.reaches("older", { cronJob: { suspended: true }, conditions: [{ type: "Ready", status: "True" }] });
  expect((await jobs.get("older")).spec.startingDeadline).toBe(300);
});

it("--undo keeps an owner's stop, and removes a 0 whose annotation a deploy has dropped", async () => {
  await Promise.all([create("stopped"), create("stripped")]);
  await Promise.all([adopt("stopped --by-suspending"), adopt("stripped")]);
  await isReady("stopped", "True");
  await edit("stopped", { suspend: false });
  await isReady("stopped", "False");
  await edit("stopped", { suspend: true });
  await api.patch(namespace.path("cronjobs", "stripped"), { metadata: { annotations: null } });
  await adopt("--undo stopped stripped");
  expect([await isSuspended("stopped"), await deadlineOf("stripped")]).toEqual([true, undefined]);
});

it("takes --timezone and --scheduler when it is run again", async () => {
  await create("again");
  await api.create(
    namespace.path("scheduledjobs"),
    toManifest("again", { job: { follow: true }, scheduler: "nobody" }),
  );
  await adopt("again --timezone Asia/Tokyo");
  await jobs.reaches("again", { timezone: "Asia/Tokyo", conditions: [{ type: "Ready", status: "True" }] });
});

it("changes nothing where no scheduler answers, or where the controller's zone is not UTC", async () => {
  await Promise.all([create("alone"), create("zoned")]);
  const lastScheduleTime = new Date(Math.floor(Date.now() / 60_000) * 60_000).toISOString();
  await api.patch(namespace.path("cronjobs", "zoned", "status"), { status: { lastScheduleTime } });
  await expect(adopt("alone zoned --scheduler nobody")).rejects.toThrow(
    /"nobody" did not answer.*zoned refused.*--timezone/s,
  );
  expect([await deadlineOf("alone"), await deadlineOf("zoned")]).toEqual([undefined, undefined]);
  expect(await jobs.names()).not.toContain("alone");
});

/** A chart whose CronJob has these lines of a template in its spec. Gives a function that deploys it with values. */
function chartWith(name, lines, program = "helm") {
  const chart = folderWith({
    "Chart.yaml": "{ apiVersion: v2, name: app, version: 1.0.0 }",
    "templates/purge.yaml": `# A CronJob\n${stringify(cronJob(name)).replace("spec:\n", `spec:\n  ${lines.join("\n  ")}\n`)}`,
  });
  return (values) => helm(["upgrade", "--install", name, chart, "-n", namespace.name, "--set", values], {}, program);
}

it.for(["helm", "helm3"])(
  "names the value by which %s would restore the deadline, and takes over when that is changed",
  async (program) => {
    const deploy = chartWith(program, ["startingDeadlineSeconds: {{ .Values.purge.deadline }}"], program);
    await deploy("purge.deadline=200");
    await expect(adopt(program)).rejects.toThrow(
      `Set startingDeadlineSeconds to 0 in the value purge.deadline of the Helm release ${program}`,
    );
    expect(await deadlineOf(program)).toBe(200);
    await isReady(program, "False");
    await deploy("purge.deadline=0");
    await isReady(program, "True");
    expect((await jobs.get(program)).spec.startingDeadline).toBe(200);
    expect(await adopt(`--undo ${program}`)).toContain(
      "Set startingDeadlineSeconds to 200 in the value purge.deadline",
    );
  },
);

it("offers --by-suspending where the template drops a 0, and that names the value which would resume it", async () => {
  const deploy = chartWith("dropping", [
    "suspend: {{ .Values.paused }}",
    "{{- with .Values.deadline }}",
    "startingDeadlineSeconds: {{ . }}",
    "{{- end }}",
  ]);
  await deploy("paused=false,deadline=200");
  await expect(adopt("dropping")).rejects.toThrow(/drops a 0 in the value deadline.*--by-suspending/);
  await expect(adopt("dropping --by-suspending")).rejects.toThrow("Set suspend to true in the value paused");
  await deploy("paused=true,deadline=200");
  await jobs.reaches("dropping", { conditions: [{ type: "Ready", reason: "Scheduled" }] });
});

it.for([
  ["client", []],
  ["server", ["--server-side"]],
])("tells a %s-side apply that states a deadline from one that does not", async ([side, flags]) => {
  const items = [
    cronJob(`${side}-states`, { startingDeadlineSeconds: 200 }),
    cronJob(`${side}-silent`, { suspend: false }),
  ];
  await kubectl(["apply", ...flags, "-n", namespace.name, "-f", "-"], {
    input: JSON.stringify({ apiVersion: "v1", kind: "List", items }),
  });
  await expect(adopt(`${side}-states ${side}-silent`)).rejects.toThrow(
    /states waiting.*in the manifest that.*silent adopted/s,
  );
});

it("after --undo, Helm 4 can set the CronJob's deadline with no conflict", async () => {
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
  const created = Date.parse((await jobs.get("back")).metadata.creationTimestamp);
  const [ran, ended] = [1000, 2000].map((ms) => new Date(created + ms).toISOString().replace(".000", ""));
  await api.patch(namespace.path("scheduledjobs", "back", "status"), {
    status: { cursor: { lastOccurrence: ran }, lastSuccess: { scheduledAt: ran, finishedAt: ended } },
  });
  await adopt("--undo back");
  // Argo CD calls a CronJob Degraded that has had no success since its last occurrence.
  expect((await api.get(namespace.path("cronjobs", "back"))).status).toEqual({
    lastScheduleTime: ran,
    lastSuccessfulTime: ended,
  });
  await deploy({ startingDeadlineSeconds: 200 });
  expect(await deadlineOf("back")).toBe(200);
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

it("changes nothing under a scheduler whose Lease is that of an older version", async () => {
  const renewTime = new Date().toISOString().replace("Z", "000Z");
  await api.create(namespace.path("leases"), {
    metadata: { name: leaseName("older") },
    spec: { holderIdentity: "older", leaseDurationSeconds: 15, renewTime },
  });
  await create("early");
  await expect(adopt("early --scheduler older")).rejects.toThrow("older than 0.4.0");
  expect([await deadlineOf("early"), (await jobs.names()).includes("early")]).toEqual([undefined, false]);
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
  await startWork(namespace, ["--scheduler", "limited", "--kubeconfig", account], onTestFinished).awaitLog("leading");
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
