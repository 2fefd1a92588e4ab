// What the tools that deploy a CronJob state of it. The next deploy puts back whatever they state, and would so undo a
// handover.
import { gunzipSync } from "node:zlib";
import { ignoring } from "../../kube/client/api-error.js";
import type { Api } from "../../kube/client/api.js";
import { listAll } from "../../kube/client/watch.js";
import type { StoredCronJob } from "../../kube/objects.js";
import type { CronJob } from "../../api/cron-job.js";
import { parseYaml } from "../../manifests/yaml.js";

/** The fields that a handover changes, with what Kubernetes takes where they are left out. */
const DEFAULTS = { suspend: false, startingDeadlineSeconds: undefined };
type Field = keyof typeof DEFAULTS;

export interface Deployer {
  /** Words that can follow "in", such as "the Helm release shop". */
  name: string;
  /** The fields that it states. A null counts, since it puts the default back. */
  spec: Partial<Record<Field, unknown>>;
  annotations: string[];
  /** For a Helm release: the chart's template of the CronJob, or "" for a subchart's, which a release does not keep. */
  template?: string;
  /** Set for a Helm release that may not be read. `spec` is then a guess. */
  isUnreadable?: boolean;
}

interface HelmRelease {
  manifest: string;
  chart: { templates?: { name: string; data: string }[] };
}

export async function deployersOf(api: Api, cronJob: StoredCronJob): Promise<Deployer[]> {
  const { annotations = {}, managedFields = [], ownerReferences = [] } = cronJob.metadata;
  const { suspend, startingDeadlineSeconds } = cronJob.spec;
  const deployers: Deployer[] = [];

  const releaseName = annotations["meta.helm.sh/release-name"];
  if (releaseName) {
    const name = `the Helm release ${releaseName}`;
    const home = api.inNamespace(annotations["meta.helm.sh/release-namespace"] ?? api.namespace);
    const release = await readRelease(home, releaseName);
    if (release) return [{ name, ...findInRelease(release, cronJob.metadata.name) }];
    // A deadline has no default, so one that is there most likely comes from the chart.
    deployers.push({ name, spec: { startingDeadlineSeconds }, annotations: [], isUnreadable: true });
  }

  const lastApplied = annotations["kubectl.kubernetes.io/last-applied-configuration"];
  if (lastApplied)
    deployers.push({ name: "the manifest that was applied", ...statedIn(JSON.parse(lastApplied) as CronJob) });

  // Any other kind of write than an apply also owns the defaults that it was given, and so proves nothing.
  for (const { manager, fieldsV1 } of managedFields.filter(({ operation }) => operation === "Apply")) {
    const owned = (...path: string[]): string[] =>
      Object.keys(
        path.reduce((fields: object, key) => Object(Reflect.get(fields, `f:${key}`)) as object, fieldsV1 ?? {}),
      ).map((key) => key.slice("f:".length));
    deployers.push({
      name: `the manifest that ${manager} applies`,
      spec: Object.fromEntries(Object.entries(cronJob.spec).filter(([key]) => owned("spec").includes(key))),
      annotations: owned("metadata", "annotations"),
    });
  }

  // An operator usually writes the whole spec.
  for (const { kind, name } of ownerReferences) {
    const spec = { suspend, startingDeadlineSeconds: startingDeadlineSeconds ?? null };
    deployers.push({ name: `the ${kind} ${name}, which owns it`, spec, annotations: [] });
  }
  return deployers;
}

/** The deployer that would set the field to something other than `wanted`. */
export function findContrary(deployers: Deployer[], field: Field, wanted: unknown): Deployer | undefined {
  return deployers.find(({ spec }) => spec[field] !== undefined && (spec[field] ?? DEFAULTS[field]) !== wanted);
}

/** Where to change the field, in words that can follow "in". */
export function placeOf({ name, template }: Deployer, field: Field): string {
  if (template === undefined) return name;
  const value = valueBehind(template, field);
  return `${value ? `the value ${value}` : "the chart"} of ${name}`;
}

/** Whether a value of 0 would not reach the CronJob. To a template's `if`, `with` and `default`, 0 is the same as none. */
export function dropsZeroDeadline({ template = "" }: Deployer): boolean {
  const { line, condition } = sourceOf(template, "startingDeadlineSeconds");
  const tellsZeroFromNone = /\b(hasKey|kindIs|typeIs|kindOf|typeOf|toString|quote|nil)\b/;
  return /\b(default|coalesce|or)\b/.test(line) || (condition !== undefined && !tellsZeroFromNone.test(condition));
}

function valueBehind(template: string, field: Field): string | undefined {
  const { line, condition = "" } = sourceOf(template, field);
  return line.includes("{{") ? /\.Values\.([\w.]+)/.exec(`${line} ${condition}`)?.[1] : undefined;
}

/** The line of a template that sets the field, and the `if` or `with` that is around that line alone. */
function sourceOf(template: string, field: Field): { line: string; condition?: string } {
  const lines = template.split("\n").filter((line) => line.trim());
  const index = lines.findIndex((line) => new RegExp(`^[^#]*\\b${field}"?:`).test(line));
  const [before = "", line = "", after = ""] = index === -1 ? [] : [lines[index - 1], lines[index], lines[index + 1]];
  const isEnclosed = line.includes("{{") && /\{\{-?\s*(end|else)\b/.test(line + after);
  return {
    line,
    condition: isEnclosed ? /\{\{-?\s*(?:if|with)\s(.*?)\}\}/.exec(`${line}\n${before}`)?.[1] : undefined,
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

function findInRelease({ manifest, chart }: HelmRelease, name: string): Omit<Deployer, "name"> {
  for (const text of manifest.split(/^---$/m).filter((each) => each.includes("CronJob"))) {
    const stated = parseYaml(text).documents[0]?.value as CronJob | undefined;
    if (stated?.kind !== "CronJob" || stated.metadata.name !== name) continue;
    const source = /^# Source: [^/]+\/(.*)$/m.exec(text)?.[1];
    return { ...statedIn(stated), template: atob(chart.templates?.find((each) => each.name === source)?.data ?? "") };
  }
  return { spec: {}, annotations: [] };
}

function statedIn({ metadata, spec }: CronJob): Pick<Deployer, "spec" | "annotations"> {
  return { spec, annotations: Object.keys(metadata.annotations ?? {}) };
}
