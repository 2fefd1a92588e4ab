// What checkpoints and the archive cost.
import { setTimeout as sleep } from "node:timers/promises";
import { ArchiveReader } from "../../src/archive/reader.js";
import { startPostgres } from "../../test/support/postgres.js";
import { report, spread, until, type Bench } from "./bench.js";
import { startTeamDashboard } from "./dashboard.js";

/** 100 jobs, each hourly for 417 days, written in the order in which they ran. */
const FILL = `
  insert into scheduledjobs_runs (namespace, job, run_id, job_uid, scheduler, trigger, status, scheduled_at, finished_at, duration_ms, handler, args, record)
  select $1::text, 'job-' || job, 'job-' || job || '-' || hour, 'uid', 'default', 'Schedule', 'Succeeded', at, at + interval '1s', 1000, './jobs.js', '{}',
    (select record from scheduledjobs_runs limit 1)
  from generate_series(0, 9999) hour, lateral (select timestamptz '2027-01-01Z' + hour * interval '1h') time (at), generate_series(0, 99) job`;

export async function record(bench: Bench): Promise<void> {
  const postgres = await startPostgres();
  process.env.SCHEDULEDJOBS_ARCHIVE_URL = postgres.url;
  try {
    await writes(bench, postgres);
    await bench.stopSchedulers();
    await postgres.query(FILL, [bench.namespace]);
    await postgres.query("analyze");
    await dayQuery(postgres.url, bench.namespace);
    await runsView(bench);
  } finally {
    delete process.env.SCHEDULEDJOBS_ARCHIVE_URL;
    await postgres.close();
  }
}

async function writes(bench: Bench, postgres: Awaited<ReturnType<typeof startPostgres>>): Promise<void> {
  const [leader] = await bench.startPair(["--app", "test/fixtures/app"]);
  const ended = (count: number) => until(() => leader.logged("run ended").length >= count, 5);
  await bench.createJob("tick", { interval: 1, handler: "./jobs.mjs#ok" });
  await ended(1);
  const before = await bench.countWrites();
  await ended(31);
  const perRun = ((await bench.countWrites()) - before) / 30;
  const [{ count }] = await postgres.query("select count(*) from scheduledjobs_runs");
  report("Writes for each of 30 runs of a 1 s job, with the archive", `${perRun}; ${count} runs archived`);
  await bench.api.send("DELETE", bench.api.path("scheduledjobs", "tick"));

  for (const pauseMs of [0, 1]) {
    const name = `loop-${pauseMs}`;
    const at = new Date(Date.now() + 2000).toISOString();
    await bench.createJob(name, { at, handler: "./jobs.mjs#count", args: { to: 10_000, pauseMs } });
    const line = (message: string) => until(() => leader.logged(message).find(({ job }) => job === name));
    const began = await line("began");
    const writesBefore = await bench.countWrites();
    const seconds = ((await line("returned")).time - began.time) / 1000;
    await line("run ended");
    const count = (await bench.countWrites()) - writesBefore;
    report(
      `10,000 checkpoints and progress calls, ${pauseMs} ms apart`,
      `${seconds} s; ${count} writes after the claim`,
    );
    // Its acknowledgement is not to count for the next.
    await sleep(6000);
  }
}

async function dayQuery(url: string, namespace: string): Promise<void> {
  const reader = new ArchiveReader(url);
  const times = [];
  for (let index = 0; index < 30; index++) {
    const from = Date.parse("2027-01-02") + index * 13 * 86_400_000;
    const began = performance.now();
    const runs = await reader.runs({
      namespace,
      jobs: [`job-${index}`],
      from,
      to: from + 86_399_999,
      limit: 1000,
    });
    times.push(Math.round(performance.now() - began));
    if (runs.length !== 24) throw new Error(`A day has ${runs.length} runs.`);
  }
  report("A day of one job, out of 1,000,000 archived runs", spread(times));
  await reader.close();
}

async function runsView(bench: Bench): Promise<void> {
  const dashboard = await startTeamDashboard(bench, ["admin"]);
  const views = { "all runs": "", "the failed": "status=Failed", "a search": "q=job-77" };
  for (const [name, query] of Object.entries(views)) {
    const times = [];
    for (let index = 0; index < 15; index++) {
      const day = new Date(Date.parse("2027-01-02") + index * 27 * 86_400_000).toISOString().slice(0, 10);
      const { ms, body } = await dashboard.get("admin", `runs?from=${day}&to=${day}&${query}`);
      if (name !== "the failed" && !body.rows.length) throw new Error(`${name}: ${JSON.stringify(body)}`);
      times.push(ms);
    }
    report(`The Runs view for a day of all jobs: ${name}`, spread(times));
  }
  report("Deleted jobs by a part of their name", `${(await dashboard.get("admin", "deleted?q=b-7")).ms} ms`);
  await dashboard.stop();
}
