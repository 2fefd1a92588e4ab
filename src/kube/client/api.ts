import { request as httpRequest, type Agent, type IncomingMessage } from "node:http";
import { request as httpsRequest, type RequestOptions } from "node:https";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import type { Watcher } from "../../controller/ports.js";
import type { Cancel } from "../../lib/clock.js";
import { messageOf } from "../../lib/error-text.js";
import { toGoJson } from "../../lib/exact-json.js";
import { linesOf } from "../../lib/lines.js";
import { isObject, parseObject, statusOf } from "./answers.js";
import { ApiError, refusal } from "./api-error.js";
import type { Connection } from "./connection.js";
import { GROUP_PATHS, isResourcePath, type Call, type Resource } from "./requests.js";
import { watch, watchSecondsFor, type Selection } from "./watch.js";

/** The `Date` header of a slower answer is not trusted: a handler may have blocked this process while it lay unread. */
const FRESH_ANSWER_MS = 5000;
/** kubectl also repeats a request this many times when the server tells it to wait. */
const MAX_RETRIES = 10;
const LONGEST_RETRY_AFTER_SECONDS = 60;

export const MERGE_PATCH = "application/merge-patch+json";
export const JSON_PATCH = "application/json-patch+json";

/** Plain JSON over one pool of kept-alive connections. Every failure is an ApiError. */
export class Api {
  readonly namespace: string;
  readonly context: string | undefined;
  readonly watchSeconds: number;
  private readonly agent: Agent;
  /** The server's wall clock minus our monotonic clock, as of the server's latest answer. */
  private serverClock = { offset: Date.now() - performance.now() };

  constructor(
    private readonly connection: Connection,
    private readonly options: { timeoutMs?: number; watchSeconds?: number; failed?: (error: ApiError) => void } = {},
  ) {
    this.namespace = connection.namespace;
    this.context = connection.context;
    this.watchSeconds = options.watchSeconds ?? watchSecondsFor(1);
    this.agent = connection.createAgent();
  }

  /** The server's time, a little late. Compare the server's timestamps with this, since our own clock may be wrong. */
  serverTime(): number {
    return this.serverClock.offset + performance.now();
  }

  /** An Api for another namespace, over the same connections. The empty namespace stands for all namespaces. */
  inNamespace(namespace: string): Api {
    return Object.assign(Object.create(this) as Api, { namespace });
  }

  /** An Api for the same server, over connections of its own. */
  separate(timeoutMs: number): Api {
    const api = new Api(this.connection, { failed: this.options.failed, timeoutMs });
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
    return [GROUP_PATHS[resource], ...[...scope, resource, ...rest].map(encodeURIComponent)].join("/");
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

  /** The error for an answer that cannot be read. Its code is that of no answer, so that callers try again. */
  unreadable(why: string): ApiError {
    const message = `The answer of the API server at ${this.connection.server}, or of a proxy, cannot be read: ${why}`;
    return this.reported(new ApiError(0, message));
  }

  /** Gives a successful response whose body is still unread, so that the caller can stream it. */
  async open(method: string, path: string, call: Call = {}, retries = 0): Promise<IncomingMessage> {
    const { refused, unanswered, ...credentials } = await this.connection.options().catch((error: unknown) => {
      throw this.reported(new ApiError(401, messageOf(error)));
    });
    const sentAt = performance.now();
    const response = await this.request(method, path, call, credentials).catch((cause: unknown) => {
      unanswered?.();
      throw this.unreachable(cause, call.signal);
    });
    if (performance.now() - sentAt < FRESH_ANSWER_MS) this.setServerClock(response.headers.date);
    const code = response.statusCode ?? 0;
    if (code < 300) return response;
    const status = statusOf(code, await this.guarded(call, () => text(response)));
    const error = refusal(code, path, status);
    // Callers take a 404 as proof that an object is gone, which a proxy that has lost its route cannot know.
    if (error.code === 404 && isResourcePath(path) && status.kind !== "Status") throw this.unreadable(status.message);
    this.reported(error);
    if (code === 401) refused?.();
    // A 429 has changed nothing. After any other code, only a read is sure to be safe to repeat.
    const isRepeatable = retries < MAX_RETRIES && (code === 429 || (code >= 500 && method === "GET"));
    const waitSeconds = retryAfterSeconds(response);
    if (!isRepeatable || waitSeconds === undefined || waitSeconds > LONGEST_RETRY_AFTER_SECONDS) throw error;
    await this.guarded(call, () => sleep(waitSeconds * 1000, undefined, { signal: call.signal }));
    return this.open(method, path, call, retries + 1);
  }

  private setServerClock(date: string | undefined): void {
    if (!date) return;
    const time = Date.parse(date);
    if (!Number.isNaN(time)) this.serverClock.offset = time - performance.now();
  }

  private async request(
    method: string,
    path: string,
    call: Call,
    credentials: RequestOptions,
  ): Promise<IncomingMessage> {
    const url = new URL(this.connection.server + path);
    for (const [key, value] of Object.entries(call.query ?? {})) {
      if (value !== undefined) url.searchParams.set(key, String(value));
    }
    const timeout = call.timeoutMs ?? this.options.timeoutMs ?? 15_000;
    const headers = {
      ...(credentials.headers as Record<string, string> | undefined),
      "user-agent": "scheduledjobs",
      "content-type": call.contentType ?? "application/json",
      ...(call.accept && { accept: call.accept }),
    };
    // The "test" of a JSON patch compares JSON text. Go stores a "<" escaped, so a plain one would never match.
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
      // Without a length, Node sends the body of a DELETE in a form that the server cannot read.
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
    return signal?.aborted ? error : this.reported(error);
  }

  private reported(error: ApiError): ApiError {
    this.options.failed?.(error);
    return error;
  }
}

/** Gives undefined if the header is missing, or is a date, which the API server never sends. */
function retryAfterSeconds({ headers }: IncomingMessage): number | undefined {
  const seconds = Number(headers["retry-after"]);
  return Number.isNaN(seconds) ? undefined : seconds;
}
