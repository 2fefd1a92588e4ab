import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { parse } from "yaml";
import type { Pod, PodTemplate } from "../../src/kube/objects.js";
import { listAll } from "../../src/kube/client/watch.js";
import { offline } from "../cluster/cluster.js";
import { buildImages, EXAMPLE_IMAGE } from "../images/build.js";
import { report, spread, until, type Bench } from "./bench.js";

const MINUTE = 60_000;

/** A CronJob's Pod has the same image and template as a Job-mode attempt, and runs one line of Node. */
export async function againstCronJob(bench: Bench): Promise<void> {
  await buildImages(bench.cluster);
  const values = {
    image: EXAMPLE_IMAGE,
    serviceAccount: { create: false, name: "default" },
    resources: { requests: { cpu: "10m" } },
  };
  const args = [
    "template",
    "shop",
    "charts/scheduledjobs",
    "-n",
    bench.namespace,
    "-s",
    "templates/podtemplates.yaml",
    "-f",
    "-",
  ];
  const template = parse(await offline("helm", args, { input: JSON.stringify(values) })) as PodTemplate;
  await bench.api.send("POST", bench.api.path("podtemplates"), { body: template });

  await jobMode(bench);
  await cronJobs(bench, template, { 1: 5, 20: 1 });
}

/** When each Pod was first seen. That divides a delay into the time to make the Pod, and the time to start it. */
function watchPods({ api }: Bench) {
  const seenAt = new Map<string, number>();
  const changed = ({ metadata: { name } }: Pod): void => void seenAt.set(name, seenAt.get(name) ?? Date.now());
  const stop = api.watch<Pod>({ resource: "pods" }, { replaced() {}, changed, deleted() {} }, console.error);
  return { stop, madeAt: (pod: Pod): number => seenAt.get(pod.metadata.name)! };
}

async function jobMode(bench: Bench): Promise<void> {
  const [leader] = await bench.startPair();
  const { madeAt, stop } = watchPods(bench);
  const { metadata } = await bench.createJob("pod", { interval: 10, mode: "Job" });
  const [delays, untilMade]: number[][] = [[], []];
  for (let run = 1; run <= 6; run++) {
    await until(() => leader.logged("run ended").length === run);
    const newest = (await pods(bench))
      .sort((a, b) => a.metadata.creationTimestamp.localeCompare(b.metadata.creationTimestamp))
      .at(-1)!;
    const { time, to } = JSON.parse(await firstLine(bench, newest)) as { time: string; to: string };
    delays.push(Date.parse(time) - Date.parse(to));
    untilMade.push(madeAt(newest) - Date.parse(to));
  }
  // The first Pod on a node also warms its caches, for CronJob's sake too.
  report("Due time to user code, 1 job in Job mode", spread(delays.slice(1)));
  report("Of that, until its Pod exists", spread(untilMade.slice(1)));
  stop();
  await bench.stopSchedulers();
  await bench.api.send("DELETE", bench.api.path("scheduledjobs", metadata.name));
}

async function cronJobs(
  bench: Bench,
  { template }: PodTemplate,
  samplesByCount: Record<number, number>,
): Promise<void> {
  const path = `/apis/batch/v1/namespaces/${bench.namespace}/cronjobs`;
  const containers = [{ ...template.spec.containers[0], command: ["node", "-p", "Date.now()"], args: [] }];
  const jobTemplate = { spec: { template: { spec: { ...template.spec, containers } } } };
  const { madeAt, stop } = watchPods(bench);
  for (const [key, samples] of Object.entries(samplesByCount)) {
    const count = Number(key);
    await until(async () => (await pods(bench)).length === 0, 1000);
    const firstDue = Math.ceil((Date.now() + 8000) / MINUTE) * MINUTE;
    const minutes = Array.from({ length: samples }, (_, index) => new Date(firstDue + index * MINUTE).getUTCMinutes());
    const spec = {
      schedule: `${minutes.join()} * * * *`,
      timeZone: "UTC",
      successfulJobsHistoryLimit: samples,
      jobTemplate,
    };
    for (let index = 0; index < count; index++)
      await bench.api.send("POST", path, { body: { metadata: { name: `cron-${index}` }, spec } });

    // No polling while the Pods start.
    await sleep(firstDue + (samples - 1) * MINUTE + 3000 + count * 600 - Date.now());
    const done = await until(async () => {
      const succeeded = (await pods(bench)).filter((pod) => pod.status?.phase === "Succeeded");
      return succeeded.length === count * samples ? succeeded : undefined;
    }, 2000);
    const delays = await Promise.all(done.map(async (pod) => Number(await firstLine(bench, pod)) % MINUTE));
    report(`CronJob, ${count} due${count > 1 ? " together" : ""}`, spread(delays));
    report("Of that, until its Pod exists", spread(done.map((pod) => madeAt(pod) % MINUTE)));
    await bench.api.send("DELETE", path, { body: { propagationPolicy: "Background" } });
  }
  stop();
}

async function pods({ api }: Bench): Promise<Pod[]> {
  return (await listAll<Pod>(api, { resource: "pods" })).items;
}

async function firstLine({ api }: Bench, pod: Pod): Promise<string> {
  return (await text(await api.open("GET", api.path("pods", pod.metadata.name, "log")))).split("\n")[0]!;
}
