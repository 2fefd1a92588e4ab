import { register } from "prom-client";
import { expect, test } from "vitest";
import { ApiError, NO_CRD } from "../../../src/kube/client/api-error.js";
import { toManifest } from "../../../src/api/scheduled-job.js";
import { Tallies } from "../../../src/manager/metrics/tallies.js";
import { createWorld, fail, takes } from "../../support/world.js";
import { samplesOf, startScraped, valuesOf } from "./scraped.js";

const at = (time) => Date.parse(`2027-01-04T${time}Z`) / 1000;
const read = async (replica) => valuesOf(await replica.scrape());
const ofJobs = (values) => Object.keys(values).filter((series) => series.includes("{job"));

function start(spec, handler?) {
  const world = createWorld(undefined, [], "store");
  world.add(spec, handler);
  return { world, replica: startScraped(world) };
}

test("runs are counted by outcome, and a retry is not a run", async () => {
  const { world, replica } = start({ interval: "5m" }, ({ scheduledAt }) => scheduledAt.getMinutes() % 2 && fail());
  await world.pass("16m");
  const values = await read(replica);
  expect(world.calls).toHaveLength(7);
  expect(values).toMatchObject({ "runs_total{job,Failed}": 2, "runs_total{job,Succeeded}": 1 });
  expect(values["start_delay_seconds_count{InProcess}"]).toBe(3);
});

test("under catchUp: All a failure is counted, and keeps the job failing, until it is dismissed", async () => {
  const spec = { interval: "5m", catchUp: "All", retry: { maxAttempts: 1 } };
  const { world, replica } = start(spec, () => world.calls.length <= 2 && fail());
  await world.pass("1h");
  expect(await read(replica)).toMatchObject({ "job_failing{job}": 1, "job_unrepaired_runs{job}": 2 });
  await world.request({ action: "Dismiss" });
  const values = await read(replica);
  expect([values["job_failing{job}"], values["job_unrepaired_runs{job}"]]).toEqual([0, undefined]);
});

test("a suspended job shows what it owes, and is behind from its resume until its catch-up", async () => {
  const { world, replica } = start({ interval: "5m", catchUp: "All", suspend: true });
  const behindAndOwed = async () => {
    const values = await read(replica);
    return [values["job_behind{job}"], values["job_owed_runs{job}"]];
  };
  await world.pass("16m");
  expect(await behindAndOwed()).toEqual([undefined, 3]);
  world.edit({ suspend: false });
  await world.pass(1);
  expect(await behindAndOwed()).toEqual([1, 3]);
  await world.request({ action: "CatchUp" });
  expect(await behindAndOwed()).toEqual([undefined, undefined]);
});

test.for(["InProcess", "Job"])("a run in mode %s is timed once, and jitter is no delay", async (mode) => {
  const { world, replica } = start({ interval: "1h", jitter: "10m", mode }, takes("42s"));
  await world.pass("75m");
  expect(world.times()).not.toEqual(["16:00:00"]);
  expect(await read(replica)).toMatchObject({
    [`run_duration_seconds_count{${mode}}`]: 1,
    [`run_duration_seconds_sum{${mode}}`]: 42,
    [`start_delay_seconds_count{${mode}}`]: 1,
    [`start_delay_seconds_sum{${mode}}`]: 0,
    "job_last_duration_seconds{job}": 42,
  });
});

test("start delay is that of an occurrence's first claim, and neither a deferral's nor a request's", async () => {
  const world = createWorld();
  world.add({ interval: "1h" }, ({ defer }) => (world.calls.length === 1 ? defer("1m") : undefined));
  await world.pass("65m");
  const replica = startScraped(world);
  await world.pass("2m");
  await world.request();
  expect(world.calls).toHaveLength(3);
  expect(await read(replica)).toMatchObject({
    "start_delay_seconds_count{InProcess}": 1,
    "start_delay_seconds_sum{InProcess}": 300,
  });
});

test("skipped and missed count occurrences", async () => {
  const world = createWorld();
  world.add({ interval: "1m" }, takes("150s"));
  await world.pass("10m");
  const replica = startScraped(world);
  await world.pass("170s");
  expect(await read(replica)).toMatchObject({
    "missed_total{job}": 9,
    "skipped_total{job}": 2,
    "job_last_missed_timestamp_seconds{job}": at("15:10:00"),
  });
});

