import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { render } from "../test/chart/render.js";
import { api, eventually, useNamespace } from "../test/support/cluster.js";
import { program } from "../test/support/programs.js";
import { jobsIn } from "../test/support/jobs.js";
import { startWork } from "../test/support/scheduler.js";

const namespace = useNamespace("prometheus");
const jobs = jobsIn(namespace);

/** Gives a function that calls its HTTP API. */
async function startPrometheus(scrapeConfig, rules: string) {
  const cwd = mkdtempSync(join(tmpdir(), "scheduledjobs-prometheus-"));
  const global = { scrape_interval: "2s", evaluation_interval: "2s" };
  writeFileSync(join(cwd, "rules.json"), rules);
  writeFileSync(
    join(cwd, "config.json"),
    JSON.stringify({ global, rule_files: ["rules.json"], scrape_configs: [scrapeConfig] }),
  );
  const flags = ["--config.file=config.json", "--storage.tsdb.path=data", "--web.listen-address=127.0.0.1:0"];
  const child = spawn(await program("prometheus"), flags, { cwd });
  const exited = once(child, "close");
  onTestFinished(async () => {
    child.kill("SIGKILL");
    await exited;
    rmSync(cwd, { recursive: true });
  });
  let log = "";
  child.stderr.on("data", (chunk) => (log += chunk));
  const address = await eventually(() => /"Listening on".* address=(\S+)/.exec(log)?.[1] ?? expect.fail(log));
  return async (path: string, query = {}) =>
    (await (await fetch(`http://${address}/api/v1/${path}?${new URLSearchParams(query)}`)).json()).data;
}

test("Prometheus finds every series that the chart's rules and dashboard use, and raises the right alerts", async () => {
  await jobs.create("blocked", { interval: undefined, after: "stopped", catchUp: "All", handler: "./jobs.mjs#ok" });
  await Promise.all([
    jobs.create("stopped", { interval: "2s", catchUp: "All", handler: "./jobs.mjs#ok", suspend: true }),
    jobs.create("healthy", { interval: "2s", handler: "./jobs.mjs#ok" }),
    jobs.create("failing", { interval: "2s", handler: "./jobs.mjs#giveUp" }),
    jobs.create("paused", { interval: "2s", handler: "./jobs.mjs#ok", suspend: true }),
    jobs.create("broken", { interval: "2s", handler: "./jobs.mjs#absent" }),
    // Its first run holds up the next occurrences until they have passed their deadline.
    jobs.create("late", {
      interval: "2s",
      catchUp: "All",
      startingDeadline: "2s",
      handler: "./jobs.mjs#nap",
      args: { ms: 5000 },
    }),
  ]);
  const [chart, { port }] = await Promise.all([
    render({ podMonitor: { enabled: true }, prometheusRule: { enabled: true }, grafanaDashboard: { enabled: true } }),
    startWork(namespace).awaitLog("started"),
  ]);

  // The chart was rendered for the namespace "store".
  const rules = JSON.stringify(chart.ofKind("PrometheusRule")[0].spec).replaceAll("store", namespace.name);
  const [{ honorLabels }] = chart.ofKind("PodMonitor")[0].spec.podMetricsEndpoints;
  // The labels that the Prometheus Operator gives a PodMonitor's targets.
  const target = { targets: [`127.0.0.1:${port}`], labels: { namespace: namespace.name, pod: "shop-1" } };
  const ask = await startPrometheus({ job_name: "shop", honor_labels: honorLabels, static_configs: [target] }, rules);

  const expressions = JSON.parse(rules).groups[0].rules.map(({ expr }) => expr);
  const selectors = new Set<string>(expressions.join().match(/\w+\{[^}]*\}/g));
  expect(selectors.size).toBe(10);
  // As after an hour in which the archive was down.
  const at = new Date(Date.now() - 3_600_000).toISOString();
  const run = { id: "old", trigger: "Schedule", status: "Succeeded", scheduledAt: at, finishedAt: at };
  await jobs.reaches("paused", { observedGeneration: 1 });
  await api.patch(namespace.path("scheduledjobs", "paused", "status"), {
    status: { outbox: [{ run, unheardBy: ["archive"] }], dropped: { count: 1, lastAt: at } },
  });
  await eventually(async () => {
    for (const query of selectors) expect((await ask("query", { query })).result, query).not.toEqual([]);
    const { alerts } = await ask("alerts");
    expect(alerts.map(({ state, annotations }) => `${state}: ${annotations.summary}`)).toEqual(
      expect.arrayContaining([
        `pending: ScheduledJob ${namespace.name}/failing is failing.`,
        `pending: ScheduledJob ${namespace.name}/broken is not ready, so it does not run.`,
        `firing: ScheduledJob ${namespace.name}/late has missed occurrences.`,
        `pending: ScheduledJob ${namespace.name}/late owes runs that will not start by themselves.`,
        `pending: ScheduledJob ${namespace.name}/blocked cannot run, because a job above it is suspended.`,
        `firing: Runs of ScheduledJob ${namespace.name}/paused are not reaching onRun or the archive.`,
      ]),
    );
    expect(alerts).toHaveLength(6);
  });
  expect((await ask("rules")).groups[0].rules.map(({ health }) => health)).toEqual(expressions.map(() => "ok"));

  const { panels } = JSON.parse(Object.values(chart.named("ConfigMap", "grafana").data)[0]);
  const answerOf = async ({ expr }) => {
    const query = expr.replaceAll("store", namespace.name).replace("$__rate_interval", "1m");
    return (await ask("query", { query })).result.filter(({ value }) => value[1] !== "NaN");
  };
  await eventually(async () => {
    for (const { title, targets } of panels)
      for (const each of targets) expect(await answerOf(each), title).not.toEqual([]);
  });
  const attention = await answerOf(panels.find(({ title }) => title === "What needs attention").targets[0]);
  expect(attention.map(({ metric }) => `${metric.scheduledjob} ${metric.problem}`).sort()).toEqual([
    "blocked blocked",
    "broken not ready",
    "failing failing",
    "late behind",
  ]);
  expect(await ask("labels")).not.toContainEqual(expect.stringMatching(/^exported_/));
});
