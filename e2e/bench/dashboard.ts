// The team's dashboard, asked as its pages ask, with this process in place of the proxy.
import { setTimeout as sleep } from "node:timers/promises";
import { freePort } from "../../test/support/free-port.js";
import { report, spread, until, type Bench } from "./bench.js";
import { dueTogether } from "./due-together.js";
import { Scheduler } from "./scheduler.js";
import { waitingStatus } from "./statuses.js";

const OPEN_FOR_MS = 60_000;

export async function startTeamDashboard({ api, namespace, kubeconfig }: Bench, users: string[]) {
  await api.send("POST", `/apis/rbac.authorization.k8s.io/v1/namespaces/${namespace}/rolebindings`, {
    body: {
      metadata: { name: "team" },
      roleRef: { kind: "ClusterRole", name: "edit" },
      subjects: users.map((name) => ({ kind: "User", name })),
    },
  });
  const url = `http://127.0.0.1:${await freePort()}`;
  const flags = ["--url", url, "--user-header", "x-user", "--port", new URL(url).port, "--scheduler", "default"];
  const server = new Scheduler([
    "dist/cli/main.js",
    "dashboard",
    ...flags,
    "-n",
    namespace,
    "--kubeconfig",
    kubeconfig,
  ]);
  async function get(user: string, route: string) {
    const began = performance.now();
    const response = await fetch(`${url}/api/${route}`, { headers: { "x-user": user } });
    const body = await response.json();
    if (!response.ok) throw new Error(body.error);
    return { body, ms: Math.round(performance.now() - began) };
  }
  await until(() => get(users[0]!, "frame").catch(() => undefined), 500);
  return { get, server, stop: () => server.stop("SIGTERM") };
}

export async function manyPages(bench: Bench, pages = 50, count = 10_000): Promise<void> {
  const jobs = await dueTogether(bench, count);
  await jobs.writeAll(await jobs.list(), (job) => waitingStatus(job, Date.now() + 3_600_000, false));
  const countReviews = () => bench.sumOf(/^apiserver_request_total.*resource="(local)?subjectaccessreviews"/);
  const [watches, reviews] = [await bench.countWatches(), await countReviews()];
  const users = Array.from({ length: pages }, (_, index) => `user-${index}`);
  const { get, server, stop } = await startTeamDashboard(bench, users);

  const [times, cpuMs, end] = [[], server.cpuMs(), Date.now() + OPEN_FOR_MS];
  await Promise.all(
    users.map(async (user, index) => {
      await sleep((index * 1000) / pages);
      for (; Date.now() < end; await sleep(1000)) times.push((await get(user, "jobs")).ms);
    }),
  );
  report(`${pages} people's pages over ${count} jobs, for ${OPEN_FOR_MS / 1000} s`, spread(times));
  report(
    "Watches, and access reviews",
    `${(await bench.countWatches()) - watches}, ${(await countReviews()) - reviews}`,
  );
  const share = Math.round((100 * (server.cpuMs() - cpuMs)) / OPEN_FOR_MS);
  report("The dashboard's process", `${share}% of a core, ${server.memoryMb().peak} MB at peak`);
  await stop();
}
