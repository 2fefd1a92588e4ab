import { spawn } from "node:child_process";
import { once } from "node:events";
import { connect } from "node:net";
import { pipeline } from "node:stream";
import { setTimeout } from "node:timers/promises";
import { createServer } from "node:tls";
import { onTestFinished } from "vitest";
import { certify } from "../support/certificates.js";
import { folderWith } from "../support/folder.js";
import { oauth2ProxyCommand } from "../support/programs.js";

/** Resolves once oauth2-proxy answers at `port`, with a function that gives its log. */
export async function startProxy({ args, env, port }): Promise<() => string> {
  const [command, ...leadingArgs] = await oauth2ProxyCommand();
  const child = spawn(command, [...leadingArgs, ...args], { env });
  onTestFinished(() => void child.kill("SIGKILL"));
  let log = "";
  for (const output of [child.stdout, child.stderr]) output.on("data", (chunk) => (log += chunk));

  while (!(await fetch(`http://127.0.0.1:${port}/ping`).catch(() => undefined))?.ok) {
    await setTimeout(100);
    if (child.exitCode !== null || child.signalCode) throw new Error(`oauth2-proxy ended as it started:\n${log}`);
  }
  return () => log;
}

/** Stands for the Ingress, since the proxy's cookies are for HTTPS only. It changes no header. Gives its URL. */
export async function startTlsFront(backPort: number): Promise<string> {
  const server = createServer(await certify(folderWith({}), "front"), (client) =>
    pipeline(client, connect(backPort, "127.0.0.1"), client, () => {}),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  return `https://127.0.0.1:${server.address().port}`;
}
