// The resources that can be asked for, and the options of one request.
import type { RequestOptions } from "node:https";
import { API_VERSION, PLURAL } from "../../api/names.js";

export const GROUP_PATHS = {
  [PLURAL]: `/apis/${API_VERSION}`,
  leases: "/apis/coordination.k8s.io/v1",
  jobs: "/apis/batch/v1",
  cronjobs: "/apis/batch/v1",
  secrets: "/api/v1",
  pods: "/api/v1",
  podtemplates: "/api/v1",
  events: "/api/v1",
};

export type Resource = keyof typeof GROUP_PATHS;

/** Whether the path leads to stored objects, unlike that of an access review or of the OpenAPI document. */
export function isResourcePath(path: string): boolean {
  return Object.values(GROUP_PATHS).some((group) => path.startsWith(`${group}/`));
}

export interface Call {
  query?: Record<string, string | number | boolean | undefined>;
  body?: unknown;
  /** Defaults to JSON. */
  contentType?: string;
  /** The form of the answer. Defaults to whole objects, as JSON. */
  accept?: string;
  /** How long the connection may be silent. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

/** Options that several requests share. A request that fails reports it, so that the next one gets fresh options. */
export interface SharedOptions extends RequestOptions {
  /** The server has refused the credentials. */
  refused?: () => void;
  /** The server gave no answer, perhaps because its certificate authority has been rotated. */
  unanswered?: () => void;
}
