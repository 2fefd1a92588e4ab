import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer, type IncomingMessage, type Server, type ServerResponse } from "node:http";
import type { AddressInfo } from "node:net";
import type { Clock } from "../../lib/clock.js";
import { systemClock } from "../../lib/system-clock.js";
import { findRun } from "../../sdk/client/job-state.js";
import { JobsClient } from "../../sdk/client/jobs-client.js";
import type { Jobs } from "../../sdk/client/jobs.js";
import type { ReadLog } from "../../sdk/client/run-log.js";
import { quote } from "../../time/errors.js";
import { ACTIONS } from "./actions.js";
import { loadAssets, type Asset } from "./assets.js";
import { assertOwnOrigin, assertToken, Refusal, SECURITY_HEADERS } from "./guard.js";
import { LiveJobs, locate } from "./live-jobs.js";
import { detail, overview, type Setting } from "./present.js";
import type { Action, Frame } from "./views.js";

const LOOPBACK = "127.0.0.1";

export interface Source {
  jobs: Jobs;
  readLog: ReadLog;
  place: Frame["place"];
  warnings?: () => string[];
  clock?: Clock;
}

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
  const { jobs, clock = systemClock() } = source;
  const assets = await loadAssets();
  const server = createServer();
  await listen(server, port, anyPort);

  const token = randomBytes(16).toString("base64url");
  const live = new LiveJobs(jobs, clock);
  const closing = new AbortController();
  const answering = new Set<Promise<void>>();

  async function callApi(method: string | undefined, { pathname, searchParams: query }: URL): Promise<unknown> {
    const [, , collection, name, verb = "", ...excess] = pathname.split("/").map(decodeURIComponent);
    if (collection !== "jobs" || excess.length > 0) throw new Refusal(404, "There is nothing here.");
    if (method === "POST" && name && Object.hasOwn(ACTIONS, verb)) {
      const target = locate(jobs, name);
      return ACTIONS[verb as Action](new JobsClient(target.jobs, clock), target.name, {
        query,
        signal: closing.signal,
      });
    }
    if (method !== "GET" || !["", "log"].includes(verb)) throw new Refusal(405, "That cannot be done here.");

    await live.loaded;
    const warnings = [...live.warnings(), ...(source.warnings?.() ?? [])];
    const setting: Setting = { place: source.place, now: clock.now(), warnings, idOf: (job) => live.idOf(job) };
    if (!name) return overview(live.all(), query, setting);
    const job = live.get(name);
    if (!job) throw new Refusal(404, `There is no job ${quote(name)}. It may have been deleted.`);
    return verb === "log" ? source.readLog(job, findRun(job, query.get("run") ?? "")) : detail(job, query, setting);
  }

  async function route({ method, url = "/", headers }: IncomingMessage): Promise<Asset> {
    assertOwnOrigin(headers);
    const target = new URL(url, `http://${LOOPBACK}`);
    const asset = method === "GET" && assets.get(target.pathname);
    if (asset) return asset;
    if (!target.pathname.startsWith("/api/")) throw new Refusal(404, "There is nothing here.");
    assertToken(headers, token);
    return json(await callApi(method, target));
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
      live.stop();
      closing.abort();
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

function json(value: unknown): Asset {
  return { type: "application/json", body: JSON.stringify(value) };
}

function send(response: ServerResponse, status: number, { type, body }: Asset): void {
  response.writeHead(status, { ...SECURITY_HEADERS, "content-type": type }).end(body);
}
