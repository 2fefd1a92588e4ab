// What a handler returned can show that it has not succeeded: work that was never started, or an HTTP error.
import { types } from "node:util";
import { PermanentError } from "./permanent-error.js";
import { USE_ASYNC } from "./to-handler.js";

/** Nested calls of `map` give lists of lists. The bound keeps a list that contains itself from being followed for ever. */
const MAX_LIST_DEPTH = 3;

/** The items of a list and of the lists inside it, in order, with each promise replaced by what it gave. */
interface Settled {
  items: unknown[];
  rejections: unknown[];
}

/** Waits for the promises in a returned list, and throws if the result shows that the attempt has failed. */
export async function settleResult(result: unknown): Promise<void> {
  const undone = undoneWork(result);
  if (undone) throw new PermanentError(`The handler returned ${undone}`);

  const { items, rejections } = Array.isArray(result) ? await settleList(result) : { items: [result], rejections: [] };
  const responses = items.filter(isResponse);
  responses.forEach(discardBody);

  const unsent = items.map(unsentQuery).find(Boolean);
  if (unsent) throw new PermanentError(`The handler returned ${unsent}`);
  if (rejections.length > 0) throw rejections[0];
  const error = responses.map(responseError).find(Boolean);
  if (error) throw error;
}

/**
 * Waits for a list such as `ids.map(async ...)` gives, and for the lists inside it. All must be over before a retry may start.
 *
 * To await a lazy query is to send it. If the outer list has a native promise in it, it is awaited whole, as `Promise.all`
 * would. Any other query stays unsent: a job that has never sent it must not start to do so at an upgrade.
 */
async function settleList(list: unknown[], depth = 0): Promise<Settled> {
  // A long list of plain data is the usual case, and must not cost a promise for each item.
  if (!list.some((item) => isThenable(item) || Array.isArray(item))) return { items: list, rejections: [] };
  const shouldAwait = depth === 0 && list.some(types.isPromise) ? isThenable : isEagerPromise;
  const parts = await Promise.all(
    list.map(async (item): Promise<Settled> => {
      try {
        const value: unknown = shouldAwait(item) ? await item : item;
        if (Array.isArray(value) && depth < MAX_LIST_DEPTH) return await settleList(value, depth + 1);
        return { items: [value], rejections: [] };
      } catch (reason) {
        return { items: [], rejections: [reason] };
      }
    }),
  );
  return { items: parts.flatMap(({ items }) => items), rejections: parts.flatMap(({ rejections }) => rejections) };
}

export function isThenable(value: unknown): boolean {
  return hasMethods(value, "then");
}

/**
 * Whether a thenable's work is under way without a call of `then`. A promise of a library such as Bluebird is
 * recognised by its class's `resolve` and `all`, or by `isPending`.
 */
function isEagerPromise(value: unknown): boolean {
  if (!isThenable(value)) return false;
  // A query of postgres.js is lazy although its class extends Promise.
  if ((value as { executed?: unknown }).executed === false) return false;
  return hasMethods((value as object).constructor, "resolve", "all") || hasMethods(value, "isPending");
}

function unsentQuery(item: unknown): string | undefined {
  if (isThenable(item)) {
    if (isEagerPromise(item)) return undefined;
    return "a list of queries, which run only when they are awaited. Write await Promise.all(queries), and return nothing.";
  }
  // These are the builders of Kysely and TypeORM, which not even `await` would send.
  if (hasMethods(item, "execute", "compile") || hasMethods(item, "execute", "getQuery"))
    return "a query builder, whose query was never sent. End each query with .execute(), and await it.";
  return undefined;
}

function undoneWork(result: unknown): string | undefined {
  if (types.isGeneratorObject(result)) return `a generator, whose body has not run. ${USE_ASYNC}`;
  if (typeof result === "function") return "a function, which is never called. Call it, or return nothing.";
  if (typeof result !== "object" || result === null) return undefined;
  const { subscribe, pipe, writable, spawnfile, exitCode, signalCode } = result as Record<string, unknown>;
  if (typeof subscribe === "function" && typeof pipe === "function")
    return "an Observable, to which nobody subscribes. Return lastValueFrom(observable).";
  if (spawnfile && exitCode === null && signalCode === null)
    return 'a child process that is still running. Await it, such as with promisify(execFile) or once(child, "close").';
  if (typeof pipe === "function" && writable === true)
    return 'a stream that is still open. Await pipeline() from "node:stream/promises".';
  return undefined;
}

function hasMethods(value: unknown, ...names: string[]): boolean {
  return names.every((name) => typeof (value as Record<string, unknown> | null | undefined)?.[name] === "function");
}

/** A Response of the Fetch API that a handler has returned, be it from Node, undici, node-fetch or a web framework. */
interface FetchResponse {
  status: number;
  type?: string;
  url?: string;
  /** A web stream, or with node-fetch a stream of Node's. */
  body?: { cancel?(): Promise<void>; resume?(): void } | null;
}

/** Each library has a class of its own, so a response is known by its shape. */
function isResponse(value: unknown): value is FetchResponse {
  if (typeof value !== "object" || value === null) return false;
  const { status, ok, arrayBuffer } = value as Record<string, unknown>;
  return typeof status === "number" && typeof ok === "boolean" && typeof arrayBuffer === "function";
}

/** The failure that a response stands for, if any. It names only the host, since the rest of a URL can be a secret. */
function responseError({ status, type, url = "" }: FetchResponse): Error | undefined {
  if (status < 400 && type !== "error") return undefined;
  const source = URL.canParse(url) ? ` from ${new URL(url).host}` : "";
  return new Error(`The handler returned a response with status ${status}${source}.`);
}

/** A body that nobody reads would keep its connection open. */
function discardBody({ body }: FetchResponse): void {
  // This is not awaited, since it never settles while a clone is unread. It rejects if the handler has taken the body.
  body?.cancel?.().catch(() => {});
  // To destroy the stream of node-fetch 2 would not close its connection, so it is read to its end.
  body?.resume?.();
}
