// Other ways into the test cluster: as an account with few permissions, or over a link that can be cut.
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect } from "vitest";
import { parse } from "yaml";
import { api, eventually, kubeconfig, type Namespace } from "./cluster.js";
import { startLink } from "./link.js";

const folder = mkdtempSync(join(tmpdir(), "scheduledjobs-access-"));
afterAll(() => rmSync(folder, { recursive: true }));

/** The path of a kubeconfig for a new ServiceAccount that has only these RBAC rules, or a ClusterRole that includes them. */
export async function accountWith(namespace: Namespace, name: string, rules, clusterRole?: string) {
  const metadata = { name };
  await api.create(namespace.path("serviceaccounts"), { metadata });
  if (!clusterRole) await api.create(namespace.path("roles"), { metadata, rules });
  await api.create(namespace.path("rolebindings"), {
    metadata,
    roleRef: clusterRole ? { kind: "ClusterRole", name: clusterRole } : { kind: "Role", name },
    subjects: [{ kind: "ServiceAccount", name }],
  });

  const [{ apiGroups, resources, resourceNames, verbs }] = rules;
  const resourceAttributes = {
    namespace: namespace.name,
    group: apiGroups[0],
    resource: resources[0],
    name: resourceNames?.[0],
    verb: verbs[0],
  };
  await eventually(async () => expect(await isAllowed(name, resourceAttributes)).toBe(true));

  return kubeconfigOf(namespace, name);
}

/** Whether a ServiceAccount may do something in its own namespace. A change to its roles takes a moment to count. */
export async function isAllowed(account: string, resourceAttributes) {
  const spec = { user: `system:serviceaccount:${resourceAttributes.namespace}:${account}`, resourceAttributes };
  return (await api.create("/apis/authorization.k8s.io/v1/subjectaccessreviews", { spec })).status.allowed;
}

/** The path of a kubeconfig for a ServiceAccount that exists. */
export async function kubeconfigOf(namespace: Namespace, name: string) {
  const { token } = (await api.create(namespace.path("serviceaccounts", name, "token"), { spec: {} })).status;
  const config = parse(readFileSync(kubeconfig, "utf8"));
  const file = join(folder, `${namespace.name}.${name}`);
  writeFileSync(
    file,
    JSON.stringify({ ...config, users: config.users.map(({ name }) => ({ name, user: { token } })) }),
  );
  return file;
}

export async function linkToCluster(finished) {
  const link = await startLink(kubeconfig, folder);
  finished(link.close);
  return link;
}
