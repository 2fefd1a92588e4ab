import { describe, expect, test } from "vitest";
import { runsOf } from "../../src/api/scheduled-job.js";
import { api } from "../../test/support/cluster.js";
import { useRelease } from "../support/release.js";
import { until } from "../support/wait.js";

const { namespace, jobs, witness } = useRelease(
  "job-failures",
  {
    replicas: 1,
    jobTemplates: {
      "bad-image": { image: { tag: "no-such-tag" } },
      "bad-secret": { envFrom: [{ secretRef: { name: "no-such-secret" } }] },
      "bad-node": { nodeSelector: { pool: "no-such-pool" } },
    },
  },
  ({ path }) =>
    api.create(path("resourcequotas"), { metadata: { name: "memory" }, spec: { hard: { "requests.memory": "8Gi" } } }),
);

const once = { mode: "Job", retry: { maxAttempts: 1 } };

const evict = (name: string) =>
  api.create(namespace.path("pods", name, "eviction"), {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { name },
  });

describe.concurrent("a Job that goes wrong ends with its cause", () => {
  test.for([
    ["image", { template: "bad-image" }, /no-such-tag/],
    ["secret", { template: "bad-secret" }, /no-such-secret/],
    ["node", { template: "bad-node" }, /node affinity\/selector/],
    ["quota", { resources: { requests: { memory: "9Gi" } } }, /exceeded quota/],
  ] as const)("a Pod held back by its %s fails at startTimeout, and the job goes on", async ([name, job, cause]) => {
    await jobs.start(name, "report", { ...once, job: { ...job, startTimeout: "45s" } });
    const failed = await jobs.outcome(name);
    expect(failed).toMatchObject({ status: "Failed", reason: "PodNotStarted", error: expect.stringMatching(cause) });

    await jobs.edit(name, { job: null });
    await jobs.request(name);
    await until(async () => expect((await jobs.status(name)).lastRun.status).toBe("Succeeded"));
    expect(await witness.events(name)).toMatchObject([{ runId: (await jobs.outcome(name)).id }]);
    await until(async () => expect((await jobs.pods(name)).map(({ status }) => status.phase)).not.toContain("Pending"));
  });

  test("an OOM kill", async () => {
    await jobs.start("oom", "exhaustMemoryOnce", { ...once, job: { resources: { limits: { memory: "128Mi" } } } });
    const error = expect.stringMatching(/OOM|out of memory/i);
    expect(await jobs.outcome("oom")).toMatchObject({ status: "Failed", reason: "PodFailed", error });
    expect(await witness.events("oom")).toHaveLength(1);
  });

  test("an eviction", async () => {
    await jobs.start("evicted", "hold", once);
    const { pod } = await witness.sees("evicted", "start");
    await evict(pod);
    const error = expect.stringMatching(/\bevict/i);
    expect(await jobs.outcome("evicted")).toMatchObject({ status: "Failed", reason: "Interrupted", error });
  });

  test("a drain, which costs no attempt", async () => {
    await jobs.start("drained", "hold", { mode: "Job", retry: { backoff: "1h" } });
    const { pod } = await witness.sees("drained", "start");
    await evict(pod);
    await until(async () => expect(await witness.events("drained", "start")).toHaveLength(2));
    await witness.release("drained");
    expect(await jobs.outcome("drained")).toMatchObject({ status: "Succeeded", attempts: 1, interruptions: 1 });
  });

  test("a Job that someone suspends again, which is deleted before it can be resumed", async () => {
    await jobs.start("requeued", "hold", once);
    await witness.sees("requeued", "start");
    await api.patch(namespace.path("jobs", (await jobs.status("requeued")).lastRun.batchJob), {
      spec: { suspend: true },
    });
    const error = expect.stringContaining("suspended by someone else");
    expect(await jobs.outcome("requeued")).toMatchObject({ status: "Failed", reason: "Interrupted", error });
    expect(await jobs.kubeJobs("requeued")).toEqual([]);
    expect((await witness.events("requeued")).map(({ event }) => event)).toEqual(["start", "aborted"]);
  });

  test("a deleted Job, whose retry starts only after the first handler has stopped", async () => {
    await jobs.start("lost", "hold", { mode: "Job", retry: { maxAttempts: 2, backoff: 0 } });
    for (const attempt of [1, 2]) {
      await until(async () => expect(await witness.events("lost", "start")).toHaveLength(attempt));
      await api.delete(namespace.path("jobs", (await jobs.status("lost")).lastRun.batchJob));
    }
    const error = expect.stringMatching(/Job.*deleted/);
    expect(await jobs.outcome("lost")).toMatchObject({ status: "Failed", reason: "Interrupted", attempts: 2, error });
    expect((await witness.events("lost")).map(({ event }) => event)).toEqual(["start", "aborted", "start", "aborted"]);
  });

  test("a template that the chart does not have", async () => {
    await jobs.create("untemplated", "report", { ...once, job: { template: "no-such-template" } });
    const ready = { type: "Ready", reason: "NoPodTemplate", message: expect.stringContaining("no-such-template") };
    await until(async () =>
      expect((await jobs.status("untemplated")).conditions).toContainEqual(expect.objectContaining(ready)),
    );
  });

  test.for([
    ["fail", 5],
    ["report", 3],
  ] as const)("of many runs of %s, the newest %i Jobs remain, and go with the ScheduledJob", async ([name, kept]) => {
    const { metadata } = await jobs.create(name, name, { ...once, interval: "1s", historyLimit: { succeeded: 50 } });
    for (let runs = 1; runs <= kept + 2; runs++) {
      await until(async () => expect((await witness.events(name)).length).toBeGreaterThanOrEqual(runs));
    }
    await jobs.edit(name, { suspend: true });
    await jobs.ready(name);
    await jobs.outcome(name);

    const newest = runsOf(await jobs.status(name))
      .flatMap((run) => run.batchJob ?? [])
      .slice(0, kept)
      .sort();
    expect(newest).toHaveLength(kept);
    const left = (plural: string) => api.list(namespace.path(plural), `scheduledjobs.dev/job-uid=${metadata.uid}`);
    await until(async () => {
      expect((await left("jobs")).map((job) => job.metadata.name).sort()).toEqual(newest);
      expect((await left("pods")).map((pod) => pod.metadata.ownerReferences[0].name).sort()).toEqual(newest);
    });

    await api.delete(namespace.path("scheduledjobs", name));
    await until(async () => expect([...(await left("jobs")), ...(await left("pods"))]).toEqual([]));
  });
});
