// A pause through an outage, and the catch-up after it, with the real commands and a real scheduler.
import { expect, it } from "vitest";
import { exec } from "../../e2e/cluster/exec.js";
import { SECOND } from "../../src/schedule/duration.js";
import { formatInstant } from "../../src/schedule/instant.js";
import { eventually, kubeconfig, kubectl, useNamespace } from "../support/cluster.js";
import { folderWith } from "../support/folder.js";
import { jobsIn } from "../support/jobs.js";
import { CLI, startNode, startWork } from "../support/scheduler.js";

const namespace = useNamespace("catch-up");
const jobs = jobsIn(namespace);
const place = ["-n", namespace.name, "--kubeconfig", kubeconfig];
const cli = (line: string) => exec(process.execPath, [CLI, ...line.split(" "), ...place]);

const SYNC = `export default ({ log, args, scheduledAt }) => log.info({ call: args.tenant + " " + scheduledAt.toISOString() }, "synced");`;

it("60 tenants that were suspended by a label catch up once each, although that is interrupted and then raced", async () => {
  const scheduler = startWork(namespace, ["--app", folderWith({ "sync.mjs": SYNC })]);
  const tenants = Array.from({ length: 60 }, (_, tenant) => tenant);
  const spec = { cron: "@yearly", catchUp: "All", handler: "./sync.mjs" };
  await scheduler.awaitLog("leading");
  await Promise.all(
    tenants.map((tenant) => jobs.create(`sync-${tenant}`, { ...spec, args: { tenant } }, { uses: "crm" })),
  );
  await jobs.create("bystander", { ...spec, suspend: true });
  expect((await cli("suspend -l uses=crm --reason outage")).match(/ suspended$/gm)).toHaveLength(60);

  // Each tenant gets three occurrences, which all fall in the suspension.
  const first = Math.ceil(Date.now() / SECOND + 30) * SECOND;
  const times = [first, first + SECOND, first + 2 * SECOND];
  const outage = { cron: null, interval: 1, startAt: formatInstant(first), endAt: formatInstant(times[2]) };
  await Promise.all(tenants.map((tenant) => jobs.edit(`sync-${tenant}`, outage)));
  await eventually(
    async () =>
      expect((await cli("resume -l uses=crm --catch-up --dry-run")).match(/would run 3 runs/g)).toHaveLength(60),
    { timeout: 90_000, interval: 3000 },
  );
  expect(await cli("list --unhealthy -o json")).toBe("[]\n");

  const plain = startNode([CLI, "resume", "sync-0", ...place]);
  expect(await plain.exited).toBe(0);
  expect(plain.stderr).toContain(`To run what is owed: scheduledjobs catch-up sync-0 -n ${namespace.name}`);
  await jobs.reaches("sync-0", { owedCount: 3, owed: [{ count: 3 }] });
  expect(JSON.parse(await cli("list --unhealthy -o json"))).toMatchObject([
    { name: "sync-0", health: "behind", owed: [{ scheduledAt: outage.startAt, count: 3, reason: "Suspended" }] },
  ]);
  const table = await kubectl(["get", "sj", "sync-0", "bystander", "-n", namespace.name]);
  expect(table).toMatch(/SUSPENDED .*OWED[^]*^sync-0 .* 3 .*Use catch-up[^]*^bystander .* true /m);
  expect(scheduler.logged("synced")).toEqual([]);

  const interrupted = startNode([CLI, "resume", "-l", "uses=crm", "--catch-up", ...place]);
  await scheduler.awaitLog("synced");
  interrupted.kill("SIGKILL");
  const both = await Promise.all([1, 2].map(() => cli("resume -l uses=crm --catch-up --wait")));
  for (const output of both) expect(output.trim().split("\n")).toHaveLength(60);

  expect((await cli("catch-up -l uses=crm --dry-run")).match(/owes nothing/g)).toHaveLength(60);
  expect(await cli("list --unhealthy -o json")).toBe("[]\n");
  expect((await jobs.get("bystander")).spec.suspend).toBe(true);
  const wanted = tenants.flatMap((tenant) => times.map((time) => `${tenant} ${new Date(time).toISOString()}`));
  const calls = () => scheduler.logged("synced").map(({ call }) => call);
  await eventually(() => expect(calls().sort()).toEqual(wanted.sort()));
}, 300_000);
