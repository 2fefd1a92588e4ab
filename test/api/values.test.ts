// What is accepted passes through the real API server, kubectl and kustomize unchanged, or check says why it would not.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { KubeConfig } from "@kubernetes/client-node";
import fc from "fast-check";
import { pino } from "pino";
import { expect, it, onTestFinished } from "vitest";
import { parse } from "yaml";
import { exec } from "../../e2e/cluster/exec.js";
import { createClient, runDue, startScheduler } from "../../src/index.js";
import { judge } from "../../src/api/judge.js";
import { toManifest } from "../../src/api/scheduled-job.js";
import { toYaml } from "../../src/manifests/yaml.js";
import { api, eventually, hasAdmissionPolicies, kubeconfig, kubectl, useNamespace } from "../support/cluster.js";
import { folderWith } from "../support/folder.js";
import { APP, CLI, ownScheduler } from "../support/scheduler.js";
import { soloWorld } from "../support/world.js";

const namespace = useNamespace("values");
const HEAD =
  "apiVersion: scheduledjobs.dev/v1alpha1\nkind: ScheduledJob\nmetadata:\n  name: typed\nspec:\n  handler: ./jobs.mjs#ok\n";
const check = (yaml) =>
  exec(process.execPath, [CLI, "check", "-", "--app", APP, "-o", "json"], { input: yaml })
    .catch(({ stdout }) => stdout)
    .then(JSON.parse);

it("args that are accepted reach the handler unchanged, with the app's own KubeConfig throughout", async () => {
  const config = new KubeConfig();
  config.loadFromFile(kubeconfig);
  const options = { kubeconfig: config, namespace: namespace.name, scheduler: "embedded" };
  const got = new Map();
  const around = ({ runId, args }, run) => (got.set(runId, args), run());
  const logger = pino({ enabled: false });
  expect(await runDue({ ...options, app: APP, logger })).toMatchObject({ due: 0 });
  const scheduler = await startScheduler({ ...options, app: APP, around, logger });
  const client = createClient(options);
  onTestFinished(() => Promise.all([scheduler.stop(), client.close()]));

  const text = fc.oneof(
    fc.string({ unit: "binary", maxLength: 5 }),
    fc.constantFrom("__proto__", "$(HOME)", "<&>\u2028", "\0", "\ud83d"),
  );
  const number = fc
    .oneof(fc.double(), fc.maxSafeInteger(), fc.double({ min: -1e15, max: 1e15 }))
    .map((each) => each + 0);
  const values = [text, number, fc.boolean(), fc.constant(null)];
  const all = fc.sample(fc.anything({ key: text, values, withSet: true, maxDepth: 2, maxKeys: 3 }), {
    seed: 1,
    numRuns: 300,
  });
  const spec = (args) => ({ manual: true, handler: "./jobs.mjs#ok", args });
  const accepted = all.filter((value) => judge(toManifest("job", spec({ value })), "UTC").length === 0);
  expect(accepted.length).toBeGreaterThan(100);
  expect(accepted.length).toBeLessThan(all.length);
  for (let from = 0; from < accepted.length; from += 16) {
    const [inSpec, inRequest] = [accepted.slice(from, from + 10), accepted.slice(from + 10, from + 16)];
    await client.upsert("job", spec({ inSpec }));
    const { id } = await client.trigger("job", { args: { inRequest }, wait: true });
    expect(JSON.parse(JSON.stringify(got.get(id)))).toEqual({ inSpec, inRequest });
  }
});

it("every spec that is accepted gives a status that the CRD accepts", async () => {
  const time = fc.constantFrom(
    "1970-01-01",
    "2027-01-04T15:00:30",
    "9999-12-30T23:59:59.5",
    "9999-12-31",
    "9999-12-31T23:59:59Z",
    "9999-12-31T23:59:59.9Z",
    "9999-12-31T23:00-12:00",
  );
  const duration = fc.constantFrom(1, "1d", "3653d", "521w");
  const optional = (fields) => fc.record(fields, { requiredKeys: [] });
  const common = optional({
    timezone: fc.constantFrom("America/New_York", "Pacific/Kiritimati", "Etc/GMT+12"),
    jitter: duration,
    timeout: duration,
    deleteAfter: duration,
    startingDeadline: duration,
    retry: fc.record({ backoff: duration }),
  });
  const bounds = optional({
    startAt: time,
    endAt: time,
    except: fc.subarray(["2027-01-06..9999-12-30", "1970-01-01..2027-01-04", "9999-12-31", "2027-01-05..9999-12-31"]),
  });
  const timing = fc.oneof(
    fc.record({ cron: fc.constantFrom("59 23 * * *", "0 0 29 2 *") }),
    fc.record({ interval: fc.constantFrom("1d", "3653d") }),
  );
  const specs = fc
    .sample(fc.oneof(fc.tuple(common, bounds, timing), fc.tuple(common, fc.record({ at: time }))), {
      seed: 1,
      numRuns: 250,
    })
    .map((parts) => Object.assign({ handler: "./job.js" }, ...parts))
    .filter((spec) => judge(toManifest("job", spec), "UTC").length === 0);
  expect(specs.length).toBeGreaterThan(80);

  const stored = await api.create(
    namespace.path("scheduledjobs"),
    toManifest("edges", { manual: true, handler: "./a.js", scheduler: "none" }),
  );
  for (const spec of specs) {
    const world = soloWorld(spec, () => Promise.reject(new Error("boom")));
    await world.pass(61);
    const status = world.store.get("job")?.status ?? {};
    await api.update(`${namespace.path("scheduledjobs", "edges", "status")}?dryRun=All&fieldValidation=Strict`, {
      ...stored,
      status,
    });
    expect(world.logged("could not reconcile; will try again"), JSON.stringify(spec)).toEqual([]);
  }
});

