// What deploy/cluster.yaml and deploy/operator-policy.yaml let each kind of user do.
import { cpSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, it } from "vitest";
import { parseAllDocuments } from "yaml";
import { exec } from "../../e2e/cluster/exec.js";
import { REQUEST_ANNOTATION } from "../../src/api/names.js";
import { accountWith } from "../support/access.js";
import { api, eventually, hasAdmissionPolicies, kubeconfig, kubectl, useNamespace } from "../support/cluster.js";
import { Api } from "../../src/kube/client/api.js";
import { connect } from "../../src/kube/client/connection.js";
import { folderWith } from "../support/folder.js";
import { previousRelease } from "../support/released.js";
import { CLI, ownScheduler } from "../support/scheduler.js";

const namespace = useNamespace("rights");
const other = useNamespace("rights-other");
const cleanups = [];
const jobs = ownScheduler(namespace, (cleanup) => cleanups.push(cleanup));
const boundTo = (role, verb, resource = "scheduledjobs", group = "scheduledjobs.dev") =>
  accountWith(namespace, role, [{ apiGroups: [group], resources: [resource], verbs: [verb] }], role);
const cli = (config, line) =>
  exec(process.execPath, [CLI, ...line.split(" "), "-n", namespace.name, "--kubeconfig", config]);

beforeAll(async () => {
  jobs.start();
  await jobs.create("billing", "ok", { args: { all: true } });
});
afterAll(() => Promise.all(cleanups.map((cleanup) => cleanup())));

it("a user bound only to admin installs and upgrades the chart, under both Helms", async () => {
  const config = await boundTo("admin", "create", "podtemplates", "");
  const values = {
    replicas: 0,
    client: { serviceAccounts: ["web"] },
    hooks: { check: false },
    dashboard: { enabled: true, url: "https://jobs.example.com", proxy: { image: "proxy", port: 4180 } },
    jobs: [{ name: "own", manual: true, handler: "./a.js" }],
  };
  for (const [helm, tag] of [
    ["helm", "1"],
    ["helm3", "2"],
    ["helm", "3"],
  ]) {
    const flags = ["--skip-crds", "-n", namespace.name, "--kubeconfig", config, "--values", "-"];
    await exec(helm, ["upgrade", "--install", "shop", "charts/scheduledjobs", ...flags], {
      input: JSON.stringify({ ...values, image: { repository: "shop", tag } }),
    });
    expect(
      (await api.get(namespace.path("podtemplates", "scheduledjobs-default"))).template.spec.containers[0].image,
    ).toBe(`shop:${tag}`);
  }
});

it.each([
  ["helm", "0.3.0"],
  ["helm3", "0.3.0"],
  ["helm", "0.1.0"],
  ["helm3", "0.1.0"],
])(
  "%s upgrade --reuse-values applies the defaults that came since a first install of %s",
  async (helm, firstInstalled) => {
    const chart = folderWith({});
    cpSync(join(previousRelease(), "charts/scheduledjobs"), chart, { recursive: true });
    // Each upgrade with --reuse-values stores the defaults of the chart before it in place of its own.
    if (firstInstalled === "0.1.0") cpSync("test/fixtures/stored/0.1.0-helm-values.yaml", join(chart, "values.yaml"));
    const name = `${helm}-${firstInstalled.replaceAll(".", "")}`;
    const flags = [
      "--skip-crds",
      "-n",
      other.name,
      "--kubeconfig",
      kubeconfig,
      "--set",
      `replicas=0,scheduler=${name},image.repository=shop,image.tag=1`,
    ];
    const withArchive = [name, "charts/scheduledjobs", ...flags, "--set", "archive.secretName=db"];
    await exec(helm, ["install", name, chart, ...flags]);
    const upgraded = JSON.parse(await exec(helm, ["upgrade", ...withArchive, "--reuse-values", "-o", "json"])).manifest;
    const objectsOf = (yaml) =>
      parseAllDocuments(yaml)
        .map((each) => each.toJS())
        .filter(Boolean);
    expect(objectsOf(upgraded)).toEqual(objectsOf(await exec(helm, ["template", ...withArchive])));
    expect(upgraded).toContain("shareProcessNamespace: true");
  },
);

