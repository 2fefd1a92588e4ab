import { beforeAll, describe, expect, test } from "vitest";
import { fail, takes } from "../support/world.js";
import { firesOnly, promtoolTest, record } from "./alerts-recording.js";
import { render } from "./render.js";

const MONTHLY = { cron: "5 0 1 * *" };
const EVERY_SECOND = { interval: "1s" };
const [FAILING, BEHIND, OVERDUE, MISSED, NOT_READY] = ["Failing", "Behind", "Overdue", "Missed", "NotReady"].map(
  (name) => `ScheduledJob${name}`,
);
const BLOCKED = "ScheduledJobBlocked";
const UNHEARD = "ScheduledJobRunsUnheard";
const NO_LEADER = "ScheduledJobsNoLeader";
const hangs = () => new Promise(() => {});

let chart, billingChart;
const groupsOf = (rendered) => rendered.ofKind("PrometheusRule")[0].spec.groups;

beforeAll(async () => {
  const labels = { release: "monitoring" };
  [chart, billingChart] = await Promise.all([
    render({ podMonitor: { enabled: true, labels }, prometheusRule: { enabled: true, labels } }),
    render({
      scheduler: "billing",
      prometheusRule: { enabled: true, alertLabels: { team: "money", severity: "page" }, without: [OVERDUE] },
    }),
  ]);
}, 120_000);

async function expectAlerts(world, alerts, { others = [], groups = groupsOf(chart) } = {}) {
  expect(await promtoolTest(groups, [world, ...others], firesOnly(alerts, world.clock.now()))).toContain("SUCCESS");
}

function withTwoPods(jobs) {
  const world = record();
  for (const [name, [spec, handler]] of Object.entries(jobs)) world.add(spec, handler, name);
  return { ...world, first: world.startPod(), second: world.startPod() };
}

/** SIGTERM, and the Pod is gone after its grace. */
const terminate = (pod) => void pod.engine.stop(25_000).then(pod.kill);

test("the rules of a cluster's scheduler select its jobs in every namespace, and name that of each", async () => {
  const groups = groupsOf(await render({ namespaces: ["*"], prometheusRule: { enabled: true } }));
  const [failing] = groups[0].rules;
  expect(failing.expr).toContain('scheduledjobs_job_failing{scheduler="cluster.store"}');
  expect(failing.annotations.description).toContain("-n {{ $labels.namespace }}");
  expect(await promtoolTest(groups, [], [])).toContain("SUCCESS");
});

describe("nothing fires", () => {
  test("for a monthly and a one-second job, through a rolling deploy and a crash", async () => {
    const world = withTwoPods({ monthly: [MONTHLY], tick: [EVERY_SECOND] });
    await world.until("2m");
    // The old image lacks this job's handler.
    world.add({ interval: "1m", handler: "./new.js" }, undefined, "added");
    await world.until("3m");
    expect(world.condition("Ready", "added").status).toBe("False");
    world.handlers["./new.js"] = () => {};
    const third = world.startPod();
    terminate(world.first);
    await world.until("4m");
    world.startPod();
    terminate(world.second);
    await world.until("9m58s");
    expect(third.engine.isLeading).toBe(true);
    // So that its Lease has to expire, which costs some ticks.
    third.unseen = true;
    third.kill();
    await world.until("20m");
    expect(world.runs("tick")).toContainEqual(expect.objectContaining({ status: "Missed" }));
    expect(world.status("monthly").lastSuccess).toBeDefined();
    await expectAlerts(world, []);
  });

  test("for a long run, a wait to retry, a deferral and a suspended job", async () => {
    const long = { interval: "5m", timeout: "2h" };
    const world = withTwoPods({
      long: [long, takes("50m")],
      "long-all": [{ ...long, catchUp: "All", mode: "Job" }, takes("50m")],
      retrying: [{ ...long, catchUp: "All", retry: { backoff: "2h" } }, fail],
      deferred: [long, ({ defer }) => defer("40m")],
      suspended: [{ ...long, suspend: true }],
    });
    await world.until("1h");
    expect(Date.parse(world.status("long-all").nextRunAt)).toBeLessThan(world.clock.now() - 40 * 60_000);
    await expectAlerts(world, []);
  });

  test("while a backfill keeps occurrences waiting", async () => {
    const world = withTwoPods({ job: [{ interval: "5m", catchUp: "All" }] });
    await world.until("30m");
    world.edit({ handler: "./slow.js" });
    world.handlers["./slow.js"] = (_, sleep) => sleep("8m");
    await world.request({ action: "Backfill", from: "1970-01-01T00:01:00Z", to: "1970-01-01T00:15:00Z" });
    await world.until("75m");
    expect(world.calls.filter(({ trigger }) => trigger === "Backfill")).toHaveLength(3);
    await expectAlerts(world, []);
  });

  test("when a one-second job fails for a minute", async () => {
    const world = withTwoPods({ tick: [EVERY_SECOND, ({ scheduledAt }) => scheduledAt < 60_000 && fail()] });
    await world.until("8m");
    await expectAlerts(world, []);
  });

  test("while a handler blocks one replica and the other leads", async () => {
    const world = withTwoPods({ blocker: [MONTHLY, takes("12m")], bystander: [{ interval: "1m" }] });
    await world.until("5m1s");
    Object.assign(world.first, { blocked: true, cutOff: true });
    await world.until("17m");
    Object.assign(world.first, { blocked: false, cutOff: false });
    await world.until("20m");
    expect(world.second.engine.isLeading).toBe(true);
    await expectAlerts(world, []);
  });
});

