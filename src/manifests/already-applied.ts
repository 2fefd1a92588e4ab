// Whether a server-side apply would change nothing, which saves `apply` two writes for each job that is as it was.
import { isDeepStrictEqual } from "node:util";
import type { Manifest } from "../api/scheduled-job.js";
import { isRecord } from "../api/validate.js";

/** The fields that one manager owns, as a tree with keys such as "f:cron". An empty node stands for a whole value. */
interface OwnedFields {
  [key: string]: OwnedFields;
}

export interface WithManagedFields {
  metadata: { name: string; managedFields?: { manager: string; operation: string; fieldsV1?: OwnedFields }[] };
}

/**
 * True only if the manager owns exactly the manifest's fields, and each has the manifest's value. Equal values alone
 * would not do: a field that the manifest has dropped must be removed, and one that it has gained must become its own.
 */
export function isAlreadyApplied(manifest: Manifest, stored: WithManagedFields, manager: string): boolean {
  const entry = stored.metadata.managedFields?.find((each) => each.manager === manager && each.operation === "Apply");
  // Kubernetes records no owner for the kind or the name.
  const { spec, metadata } = JSON.parse(JSON.stringify(manifest)) as Manifest;
  const ownable = Object.fromEntries(Object.entries(metadata).filter(([key]) => key !== "name"));
  return matches({ metadata: ownable, spec }, stored, entry?.fieldsV1 ?? {});
}

function matches(given: unknown, stored: unknown, owned: OwnedFields): boolean {
  const ownedKeys = Object.keys(owned).filter((key) => key !== ".");
  if (ownedKeys.length === 0) return isDeepStrictEqual(given, stored);
  if (!isRecord(given) || !isRecord(stored) || Object.keys(given).length !== ownedKeys.length) return false;
  return Object.keys(given).every((key) => {
    const inner = owned[`f:${key}`];
    return inner !== undefined && matches(given[key], stored[key], inner);
  });
}
