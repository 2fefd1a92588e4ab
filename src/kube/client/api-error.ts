import { GROUP } from "../../api/names.js";

export const APPLY_CRD = "kubectl apply --server-side --force-conflicts -f node_modules/scheduledjobs/crds/";

/**
 * The API server's refusal. The code 0 stands for no answer, or for one that cannot be read, after which a write may
 * or may not have happened. The message says what to do, where that is known.
 */
export class ApiError extends Error {
  constructor(
    readonly code: number,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

export function hasCode(error: unknown, ...codes: number[]): error is ApiError {
  return error instanceof ApiError && codes.includes(error.code);
}

/** For `.catch`: turns the refusals that are expected into undefined. */
export function ignoring(...codes: number[]): (error: unknown) => undefined {
  return (error) => {
    if (hasCode(error, ...codes)) return undefined;
    throw error;
  };
}

/** The body of an error. Only the API server's own has the `kind` "Status". */
export interface Status {
  kind?: string;
  message: string;
  details?: { name?: string };
}

export function refusal(code: number, path: string, status: Status): ApiError {
  const { message } = status;
  if (code === 401) return new ApiError(code, "The API server does not accept these credentials. Log in again.");
  if (path.startsWith(`/apis/${GROUP}/`)) {
    if (code === 404 && !status.details?.name) {
      return new ApiError(NO_CRD, `The cluster has no ScheduledJob CRD. Install it: ${APPLY_CRD}`);
    }
    if (message.includes('unknown field "status.')) {
      return new ApiError(code, `The ScheduledJob CRD is older than this scheduler. Upgrade it: ${APPLY_CRD}`);
    }
  }
  return new ApiError(code, message);
}

/** The code for a missing CRD. Callers would take a 404 to mean that one object is gone. */
export const NO_CRD = -404;
