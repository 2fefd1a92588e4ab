import type { Schema } from "../api/json-schema.js";
import { API_VERSION, GROUP, KIND, VERSION } from "../api/names.js";
import { specSchema } from "../api/spec-schema.js";
import { statusSchema } from "../api/status-schema.js";
import { APPLY_CRD, ignoring } from "./client/api-error.js";
import type { Api } from "./client/api.js";

const SCHEMA_NAME = [...GROUP.split(".").reverse(), VERSION, KIND].join(".");

/**
 * Why the cluster's CRD is too old for this version, if it is. The schema comes from the OpenAPI document, because
 * every account may read that and not the CRD itself. If the schema is not published, the CRD passes.
 */
export async function validateCrd(api: Api): Promise<string | undefined> {
  const document = await api
    .send<{ components?: { schemas?: Record<string, Schema> } }>("GET", `/openapi/v3/apis/${API_VERSION}`)
    .catch(ignoring(403, 404));
  const served = document?.components?.schemas?.[SCHEMA_NAME]?.properties;
  if (!served) return undefined;
  const [first, ...others] = [
    ...lacking(specSchema, served.spec, "spec"),
    ...lacking(statusSchema, served.status, "status"),
  ];
  if (!first) return undefined;
  const more = others.length > 0 ? ` and ${others.length} more` : "";
  return `The ScheduledJob CRD is older than this version of the package: it lacks ${first}${more}. Upgrade it: ${APPLY_CRD}`;
}

function lacking(wanted: Schema, served: Schema | undefined, path: string): string[] {
  if (!served) return [path];
  if (served["x-kubernetes-preserve-unknown-fields"]) return [];
  if (wanted.items) return lacking(wanted.items, served.items, path);
  const choices = wanted.enum?.filter((choice) => served.enum?.includes(choice) === false) ?? [];
  return [
    ...choices.map((choice) => `${path}: ${choice}`),
    ...Object.entries(wanted.properties ?? {}).flatMap(([key, field]) =>
      lacking(field, served.properties?.[key], `${path}.${key}`),
    ),
  ];
}
