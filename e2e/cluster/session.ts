import { spawn } from "node:child_process";
import { once } from "node:events";
import { clusterNamed, ENTRY, type Cluster } from "./cluster.js";
import { exec } from "./exec.js";

/** Aborts on Ctrl-C and SIGTERM, which then leave the process time to clean up. */
export function interruption(): AbortSignal {
  const controller = new AbortController();
  for (const signal of ["SIGINT", "SIGTERM"]) process.on(signal, () => controller.abort());
  return controller.signal;
}

export function chooseCluster(defaultName: string): Cluster {
  return clusterNamed(process.env.SCHEDULEDJOBS_CLUSTER || defaultName);
}

/**
 * Installs Chromium, PostgreSQL and Redis if the cluster is the Docker-free one, which runs as root on Debian.
 * With kind, they are left for the user to install.
 */
export async function installPrograms(cluster: Cluster): Promise<void> {
  if ((await cluster.provider()) === "dockerless") await exec("e2e/install-programs.sh", [], { show: true });
}

/** A process that takes the cluster down once this one lets go of it, or dies, even of SIGKILL. */
function downOnRelease(cluster: Cluster): () => Promise<void> {
  const guard = spawn("sh", ["-c", 'cat; exec "$0" down', ENTRY], {
    detached: true,
    stdio: ["pipe", "ignore", "inherit"],
    env: { ...process.env, SCHEDULEDJOBS_CLUSTER: cluster.name },
  });
  const exited = once(guard, "exit");
  return async () => {
    console.log(`Taking cluster ${cluster.name} down.`);
    guard.stdin.end();
    await exited;
  };
}

/** Starts the cluster for `use` and takes it down after. One that is already up is used, and left up. */
export async function withCluster(
  cluster: Cluster,
  { keep = false, signal }: { keep?: boolean; signal: AbortSignal },
  use: (borrowed: boolean) => Promise<unknown>,
): Promise<void> {
  const borrowed = await cluster.isUp();
  const release = borrowed || keep ? undefined : downOnRelease(cluster);
  try {
    console.log(borrowed ? `Using the running cluster ${cluster.name}.` : `Starting cluster ${cluster.name}.`);
    if (!borrowed) await cluster.up(signal);
    await use(borrowed);
  } catch (error) {
    if (!signal.aborted) console.error(error instanceof Error ? error.message : error);
    process.exitCode = signal.aborted ? 130 : 1;
  } finally {
    await release?.();
  }
}
