import { writeSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import { Session } from "node:inspector";
import type { AddressInfo } from "node:net";
import { parentPort, workerData } from "node:worker_threads";
import type { Cancel } from "../../lib/clock.js";
import { systemClock } from "../../lib/system-clock.js";

export interface SentinelSetup {
  port: number | undefined;
}

export type ToSentinel =
  | { kind: "ready"; ready: boolean }
  | { kind: "guard"; id: number; runId: string; limitMs: number }
  | { kind: "unguard"; id: number }
  | { kind: "metrics"; body: string };

export type FromSentinel = { kind: "started"; port: number | undefined } | { kind: "scrape" };

const { port } = workerData as SentinelSetup;
const clock = systemClock();
const guards = new Map<number, Cancel>();
const scrapes = new Set<ServerResponse>();
let ready = false;
let stuck = false;

function post(message: FromSentinel): void {
  parentPort?.postMessage(message);
}

function endProcess(runId: string): void {
  const msg = "a handler is blocking the process past its timeout; ending it";
  writeSync(2, `${JSON.stringify({ level: "fatal", time: new Date(), runId, msg })}\n`);
  stuck = true;
  process.kill(process.pid, "SIGKILL");
  // A container's first process cannot kill itself. The inspector interrupts any JavaScript, and /healthz covers native code.
  const session = new Session();
  session.connectToMainThread();
  session.post("Runtime.evaluate", { expression: "process.reallyExit(1)" });
}

parentPort?.on("message", (message: ToSentinel) => {
  switch (message.kind) {
    case "ready":
      ready = message.ready;
      break;
    case "guard":
      guards.set(
        message.id,
        clock.after(message.limitMs, () => endProcess(message.runId)),
      );
      break;
    case "unguard":
      guards.get(message.id)?.();
      guards.delete(message.id);
      break;
    case "metrics":
      for (const scrape of scrapes)
        scrape.writeHead(200, { "content-type": "text/plain; version=0.0.4; charset=utf-8" }).end(message.body);
      scrapes.clear();
  }
});

const server = createServer((request, response) => {
  const answer = (holds: boolean, otherwise: string): void =>
    void response.writeHead(holds ? 200 : 503).end(holds ? "ok\n" : otherwise);
  switch (request.url?.split("?")[0]) {
    case "/healthz":
      return answer(!stuck, "a handler is blocking the process past its timeout\n");
    case "/readyz":
      return answer(ready, "starting or draining\n");
    case "/metrics":
      scrapes.add(response.on("close", () => scrapes.delete(response)));
      return post({ kind: "scrape" });
    default:
      response.writeHead(404).end("try /healthz, /readyz or /metrics\n");
  }
});

if (port === undefined) post({ kind: "started", port });
else server.listen(port, () => post({ kind: "started", port: (server.address() as AddressInfo).port }));
