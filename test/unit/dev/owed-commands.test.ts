// The commands that act on many jobs, against `dev`.
import { setTimeout as sleep } from "node:timers/promises";
import { expect, it } from "vitest";
import { jobYaml } from "../manifests/app-folder.js";
import { startDev } from "./running-dev.js";

const HANDLERS = `export function run({ jobName }) {
  if (jobName === "broken") throw new Error("the CRM is down");
}`;
const PAUSED = "interval: 1s\n  catchUp: All\n  suspend: true\n  retry: { maxAttempts: 1 }";
const labelled = (name) => jobYaml(name, PAUSED).replace("metadata:", "metadata:\n  labels: { uses: crm }");

/** Three jobs that each owe at least one run. */
async function pausedDev() {
  const yaml = [labelled("contacts"), labelled("broken"), jobYaml("other", PAUSED)].join("---\n");
  const dev = startDev({ "jobs.js": HANDLERS, "jobs.yaml": yaml }, ["jobs.yaml"]);
  await dev.prints(/Type a job's name/);
  await sleep(1100);
  return (line) => dev.command(...line.split(" "));
}

it("catch-up gives a line for each job, and with --wait exits 1 if one still owes", async () => {
  const run = await pausedDev();
  expect(
    (await run("catch-up --all --dry-run")).stdout.match(/would run \d+ runs?, for \d{4}|would run .* from/g),
  ).toHaveLength(3);
  const { code, stdout } = await run("catch-up -l uses=crm --wait -o json");
  const byName = Object.fromEntries(JSON.parse(stdout).jobs.map((each) => [each.job, each]));
  expect([code, Object.keys(byName).sort()]).toEqual([1, ["broken", "contacts"]]);
  expect(byName).toMatchObject({
    contacts: { ok: true, message: expect.stringContaining("caught up on"), owed: [{ reason: "Suspended" }] },
    broken: { ok: false, message: expect.stringContaining("are still owed: Error: the CRM is down") },
  });
  expect((await run("history other --status succeeded -o json")).stdout).toBe("[]\n");
});

it("resume starts nothing that is owed, and names the commands that run it or let it go", async () => {
  const run = await pausedDev();
  const healthOf = async () =>
    JSON.parse((await run("list -o json")).stdout).find(({ name }) => name === "other").health;
  expect((await run("resume other --dry-run")).stdout).toMatch(/^scheduledjob\/other would be resumed; it owes \d/);
  expect(await healthOf()).toBe("suspended");
  expect((await run("resume other")).stderr).toMatch(/scheduledjobs catch-up other .*\n.*scheduledjobs dismiss other /);
  expect((await run("dismiss other --dry-run")).stdout).toContain("would dismiss");
  expect((await run("dismiss other --to 2000-01-01")).stdout).toContain("dismissed: 0.");
  expect(await healthOf()).toBe("behind");
  await run("dismiss other");
  expect(await healthOf()).toBe("healthy");
});

it("a choice of jobs that is unclear or mistyped changes nothing", async () => {
  const run = await pausedDev();
  for (const [line, error] of [
    ["resume", "Either name the jobs"],
    ["resume other --all", "Either name the jobs"],
    ["resume other contcts", "contacts"],
    ["resume -l uses=erp", "No ScheduledJob has those labels"],
    ["resume other --wait", "--wait goes with --catch-up"],
  ])
    expect(await run(line)).toMatchObject({ code: 1, stderr: expect.stringContaining(error) });
  expect(JSON.parse((await run("list -o json")).stdout).map(({ suspended }) => suspended)).toEqual([true, true, true]);
});

it("the commands leave out a day that a job above lacks, and catch-up --all --wait goes through a diamond", async () => {
  const handlers = `export async function run({ jobName, trigger }) {
    if (jobName === "payments" && trigger === "Backfill") throw new Error("the bank is down");
    await new Promise((resolve) => setTimeout(resolve, 200));
  }`;
  const all = "catchUp: All\n  retry: { maxAttempts: 1 }";
  const yaml = [
    jobYaml("orders", `cron: "@yearly"\n  ${all}`),
    jobYaml("payments", `cron: "@yearly"\n  ${all}`),
    jobYaml("report", `after: orders\n  needs: [payments]\n  ${all}`),
    jobYaml("mail", `after: report\n  ${all}`),
  ].join("---\n");
  const dev = startDev({ "jobs.js": handlers, "jobs.yaml": yaml }, ["jobs.yaml"]);
  await dev.prints(/Type a job's name/);
  const run = (line) => dev.command(...line.split(" "));
  await run("backfill payments --from 2021-01-01 --to 2021-01-01 --wait");

  const cause = "1 run is left out. payments owes 2021-01-01: run `scheduledjobs catch-up payments --from 2021-01-01";
  expect((await run("backfill report --from 2020-01-01 --to 2021-01-01 --dry-run")).stdout).toContain(cause);
  expect(await run("backfill report --from 2020-01-01 --to 2021-01-01 --wait")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("2 runs: 1 succeeded, 0 failed, 1 left out"),
  });
  expect((await run("backfill report --from 2021-01-01 --to 2021-01-01 --force --alone --wait")).code).toBe(0);

  await run("backfill orders --from 2021-01-01 --to 2021-01-01 --wait");
  expect((await run("list --unhealthy")).stdout).toMatch(/^report .* blocked .*until payments has done that day/m);
  expect((await run("catch-up report --dry-run")).stdout).toContain(`would run nothing. ${cause}`);
  expect(await run("catch-up report --wait")).toMatchObject({
    code: 1,
    stdout: expect.stringContaining("payments owes"),
  });
  expect(await run("catch-up report mail payments --wait")).toMatchObject({ code: 0 });
  expect(JSON.parse((await run("list -o json")).stdout).flatMap(({ owed }) => owed)).toEqual([]);
});
