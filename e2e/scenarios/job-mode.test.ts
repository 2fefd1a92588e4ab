import { describe, expect, test } from "vitest";
import { api } from "../../test/support/cluster.js";
import { useRelease } from "../support/release.js";
import { until } from "../support/wait.js";
import { SERVER_CONTAINER } from "../support/witness.js";

const sidecar = {
  ...SERVER_CONTAINER,
  startupProbe: { tcpSocket: { port: 8080 }, periodSeconds: 1, failureThreshold: 90 },
};
const { namespace, jobs, witness, cli } = useRelease(
  "job-mode",
  {
    replicas: 1,
    import: "./boot.js",
    envFrom: [{ secretRef: { name: "database" } }],
    volumes: [{ name: "data", configMap: { name: "rates", optional: true } }],
    volumeMounts: [{ name: "data", mountPath: "/data" }],
    jobTemplates: { proxied: { sidecars: [sidecar] } },
  },
  ({ path }) => api.create(path("secrets"), { metadata: { name: "database" }, stringData: { DB_PASSWORD: "sesame" } }),
);

const mode = "Job";
const untilPodStops = (name: string) =>
  until(async () => {
    const pods = await jobs.pods(name);
    expect(pods).toMatchObject([{ status: { phase: expect.stringMatching(/Succeeded|Failed/) } }]);
    return pods[0];
  });

