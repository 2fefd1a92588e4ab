// One scheduler for the adopted CronJobs of a whole cluster.
import { setTimeout as sleep } from "node:timers/promises";
import { clusterJobStore } from "../../src/kube/job-store.js";
import { followedOf, type CronJob } from "../../src/api/cron-job.js";
import { toManifest, type ScheduledJob } from "../../src/api/scheduled-job.js";
import { report, until, type Bench } from "./bench.js";
import { forEach } from "./due-together.js";
import { decided, pastRuns } from "./statuses.js";

const JOBS_IN_EACH = 10;
const IDLE_MS = 60_000;
const CONTAINER = {
  name: "main",
  image: "registry.example.com/team/backup:1.4.2",
  args: ["--all", "--to", "s3://backups/nightly"],
  env: Array.from({ length: 8 }, (_, index) => ({ name: `SETTING_${index}`, value: "a value of ordinary length" })),
  resources: { requests: { cpu: "100m", memory: "256Mi" } },
};

export async function manyNamespaces(bench: Bench, count = 500): Promise<void> {
  const store = clusterJobStore(bench.api, () => {});
  const nameOf = (index: number): string => `${bench.namespace}-${index}`;
  const schedule = `0 ${(new Date().getUTCHours() + 12) % 24} * * *`;

  /** As after a week of nightly runs that all succeeded, but with no finished Job. */
  async function add(namespace: string, name: string): Promise<void> {
    const api = bench.api.inNamespace(namespace);
    const template = { spec: { restartPolicy: "Never", containers: [CONTAINER] } };
    const cronJob = await api.send<CronJob>("POST", api.path("cronjobs"), {
      body: {
        metadata: { name, annotations: { "scheduledjobs.dev/job": "." } },
        spec: { schedule, suspend: true, jobTemplate: { spec: { template } } },
      },
    });
    const body = toManifest(name, { job: { follow: true }, scheduler: `cluster.${bench.namespace}` });
    const job = await api.send<ScheduledJob>("POST", api.path("scheduledjobs"), { body });
    const status = { followed: followedOf(cronJob), history: pastRuns(job, Date.now()).slice(0, 5) };
    await store.writeStatus(job, decided(job, status, Date.now()));
  }

  async function addNamespaces(from: number, to: number): Promise<void> {
    await forEach([...Array(to).keys()].slice(from), async (index) => {
      await bench.api.send("POST", "/api/v1/namespaces", { body: { metadata: { name: nameOf(index) } } });
      for (let job = 0; job < JOBS_IN_EACH; job++) await add(nameOf(index), `job-${job}`);
    });
  }

  async function measure(namespaces: number, idleMs: number): Promise<void> {
    const before = await bench.countWatches();
    const scheduler = await bench.startScheduler(["-A"]);
    await scheduler.logs("leading");
    const last = bench.api.inNamespace(nameOf(0));
    const body = toManifest(`probe-${namespaces}`, { job: { follow: true }, scheduler: `cluster.${bench.namespace}` });
    await last.send("POST", last.path("scheduledjobs"), { body });
    await until(async () => (await store.read(body.metadata.name, nameOf(0)))?.status.error, 1000);
    const writes = await bench.countWrites();
    await sleep(idleMs);
    const [watches, idleWrites] = [(await bench.countWatches()) - before, (await bench.countWrites()) - writes];
    await fetch(`http://127.0.0.1:${scheduler.logged("started")[0]!.port}/metrics`).then((response) => response.text());
    report(
      `${namespaces * JOBS_IN_EACH} jobs in ${namespaces} namespaces`,
      `${scheduler.memoryMb().peak} MB at peak, ${watches} watches, ${idleWrites} writes in ${idleMs / 1000} s`,
    );
    await bench.stopSchedulers();
  }

  await addNamespaces(0, 5);
  await measure(5, 5000);
  await addNamespaces(5, count);
  await measure(count, IDLE_MS);
}