describe("failing", () => {
  test("fires once for a monthly job, holds through two failovers, and ends with the replay", async () => {
    const world = withTwoPods({ job: [MONTHLY, ({ trigger }) => trigger === "Schedule" && fail()] });
    await world.until("7m58s");
    world.first.kill();
    await world.until("15m");
    world.second.kill();
    await world.until("17m");
    world.startPod();
    await world.until("30m");
    await world.request({ action: "Replay", runId: world.status().lastRun.id });
    await world.until("35m");
    await expectAlerts(world, [{ alert: FAILING, job: "job", from: "10m30s", to: "30m" }]);
  });

  test("fires for a one-second job, and ends when it is suspended or deleted", async () => {
    const world = withTwoPods({ paused: [EVERY_SECOND, fail], deleted: [EVERY_SECOND, fail] });
    await world.until("8m");
    world.edit({ suspend: true }, "paused");
    world.store.delete("deleted");
    await world.until("12m");
    const alerts = ["paused", "deleted"].map((job) => ({ alert: FAILING, job, from: "5m30s", to: "8m" }));
    await expectAlerts(world, alerts);
  });

  test("fires under catchUp: All although later occurrences succeed, until the failure is replayed", async () => {
    const spec = { interval: "1m", catchUp: "All", retry: { maxAttempts: 1 } };
    const world = withTwoPods({ job: [spec, () => world.calls.length === 2 && fail()] });
    await world.until("40m");
    await world.request({ action: "ReplayFailed" });
    await world.until("45m");
    await expectAlerts(world, [{ alert: FAILING, job: "job", from: "7m", to: "40m" }]);
  });

  test("fires for a job in crash backoff, which is not overdue", async () => {
    const world = record();
    let pod = world.startPod();
    world.add({ interval: "1m", catchUp: "All", retry: { maxAttempts: 100, backoff: 0 } }, () => {
      pod.kill();
      world.clock.after(10_000, () => (pod = world.startPod()));
      return hangs();
    });
    await world.until("45m");
    expect(world.condition("Ready").reason).toBe("CrashBackoff");
    expect(Date.parse(world.status().crashes.holdUntil)).toBeGreaterThan(world.clock.now());
    await expectAlerts(world, [{ alert: FAILING, job: "job", from: "6m30s" }]);
  });
});

