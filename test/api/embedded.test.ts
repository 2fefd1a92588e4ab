import { readFileSync } from "node:fs";
import { expect, it } from "vitest";
import { parse } from "yaml";
import { accountWith } from "../support/access.js";
import { eventually, useNamespace } from "../support/cluster.js";
import { jobsIn } from "../support/jobs.js";
import { APP, startNode } from "../support/scheduler.js";

const namespace = useNamespace("embedded");
const jobs = jobsIn(namespace);
const { rules } = parse(readFileSync("docs/examples/embedded-role.yaml", "utf8"));
const startHost = (options) =>
  startNode([`${APP}/host.mjs`, JSON.stringify({ namespace: namespace.name, ...options })]);

it("startScheduler works with exactly the documented Role, shares the host, and after stop() leaves it free to end", async () => {
  const host = startHost({ kubeconfig: await accountWith(namespace, "app", rules), port: 0, grace: 1 });
  const { port, before, after } = await host.awaitLog("embedded");
  expect(after).toEqual(before);
  expect((await fetch(`http://127.0.0.1:${port}/readyz`)).status).toBe(200);

  for (const [name, handler, more] of [
    ["shares", "readHostState"],
    ["fails", "giveUp"],
    ["cut-short", "nap", { args: { ms: 3_600_000 } }],
  ]) {
    await jobs.create(name, { interval: "365d", handler: `./jobs.mjs#${handler}`, ...more });
    await jobs.request(name);
  }
  await jobs.reaches("fails", { lastRun: { status: "Failed" } });
  await jobs.reaches("cut-short", { lastRun: { status: "Running" } });
  expect(await host.awaitLog("read")).toMatchObject({ state: "the host's own" });

  await jobs.create("podless", { interval: "365d", handler: "./jobs.mjs#ok", mode: "Job" });
  await jobs.reaches("podless", { error: expect.stringMatching(/Job mode needs the permissions/) });

  host.kill("SIGUSR2");
  expect(await host.exited).toBe(0);
  expect((await jobs.status("cut-short")).lastRun).toMatchObject({ status: "Retrying", reason: "Interrupted" });
  expect(
    host
      .logged("onRun")
      .filter(({ run }) => run.jobName === "shares")
      .map(({ run }) => run.status),
  ).toEqual(["Running", "Succeeded"]);
  expect(
    host.lines.filter(({ msg, error }) => /forbidden/.test(error) && !/not ready|Jobs and their Pods/.test(msg)),
  ).toEqual([]);
});

it("runDue works without the Role's Lease rules, and lets the host end", async () => {
  const kubeconfig = await accountWith(
    namespace,
    "cron",
    rules.filter(({ resources }) => !resources.includes("leases")),
  );
  const { metadata } = await jobs.create("once", { interval: 1, handler: "./jobs.mjs#ok", scheduler: "cron" });
  await eventually(() => expect(Date.now()).toBeGreaterThan(Date.parse(metadata.creationTimestamp) + 1000));
  const host = startHost({ kubeconfig, scheduler: "cron", once: true });
  expect(await host.exited).toBe(0);
  expect(host.logged("summary")).toMatchObject([{ due: 1, dispatched: 1, skipped: 0 }]);
  expect(host.logged("began")).toHaveLength(1);
});

it("startScheduler does not slow down the host's awaits while a run is going", async () => {
  const host = startHost({ scheduler: "untracked" });
  await jobs.create("awaits", { manual: true, handler: "./jobs.mjs#areAwaitsTracked", scheduler: "untracked" });
  await jobs.request("awaits");
  expect(await host.awaitLog("awaited")).toMatchObject({ tracked: false });
});

it.for([
  { what: "works", granted: rules, refusals: 0 },
  { what: "is refused", granted: rules.slice(-1), refusals: 3 },
])("runDue leaves no connection open when it $what", async ({ granted, refusals }) => {
  const kubeconfig = await accountWith(namespace, `loop-${refusals}`, granted);
  const host = startHost({ kubeconfig, scheduler: "loop", rounds: 3 });
  expect(await host.awaitLog("connections")).toMatchObject({ open: 0 });
  expect(host.logged("refused")).toHaveLength(refusals);
});
