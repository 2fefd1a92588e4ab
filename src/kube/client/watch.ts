import { setTimeout as sleep } from "node:timers/promises";
import type { Watcher } from "../../controller/ports.js";
import { backoffMs, type Cancel } from "../../lib/clock.js";
import { KIND } from "../../api/names.js";
import type { ScheduledJob } from "../../api/scheduled-job.js";
import { currentStatus } from "../../api/stored-forms.js";
import { isObject, parseObject } from "./answers.js";
import { ApiError, hasCode } from "./api-error.js";
import type { Api, Resource } from "./api.js";

const PAGE_SIZE = 250;
const SMALLEST_PAGE_SIZE = 25;
/** The server ends each watch after this long. One that outlasts it in silence is dead. */
const WATCH_SECONDS = 20;
const SILENCE_MS = (WATCH_SECONDS + 5) * 1000;
/** A connection that lasted this long clears the count of failures. */
const HEALTHY_MS = 5000;

export interface Selection {
  resource: Resource;
  labelSelector?: string;
  fieldSelector?: string;
  /** What to keep of each object, if anything. */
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
  const { metadata } = object as Stored;
  const edits = metadata.managedFields?.filter(({ fieldsV1 }) => fieldsV1?.["f:spec"]).map(({ time }) => time);
  if (edits?.length && (metadata.generation ?? 1) > 1) metadata.editedAt = edits.sort().at(-1);
  delete metadata.managedFields;
  const job = object as ScheduledJob;
  if (job.kind === KIND) job.status = currentStatus(job);
  return object;
}

function kept<T>(object: Stored, slim: Selection["slim"]): T | undefined {
  return (slim ? slim(normalise(object) as never) : normalise(object)) as T | undefined;
}

export async function listAll<T>(
  api: Api,
  { resource, slim, ...selectors }: Selection,
  { signal, limit = PAGE_SIZE }: { signal?: AbortSignal; limit?: number } = {},
): Promise<{ items: T[]; version: string }> {
  const items: T[] = [];
  let page: Stored | undefined;
  do {
    const query = { ...selectors, limit, continue: page?.metadata.continue };
    const answer: Stored & { items: Stored[] } = await api.send("GET", api.path(resource), { query, signal });
    if (!Array.isArray(answer.items)) throw api.unreadable("it is not a list");
    items.push(...answer.items.flatMap((item) => kept<T>(item, slim) ?? []));
    page = answer;
  } while (page.metadata.continue);
  return { items, version: page.metadata.resourceVersion };
}

/** Lists, then watches, for good. After a failure it resumes, and lists again only if the server has forgotten that far back. */
export function watch<T>(
  api: Api,
  selection: Selection,
  watcher: Watcher<T>,
  failed: (error: unknown) => void,
): Cancel {
  const stop = new AbortController();
  const { signal } = stop;
  void (async () => {
    let version: string | undefined;
    let failures = 0;
    while (!signal.aborted) {
      let began = Infinity;
      const resumes = version !== undefined;
      try {
        if (version === undefined) {
          // A busy API server may never finish a whole page of long histories in time.
          const limit = Math.max(Math.floor(PAGE_SIZE / 4 ** failures), SMALLEST_PAGE_SIZE);
          const list = await listAll<T>(api, selection, { signal, limit });
          watcher.replaced(list.items);
          version = list.version;
        }
        began = performance.now();
        await streamEvents(api, selection, version, { watcher, signal, reached: (each) => (version = each) });
      } catch (error) {
        if (isUnknownVersion(error)) version = undefined;
        else if (!signal.aborted) failed(error);
        // The server is back, as after its restart, so the wait that its absence had built up is over.
        if (resumes && version === undefined) {
          failures = 0;
          continue;
        }
      }
      failures = performance.now() - began >= HEALTHY_MS ? 0 : failures + 1;
      if (failures > 0) {
        await sleep(backoffMs(failures, 250, 5000) * (1 - Math.random() / 4), undefined, { signal }).catch(() => {});
      }
    }
  })();
  return () => stop.abort();
}

/** Too old, or after a restore of etcd, too new. */
function isUnknownVersion(error: unknown): boolean {
  return hasCode(error, 410) || (hasCode(error, 504) && error.message.includes("Too large resource version"));
}

/** One watch request. `reached` gets each version from which it could go on. */
async function streamEvents<T>(
  api: Api,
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
      timeoutSeconds: WATCH_SECONDS,
    },
    timeoutMs: SILENCE_MS,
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
    // An object that is no longer kept is as good as deleted.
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
