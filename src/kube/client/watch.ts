// Lists a resource in pages, and keeps a watch on it going through every failure.
import type { IncomingMessage } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import type { Watcher } from "../../controller/ports.js";
import { backoffMs, type Cancel } from "../../lib/clock.js";
import { KIND } from "../../api/names.js";
import type { ScheduledJob } from "../../api/scheduled-job.js";
import { currentStatus } from "../../api/stored-forms.js";
import { isObject, parseObject } from "./answers.js";
import { ApiError, hasCode } from "./api-error.js";
import type { Call, Resource } from "./requests.js";

const PAGE_SIZE = 250;
const SMALLEST_PAGE_SIZE = 25;
/** The server ends each watch after its time. A connection that is silent for this much longer is dead. */
const SILENCE_SECONDS = 5;
/** An API server that has just started may refuse everyone until it has read its Roles. */
const FORBIDDEN_AFTER_MS = 15_000;
/** A connection that lasted this long clears the count of failures. */
const HEALTHY_MS = 5000;

/**
 * How long each watch lasts. A short one soon shows that a connection is dead. But a scheduler has five watches for each
 * namespace that it lists, so with many namespaces they have to last longer.
 */
export function watchSecondsFor(namespaces: number): number {
  return Math.min(Math.max(20, 3 * namespaces), 300);
}

/** The methods of `Api` that a list or a watch calls. */
interface ApiReader {
  readonly watchSeconds: number;
  path(resource: Resource): string;
  send<T>(method: "GET", path: string, call: Call): Promise<T>;
  open(method: "GET", path: string, call: Call): Promise<IncomingMessage>;
  lines(response: IncomingMessage, options: { signal: AbortSignal }): AsyncIterable<string>;
  unreadable(why: string): ApiError;
}

export interface Selection {
  resource: Resource;
  labelSelector?: string;
  fieldSelector?: string;
  /** Gives the part of an object to keep, or undefined to leave the object out. */
  slim?(this: void, object: never): object | undefined;
}

interface Stored {
  metadata: {
    resourceVersion: string;
    continue?: string;
    generation?: number;
    editedAt?: string;
    managedFields?: { time?: string; fieldsV1?: Record<string, unknown> }[];
  };
}

const OBJECT_EVENTS = ["ADDED", "MODIFIED", "DELETED", "BOOKMARK"] as const;

type WatchEvent =
  | { type: (typeof OBJECT_EVENTS)[number]; object: Stored }
  | { type: "ERROR"; object: { code: number; message: string } };

/**
 * Every object that is read passes here. Managed fields are about as big as all the rest, so only the time of the
 * latest edit is kept of them. A status that an earlier release stored is given today's form.
 */
export function normalise<T>(object: T): T {
  // The metadata is copied, because after a `delete` V8 would store it as a hash table, which is much larger.
  const { managedFields, ...metadata } = (object as Stored).metadata;
  const edits = managedFields?.filter(({ fieldsV1 }) => fieldsV1?.["f:spec"]).map(({ time }) => time);
  if (edits?.length && (metadata.generation ?? 1) > 1) metadata.editedAt = edits.sort().at(-1);
  (object as Stored).metadata = metadata;
  const job = object as ScheduledJob;
  if (job.kind === KIND) job.status = currentStatus(job);
  return object;
}

function kept<T>(object: Stored, slim: Selection["slim"]): T | undefined {
  return (slim ? slim(normalise(object) as never) : normalise(object)) as T | undefined;
}

interface ListOptions extends Pick<Call, "signal" | "timeoutMs"> {
  /** The size of a page. */
  limit?: number;
  /** Sees each object as the API server gave it, with its managed fields. */
  onStored?(this: void, object: never): void;
}

export async function listAll<T>(
  api: ApiReader,
  { resource, slim, ...selectors }: Selection,
  { limit = PAGE_SIZE, onStored, ...call }: ListOptions = {},
): Promise<{ items: T[]; version: string }> {
  const items: T[] = [];
  let page: Stored | undefined;
  do {
    const query = { ...selectors, limit, continue: page?.metadata.continue };
    const answer: Stored & { items: Stored[] } = await api.send("GET", api.path(resource), { ...call, query });
    if (!Array.isArray(answer.items)) throw api.unreadable("it is not a list");
    for (const item of answer.items) onStored?.(item as never);
    items.push(...answer.items.flatMap((item) => kept<T>(item, slim) ?? []));
    page = answer;
  } while (page.metadata.continue);
  return { items, version: page.metadata.resourceVersion };
}

