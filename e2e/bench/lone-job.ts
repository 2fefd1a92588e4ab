import { setTimeout as sleep } from "node:timers/promises";
import type { JobStore } from "../../src/controller/ports.js";
import { clusterJobStore } from "../../src/kube/job-store.js";
import type { ScheduledJobStatus } from "../../src/api/scheduled-job.js";
import { decided } from "./statuses.js";
import { report, spread, until, type Bench } from "./bench.js";
import { takeOver } from "./take-over.js";
import { delayOf } from "./scheduler.js";

export async function loneJob(bench: Bench): Promise<void> {
  const pair = await bench.startPair();
  const [leader] = pair;

  const appliedAt = Date.now();
  await bench.createJob("bad", { cron: "0 0 31 2 *" });
  report("A bad job shows Ready=False after", `${(await leader.logs("job is not ready")).time - appliedAt} ms`);

  await bench.createJob("tick", { interval: 1 });
  await until(() => leader.starts.length > 30);
  report("Due time to user code, 1 job in process", spread(leader.starts.slice(1, 31).map(delayOf)));
  await takeOver(bench, pair, 3);
  await bench.stopSchedulers();

  const store = clusterJobStore(bench.api, () => {});
  const job = (await store.read("tick"))!;
  const claimed = decided(job, { ...job.status, attempt: undefined }, Date.parse(job.status.nextRunAt!));
  report("Floor: one guarded write of the same status", spread(await timeWrites(store, claimed)));
  report("One guarded write of a status with one field", spread(await timeWrites(store, {})));
}

export async function timeWrites(store: JobStore, status: ScheduledJobStatus): Promise<number[]> {
  const times: number[] = [];
  let job = await store.read("tick");
  for (let claims = 0; claims < 30; claims++) {
    await sleep(100);
    const began = Date.now();
    job = await store.writeStatus(job!, { ...status, claims });
    times.push(Date.now() - began);
  }
  return times;
}