it("one bound to view lists jobs and changes none, and one bound to edit cannot write status", async () => {
  const [viewer, editor] = [await boundTo("view", "list"), await boundTo("edit", "patch")];
  expect(await cli(viewer, "list")).toMatch(/^billing /m);
  await expect(cli(viewer, "suspend billing")).rejects.toThrow("forbidden");
  expect(await cli(editor, "resume billing")).toContain("is not suspended");
  const asEditor = new Api(await connect({ kubeconfig: editor, namespace: namespace.name }));
  await expect(
    asEditor.send("PUT", asEditor.path("scheduledjobs", "billing", "status"), { body: await jobs.get("billing") }),
  ).rejects.toThrow("forbidden");
  await expect(asEditor.send("GET", asEditor.path("podtemplates"))).rejects.toThrow("forbidden");
});

it("list and history take -A and -l, and there is --version", async () => {
  const labels = { suite: namespace.name };
  await api.patch(namespace.path("scheduledjobs", "billing"), { metadata: { labels } });
  await api.create(other.path("scheduledjobs"), {
    ...(await jobs.get("billing")),
    metadata: { name: "billing", labels },
  });
  await cli(kubeconfig, "trigger billing --wait");
  const rows = (await cli(kubeconfig, `list -A -l suite=${namespace.name}`)).trim().split("\n");
  expect(rows.map((row) => row.split(/ +/, 2).join()).sort()).toEqual(
    ["NAMESPACE,NAME", `${namespace.name},billing`, `${other.name},billing`].sort(),
  );
  expect(await cli(kubeconfig, `history -A -l suite=${namespace.name}`)).toMatch(
    new RegExp(`^${namespace.name} +billing .*Succeeded`, "m"),
  );
  expect(await exec(process.execPath, [CLI, "--version"])).toBe(
    `${JSON.parse(readFileSync("package.json", "utf8")).version}\n`,
  );
});

