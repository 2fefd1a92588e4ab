// What a burst does to everything else, and what a deploy, a crash or a small database does to a burst.
import { encodeRequest } from "../../src/api/request.js";
import { REQUEST_ANNOTATION } from "../../src/api/names.js";
import type { ScheduledJob } from "../../src/api/scheduled-job.js";
import { startPostgres } from "../../test/support/postgres.js";
import { report, until, type Bench } from "./bench.js";
import { dueTogether } from "./due-together.js";
import { delayOf, type LogLine, type Scheduler } from "./scheduler.js";

const APP = ["--app", "test/fixtures/app"];
const GROUP = { group: "burst" };

const linesOf = (schedulers: Scheduler[], message: string, prefix = "job-"): LogLine[] =>
  schedulers.flatMap((each) => each.logged(message)).filter(({ job }) => job?.startsWith(prefix));
const haveEnded = (schedulers: Scheduler[], count: number) => () =>
  new Set(linesOf(schedulers, "run ended").map(({ job }) => job)).size === count;
const withStatus = (jobs: ScheduledJob[], wanted: string): number =>
  jobs.filter(({ status }) => status.lastRun?.status === wanted).length;

export async function interruptedBurst(bench: Bench, count = 2000): Promise<void> {
  const { list, seed } = await dueTogether(bench, count, { handler: "./jobs.mjs#ok", concurrency: GROUP });
  const ask = (action: "Trigger" | "Cancel") =>
    bench.api.send("PATCH", bench.api.path("scheduledjobs", "long"), {
      body: { metadata: { annotations: { [REQUEST_ANNOTATION]: encodeRequest({ action }) } } },
      contentType: "application/merge-patch+json",
    });
  await bench.createJob("long", { interval: "365d", handler: "./jobs.mjs#nap", args: { ms: 3e6 }, concurrency: GROUP });
  await bench.createJob("tick", { interval: 1, handler: "./jobs.mjs#deafNap", args: { ms: 0 } });

  async function stopIn(pair: Scheduler[], signal: NodeJS.Signals, when: string): Promise<void> {
    await pair[0]!.stop(signal);
    await until(async () => withStatus(await list(), "Succeeded") === count, 15_000);
    report(`${signal} when ${when}`, `${linesOf(pair, "began").length - count} runs repeated`);
    await bench.stopSchedulers();
  }

  const dueAt = await seed();
  let pair = await bench.startTogether(APP);
  // A request that is there before the scheduler has seen the job is not run.
  await bench.untilSeen("long");
  await ask("Trigger");
  const written = (): number => pair[0].logged("status write").filter(({ time }) => time >= dueAt).length;
  const recorded = (): number =>
    written() - 2 * linesOf(pair, "began", "tick").filter(({ time }) => time >= dueAt).length;
  await until(() => recorded() >= count / 4, 500);
  const askedAt = Date.now();
  await ask("Cancel");
  const { time } = await until(() => linesOf(pair, "run ended", "long")[0]);
  report("A cancel in the burst's own group is recorded after", `${time - askedAt} ms`);

  await until(() => recorded() >= count * 0.75, 500);
  const ticks = linesOf(pair, "began", "tick").filter(({ scheduledAt }) => scheduledAt >= dueAt);
  const lost = (ticks.at(-1)!.scheduledAt - dueAt) / 1000 + 1 - ticks.length;
  const worst = Math.max(...ticks.map(delayOf));
  report("A 1 s job of another group meanwhile", `${ticks.length} runs, ${lost} lost, at worst ${worst} ms late`);
  await stopIn(pair, "SIGTERM", "a quarter of the outcomes are unwritten");

  await seed();
  pair = await bench.startTogether(APP);
  await until(() => linesOf(pair, "returned").length >= count / 2, 10);
  await stopIn(pair, "SIGKILL", "half have returned");
}

/** Each run holds 20 MB for 10 s under a heap of 512 MB. A process that dies is started again, as by the kubelet. */
export async function tooBigForTheHeap(bench: Bench, count = 500): Promise<void> {
  const spec = { handler: "./jobs.mjs#hoard", args: { megabytes: 20, ms: 10_000 } };
  const { list, seed } = await dueTogether(bench, count, spec);
  const dueAt = await seed();
  for (const index of [1, 2, 3]) {
    await bench.createJob(`other-${index}`, {
      interval: 5,
      catchUp: "All",
      handler: "./jobs.mjs#nap",
      args: { ms: 1000 },
    });
  }
  const all: Scheduler[] = [];
  while (!haveEnded(all, count)()) {
    const scheduler = await bench.startScheduler(APP, ["--max-old-space-size=512"]);
    all.push(scheduler);
    await until(() => scheduler.hasEnded || haveEnded(all, count)(), 200);
  }
  const seconds = Math.round((Date.now() - dueAt) / 1000);
  // The log has a burst's runs before status does.
  const isRecorded = ({ metadata, status }: ScheduledJob) =>
    !metadata.name.startsWith("job-") || status.lastRun?.finishedAt !== undefined;
  await until(async () => (await list()).every(isRecorded), 2000);
  const succeeded = withStatus(await list(), "Succeeded");
  report(`${count} runs of 20 MB`, `${all.length - 1} crashes; ${succeeded} succeeded, the last after ${seconds} s`);
  const others = linesOf(all, "began", "other-");
  const charged = others.filter(({ attempt }) => attempt !== 1).length;
  const worst = Math.max(...others.map(delayOf));
  report("Three other jobs meanwhile", `${others.length} calls, ${charged} charged, at worst ${worst} ms late`);
}

export async function tooManyForTheDatabase(bench: Bench, count = 500): Promise<void> {
  const postgres = await startPostgres({ max_connections: 100 });
  try {
    const { list, seed } = await dueTogether(bench, count, {
      handler: "./jobs.mjs#holdConnection",
      args: { url: postgres.url, seconds: 10 },
      retry: { maxAttempts: 1 },
    });
    await seed();
    await until(haveEnded(await bench.startTogether(APP), count), 200);
    report(`${count} runs against 100 connections`, `${withStatus(await list(), "Succeeded")} succeeded at once`);
  } finally {
    await postgres.close();
  }
}
