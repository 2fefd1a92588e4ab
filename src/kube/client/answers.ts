// Reads the body of an answer. A proxy in front of the API server may have written it, so its shape is never assumed.
import { statusLine } from "../../lib/error-text.js";
import type { Status } from "./api-error.js";

const MAX_QUOTED_BYTES = 200;

export function isObject(value: unknown): value is Record<string, unknown> {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

/** Gives undefined for any text that is not one whole JSON object. */
export function parseObject(text: string): Record<string, unknown> | undefined {
  try {
    const value: unknown = JSON.parse(text);
    return isObject(value) ? value : undefined;
  } catch {
    return undefined;
  }
}

/** Gives the API server's Status. Any other body of an error is quoted in a message. */
export function statusOf(code: number, body: string): Status {
  const status = parseObject(body);
  if (typeof status?.message === "string") return { ...status, message: status.message };
  const quoted = statusLine(body, MAX_QUOTED_BYTES);
  return { message: quoted ? `HTTP ${code}: ${quoted}` : `HTTP ${code}` };
}
