import { request as httpRequest, type Agent, type IncomingMessage } from "node:http";
import { request as httpsRequest, type RequestOptions } from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { Watcher } from "../../controller/ports.js";
import type { Cancel } from "../../lib/clock.js";
import { messageOf } from "../../lib/error-text.js";
import { toGoJson } from "../../lib/exact-json.js";
import { linesOf } from "../../lib/lines.js";
import { API_VERSION, PLURAL } from "../../api/names.js";
import { isObject, parseObject, statusOf } from "./answers.js";
import { ApiError, refusal } from "./api-error.js";
import type { Connection } from "./connection.js";
import { watch, type Selection } from "./watch.js";

const GROUPS = {
  [PLURAL]: `/apis/${API_VERSION}`,
  leases: "/apis/coordination.k8s.io/v1",
  jobs: "/apis/batch/v1",
  cronjobs: "/apis/batch/v1",
  secrets: "/api/v1",
  pods: "/api/v1",
  podtemplates: "/api/v1",
  events: "/api/v1",
};

export type Resource = keyof typeof GROUPS;

/** Whether the path leads to stored objects, unlike that of an access review or of the OpenAPI document. */
function isResourcePath(path: string): boolean {
  return Object.values(GROUPS).some((group) => path.startsWith(`${group}/`));
}

export interface Call {
  query?: Record<string, string | number | boolean | undefined>;
  body?: unknown;
  /** Defaults to JSON. */
  contentType?: string;
  /** How long the connection may be silent. */
  timeoutMs?: number;
  signal?: AbortSignal;
}

const FRESH_ANSWER_MS = 5000;
/** As often as kubectl asks again when it is told to wait. */
const MAX_RETRIES = 10;
const LONGEST_RETRY_AFTER_SECONDS = 60;

export const MERGE_PATCH = "application/merge-patch+json";
export const JSON_PATCH = "application/json-patch+json";

/** Plain JSON over one pool of kept-alive connections. Every failure is an ApiError. */
export class Api {
  readonly namespace: string;
  readonly context: string | undefined;
  private readonly agent: Agent;
  /** The server's wall clock less our monotonic one, as of its latest answer. */
  private serverClock = { offset: Date.now() - performance.now() };

  constructor(
    private readonly connection: Connection,
    private readonly options: { timeoutMs?: number; failed?: (error: ApiError) => void } = {},
  ) {
    this.namespace = connection.namespace;
    this.context = connection.context;
    this.agent = connection.createAgent();
  }

  /** The time for judging the server's own timestamps, whatever this machine's clock says. It lags a little. */
  serverTime(): number {
    return this.serverClock.offset + performance.now();
  }

  /** The same connections, for another namespace. With none, paths reach all namespaces. */
  inNamespace(namespace: string): Api {
    return Object.assign(Object.create(this) as Api, { namespace });
  }

  /** The same server, over connections of its own. */
  separate(timeoutMs: number): Api {
    const api = new Api(this.connection, { ...this.options, timeoutMs });
    api.serverClock = this.serverClock;
    return api;
  }

  close(): void {
    this.agent.destroy();
  }

  watch<T>(selection: Selection, watcher: Watcher<T>, failed: (error: unknown) => void): Cancel {
    return watch(this, selection, watcher, failed);
  }

  /** Such as `path("pods")` or `path("scheduledjobs", name, "status")`. */
  path(resource: Resource, ...rest: string[]): string {
    const scope = this.namespace ? ["namespaces", this.namespace] : [];
    return [GROUPS[resource], ...[...scope, resource, ...rest].map(encodeURIComponent)].join("/");
  }

  async send<T>(method: "GET" | "POST" | "PUT" | "PATCH" | "DELETE", path: string, call: Call = {}): Promise<T> {
    const response = await this.open(method, path, call);
    const body = await this.guarded(call, () => text(response));
    const answer = parseObject(body);
    if (!answer) throw this.unreadable(body ? "it is not a whole JSON object" : "it is empty");
    if (isResourcePath(path) && !isObject(answer.metadata)) throw this.unreadable("it is not a Kubernetes object");
    return answer as T;
  }

  /** The lines of a response from `open`, which is closed when the loop over them ends. See `linesOf` for the limit. */
  async *lines(
    response: IncomingMessage,
    { signal, maxLength }: { signal?: AbortSignal; maxLength?: number } = {},
  ): AsyncGenerator<string> {
    try {
      yield* linesOf(response, maxLength);
    } catch (cause) {
      throw this.unreachable(cause, signal);
    }
  }

