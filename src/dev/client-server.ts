import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { messageOf } from "../lib/error-text.js";
import { DEV_METHODS, type DevAnswer } from "../client/dev-jobs.js";
import type { Jobs } from "../client/jobs.js";
import type { ReadLog } from "../client/run-log.js";
import { assertOwnOrigin, assertToken } from "../dashboard/guard.js";

const METHODS = [...DEV_METHODS, "readLog"] as const;

/** Lets `createClient` and the commands reach these jobs, under the same guards as the dashboard. Gives their URL. */
export async function serveClients(jobs: Jobs, readLog: ReadLog): Promise<string> {
  const served = { ...jobs, readLog };
  const token = randomBytes(16).toString("base64url");
  async function answer(request: IncomingMessage): Promise<DevAnswer> {
    assertOwnOrigin(request.headers);
    assertToken(request.headers, token);
    const method = METHODS.find((each) => `/${each}` === request.url);
    if (!method) throw new Error("There is no such method.");
    // JSON has turned undefined into null.
    const args = ((await json(request)) as unknown[]).map((each) => each ?? undefined);
    try {
      return { result: await (served[method] as (...all: unknown[]) => Promise<unknown>)(...args) };
    } catch (error) {
      return { error: messageOf(error) };
    }
  }
  const server = createServer((request, response) => {
    answer(request).then(
      (body) => response.end(JSON.stringify(body)),
      () => response.writeHead(403).end(),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/${token}`;
}
