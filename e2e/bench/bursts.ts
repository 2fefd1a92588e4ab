import { setTimeout as sleep } from "node:timers/promises";
import { report, until, type Bench } from "./bench.js";
import { dueTogether } from "./due-together.js";
import { delayOf, lastWriteOf, untilWritesEnd, type Scheduler } from "./scheduler.js";
import { claimedStatus } from "./statuses.js";
import { takeOver } from "./take-over.js";

const IDLE_MS = 60_000;

/** Jobs that all fall due in the same second, and how long one guarded write of each one's status takes. */
export async function bursts(bench: Bench, count: number, { full = false } = {}): Promise<void> {
  const { list, writeAll, seed } = await dueTogether(bench, count);
  const what = `${count} due together, ${full ? "full histories" : "no history"}`;
  const dueAt = await seed(full);
  const writesBefore = await bench.countWrites();
  const [leader, follower] = await bench.startTogether();
  if (Date.now() > dueAt - 2000) throw new Error("The jobs fell due before the schedulers had settled.");
  await until(() => leader.logged("run ended").length + follower.logged("run ended").length === count, 200);
  await untilWritesEnd([leader, follower]);
  const lastMs = Math.max(...[...leader.starts, ...follower.starts].map(delayOf));
  const writes = (await bench.countWrites()) - writesBefore;
  const kept = leader.logged("leading").length === 1 && follower.logged("leading").length === 0;
  report(`${what}: last start`, `${lastMs} ms; ${writes / count} writes a run; Lease ${kept ? "kept" : "LOST"}`);
  report(`${what}: all recorded`, `${lastWriteOf([leader, follower]) - dueAt} ms`);
  if (count >= 1000) await atRest(bench, [leader, follower], full);
  await bench.stopSchedulers();

  const writingMs = await writeAll(await list(), (job) => claimedStatus(job, dueAt, full));
  report(`${what}: one write each`, `${writingMs} ms; ${Math.round((count / writingMs) * 1000)} writes a second`);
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
