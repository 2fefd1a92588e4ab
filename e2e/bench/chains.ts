// How soon one job follows another.
import { report, spread, until, type Bench } from "./bench.js";
import { dueTogether, forEach } from "./due-together.js";
import { timeWrites } from "./lone-job.js";
import type { ScheduledJob } from "../../src/api/scheduled-job.js";
import { listAll } from "../../src/kube/client/watch.js";
import { clusterJobStore } from "../../src/kube/job-store.js";
import { untilWritesEnd } from "./scheduler.js";
import { decided } from "./statuses.js";

export async function oneChain(bench: Bench): Promise<void> {
  const [leader] = await bench.startPair();
  await bench.createJob("load", { after: "tick" });
  await bench.createJob("tick", { interval: 1 });
  const startsOf = (name: string) => leader.starts.filter(({ job }) => job === name);
  await until(() => startsOf("load").length > 30);
  // The handler returns as soon as it has logged.
  const returnedAt = (time: number): number => startsOf("tick").find((each) => each.scheduledAt === time)!.time;
  const delays = startsOf("load").map(({ time, scheduledAt }) => time - returnedAt(scheduledAt));
  report("Upstream handler's return to the follower's code", spread(delays.slice(1, 31)));
  await bench.stopSchedulers();

  const store = clusterJobStore(bench.api, () => {});
  const job = (await store.read("tick"))!;
  const claimed = decided(job, { ...job.status, attempt: undefined }, Date.parse(job.status.nextRunAt!));
  report("One guarded write of the same status", spread(await timeWrites(store, claimed)));
}

/** Each tenant has an export and a load after it, and all exports are due in the same second. */
export async function manyChains(bench: Bench, count: number): Promise<void> {
  const { seed, list } = await dueTogether(bench, count);
  await forEach([...Array(count).keys()], (index) => bench.createJob(`load-${index}`, { after: `job-${index}` }));
  await bench.startScheduler();
  await until(async () => (await list()).every(({ status }) => status.feed), 3000);
  await forEach([...Array(count).keys()], (index) => bench.untilSeen(`load-${index}`));
  await bench.stopSchedulers();

  const dueAt = await seed();
  const [leader] = await bench.startTogether();
  const loads = () => leader.starts.filter(({ job }) => job!.startsWith("load-"));
  await until(() => loads().length >= count, 500);
  const lastMs = loads().at(-1)!.time - dueAt;
  report(
    `Due time to the last follower of ${count} chains`,
    `${lastMs} ms, or ${(lastMs / count).toFixed(1)} ms a chain`,
  );
  const writes = leader.logged("status write").filter(({ time }) => dueAt <= time && time <= dueAt + lastMs).length;
  await untilWritesEnd([leader]);
  await bench.stopSchedulers();
  report(`The same ${writes} writes, with no scheduler`, `${await timeBareWrites(bench, writes)} ms`);
}

/** The API server's own limit: so many guarded writes of the statuses that the chains have left, in turn. */
async function timeBareWrites({ api }: Bench, count: number): Promise<number> {
  const store = clusterJobStore(api, () => {});
  const { items } = await listAll<ScheduledJob>(api, { resource: "scheduledjobs" });
  return forEach([...Array(count).keys()], async (claims) => {
    const job = items[claims % items.length]!;
    items[claims % items.length] = (await store.writeStatus(job, { ...job.status, claims: claims + 100 }))!;
  });
}
