import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { formatProblem } from "../../../src/manifests/problem.js";
import { readJobs } from "../../../src/manifests/read-jobs.js";
import { manifest } from "../api/manifest-cases.js";
import { appFolder, jobYaml } from "./app-folder.js";

async function read(files, paths = Object.keys(files)) {
  const { dir } = appFolder(files);
  const { jobs, problems } = await readJobs(
    paths.map((path) => join(dir, path)),
    { app: dir },
  );
  return {
    specs: jobs.map((job) => job.manifest.spec),
    names: jobs.map((job) => job.manifest.metadata.name),
    problems: problems.map((problem) => formatProblem(problem).replaceAll(`${dir}/`, "")),
  };
}

const CONFIG_MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: a}\ndata: {x: 1, x: 2}\n";
const [a, b] = [manifest({}, { name: "a" }), manifest({}, { name: "b" })];

describe("jobs are found in", () => {
  it.each([
    ["documents among other kinds", `---\n# note\n---\n${jobYaml("a")}---\n${CONFIG_MAP}---\n${jobYaml("b")}---\n`],
    ["a Windows file with a BOM", `\ufeff${jobYaml("a")}---\n${jobYaml("b")}`.replaceAll("\n", "\r\n")],
    ["a file whose lines end in CR", `# note\n${jobYaml("a")}---\n${jobYaml("b")}`.replaceAll("\n", "\r")],
    ["a List in JSON with tabs", JSON.stringify({ apiVersion: "v1", kind: "List", items: [a, b] }, null, "\t")],
    ["a JSON array", JSON.stringify([a, b])],
    ["merged anchors", `kind: List\nitems:\n- &a ${JSON.stringify(a)}\n- <<: *a\n  metadata: {name: b}\n`],
  ])("%s", async (_, text) => {
    expect(await read({ "jobs.yaml": text })).toMatchObject({ names: ["a", "b"], problems: [] });
  });

  it("a folder and those under it, once each, whatever else lies there", async () => {
    const files = {
      "a.yml": jobYaml("a"),
      "deep/b.json": JSON.stringify(b),
      "tsconfig.json": "{ /* a: b: c */ ",
      "notes.txt": jobYaml("c"),
      ".git/c.yaml": jobYaml("c"),
    };
    expect(await read(files, [".", "a.yml"])).toMatchObject({ names: ["a", "b"], problems: [] });
  });
});

it("YAML is read as kubectl reads it", async () => {
  const args = "args: {country: NO, day: 2027-01-05, at: 12:30, mode: 010, n1: 1_000, id: e5, text: 'yes'}";
  const { specs } = await read({ "a.yaml": jobYaml("a", `interval: 5m\n  suspend: yes\n  ${args}`) });
  expect(specs[0].suspend).toBe(true);
  expect(specs[0].args).toEqual({
    country: false,
    day: "2027-01-05",
    at: "12:30",
    mode: 8,
    n1: 1000,
    id: "e5",
    text: "yes",
  });
});

describe("a problem names its file, line and cause:", () => {
  const bomb = [..."bcdefghi"].map((key, i) => `${key}: &${key} [${Array(9).fill(`*${"abcdefgh"[i]}`)}]`).join("\n");
  it.each([
    [/^a.yaml:7: .*add quotes: cron: "\*\/5 \* \* \* \*"$/, jobYaml("a", "cron: */5 * * * * # often")],
    [/^a.yaml:7: .*add quotes: cron: "\* \* \* \* \*"$/, jobYaml("a", "cron: * * * * *")],
    [/^a.yaml:7: .*add quotes: cron: "@daily"$/, jobYaml("a", "cron: @daily").replaceAll("\n", "\r\n")],
    [/^a.yaml:1: .*no-break space/, jobYaml("a").replace(": ", ":\u00a0")],
    [/^a.yaml:8: a: .*no-break space/, jobYaml("a", "interval: 5m\n\u00a0\u00a0timeout: 1h")],
    [/^a.yaml:4: "a\\nb": metadata.name/, jobYaml('"a\\nb"')],
    [/^a.yaml:7: not valid YAML/, jobYaml("a", "cron: a: b")],
    [/^a.yaml:1: this is a template/, `{{- if .Values.on }}\n${jobYaml("a")}`],
    [/^a.yaml:8: interval is given twice/, jobYaml("a", "interval: 5m\n  interval: 1h")],
    [/^a.yaml:7: a: cron "0 0 31 2 \*" never fires/, jobYaml("a", "cron: 0 0 31 2 *")],
    [/^a.yaml:7: a: interval: "9999d" is longer than 10 years/, jobYaml("a", "interval: 9999d")],
    [/^a.yaml:8: a: args is \d+ bytes/, jobYaml("a", `interval: 5m\n  args: {x: ${"x".repeat(17_000)}}`)],
    [/^a.yaml:12: a: the name is taken by the job at a.yaml:1/, `${jobYaml("a")}---\n${jobYaml("a")}`],
    [/^a.yaml:2: a: kind is "SchedueldJob": use ScheduledJob/, jobYaml("a").replace("ScheduledJob", "SchedueldJob")],
    [/^a.yaml:1: a: apiVersion is "batch\/v1"/, jobYaml("a").replace("scheduledjobs.dev/v1alpha1", "batch/v1")],
    [/^a.yaml:1: a: kind is required: ScheduledJob/, jobYaml("a").replace("kind: ScheduledJob\n", "")],
    [/^a.yaml: no ScheduledJob found/, CONFIG_MAP],
    [/^a.yaml: no ScheduledJob found/, ""],
    [/^a.yaml: is not UTF-8/, Buffer.from(`\ufeff${jobYaml("a")}`, "utf16le")],
    [/^a.yaml: is larger than 8 MiB/, "#".repeat(9 * 1024 * 1024)],
    [/^a.yaml:7: with each alias counted in full, the file has more than 1,000,000 values/, `a: &a [x]\n${bomb}`],
  ])("%s", async (problem, text) => {
    expect((await read({ "a.yaml": text })).problems).toEqual([expect.stringMatching(problem)]);
  });
});

it("a job that a missing --- hides behind another kind is not lost in silence", async () => {
  const { problems } = await read({ "a.yaml": jobYaml("a") + CONFIG_MAP, "b.yaml": jobYaml("b") });
  expect(problems).toContainEqual(expect.stringContaining("a.yaml:9: kind is given twice"));
});

it("one name may be used in two namespaces", async () => {
  const text = JSON.stringify(["shop", "blog"].map((namespace) => manifest({}, { namespace })));
  expect(await read({ "a.json": text })).toMatchObject({ names: ["nightly", "nightly"], problems: [] });
});

it("every problem of every file is reported at once, and the good jobs are kept", async () => {
  const bad = jobYaml("bad", "cron: 61 * * * *\n  timezone: Americas/Vancouver\n  concurrencyPolicy: Forbid");
  const { names, problems } = await read({ "a.yaml": `${bad}---\n${jobYaml("good")}` }, ["gone.yaml", "a.yaml"]);
  expect(names).toEqual(["good"]);
  expect(problems).toEqual([
    "gone.yaml: no such file or folder",
    expect.stringMatching(/^a.yaml:7: bad: .*"61" as its minute/),
    expect.stringMatching(/^a.yaml:8: bad: .*did you mean America\/Vancouver/),
    expect.stringMatching(/^a.yaml:9: bad: spec.concurrencyPolicy is not a field/),
  ]);
});
