import { queryOf } from "./route.mjs";

export class CallError extends Error {
  constructor(
    /** 0 when the server did not answer. */
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

/** Moves the link's token out of the address bar, to where only this origin can read it, in any tab. */
export function takeToken(): void {
  const fields = new URLSearchParams(location.hash.slice(1));
  const token = fields.get("token");
  if (!token) return;
  localStorage.setItem("token", token);
  fields.delete("token");
  history.replaceState(null, "", `#${fields.toString()}`);
}

export async function call<T>(
  method: "GET" | "POST",
  path: string[],
  query: Record<string, string | undefined>,
): Promise<T> {
  const url = `/api/${["jobs", ...path].map(encodeURIComponent).join("/")}?${queryOf(query)}`;
  const headers = { authorization: `Bearer ${localStorage.getItem("token")}` };
  const response = await fetch(url, { method, headers }).catch(() => {
    throw new CallError(0, "The dashboard's process is not answering. Is it still running in your terminal?");
  });
  const body = (await response.json()) as T & { error: string };
  if (!response.ok) throw new CallError(response.status, body.error);
  return body;
}
