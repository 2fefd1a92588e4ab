// Checks a CronJob as it stands in a file. No API server has validated it, and it may have variables, such as ${NAME},
// that envsubst or Flux fills in later.
import { nearMiss } from "../../lib/near-miss.js";
import type { CronJob } from "../../api/cron-job.js";
import { isRecord } from "../../api/validate.js";
import { TEMPLATE_ADVICE } from "../../manifests/yaml.js";

const SPEC_FIELDS =
  "schedule timeZone suspend concurrencyPolicy startingDeadlineSeconds jobTemplate successfulJobsHistoryLimit failedJobsHistoryLimit".split(
    " ",
  );
const VARIABLE = /\$\{.+\}|\$[A-Za-z_]/;
/** For each field that is checked: a valid value to take where it has a variable. */
const STAND_INS: Record<string, unknown> = {
  "metadata.name": "name",
  "metadata.namespace": "namespace",
  "spec.schedule": "0 * * * *",
  "spec.timeZone": "UTC",
  "spec.suspend": false,
  "spec.concurrencyPolicy": "Allow",
  "spec.startingDeadlineSeconds": 1,
  "spec.jobTemplate.spec.backoffLimit": 0,
  "spec.jobTemplate.spec.activeDeadlineSeconds": 1,
  "spec.jobTemplate.spec.parallelism": 1,
  "spec.jobTemplate.spec.completions": 1,
};

export function valueAt(object: unknown, path: string[]): unknown {
  return path.reduce(
    (each, key) => (typeof each === "object" && each ? (Reflect.get(each, key) as unknown) : undefined),
    object,
  );
}

/** Changes the object, and adds the mappings on the way that it lacks. */
export function setAt(object: object, [key = "", ...inner]: string[], value: unknown): void {
  if (inner.length === 0) return void Reflect.set(object, key, value);
  if (!Reflect.get(object, key)) Reflect.set(object, key, {});
  setAt(Reflect.get(object, key) as object, inner, value);
}

/** Gives a valid CronJob or throws. `variables` are the fields that have a variable, with their text. */
export function readWrittenCronJob(written: object): { cronJob: CronJob; variables: Map<string, string> } {
  // YAML reads {{ .Values.image }} as a mapping whose key is a mapping.
  if (/"\{[^"]*":null/.test(JSON.stringify(written))) throw new Error(TEMPLATE_ADVICE);
  // A null counts as absent, as it does for the API server.
  const cronJob = JSON.parse(JSON.stringify(written, (_key, field: unknown) => field ?? undefined)) as object;
  const variables = new Map<string, string>();
  for (const [field, standIn] of Object.entries(STAND_INS)) {
    const text = valueAt(cronJob, field.split("."));
    if (typeof text !== "string" || !VARIABLE.test(text)) continue;
    variables.set(field, text);
    setAt(cronJob, field.split("."), standIn);
  }
  assertValid(cronJob);
  return { cronJob, variables };
}

function assertValid(cronJob: object): asserts cronJob is CronJob {
  const at = (path: string): unknown => valueAt(cronJob, path.split("."));
  const unknown = Object.keys(Object(at("spec")) as object).find((key) => !SPEC_FIELDS.includes(key));
  if (unknown)
    throw new Error(
      `spec.${unknown} is not a field of a CronJob: use ${nearMiss(unknown, SPEC_FIELDS) ?? SPEC_FIELDS.join(", ")}`,
    );
  const expect = (path: string, type: string, isRequired = false): void => {
    const value = at(path);
    if ((type === "mapping" ? isRecord(value) : typeof value === type) || (value === undefined && !isRequired)) return;
    throw new Error(`${path} ${value === undefined ? "is missing" : `must be a ${type}`}`);
  };
  for (const path of ["metadata.name", "spec.schedule"]) expect(path, "string", true);
  expect("metadata.annotations", "mapping");
  expect("spec.jobTemplate.spec.template.spec", "mapping", true);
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
}
