import { expect, test } from "vitest";
import { parse } from "yaml";
import { example } from "../support/folder.js";
import { render } from "./render.js";

const { dashboard } = parse(example("docs/reference/dashboard.md", "values.yaml"));

test.for(["helm", "helm3"] as const)("%s gives its Pod nothing of the app's, and the proxy no token", async (helm) => {
  const mark = { name: "of-the-app" };
  const app = {
    env: [mark],
    volumes: [mark],
    volumeMounts: [mark],
    sidecars: [mark],
    initContainers: [mark],
    envFrom: [{ secretRef: mark }],
    podAnnotations: mark,
    podLabels: mark,
    import: mark.name,
    useEntrypoint: true,
    serviceAccount: { annotations: mark },
    notices: [{ name: "ops", type: "chat", url: { secretName: mark.name, key: "url" } }],
  };
  const chart = await render({ ...app, dashboard }, "shop", helm);
  const own = chart.all.filter(({ metadata }) => metadata.name.endsWith("dashboard"));
  expect(own.map(({ kind }) => kind).sort()).toEqual([
    "Deployment",
    "Role",
    "RoleBinding",
    "Service",
    "ServiceAccount",
  ]);
  expect(JSON.stringify(own)).not.toMatch(/of-the-app|impersonate|secrets"/);

  const { metadata, spec } = chart.named("Deployment", "dashboard").spec.template;
  expect(metadata.labels).not.toMatchObject(chart.deployment.spec.selector.matchLabels);
  expect([spec.automountServiceAccountToken, spec.containers[1].volumeMounts]).toEqual([false, undefined]);
  expect(spec.containers[0].ports).toBeUndefined();
  expect(chart.named("Service", "dashboard").spec.ports).toMatchObject([
    { port: 80, targetPort: dashboard.proxy.port },
  ]);
  expect(chart.schedulerPod.spec.containers[0].args.join(" ")).toContain(`--dashboard-url ${dashboard.url}`);
});

test("it has rights where the scheduler serves, and nowhere else", async () => {
  const where = async (namespaces) =>
    (await render({ dashboard, namespaces })).all
      .filter(({ kind, metadata }) => kind.endsWith("Role") && metadata.name.endsWith("dashboard"))
      .map(({ kind, metadata }) => metadata.namespace ?? kind);
  expect(await Promise.all([[], ["shop", "data"], ["*"]].map(where))).toEqual([
    ["store"],
    ["shop", "data"],
    ["ClusterRole"],
  ]);
});

test("its Pod takes a CA file and a proxy sidecar for the archive", async () => {
  const forArchive = {
    env: [{ name: "NODE_EXTRA_CA_CERTS", value: "/ca/root.pem" }],
    volumes: [{ name: "ca", secret: { secretName: "database-ca" } }],
    volumeMounts: [{ name: "ca", mountPath: "/ca" }],
    sidecars: [{ name: "sql-proxy", image: "sql-proxy:2" }],
    serviceAccountAnnotations: { "iam.gke.io/gcp-service-account": "reader" },
  };
  const chart = await render({ archive: { secretName: "archive" }, dashboard: { ...dashboard, ...forArchive } });
  expect(chart.named("Deployment", "dashboard").spec.template.spec).toMatchObject({
    initContainers: [
      { name: "sql-proxy", restartPolicy: "Always", securityContext: { allowPrivilegeEscalation: false } },
    ],
    containers: [
      {
        env: [{ name: "SCHEDULEDJOBS_ARCHIVE_URL" }, ...forArchive.env],
        volumeMounts: [{}, ...forArchive.volumeMounts],
      },
      {},
    ],
  });
  expect(chart.named("ServiceAccount", "dashboard").metadata.annotations).toEqual(forArchive.serviceAccountAnnotations);
});

test("a release for many namespaces binds only its own ServiceAccounts, as GKE may demand", async () => {
  const { all } = await render({ namespaces: ["shop"], dashboard });
  expect(new Set(all.flatMap(({ subjects = [] }) => subjects.map(({ kind }) => kind)))).toEqual(
    new Set(["ServiceAccount"]),
  );
});
