import { cpSync, mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, test } from "vitest";
import { offline } from "../../e2e/cluster/cluster.js";
import { IMAGE, render } from "./render.js";

test("the chart passes helm lint", async () => {
  const args = ["lint", "--strict", "charts/scheduledjobs", "--set", "image.repository=shop,image.tag=1"];
  expect(await offline("helm", args)).toContain("0 chart(s) failed");
});

test("an image is enough for two replicas that roll with no gap and leave a dead node early", async () => {
  const { deployment, schedulerPod, ofKind } = await render();
  expect(deployment.spec).toMatchObject({ replicas: 2, strategy: { rollingUpdate: { maxUnavailable: 0 } } });
  expect(schedulerPod.spec.containers).toMatchObject([
    {
      name: "scheduler",
      image: "shop:1.4.2",
      command: ["node", "node_modules/scheduledjobs/dist/cli/main.js"],
      args: "work --scheduler default --port 9464 --grace 25s --app .".split(" "),
    },
  ]);
  expect(schedulerPod.spec.tolerations).toMatchObject([
    { key: "node.kubernetes.io/not-ready", tolerationSeconds: 30 },
    { key: "node.kubernetes.io/unreachable", tolerationSeconds: 30 },
  ]);
  expect([...ofKind("ClusterRole"), ...ofKind("Job")]).toEqual([]);
});

test("a toleration of the user's own replaces the short one, and Job Pods get no short ones", async () => {
  const own = { key: "node.kubernetes.io/unreachable", operator: "Exists", tolerationSeconds: 600 };
  const { schedulerPod, jobPod } = await render({ tolerations: [own] });
  expect(schedulerPod.spec.tolerations).toMatchObject([own, { key: "node.kubernetes.io/not-ready" }]);
  expect(jobPod().spec.tolerations).toEqual([own]);
});

test.for([
  [0, 0],
  [40, 40],
  ["90", 90],
  ["1h30m5s", 5405],
  ["20d", 1_728_000],
] as const)("grace %j is %i s, and Pods get 5 s more", async ([grace, seconds]) => {
  const { schedulerPod, jobPod } = await render({ grace });
  for (const { spec } of [schedulerPod, jobPod()]) {
    expect(spec.containers[0].args.join(" ")).toContain(`--grace ${seconds}s`);
    expect(spec.terminationGracePeriodSeconds).toBe(seconds + 5);
  }
});

test("Pod values reach every Pod, and the selector's labels only the scheduler's", async () => {
  const container = {
    envFrom: [{ secretRef: { name: "db" } }],
    volumeMounts: [{ name: "data", mountPath: "/data" }],
  };
  const { schedulerPod, jobPod, hookPod, deployment } = await render({
    ...container,
    env: [{ name: "URL", value: "db://$(HOST)" }],
    volumes: [{ name: "data", emptyDir: {} }],
    sidecars: [{ name: "proxy", image: "proxy:1" }],
    initContainers: [{ name: "migrate", image: "shop:1.4.2" }],
    podLabels: { team: "billing" },
    podAnnotations: { owner: "billing" },
    import: ["tsx", "./boot.js"],
    schedule: "./schedule.js",
  });
  const others = [jobPod(), hookPod("check"), hookPod("apply")];
  const securityContext = { allowPrivilegeEscalation: false };
  for (const { metadata, spec } of [schedulerPod, ...others]) {
    expect(metadata.annotations).toEqual({ owner: "billing" });
    const own = ({ name }) => name !== "scheduledjobs-apply";
    expect(spec.volumes.filter(own)).toEqual([{ name: "data", emptyDir: {} }]);
    expect(spec.initContainers).toMatchObject([
      { name: "proxy", restartPolicy: "Always", securityContext },
      { name: "migrate", securityContext },
    ]);
    expect(spec.containers.map((each) => ({ ...each, volumeMounts: each.volumeMounts.filter(own) }))).toMatchObject([
      container,
    ]);
    expect(spec.shareProcessNamespace).toBe(true);
    expect(spec.containers[0].env).toContainEqual({ name: "URL", value: "db://$(HOST)" });
    expect(spec.containers[0].args.join(" ")).toContain("--import tsx --import ./boot.js");
  }
  expect(schedulerPod.metadata.labels).toEqual({ ...deployment.spec.selector.matchLabels, team: "billing" });
  for (const pod of others) expect(pod.metadata.labels).toEqual({ team: "billing" });
});

test("the command is found under app, and a path is not expanded as a variable", async () => {
  const [container] = (await render({ app: "/srv/$(APP)/" })).schedulerPod.spec.containers;
  expect(container.command).toEqual(["node", "/srv/$$(APP)/node_modules/scheduledjobs/dist/cli/main.js"]);
  expect(container.args.at(-1)).toBe("/srv/$$(APP)/");
});

