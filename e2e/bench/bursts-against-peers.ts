// Many jobs that are due together, on BullMQ, DBOS and this product.
import { setTimeout as sleep } from "node:timers/promises";
import { dueIn, measure, MINUTE } from "./against-peers.js";
import { median, report, spread, until, type Bench } from "./bench.js";
import { contenders, type Contender, type Work } from "./contenders.js";
import { durationOf } from "./peers/handler.mjs";
import type { LogLine } from "./scheduler.js";

const CONCURRENCY = 100;

/** One occurrence of all the jobs. The next is due at `endsAt`. */
interface Burst {
  label: string;
  work: Work;
  dueAt: number;
  endsAt: number;
}

/** Each of these handlers gets `runs` occurrences of the same jobs, in turns with the others. */
export async function burstOf(
  bench: Bench,
  count: number,
  handlers: Record<string, Work>,
  { names = ["BullMQ", "scheduledjobs"], runs = 3 } = {},
): Promise<void> {
  for (const contender of (await contenders(bench)).filter(({ name }) => names.includes(name))) {
    const bursts = plan(contender, count, Array(runs).fill(Object.entries(handlers)).flat());
    const byMinute = Object.fromEntries(bursts.map(({ dueAt, work }) => [new Date(dueAt).getUTCMinutes(), work]));
    const cron = `${Object.keys(byMinute).join()} * * * *`;
    const schedules = Array.from({ length: count }, (_, index) => ({ name: `job-${index}`, cron, args: { byMinute } }));

    await measure(contender, `Peak memory with ${count}`, schedules, async ({ ledger, replicas }) => {
      if (Date.now() > bursts[0]!.dueAt - 6000) throw new Error(`${contender.name} was not ready in time.`);
      const startsOf = ({ dueAt }: Burst) => ledger("began").filter(({ scheduledAt }) => scheduledAt === dueAt);
      for (const burst of bursts) {
        // The ledger is not sorted while the runs start, which would take a core from them.
        await sleep(burst.dueAt + 5000 + (count / CONCURRENCY) * meanMs(burst.work) - Date.now());
        await until(() => new Set(startsOf(burst).map(({ job }) => job)).size === count, 2000);
      }
      await contender.untilRecorded?.(replicas);

      for (const label of Object.keys(handlers)) {
        const own = bursts.filter((burst) => burst.label === label);
        const doubled = own.flatMap(startsOf).length - own.length * count;
        const lastStarts = own.map((burst) => startsOf(burst).at(-1)!.time - burst.dueAt);
        report(`Last start of ${count}, ${label}: ${contender.name}`, `${spread(lastStarts)}; ${doubled} doubled`);
        if (handlers[label]!.ms)
          report(
            "The handlers' own time allows",
            spread(own.map((burst) => earliestLastStart(burst, startsOf(burst)))),
          );
        if (ledger("journal write").length > 0) report("Written in a burst", describeWrites(own, ledger));
      }
      return `${Math.max(...replicas.map((each) => each.memoryMb().peak))} MB`;
    });
  }
}

function plan({ setUpMs, writeMs = 0 }: Contender, count: number, handlers: [string, Work][]): Burst[] {
  let endsAt = dueIn(25_000 + count * setUpMs).dueAt;
  return handlers.map(([label, work]) => {
    const dueAt = endsAt;
    // Each job is written for this outcome and for the next reservation, and once more if it runs for over a second.
    const writes = meanMs(work) > 1000 ? 3 : 2;
    endsAt += Math.max(1, Math.ceil((count * writeMs * writes) / MINUTE)) * MINUTE;
    return { label, work, dueAt, endsAt };
  });
}

function meanMs({ ms = 0, upToMs = ms }: Work): number {
  return (ms + upToMs) / 2;
}

/** When the last would start, in this order, if each run began the moment that another ended. */
function earliestLastStart({ work }: Burst, starts: LogLine[]): number {
  const freeAt = Array<number>(CONCURRENCY).fill(0);
  let startAt = 0;
  for (const { job } of starts) {
    startAt = Math.min(...freeAt);
    freeAt[freeAt.indexOf(startAt)] = startAt + durationOf(job, work);
  }
  return startAt;
}

function describeWrites(bursts: Burst[], ledger: (message: string) => LogLine[]): string {
  return ["journal", "status"]
    .map((target) => {
      const sizes = bursts.map(({ dueAt, endsAt }) =>
        ledger(`${target} write`).flatMap(({ time, bytes }) => (dueAt <= time && time < endsAt ? bytes! : [])),
      );
      const kB = Math.round(median(sizes.map((each) => each.reduce((sum, bytes) => sum + bytes, 0))) / 1000);
      const largest = sizes.flat().reduce((most, bytes) => Math.max(most, bytes), 0);
      return `${target} ${kB} kB in ${median(sizes.map(({ length }) => length))} writes of at most ${largest} bytes`;
    })
    .join("; ");
}
