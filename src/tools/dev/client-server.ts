import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage } from "node:http";
import type { AddressInfo } from "node:net";
import { json } from "node:stream/consumers";
import { DEV_METHODS } from "../../sdk/client/dev-jobs.js";
import type { Jobs } from "../../sdk/client/jobs.js";
import { assertOwnOrigin, assertToken } from "../dashboard/guard.js";

/** Lets the app's `createClient` reach these jobs, under the same guards as the dashboard. Gives the URL for it. */
export async function serveClients(jobs: Jobs): Promise<string> {
  const token = randomBytes(16).toString("base64url");
  async function answer(request: IncomingMessage): Promise<string> {
    assertOwnOrigin(request.headers);
    assertToken(request.headers, token);
    const method = DEV_METHODS.find((each) => `/${each}` === request.url);
    if (!method) throw new Error("There is no such method.");
    // JSON has turned undefined into null.
    const args = ((await json(request)) as unknown[]).map((each) => each ?? undefined);
    return JSON.stringify({ result: await (jobs[method] as (...all: unknown[]) => Promise<unknown>)(...args) });
  }
  const server = createServer((request, response) => {
    answer(request).then(
      (body) => response.end(body),
      () => response.writeHead(403).end(),
    );
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}/${token}`;
}
