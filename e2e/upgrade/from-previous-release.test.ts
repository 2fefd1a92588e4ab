// One story, in order: from the previous release to this one and back, with runs going in both modes.
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { encodeRequest } from "../../src/api/request.js";
import { runsOf } from "../../src/api/scheduled-job.js";
import { api, kubeconfig } from "../../test/support/cluster.js";
import { previousRelease } from "../../test/support/released.js";
import { exec } from "../cluster/exec.js";
import { installCrd, setup as installNewCrd } from "../cluster/install-crd.js";
import { cronJob, shell } from "../support/cron-jobs.js";
import { ONLY_ON_REQUEST } from "../support/jobs.js";
import { useRelease } from "../support/release.js";
import { until } from "../support/wait.js";

const { namespace, jobs, witness, witnessUrl, schedulers, deploy, helm, cli } = useRelease(
  "upgrade",
  { grace: "5m" },
  () => installCrd(join(previousRelease(), "crds/scheduledjobs.yaml")),
  { version: "released", chart: join(previousRelease(), "charts/scheduledjobs") },
);
afterAll(installNewCrd);

const MODES = { "in-process": "InProcess", "in-pod": "Job" };
const TICK_SECONDS = { "in-process": 2, "in-pod": 20 };
const ADOPTED_SECONDS = 30;
const FIX = /CRD is older.*kubectl apply --server-side/;
const kinds = Object.keys(MODES);
const imageOf = (pod) => pod.spec.containers[0].image.split(":")[1];
const podsOf = async (version) => (await schedulers.pods()).filter((pod) => imageOf(pod) === version);
let record;

/** The one thing that this version adds to a suspended job's status is the count for the column OWED. */
const withOwedCount = (status) => ({
  ...status,
  owedCount: runsOf(status).filter((run) => run.status === "Failed").length,
});

/** Waits until that version leads, and runs the in-process ticks. */
async function untilRunBy(version) {
  await until(async () => {
    const { pod } = (await witness.events("tick-in-process")).at(-1);
    expect((await podsOf(version)).map(({ metadata }) => metadata.name)).toContain(pod);
  });
}

async function startHolds(stage) {
  for (const kind of kinds) await jobs.start(`${stage}-${kind}`, "hold", { mode: MODES[kind] });
  for (const kind of kinds) await witness.sees(`${stage}-${kind}`, "start");
}

async function finishHolds(stage) {
  for (const name of kinds.map((kind) => `${stage}-${kind}`)) {
    await witness.release(name);
    expect(await jobs.outcome(name)).toMatchObject({ status: "Succeeded", attempts: 1 });
    expect((await witness.events(name)).map(({ event }) => event)).toEqual(["start", "release", "end"]);
  }
}

/** Gives the status of a job whose first attempt has failed, and whose second is an hour away. */
async function failWithStack(kind) {
  const name = `retrying-${kind}`;
  await jobs.start(name, "failsUntilReplayed", { mode: MODES[kind], retry: { maxAttempts: 2, backoff: "1h" } });
  return until(async () => {
    const status = await jobs.status(name);
    expect(status.lastRun).toMatchObject({ status: "Retrying", stack: expect.stringContaining("handlers.js") });
    return status;
  });
}

test("the previous release runs jobs in both modes, and keeps a history", async () => {
  await jobs.create("record", "fail", { interval: 2, retry: { maxAttempts: 1 } });
  for (const kind of kinds) {
    const spec = { interval: TICK_SECONDS[kind], catchUp: "All", mode: MODES[kind] };
    await jobs.create(`tick-${kind}`, "report", spec);
  }
  await startHolds("upgrade");
  await until(async () => expect(runsOf(await jobs.status("record")).length).toBeGreaterThan(2));
  await jobs.edit("record", { suspend: true });
  await jobs.ready("record");
  await jobs.outcome("record");
  record = await jobs.status("record");
  await untilRunBy("released");
});

test("the previous release adopts a CronJob, and this version's adopt changes nothing under its scheduler", async () => {
  const container = shell("tell start", { NAME: "adopted", WITNESS: witnessUrl() });
  const create = (name, schedule) =>
    api.create(namespace.path("cronjobs"), cronJob(name, { containers: [container] }, { schedule }));
  await Promise.all([create("adopted", `@every ${ADOPTED_SECONDS}s`), create("left-alone", "0 0 29 2 *")]);
  const released = [join(previousRelease(), "dist/cli/main.js"), "-n", namespace.name, "--kubeconfig", kubeconfig];
  await exec(process.execPath, released.toSpliced(1, 0, "adopt", "adopted"));
  await jobs.edit("adopted", { catchUp: "All" });
  await witness.sees("adopted", "start");

  await expect(cli("adopt", "left-alone")).rejects.toThrow("older than 0.4.0");
  expect((await api.get(namespace.path("cronjobs", "left-alone"))).metadata.annotations).toBeUndefined();
  expect(await jobs.names()).not.toContain("left-alone");
});

