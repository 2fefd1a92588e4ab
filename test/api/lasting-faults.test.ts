// The faults of test/unit/controller/lasting-faults.test.ts that depend on how a real API server and a real Node behave.
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { exec } from "../../e2e/cluster/exec.js";
import { api, eventually, hasAdmissionPolicies, kubeconfig, useNamespace } from "../support/cluster.js";
import { APP, CLI, ownScheduler, startNode } from "../support/scheduler.js";

const ADMISSION = "/apis/admissionregistration.k8s.io/v1";
const namespace = useNamespace("lasting");
const POD = {
  restartPolicy: "Never",
  nodeSelector: { nowhere: "true" },
  containers: [{ name: "handler", image: "localhost/none" }],
};
const inNamespace = { matchLabels: { "kubernetes.io/metadata.name": namespace.name } };
const onJobs = (operation) => [
  { apiGroups: ["batch"], apiVersions: ["v1"], resources: ["jobs"], operations: [operation] },
];

/** Each makes the API server refuse a call on the Jobs whose names begin with `prefix`. */
const REFUSALS = {
  "webhook-down": (name, matchConditions) => ({
    validatingwebhookconfigurations: {
      webhooks: [
        {
          name: `${name}.test.invalid`,
          admissionReviewVersions: ["v1"],
          sideEffects: "None",
          matchConditions,
          clientConfig: { url: "https://127.0.0.1:1/" },
          rules: onJobs("CREATE"),
          namespaceSelector: inNamespace,
        },
      ],
    },
  }),
  "policy-refuses": (name, matchConditions) => ({
    validatingadmissionpolicies: {
      spec: {
        matchConditions,
        matchConstraints: { resourceRules: onJobs("UPDATE"), namespaceSelector: inNamespace },
        validations: [{ expression: "object.spec.suspend == true", message: "Jobs must go through the queue" }],
      },
    },
    validatingadmissionpolicybindings: { spec: { policyName: name, validationActions: ["Deny"] } },
  }),
};

