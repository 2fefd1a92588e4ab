/** The part of JSON Schema that both a CustomResourceDefinition and ajv understand. */
export interface Schema {
  /** Names the generated TypeScript type. */
  title?: string;
  description?: string;
  type?: "object" | "array" | "string" | "integer" | "boolean";
  anyOf?: Schema[];
  properties?: Record<string, Schema>;
  additionalProperties?: boolean | Schema;
  required?: string[];
  items?: Schema;
  enum?: string[];
  default?: unknown;
  format?: string;
  pattern?: string;
  maxLength?: number;
  maxItems?: number;
  minimum?: number;
  maximum?: number;
  [extension: `x-kubernetes-${string}`]: unknown;
}

export function object(description: string, properties: Record<string, Schema>, more: Schema = {}): Schema {
  return { description, type: "object", properties, additionalProperties: false, ...more };
}

export function list(description: string, items: Schema, more: Schema = {}): Schema {
  return { description, type: "array", items, ...more };
}

export function text(description: string, more: Schema = {}): Schema {
  return { description, type: "string", ...more };
}

export function integer(description: string, more: Schema = {}): Schema {
  return { description, type: "integer", ...more };
}

export function flag(description: string, more: Schema = {}): Schema {
  return { description, type: "boolean", ...more };
}

export function instant(description: string): Schema {
  return text(description, { format: "date-time" });
}

export function integerOrText(description: string, more: Schema = {}): Schema {
  return { description, anyOf: [{ type: "integer" }, { type: "string" }], "x-kubernetes-int-or-string": true, ...more };
}