test("under the old CRD the chart's check fails first, and says which command fixes that", async () => {
  const job = { name: "in-release", ...ONLY_ON_REQUEST, handler: "./handlers.js#report" };
  await expect(deploy({ jobs: [job] })).rejects.toThrow(/shop-scheduledjobs-check/);
  const [checkPod] = await api.list(namespace.path("pods"), "job-name=shop-scheduledjobs-check");
  expect(await api.get(namespace.path("pods", checkPod.metadata.name, "log"))).toMatch(FIX);
  expect(await podsOf("1")).toEqual([]);
});

test("without that check a new replica waits and says so, and the old ones go on", async () => {
  await deploy({ wait: false });
  await until(async () =>
    expect((await schedulers.logged("not starting until the CRD is upgraded"))[0].error).toMatch(FIX),
  );
  const ticks = (await witness.events("tick-in-process")).length;
  await until(async () => expect((await witness.events("tick-in-process")).length).toBeGreaterThan(ticks + 3));
  expect(await podsOf("1")).toMatchObject([{ status: { containerStatuses: [{ ready: false, restartCount: 0 }] } }]);
  expect(await podsOf("released")).toHaveLength(2);
  await untilRunBy("released");
});

test("under the new CRD the rollout goes on by itself, and the old version's runs finish once", async () => {
  await installNewCrd();
  await untilRunBy("1");
  await finishHolds("upgrade");
  await until(async () => expect(await podsOf("released")).toEqual([]));
  await schedulers.leader();
  expect(await jobs.status("record")).toEqual(withOwedCount(record));
});

test("the CronJob that the previous release adopted goes on under this version, and adopt leaves it as it is", async () => {
  const before = (await witness.events("adopted")).length;
  expect(await cli("adopt", "adopted")).toMatch(/already adopted.*its owner cannot stop it/s);
  await until(async () => expect((await witness.events("adopted")).length).toBeGreaterThan(before));
  expect(await api.get(namespace.path("cronjobs", "adopted"))).toMatchObject({
    metadata: { generation: 2, annotations: { "scheduledjobs.dev/job": "." } },
    spec: { suspend: true },
  });
});

test("after a rollback this version's runs finish once, and the previous release carries on from its status", async () => {
  await startHolds("rollback");
  // Version 0.3.0 does not know a run's stack.
  const retrying = await Promise.all(kinds.map(failWithStack));
  await helm(["rollback", "shop", "1"]);
  await untilRunBy("released");
  await finishHolds("rollback");
  await until(async () => expect(await podsOf("1")).toEqual([]));
  expect(await jobs.status("record")).toEqual(withOwedCount(record));
  expect(await Promise.all(kinds.map((kind) => jobs.status(`retrying-${kind}`)))).toEqual(retrying);
});

test.for(kinds)("the previous release retries the %s run that this version left with a stack", async (kind) => {
  const name = `retrying-${kind}`;
  await jobs.request(name, encodeRequest({ action: "Retry" }));
  expect(await jobs.outcome(name)).toMatchObject({ status: "Succeeded", attempts: 2 });
  expect(await witness.events(name)).toHaveLength(2);
});

test.for(kinds)("all along, each occurrence of the %s ticks ran exactly once", async (kind) => {
  const since = Date.now();
  const times = await until(async () => {
    const all = (await witness.events(`tick-${kind}`)).map(({ scheduledAt }) => Date.parse(scheduledAt));
    expect(all.at(-1)).toBeGreaterThan(since - TICK_SECONDS[kind] * 1000);
    return all;
  });
  const created = Date.parse((await jobs.get(`tick-${kind}`)).metadata.creationTimestamp);
  expect(times).toEqual(times.map((_, index) => created + (index + 1) * TICK_SECONDS[kind] * 1000));
});

test("all along, each occurrence of the adopted CronJob ran exactly once", async () => {
  const times = (await witness.events("adopted")).map(({ scheduledAt }) => Date.parse(scheduledAt));
  expect(times).toEqual(times.map((_, index) => times[0] + index * ADOPTED_SECONDS * 1000));
});