test("only the leader reports a job's gauges, and a new leader reports the same", async () => {
  const { world, replica } = start({ cron: "10 * * * *" }, takes("3s"));
  await world.pass("15m");
  const follower = startScraped(world);
  await world.pass("5s");
  const gauges = {
    leader: 1,
    "job_ready{job}": 1,
    "job_failing{job}": 0,
    "job_overdue_seconds{job}": 0,
    "job_last_success_timestamp_seconds{job}": at("15:10:03"),
    "job_next_run_timestamp_seconds{job}": at("16:10:00"),
  };
  expect(await read(replica)).toMatchObject(gauges);
  expect((await read(follower)).leader).toBe(0);
  expect(ofJobs(await read(follower))).toEqual([]);

  replica.kill();
  await world.pass("10s");
  expect(await read(follower)).toMatchObject(gauges);
});

test("every series of a job goes with it, and a new job of that name counts from nothing", async () => {
  const { world, replica } = start({ interval: "1m" });
  await world.pass("3m");
  expect(await read(replica)).toMatchObject({ "runs_total{job,Succeeded}": 3 });
  world.store.delete("job");
  expect(ofJobs(await read(replica))).toEqual([]);
  world.add({ interval: "1m" });
  await world.pass("1m");
  expect(await read(replica)).toMatchObject({ "runs_total{job,Succeeded}": 1 });
});

test("another scheduler's job is not reported", async () => {
  const { world, replica } = start({ interval: "1m", scheduler: "billing" });
  await world.pass("3m");
  expect(ofJobs(await read(replica))).toEqual([]);
});

test("the counts of deleted jobs are forgotten even if nothing scrapes", () => {
  const jobs = Array.from({ length: 1000 }, (_, uid) => ({ metadata: { uid } }));
  const tallies = new Tallies(() => jobs.slice(0, 1));
  for (const job of jobs) tallies.add(job, { status: "Succeeded" });
  expect(tallies.of(jobs[0]).counts).toEqual({ Succeeded: 1 });
  expect(jobs.filter((job) => tallies.of(job)).length).toBeLessThan(100);
});

test("a healthy job adds seven series", async () => {
  const { world, replica } = start({ interval: "1m" });
  await world.pass("1m");
  const before = samplesOf(await replica.scrape()).length;
  for (let index = 0; index < 10; index++) world.add({ interval: "1m" }, undefined, `job-${index}`);
  await world.pass("10m");
  expect(samplesOf(await replica.scrape())).toHaveLength(before + 70);
});

test("API errors are counted by code, except those that are routine", async () => {
  const { replica } = start({ interval: "1m" });
  for (const code of [404, 409, 410, 403, 500, 500, 0, NO_CRD]) replica.metrics.apiFailed(new ApiError(code, "no"));
  expect(Object.entries(await read(replica)).filter(([series]) => series.startsWith("api_errors"))).toEqual([
    ["api_errors_total{unreachable}", 1],
    ["api_errors_total{403}", 1],
    ["api_errors_total{500}", 2],
    ["api_errors_total{no_crd}", 1],
  ]);
});

test("the app's own registry is left alone, and every series names its scheduler", async () => {
  const { world, replica } = start({ interval: "1m" });
  await world.pass("1m");
  for (const [series] of samplesOf(await replica.scrape())) {
    expect(series).toContain('namespace="store",scheduler="default"');
    expect(series).not.toMatch(/[{,]job=/);
  }
  expect(register.getMetricsAsArray()).toEqual([]);
});

test("a job of a set has series of its own only while an alert could fire for it", async () => {
  const world = createWorld();
  Object.assign(world.handlers, { "./ok.js": () => {}, "./fail.js": () => world.calls.length < 4 && fail() });
  const specs = {
    well: { interval: "1h" },
    done: { at: "2027-01-04T15:01:00Z" },
    ill: { interval: "1h", handler: "./fail.js" },
  };
  for (const [name, spec] of Object.entries(specs)) {
    const manifest = toManifest(name, { handler: "./ok.js", retry: { maxAttempts: 1 }, ...spec });
    world.store.apply({ ...manifest, metadata: { name, labels: { "scheduledjobs.dev/set": "digests" } } });
  }
  const replica = startScraped(world);
  const named = async () => new Set((await replica.scrape()).match(/(?<=scheduledjob=")\w+/g));
  await world.pass("61m");
  expect(await named()).toEqual(new Set(["ill"]));
  expect(await replica.scrape()).toMatch(/set_runs_total{set="digests",outcome="Succeeded".*} 2/);
  await world.pass("1h");
  expect(await named()).toEqual(new Set());
});

test.for([{ at: "2027-01-04T15:01:00Z" }, { manual: true }, { interval: "1h", except: ["2027-01-04..2027-01-20"] }])(
  "%j is ready, and never overdue",
  async (spec) => {
    const { world, replica } = start(spec);
    await world.pass("3d");
    expect(await read(replica)).toMatchObject({
      "job_ready{job}": 1,
      "job_overdue_seconds{job}": 0,
      "job_failing{job}": 0,
    });
  },
);
