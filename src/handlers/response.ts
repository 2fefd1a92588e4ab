// A Response of the Fetch API that a handler has returned, be it from Node, undici, node-fetch or a web framework.

interface FetchResponse {
  status: number;
  type?: string;
  url?: string;
  /** A web stream, or with node-fetch a stream of Node's. */
  body?: { cancel?(): Promise<void>; resume?(): void } | null;
}

/** Each library has a class of its own, so a response is known by its shape. */
export function isResponse(value: unknown): value is FetchResponse {
  if (typeof value !== "object" || value === null) return false;
  const { status, ok, arrayBuffer } = value as Record<string, unknown>;
  return typeof status === "number" && typeof ok === "boolean" && typeof arrayBuffer === "function";
}

/** The failure that a response stands for, if any. It names only the host, since the rest of a URL can be a secret. */
export function responseError({ status, type, url = "" }: FetchResponse): Error | undefined {
  if (status < 400 && type !== "error") return undefined;
  const source = URL.canParse(url) ? ` from ${new URL(url).host}` : "";
  return new Error(`The handler returned a response with status ${status}${source}.`);
}

/** A body that nobody reads would keep its connection open. */
export function discardBody({ body }: FetchResponse): void {
  // This is not awaited, since it never settles while a clone is unread. It rejects if the handler has taken the body.
  body?.cancel?.().catch(() => {});
  // To destroy the stream of node-fetch 2 would not close its connection, so it is read to its end.
  body?.resume?.();
}
