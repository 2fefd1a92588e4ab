import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { systemClock } from "../../lib/system-clock.js";
import { PageApi, type Source } from "./api.js";
import { loadAssets, type Asset } from "./assets.js";
import { assertOwnOrigin, assertToken, Refusal, SECURITY_HEADERS } from "./guard.js";

const LOOPBACK = "127.0.0.1";

export interface Dashboard {
  /** With the token in its fragment, which a browser sends nowhere. */
  url: string;
  /** Withdraws the requests that no scheduler has taken yet. */
  close(): Promise<void>;
}

export async function serveDashboard(
  source: Source,
  { port, anyPort = false }: { port: number; anyPort?: boolean },
): Promise<Dashboard> {
  const assets = await loadAssets();
  const server = createServer();
  await listen(server, port, anyPort);

  const token = randomBytes(16).toString("base64url");
  const api = new PageApi(source, systemClock());
  const answering = new Set<Promise<void>>();

  async function route({ method, url = "/", headers }: IncomingMessage): Promise<Asset> {
    assertOwnOrigin(headers);
    const target = new URL(url, `http://${LOOPBACK}`);
    const asset = method === "GET" && assets.get(target.pathname);
    if (asset) return asset;
    if (!target.pathname.startsWith("/api/")) throw new Refusal(404, "There is nothing here.");
    assertToken(headers, token);
    return json(await api.answer(method, target));
  }

  server.on("request", (request: IncomingMessage, response: ServerResponse) => {
    const answer = route(request)
      .then(
        (asset) => send(response, 200, asset),
        (error: Error) => send(response, error instanceof Refusal ? error.status : 422, json({ error: error.message })),
      )
      .finally(() => answering.delete(answer));
    if (request.method === "POST") answering.add(answer);
  });

  return {
    url: `http://${LOOPBACK}:${(server.address() as AddressInfo).port}/#token=${token}`,
    async close() {
      server.close();
      api.close();
      await Promise.all(answering);
      server.closeAllConnections();
    },
  };
}

async function listen(server: Server, port: number, anyPort: boolean): Promise<void> {
  try {
    await once(server.listen(port, LOOPBACK), "listening");
  } catch (cause) {
    if (anyPort) return listen(server, 0, false);
    const why = (cause as NodeJS.ErrnoException).code === "EADDRINUSE" ? "is in use" : "cannot be used";
    throw new Error(`Port ${port} ${why}. Pass another with --port, or --port 0 for a free one.`, { cause });
  }
}

/** A character that overrides the direction of text is spelt out, since it could make a line read as something else. */
function json(value: unknown): Asset {
  const spell = (character: string): string => `\\\\u${character.charCodeAt(0).toString(16)}`;
  return { type: "application/json", body: JSON.stringify(value).replace(/[\u202a-\u202e\u2066-\u2069]/g, spell) };
}

function send(response: ServerResponse, status: number, { type, body }: Asset): void {
  response.writeHead(status, { ...SECURITY_HEADERS, "content-type": type }).end(body);
}
