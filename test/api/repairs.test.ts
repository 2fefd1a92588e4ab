// What someone on call does about failures, with the real commands and a real scheduler.
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, it, onTestFinished } from "vitest";
import { exec } from "../../e2e/cluster/exec.js";
import { createClient } from "../../src/index.js";
import { eventually, kubeconfig, kubectl, useNamespace } from "../support/cluster.js";
import { folderWith } from "../support/folder.js";
import { jobsIn } from "../support/jobs.js";
import { CLI, startNode, startWork } from "../support/scheduler.js";

const namespace = useNamespace("repairs");
const jobs = jobsIn(namespace);
const place = ["-n", namespace.name, "--kubeconfig", kubeconfig];
const cli = (line: string, ...more: string[]) => exec(process.execPath, [CLI, ...line.split(" "), ...more, ...place]);

const DIGEST = `import { existsSync } from "node:fs";
  export default ({ log, args }) => {
    if (!existsSync(new URL("mail-is-up", import.meta.url))) throw new Error("mail is down");
    log.info({ tenant: args.tenant }, "sent");
  };`;

it("one command repairs 60 tenants' digests once each, although it is interrupted and then run by two people", async () => {
  const app = folderWith({ "digest.mjs": DIGEST });
  const scheduler = startWork(namespace, ["--app", app]);
  const client = createClient({ kubeconfig, namespace: namespace.name, set: "digests" });
  onTestFinished(() => client.close());
  const tenants = Array.from({ length: 61 }, (_, tenant) => tenant);
  const spec = { interval: "1d", catchUp: "All", handler: "./digest.mjs", retry: { maxAttempts: 1 } };
  await scheduler.awaitLog("leading");
  await Promise.all(
    tenants.map((tenant) =>
      client.upsert(
        `digest-${tenant}`,
        { ...spec, startAt: new Date(), args: { tenant } },
        { labels: { plan: tenant < 2 ? "gold" : "free" } },
      ),
    ),
  );
  await eventually(() => expect(scheduler.logged("run ended")).toHaveLength(61));
  expect((await client.list({ selector: "plan=gold" })).map(({ name }) => name)).toEqual(["digest-0", "digest-1"]);
  expect(await cli("dismiss digest-60")).toContain("Failures dismissed: 1.");
  expect((await jobs.status("digest-60")).lastRun.dismissedBy).toMatch(/admin$/);
  expect(JSON.parse(await cli("list --unhealthy -o json"))).toHaveLength(60);
  expect(await cli("replay --failed -l plan=gold --dry-run")).toMatch(
    /^(scheduledjob\/digest-[01] would replay 1 failure, for .*\n){2}$/,
  );

  writeFileSync(join(app, "mail-is-up"), "");
  // Without the gold plan, so that some failures are left however late the kill comes.
  const interrupted = startNode([CLI, "replay", "--failed", "--set", "digests", "-l", "plan=free", ...place]);
  await scheduler.awaitLog("sent");
  interrupted.kill("SIGKILL");
  const both = await Promise.all([1, 2].map(() => cli("replay --failed --set digests --wait")));
  for (const output of both) expect(output.trim().split("\n")).toHaveLength(61);
  expect(both.join()).toContain("repaired 1 failure");
  expect(await cli("list --unhealthy -o json")).toBe("[]\n");
  await eventually(() =>
    expect(
      scheduler
        .logged("sent")
        .map(({ tenant }) => tenant)
        .sort((a, b) => a - b),
    ).toEqual(tenants.slice(0, 60)),
  );
}, 240_000);

it("trigger says which day it runs for, kubectl get keeps the failure, and list shows a suspension's reason", async () => {
  startWork(namespace, ["--scheduler", "other"]);
  const spec = {
    interval: "1d",
    startAt: new Date().toISOString(),
    catchUp: "All",
    retry: { maxAttempts: 1 },
    scheduler: "other",
  };
  await jobs.create("export", { ...spec, handler: "./jobs.mjs#fail" });
  const { lastRun } = await jobs.reaches("export", { lastRun: { status: "Failed" } });
  await expect(cli("replay export --failed --wait")).rejects.toMatchObject({
    stdout: expect.stringContaining("1 of 1 are still unrepaired"),
  });
  await jobs.edit("export", { handler: "./jobs.mjs#ok" });
  const trigger = startNode([CLI, "trigger", "export", "--wait", ...place]);
  expect(await trigger.exited).toBe(0);
  expect(trigger.stderr).toMatch(
    new RegExp(`this run is for \\d{4}.* for ${lastRun.scheduledAt.slice(0, 10)}: scheduledjobs replay export export-`),
  );
  expect(await kubectl(["get", "sj", "export", "-n", namespace.name])).toMatch(/Succeeded .* is unrepaired/);

  await cli("suspend export --reason", "waiting for finance");
  expect(await cli("list --unhealthy")).toMatch(/^export .* failing +1 +by \S*admin, \S+ ago: waiting for finance/m);
  await cli("resume export");
  expect((await jobs.get("export")).metadata.annotations).not.toHaveProperty(["scheduledjobs.dev/suspension"]);
});
