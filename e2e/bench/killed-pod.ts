// In Pods, a standby learns of the leader's death from the kubelet, and that takes its own time.
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { listAll } from "../../src/kube/client/watch.js";
import type { Pod } from "../../src/kube/objects.js";
import { buildImages, EXAMPLE_TAG } from "../images/build.js";
import { report, spread, until, type Bench } from "./bench.js";

const IMAGE = "localhost/bench";

export async function killedPod({ api, cluster, namespace, createJob }: Bench, samples = 3): Promise<void> {
  await buildImages(cluster, [{ tag: `${IMAGE}:1`, context: "e2e/bench/peers", buildArgs: { BASE: EXAMPLE_TAG } }]);
  const image = `image.repository=${IMAGE},image.tag=1`;
  await cluster.run(["helm", "install", "shop", "charts/scheduledjobs", "-n", namespace, "--set", image, "--wait"]);

  const pods = async () => (await listAll<Pod>(api, { resource: "pods" })).items;
  const containerOf = (pod: Pod) => pod.status!.containerStatuses![0]!;
  async function startOf(job: string, afterMs: number): Promise<{ pod: Pod; time: number } | undefined> {
    for (const pod of await pods()) {
      const log = await api.open("GET", api.path("pods", pod.metadata.name, "log")).then(text, () => "");
      const line = log.split("\n").findLast((each) => each.includes('"msg":"began"') && each.includes(`"${job}"`));
      const time = line ? Date.parse(JSON.parse(line).time) : 0;
      if (time > afterMs) return { pod, time };
    }
  }

  const delays: number[] = [];
  for (let sample = 0; sample < samples; sample++) {
    await until(async () => (await pods()).every((pod) => containerOf(pod).ready), 1000);
    const job = `long-${sample}`;
    await createJob(job, { at: new Date().toISOString(), handler: "./handler.mjs#work", args: { ms: 600_000 } });
    const { pod } = await until(() => startOf(job, 0), 500);
    await sleep(2000 + (sample * 2000) / samples);
    const killedAt = Date.now();
    await cluster.killContainer(containerOf(pod).containerID!);
    // No polling while the kubelet is at work.
    await sleep(6000);
    delays.push((await until(() => startOf(job, killedAt), 500)).time - killedAt);
    await api.send("DELETE", api.path("scheduledjobs", job));
  }
  report("A run whose container is killed begins again after", spread(delays));
}
