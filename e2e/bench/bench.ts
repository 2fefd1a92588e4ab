import { randomBytes } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { text } from "node:stream/consumers";
import { Api } from "../../src/kube/client/api.js";
import { connect } from "../../src/kube/client/connection.js";
import { toManifest, type ScheduledJob, type ScheduledJobSpec } from "../../src/api/scheduled-job.js";
import { clusterNamed } from "../cluster/cluster.js";
import { setup as installCrd } from "../cluster/install-crd.js";
import { Scheduler } from "./scheduler.js";

export type Bench = Awaited<ReturnType<typeof openBench>>;

/** A namespace of its own, and the scheduler processes started in it. */
export async function openBench() {
  const kubeconfig = process.env.SCHEDULEDJOBS_TEST_KUBECONFIG;
  if (!kubeconfig) throw new Error("Run this with npm run bench.");
  await installCrd();
  const namespace = `bench-${randomBytes(3).toString("hex")}`;
  const api = new Api(await connect({ kubeconfig, namespace }), { timeoutMs: 120_000 });
  await api.send("POST", "/api/v1/namespaces", { body: { metadata: { name: namespace } } });
  const namespacePath = `/api/v1/namespaces/${namespace}`;
  const schedulers: Scheduler[] = [];

  async function startScheduler(flags: string[] = [], nodeFlags: string[] = []): Promise<Scheduler> {
    const work = ["dist/cli/main.js", "work", "--app", "deploy/example", "--port", "0"];
    const node = ["--require", "./e2e/bench/log-writes.cjs", ...nodeFlags];
    const scheduler = new Scheduler([...node, ...work, "--kubeconfig", kubeconfig!, "-n", namespace, ...flags]);
    schedulers.push(scheduler);
    await scheduler.logs("started");
    return scheduler;
  }
  /** Of those lines of the API server's own metrics. */
  async function sumOf(series: RegExp): Promise<number> {
    const lines = (await text(await api.open("GET", "/metrics"))).split("\n").filter((line) => series.test(line));
    return lines.reduce((sum, line) => sum + Number(line.split(" ").at(-1)), 0);
  }
  const stopSchedulers = () =>
    Promise.all(
      schedulers
        .splice(0)
        .reverse()
        .map((each) => each.stop("SIGTERM")),
    );

  return {
    api,
    namespace,
    kubeconfig,
    startScheduler,
    stopSchedulers,
    cluster: clusterNamed(process.env.SCHEDULEDJOBS_CLUSTER!),
    async startPair(flags: string[] = []): Promise<[Scheduler, Scheduler]> {
      const leader = await startScheduler(flags);
      await leader.logs("leading");
      return [leader, await startScheduler(flags)];
    },
    /** The same at one moment, so that neither has to list the jobs while the other reserves them. */
    async startTogether(flags: string[] = []): Promise<[Scheduler, Scheduler]> {
      const pair = await Promise.all([startScheduler(flags), startScheduler(flags)]);
      const leader = await until(() => pair.find((each) => each.logged("leading").length > 0));
      return [leader, pair.find((each) => each !== leader)!];
    },
    createJob: (name: string, spec: Partial<ScheduledJobSpec>) =>
      api.send<ScheduledJob>("POST", api.path("scheduledjobs"), {
        body: toManifest(name, { handler: "./jobs.js#syncOrders", ...spec }),
      }),
    /** Resolves once a leader has seen the job. */
    untilSeen: (name: string) =>
      until(async () => (await api.send("GET", api.path("scheduledjobs", name))).status.cursor, 500),
    sumOf,
    /** Of writes to what a scheduler can write, the Lease aside. */
    countWrites: () =>
      sumOf(/^apiserver_request_total.*resource="(scheduledjobs|events|jobs|pods)".*verb="(?!GET|LIST|WATCH)/),
    /** Of the kinds that a scheduler watches. */
    countWatches: () =>
      sumOf(/^apiserver_longrunning_requests.*resource="(scheduledjobs|cronjobs|jobs|pods|leases)".*verb="WATCH"/),
    deleteNamespace: () => api.send("DELETE", namespacePath),
    isNamespaceGone: () =>
      api.send("GET", namespacePath).then(
        () => false,
        () => true,
      ),
  };
}

export async function until<T>(check: () => T | Promise<T>, everyMs = 50): Promise<NonNullable<T>> {
  const deadline = Date.now() + 900_000;
  while (Date.now() < deadline) {
    const result = await check();
    if (result) return result;
    await sleep(everyMs);
  }
  throw new Error(`Gave up waiting for ${String(check)}`);
}

export function median(values: number[]): number {
  const sorted = values.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return (sorted[Math.floor(middle)]! + sorted[Math.ceil(middle)]!) / 2;
}

export function spread(values: number[]): string {
  return `median ${median(values)} ms, from ${Math.min(...values)} to ${Math.max(...values)}, ${values.length} samples`;
}

export function report(what: string, figure: string): void {
  console.log(`${what.padEnd(58)} ${figure}`);
}
