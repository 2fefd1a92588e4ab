import { hasCode } from "./api-error.js";
import type { Api } from "./api.js";

/** A `uid` spares a later object of the same name. A `resourceVersion` also spares an object that has changed. */
interface Preconditions {
  uid: string;
  resourceVersion?: string;
}

/** Gives false if the object is kept because it does not match. An object that is already gone counts as deleted. */
export async function deleteIfMatching(api: Api, path: string, preconditions: Preconditions): Promise<boolean> {
  try {
    await api.send("DELETE", path, { body: { preconditions, propagationPolicy: "Background" } });
    return true;
  } catch (error) {
    if (hasCode(error, 404)) return true;
    if (hasCode(error, 409)) return false;
    throw error;
  }
}