  /** The error for an answer that makes no sense. It counts as no answer, so that callers try again. */
  unreadable(why: string): ApiError {
    const message = `The answer of the API server at ${this.connection.server}, or of a proxy, cannot be read: ${why}`;
    return this.noted(new ApiError(0, message));
  }

  /** A successful response, for its body to be read as it comes. */
  async open(method: string, path: string, call: Call = {}, retries = 0): Promise<IncomingMessage> {
    const { refused, ...credentials } = await this.connection.options().catch((error: unknown) => {
      throw this.noted(new ApiError(401, messageOf(error)));
    });
    const sentAt = performance.now();
    const response = await this.guarded(call, () => this.request(method, path, call, credentials));
    // An answer that lay unread while a handler blocked this process tells a time long past.
    const serverTime = Date.parse(response.headers.date ?? "");
    if (!Number.isNaN(serverTime) && performance.now() - sentAt < FRESH_ANSWER_MS) {
      this.serverClock.offset = serverTime - performance.now();
    }
    const code = response.statusCode ?? 0;
    if (code < 300) return response;
    const status = statusOf(code, await this.guarded(call, () => text(response)));
    const error = refusal(code, path, status);
    // Callers take a 404 as proof that an object is gone, which a proxy that has lost its route cannot know.
    if (error.code === 404 && isResourcePath(path) && status.kind !== "Status") throw this.unreadable(status.message);
    this.noted(error);
    if (code === 401) refused?.();
    // A 429 has changed nothing. After any other code, only a read is sure to be safe to repeat.
    const isRepeatable = retries < MAX_RETRIES && (code === 429 || (code >= 500 && method === "GET"));
    const waitSeconds = Number(response.headers["retry-after"]);
    if (!isRepeatable || !(waitSeconds <= LONGEST_RETRY_AFTER_SECONDS)) throw error;
    await this.guarded(call, () => sleep(waitSeconds * 1000, undefined, { signal: call.signal }));
    return this.open(method, path, call, retries + 1);
  }

  private request(method: string, path: string, call: Call, credentials: RequestOptions): Promise<IncomingMessage> {
    const url = new URL(this.connection.server + path);
    for (const [key, value] of Object.entries(call.query ?? {})) {
      if (value !== undefined) url.searchParams.set(key, String(value));
    }
    const timeout = call.timeoutMs ?? this.options.timeoutMs ?? 15_000;
    const headers = {
      ...(credentials.headers as Record<string, string> | undefined),
      "user-agent": "scheduledjobs",
      "content-type": call.contentType ?? "application/json",
    };
    // The test of a JSON patch compares text as it is spelled, so a "<" would never match what is stored.
    const encode = call.contentType === JSON_PATCH ? toGoJson : JSON.stringify;
    const body = call.body === undefined ? undefined : encode(call.body);
    return new Promise((resolve, reject) => {
      let response: IncomingMessage | undefined;
      const request = (url.protocol === "https:" ? httpsRequest : httpRequest)(
        url,
        { agent: this.agent, ...credentials, method, headers, timeout, signal: call.signal },
        (incoming) => resolve((response = incoming)),
      );
      request.on("error", reject).on("timeout", () => {
        (response ?? request).destroy(new Error(`no answer for ${timeout / 1000}s`));
        // Whatever silenced this connection has probably silenced the idle ones too.
        for (const socket of Object.values(this.agent.freeSockets).flat()) socket?.destroy();
      });
      // Node frames no body for a DELETE unless it is told the length.
      if (body !== undefined) request.setHeader("content-length", Buffer.byteLength(body));
      request.end(body);
    });
  }

  private async guarded<T>({ signal }: Call, work: () => Promise<T>): Promise<T> {
    try {
      return await work();
    } catch (cause) {
      throw this.unreachable(cause, signal);
    }
  }

  private unreachable(cause: unknown, signal: AbortSignal | undefined): ApiError {
    const { message, code } = cause as NodeJS.ErrnoException;
    const error = new ApiError(0, `The API server at ${this.connection.server} cannot be reached: ${message || code}`);
    return signal?.aborted ? error : this.noted(error);
  }

  private noted(error: ApiError): ApiError {
    this.options.failed?.(error);
    return error;
  }
}