test("behind fires after a suspension and not during it, holds through a failover, and ends with the catch-up", async () => {
  const world = withTwoPods({ job: [{ interval: "1m", catchUp: "All", suspend: true }] });
  await world.until("10m");
  world.edit({ suspend: false });
  await world.until("17m");
  world.first.kill();
  await world.until("30m");
  await world.request({ action: "CatchUp" });
  await world.until("35m");
  await expectAlerts(world, [{ alert: BEHIND, job: "job", from: "15m30s", to: "30m" }]);
});

test("blocked fires only while the job at fault is suspended, and so has no alert of its own", async () => {
  const world = withTwoPods({
    export: [{ ...MONTHLY, catchUp: "All", retry: { maxAttempts: 1 } }, fail],
    load: [{ after: "export", catchUp: "All" }],
  });
  await world.until("20m");
  world.edit({ suspend: true }, "export");
  await world.until("30m");
  await world.request({ action: "Dismiss" }, "export");
  await world.until("35m");
  await expectAlerts(world, [
    { alert: FAILING, job: "export", from: "10m", to: "20m" },
    { alert: BLOCKED, job: "load", from: "25m30s", to: "30m" },
  ]);
});

describe("overdue", () => {
  test("fires when the leader cannot start a monthly or a one-second job", async () => {
    const world = withTwoPods({ monthly: [MONTHLY], tick: [EVERY_SECOND] });
    await world.until("2m");
    world.store.writeStatus = fail;
    await world.until("15m");
    await expectAlerts(world, [
      { alert: OVERDUE, job: "tick", from: "8m30s" },
      { alert: OVERDUE, job: "monthly", from: "11m30s" },
    ]);
  });

  test("fires for a run that outlasts its timeout, and ends with a cancel", async () => {
    const world = withTwoPods({ job: [{ ...MONTHLY, timeout: "1m" }, hangs] });
    await world.until("20m");
    await world.request({ action: "Cancel", force: true });
    await world.until("25m");
    await expectAlerts(world, [{ alert: OVERDUE, job: "job", from: "13m30s", to: "20m" }]);
  });
});

describe("missed and no leader", () => {
  test("an outage is one alert, and the misses that a new leader records at once fire for an hour", async () => {
    const world = withTwoPods({
      monthly: [{ ...MONTHLY, catchUp: "None" }],
      frequent: [{ interval: "10s" }],
      "caught-up": [{ interval: "1m", catchUp: "All" }],
      "no-history": [{ interval: "1m", historyLimit: { failed: 0 } }],
    });
    await world.until("2m");
    world.first.kill();
    world.second.kill();
    await world.until("20m");
    world.startPod();
    await world.until("85m");
    await expectAlerts(world, [
      { alert: NO_LEADER, from: "5m30s", to: "20m" },
      ...["monthly", "frequent", "no-history"].map((job) => ({ alert: MISSED, job, from: "20m30s", to: "80m" })),
    ]);
  });

  test("no leader fires when the replicas are up but cut off", async () => {
    const world = withTwoPods({ job: [{ interval: "1m" }] });
    await world.until("2m");
    world.first.cutOff = world.second.cutOff = true;
    await world.until("15m");
    await expectAlerts(world, [{ alert: NO_LEADER, from: "5m30s" }]);
  });
});

test("not ready fires, is not reset by a failover, and ends with the fix", async () => {
  const world = withTwoPods({ job: [{ cron: "0 0 30 2 *" }] });
  await world.until("9m58s");
  world.first.kill();
  await world.until("20m");
  world.edit({ cron: "0 0 L 2 *" });
  await world.until("25m");
  await expectAlerts(world, [{ alert: NOT_READY, job: "job", from: "15m", to: "20m" }]);
});

