// Turns the schema validator's errors into messages that name the field, the value and the fix.
import type { ErrorObject } from "ajv";
import { nearMiss } from "../lib/near-miss.js";
import { validateVisible, quote } from "../schedule/errors.js";
import { whyNoTime } from "../schedule/instant.js";
import type { Schema } from "./json-schema.js";
import { adviseOnField } from "./unknown-field.js";

export interface FieldProblem {
  /** Where in the manifest, such as ["spec", "retry", "backoff"]. */
  path: string[];
  /** Names the field, the value and the fix. */
  message: string;
  /** For an unknown field, the field that was probably meant. */
  meant?: string;
}

const TYPES = {
  object: "a mapping of keys to values",
  array: "a list",
  string: "text",
  integer: "a whole number",
  boolean: "true or false, without quotes",
};

/** ajv's errors in plain words, one for each field. */
export function explain(errors: ErrorObject[]): FieldProblem[] {
  const problems = new Map<string, FieldProblem>();
  for (const error of errors.filter(({ schemaPath }) => !schemaPath.includes("/anyOf/"))) {
    const problem = explainOne(error);
    const field = problem.path.join(".");
    if (!problems.has(field)) problems.set(field, problem);
  }
  // A field that is misspelt is not also missing.
  for (const { path, meant } of problems.values()) if (meant) problems.delete(`${path.with(-1, meant).join(".")}`);
  return [...problems.values()];
}

function explainOne(error: ErrorObject): FieldProblem {
  const schema = error.parentSchema as Schema;
  const path = error.instancePath
    .split("/")
    .slice(1)
    .map((part) => part.replaceAll("~1", "/").replaceAll("~0", "~"));
  const { additionalProperty: unknown, missingProperty: missing } = error.params as Record<string, string | undefined>;

  if (unknown !== undefined) {
    const { advice, meant } = adviseOnField(path, unknown, Object.keys(schema.properties ?? {}));
    const invisible = validateVisible(unknown);
    const message = `${[...path, /^[\w-]{1,80}$/.test(unknown) ? unknown : quote(unknown)].join(".")} is not a field: ${invisible ? `it ${invisible}` : advice}`;
    const isAbsent = meant !== undefined && !Object.hasOwn(error.data as object, meant);
    return { path: [...path, unknown], message, ...(isAbsent && { meant }) };
  }
  if (missing !== undefined) {
    const example = schema.properties?.[missing]?.enum?.[0];
    return {
      path: [...path, missing],
      message: `${[...path, missing].join(".")} is required${example ? `: ${example}` : ""}`,
    };
  }
  // The usual advice for a number, to put it in quotes, would not make it a valid time.
  const isNumberForTime = typeof error.data === "number" && /^spec\.(at|startAt|endAt)$/.test(path.join("."));
  const invisible = typeof error.data === "string" && validateVisible(error.data);
  if (path.join(".") === "spec.after" && Array.isArray(error.data))
    return { path, message: "spec.after is a list: name the one job to follow there, and list the others in needs" };
  const cause = isNumberForTime ? whyNoTime(String(error.data)) : invisible;
  const advice = cause ? `it ${cause}` : fix(error, schema);
  return { path, message: `${path.join(".") || "the manifest"} is ${show(error.data)}: ${advice}` };
}

function fix({ keyword, data, schema: rule, message }: ErrorObject, schema: Schema): string {
  if (schema.enum) {
    const meant = schema.enum.length > 1 && typeof data === "string" ? nearMiss(data, schema.enum) : undefined;
    return meant ? `did you mean ${meant}?` : `use ${schema.enum.join(" or ")}`;
  }
  const [cel] = (schema["x-kubernetes-validations"] ?? []) as { message: string }[];
  switch (keyword) {
    case "type": {
      const needsQuotes = schema.type === "string" && typeof data !== "object";
      return `it must be ${TYPES[schema.type ?? "string"]}${needsQuotes ? ", so put it in quotes" : ""}`;
    }
    case "minimum":
      return `use at least ${String(rule)}`;
    case "maximum":
      return `use at most ${String(rule)}`;
    case "maxItems":
      return `use at most ${String(rule)} entries`;
    case "maxLength":
      return `use at most ${String(rule)} characters`;
    case "x-kubernetes-validations":
    case "anyOf":
    case "pattern":
      if (cel) return `it ${cel.message}`;
      if (schema.anyOf) return "use a whole number, or a quantity such as 500m or 2Gi";
      return 'use lower-case letters, digits and "-"';
    default:
      return `it ${message}`;
  }
}

function show(value: unknown): string {
  if (Array.isArray(value)) return "a list";
  return typeof value === "object" && value !== null ? "a mapping" : quote(value);
}
