// Files that would exhaust the memory or the stack are refused, and large honest ones are read, in a small heap.
import { describe, expect, it } from "vitest";
import { manifest } from "../api/manifest-cases.js";
import { appFolder, jobYaml } from "./app-folder.js";

const SMALL_HEAP = { nodeOptions: ["--max-old-space-size=512"] };
const TOO_MANY_TOKENS = /a\.yaml:\d+: .*more than 1,000,000 YAML tokens/;
const TOO_DEEP = /a\.yaml:\d+: .*nested more than 200 levels deep/;

const withArgs = (args) => jobYaml("a", `interval: 5m\n  args:\n    ${args}`);
const numbered = (count, textOf) => Array.from({ length: count }, (_, index) => textOf(index));
const run = (text, command = ["check"]) =>
  appFolder({ "jobs.js": "export function run() {}", "a.yaml": text }).run([...command, "a.yaml"], SMALL_HEAP);
const refusal = (limit) => ({ code: 1, stdout: "", stderr: expect.stringMatching(limit) });

const millionItems = withArgs(`ids: [${numbered(1_000_000, String)}]`);
const manyLevels = withArgs(`deep: ${"[".repeat(5000)}${"]".repeat(5000)}`);

describe.each([[["check"]], [["adopt", "-f"]], [["check", "--notices"]]])("%j", (command) => {
  it("refuses a list of a million items", async () => {
    expect(await run(millionItems, command)).toEqual(refusal(TOO_MANY_TOKENS));
  });

  it("refuses 5,000 levels", async () => {
    expect(await run(manyLevels, command)).toEqual(refusal(TOO_DEEP));
  });
});

it.each([
  ["a million items in a block", () => "- 1\n".repeat(1_000_000), TOO_MANY_TOKENS],
  ["two million documents", () => "---\n".repeat(2_000_000), /a\.yaml:20001: .*more than 20,000 documents/],
  ["eight million empty lines", () => "\n".repeat(8_000_000), TOO_MANY_TOKENS],
  ["a syntax error in each character", () => "]".repeat(990_000), /a\.yaml:1: not valid YAML/],
  ["a list of nothing but commas", () => `[${",".repeat(990_000)}]`, /a\.yaml:1: not valid YAML/],
  ["a million nested lists", () => `${"- ".repeat(190)}\n`.repeat(5200), /more than 150,000 lists and mappings/],
  ["5,000 levels of blocks", () => "- ".repeat(5000), TOO_DEEP],
  [
    "aliases that add up to deep nesting",
    () => numbered(50, (n) => `- &a${n + 1} ${"[".repeat(150)}${n ? `*a${n}` : ""}${"]".repeat(150)}\n`).join(""),
    TOO_DEEP,
  ],
  [
    "aliases of a long list",
    () => `a: &a [${"1,".repeat(200_000)}]\nb: [${"*a,".repeat(99)}]`,
    /a\.yaml:2: .*more than 1,000,000 values/,
  ],
  [
    "aliases of a long text",
    () => `a: &a ${"x".repeat(7_000_000)}\nb: [${"*a,".repeat(99)}]`,
    /a\.yaml:2: .*more than 32,000,000 characters/,
  ],
  [
    "100,000 aliases",
    () => numbered(100_000, (n) => `- [&a${n} 1, *a${n}]\n`).join(""),
    /a\.yaml:10001: .*more than 10,000 aliases/,
  ],
  ["the longest list that is read", () => withArgs(`ids: [${"1,".repeat(499_000)}]`), /args is \d+ bytes/],
  ["200,000 repeated keys", () => withArgs("a: 1\n    ".repeat(200_000)), /a is given twice/],
  ["200,000 inexact numbers", () => withArgs(`ids: [${".inf,".repeat(200_000)}]`), /is no number in JSON/],
])("check names the fault of %s", async (_, textOf, validationError) => {
  const { code, stderr } = await run(textOf());
  expect({ code, start: stderr.slice(0, 500) }).toEqual({ code: 1, start: expect.stringMatching(validationError) });
});

describe("5,000 jobs are read from", () => {
  const jobs = numbered(5000, (n) =>
    manifest(
      { handler: "./jobs.js#run", timeout: "10m", retry: { maxAttempts: 5 }, args: { customer: n, tags: ["a", "b"] } },
      { name: `job-${n}`, namespace: "shop", labels: { team: "billing", tier: "gold" } },
    ),
  );
  const withAlias = (job, n) =>
    `- ${JSON.stringify(job).replace(/"tags":(\[.*?\])/, `"tags": &t${n} $1, "again": *t${n} `)}`;

  it.each([
    ["documents", () => numbered(5000, (n) => jobYaml(`job-${n}`)).join("---\n")],
    ["one List in JSON", () => JSON.stringify({ apiVersion: "v1", kind: "List", items: jobs }, null, 4)],
    ["one list with an alias in each job", () => jobs.map(withAlias).join("\n")],
  ])("%s", async (_, textOf) => {
    const { code, stdout } = await run(textOf());
    expect({ code, end: stdout.slice(-32) }).toEqual({ code: 0, end: "5000 jobs checked, no problems.\n" });
  });
});
