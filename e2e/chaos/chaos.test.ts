// npm run chaos is the full form; npm run test:cluster runs one fault of each kind.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { hasRecovered, judge } from "../../test/simulation/ledger/checks.js";
import { eventually } from "../../test/support/cluster.js";
import { ARCHIVE_VALUES, useArchive } from "../support/archive.js";
import { until } from "../support/wait.js";
import { useRelease } from "../support/release.js";
import { BURST_EVERY_MS, faultsFor } from "./faults.js";
import { startRecorder } from "./recorder.js";

const FULL = process.env.SCHEDULEDJOBS_CHAOS === "full";
const JOBS = FULL ? 50 : 12;
/** Further jobs, that are all due at the same times. */
const BURST_JOBS = FULL ? 60 : 0;
/** Each of two jobs, which follow one of the others. */
const CHAINS = FULL ? 4 : 1;
const FAULTS = FULL
  ? {
      "kill -9": 28,
      SIGSTOP: 15,
      partition: 15,
      "deleted Lease": 36,
      "rolling restart": 4,
      "API server restart": 2,
      "PostgreSQL outage": 6,
      "kill -9 in a burst": 6,
      "deleted journal": 6,
      "follower edited": 6,
      "follower suspended": 6,
      "follower created again": 4,
    }
  : {
      "kill -9": 1,
      SIGSTOP: 1,
      partition: 1,
      "deleted Lease": 1,
      "rolling restart": 1,
      "API server restart": 1,
      "PostgreSQL outage": 1,
      "follower edited": 1,
      "follower suspended": 1,
      "follower created again": 1,
    };

const archive = useArchive();
const release = useRelease("chaos", { replicas: 3, ...ARCHIVE_VALUES }, archive.prepare);

function specOf(index) {
  const inPod = index % 10 === 0;
  // Within what an emulated API server can write.
  const interval = (inPod ? 45 : 12 + (index % 13)) * (FULL ? 2 : 1);
  return {
    // Three to a handler. With more, a kill looks like a crash under a crowd, and throttles them for ten minutes.
    handler: `./chaos.js#${"abcdefghijklmnopq"[Math.floor(index / 3)]}`,
    mode: inPod ? "Job" : "InProcess",
    ...(index % 7 === 6 ? { interval: undefined, cron: "* * * * *" } : { interval }),
    catchUp: ["Latest", "All", "None"][index % 3],
    args: { longestMs: index % 3 === 1 || index % 4 > 0 ? 4000 : 20_000 },
    retry: { backoff: 1 },
    concurrency: { group: `group-${Math.floor(index / 6)}`, limit: 4 },
    // The recorder misses some versions while the API server restarts, and finds their runs here.
    historyLimit: { succeeded: 8, failed: 8 },
  };
}

function burstSpecOf(index) {
  return {
    handler: `./chaos.js#${"ABCDEFGHIJKLMNOPQRST"[Math.floor(index / 3)]}`,
    interval: BURST_EVERY_MS / 1000,
    startAt: "2026-01-01T00:00:00Z",
    args: { longestMs: 300 },
    retry: { backoff: 1 },
    concurrency: { group: "burst", limit: 20 },
    historyLimit: { succeeded: 3, failed: 3 },
  };
}

/** Even ones follow a job of the others, reserved or not, and odd ones the follower before them. */
function followerSpecOf(index) {
  const first = index % 4 === 2 ? `burst-${index}` : `job-${1 + index}`;
  return {
    handler: `./chaos.js#${"rst"[Math.floor(index / 3)]}`,
    interval: undefined,
    after: index % 2 ? `follower-${index - 1}` : first,
    catchUp: index % 3 ? "Latest" : "All",
    args: { longestMs: 4000 },
    // One that is created again may wait this long and a minute more, for a run of the old one in another replica.
    timeout: "2m",
    retry: { backoff: 1 },
    historyLimit: { succeeded: 20, failed: 20 },
  };
}

