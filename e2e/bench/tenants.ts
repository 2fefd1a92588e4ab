// A schedule for each tenant, made through the client.
import { DateTime } from "luxon";
import { setTimeout as sleep } from "node:timers/promises";
import { clusterJobStore } from "../../src/kube/job-store.js";
import { createClient, toJobName } from "../../src/index.js";
import { SET_LABEL } from "../../src/api/names.js";
import { toManifest, type ScheduledJob } from "../../src/api/scheduled-job.js";
import { report, spread, until, type Bench } from "./bench.js";
import { forEach } from "./due-together.js";
import { statusAfterAWeek } from "./statuses.js";

const HANDLER = "./jobs.js#syncOrders";
const ZONES = Intl.supportedValuesOf("timeZone");

export async function manyTenants(bench: Bench, count = 10_000): Promise<void> {
  const { api, namespace, kubeconfig } = bench;
  const client = createClient({ set: "digests", namespace, kubeconfig });
  const store = clusterJobStore(api, () => {});
  const began = DateTime.now();
  const hourIn = (zone: string): number => began.setZone(zone).hour;
  // Twelve hours from now, so that none falls due meanwhile.
  const specOf = (tenant: number, minute = 0) => ({
    cron: `${minute} ${(hourIn(ZONES[tenant % ZONES.length]!) + 12) % 24} * * *`,
    timezone: ZONES[tenant % ZONES.length],
    handler: HANDLER,
    args: { tenant },
  });
  const nameOf = (tenant: number): string => toJobName("digest", tenant);

  async function add(tenant: number): Promise<void> {
    const body = {
      ...toManifest(nameOf(tenant), specOf(tenant)),
      metadata: { name: nameOf(tenant), labels: { [SET_LABEL]: "digests" } },
    };
    const job = await api.send<ScheduledJob>("POST", api.path("scheduledjobs"), { body });
    await store.writeStatus(job, statusAfterAWeek(job));
  }

  async function timeUpserts(what: string, minute: number): Promise<void> {
    const times = [];
    for (let index = 0; index < 30; index++) {
      await sleep(300);
      const began = Date.now();
      await client.upsert(nameOf(index % 10), specOf(index % 10, minute + Math.floor(index / 10)));
      times.push(Date.now() - began);
    }
    report(`An upsert that changes a job, among ${what}`, spread(times));
  }

  const tenants = [...Array(count).keys()];
  await forEach(tenants.slice(0, 10), add);
  await bench.startPair();
  await timeUpserts("10", 1);
  await bench.stopSchedulers();

  await forEach(tenants.slice(10), add);
  const stored = Buffer.byteLength(JSON.stringify(await api.send("GET", api.path("scheduledjobs", nameOf(count - 1)))));
  report("One job as etcd stores it", `${stored} bytes, so ${2 * stored} for the two writes of a run`);
  const startedAt = Date.now();
  const [leader, follower] = await bench.startPair();
  report(`Two replicas are ready, one after the other, in`, `${Date.now() - startedAt} ms`);
  await timeUpserts(String(count), 11);

  const scrapeBegan = Date.now();
  const metrics = await (await fetch(`http://127.0.0.1:${leader.logged("started")[0]!.port}/metrics`)).text();
  report(
    "A scrape",
    `${Date.now() - scrapeBegan} ms; ${metrics.match(/scheduledjob="/g)?.length ?? 0} series of single jobs`,
  );
  await bench.createJob("tick", { interval: 1 });
  await until(() => leader.starts.filter(({ job }) => job === "tick").length > 5);
  const leaderMb = leader.memoryMb().peak;
  const killedAt = Date.now();
  await leader.stop("SIGKILL");
  const { time } = await until(() => follower.starts[0]);
  report(
    "After kill -9",
    `another leads in ${(await follower.logs("leading")).time - killedAt} ms, and runs a handler in ${time - killedAt} ms`,
  );
  report("Peak resident memory of the two leaders", `${leaderMb} and ${follower.memoryMb().peak} MB`);
  await client.close();
}

/** Each client has its own connections, as separate processes would. */
export async function manyClients(bench: Bench, count = 200): Promise<void> {
  const { namespace, kubeconfig } = bench;
  const pair = await bench.startPair();
  await bench.createJob("popular", { manual: true });
  const clients = Array.from({ length: count }, () => createClient({ namespace, kubeconfig }));
  const began = Date.now();
  const results = await Promise.allSettled(clients.map((client) => client.trigger("popular").finally(client.close)));
  const seconds = Math.round((Date.now() - began) / 1000);
  const refusals = results.flatMap((result) => (result.status === "rejected" ? String(result.reason) : []));
  await until(() => pair.flatMap(({ starts }) => starts).length >= count - refusals.length);
  const [, ...regained] = pair.flatMap((each) => each.logged("leading"));
  report(
    `${count} clients trigger one job`,
    `${count - refusals.length} taken in ${seconds} s; Lease ${regained.length === 0 ? "kept" : `LOST at ${regained.map(({ time }) => time - began).join(", ")} ms`}`,
  );
  for (const refusal of new Set(refusals)) report("Refused", refusal);
}
