import { expect, test } from "vitest";
import { parseAllDocuments } from "yaml";
import { render } from "./render.js";

const spec = { interval: 2_592_000, handler: "./jobs.js#report", args: { text: "$(HOME) {{ .Values }}\n---\n" } };
const jobs = [{ name: "report", ...spec }];

test("jobs become ScheduledJobs of this scheduler, and the check reads exactly those", async () => {
  const { ofKind, named, hookPod } = await render({ jobs, scheduler: "billing", timezone: "Europe/London" });
  expect(ofKind("ScheduledJob").map((job) => job.spec)).toEqual([{ ...spec, scheduler: "billing" }]);
  const checked = parseAllDocuments(named("ConfigMap", "-check").data["jobs.yaml"]).map((each) => each.toJS());
  expect(checked).toEqual(ofKind("ScheduledJob"));
  expect(hookPod("check").spec.containers[0].args.join(" ")).toBe(
    "check --crd --scheduler billing --release shop /etc/scheduledjobs/jobs.yaml --timezone Europe/London --app .",
  );
});

test("where nothing can be looked up, the hooks have the app's identity, which Argo CD makes before them", async () => {
  const { named, hookPod, ofKind } = await render({
    jobs,
    schedule: "./schedule.js",
    serviceAccount: { name: "shop" },
  });
  for (const hook of ["check", "apply"]) {
    expect(hookPod(hook).spec).toMatchObject({ serviceAccountName: "shop", automountServiceAccountToken: true });
  }
  const wave = ({ metadata }) => Number(metadata.annotations?.["argocd.argoproj.io/sync-wave"] ?? 0);
  const inOrder = [
    named("ServiceAccount", "shop"),
    named("ConfigMap", "-check"),
    named("Job", "-check"),
    ofKind("Deployment")[0],
  ];
  expect(inOrder.map(wave)).toEqual([-2, -2, -1, 0]);
  expect(named("Job", "-check").metadata.annotations["argocd.argoproj.io/hook"]).toBe("Sync");
});

test("only the apply hook's own ServiceAccount may create or edit ScheduledJobs", async () => {
  const { named, hookPod } = await render({ schedule: "./schedule.js", app: "/srv/app" });
  const verbs = (role: string) => named("Role", role).rules.find((rule) => rule.resources[0] === "scheduledjobs").verbs;
  expect(verbs("scheduledjobs")).toEqual(["get", "list", "watch", "delete"]);
  expect(verbs("-apply")).toEqual(["get", "list", "create", "patch", "delete"]);
  expect(named("RoleBinding", "-apply").subjects).toMatchObject([{ name: "shop-scheduledjobs-apply" }]);
  expect(named("Secret", "-apply").metadata.annotations).toMatchObject({
    "kubernetes.io/service-account.name": "shop-scheduledjobs-apply",
    "helm.sh/hook-delete-policy": expect.stringContaining("hook-succeeded"),
  });
  expect(hookPod("apply").spec.containers[0].args.join(" ")).toBe(
    "apply /srv/app/schedule.js --prune --scheduler default --service-account-dir /var/run/secrets/scheduledjobs.dev/apply --app /srv/app",
  );
});

test("the longest release name leaves the hooks valid and distinct names", async () => {
  const { ofKind } = await render({ schedule: "./schedule.js" }, "r".repeat(53));
  expect(new Set(ofKind("Job").map((job) => job.metadata.name))).toEqual(
    new Set(["check", "apply"].map((hook) => `${"r".repeat(53)}-sch-${hook}`)),
  );
});

test("hooks.check: false leaves only the apply hook", async () => {
  const { ofKind } = await render({ jobs, schedule: "./schedule.js", hooks: { check: false } });
  expect(ofKind("Job").map((job) => job.metadata.name)).toEqual(["shop-scheduledjobs-apply"]);
});

test("client.serviceAccounts grants the client's rights, and brings the check", async () => {
  const { named, hookPod } = await render({ client: { serviceAccounts: ["web", "other/api"] } });
  expect(named("RoleBinding", "-client").subjects).toMatchObject([
    { name: "web", namespace: "store" },
    { name: "api", namespace: "other" },
  ]);
  expect(hookPod("check").spec.containers[0].args.join(" ")).toBe(
    "check --crd --scheduler default --release shop --app .",
  );
  await expect(render({ jobs: [{ ...jobs[0], deleteAfter: "1d" }] })).rejects.toThrow("would create it again");
});

test("a job's labels go on its resource, beside the chart's own", async () => {
  const job = { name: "report", cron: "@daily", handler: "./jobs.js", labels: { team: "billing", tier: "1" } };
  const [{ metadata, spec }] = (await render({ jobs: [job] })).ofKind("ScheduledJob");
  expect(metadata.labels).toMatchObject({ team: "billing", tier: "1", "app.kubernetes.io/instance": "shop" });
  expect(spec).not.toHaveProperty("labels");
});
