// An adopted CronJob stays its owner's, with real Pods.
import { setTimeout as sleep } from "node:timers/promises";
import { test } from "vitest";
import { api, helm } from "../../test/support/cluster.js";
import { folderWith } from "../../test/support/folder.js";
import { SCHEDULER_IMAGE } from "../images/build.js";
import { cronJob, shell } from "../support/cron-jobs.js";
import { useRelease } from "../support/release.js";
import { until } from "../support/wait.js";

const { namespace, jobs, witness, witnessUrl, cli } = useRelease("follow", { replicas: 1, image: SCHEDULER_IMAGE });

const MINUTE = 60_000;
const NEVER = "0 0 29 2 *";
const running = (name, text, spec = {}, jobSpec = {}) => {
  const made = cronJob(
    name,
    { containers: [shell(text, { NAME: name, WITNESS: witnessUrl() })] },
    { schedule: NEVER, ...spec },
  );
  Object.assign(made.spec.jobTemplate.spec, jobSpec);
  return { apiVersion: "batch/v1", kind: "CronJob", ...made };
};
async function adopted(name, ...args) {
  await api.create(namespace.path("cronjobs"), running(name, ...args));
  await cli("adopt", name);
  await jobs.request(name);
}

test.concurrent(
  "a deploy changes its settings, and one that restores the deadline repeats no run",
  async ({ expect, onTestFinished }) => {
    const name = "deployed";
    const chart = folderWith(
      {
        "Chart.yaml": "{ apiVersion: v2, name: app, version: 1.0.0 }",
        "templates/job.yaml": "{{ toYaml .Values.cronJob }}",
      },
      [],
      onTestFinished,
    );
    const deploy = (spec, jobSpec?) =>
      helm(["upgrade", "--install", name, chart, "-f", "-", "-n", namespace.name], {
        input: JSON.stringify({ cronJob: running(name, "tell start", spec, jobSpec) }),
      });
    await deploy({});
    expect(await cli("adopt", name)).toContain("adopted");

    const due = Math.ceil((Date.now() + 50_000) / MINUTE) * MINUTE;
    const [hour, minute] = new Date(due).toLocaleTimeString("sv", { timeZone: "Asia/Tokyo" }).split(":").map(Number);
    const changed = { schedule: `${minute} ${hour} * * *`, timeZone: "Asia/Tokyo" };
    await deploy(changed, { backoffLimit: 4 });
    await jobs.reaches(name, { schedule: changed.schedule, timezone: "Asia/Tokyo", followed: { maxAttempts: 5 } });
    expect(await jobs.outcome(name)).toMatchObject({
      status: "Succeeded",
      scheduledAt: new Date(due).toISOString().replace(".000", ""),
    });
    await until(async () =>
      expect((await api.get(namespace.path("cronjobs", name))).status.lastSuccessfulTime).toBeDefined(),
    );

    await deploy({ ...changed, startingDeadlineSeconds: 3600 }, { backoffLimit: 4 });
    await jobs.reaches(name, { error: expect.stringContaining("runs this work itself") });
    await sleep(5000);
    expect(await witness.events(name)).toHaveLength(1);

    // Without that time in its status, it does repeat the run.
    await api.patch(namespace.path("cronjobs", name, "status"), { status: { lastScheduleTime: null } });
    await until(async () => expect(await witness.events(name)).toHaveLength(2));
  },
);

test.concurrent("a job that 0.2.0 adopted goes on, and is converted with no occurrence lost", async ({ expect }) => {
  await api.create(namespace.path("cronjobs"), running("older", "tell start", { schedule: "@every 25s" }));
  // The two writes of that version's adopt.
  await api.create(namespace.path("scheduledjobs"), {
    apiVersion: "scheduledjobs.dev/v1alpha1",
    kind: "ScheduledJob",
    metadata: { name: "older" },
    spec: { interval: "25s", mode: "Job", job: { cronJob: "older" }, retry: { maxAttempts: 1 } },
  });
  await until(async () => expect((await jobs.status("older")).cursor).toBeDefined());
  await api.patch(namespace.path("cronjobs", "older"), {
    metadata: { annotations: { "scheduledjobs.dev/job": "older" } },
    spec: { suspend: true },
  });
  const times = async () =>
    (await witness.events("older")).map(({ scheduledAt }) => Date.parse(scheduledAt)).filter(Boolean);
  await until(async () => expect(await times()).not.toEqual([]));

  await jobs.edit("older", { timeout: "1h", catchUp: "All" });
  expect(await cli("adopt", "older")).toMatch(
    /converted\n +It keeps timeout: "1h".*\n +It is handed over by suspension/,
  );
  expect((await jobs.get("older")).spec).not.toHaveProperty("interval");
  const before = (await times()).length;
  await until(async () => expect((await times()).length).toBeGreaterThan(before));
  await cli("suspend", "older");
  const all = await times();
  expect(all).toEqual(all.map((_, index) => all[0] + index * 25_000));
});

test.concurrent.for([
  ["Ignore", 0, { status: "Running", attempts: 1, interruptions: 1 }],
  ["FailJob", 3, { status: "Failed", attempts: 1 }],
] as const)(
  "an eviction under the rule %s, with a backoffLimit of %i",
  async ([action, backoffLimit, expected], { expect }) => {
    const name = action.toLowerCase();
    const made = running(
      name,
      "trap 'exit 143' TERM; tell start; while :; do sleep 1; done",
      {},
      {
        backoffLimit,
        podFailurePolicy: { rules: [{ action, onPodConditions: [{ type: "DisruptionTarget" }] }] },
      },
    );
    made.spec.jobTemplate.spec.template.spec.restartPolicy = "Never";
    await api.create(namespace.path("cronjobs"), made);
    await cli("adopt", name);
    await jobs.request(name);
    const { pod } = await witness.sees(name, "start");
    await api.create(namespace.path("pods", pod, "eviction"), {
      apiVersion: "policy/v1",
      kind: "Eviction",
      metadata: { name: pod },
    });
    await until(async () => expect((await jobs.status(name)).lastRun).toMatchObject(expected));
    await cli("cancel", name);
  },
);

test.concurrent(
  "a TTL of 0 takes the Job once its outcome is recorded, and adopt raises no warning",
  async ({ expect }) => {
    await adopted("brief", "true", {}, { ttlSecondsAfterFinished: 0 });
    expect(await jobs.outcome("brief")).toMatchObject({ status: "Succeeded" });
    await until(async () => expect(await jobs.kubeJobs("brief")).toEqual([]));
    const events = await api.list(namespace.path("events"));
    expect(events.filter(({ involvedObject, type }) => involvedObject.name === "brief" && type === "Warning")).toEqual(
      [],
    );
    expect(await cli("history", "brief")).toMatch(/Succeeded +1 +(<1s|\ds) /);
  },
);

test.concurrent("the Job of a failed attempt goes once the next has succeeded", async ({ expect }) => {
  await adopted("second", "test $SCHEDULEDJOBS_ATTEMPT = 2", {}, { backoffLimit: 1 });
  const run = await jobs.outcome("second");
  expect(run).toMatchObject({ status: "Succeeded", earlierAttempts: [{ error: "The command exited with code 1." }] });
  await until(async () =>
    expect((await jobs.kubeJobs("second")).map(({ metadata }) => metadata.name)).toEqual([run.batchJob]),
  );
});
