import { GROUP, leaseName, PLURAL } from "../../api/names.js";
import type { Api } from "./api.js";

interface Permission {
  group: string;
  resource: string;
  subresource?: string;
  name?: string;
  verbs: string[];
}

const JOB_NEEDS: Permission[] = [
  { group: GROUP, resource: PLURAL, verbs: ["get", "list", "watch"] },
  { group: GROUP, resource: PLURAL, subresource: "status", verbs: ["update"] },
  { group: "", resource: "events", verbs: ["create"] },
  { group: "", resource: "pods", verbs: ["get"] },
];

function electionNeeds(scheduler: string): Permission[] {
  const leases = { group: "coordination.k8s.io", resource: "leases" };
  return [
    { ...leases, verbs: ["create"] },
    { ...leases, name: leaseName(scheduler), verbs: ["get", "update", "list", "watch"] },
  ];
}

/**
 * Throws if the scheduler lacks a permission. Namespaces that are listed in `scopes` are not checked, because one that
 * has been deleted must not keep the others from being served.
 */
export async function assertAccess(
  api: Api,
  { scheduler, scopes, isElected }: { scheduler: string; scopes: string[] | undefined; isElected: boolean },
): Promise<void> {
  await assertAllowed(api, [...(scopes ? [] : JOB_NEEDS), ...(isElected ? electionNeeds(scheduler) : [])]);
  if (scopes?.[0]) return;
  const served = scopes ? api.inNamespace("") : api;
  if (scopes) await assertAllowed(served, JOB_NEEDS);
  await served.send("GET", served.path(PLURAL), { query: { limit: 1 } });
}

/** Names every missing permission in one error, so that the user need not find them one at a time. */
async function assertAllowed(api: Api, needs: Permission[]): Promise<void> {
  const missing = await Promise.all(
    needs.map(async ({ verbs, ...what }) => {
      const allowed = await Promise.all(
        verbs.map((verb) => isAllowed(api, { ...what, verb, namespace: api.namespace })),
      );
      const denied = verbs.filter((_, index) => !allowed[index]);
      return denied.length > 0
        ? [`${denied.join(", ")} on ${[what.resource, what.subresource].filter(Boolean).join("/")}`]
        : [];
    }),
  ).then((each) => each.flat());
  if (missing.length > 0) {
    throw new Error(
      `Permissions are missing in ${api.namespace ? `namespace ${api.namespace}` : "all namespaces"}: ${missing.join("; ")}. Grant them in a Role, as the chart does.`,
    );
  }
}

async function isAllowed(api: Api, resourceAttributes: object): Promise<boolean> {
  const path = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews";
  const review = await api.send<{ status: { allowed: boolean } }>("POST", path, {
    body: { spec: { resourceAttributes } },
  });
  return review.status.allowed;
}
