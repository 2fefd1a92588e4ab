// What the shell is told at a Tab, against `dev`. test/api/completion.test.ts has a real shell and a cluster.
import { expect, it } from "vitest";
import { appFolder, jobYaml } from "../manifests/app-folder.js";
import { startDev } from "./running-dev.js";

const [NOTHING_ELSE, FILES] = [":4", ":0"];
const request = (line) => ["complete", "--", ...line.split(" ")];
const firstWords = ({ stdout }) => stdout.match(/^\S+/gm);

it.for([
  ["co", ["completion", NOTHING_ELSE]],
  ["completion z", ["zsh", NOTHING_ELSE]],
  ["resume --cat", ["--catch-up", NOTHING_ELSE]],
  ["list -o ", ["json", NOTHING_ELSE]],
  ["check ", [FILES]],
  ["dev jobs.yaml --import ", [FILES]],
  ["trigger --kubeconfig ", [FILES]],
  ["adopt -f ", [FILES]],
  ["check --timezone ", [NOTHING_ELSE]],
  ["unknown ", [NOTHING_ELSE]],
  // There is no cluster to ask.
  ["trigger ", [NOTHING_ELSE]],
])("completes %j", async ([line, expected]) => {
  const result = await appFolder({}).run(request(line));
  expect([firstWords(result), result.stderr, result.code]).toEqual([expected, "", 0]);
});

it("offers the jobs of dev where a job's name goes, and nowhere else", async () => {
  const yaml = [jobYaml("sync-deals"), jobYaml("report")].join("---\n");
  const dev = startDev({ "jobs.js": "export function run() {}", "jobs.yaml": yaml }, ["jobs.yaml"]);
  await dev.prints(/Type a job's name/);
  const offered = async (line) => firstWords(await dev.command(...request(line))).slice(0, -1);
  expect(await offered("trigger --wait sy")).toEqual(["sync-deals"]);
  expect(await offered("suspend report ")).toEqual(["sync-deals"]);
  expect(await offered("trigger report ")).toEqual([]);
  expect(await offered("replay report ")).toEqual([]);
  expect(await offered("suspend --reason ")).toEqual([]);
  expect(await offered("adopt ")).toEqual([]);
});
