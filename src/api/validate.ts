import { Ajv, type ValidateFunction } from "ajv";
import { explain, type FieldProblem } from "./explain.js";
import { object, text, type Schema } from "./json-schema.js";
import { validateKey, validateLabelValue, validateName, validateNamespace } from "./metadata-rules.js";
import { API_VERSION, KIND } from "./names.js";
import type { ScheduledJob, ScheduledJobSpec } from "./scheduled-job.js";
import { SPEC_RULES } from "./spec-rules.js";
import { specSchema } from "./spec-schema.js";
import { statusSchema } from "./status-schema.js";

export type { FieldProblem };

const MAX_ANNOTATION_BYTES = 256 * 1024;
const textMap: Schema = { type: "object", additionalProperties: { type: "string" } };

// A manifest saved from `kubectl get` has these too.
const SERVER_METADATA = `generateName selfLink uid resourceVersion generation creationTimestamp deletionTimestamp
  deletionGracePeriodSeconds ownerReferences finalizers managedFields`.split(/\s+/);

export const manifestSchema = object(
  "",
  {
    apiVersion: { enum: [API_VERSION] },
    kind: { enum: [KIND] },
    metadata: object(
      "",
      {
        name: text(""),
        namespace: text(""),
        labels: textMap,
        annotations: textMap,
        ...Object.fromEntries(SERVER_METADATA.map((field) => [field, {}])),
      },
      { required: ["name"] },
    ),
    spec: specSchema,
    status: {},
  },
  { required: ["apiVersion", "kind", "metadata", "spec"] },
);

let validator: ValidateFunction | undefined;

/** Everything that the API server would refuse this ScheduledJob for. Pass it through `withoutNulls` first. */
export function validateManifest(manifest: unknown): FieldProblem[] {
  validator ??= compile();
  validator(manifest);
  const problems = explain(validator.errors ?? []);
  if (!isRecord(manifest)) return problems;
  if (isRecord(manifest.metadata)) problems.push(...metadataProblems(manifest.metadata));
  if (isRecord(manifest.spec)) {
    const spec = manifest.spec as unknown as ScheduledJobSpec;
    // A user who is told to rename `schedule` to `cron` need not also be told that `cron` is missing.
    const meant = problems.flatMap(({ path, meant }) => (path.length === 2 && meant ? [[meant, ""] as const] : []));
    const broken = SPEC_RULES.filter(
      (rule) => !rule.holds(spec) && !rule.holds({ ...Object.fromEntries(meant), ...spec }),
    );
    problems.push(...broken.map(({ message }) => ({ path: ["spec"], message: `spec: ${message}` })));
  }
  return problems;
}

let snapshotValidator: ValidateFunction | undefined;

/** Whether an untrusted value is a valid snapshot of a ScheduledJob, as `snapshotOf` makes for an attempt's Job. */
export function isSnapshot(value: unknown): value is ScheduledJob {
  const time = /^\d{4}-(0[1-9]|1[0-2])-(0[1-9]|[12]\d|3[01])T([01]\d|2[0-3]):[0-5]\d:[0-5]\d(\.\d+)?Z$/;
  const isTime = (text: string): boolean =>
    time.test(text) && new Date(text).toISOString().startsWith(text.slice(0, 19));
  const metadata = {
    type: "object",
    required: ["name", "uid", "creationTimestamp"],
    properties: { resourceVersion: { const: "0" } },
  };
  snapshotValidator ??= new Ajv({
    strict: false,
    meta: false,
    validateSchema: false,
    formats: { "date-time": isTime, int64: true },
  }).compile({
    type: "object",
    required: ["metadata", "status"],
    properties: { metadata, status: statusSchema },
  });
  return snapshotValidator(value) && validateManifest(value).length === 0;
}

/** The API server reads a known field that is null, such as a bare `args:`, as absent. */
export function withoutNulls(value: unknown, schema: Schema = manifestSchema): unknown {
  if (!isRecord(value)) return value;
  const { properties = {}, additionalProperties: others } = schema;
  return Object.fromEntries(
    Object.entries(value).flatMap(([key, field]) => {
      const known = Object.hasOwn(properties, key) ? properties[key] : others;
      if (typeof known !== "object") return [[key, field]];
      return field === null ? [] : [[key, withoutNulls(field, known)]];
    }),
  );
}

export function isRecord(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

function compile(): ValidateFunction {
  const ajv = new Ajv({
    allErrors: true,
    verbose: true,
    strict: false,
    validateSchema: false,
    meta: false,
    // Each process compiles the schema anew, and optimising the code would cost more time than it saves.
    code: { optimize: false },
  });
  ajv.addKeyword({
    keyword: "x-kubernetes-validations",
    type: "string",
    // A rule on a string field only asks that it match patterns. Those that span fields are SPEC_RULES.
    compile(rules: { rule: string }[]) {
      const patterns = rules.flatMap(({ rule }) => [...rule.matchAll(/self\.matches\('([^']*)'\)/g)]);
      return (value: string) => patterns.every(([, pattern = ""]) => new RegExp(pattern).test(value));
    },
  });
  return ajv.compile(manifestSchema);
}

function metadataProblems({ name, namespace, labels, annotations }: Record<string, unknown>): FieldProblem[] {
  const problems: FieldProblem[] = [];
  const report = (validationError: string | false | undefined, field: string, ...key: string[]): void => {
    if (validationError)
      problems.push({ path: ["metadata", field, ...key], message: `metadata.${field}: ${validationError}` });
  };
  report(typeof name === "string" && validateName(name), "name");
  report(typeof namespace === "string" && validateNamespace(namespace), "namespace");
  for (const [key, value] of Object.entries(isRecord(labels) ? labels : {})) {
    report(validateKey(key), "labels", key);
    report(typeof value === "string" && validateLabelValue(value), "labels", key);
  }
  let bytes = 0;
  for (const [key, value] of Object.entries(isRecord(annotations) ? annotations : {})) {
    report(validateKey(key.toLowerCase()), "annotations", key);
    bytes += Buffer.byteLength(key + (typeof value === "string" ? value : ""));
  }
  report(bytes > MAX_ANNOTATION_BYTES && `they take ${bytes} bytes: use at most 256 KiB`, "annotations");
  return problems;
}
