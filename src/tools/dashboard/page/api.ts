// Calls to the dashboard's process, and the token that they need.
import { queryOf } from "./route.js";

/** So that a read that a dropped tunnel swallowed is made again. */
const READ_TIMEOUT_MS = 10_000;
const KEEP_WANTED_MS = 15 * 60_000;

export class CallError extends Error {
  constructor(
    /** 0 when the server did not answer. */
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export type Query = Record<string, string | undefined>;

/** A tab uses the token of the link that opened it. Other tabs learn it once it has worked, so an old link harms none. */
export function keepTokens(): void {
  takeToken();
  addEventListener("popstate", takeToken);
  addEventListener("storage", ({ key }) => key === "token" && sessionStorage.removeItem("token"));
}

function takeToken(): void {
  const { token, ...route } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  if (!token) return;
  sessionStorage.setItem("token", token);
  // A colleague's link that was opened before this one, and refused.
  const wanted = JSON.parse(localStorage.getItem("wanted") ?? "{}") as { hash?: string; until?: number };
  localStorage.removeItem("wanted");
  history.replaceState(null, "", !route.job && Date.now() < (wanted.until ?? 0) ? wanted.hash : `#${queryOf(route)}`);
}

export function urlOf(path: string[], query: Query = {}): string {
  return `/api/${["jobs", ...path].map(encodeURIComponent).join("/")}?${queryOf(query)}`;
}

export async function call<T>(method: "GET" | "POST", url: string): Promise<T> {
  const token = sessionStorage.getItem("token") ?? localStorage.getItem("token") ?? "";
  const signal = method === "GET" ? AbortSignal.timeout(READ_TIMEOUT_MS) : undefined;
  const unanswered = (): never => {
    const doubt = method === "POST" ? " What you asked for may have happened: look before you try again." : "";
    throw new CallError(0, `The dashboard's process is not answering. Is it still running in your terminal?${doubt}`);
  };
  const response = await fetch(url, {
    method,
    signal,
    cache: "no-store",
    headers: { authorization: `Bearer ${token}` },
  }).catch(unanswered);
  const body = (await response.json().catch(unanswered)) as T & { error: string };

  if (response.ok) localStorage.setItem("token", token);
  else if (response.status === 401 && location.hash.includes("job=")) {
    localStorage.setItem("wanted", JSON.stringify({ hash: location.hash, until: Date.now() + KEEP_WANTED_MS }));
  }
  if (!response.ok) throw new CallError(response.status, body.error);
  return body;
}