describe.runIf(await hasAdmissionPolicies())("under the policy, an operator", () => {
  const user = () => `system:serviceaccount:${namespace.name}:scheduledjobs-operator`;
  let config, patch;
  const ask = (request) => patch({ metadata: { annotations: { [REQUEST_ANNOTATION]: request } } });

  beforeAll(async () => {
    const items = parseAllDocuments(readFileSync("deploy/operator-policy.yaml", "utf8")).map((each) => each.toJS());
    // Only here, since other tests run meanwhile.
    items[2].spec.matchResources = {
      namespaceSelector: { matchLabels: { "kubernetes.io/metadata.name": namespace.name } },
    };
    const input = JSON.stringify({ apiVersion: "v1", kind: "List", items });
    await kubectl(["apply", "-f", "-"], { input });
    cleanups.push(() => kubectl(["delete", "-f", "-"], { input }));
    config = await boundTo("scheduledjobs-operator", "patch");
    const operator = new Api(await connect({ kubeconfig: config, namespace: namespace.name }));
    const call = { contentType: "application/merge-patch+json", query: { dryRun: "All" } };
    patch = (body) => operator.send("PATCH", operator.path("scheduledjobs", "billing"), { ...call, body });
    await eventually(() => expect(patch({ spec: { timeout: 5 } })).rejects.toThrow("but not change it"));
  });

  it("triggers, replays, cancels, suspends and resumes, under their own name", async () => {
    const { run } = JSON.parse(await cli(config, "trigger billing --wait -o json"));
    expect(run).toMatchObject({ status: "Succeeded", requestedBy: user() });
    for (const line of [
      `replay billing ${run.id} --wait`,
      "cancel billing --force",
      "dismiss billing",
      "suspend billing --reason audit",
      "resume billing",
      "cancel billing --requests",
    ]) {
      expect(await cli(config, line)).toContain("scheduledjob/billing");
    }
    await expect(ask("now")).resolves.toBeDefined();
  });

  it("catches up on a suspension, and lets go of one", async () => {
    const owes = () =>
      eventually(async () => expect(await cli(config, "catch-up tick --dry-run")).toContain("would run"));
    await jobs.create("tick", "ok", { interval: 2, catchUp: "All", suspend: true });
    for (const [line, answer] of [
      ["catch-up tick --wait", "caught up on"],
      ["dismiss tick", "Owed runs dismissed"],
      ["resume tick --catch-up --wait", "resumed; caught up on"],
    ]) {
      await owes();
      expect(await cli(config, line)).toContain(answer);
    }
    await api.delete(namespace.path("scheduledjobs", "tick"));
  });

  it("suspends under no name but their own", async () => {
    const note = (by) => ({
      metadata: { annotations: { "scheduledjobs.dev/suspension": JSON.stringify({ reason: "x", by }) } },
    });
    await expect(patch(note(user()))).resolves.toBeDefined();
    await expect(patch(note("ann"))).rejects.toThrow("your own user name");
  });

  it("reads logs, which without those rights says what is missing", async () => {
    await jobs.create("elsewhere", "ok", { scheduler: "none" });
    const lastRun = {
      id: "r",
      trigger: "Manual",
      scheduledAt: "2027-01-01T00:00:00Z",
      status: "Failed",
      runner: "gone",
    };
    await api.update(namespace.path("scheduledjobs", "elsewhere", "status"), {
      ...(await jobs.get("elsewhere")),
      status: { lastRun },
    });
    await expect(cli(config, "logs elsewhere")).rejects.toThrow("The scheduler Pod that ran it, gone, is gone");
    const review = {
      user: user(),
      resourceAttributes: { namespace: namespace.name, resource: "pods", subresource: "log", verb: "get" },
    };
    expect(
      (await api.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", { spec: review })).status.allowed,
    ).toBe(true);
    const reader = await accountWith(namespace, "reader", [
      { apiGroups: ["scheduledjobs.dev"], resources: ["scheduledjobs"], verbs: ["get"] },
    ]);
    await expect(cli(reader, "logs elsewhere")).rejects.toThrow("takes get and list on pods, and get on pods/log");
  });

  it.for([
    { spec: { handler: "./jobs.mjs#fail" } },
    { spec: { args: null } },
    { spec: { args: { all: false }, suspend: true } },
    { metadata: { labels: { suite: null } } },
    { metadata: { annotations: { note: "x" } } },
    { metadata: { finalizers: ["example.com/hold"] } },
  ])("cannot make the change %j", (change) => expect(patch(change)).rejects.toThrow("but not change it"));

  it("cannot pass args or another's name, however it is written", async () => {
    await expect(cli(config, 'trigger billing --args {"all":false}')).rejects.toThrow("not with arguments");
    await expect(ask(`{"action":"Trigger\\u0057ith","args":{},"requestedBy":"${user()}"}`)).rejects.toThrow(
      "not with arguments",
    );
    for (const fields of ['"requestedBy":"ann"', `"requestedBy":"${user()}","requestedBy":"ann"`]) {
      await expect(ask(`{"action":"Trigger",${fields}}`)).rejects.toThrow("your own user name");
    }
  });

  it("leaves an editor free, but for forging a name", async () => {
    expect(await cli(kubeconfig, 'trigger billing --args {"all":false} --wait')).toContain("Succeeded");
    await jobs.edit("billing", { timeout: 5 });
    await expect(jobs.request("billing", '{"action":"Trigger","requested\\u0042y":"ann"}')).rejects.toThrow(
      "your own user name",
    );
  });
});
