// What a handler returned can show that it has not succeeded: work that was never started, or an HTTP error.
import { types } from "node:util";
import { PermanentError } from "./permanent-error.js";
import { discardBody, isResponse, responseError } from "./response.js";
import { USE_ASYNC } from "./to-handler.js";

/** Nested calls of `map` give lists of lists. The bound keeps a list that contains itself from being followed for ever. */
const MAX_LIST_DEPTH = 3;

/** Waits for the promises in a returned list, and throws if the result shows that the attempt has failed. */
export async function settleResult(result: unknown): Promise<void> {
  const undone = undoneWork(result);
  if (undone) throw new PermanentError(`The handler returned ${undone}`);

  const { values, rejections } = Array.isArray(result)
    ? await settleList(result)
    : { values: [result], rejections: [] };
  const items = values.flat(MAX_LIST_DEPTH);
  const responses = items.filter(isResponse);
  responses.forEach(discardBody);

  const unsent = items.map(unsentQuery).find(Boolean);
  if (unsent) throw new PermanentError(`The handler returned ${unsent}`);
  if (rejections.length > 0) throw rejections[0];
  const error = responses.map(responseError).find(Boolean);
  if (error) throw error;
}

/**
 * Waits for a list such as `ids.map(async ...)` gives, all of which must be over before a retry may start.
 *
 * To await a lazy query is to send it. A list with a native promise in it is awaited whole, as `Promise.all` would. In
 * any other list the queries stay unsent: a job that has never sent them must not start to do so at an upgrade.
 */
async function settleList(list: unknown[]): Promise<{ values: unknown[]; rejections: unknown[] }> {
  const shouldAwait = list.some(types.isPromise) ? isThenable : isEagerPromise;
  const outcomes = await Promise.allSettled(list.filter(shouldAwait));
  const fulfilled = outcomes.filter((outcome) => outcome.status === "fulfilled").map(({ value }) => value);
  return {
    values: [...list.filter((item) => !shouldAwait(item)), ...fulfilled],
    rejections: outcomes.filter((outcome) => outcome.status === "rejected").map(({ reason }): unknown => reason),
  };
}

export function isThenable(value: unknown): boolean {
  return hasMethods(value, "then");
}

/** Whether its work is under way without a call of `then`. The class of such a promise, as Bluebird's, is like Promise. */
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
