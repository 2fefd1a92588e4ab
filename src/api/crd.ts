import type { Schema } from "./json-schema.js";
import { GROUP, KIND, PLURAL, VERSION } from "./names.js";
import { specSchema } from "./spec-schema.js";
import { statusSchema } from "./status-schema.js";

/** A structural schema prunes unknown fields by itself, and may not say so. Titles only name TypeScript types. */
function structural(schema: Schema): unknown {
  return JSON.parse(
    JSON.stringify(schema, (key, value: unknown) =>
      key === "title" || (key === "additionalProperties" && typeof value === "boolean") ? undefined : value,
    ),
  );
}

/** These hold runs, which were validated as lastRun. Validating them all again would slow every write. */
const unvalidated = (field: string, description: string): Schema => ({
  ...statusSchema.properties?.[field],
  items: { description, type: "object", "x-kubernetes-preserve-unknown-fields": true },
});
const status: Schema = {
  ...statusSchema,
  properties: {
    ...statusSchema.properties,
    history: unvalidated("history", "One run, or one range. See lastRun."),
    outbox: unvalidated("outbox", "A run, and under unheardBy the listeners that have yet to get it."),
  },
};

const columns = [
  { name: "Schedule", type: "string", jsonPath: ".status.schedule" },
  { name: "Ready", type: "string", jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
  // Where a path lists several fields, the column shows the first that is there. `.*` looks in both spec and status.
  { name: "Suspended", type: "boolean", jsonPath: ".*['cronJob.suspended','suspend']" },
  { name: "Status", type: "string", jsonPath: ".status['lastRun.status','notRun']" },
  { name: "Owed", type: "integer", jsonPath: ".status.owedCount" },
  { name: "Last Run", type: "date", jsonPath: ".status.lastRun.startedAt" },
  // A date column shows a future time as <invalid>.
  { name: "Next Run", type: "string", jsonPath: ".status.nextRunAt" },
  { name: "Error", type: "string", jsonPath: ".status.error" },
  { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
  { name: "Handler", type: "string", jsonPath: ".spec.handler", priority: 1 },
  { name: "Mode", type: "string", jsonPath: ".*['effectiveMode','mode']", priority: 1 },
  { name: "Timezone", type: "string", jsonPath: ".status.timezone", priority: 1 },
];

export const crd = {
  apiVersion: "apiextensions.k8s.io/v1",
  kind: "CustomResourceDefinition",
  metadata: { name: `${PLURAL}.${GROUP}` },
  spec: {
    group: GROUP,
    scope: "Namespaced",
    names: { kind: KIND, listKind: `${KIND}List`, plural: PLURAL, singular: KIND.toLowerCase(), shortNames: ["sj"] },
    versions: [
      {
        name: VERSION,
        served: true,
        storage: true,
        subresources: { status: {} },
        additionalPrinterColumns: columns,
        schema: {
          openAPIV3Schema: {
            description:
              "Calls a handler in the app's own image, or runs a command, on a schedule, and records how each run went.",
            type: "object",
            required: ["spec"],
            properties: { spec: structural(specSchema), status: structural(status) },
          },
        },
      },
    ],
  },
};
