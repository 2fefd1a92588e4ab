// What a person or an app waits for on a cluster: each command, each call of the client, and each view of the page.
import assert from "node:assert/strict";
import { createClient } from "../../../dist/index.js";
import { SET_LABEL } from "../../../src/api/names.js";
import type { ScheduledJob } from "../../../src/api/scheduled-job.js";
import { clusterJobs } from "../../../src/client/cluster-jobs.js";
import { MERGE_PATCH } from "../../../src/kube/client/api.js";
import { clusterJobStore } from "../../../src/kube/job-store.js";
import { exec } from "../../cluster/exec.js";
import { until, type Bench } from "../bench.js";
import { forEach } from "../due-together.js";
import { statusAfterAWeek } from "../statuses.js";
import { CLI, cronJobOf, writeApp } from "./app.js";
import { timePage } from "./page.js";
import { atEachSize, type Time } from "./timings.js";

const SET = "digests";
const YESTERDAY = new Date(Date.now() - 86_400_000).toISOString().slice(0, 10);

type Command = (line: string) => Promise<string>;

export async function onACluster(bench: Bench): Promise<void> {
  const { api, namespace, kubeconfig } = bench;
  const broken = { manual: true, handler: "./jobs.js#broken" };
  await bench.createJob("failing", { ...broken, catchUp: "All", retry: { maxAttempts: 1 } });
  await bench.createJob("retrying", { ...broken, retry: { maxAttempts: 100, backoff: "1h" } });
  await api.send("POST", api.path("cronjobs"), { body: cronJobOf({ name: "backup", cron: "@yearly" }) });

  await atEachSize(async (count, time) => {
    const app = writeApp(count);
    const command: Command = (line) =>
      exec(process.execPath, [CLI, ...line.split(" "), "-n", namespace, "--kubeconfig", kubeconfig], { cwd: app.dir });

    await time("apply, of new jobs", () => command("apply schedule.js"), { samples: 1 });
    await makeLivedIn(bench);
    await time("apply, with no change", () => command("apply schedule.js"));
    await time("run-due, with nothing due", () => command("run-due"));
    const lead = async () => (await bench.startScheduler(["--app", app.dir])).logs("leading");
    await time("work, until it leads", lead, { prepare: bench.stopSchedulers });

    await timeCommands(bench, command, time);
    await timeClient(bench, count, time);
    await timePage(bench, time);
    await bench.stopSchedulers();
    app.remove();
  });
}

/** Gives each new job a history, and puts it in a set so that a client can list it. */
async function makeLivedIn({ api }: Bench): Promise<void> {
  const store = clusterJobStore(api, () => {});
  const unseen = (await clusterJobs(api).list()).filter(({ spec, status }) => spec.cron && !status.cursor);
  const inSet = { contentType: MERGE_PATCH, body: { metadata: { labels: { [SET_LABEL]: SET } } } };
  await forEach(unseen, async ({ metadata }) => {
    const job = await api.send<ScheduledJob>("PATCH", api.path("scheduledjobs", metadata.name), inSet);
    await store.writeStatus(job, statusAfterAWeek(job));
  });
}

/** Each brings one job to the state that the next action needs. */
function preparations({ api }: Bench, trigger: (name: string) => Promise<unknown>) {
  const lastRunOf = async (name: string) => (await clusterJobs(api).read(name))!.status.lastRun;
  const untilLastRunIs = (name: string, status: string) =>
    until(async () => (await lastRunOf(name))?.status === status);
  return {
    lastRunOf,
    idle: () => untilLastRunIs("digest-1", "Succeeded"),
    async failure() {
      await trigger("failing");
      await untilLastRunIs("failing", "Failed");
    },
    async waitToRetry() {
      if ((await lastRunOf("retrying"))?.status !== "Retrying") await trigger("retrying");
      await untilLastRunIs("retrying", "Retrying");
    },
  };
}

async function timeCommands(bench: Bench, command: Command, time: Time): Promise<void> {
  const { lastRunOf, idle, failure, waitToRetry } = preparations(bench, (name) => command(`trigger ${name}`));
  const timeLine = (line: string, prepare?: () => unknown) => time(line, () => command(line), { prepare });

  for (const line of ["list", "list --unhealthy", "history", "history digest-1", "catch-up --all --dry-run"])
    await timeLine(line);
  const words = ["complete", "--", "trigger", "-n", bench.namespace, "--kubeconfig", bench.kubeconfig, "digest-1"];
  await time("Tab, for a job's name", () => exec(process.execPath, [CLI, ...words]));
  await time("trigger, of a mistyped name", () => assert.rejects(command("trigger digets-1"), /Did you mean/));
  await timeLine("trigger digest-1", idle);
  await timeLine("trigger digest-1 --wait", idle);
  const { id } = (await lastRunOf("digest-1"))!;
  await time("replay digest-1 RUN", () => command(`replay digest-1 ${id}`), { prepare: idle });
  await timeLine(`backfill digest-1 --from ${YESTERDAY} --to ${YESTERDAY}`, idle);
  await timeLine("suspend digest-2", () => command("resume digest-2"));
  await timeLine("resume digest-2", () => command("suspend digest-2"));
  for (const line of ["replay failing --failed", "catch-up failing", "dismiss failing"]) await timeLine(line, failure);
  for (const line of ["retry retrying", "cancel retrying"]) await timeLine(line, waitToRetry);
  await timeLine("adopt backup --dry-run --scheduler default");
}

async function timeClient(bench: Bench, count: number, time: Time): Promise<void> {
  const { namespace, kubeconfig } = bench;
  const client = createClient({ namespace, kubeconfig, set: SET });
  const inSet = createClient({ namespace, kubeconfig, set: "reminders" });
  const { lastRunOf, idle, failure, waitToRetry } = preparations(bench, (name) => client.trigger(name));
  const reminder = (day: number) => ({ cron: `0 0 ${day + 1} 6 *`, handler: "./jobs.js#digest" });

  await time("client.upsert", (sample) => inSet.upsert(`reminder-${sample}`, reminder(sample)));
  await time("client.list, of a set of 3", () => inSet.list());
  await time("client.remove", (sample) => inSet.remove(`reminder-${sample}`));
  await time("client.list, of a set of all", async () => assert((await client.list()).length >= count));
  await time("client.get", () => client.get("digest-1"));
  await time("client.history", () => client.history("digest-1"));
  await time("client.trigger", () => client.trigger("digest-1"), { prepare: idle });
  await time("client.trigger, and wait", () => client.trigger("digest-1", { wait: true }), { prepare: idle });
  const { id } = (await lastRunOf("digest-1"))!;
  await time("client.replay", () => client.replay("digest-1", id), { prepare: idle });
  await time("client.backfill", () => client.backfill("digest-1", { from: YESTERDAY, to: YESTERDAY }), {
    prepare: idle,
  });
  await time("client.suspend", () => client.suspend("digest-2"), { prepare: () => client.resume("digest-2") });
  await time("client.resume", () => client.resume("digest-2"), { prepare: () => client.suspend("digest-2") });
  for (const method of ["replayFailed", "catchUp", "dismiss"] as const)
    await time(`client.${method}`, () => client[method]("failing"), { prepare: failure });
  for (const method of ["retry", "cancel"] as const)
    await time(`client.${method}`, () => client[method]("retrying"), { prepare: waitToRetry });
  await Promise.all([client.close(), inSet.close()]);
}
