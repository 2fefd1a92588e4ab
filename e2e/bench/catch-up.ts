// `catch-up --dry-run` beside `list`, over jobs that each owe a month's suspension.
import { readSettings } from "../../src/api/settings.js";
import { DAY } from "../../src/schedule/duration.js";
import { formatInstant } from "../../src/schedule/instant.js";
import { exec } from "../cluster/exec.js";
import { report, spread, type Bench } from "./bench.js";
import { forEach } from "./due-together.js";
import { clusterJobStore } from "../../src/kube/job-store.js";
import { decided } from "./statuses.js";

const ZONES = Intl.supportedValuesOf("timeZone");
const SAMPLES = 5;

export async function catchUpDryRun(bench: Bench, count = 5000): Promise<void> {
  const { api, namespace, kubeconfig } = bench;
  const store = clusterJobStore(api, () => {});
  const since = formatInstant(Date.now() - 30 * DAY);
  await forEach([...Array(count).keys()], async (index) => {
    const spec = { cron: `${index % 60} ${index % 24} * * *`, timezone: ZONES[index % ZONES.length] };
    const job = await bench.createJob(`job-${index}`, { ...spec, catchUp: "All", suspend: true });
    const position = { uid: job.metadata.uid, through: since, lastOccurrence: since };
    const cursor = { ...position, ...readSettings(job).timing, paused: "Suspended", owing: true } as const;
    await store.writeStatus(job, decided(job, { cursor }, Date.now()));
  });

  const times: Record<string, number[]> = { list: [], "catch-up --all --dry-run": [] };
  let output = "";
  for (let sample = 0; sample < SAMPLES; sample++) {
    for (const [line, taken] of Object.entries(times)) {
      const began = Date.now();
      const words = [...line.split(" "), "-n", namespace, "--kubeconfig", kubeconfig];
      output = await exec(process.execPath, ["dist/cli/main.js", ...words]);
      taken.push(Date.now() - began);
    }
  }
  for (const [line, taken] of Object.entries(times)) report(`${line}, over ${count} jobs`, spread(taken));
  report("Jobs that it would run", String(output.match(/would run/g)?.length));
}
