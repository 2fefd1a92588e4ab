import { expect, test } from "vitest";
import { startDashboard, useBrowser } from "../../test/dashboard/browser.js";
import { api, kubeconfig } from "../../test/support/cluster.js";
import { CLI, startNode } from "../../test/support/scheduler.js";
import { exec } from "../cluster/exec.js";
import { ARCHIVE_VALUES, useArchive } from "../support/archive.js";
import { REPOSITORY } from "../support/images.js";
import { useRelease } from "../support/release.js";
import { until } from "../support/wait.js";

const open = useBrowser();
const archive = useArchive();
// With two replicas, one deploy could interrupt a run twice.
const values = {
  ...ARCHIVE_VALUES,
  replicas: 1,
  import: "./boot.js",
  grace: "2s",
  resources: { limits: { memory: "384Mi" } },
};
const { namespace, jobs, witness, deploy } = useRelease("long-run", values, archive.prepare);
const place = ["-n", namespace.name, "--kubeconfig", kubeconfig];

const evict = (name: string) =>
  api.create(namespace.path("pods", name, "eviction"), {
    apiVersion: "policy/v1",
    kind: "Eviction",
    metadata: { name },
  });
const latestPod = async (job: string) => (await witness.events(job)).at(-1).pod;

async function trigger(job: string, spec, args) {
  await jobs.create(job, "invoice", { retry: { backoff: 0 }, historyLimit: { succeeded: 0 }, ...spec });
  await jobs.ready(job);
  const command = startNode([CLI, "trigger", job, "--args", JSON.stringify(args), "--wait", ...place]);
  let output = "";
  command.child.stdout.on("data", (chunk) => (output += chunk));
  return { ...command, shows: (text: string) => until(() => expect(output + command.stderr).toContain(text)) };
}

test("invoicing resumes at its checkpoint after a deploy, an eviction and an OOM kill, and the archive keeps it", async () => {
  // In process, a crash may lose the last few seconds.
  const local = await trigger("in-process", {}, { crashAfterMs: 20_000 });
  const inPod = await trigger("in-pod", { mode: "Job" }, { region: "eu" });
  for (const each of [local, inPod]) await each.shows("[######--------------] 100/300 invoiced 100 customers");

  // While its Pod is still going, so that a node that vanished would lose little.
  await until(async () => expect((await jobs.status("in-pod")).lastRun.checkpoint).toContain("100"));

  await deploy({ version: "2" });
  await evict(await latestPod("in-pod"));
  for (const each of [local, inPod]) await each.shows("200/300");
  await evict(await latestPod("in-pod"));
  // An evicted Pod's record is gone in a moment, and only a scheduler that is up sees it.
  await until(async () => expect(await witness.events("in-pod")).toHaveLength(4));
  await until(async () => evict(await latestPod("in-process")));

  expect(await Promise.all([local.exited, inPod.exited])).toEqual([0, 0]);
  for (const job of ["in-process", "in-pod"]) {
    const starts = await witness.events(job);
    expect(starts.map(({ resumeFrom, attempt }) => `${resumeFrom} in ${attempt}`)).toEqual([
      "0 in 1",
      "100 in 1",
      "200 in 1",
      "250 in 2",
    ]);
    expect(starts.every(({ isWrapped }) => isWrapped)).toBe(true);
  }
  expect(JSON.stringify(await jobs.pods("in-pod"))).not.toContain("ARCHIVE");

  const page = await open(`${(await startDashboard(namespace, kubeconfig)).url}&job=in-pod`);
  await page
    .getByRole("region", { name: "Log" })
    .getByText(/^Pod in-pod-4-/)
    .waitFor({ timeout: 90_000 });
  await page
    .getByRole("region", { name: "Log" })
    .getByText(/attempt ended.*succeeded/)
    .waitFor();
  await page.close();

  // A later run pushes it out of status.
  const { id, scheduledAt } = await jobs.outcome("in-pod");
  await jobs.edit("in-pod", { handler: "./handlers.js#report", mode: "InProcess" });
  await jobs.request("in-pod");
  await until(async () => expect(JSON.stringify(await jobs.status("in-pod"))).not.toContain(`"id":"${id}"`));

  const env = { ...process.env, SCHEDULEDJOBS_ARCHIVE_URL: archive.server().url };
  const cli = (...args) => exec(process.execPath, [CLI, ...args, ...place], { env });
  const day = scheduledAt.slice(0, 10);
  expect(await cli("history", "--from", day, "--to", day)).toMatch(
    new RegExp(`${id} .*Succeeded .* \\S*admin +\\{"region":"eu"\\} +invoiced 300 customers`),
  );
  await cli("replay", "in-pod", id, "--wait");
  expect((await witness.events("in-pod")).at(-1)).toMatchObject({
    trigger: "Replay",
    scheduledAt: new Date(scheduledAt).toISOString(),
    args: { region: "eu" },
  });
});

test("billing that failed for good at customer 21 goes on from there with replay --resume, in both modes", async () => {
  await Promise.all(
    ["InProcess", "Job"].map(async (mode) => {
      const job = `billing-${mode.toLowerCase()}`;
      await jobs.start(job, "bill", { mode, retry: { maxAttempts: 1 } });
      const failed = await jobs.outcome(job);
      expect(failed).toMatchObject({ status: "Failed", checkpoint: "20", image: expect.stringContaining(REPOSITORY) });
      await exec(process.execPath, [CLI, "replay", job, failed.id, "--resume", "--wait", ...place]);
      expect((await jobs.status(job)).lastRun).toMatchObject({ resumedFrom: "20", summary: "billed 21 to 30" });
    }),
  );
});

test("a Pod's checkpoint reaches status within seconds, amid 6 MB of other output", async () => {
  await jobs.start("noisy", "checkpointInNoise", { mode: "Job" });
  await until(async () => expect(await witness.events("noisy")).toHaveLength(1));
  const checkpoint = async () => (await jobs.status("noisy")).lastRun.checkpoint;
  await expect.poll(checkpoint, { timeout: 25_000, interval: 250 }).toBe('"buried"');
  await exec(process.execPath, [CLI, "cancel", "noisy", ...place]);
});

test("the page shows a Pod's progress, and cancels its run", async () => {
  await jobs.start("watched", "invoice", { mode: "Job" });
  const page = await open(`${(await startDashboard(namespace, kubeconfig)).url}&job=watched`);
  await page.getByRole("region", { name: "Selected run" }).getByText("100 of 300").waitFor({ timeout: 150_000 });
  await page.getByRole("button", { name: "Cancel: watched" }).click();
  await page.getByRole("button", { name: "Cancel the run" }).click();
  expect(await jobs.outcome("watched")).toMatchObject({ status: "Cancelled", attempts: 1 });
});
