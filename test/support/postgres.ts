// A real PostgreSQL server on loopback, with its data in a folder that is removed afterwards.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, chmodSync, existsSync, mkdtempSync, readdirSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { delimiter, join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Client } from "pg";
import { exec } from "../../e2e/cluster/exec.js";
import { freePort } from "./free-port.js";

const DEBIAN = "/usr/lib/postgresql";
/** PostgreSQL refuses to run as root. */
export const SERVER_USER = process.getuid?.() === 0 ? { uid: 65534, gid: 65534 } : {};

function binFolder(): string {
  const debian = existsSync(DEBIAN) ? readdirSync(DEBIAN).map((version) => join(DEBIAN, version, "bin")) : [];
  const found = [...debian, ...process.env.PATH!.split(delimiter)].find((dir) => existsSync(join(dir, "initdb")));
  if (!found) throw new Error("This test needs a PostgreSQL server. Install one, with initdb on the PATH.");
  return found;
}

export const PSQL = (): string => join(binFolder(), "psql");

/** `settings` are those of postgresql.conf. */
export async function startPostgres(settings = {}) {
  const bin = binFolder();
  const cwd = mkdtempSync(join(tmpdir(), "scheduledjobs-postgres-"));
  chmodSync(cwd, 0o777);
  await exec(join(bin, "initdb"), ["data", "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-sync"], {
    cwd,
    ...SERVER_USER,
  });
  appendFileSync(join(cwd, "data/pg_hba.conf"), "host all all samenet trust\n");
  const port = await freePort();
  const url = `postgres://postgres@127.0.0.1:${port}/postgres`;
  const all = { port, listen_addresses: "127.0.0.1", unix_socket_directories: "", fsync: "off", ...settings };
  const flags = Object.entries(all).map(([name, value]) => `--${name}=${value}`);

  async function query(text: string, values?: unknown[]) {
    const client = new Client(url);
    await client.connect();
    try {
      return (await client.query(text, values)).rows;
    } finally {
      await client.end();
    }
  }

  let stop: (signal?: NodeJS.Signals) => Promise<unknown>;
  async function start() {
    const server = spawn(join(bin, "postgres"), ["-D", "data", ...flags], { cwd, stdio: "ignore", ...SERVER_USER });
    const exited = once(server, "exit");
    stop = (signal = "SIGINT") => (server.kill(signal), exited);
    while (!(await query("select 1").catch(() => undefined))) {
      if (server.exitCode !== null) throw new Error(`PostgreSQL ended with ${server.exitCode}.`);
      await sleep(50);
    }
  }

  await start();
  return {
    url,
    port,
    query,
    start,
    /** SIGQUIT is a crash, from which the next start has to recover. */
    stop: (signal?: NodeJS.Signals) => stop(signal),
    async close() {
      await stop();
      rmSync(cwd, { recursive: true });
    },
  };
}
