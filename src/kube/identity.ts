import { createHash, randomBytes } from "node:crypto";
import { readFile, readlink } from "node:fs/promises";
import { hostname } from "node:os";
import type { SchedulerProcess } from "../api/scheduled-job.js";
import { formatInstant } from "../schedule/instant.js";
import { ignoring } from "./client/api-error.js";
import type { Api } from "./client/api.js";
import type { Pod } from "./objects.js";

const OWN_NAMESPACE = "/var/run/secrets/kubernetes.io/serviceaccount/namespace";

/** Who this process is, in terms that let another replica tell later whether it has gone. */
export async function identify(api: Api): Promise<{ process: SchedulerProcess; serviceAccount?: string }> {
  const pod = await ownPod(api);
  const containers = pod?.spec.containers ?? [];
  const container =
    pod && (process.env.SCHEDULEDJOBS_CONTAINER ?? (containers.length === 1 ? containers[0]?.name : undefined));
  const self = {
    id: randomBytes(4).toString("hex"),
    name: pod?.metadata.name ?? `${hostname()}:${process.pid}`,
    host: await pidScope(pod),
    pid: process.pid,
    startedAt: formatInstant(Math.floor(performance.timeOrigin)),
    podUid: pod?.metadata.uid,
    container,
    image: containers.find(({ name }) => name === container)?.image,
  };
  return { process: self, serviceAccount: pod?.spec.serviceAccountName };
}

/**
 * Checks that this process really is in a Pod. Other replicas take a missing Pod as proof that its process has ended,
 * which would be wrong if the name had never been a Pod's.
 */
async function ownPod(api: Api): Promise<Pod | undefined> {
  const namespace = await readFile(OWN_NAMESPACE, "utf8").catch(() => undefined);
  if (namespace !== api.namespace) return undefined;
  return api.send<Pod>("GET", api.path("pods", process.env.POD_NAME ?? hostname())).catch(ignoring(404));
}

/**
 * Identifies the processes that can see each other's PIDs. The host name is not enough, since containers can share one.
 */
async function pidScope(pod: Pod | undefined): Promise<string> {
  const linux =
    process.platform === "linux"
      ? [await readFile("/proc/sys/kernel/random/boot_id", "utf8"), await readlink("/proc/self/ns/pid")]
      : [];
  return createHash("sha256")
    .update([hostname(), pod?.metadata.uid, ...linux].join("\n"))
    .digest("hex")
    .slice(0, 16);
}
