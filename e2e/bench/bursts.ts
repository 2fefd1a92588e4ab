import { setTimeout as sleep } from "node:timers/promises";
import { kubeJobStore } from "../../src/adapters/kube/job-store.js";
import { listAll } from "../../src/adapters/kube/client/watch.js";
import type { ScheduledJob, ScheduledJobStatus } from "../../src/resource/scheduled-job.js";
import { report, until, type Bench } from "./bench.js";
import { delayOf, type Scheduler } from "./scheduler.js";
import { claimedStatus, INTERVAL, waitingStatus } from "./statuses.js";
import { takeOver } from "./take-over.js";

/** Enough to keep the API server busy, on connections that are already open. */
const CONCURRENCY = 16;
const IDLE_MS = 60_000;

async function forEach<T>(items: T[], work: (item: T) => Promise<unknown>): Promise<number> {
  const queue = items.values();
  const began = Date.now();
  await Promise.all(
    Array.from({ length: CONCURRENCY }, async () => {
      for (const item of queue) await work(item);
    }),
  );
  return Date.now() - began;
}

/** Jobs that all fall due in the same second, against the floor: as many guarded writes of the same status. */
export async function bursts(bench: Bench, count: number): Promise<void> {
  const store = kubeJobStore(bench.api, () => {});
  const allJobs = async () => (await listAll<ScheduledJob>(bench.api, { resource: "scheduledjobs" })).items;
  function writeAll(jobs: ScheduledJob[], statusOf: (job: ScheduledJob) => ScheduledJobStatus): Promise<number> {
    const writes = jobs.map((job) => [job, statusOf(job)] as const);
    return forEach(writes, async ([job, status]) => {
      if (!(await store.writeStatus(job, status))) throw new Error(`${job.metadata.name} changed under the benchmark`);
    });
  }

  /** Makes every job due at one time, far enough ahead for these writes and for two schedulers to list them. */
  async function seed(full: boolean): Promise<number> {
    const items = await allJobs();
    const trial = items.splice(0, Math.max(20, count / 20));
    const writeMs = (await writeAll(trial, (job) => waitingStatus(job, Date.now(), full))) / trial.length;
    for (const { metadata } of trial) items.push((await store.read(metadata.name))!);
    const dueAt = Math.ceil((Date.now() + count * writeMs * 1.7 + 15_000) / 1000) * 1000;
    await writeAll(items, (job) => waitingStatus(job, dueAt, full));
    return dueAt;
  }

  await forEach([...Array(count).keys()], (index) => bench.createJob(`job-${index}`, { interval: INTERVAL }));
  for (const full of [false, true]) {
    const what = `${count} due together, ${full ? "full histories" : "no history"}`;
    const dueAt = await seed(full);
    const [leader, follower] = await bench.startPair();
    const writesBefore = await bench.countWrites();
    if (Date.now() > dueAt - 2000) throw new Error("The jobs fell due before the schedulers had settled.");
    await until(() => leader.logged("run ended").length + follower.logged("run ended").length === count, 200);
    const lastMs = Math.max(...[...leader.starts, ...follower.starts].map(delayOf));
    const writes = (await bench.countWrites()) - writesBefore;
    const kept = leader.logged("leading").length === 1 && follower.logged("leading").length === 0;
    report(`${what}: last start`, `${lastMs} ms; ${writes / count} writes a run; Lease ${kept ? "kept" : "LOST"}`);
    report(`${what}: all recorded`, `${leader.logged("run ended").at(-1)!.time - dueAt} ms`);
    if (count >= 2000) await atRest(bench, [leader, follower], full);
    await bench.stopSchedulers();

    const floorMs = await writeAll(await allJobs(), (job) => claimedStatus(job, dueAt, full));
    report(`${what}: floor`, `${floorMs} ms; last start is ${(lastMs / floorMs).toFixed(2)} times that`);
  }
}

async function atRest(bench: Bench, pair: [Scheduler, Scheduler], full: boolean): Promise<void> {
  const [leader] = pair;
  const metrics = `http://127.0.0.1:${leader.logged("started")[0]!.port}/metrics`;
  if (full) {
    await sleep(15_000);
    const writesBefore = await bench.countWrites();
    const cpuBefore = leader.cpuMs();
    for (let scrape = 0; scrape < 2; scrape++)
      await Promise.all([fetch(metrics).then((answer) => answer.text()), sleep(IDLE_MS / 2)]);
    const percent = ((leader.cpuMs() - cpuBefore) / IDLE_MS) * 100;
    const writes = (await bench.countWrites()) - writesBefore;
    report("Idle for a minute, scraped twice", `${percent.toFixed(2)}% of a core; ${writes} writes besides the Lease`);
  }
  const { now, peak } = leader.memoryMb();
  report("The leader's resident memory", `${now} MB, at most ${peak} MB`);
  if (!full) return;
  await bench.createJob("tick", { interval: 1 });
  leader.starts.length = 0;
  await takeOver(bench, pair, 3);
  await bench.api.send("DELETE", bench.api.path("scheduledjobs", "tick"));
}