test("runs unheard fires while a listener is down, and for an hour after one was dropped", async () => {
  const world = record();
  world.add(MONTHLY, undefined, "monthly");
  world.add({ interval: 10 }, undefined, "frequent");
  const deliver = async () => world.clock.now() < 25 * 60_000 && fail();
  world.startPod({ durableListeners: [{ name: "archive", deliver }] });
  await world.until("95m");

  const lastDropAt = Date.parse(world.status("frequent").dropped.lastAt) / 1000;
  const gauge = (job, time) => ({
    expr: `count(ALERTS{alertname="${UNHEARD}", alertstate="firing", scheduledjob="${job}"}) or vector(0)`,
    eval_time: `${time}s`,
  });
  const promql_expr_test = [
    ["monthly", 14 * 60, 0],
    ["monthly", 17 * 60, 1],
    ["monthly", 28 * 60, 0],
    ["frequent", 9 * 60, 0],
    ["frequent", 12 * 60, 1],
    ["frequent", lastDropAt + 3540, 1],
    ["frequent", lastDropAt + 3660, 0],
  ].map(([job, time, value]) => ({ ...gauge(job, time), exp_samples: [{ labels: "{}", value }] }));
  expect(await promtoolTest(groupsOf(chart), [world], { promql_expr_test })).toContain("SUCCESS");
});

test("schedulers in one Prometheus neither raise nor hide each other's alerts", async () => {
  const shop = withTwoPods({ job: [MONTHLY] });
  const billing = record({ namespace: "store", scheduler: "billing" });
  const elsewhere = record({ namespace: "blog", scheduler: "default" });
  for (const other of [billing, elsewhere]) {
    other.add(MONTHLY, fail);
    other.startPod();
    await other.until("20m");
  }
  await shop.until("12m");
  shop.first.kill();
  shop.second.kill();
  await shop.until("20m");
  const alerts = [
    { alert: FAILING, job: "job", scheduler: "billing", from: "10m30s" },
    { alert: NO_LEADER, from: "15m30s" },
  ];
  await expectAlerts(shop, alerts, { others: [billing, elsewhere], groups: [chart, billingChart].flatMap(groupsOf) });
});

test("an alert names its job and the next command, and carries no Pod's label", async () => {
  const world = withTwoPods({ nightly: [MONTHLY, fail] });
  await world.until("12m");
  const exp_alerts = [
    {
      exp_labels: { namespace: "store", scheduler: "default", scheduledjob: "nightly", severity: "warning" },
      exp_annotations: {
        summary: "ScheduledJob store/nightly is failing.",
        description:
          "Read the error with `scheduledjobs history nightly -n store`. Fix the cause, then run it again with `scheduledjobs replay nightly --failed -n store`, or let it go with `scheduledjobs dismiss nightly -n store`.",
      },
    },
  ];
  const alert_rule_test = [{ eval_time: "12m", alertname: FAILING, exp_alerts }];
  expect(await promtoolTest(groupsOf(chart), [world], { alert_rule_test })).toContain("SUCCESS");
  for (const { alert, annotations } of groupsOf(chart)[0].rules) {
    expect(annotations.summary).toContain(alert === NO_LEADER ? "store/default" : "{{ $labels.scheduledjob }}");
    expect(annotations.description).toMatch(/`(kubectl|scheduledjobs) [^`]+ -n store`/);
  }
});

test("the values label the alerts, and leave some out", () => {
  const { rules } = groupsOf(billingChart)[0];
  expect(rules.map(({ alert }) => alert)).toEqual([FAILING, BEHIND, BLOCKED, MISSED, NOT_READY, UNHEARD, NO_LEADER]);
  for (const { labels } of rules) expect(labels).toMatchObject({ team: "money", severity: "page" });
  expect(chart.ofKind("PrometheusRule")[0].metadata.labels.release).toBe("monitoring");
});

test("the PodMonitor is optional, and selects the scheduler's port and no Job's Pod", () => {
  expect(billingChart.ofKind("PodMonitor")).toEqual([]);
  const [{ metadata, spec }] = chart.ofKind("PodMonitor");
  expect(metadata.labels.release).toBe("monitoring");
  expect(chart.schedulerPod.metadata.labels).toMatchObject(spec.selector.matchLabels);
  expect(chart.jobPod().metadata?.labels ?? {}).not.toMatchObject(spec.selector.matchLabels);
  expect(chart.schedulerPod.spec.containers[0].ports).toMatchObject([{ name: spec.podMetricsEndpoints[0].port }]);
});
