import { readdirSync, readFileSync } from "node:fs";
import { describe, expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { exec } from "../../e2e/cluster/exec.js";
import { api, eventually, hasAdmissionPolicies, kubectl, useNamespace } from "../support/cluster.js";
import { example } from "../support/folder.js";
import { jobsIn } from "../support/jobs.js";
import { CLI, startWork } from "../support/scheduler.js";

const EXAMPLES = "docs/examples/production";

test("the docs show the example manifests, which pass check", async () => {
  const page = ["docs/production.md", "docs/reference/recipes.md"].map((file) => readFileSync(file, "utf8")).join();
  const files = readdirSync(EXAMPLES).filter((file) => file.endsWith(".yaml"));
  for (const file of files) expect(page).toContain(readFileSync(`${EXAMPLES}/${file}`, "utf8"));
  expect(await exec(process.execPath, [CLI, "check", EXAMPLES, "--app", EXAMPLES])).toContain(
    "3 jobs checked, no problems.",
  );
});

for (const flags of [["--server-side"], []]) {
  const namespace = useNamespace("gitops");
  const jobs = jobsIn(namespace);
  const sync = (verb: string) => kubectl([verb, ...flags, "-n", namespace.name, "-f", EXAMPLES]);
  const declared = async () =>
    (await api.list(namespace.path("scheduledjobs"))).map(({ metadata: { generation, annotations }, spec }) => ({
      generation,
      annotations,
      spec,
    }));

  test(`a scheduler's runs and requests are no drift to kubectl ${["apply", ...flags].join(" ")}`, async () => {
    await sync("apply");
    const scheduler = startWork(namespace, ["--app", EXAMPLES]);
    await jobs.request("poll-shipments");
    await jobs.reaches("poll-shipments", { requests: [{ status: "Done", succeeded: 1 }] });
    // Stopped, so that no status write comes between the two reads that a diff makes.
    scheduler.kill("SIGTERM");
    await scheduler.exited;
    const before = await declared();
    const status = await jobs.status("poll-shipments");

    expect(await sync("diff")).toBe("");
    await sync("apply");
    expect(await declared()).toEqual(before);
    expect(before.map(({ generation }) => generation)).toEqual([1, 1, 1]);
    expect(await jobs.status("poll-shipments")).toEqual(status);

    await jobs.edit("poll-shipments", { timeout: "9s" });
    const forced = flags.length > 0 ? [...flags, "--force-conflicts"] : [];
    await expect(kubectl(["diff", ...forced, "-n", namespace.name, "-f", EXAMPLES])).rejects.toMatchObject({
      exitCode: 1,
      stdout: expect.stringContaining("timeout: 8s"),
    });
  });
}

describe("Flux's health check", () => {
  const namespace = useNamespace("flux");
  const jobs = jobsIn(namespace);

  /** An admission policy has the API server evaluate the expressions, and refuse a dry run with the verdict. */
  async function installAsPolicy() {
    const [check] = parse(example("docs/reference/gitops.md", "kustomization.yaml")).spec.healthCheckExprs;
    const holds = (name) => `(${check[name].replace(/(?<!\.)\b(status|metadata|spec)\./g, "object.$&")})`;
    const verdict = ["inProgress", "failed", "current"].map((name) => `${holds(name)} ? 'is ${name}' : `).join("");
    const resourceRules = [
      { apiGroups: ["*"], apiVersions: ["*"], resources: ["scheduledjobs"], operations: ["UPDATE"] },
    ];
    const specs = {
      validatingadmissionpolicies: {
        matchConstraints: { resourceRules, objectSelector: { matchLabels: { probe: namespace.name } } },
        validations: [{ expression: "false", messageExpression: `${verdict}'is inProgress'` }],
      },
      validatingadmissionpolicybindings: { policyName: namespace.name, validationActions: ["Deny"] },
    };
    for (const [plural, spec] of Object.entries(specs)) {
      const path = `/apis/admissionregistration.k8s.io/v1/${plural}`;
      await api.create(path, { metadata: { name: namespace.name }, spec });
      onTestFinished(() => api.delete(`${path}/${namespace.name}`));
    }
  }

  test("waits for a job that is unseen or lacks its handler, and fails one that has a bad schedule or owes a run", async ({
    skip,
  }) => {
    skip(!(await hasAdmissionPolicies()));
    await installAsPolicy();
    startWork(namespace);
    const OWING = { cron: undefined, interval: 1, catchUp: "All", suspend: true, handler: "./jobs.mjs#ok" };
    const cases = [
      ["unseen", { scheduler: "none" }, "inProgress"],
      ["missing", { handler: "./jobs.mjs#nope" }, "inProgress"],
      ["invalid", { cron: "0 0 30 2 *" }, "failed"],
      ["failing", {}, "failed"],
      ["behind", OWING, "failed"],
      ["suspended", OWING, "current"],
      ["well", {}, "current"],
    ] as const;
    for (const [name, spec] of cases)
      await jobs.create(name, { cron: "@yearly", handler: "./jobs.mjs#giveUp", ...spec });
    await jobs.request("failing");
    await jobs.reaches("failing", { lastRun: { status: "Failed" } });
    for (const name of ["behind", "suspended"]) await jobs.reaches(name, { owedCount: expect.any(Number) });
    await jobs.edit("behind", { suspend: false, interval: "1w" });
    await jobs.reaches("missing", { observedGeneration: 1 });
    const probe = { metadata: { labels: { probe: namespace.name } } };
    for (const [name, , verdict] of cases) {
      const dryRun = () => api.patch(`${namespace.path("scheduledjobs", name)}?dryRun=All`, probe);
      await eventually(() => expect(dryRun()).rejects.toThrow(`is ${verdict}`));
    }
  });
});
