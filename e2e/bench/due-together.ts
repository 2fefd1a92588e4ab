import { listAll } from "../../src/kube/client/watch.js";
import { clusterJobStore } from "../../src/kube/job-store.js";
import type { ScheduledJob, ScheduledJobSpec, ScheduledJobStatus } from "../../src/api/scheduled-job.js";
import type { Bench } from "./bench.js";
import { INTERVAL, waitingStatus } from "./statuses.js";

/** Enough to keep the API server busy, on connections that are already open. */
const CONCURRENCY = 16;

/** Gives how long that took. */
export async function forEach<T>(items: T[], work: (item: T) => Promise<unknown>): Promise<number> {
  const queue = items.values();
  const began = Date.now();
  await Promise.all(
    Array.from({ length: CONCURRENCY }, async () => {
      for (const item of queue) await work(item);
    }),
  );
  return Date.now() - began;
}

/** Creates daily jobs named job-0 and so on, which can be made to fall due in the same second. */
export async function dueTogether(bench: Bench, count: number, spec: Partial<ScheduledJobSpec> = {}) {
  const store = clusterJobStore(bench.api, () => {});
  const list = async () =>
    (await listAll<ScheduledJob>(bench.api, { resource: "scheduledjobs" })).items.filter(({ metadata }) =>
      metadata.name.startsWith("job-"),
    );

  /** Gives how long that took. */
  function writeAll(jobs: ScheduledJob[], statusOf: (job: ScheduledJob) => ScheduledJobStatus): Promise<number> {
    const writes = jobs.map((job) => [job, statusOf(job)] as const);
    return forEach(writes, async ([job, status]) => {
      if (!(await store.writeStatus(job, status))) throw new Error(`${job.metadata.name} changed under the benchmark`);
    });
  }

  /** Makes every job due at one time, far enough ahead for these writes, and for a scheduler to list and reserve them. */
  async function seed(full = false): Promise<number> {
    const items = await list();
    const trial = items.splice(0, Math.max(20, count / 20));
    const writeMs = (await writeAll(trial, (job) => waitingStatus(job, Date.now(), full))) / trial.length;
    for (const { metadata } of trial) items.push((await store.read(metadata.name))!);
    const leadMs = count * writeMs * (full ? 4.5 : 2.6) + 15_000;
    const dueAt = Math.ceil((Date.now() + leadMs) / 1000) * 1000;
    await writeAll(items, (job) => waitingStatus(job, dueAt, full));
    return dueAt;
  }

  await forEach([...Array(count).keys()], (index) => bench.createJob(`job-${index}`, { interval: INTERVAL, ...spec }));
  return { list, writeAll, seed };
}
