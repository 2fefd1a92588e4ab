// docs/pipelines.md on a real cluster: a step in process, one in a Pod, and an adopted CronJob.
import { expect, test } from "vitest";
import { api } from "../../test/support/cluster.js";
import { cronJob, shell } from "../support/cron-jobs.js";
import { useRelease } from "../support/release.js";
import { until } from "../support/wait.js";

const { namespace, jobs, witness, witnessUrl, cli } = useRelease("pipeline", { replicas: 1 });

const DAY = 86_400_000;
const ZONE = "Pacific/Auckland";

const hour = Number(new Date(Date.now() + DAY / 2).toLocaleString("sv", { timeZone: ZONE, hour: "numeric" }));
const nightly = { interval: undefined, cron: `0 ${hour} * * *`, timezone: ZONE, catchUp: "All" };

const datesOf = async (name) => (await witness.events(name)).map(({ event }) => event);

async function setBackThreeNights(name) {
  const since = new Date(Date.now() - 3 * DAY).toISOString();
  const status = { cursor: { through: since, lastOccurrence: since } };
  await api.patch(namespace.path("scheduledjobs", name, "status"), { status });
}

test("a chain runs for the same date, and follows a replay of its first job days later, once", async () => {
  const report = shell("tell $SCHEDULEDJOBS_DATE", { NAME: "report", WITNESS: witnessUrl() });
  await api.create(namespace.path("cronjobs"), cronJob("report", { containers: [report] }, { schedule: "0 0 29 2 *" }));
  await cli("adopt", "report");
  const following = { cron: null, timezone: null, after: "load", catchUp: "All" };
  await api.patch(namespace.path("scheduledjobs", "report"), { spec: following });
  await jobs.create("load", "tellDate", { interval: undefined, after: "export", mode: "Job", catchUp: "All" });

  // The scheduler finds three nights to catch up, the first of which fails.
  await jobs.create("export", "failsUntilReplayed", { ...nightly, retry: { maxAttempts: 1 } });
  await Promise.all(["export", "load", "report"].map(jobs.ready));
  await setBackThreeNights("export");

  await until(async () => expect(await datesOf("report")).toHaveLength(2));
  const [failed, ...later] = await datesOf("export");
  expect([await datesOf("load"), await datesOf("report")]).toEqual([later, later]);
  const listed = await cli("list");
  expect(listed).toMatch(/^export .* failing /m);
  expect(listed).toMatch(/^load +after export +Pacific\/Auckland .* blocked +1 +export is failing/m);
  expect(await cli("history", "report")).toMatch(/Skipped .*export failed: Error: the warehouse is down/);

  expect(await cli("replay", "export", "--failed", "--wait")).toContain("repaired 1 failure");
  await jobs.reaches("report", { lastRun: { trigger: "Replay" } });
  expect(await jobs.outcome("report")).toMatchObject({ status: "Succeeded", date: failed, timezone: ZONE });
  await cli("trigger", "export", "--alone", "--wait");
  expect((await jobs.status("export")).feed.count).toBe(4);
  for (const name of ["load", "report"]) expect(await datesOf(name)).toEqual([...later, failed]);
});

test("a summary follows one load and needs an adopted CronJob, whose repair days later runs that date once", async () => {
  const failsOnce = `tell $SCHEDULEDJOBS_DATE; [ $(wget -qO- $WITNESS/$NAME | grep -o '"event"' | wc -l) -gt 1 ]`;
  const containers = [shell(failsOnce, { NAME: "payments", WITNESS: witnessUrl() })];
  const spec = { schedule: nightly.cron, timeZone: ZONE };
  await api.create(namespace.path("cronjobs"), cronJob("payments", { containers, restartPolicy: "Never" }, spec));
  await cli("adopt", "payments");
  await api.patch(namespace.path("scheduledjobs", "payments"), { spec: { catchUp: "All" } });
  await jobs.create("orders", "tellDate", nightly);
  const summary = { interval: undefined, after: "orders", needs: ["payments"], catchUp: "All" };
  await jobs.create("summary", "tellDate", summary);
  await Promise.all(["orders", "payments", "summary"].map(jobs.ready));

  // The CronJob is younger than these nights, so only a backfill can run them.
  const from = new Date(Date.now() - 3 * DAY).toISOString();
  await cli("backfill", "payments", "--from", from, "--to", new Date().toISOString());
  await jobs.reaches("payments", { requests: [{ status: "Done", succeeded: 2, failed: 1 }] });
  await setBackThreeNights("orders");

  await until(async () => expect(await datesOf("summary")).toHaveLength(2));
  const [failed, ...later] = await datesOf("payments");
  expect(await datesOf("summary")).toEqual(later);
  await jobs.reaches("summary", { owed: [{ date: failed, reason: "Blocked", atFault: "payments" }] });
  expect(await cli("list", "--unhealthy")).toMatch(/^summary .* blocked .*until payments has done that day/m);

  expect(await cli("catch-up", "payments", "summary", "--wait")).toMatch(/summary caught up on 1 run/);
  expect(await datesOf("summary")).toEqual([...later, failed]);
  expect((await jobs.status("summary")).owed).toBeUndefined();
});