describe.concurrent("on a real API server", () => {
  it.for([
    ["webhook-down", /failed calling webhook/],
    ["policy-refuses", /must go through the queue/],
  ])(
    "a Job that cannot be started (%s) shows the cause, and fails at startTimeout",
    async ([job, cause], { onTestFinished, skip }) => {
      skip(job === "policy-refuses" && !(await hasAdmissionPolicies()));
      const name = `${namespace.name}-${job}`;
      const only = [{ name: "only", expression: `object.metadata.name.startsWith('${job}')` }];
      const probe = (suffix) => ({
        metadata: { name: `${job}-${suffix}` },
        spec: { suspend: true, template: { spec: POD } },
      });
      await api.create(namespace.path("jobs"), probe("probe"));
      for (const [plural, body] of Object.entries(REFUSALS[job](name, only))) {
        await api.create(`${ADMISSION}/${plural}`, { metadata: { name }, ...body });
        onTestFinished(() => api.delete(`${ADMISSION}/${plural}/${name}`));
      }
      const tryBoth = async () => {
        await api.create(`${namespace.path("jobs")}?dryRun=All`, probe("dry"));
        await api.patch(`${namespace.path("jobs", `${job}-probe`)}?dryRun=All`, { spec: { suspend: false } });
      };
      await eventually(() => expect(tryBoth()).rejects.toThrow(cause));

      const jobs = ownScheduler(namespace, onTestFinished);
      const labels = { "scheduledjobs.dev/scheduler": jobs.scheduler, "scheduledjobs.dev/template": "default" };
      await api.create(namespace.path("podtemplates"), { metadata: { name: job, labels }, template: { spec: POD } });
      jobs.start();
      await jobs.run(job, "ok", { mode: "Job", job: { startTimeout: "1h" }, retry: { maxAttempts: 1 } });
      const error = expect.stringMatching(cause);
      await jobs.reaches(job, { error, lastRun: { reason: "PodNotStarted" }, attempt: {} });
      await jobs.edit(job, { job: { startTimeout: 1 } });
      await jobs.reaches(job, { lastRun: { status: "Failed", reason: "PodNotStarted", error } });
    },
  );

  it("a status that is wiped is put back, and nothing runs again", async ({ onTestFinished }) => {
    const jobs = ownScheduler(namespace, onTestFinished);
    const work = jobs.start();
    await jobs.create("wiped", "ok", { interval: 2, catchUp: "All" });
    await eventually(() => expect(work.logged("returned").length).toBeGreaterThan(2));
    await api.patch(namespace.path("scheduledjobs", "wiped", "status"), { status: null });
    await work.awaitLog("status was wiped; putting it back");
    const runs = work.logged("began").length;
    await eventually(() => expect(work.logged("began").length).toBeGreaterThan(runs + 1));
    const times = work.logged("began").map(({ scheduledAt }) => Date.parse(scheduledAt));
    expect(times).toEqual(times.map((_, index) => times[0] + index * 2000));
  });

  it("a replica whose clock is ahead neither leads nor is ready, unless it is told to", async ({ onTestFinished }) => {
    const jobs = ownScheduler(namespace, onTestFinished);
    const ahead = "data:text/javascript,const now = Date.now; Date.now = () => now() + 600000";
    const work = ["work", "-n", namespace.name, "--scheduler", jobs.scheduler, "--app", APP, "--port", "0"];
    const start = (...flags) => startNode(["--import", ahead, CLI, ...work, ...flags], {}, onTestFinished);
    const refusing = start();
    expect((await refusing.awaitLog("not leading, because the clock is wrong")).error).toMatch(/10m ahead/);
    expect((await fetch(`http://127.0.0.1:${(await refusing.awaitLog("started")).port}/readyz`)).status).toBe(503);
    await start("--ignore-clock-skew").awaitLog("leading");
    expect(refusing.logged("leading")).toEqual([]);
  });

  it("a module whose import awaits a database that is down at first recovers, and catches up", async ({
    onTestFinished,
  }) => {
    const app = mkdtempSync(join(tmpdir(), "scheduledjobs-late-"));
    onTestFinished(() => rmSync(app, { recursive: true }));
    const write = (name, text) => writeFileSync(join(app, name), text);
    write("db.mjs", 'import { readFile } from "node:fs/promises"; await readFile(new URL("up", import.meta.url));');
    write(
      "jobs.mjs",
      'import "./db.mjs"; export const ok = ({ log, scheduledAt }) => log.info({ scheduledAt }, "began");',
    );
    const jobs = ownScheduler(namespace, onTestFinished);
    const { metadata } = await jobs.create("late", "ok", { interval: 1, catchUp: "All" });
    const work = jobs.start("--app", app);
    await jobs.reaches("late", { error: expect.stringContaining("ENOENT") });
    write("up", "");
    await work.awaitLog("began");
    expect(Date.parse(work.logged("began")[0].scheduledAt)).toBe(Date.parse(metadata.creationTimestamp) + 1000);
  });

  it("cancel --backlog drops what a suspended job owes", async ({ onTestFinished }) => {
    const jobs = ownScheduler(namespace, onTestFinished);
    jobs.start();
    await jobs.create("behind", "nap", { interval: 1, catchUp: "All", args: { ms: 600_000 } });
    await eventually(async () => {
      const { attempt, nextRunAt } = await jobs.status("behind");
      expect(attempt && Date.now() - Date.parse(nextRunAt)).toBeGreaterThan(2000);
    });
    await jobs.edit("behind", { suspend: true });
    await jobs.reaches("behind", { backlog: [{ intervalSeconds: 1 }] });
    const cancel = [CLI, "cancel", "behind", "--backlog", "-n", namespace.name, "--kubeconfig", kubeconfig];
    expect(await exec(process.execPath, cancel)).toMatch(/told to stop\. Occurrences dropped: \d+/);
    const status = await jobs.reaches("behind", { lastRun: { status: "Cancelled" }, history: [{ status: "Missed" }] });
    expect(status.backlog).toBeUndefined();
  });
});
