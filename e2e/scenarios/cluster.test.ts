// One installation for a cluster, in the namespace where adopt looks for it.
import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { accountWith, kubeconfigOf } from "../../test/support/access.js";
import { api, helm, kubeconfig, kubectl, namespaceNamed, useNamespace } from "../../test/support/cluster.js";
import { CLI, startWork } from "../../test/support/scheduler.js";
import { exec } from "../cluster/exec.js";
import { SCHEDULER_IMAGE } from "../images/build.js";
import { cronJob, shell } from "../support/cron-jobs.js";
import { appJobsIn } from "../support/jobs.js";
import { RESTRICTED } from "../support/release.js";
import { until } from "../support/wait.js";

const teams = ["billing", "data", "media"].map((name) => useNamespace(name, RESTRICTED));
const app = useNamespace("app", RESTRICTED);
const later = namespaceNamed(`later-${app.name}`);
const MANIFEST = readFileSync("deploy/cluster-scheduler.yaml", "utf8")
  .replaceAll("YOUR_IMAGE:YOUR_TAG", Object.values(SCHEDULER_IMAGE).join(":"))
  .replace("replicas: 2", "replicas: 1");

const addCronJob = ({ path }) =>
  api.create(path("cronjobs"), cronJob("backup", { containers: [shell("true")] }, { schedule: "0 0 29 2 *" }));
const cli = (config, ...args) => exec(process.execPath, [CLI, ...args, "--kubeconfig", config]);
const succeeds = async ({ name }) =>
  expect(await cli(kubeconfig, "trigger", "backup", "--wait", "-n", name)).toContain("Succeeded");
const schedulerPods = () => api.list(namespaceNamed("scheduledjobs").path("pods"));

/** The commands of the README's way in, as lists of words, with this checkout and the tests' image put in. */
function readmeCommands() {
  const [, block] = /## Move your CronJobs over.*?```sh\n(.*?)\n```/s.exec(readFileSync("README.md", "utf8"));
  return block
    .replaceAll("\\\n", "")
    .replaceAll("node_modules/scheduledjobs/", "")
    .replace(
      "registry.example.com/scheduler,image.tag=1",
      `${SCHEDULER_IMAGE.repository},image.tag=${SCHEDULER_IMAGE.tag}`,
    )
    .replaceAll("'", "")
    .split("\n")
    .map((line) => line.split(/ +/));
}

/** They see every CronJob, and may change only this file's: other tests have theirs in the same cluster. */
async function someoneWhoMovesThem() {
  await api.create(app.path("serviceaccounts"), { metadata: { name: "mover" } });
  const binding = (name) => ({
    metadata: { name: app.name },
    roleRef: { kind: "ClusterRole", name },
    subjects: [{ kind: "ServiceAccount", name: "mover", namespace: app.name }],
  });
  await api.create("/apis/rbac.authorization.k8s.io/v1/clusterrolebindings", binding("view"));
  for (const { path } of [...teams, app]) await api.create(path("rolebindings"), binding("cluster-admin"));
  return kubeconfigOf(app, "mover");
}

beforeAll(() => Promise.all([...teams, app].map(addCronJob)));
afterAll(async () => {
  await kubectl(["delete", "--wait=false", "--ignore-not-found", "-f", "-"], { input: MANIFEST });
  await api.delete(`/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/${app.name}`);
  await kubectl(["delete", "namespace", later.name, "--wait=false", "--ignore-not-found"]);
});

test("the chart, and then the plain manifest, serve three namespaces beside an app's own scheduler, and one made later", async () => {
  const own = startWork(app);
  const [installRoles, installChart, adoptEverything, list] = readmeCommands();
  // The tests' setup has applied that file too, and so would hide a README that left it out.
  expect(installRoles).toContain("deploy/cluster.yaml");
  await kubectl(installRoles.slice(1));
  await helm([...installChart.slice(1), "--set", "replicas=1"]);
  await own.awaitLog("leading");
  await until(() => api.get(namespaceNamed("scheduledjobs").path("leases", "scheduledjobs-cluster.scheduledjobs")));

  const mover = await someoneWhoMovesThem();
  const ours = [app, ...teams].map(({ name }) => name);
  async function adoptAll(...flags) {
    const output = await cli(mover, ...adoptEverything.slice(2), "-o", "json", ...flags).catch(({ stdout }) => stdout);
    const moved = JSON.parse(output).filter(({ namespace }) => ours.includes(namespace));
    return moved.map(({ result, manifest }) => `${result} ${manifest?.spec.scheduler ?? "default"}`);
  }
  const expected = ["default", ...teams.map(() => "cluster.scheduledjobs")];
  await until(async () =>
    expect(await adoptAll("--dry-run")).toEqual(expected.map((each) => `would be adopted ${each}`)),
  );
  expect(await adoptAll()).toEqual(expected.map((each) => `adopted ${each}`));
  await Promise.all([...teams, app].map(succeeds));
  expect((await appJobsIn(app).status("backup")).lastRun.runner).toBe(own.logged("started")[0].runner);

  expect(await kubectl(list.slice(1))).toMatch(new RegExp(`^${teams[0].name} +backup`, "m"));

  const mayPatch = [{ apiGroups: ["scheduledjobs.dev"], resources: ["scheduledjobs"], verbs: ["patch"] }];
  const owner = await accountWith(teams[0], "owner", mayPatch, "edit");
  const asOwner = (...args) => exec("kubectl", ["--kubeconfig", owner, "-n", teams[0].name, ...args]);
  await asOwner("patch", "cronjob", "backup", "-p", '{"spec":{"suspend":true}}');
  await until(async () => expect(await asOwner("get", "sj")).toMatch(/^backup .* True +true +Succeeded/m));

  await helm(["uninstall", "scheduledjobs", "-n", "scheduledjobs", "--wait"]);
  await until(async () => expect(await schedulerPods()).toEqual([]));
  await kubectl(["apply", "-f", "-"], { input: MANIFEST });
  await until(async () =>
    expect(await schedulerPods()).toMatchObject([{ status: { containerStatuses: [{ ready: true }] } }]),
  );
  await Promise.all(teams.map(succeeds));

  await api.create("/api/v1/namespaces", { metadata: { name: later.name, labels: RESTRICTED } });
  await addCronJob(later);
  expect(await cli(kubeconfig, "adopt", "backup", "-n", later.name)).toContain("adopted");
  await succeeds(later);
  expect(await schedulerPods()).toMatchObject([{ status: { containerStatuses: [{ restartCount: 0 }] } }]);
});
