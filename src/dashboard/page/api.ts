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

/** Relative, so that a proxy may serve the page under a path. */
export function urlOf(route: string, query: Query = {}): string {
  return `api/${route}?${queryOf(query)}`;
}

/** With `fields`, it is a POST. */
export async function call<T>(url: string, fields?: Query): Promise<T> {
  // The team's dashboard has none, and its proxy may use the header itself.
  const token = sessionStorage.getItem("token") ?? localStorage.getItem("token");
  const unanswered = (): never => {
    const hint = token ? " Is it still running in your terminal?" : "";
    const doubt = fields ? " What you asked for may have happened: look before you try again." : "";
    throw new CallError(0, `The dashboard's process is not answering.${hint}${doubt}`);
  };
  const response = await fetch(url, {
    ...(fields ? { method: "POST", body: queryOf(fields) } : { signal: AbortSignal.timeout(READ_TIMEOUT_MS) }),
    cache: "no-store",
    redirect: "manual",
    headers: token ? { authorization: `Bearer ${token}` } : {},
  }).catch(unanswered);
  const body = (await response.json().catch(() => undefined)) as (T & { error?: string }) | undefined;

  if (response.ok && body) {
    if (token) localStorage.setItem("token", token);
    return body;
  }
  if (response.status === 401 && /job=|view=/.test(location.hash))
    localStorage.setItem("wanted", JSON.stringify({ hash: location.hash, until: Date.now() + KEEP_WANTED_MS }));
  if (body?.error) throw new CallError(response.status, body.error);
  // What is left is a proxy's own answer.
  if (response.type === "opaqueredirect" || response.status === 401 || response.status === 403)
    throw new CallError(401, "You are no longer signed in. Reload the page.");
  return unanswered();
}
