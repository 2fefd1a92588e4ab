// Whether whatever deploys a CronJob states its `suspend`, and so would put that back at the next deploy.
import { gunzipSync } from "node:zlib";
import { ignoring } from "../../kube/client/api-error.js";
import type { Api } from "../../kube/client/api.js";
import { listAll } from "../../kube/client/watch.js";
import type { StoredCronJob } from "../../kube/objects.js";
import type { CronJob } from "../../api/cron-job.js";
import { parseYaml } from "../../manifests/yaml.js";

export type ManagedCronJob = StoredCronJob & {
  metadata: { managedFields?: { manager: string; operation: string; fieldsV1?: { "f:spec"?: object } }[] };
};

interface HelmRelease {
  manifest: string;
  chart: { templates?: { name: string; data: string }[] };
}

/** Where `suspend` is stated to be other than `wanted`, in words that follow "in". `doubt` says what could not be checked. */
export async function whereSuspendIsSet(
  api: Api,
  cronJob: ManagedCronJob,
  wanted: boolean,
): Promise<{ place?: string; doubt?: string }> {
  const { annotations = {}, managedFields = [], ownerReferences = [] } = cronJob.metadata;
  const contradicts = (stated: CronJob | undefined): boolean => (stated?.spec.suspend ?? wanted) !== wanted;

  const name = annotations["meta.helm.sh/release-name"];
  const release =
    name && (await readRelease(api.inNamespace(annotations["meta.helm.sh/release-namespace"] ?? api.namespace), name));
  if (release) {
    const { stated, value } = findInRelease(release, cronJob.metadata.name);
    return {
      place: contradicts(stated)
        ? `${value ? `the value ${value}` : "the chart"} of the Helm release ${name}`
        : undefined,
    };
  }
  const lastApplied = annotations["kubectl.kubernetes.io/last-applied-configuration"];
  if (lastApplied && contradicts(JSON.parse(lastApplied) as CronJob)) return { place: "the manifest that was applied" };
  // Any other kind of write owns the defaults that it was given too, and so proves nothing.
  const applier = managedFields.find(
    ({ operation, fieldsV1 }) => operation === "Apply" && "f:suspend" in (fieldsV1?.["f:spec"] ?? {}),
  );
  if (applier && contradicts(cronJob)) return { place: `the manifest that ${applier.manager} applies` };
  const [owner] = ownerReferences;
  if (owner && contradicts(cronJob)) return { place: `the ${owner.kind} ${owner.name}, which owns it` };
  return {
    doubt: name && `The Helm release ${name} cannot be read. If it sets suspend, make that ${wanted} there too.`,
  };
}

async function readRelease(api: Api, name: string): Promise<HelmRelease | undefined> {
  const labelSelector = `owner=helm,name=${name},status=deployed`;
  const secrets = await listAll<{ data: { release: string } }>(api, { resource: "secrets", labelSelector }).catch(
    ignoring(403),
  );
  const stored = secrets?.items.at(-1)?.data.release;
  // Helm encodes it once, and the Secret does so again.
  return stored ? (JSON.parse(gunzipSync(Buffer.from(atob(stored), "base64")).toString()) as HelmRelease) : undefined;
}

function findInRelease({ manifest, chart }: HelmRelease, name: string): { stated?: CronJob; value?: string } {
  for (const text of manifest.split(/^---$/m).filter((each) => each.includes("CronJob"))) {
    const stated = parseYaml(text).documents[0]?.value as (CronJob & { kind: string }) | undefined;
    if (stated?.kind !== "CronJob" || stated.metadata.name !== name) continue;
    const source = /^# Source: [^/]+\/(.*)$/m.exec(text)?.[1];
    const template = atob(chart.templates?.find((each) => each.name === source)?.data ?? "");
    return { stated, value: /^\s*suspend:.*?\.Values\.([\w.]+)/m.exec(template)?.[1] };
  }
  return {};
}
