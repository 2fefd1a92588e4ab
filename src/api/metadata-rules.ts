import { quote } from "../schedule/errors.js";

const SUBDOMAIN = /^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
const LABEL_VALUE = /^[a-z0-9]([-\w.]{0,61}[a-z0-9])?$/i;
const LABEL_FORM = 'at most 63 letters, digits, "-", "_" and ".", with a letter or digit at each end';

// Each of these returns the validation error for a text that Kubernetes would refuse, or undefined.

export function validateName(name: string): string | undefined {
  if (name.length > 253) return `${quote(name)} has ${name.length} characters: use at most 253`;
  if (SUBDOMAIN.test(name)) return undefined;
  const example = toKebabCase(name) || "send-invoices";
  return `${quote(name)} is not a valid name: use lower-case letters, digits, "-" and ".", such as ${example}`;
}

export function validateNamespace(name: string): string | undefined {
  if (name === "" || (name.length <= 63 && !name.includes(".") && SUBDOMAIN.test(name))) return undefined;
  return `${quote(name)} is not a valid namespace: use at most 63 lower-case letters, digits and "-"`;
}

export function validateKey(key: string): string | undefined {
  const [name = "", prefix, ...more] = key.split("/").reverse();
  if (LABEL_VALUE.test(name) && more.length === 0 && (prefix === undefined || !validateName(prefix))) return undefined;
  return `${quote(key)} is not a valid key: after an optional prefix such as example.com/, use ${LABEL_FORM}`;
}

export function validateLabelValue(value: string): string | undefined {
  return value === "" || LABEL_VALUE.test(value)
    ? undefined
    : `${quote(value)} is not a valid label: use ${LABEL_FORM}`;
}

/** DatabaseBackup becomes database-backup, and SyncCRMUsers sync-crm-users. */
export function toKebabCase(name: string): string {
  return name
    .replace(/(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])/g, "-")
    .toLowerCase()
    .replace(/[^a-z0-9]+/g, "-")
    .replace(/^-|-$/g, "");
}
