import { spawnSync } from "node:child_process";
import { resolve } from "node:path";
import { describe, expect, it } from "vitest";
import { parseAllDocuments, stringify } from "yaml";
import { exec } from "../../../e2e/cluster/exec.js";
import { kubeJobManifest } from "../../../src/kube/jobs/job-manifest.js";
import { toKubeJob } from "../../../src/kube/jobs/job-report.js";
import { slimPod } from "../../../src/kube/jobs/slim.js";
import { followedOf } from "../../../src/api/cron-job.js";
import { withFollowed } from "../../../src/api/settings.js";
import { convertText } from "../../../src/cli/adopt/from-file.js";

const POD = { containers: [{ name: "main", image: "ruby:3" }], restartPolicy: "Never" };
const cronJob = (spec = {}, jobSpec = {}) => ({
  apiVersion: "batch/v1",
  kind: "CronJob",
  metadata: { name: "purge" },
  spec: { schedule: "0 3 * * *", jobTemplate: { spec: { template: { spec: POD }, ...jobSpec } }, ...spec },
});
const convert = (...args) => convertText(stringify(cronJob(...args)), "a.yaml", {});
const cli = (input, ...args) => exec(process.execPath, [resolve("dist/cli/main.js"), ...args], { input });

describe("adopt -f", () => {
  it.each([
    [{}, {}, { cron: "0 3 * * *", timezone: "UTC", retry: { maxAttempts: 7 } }, /UTC is taken/],
    [{ schedule: "CRON_TZ=Europe/Oslo @daily" }, {}, { cron: "@daily", timezone: "Europe/Oslo" }, /daylight saving/],
    [{ timeZone: "Europe/Paris", suspend: true }, {}, { timezone: "Europe/Paris" }, /It is suspended/],
    [{ schedule: "@every 1.5h30s" }, {}, { interval: 5430 }, /no longer overlap/],
    [{ schedule: "0,30, 0 * * 1/2,0-2/2" }, {}, { cron: "0,30 0 * * 1-6/2,0-2/2" }, /UTC is taken/],
    [{ schedule: "0 0 31 2 *" }, {}, { manual: true }, /only on request/],
    [
      { concurrencyPolicy: "Replace", startingDeadlineSeconds: 200 },
      {},
      { overlap: "Replace", startingDeadline: 200 },
      /waits until/,
    ],
    [
      { concurrencyPolicy: "Forbid" },
      { backoffLimit: 1, activeDeadlineSeconds: 600 },
      { timeout: 600, retry: { maxAttempts: 2 } },
      /each attempt/,
    ],
  ])("carries over %j %j", (spec, jobSpec, expected, difference) => {
    const { items, notes, problems } = convert(spec, jobSpec);
    const handedOver = cronJob({ ...spec, startingDeadlineSeconds: 0 }, jobSpec);
    handedOver.metadata.annotations = { "scheduledjobs.dev/adopted-by": "." };
    expect([items[0], problems]).toEqual([handedOver, []]);
    expect(items[1].spec).toEqual({ job: { follow: true }, startingDeadline: spec.startingDeadlineSeconds });
    expect(withFollowed(items[1].spec, followedOf(items[0]))).toMatchObject(expected);
    expect(notes.map(({ message }) => message).join("\n")).toMatch(difference);
  });

  it.each([
    [{}, { parallelism: 4, completions: 4 }, "parallelism: 4 and completions: 4"],
    [{}, { completionMode: "Indexed" }, "completionMode: Indexed"],
    [{}, { template: { metadata: { labels: { "kueue.x-k8s.io/queue-name": "a" } }, spec: POD } }, "the Kueue queue a"],
    [{ schedule: "0 0 3 * * *" }, {}, 'write cron: "0 3 * * *"'],
    [{ schedule: "@every soon" }, {}, "is not a duration"],
    [{ timeZone: "Local" }, {}, "not an IANA time zone"],
    [{ jobTemplate: null }, {}, "spec.jobTemplate.spec.template.spec is missing"],
    [{ timezone: "UTC" }, {}, "spec.timezone is not a field of a CronJob: use timeZone"],
    [{ suspend: "true" }, {}, "spec.suspend must be a boolean"],
    [{ concurrencyPolicy: "forbid" }, {}, "must be Allow, Forbid or Replace"],
  ])("refuses %j %j by name", (spec, jobSpec, cause) => {
    expect(convert(spec, jobSpec)).toMatchObject({
      items: [],
      problems: [{ line: 1, job: "purge", message: expect.stringContaining(cause) }],
    });
  });

  it("prints the CronJob as it was written, with a value that is empty", () => {
    const nodeSelector = { "node-role.kubernetes.io/control-plane": null };
    const [printed] = convert({}, { template: { spec: { ...POD, nodeSelector } } }).items;
    expect(printed.spec.jobTemplate.spec.template.spec.nodeSelector).toEqual(nodeSelector);
  });

  it("leaves another API's CronJob alone, and refuses a template", () => {
    const foreign = convertText(stringify({ ...cronJob(), apiVersion: "batch.example.com/v1" }), "a.yaml", {});
    expect(foreign).toMatchObject({ items: [], problems: [] });
    const template = convertText(stringify(cronJob()).replace("ruby:3", "{{ .Values.image }}"), "a.yaml", {});
    expect(template).toMatchObject({ items: [], problems: [{ message: expect.stringContaining("render it first") }] });
  });

  it("is what check offers for a CronJob, prints what check accepts, and will not go over its own output", async () => {
    const input = stringify(cronJob());
    await expect(cli(input, "check", "-")).rejects.toThrow("scheduledjobs adopt -f -");
    const output = await cli(input, "adopt", "-f", "-");
    expect(parseAllDocuments(output).map((each) => each.get("kind"))).toEqual(["CronJob", "ScheduledJob"]);
    expect(await cli(output, "check", "-")).toContain("cronjob/purge (Job)");
    await expect(cli(output, "adopt", "-f", "-")).rejects.toThrow("already handed over");
  });

  it("says which scheduler its jobs need, unless one is named", () => {
    const adopt = (...flags) =>
      spawnSync(process.execPath, ["dist/cli/main.js", "adopt", "-f", "-", ...flags], {
        input: stringify(cronJob()),
        encoding: "utf8",
      });
    expect(adopt().stderr).toContain("add --scheduler cluster.ITS_NAMESPACE");
    const named = adopt("--scheduler", "cluster.scheduledjobs");
    expect(named.stdout).toContain("scheduler: cluster.scheduledjobs");
    expect(named.stderr).not.toContain("--scheduler");
  });
});

