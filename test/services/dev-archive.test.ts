// `dev` with the URL of a real PostgreSQL, in which a cluster keeps its runs too.
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from "vitest";
import { ArchiveReader } from "../../src/archive/reader.js";
import { ArchiveWriter } from "../../src/archive/writer.js";
import { createClient } from "../../src/index.js";
import { startPostgres } from "../support/postgres.js";
import { jobYaml } from "../unit/manifests/app-folder.js";
import { startDev } from "../unit/dev/running-dev.js";

const DAY = "2024-03-01";
const scheduledAt = `${DAY}T02:00:00Z`;
const FAILURE = { id: "real", trigger: "Schedule", status: "Failed", scheduledAt, finishedAt: scheduledAt };
const CENTURY_MS = 100 * 365 * 86_400_000;

let postgres;
beforeAll(async () => void (postgres = await startPostgres()), 60_000);
afterAll(() => postgres.close());

const rowsOf = (condition) => postgres.query(`select * from scheduledjobs_runs where ${condition} order by run_id`);

async function archive(owner, namespace, run) {
  const writer = new ArchiveWriter(postgres.url, { scheduler: "default", retentionMs: CENTURY_MS, ...owner }, console);
  onTestFinished(() => writer.close());
  await writer.deliver({ job: { metadata: { namespace, name: "report", uid: "uid" } }, run });
}

it.each(["default", "shop"])("keeps a job of the namespace %s under (dev), and reads it back", async (namespace) => {
  await postgres.query("drop table if exists scheduledjobs_runs, scheduledjobs_migrations");
  // This failure is older than dev's retention, and is of the very occurrence that dev will run.
  await archive({ namespace }, namespace, FAILURE);
  const before = await rowsOf("true");

  const yaml = jobYaml("report").replace("metadata:", `metadata:\n  namespace: ${namespace}`);
  const variables = { SCHEDULEDJOBS_ARCHIVE_URL: postgres.url };
  const dev = startDev({ "jobs.js": "export function run() {}", "jobs.yaml": yaml }, ["jobs.yaml"], { variables });
  const [, devUrl] = await dev.prints(/SCHEDULEDJOBS_DEV_URL=(\S+)\n/);
  await dev.prints(/Type a job's name/);
  onTestFinished(() => void vi.unstubAllEnvs());
  vi.stubEnv("SCHEDULEDJOBS_DEV_URL", devUrl);
  await createClient().backfill("report", { from: DAY, to: DAY, wait: true });
  await vi.waitFor(async () => expect(await rowsOf("true")).toHaveLength(2), { timeout: 20_000 });

  expect(await rowsOf("namespace <> '(dev)'")).toEqual(before);
  // Only the archive knows a run's handler.
  const { stdout } = await dev.command("history", "--from", DAY, "-o", "json");
  expect(JSON.parse(stdout)).toMatchObject([{ trigger: "Backfill", handler: "./jobs.js#run" }]);

  const reader = new ArchiveReader(postgres.url);
  onTestFinished(() => reader.close());
  expect((await reader.runs({ namespace: "", limit: 10 })).map(({ run }) => run.id)).toEqual(["real"]);
  expect(await reader.namespaces()).toEqual([namespace]);
});

it("a fold under dev replaces dev's own rows, and no other", async () => {
  await postgres.query("drop table if exists scheduledjobs_runs, scheduledjobs_migrations");
  const dev = { namespace: "(dev)", overridesNamespace: true };
  await archive({ namespace: "default" }, "default", FAILURE);
  await archive(dev, "default", { ...FAILURE, id: "folded" });
  await archive(dev, "default", { ...FAILURE, id: "fold", through: scheduledAt, foldedSince: scheduledAt });
  expect((await rowsOf("true")).map((row) => `${row.namespace}/${row.run_id}`)).toEqual(["(dev)/fold", "default/real"]);
});