/**
 * Lists, then watches until it is cancelled. After a failure the watch resumes from the last version seen. The list is
 * repeated only if the server does not know that version.
 */
export function watch<T>(
  api: ApiReader,
  selection: Selection,
  watcher: Watcher<T>,
  failed: (error: unknown) => void,
): Cancel {
  const stop = new AbortController();
  const { signal } = stop;
  void (async () => {
    let version: string | undefined;
    let failures = 0;
    let refusedSince: number | undefined;
    while (!signal.aborted) {
      let watchedSince: number | undefined;
      const resumes = version !== undefined;
      try {
        version ??= await relist(api, selection, { watcher, signal, failures });
        watchedSince = performance.now();
        await streamEvents(api, selection, version, { watcher, signal, reached: (each) => (version = each) });
        refusedSince = undefined;
      } catch (error) {
        refusedSince = hasCode(error, 403) ? (refusedSince ?? performance.now()) : undefined;
        if (watcher.forbidden && performance.now() - (refusedSince ?? Infinity) >= FORBIDDEN_AFTER_MS) {
          version = undefined;
          watcher.forbidden();
        }
        if (isUnknownVersion(error)) version = undefined;
        else if (!signal.aborted) failed(error);
        // A server that rejects the version is up again, as after a restart, so list at once and without backoff.
        if (resumes && isUnknownVersion(error)) {
          failures = 0;
          continue;
        }
      }
      const wasHealthy = watchedSince !== undefined && performance.now() - watchedSince >= HEALTHY_MS;
      failures = wasHealthy ? 0 : failures + 1;
      if (failures > 0) {
        await sleep(backoffMs(failures, 250, 5000) * (1 - Math.random() / 4), undefined, { signal }).catch(() => {});
      }
    }
  })();
  return () => stop.abort();
}

/**
 * Hands the watcher a whole list, and gives the list's version. If `watch` did this itself, its variables would keep
 * the listed objects in memory for as long as it runs.
 */
async function relist<T>(
  api: ApiReader,
  selection: Selection,
  { watcher, signal, failures }: { watcher: Watcher<T>; signal: AbortSignal; failures: number },
): Promise<string> {
  // A busy API server may never finish a whole page of long histories in time.
  const limit = Math.max(Math.floor(PAGE_SIZE / 4 ** failures), SMALLEST_PAGE_SIZE);
  const { items, version } = await listAll<T>(api, selection, { signal, limit });
  watcher.replaced(items);
  return version;
}

/** Whether the server rejects a resource version as too old or, after a restore of etcd, as too new. */
function isUnknownVersion(error: unknown): boolean {
  return hasCode(error, 410) || (hasCode(error, 504) && error.message.includes("Too large resource version"));
}

/** Makes one watch request. `reached` gets each version from which a later request could resume. */
async function streamEvents<T>(
  api: ApiReader,
  { resource, slim, ...selectors }: Selection,
  version: string,
  { watcher, signal, reached }: { watcher: Watcher<T>; signal: AbortSignal; reached: (version: string) => void },
): Promise<void> {
  const response = await api.open("GET", api.path(resource), {
    query: {
      ...selectors,
      watch: true,
      resourceVersion: version,
      allowWatchBookmarks: true,
      timeoutSeconds: api.watchSeconds,
    },
    timeoutMs: (api.watchSeconds + SILENCE_SECONDS) * 1000,
    signal,
  });
  watcher.connected?.();
  for await (const line of api.lines(response, { signal })) {
    if (!line.trim()) continue;
    const event = parseEvent(line);
    if (!event) throw api.unreadable("a line of a watch is not a whole event");
    if (event.type === "ERROR") throw new ApiError(event.object.code, event.object.message);
    const item = event.type === "BOOKMARK" ? undefined : kept<T>(event.object, slim);
    if (item && event.type !== "DELETED") watcher.changed(item);
    // To the watcher, an object that `slim` now leaves out has been deleted.
    else if (event.type !== "BOOKMARK") watcher.deleted(item ?? (event.object as T));
    reached(event.object.metadata.resourceVersion);
  }
}

function parseEvent(line: string): WatchEvent | undefined {
  const { type, object } = parseObject(line) ?? {};
  if (!isObject(object)) return undefined;
  const isWhole =
    type === "ERROR"
      ? typeof object.code === "number"
      : OBJECT_EVENTS.some((each) => each === type) && isObject(object.metadata);
  return isWhole ? ({ type, object } as unknown as WatchEvent) : undefined;
}