describe("adopt -f gives back", () => {
  const HEAD = "apiVersion: batch/v1\nkind: CronJob\n";
  const TEMPLATE = `  jobTemplate:
    spec:
      template:
        spec:
          containers:
          -   name: 'main'
              image: ruby:3 # {"$imagepolicy": "flux-system:ruby"}
              command: [
              "purge",   # level with its key
              "--all"
              ]
              env: [{name: PORT, value: "\${PORT}"}]
`;
  const job = (name, more = "") =>
    `---\napiVersion: scheduledjobs.dev/v1alpha1\nkind: ScheduledJob\nmetadata:\n  name: ${name}\nspec:\n  job:\n    follow: true\n${more}`;
  const textOf = (source, options = {}) => convertText(source, "a.yaml", options).text;

  // Each line that the handover adds begins with +, and each that it removes with ~.
  const DIFF = `# Nightly
---
kind: ConfigMap   # stays
---
${HEAD}metadata:
  name: \${NAME} # from the pipeline
+  annotations:
+    scheduledjobs.dev/adopted-by: "."
  labels: {team: "shop"}

spec:
  schedule: "\${SCHEDULE:=0 3 * * *}"
~  startingDeadlineSeconds: \${DEADLINE}  # why
+  startingDeadlineSeconds: 0  # why
  suspend: \${PAUSED}
${TEMPLATE}`;
  const before = DIFF.replace(/^\+.*\n/gm, "").replace(/^~/gm, "");
  const after = DIFF.replace(/^~.*\n/gm, "").replace(/^\+/gm, "") + job("${NAME}", "  startingDeadline: ${DEADLINE}\n");

  it("a file with comments, quotes and variables, changed only by the handover", () => {
    expect(textOf(before)).toBe(after);
    expect(textOf(before.trimEnd())).toBe(after);
    expect(textOf(before.replaceAll("\n", "\r\n"))).toBe(after.replaceAll("\n", "\r\n"));
    expect(textOf(`${before}---\nkind: Secret # last\n`)).toBe(`${after}---\nkind: Secret # last\n`);
  });

  const CONSENT = 'scheduledjobs.dev/adopted-by: "."';
  it.each([
    ["{ name: a }", `{ name: a, annotations: { ${CONSENT} } }`],
    ["{ name: a, annotations: {} }", `{ name: a, annotations: { ${CONSENT} } }`],
    ["\n  name: a\n  annotations:", `\n  name: a\n  annotations: { ${CONSENT} }`],
    ["\n  name: a\n  annotations: # none", `\n  name: a\n  annotations: { ${CONSENT} } # none`],
    ["\n  name: a\n  annotations:\n      b: c # d", `\n  name: a\n  annotations:\n      b: c # d\n      ${CONSENT}`],
    [
      "\n  name: a\n  annotations:\n    b: |\n      c",
      `\n  name: a\n  annotations:\n    ${CONSENT}\n    b: |\n      c`,
    ],
  ])("metadata: %j in its own style", (written, edited) => {
    const file = (metadata, added = "") =>
      `${HEAD}metadata: ${metadata}\nspec:\n  schedule: 0 * * * *\n${added}${TEMPLATE}`;
    expect(textOf(file(written))).toBe(file(edited, "  startingDeadlineSeconds: 0\n") + job("a"));
  });

  it("the form of --by-suspending, with the owner's suspend in the job", () => {
    const [handedOver, made] = parseAllDocuments(textOf(stringify(cronJob({ suspend: true })), { bySuspending: true }));
    expect([handedOver.toJS().metadata.annotations, made.toJS().spec.suspend]).toEqual([
      { "scheduledjobs.dev/job": "." },
      true,
    ]);
  });

  it.each([
    ["JSON", JSON.stringify(cronJob())],
    [
      "an export",
      stringify({ kind: "List", items: [{ ...cronJob(), metadata: { name: "purge", uid: "u" }, status: {} }] }),
    ],
    [
      "an anchor",
      stringify(cronJob())
        .replace("metadata:", "metadata: &same")
        .replace("jobTemplate:", "jobTemplate:\n    metadata: *same"),
    ],
  ])("%s printed afresh, and says so", (_, source) => {
    const { text, items, notes } = convertText(source, "a.yaml", {});
    expect(parseAllDocuments(text).map((each) => each.toJS())).toEqual(items);
    expect(text.match(/adopted-by|uid|status/g)).toEqual(["adopted-by"]);
    expect(notes.at(-1).message).toContain("printed afresh");
  });
});

