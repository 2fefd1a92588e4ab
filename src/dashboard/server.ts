import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { readdir, readFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import { extname, join } from "node:path";
import { text } from "node:stream/consumers";
import { maskFields } from "../lib/mask-fields.js";
import { systemClock } from "../lib/system-clock.js";
import { OWNER, type AccessReviews, type Viewer } from "./access.js";
import { PageApi, type Source } from "./api.js";
import {
  assertOwnOrigin,
  assertTeamOrigin,
  assertToken,
  personOf,
  Refusal,
  SECURITY_HEADERS,
  type SignIn,
} from "./guard.js";

const LOOPBACK = "127.0.0.1";
const MAX_BODY_BYTES = 64 * 1024;

const CONTENT_TYPES: Record<string, string> = {
  ".html": "text/html; charset=utf-8",
  ".css": "text/css; charset=utf-8",
  ".js": "text/javascript; charset=utf-8",
  ".svg": "image/svg+xml",
};

interface Asset {
  type: string;
  body: Buffer | string;
}

export interface Dashboard {
  /** With the token, if one is needed, in its fragment, which a browser sends nowhere. */
  url: string;
  /** Withdraws the requests that no scheduler has taken yet. */
  close(): Promise<void>;
}

/** With `team`, a proxy signs people in. Otherwise it is for whoever has its link. */
export async function serveDashboard(
  source: Source,
  { port, anyPort = false, team }: { port: number; anyPort?: boolean; team?: SignIn & { reviews: AccessReviews } },
): Promise<Dashboard> {
  const assets = await loadAssets();
  const server = createServer();
  await listen(server, port, anyPort);

  const token = randomBytes(16).toString("base64url");
  const api = new PageApi(source, systemClock());
  const answering = new Set<Promise<void>>();

  function viewerOf(request: IncomingMessage, isAsset: boolean): Viewer {
    if (team) {
      assertTeamOrigin(request, team.url);
      return team.reviews.viewer(personOf(request, team));
    }
    assertOwnOrigin(request.headers);
    if (!isAsset) assertToken(request.headers, token);
    return OWNER;
  }

  async function route(request: IncomingMessage): Promise<Asset> {
    const { method, url = "/" } = request;
    const { pathname, searchParams } = new URL(url, `http://${LOOPBACK}`);
    const isApi = pathname.startsWith("/api/");
    const viewer = viewerOf(request, !isApi);
    const asset = method === "GET" && assets.get(pathname);
    if (asset) return asset;
    if (!isApi) throw new Refusal(404, "There is nothing here.");
    const query = method === "POST" ? await fieldsOf(request) : searchParams;
    return json(await api.answer(`${method} ${pathname.slice("/api/".length)}`, query, viewer));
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
    url: `http://${LOOPBACK}:${(server.address() as AddressInfo).port}/${team ? "" : `#token=${token}`}`,
    async close() {
      server.close();
      api.close();
      await Promise.all(answering);
      server.closeAllConnections();
    },
  };
}

/** In the body, so that a run's arguments stay out of a proxy's log. */
async function fieldsOf(request: IncomingMessage): Promise<URLSearchParams> {
  if (request.headers["transfer-encoding"]) throw new Refusal(411, "A request must state its length.");
  if (Number(request.headers["content-length"] ?? 0) > MAX_BODY_BYTES)
    throw new Refusal(413, "That is too long. The limit for a run's arguments is 2 KiB.");
  return new URLSearchParams(await text(request));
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
  return {
    type: "application/json",
    body: JSON.stringify(value, maskArgs).replace(/[\u202a-\u202e\u2066-\u2069]/g, spell),
  };
}

/** Arguments are masked as they are in the log. */
function maskArgs(key: string, value: unknown): unknown {
  return key === "args" || key === "givenArgs" ? maskFields(value) : value;
}

function send(response: ServerResponse, status: number, { type, body }: Asset): void {
  response.writeHead(status, { ...SECURITY_HEADERS, "content-type": type }).end(body);
}

/** The page's files by URL path. They are read up front, so that no request ever names a file. */
async function loadAssets(): Promise<Map<string, Asset>> {
  const assets = new Map<string, Asset>();
  const folder = join(__dirname, "static");
  for (const name of await readdir(folder)) {
    const type = CONTENT_TYPES[extname(name)];
    if (type) assets.set(name === "index.html" ? "/" : `/${name}`, { type, body: await readFile(join(folder, name)) });
  }
  return assets;
}