test("a jobTemplate overrides the Pod values for itself alone", async () => {
  const digest = `sha256:${"a".repeat(64)}`;
  const { schedulerPod, jobPod } = await render({
    image: { repository: "shop", tag: 20270105, digest },
    sidecars: [{ name: "proxy", image: "proxy:1" }],
    jobTemplates: {
      default: { nodeSelector: { pool: "batch" } },
      large: { image: { tag: "gpu" }, resources: { limits: { memory: "8Gi" } }, sidecars: [] },
    },
  });
  const large = jobPod("large").spec;
  expect(large.containers[0].image).toBe("shop:gpu");
  expect(large.containers[0].resources).toEqual({ limits: { memory: "8Gi" } });
  expect([large.initContainers, large.nodeSelector, schedulerPod.spec.nodeSelector]).toEqual(Array(3).fill(undefined));
  expect(jobPod().spec).toMatchObject({
    automountServiceAccountToken: false,
    nodeSelector: { pool: "batch" },
    initContainers: [{ name: "proxy" }],
    containers: [{ name: "handler", image: `shop:20270105@${digest}` }],
  });
});

test("useEntrypoint hands the command to the image's ENTRYPOINT", async () => {
  const { schedulerPod, jobPod } = await render({ useEntrypoint: true });
  for (const { spec } of [schedulerPod, jobPod()]) {
    expect(spec.containers[0].command).toBeUndefined();
    expect(spec.containers[0].args.join(" ")).toMatch(
      /^node node_modules\/scheduledjobs\/dist\/cli\/main.js (work|run-attempt) /,
    );
  }
});

test("Helm 3 renders what Helm 4 does", async () => {
  const values = {
    jobs: [{ name: "report", interval: 86400, handler: "./jobs.js#report" }],
    schedule: "./schedule.js",
    jobTemplates: { large: { podSecurityContext: { runAsUser: 7 } } },
    podMonitor: { enabled: true },
    prometheusRule: { enabled: true },
  };
  const [four, three] = await Promise.all([render(values), render(values, "shop", "helm3")]);
  expect(three.all).toEqual(four.all);
  expect(three.jobPod("large").spec.securityContext).toMatchObject({ runAsUser: 7, runAsGroup: 1000 });
});

test.for(["helm", "helm3"] as const)(
  "under %s, null leaves the user to the platform, also from a parent chart",
  async (helm, { onTestFinished }) => {
    const podSecurityContext = { runAsUser: null, runAsGroup: null };
    expect((await render({ podSecurityContext }, "shop", helm)).schedulerPod.spec.securityContext).toEqual({
      runAsNonRoot: true,
      seccompProfile: { type: "RuntimeDefault" },
    });

    const parent = mkdtempSync(join(tmpdir(), "scheduledjobs-parent-"));
    onTestFinished(() => rmSync(parent, { recursive: true }));
    cpSync("charts/scheduledjobs", join(parent, "charts/scheduledjobs"), { recursive: true });
    const chart = { apiVersion: "v2", name: "app", version: "1.0.0" };
    writeFileSync(join(parent, "values.yaml"), JSON.stringify({ scheduledjobs: { image: IMAGE, podSecurityContext } }));
    for (const dependencies of [undefined, [{ name: "scheduledjobs", version: "*" }]]) {
      writeFileSync(join(parent, "Chart.yaml"), JSON.stringify({ ...chart, dependencies }));
      const rendered = await offline(helm, ["template", "app", parent]);
      expect(rendered).toContain("runAsNonRoot");
      expect(rendered).not.toMatch(/runAs(User|Group)/);
    }
  },
);

test("podSecurityContext is merged with its defaults, of which false removes the user and null all", async () => {
  const securityOf = async (podSecurityContext) => (await render({ podSecurityContext })).jobPod().spec.securityContext;
  const always = { runAsNonRoot: true, seccompProfile: { type: "RuntimeDefault" } };
  expect(await securityOf({})).toEqual({ ...always, runAsUser: 1000, runAsGroup: 1000 });
  expect(await securityOf({ runAsUser: false, runAsGroup: 0, fsGroup: 5 })).toEqual({
    ...always,
    runAsGroup: 0,
    fsGroup: 5,
  });
  expect(await securityOf(null)).toBeUndefined();
});

test("a jobTemplate with a command runs that, and none of this package", async () => {
  const template = { image: { repository: "postgres", tag: "17" }, command: ["sh", "-c"], args: ["pg_dump $(DB)"] };
  const { jobPod } = await render({ import: "./boot.js", useEntrypoint: true, jobTemplates: { "pg-dump": template } });
  expect(jobPod("pg-dump").spec.containers).toMatchObject([{ ...template, name: "command", image: "postgres:17" }]);
  await expect(render({ jobTemplates: { default: template } })).rejects.toThrow("runs handlers");
});

test("a variable that the chart sets too is there once, with the user's value", async () => {
  const own = { name: "POD_NAME", value: "mine" };
  const { env } = (await render({ env: [own] })).schedulerPod.spec.containers[0];
  expect(env.filter(({ name }) => name === "POD_NAME")).toEqual([own]);
});
