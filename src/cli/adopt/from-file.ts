import { messageOf } from "../../lib/error-text.js";
import { nearMiss } from "../../lib/near-miss.js";
import type { CronJob } from "../../api/cron-job.js";
import { JOB_ANNOTATION, OWN_NAME } from "../../api/names.js";
import { isRecord } from "../../api/validate.js";
import { flatten } from "../../manifests/candidates.js";
import type { FileProblem } from "../../manifests/problem.js";
import { parseYaml, TEMPLATE_ADVICE } from "../../manifests/yaml.js";
import { translate, type TranslateOptions } from "./translate.js";

/** What `kubectl get` adds, and what would be wrong to keep in Git. */
const ASSIGNED_METADATA = ["uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"];
const SPEC_FIELDS =
  "schedule timeZone suspend concurrencyPolicy startingDeadlineSeconds jobTemplate successfulJobsHistoryLimit failedJobsHistoryLimit".split(
    " ",
  );
const LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration";

export interface Converted {
  /** Each CronJob, suspended and annotated, and after it its ScheduledJob. */
  items: object[];
  notes: FileProblem[];
  problems: FileProblem[];
}

export function convertText(text: string, file: string, options: TranslateOptions): Converted {
  const { documents, errors } = parseYaml(text);
  const converted: Converted = {
    items: [],
    notes: [],
    problems: errors.map((error) => ({ file, ...error })),
  };
  for (const document of documents) {
    // Where a --- is missing, the manifest that follows hides the one before.
    converted.problems.push(
      ...document.repeatedKeys
        .filter(({ message }) => message.startsWith("kind "))
        .map((error) => ({ file, ...error })),
    );
    for (const { value, at } of flatten(document.value, [])) {
      const name = isRecord(value.metadata) ? value.metadata.name : undefined;
      const source = { file, line: document.lineOf(at), job: typeof name === "string" ? name : undefined };
      if (value.kind !== "CronJob" || !/^batch\/v1(beta1)?$/.test(String(value.apiVersion))) {
        converted.notes.push({
          ...source,
          message: `This ${String(value.kind)} of ${String(value.apiVersion)} is not printed, so keep it.`,
        });
        continue;
      }
      try {
        const cronJob = validated(value);
        const { manifest, differences } = translate(cronJob, options);
        converted.items.push(handedOver(value as unknown as CronJob), manifest);
        const zoneNote = cronJob.spec.schedule.includes("TZ=")
          ? ["Kubernetes creates no new CronJob with a zone in its schedule: move that to timeZone."]
          : [];
        converted.notes.push(...[...differences, ...zoneNote].map((message) => ({ ...source, message })));
      } catch (error) {
        converted.problems.push({ ...source, message: messageOf(error) });
      }
    }
  }
  return converted;
}

/** Checks a CronJob that no API server has validated. A null counts as absent, as it does for the API server. */
function validated(value: Record<string, unknown>): CronJob {
  const cronJob = JSON.parse(JSON.stringify(value, (_key, field: unknown) => field ?? undefined)) as unknown;
  const at = (path: string): unknown =>
    path.split(".").reduce((each, key) => (isRecord(each) ? each[key] : undefined), cronJob);
  // YAML reads {{ .Values.image }} as a mapping whose key is a mapping.
  if (/"\{[^"]*":null/.test(JSON.stringify(value))) throw new Error(TEMPLATE_ADVICE);
  const unknown = Object.keys(Object(at("spec")) as object).find((key) => !SPEC_FIELDS.includes(key));
  if (unknown)
    throw new Error(
      `spec.${unknown} is not a field of a CronJob: use ${nearMiss(unknown, SPEC_FIELDS) ?? SPEC_FIELDS.join(", ")}`,
    );
  const expect = (path: string, type: string, isRequired = false): void => {
    if (typeof at(path) === type || (at(path) === undefined && !isRequired)) return;
    throw new Error(
      `${path} ${at(path) === undefined ? "is missing" : `must be ${type === "object" ? "a mapping" : `a ${type}`}`}`,
    );
  };
  for (const path of ["metadata.name", "spec.schedule"]) expect(path, "string", true);
  expect("spec.jobTemplate.spec.template.spec", "object", true);
  expect("spec.suspend", "boolean");
  for (const path of [
    "startingDeadlineSeconds",
    "jobTemplate.spec.backoffLimit",
    "jobTemplate.spec.activeDeadlineSeconds",
  ])
    expect(`spec.${path}`, "number");
  if (!["Allow", "Forbid", "Replace", undefined].includes(at("spec.concurrencyPolicy") as string)) {
    throw new Error("spec.concurrencyPolicy must be Allow, Forbid or Replace");
  }
  // Its suspension would be taken for the user's own, and the job would never run.
  if (at("spec.suspend") && JOB_ANNOTATION in Object(at("metadata.annotations")))
    throw new Error("it is already handed over");
  return cronJob as CronJob;
}

/** As it was written: a null can mean something, such as the empty value of a nodeSelector. */
function handedOver({ metadata, spec }: CronJob): object {
  const without = (fields: object, keys: string[]): object =>
    Object.fromEntries(Object.entries(fields).filter(([key]) => !keys.includes(key)));
  const annotations = { ...without(metadata.annotations ?? {}, [LAST_APPLIED]), [JOB_ANNOTATION]: OWN_NAME };
  return {
    apiVersion: "batch/v1",
    kind: "CronJob",
    metadata: { ...without(metadata, ASSIGNED_METADATA), annotations },
    spec: { ...spec, suspend: true },
  };
}