describe("a command's Job", () => {
  const job = { metadata: { name: "purge", uid: "u" }, spec: { job: { cronJob: "purge" } }, status: {} };
  const invocation = {
    jobName: "purge",
    runId: "r",
    attempt: 1,
    idempotencyKey: "k",
    timeoutSeconds: 60,
    scheduledAt: "2027-01-04T20:00:00Z",
    timezone: "Asia/Tokyo",
    args: {},
  };
  const labels = { team: "a", "app.kubernetes.io/instance": "shop", "kustomize.toolkit.fluxcd.io/name": "apps" };
  const podFailurePolicy = { rules: [{ action: "FailJob", onExitCodes: { operator: "In", values: [42] } }] };
  const env = [{ name: "API_KEY", value: "literal-key" }];
  const template = {
    metadata: { labels },
    spec: { ...POD, restartPolicy: "OnFailure", containers: [{ name: "main", env }] },
  };
  const made = kubeJobManifest(
    job,
    { metadata: { labels }, spec: { template, podFailurePolicy, ttlSecondsAfterFinished: 0, backoffLimit: 6 } },
    { name: "j", claim: 1, invocation },
  );

  it("keeps the template's labels but for those that would have it pruned, and none of its retries", () => {
    expect(Object.keys(made.metadata.labels)).toEqual(["team", "scheduledjobs.dev/job-uid"]);
    expect(made.spec).toMatchObject({
      backoffLimit: 0,
      template: { metadata: { labels }, spec: { restartPolicy: "Never" } },
    });
    expect(made.spec.ttlSecondsAfterFinished).toBeUndefined();
    expect(made.spec.podFailurePolicy.rules.filter(({ onExitCodes }) => onExitCodes)).toEqual([]);
  });

  it("has its Pod's labels if the template gives it none, as Kubernetes' own would", () => {
    const { metadata } = kubeJobManifest(job, { spec: { template } }, { name: "j", claim: 1, invocation });
    expect(Object.keys(metadata.labels)).toEqual(["team", "scheduledjobs.dev/job-uid"]);
  });

  const exit = { exitCode: 42, startedAt: "2027-01-04T20:00:00Z", finishedAt: "2027-01-04T20:00:10Z" };
  it.each([
    ["Running", { state: { terminated: exit } }, "running"],
    ["Running", { state: { waiting: { reason: "CrashLoopBackOff" } }, lastState: { terminated: exit } }, "running"],
    ["Failed", { state: { terminated: exit } }, "ended"],
  ])("with restartPolicyRules goes by its Pod's phase: %s, %j", (phase, container, state) => {
    const restartPolicyRules = [{ action: "Restart", exitCodes: { operator: "In", values: [42] } }];
    const pod = slimPod({
      metadata: made.spec.template.metadata,
      spec: { containers: [{ name: "main", restartPolicy: "Never", restartPolicyRules }] },
      status: { phase, containerStatuses: [{ name: "main", ...container }] },
    });
    expect(toKubeJob({ job: made, pod }, 0)).toMatchObject({ report: { state }, active: state === "running" });
  });

  function outcomeOf(exit, metadata = {}) {
    const terminated = { startedAt: "2027-01-04T20:00:00Z", finishedAt: "2027-01-04T20:00:10Z", ...exit };
    const status = { containerStatuses: [{ name: "main", state: { terminated } }] };
    const pod = { ...made.spec.template, metadata: { ...made.spec.template.metadata, ...metadata }, status };
    return toKubeJob({ job: made, pod }, 0).report.outcome;
  }

  it("succeeds only if it exited with 0 before any deletion began", () => {
    const deleted = (seconds) => ({ deletionTimestamp: "2027-01-04T20:00:35Z", deletionGracePeriodSeconds: seconds });
    expect([{}, deleted(0), deleted(30)].map((metadata) => outcomeOf({ exitCode: 0 }, metadata).kind)).toEqual([
      "succeeded",
      "succeeded",
      "failed",
    ]);
  });

  const onEviction = (action) => ({ action, onPodConditions: [{ type: "DisruptionTarget", status: "True" }] });
  it.each([
    [[], { blameless: true }],
    [[onEviction("Ignore")], { blameless: true, ignored: true }],
    [[onEviction("FailJob")], { blameless: false, permanent: true }],
    [[onEviction("Count")], { blameless: false, permanent: false }],
    [[...podFailurePolicy.rules, onEviction("Ignore")], { blameless: false, permanent: true }],
  ])("under follow, goes by the first rule that matches an eviction: %j", (rules, expected) => {
    const follower = { ...job, spec: { job: { follow: true } }, status: { followed: followedOf(cronJob()) } };
    const made = kubeJobManifest(
      follower,
      { spec: { template, podFailurePolicy: { rules } } },
      { name: "j", claim: 1, invocation },
    );
    const status = {
      conditions: [{ type: "DisruptionTarget", status: "True" }],
      containerStatuses: [{ name: "main", state: { terminated: { exitCode: 42 } } }],
    };
    expect(toKubeJob({ job: made, pod: { ...made.spec.template, status } }, 0).report.outcome).toMatchObject(expected);
  });

  it("fails with its last lines, masked, and for good where podFailurePolicy says so", () => {
    expect(
      outcomeOf({ exitCode: 42, message: "one\ntwo\nkey literal-key\n\nPGPASSWORD=x1y2z3 failed\n" }),
    ).toMatchObject({
      error: "The command exited with code 42: two | key *** | PGPASSWORD=*** failed",
      permanent: true,
    });
    const cut = outcomeOf({ exitCode: 1, message: `rest-of-a-secret ${"x".repeat(2030)}` });
    expect([cut.permanent, cut.error.includes("secret")]).toEqual([false, false]);
  });
});
