// Runs as text, which `npm run generate` makes from this file. So it may import only Node's own modules.
import { writeSync } from "node:fs";
import { createServer, type ServerResponse } from "node:http";
import { Session } from "node:inspector";
import type { AddressInfo } from "node:net";
import { parentPort, workerData } from "node:worker_threads";

export interface WatchdogSetup {
  port: number | undefined;
  /** Shared with the main thread, which writes it. See `Watchdog`. */
  pulse: Record<"beats" | "holder" | "allowanceMs", Float64Array>;
  /** What to log on ending the process. */
  lastWords: string;
}

export type ToWatchdog =
  | { kind: "ready"; ready: boolean }
  | { kind: "watch"; id: number; runId: string }
  | { kind: "unwatch"; id: number }
  | { kind: "metrics"; body: string };

export type FromWatchdog = { kind: "started"; port: number | undefined } | { kind: "scrape" };

const LOOK_MS = 500;
/** Extra time after an attempt's allowance, in which the main thread can still end the process in good order. */
const DELAY_MS = 3000;

const { port, pulse, lastWords } = workerData as WatchdogSetup;
const runIds = new Map<number, string>();
const scrapes = new Set<ServerResponse>();
let looking: NodeJS.Timeout | undefined;
let ready = false;
let stuck = false;

function post(message: FromWatchdog): void {
  parentPort?.postMessage(message);
}

/**
 * Counts timer ticks and not elapsed time, so that a pause of the whole process is not taken for a blocked main thread.
 */
function keepLooking(): NodeJS.Timeout {
  let beats = pulse.beats[0];
  let blockedMs = 0;
  return setInterval(() => {
    blockedMs = beats === pulse.beats[0] ? blockedMs + LOOK_MS : 0;
    beats = pulse.beats[0];
    const allowanceMs = Math.max(pulse.allowanceMs[0] ?? 0, 0);
    if (blockedMs >= allowanceMs + DELAY_MS && !stuck) endProcess(runIds.get(pulse.holder[0] ?? 0));
  }, LOOK_MS);
}

function endProcess(runId: string | undefined): void {
  stuck = true;
  try {
    writeSync(2, `${JSON.stringify({ level: "fatal", time: new Date(), runId, msg: lastWords })}\n`);
  } catch {
    // The process must end even if its log cannot be written.
  }
  process.kill(process.pid, "SIGKILL");
  // The first process of a container cannot kill itself. The inspector can interrupt any JavaScript, and if native code
  // is blocking, /healthz fails and the kubelet restarts the container.
  const session = new Session();
  session.connectToMainThread();
  session.post("Runtime.evaluate", { expression: "process.reallyExit(1)" });
}

parentPort?.on("message", (messages: ToWatchdog[]) => messages.forEach(receive));

function receive(message: ToWatchdog): void {
  switch (message.kind) {
    case "ready":
      ready = message.ready;
      break;
    case "watch":
      if (runIds.size === 0) looking = keepLooking();
      runIds.set(message.id, message.runId);
      break;
    case "unwatch":
      runIds.delete(message.id);
      if (runIds.size === 0) clearInterval(looking);
      break;
    case "metrics":
      for (const scrape of scrapes)
        scrape.writeHead(200, { "content-type": "text/plain; version=0.0.4; charset=utf-8" }).end(message.body);
      scrapes.clear();
  }
}

const server = createServer((request, response) => {
  const answer = (holds: boolean, otherwise: string): void =>
    void response.writeHead(holds ? 200 : 503).end(holds ? "ok\n" : otherwise);
  switch (request.url?.split("?")[0]) {
    case "/healthz":
      return answer(!stuck, "a handler is blocking the process past its timeout\n");
    case "/readyz":
      return answer(ready, "starting, draining or unable to lead: see the log\n");
    case "/metrics":
      scrapes.add(response.on("close", () => scrapes.delete(response)));
      return post({ kind: "scrape" });
    default:
      response.writeHead(404).end("try /healthz, /readyz or /metrics\n");
  }
});

if (port === undefined) post({ kind: "started", port });
else server.listen(port, () => post({ kind: "started", port: (server.address() as AddressInfo).port }));
