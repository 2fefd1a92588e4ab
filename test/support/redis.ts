import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { freePort } from "./free-port.js";

/** A real Redis server on loopback, which keeps nothing on disk. */
export async function startRedis() {
  const port = await freePort();
  const flags = ["--port", String(port), "--bind", "127.0.0.1", "--save", ""];
  const server = spawn("redis-server", flags, { stdio: ["ignore", "pipe", "inherit"] });
  await once(server, "spawn");
  const exited = once(server, "exit");
  for await (const line of createInterface({ input: server.stdout })) if (line.includes("Ready to accept")) break;
  server.stdout.resume();
  return { port, close: () => (server.kill(), exited) };
}