it("kubectl get shows an id that is too big, a one-off that was missed, and a status that is refused", async ({
  skip,
}) => {
  skip(!(await hasAdmissionPolicies()));
  const jobs = ownScheduler(namespace, onTestFinished);
  const rule = {
    apiGroups: ["scheduledjobs.dev"],
    apiVersions: ["*"],
    resources: ["scheduledjobs/status"],
    operations: ["UPDATE"],
    resourceNames: ["refused"],
  };
  const metadata = { name: namespace.name };
  for (const [plural, spec] of [
    [
      "validatingadmissionpolicies",
      {
        matchConstraints: { resourceRules: [rule] },
        validations: [{ expression: "!has(object.status.cursor)", message: "no cursors here" }],
      },
    ],
    ["validatingadmissionpolicybindings", { policyName: namespace.name, validationActions: ["Deny"] }],
  ]) {
    const path = `/apis/admissionregistration.k8s.io/v1/${plural}`;
    await api.create(path, { metadata, spec });
    onTestFinished(() => api.delete(`${path}/${namespace.name}`));
  }
  const refused = await jobs.create("refused", "ok");
  const cursor = { uid: "u", through: "2027-01-01T00:00:00Z", lastOccurrence: "2027-01-01T00:00:00Z" };
  const tryWrite = () =>
    api.update(`${namespace.path("scheduledjobs", "refused", "status")}?dryRun=All`, {
      ...refused,
      status: { cursor },
    });
  await eventually(() => expect(tryWrite()).rejects.toThrow("no cursors here"));

  jobs.start();
  await jobs.create("missed", "ok", { interval: undefined, at: "2020-01-01" });
  await jobs.run("ran", "ok");
  const input = `${HEAD}  manual: true\n  scheduler: ${jobs.scheduler}\n  args: { id: 1234567890123456789 }`;
  await kubectl(["apply", "-n", namespace.name, "-f", "-"], { input });
  for (const name of ["typed", "missed", "refused"]) await jobs.reaches(name, { error: expect.any(String) });
  await jobs.reaches("ran", { lastSuccess: {} });
  const table = await kubectl(["get", "sj", "-n", namespace.name]);
  expect(table).toMatch(/^typed .* False .* args.id is a number too big.*put it in quotes/m);
  expect(table).toMatch(/^missed .* True +false +Missed .*over a minute past/m);
  expect(table).toMatch(/^ran .* True +false +Succeeded /m);
  expect(table).toMatch(/^refused .* False .*no cursors here/m);
});

it("check warns of just the dates that kustomize changes, and none is in the YAML that we print", async () => {
  const values = [
    "2127-12-31",
    "2127-03-01 09:00:00",
    "2127-03-01T09:00:00",
    "2127-03-01 09:00",
    "2127-03-01T09:00:00-05:00",
    '"2127-12-31"',
  ];
  const named = (name, spec) => HEAD.replace("typed", name) + spec;
  const typed = values.map((value, index) => named(`job-${index}`, `  at: ${value}\n`));
  const printed = toYaml(toManifest("printed", { handler: "./jobs.mjs#ok", manual: true, args: { dates: values } }));
  const yaml = [...typed, printed].join("---\n");
  const folder = folderWith({ "kustomization.yaml": "resources: [jobs.yaml]", "jobs.yaml": yaml });
  const built = (await kubectl(["kustomize", folder])).split("---\n").map((text) => parse(text));
  const changed = [...typed, printed]
    .map((text) => parse(text))
    .filter(
      ({ spec }, index) =>
        JSON.stringify(spec.at ?? spec.args) !== JSON.stringify(built[index].spec.at ?? built[index].spec.args),
    );
  expect(changed.map(({ metadata }) => metadata.name)).toEqual(["job-0", "job-1"]);
  expect(await check(yaml)).toMatchObject({
    ok: true,
    warnings: changed.map(({ metadata, spec }) => ({
      job: metadata.name,
      message: expect.stringContaining(`quote ${spec.at}: kustomize`),
    })),
  });
});

it("check refuses a number in args that would be changed, and warns of text that would not stay text", async () => {
  const args = "  manual: true\n  args:\n    a: 1234567890123456789\n    b: [1e999, .nan]\n";
  const { problems } = await check(HEAD + args);
  expect(problems).toMatchObject(
    [9, 10, 10].map((line) => ({ line, message: expect.stringContaining("put it in quotes") })),
  );
  const { warnings } = await check(
    `${HEAD}  manual: true\n  args: { country: NO, zip: 01234, y: 2, ok: true, price: 1.50, hex: 0xff }`,
  );
  expect(warnings.map(({ message }) => message.split(":")[0])).toEqual([
    "kubectl reads NO as false",
    "kubectl reads 01234 as 668",
    "kubectl reads y as true",
  ]);
});

it("every example quotes its dates", () => {
  const files = ["docs", "deploy", "charts"].flatMap((folder) =>
    readdirSync(folder, { recursive: true }).map((file) => join(folder, file)),
  );
  const texts = [...files, "README.md"]
    .filter((file) => /\.(md|yaml)$/.test(file))
    .map((file) => readFileSync(file, "utf8"));
  const fields = texts.flatMap((text) => text.match(/\b(at|startAt|endAt|except): \[?"?\d{4}-/g) ?? []);
  expect(fields.length).toBeGreaterThan(3);
  expect(fields.filter((field) => !field.includes('"'))).toEqual([]);
});