it("under faults, the handlers' own ledger keeps every guarantee", { timeout: 3_600_000 }, async () => {
  const { read, reservedRuns } = await startRecorder(release);
  for (let index = 0; index < JOBS; index++) await release.jobs.create(`job-${index}`, "", specOf(index));
  for (let index = 0; index < BURST_JOBS; index++) await release.jobs.create(`burst-${index}`, "", burstSpecOf(index));
  for (let index = 0; index < 2 * CHAINS; index++)
    await release.jobs.create(`follower-${index}`, "", followerSpecOf(index));
  await release.witness.sees("job-1", "start");

  const faults = faultsFor(release, archive.server(), 2 * CHAINS);
  const plan = Object.entries(FAULTS)
    .flatMap(([name, count]) => Array.from({ length: count }, () => ({ name, order: Math.random() })))
    .sort((a, b) => a.order - b.order);
  for (const [index, { name }] of plan.entries()) {
    process.stdout.write(`${new Date().toISOString()} fault ${index + 1} of ${plan.length}: ${name}\n`);
    await faults[name]();
    await sleep(Math.random() * 2000);
  }

  const calmSince = Date.now();
  let ledger;
  await eventually(
    async () => {
      ledger = await read(calmSince);
      expect(ledger.jobs.filter((job) => !hasRecovered(job, ledger)).map(({ name }) => name)).toEqual([]);
    },
    { timeout: 600_000, interval: 10_000 },
  );

  const calls = ledger.jobs.flatMap(({ deliveries }) => deliveries);
  const cutShort = calls.filter(({ endedAt, startedAt }) => !endedAt && startedAt < calmSince);
  const inPods = calls.filter(({ process }) => process.startsWith("job-"));
  console.log(
    `${plan.length} faults, ${ledger.jobs.length} jobs, ${reservedRuns.size} runs reserved, ${calls.length} calls: ${inPods.length} in Pods, ${cutShort.length} cut short.`,
  );
  expect(ledger.jobs).toHaveLength(JOBS + BURST_JOBS + 2 * CHAINS + FAULTS["follower created again"]);
  expect(ledger.jobs.filter(({ isFollower, deliveries }) => isFollower && deliveries[0]).length).toBeGreaterThanOrEqual(
    2 * CHAINS,
  );
  expect(reservedRuns.size).toBeGreaterThanOrEqual(BURST_JOBS);
  expect(inPods).not.toEqual([]);
  expect(judge(ledger)).toEqual([]);
  await expectArchiveToMatch(ledger, read, reservedRuns);
});

/**
 * Every run that had ended is in the archive as status had it, or with more detail if status had it only from the
 * journal. Every success in the archive is one that a handler had.
 */
async function expectArchiveToMatch({ jobs, calmSince }, read, reservedRuns) {
  // A deleted job takes along what it has yet to deliver.
  const ended = jobs
    .filter(({ deletedAt }) => !deletedAt)
    .flatMap(({ records }) => [...records.values()].filter((run) => run.finishedAt && !run.through));
  const rows = await until(async () => {
    const all = await archive.server().query("select record from scheduledjobs_runs where through is null");
    const byId = new Map(all.map(({ record }) => [record.id, record]));
    // The history drops the image of each success, and every stack but the newest. Stacks are compared further down.
    const asInStatus = ({ id, image, stack }) => ({
      ...byId.get(id),
      ...(!image && { image }),
      ...(!stack && { stack }),
    });
    expect(byId.size).toBe(all.length);
    // One at a time, since the diff of thousands of runs is cut off before it shows the one that differs.
    for (const run of ended) {
      const isFromJournal = reservedRuns.has(run.id) && run.status === "Succeeded" && run.durationMs === undefined;
      expect(asInStatus(run), run.id).toEqual(isFromJournal ? perhapsWhole(run, byId.get(run.id)) : run);
    }
    return [...byId.values()];
  });

  const calls = (await read(calmSince)).jobs.flatMap(({ deliveries }) => deliveries);
  const hasSucceeded = new Set(calls.filter(({ outcome }) => outcome === "succeeded").map(({ runId }) => runId));
  expect(rows.filter(({ id, status }) => status === "Succeeded" && !hasSucceeded.has(id))).toEqual([]);
  const living = jobs.filter(({ deletedAt }) => !deletedAt);
  const known = new Set([...rows.map(({ id }) => id), ...living.map(({ deliveries }) => deliveries.at(-1).runId)]);
  expect(living.flatMap(({ deliveries }) => deliveries).filter(({ runId }) => !known.has(runId))).toEqual([]);
  const stacks = new Map(rows.map(({ id, stack }) => [id, stack]));
  const endedWithStack = living.flatMap(({ outcomes }) => outcomes).filter(({ run }) => run.stack);
  for (const { run } of endedWithStack) expect(stacks.get(run.id), run.id).toBe(run.stack);
  expect(rows.filter(({ status, stack }) => status === "Succeeded" && stack)).toEqual([]);
  const trimmed = ended.filter(({ id, stack }) => !stack && stacks.get(id));
  console.log(`The archive has ${rows.length} runs, and ${trimmed.length} stacks that the history has dropped.`);
}

/**
 * What to expect in the archive of a run that a new leader has recorded from the journal. The old leader may have
 * archived it first, with the start, duration and summary that the journal lacks, and with its exact end.
 */
function perhapsWhole(run, archived) {
  if (archived?.durationMs === undefined) return run;
  expect(Math.abs(Date.parse(archived.finishedAt) - Date.parse(run.finishedAt)), run.id).toBeLessThan(250);
  const { startedAt, finishedAt, durationMs, summary } = archived;
  return { ...run, startedAt: run.startedAt ?? startedAt, finishedAt, durationMs, summary: run.summary ?? summary };
}