describe.concurrent("Job mode", () => {
  test("changing one field moves a handler into a Pod with the same context and Secrets, and no API token", async () => {
    const args = { text: "$(DB_PASSWORD) $$(DB_PASSWORD) $$ é\n", nested: [{ n: 1 }] };
    await jobs.start("moved", "report", { args });
    const first = await jobs.outcome("moved");
    await jobs.edit("moved", { mode });
    await jobs.ready("moved");
    await cli("trigger", "moved", "--wait");

    const second = await jobs.outcome("moved");
    const [pod] = await jobs.pods("moved");
    const same = { args, attempt: 1, trigger: "Manual", scheduledAtIsDate: true, booted: true, secret: "sesame" };
    expect(await witness.events("moved")).toMatchObject([
      { ...same, runId: first.id, pod: first.runner, hasToken: true },
      {
        ...same,
        runId: second.id,
        pod: pod.metadata.name,
        hasToken: false,
        lastSuccess: { scheduledAt: expect.any(String) },
      },
    ]);
    expect(second).toMatchObject({ status: "Succeeded", batchJob: pod.metadata.ownerReferences[0].name });
  });

  test("a run fails three times for want of a file, and its replay succeeds once the file is there", async () => {
    await jobs.start("rates", "readRates", { mode, retry: { backoff: "1s" } });
    const failed = await jobs.outcome("rates");
    expect(failed).toMatchObject({ status: "Failed", reason: "HandlerError", attempts: 3 });
    expect(failed.error).toMatch(/ENOENT.*rates\.csv/);

    await api.create(namespace.path("configmaps"), { metadata: { name: "rates" }, data: { "rates.csv": "EUR,1.1" } });
    await cli("replay", "rates", failed.id, "--wait");

    const { lastRun, history } = await jobs.status("rates");
    expect(lastRun).toMatchObject({ status: "Succeeded", retryOf: failed.id, scheduledAt: failed.scheduledAt });
    expect(history).toMatchObject([{ id: failed.id, status: "Failed" }]);
    const starts = await witness.events("rates", "start");
    expect(starts.map(({ attempt }) => attempt)).toEqual([1, 2, 3, 1]);
    expect(new Set(starts.map(({ idempotencyKey }) => idempotencyKey)).size).toBe(1);
    expect(await witness.events("rates", "read")).toMatchObject([{ runId: lastRun.id, rates: "EUR,1.1" }]);
  });

  test("a PermanentError is not retried", async () => {
    await jobs.start("permanent", "fail", { mode, args: { permanent: true } });
    const error = expect.stringContaining("no such account");
    expect(await jobs.outcome("permanent")).toMatchObject({ status: "Failed", attempts: 1, error });
    expect((await jobs.outcome("permanent")).stack).toMatch(/no such account\n +at .*handlers\.js:\d+/);
    expect(await witness.events("permanent")).toHaveLength(1);
  });

  test("a deferred run goes again in a new Pod without using up an attempt", async () => {
    await jobs.start("deferred", "deferOnce", { mode, retry: { maxAttempts: 1 } });
    expect(await jobs.outcome("deferred")).toMatchObject({ status: "Succeeded", attempts: 1 });
    const [first, second] = await witness.events("deferred");
    expect(second).toMatchObject({ attempt: 1, runId: first.runId });
    expect(second.pod).not.toBe(first.pod);
  });

  test("a timeout aborts the handler's signal", async () => {
    await jobs.start("slow", "hold", { mode, timeout: "20s", retry: { maxAttempts: 1 } });
    expect(await jobs.outcome("slow")).toMatchObject({ status: "Failed", reason: "TimedOut" });
    expect(await witness.events("slow")).toMatchObject([{ event: "start" }, { event: "aborted" }]);
  });

  test("cancel aborts the handler's signal, and the Pod stays for its logs", async () => {
    await jobs.start("cancelled", "hold", { mode });
    await witness.sees("cancelled", "start");
    await cli("cancel", "cancelled");
    expect(await jobs.outcome("cancelled")).toMatchObject({ status: "Cancelled", reason: "Cancelled", attempts: 1 });
    expect(await witness.events("cancelled")).toMatchObject([{ event: "start" }, { event: "aborted" }]);
    await untilPodStops("cancelled");
  });

  test("the import module's resolve builds the handler, and its teardown follows it", async () => {
    await jobs.start("resolved", "Injected", { mode });
    expect(await jobs.outcome("resolved")).toMatchObject({ status: "Succeeded" });
    expect(await witness.events("resolved")).toMatchObject([{ builtBy: "resolve" }, { event: "teardown" }]);
  });

  test("the Pod ends with the handler although a socket stays open", async () => {
    await jobs.start("socket", "leaveSocketOpen", { mode });
    expect(await jobs.outcome("socket")).toMatchObject({ status: "Succeeded" });
    expect((await untilPodStops("socket")).status.phase).toBe("Succeeded");
  });

  test("a sidecar of the chart is up before the handler and stops after it", async () => {
    await jobs.start("proxied", "callSidecar", { mode, job: { template: "proxied" } });
    expect(await jobs.outcome("proxied")).toMatchObject({ status: "Succeeded", attempts: 1 });
    expect(await witness.events("proxied")).toMatchObject([{ sidecarStatus: 200 }]);
    await untilPodStops("proxied");
  });

  test("beside an injected sidecar that never exits, the run ends with the handler and the Pod is stopped", async () => {
    // As an admission webhook would add it: an ordinary container, ahead of the handler's.
    const { metadata, template } = await api.get(namespace.path("podtemplates", "scheduledjobs-default"));
    template.spec.containers.unshift(SERVER_CONTAINER);
    const labels = { ...metadata.labels, "scheduledjobs.dev/template": "injected" };
    await api.create(namespace.path("podtemplates"), { metadata: { name: "injected", labels }, template });

    await jobs.start("injected", "report", { mode, job: { template: "injected" } });
    expect(await jobs.outcome("injected")).toMatchObject({ status: "Succeeded", attempts: 1 });
    expect((await untilPodStops("injected")).spec.containers).toHaveLength(2);
  });

  test("two 253-character names that differ at the end get Jobs of their own", async () => {
    const runs = await Promise.all(
      ["a", "b"].map(async (end) => {
        const name = `${"long.".repeat(50)}xx${end}`;
        await jobs.start(name, "report", { mode });
        const run = await jobs.outcome(name);
        expect(run).toMatchObject({ status: "Succeeded", attempts: 1 });
        expect(await witness.events(name)).toHaveLength(1);
        return run;
      }),
    );
    expect(runs[0].batchJob).not.toBe(runs[1].batchJob);
  });

  test("a GitOps tracking label reaches neither the Job nor its Pod", async () => {
    await jobs.start("tracked", "report", { mode }, { "app.kubernetes.io/instance": "shop" });
    expect(await jobs.outcome("tracked")).toMatchObject({ status: "Succeeded" });
    const made = [...(await jobs.kubeJobs("tracked")), ...(await jobs.pods("tracked"))];
    expect(made).toHaveLength(2);
    for (const { metadata } of made) expect(Object.keys(metadata.labels)).not.toContain("app.kubernetes.io/instance");
  });
});
