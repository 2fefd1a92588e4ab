// Records the fixtures in test/fixtures/stored: what a built release leaves in the cluster and in the archive when its
// leader is killed in the middle of a burst. Record each release once, and never edit the result.
//
//   e2e/cluster/cluster run npx tsx e2e/upgrade/stored/record.mts <the release's folder> <a folder for the fixtures>
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { ARCHIVE_VARIABLE, DEFAULT_SCHEDULER, journalName } from "../../../src/api/names.js";
import { toManifest } from "../../../src/api/scheduled-job.js";
import { PSQL, startPostgres } from "../../../test/support/postgres.js";
import { startReceiver } from "../../../test/support/receiver.js";
import { exec } from "../../cluster/exec.js";

const NAMESPACE = "stored-shop";
const BURST_JOBS = 50;
const RUNS_BEFORE_KILL = 14;
/** To keep the fixture small, only one reserved digest in so many is kept. */
const KEEP_EVERY = 3;
/** A process is named after its host, and the fixtures are not to name this one. */
const RENAME_HOST = 'data:text/javascript,import os from "node:os"; os.hostname = () => "scheduler";';

async function record(release: string, out: string, cleanups: (() => unknown)[]): Promise<void> {
  const { version } = JSON.parse(readFileSync(join(release, "package.json"), "utf8"));
  const target = ["--kubeconfig", process.env.SCHEDULEDJOBS_TEST_KUBECONFIG!, "-n", NAMESPACE];
  const main = resolve(release, "dist/cli/main.js");
  const kubectl = (args: string[], input?: string) => exec("kubectl", [...target, ...args], { input });
  const get = async (...args: string[]) => JSON.parse(await kubectl(["get", ...args, "-o", "json"]));
  const cli = (...args: string[]) => exec(process.execPath, [main, ...args, ...target]);
  const inSeconds = (seconds: number) => new Date(Date.now() + seconds * 1000).toISOString().slice(0, 19) + "Z";
  function create(jobs) {
    const items = Object.entries(jobs).map(([name, [handler, spec]]) =>
      toManifest(name, { handler: `./jobs.mjs#${handler}`, ...spec }),
    );
    return kubectl(["create", "-f", "-"], JSON.stringify({ apiVersion: "v1", kind: "List", items }));
  }

  await kubectl(["create", "namespace", NAMESPACE]);
  cleanups.push(() => kubectl(["delete", "namespace", NAMESPACE]));
  const postgres = await startPostgres();
  cleanups.push(postgres.close);
  const receiver = await startReceiver();
  cleanups.push(receiver.close);
  receiver.answers["pager"] = (response) => response.writeHead(503).end();
  const folder = mkdtempSync(join(tmpdir(), "scheduledjobs-stored-"));
  cleanups.push(() => rmSync(folder, { recursive: true }));
  const notices = join(folder, "notices.yaml");
  writeFileSync(
    notices,
    JSON.stringify(["ops", "pager"].map((name) => ({ name, type: "webhook", url: receiver.urlOf(name) }))),
  );

  const flags = ["--app", "e2e/upgrade/stored/app", "--import", "./jobs.mjs", "--port", "0", "--notices", notices];
  const leader = spawn(process.execPath, ["--import", RENAME_HOST, main, "work", ...target, ...flags], {
    env: { ...process.env, [ARCHIVE_VARIABLE]: postgres.url },
    stdio: ["ignore", "pipe", "inherit"],
  });
  const exited = once(leader, "exit");
  cleanups.push(() => leader.kill("SIGKILL"));
  const readPages = async () => {
    const journal = await get("lease", journalName(DEFAULT_SCHEDULER));
    return JSON.parse(journal.metadata.annotations["scheduledjobs.dev/pages"]);
  };
  let began = 0;
  createInterface({ input: leader.stdout }).on("line", async (line) => {
    if (!line.includes('"msg":"began"') || ++began % BURST_JOBS !== RUNS_BEFORE_KILL) return;
    // On a busy machine a burst may give up its reservations. The leader then lives on until the next one.
    leader.kill("SIGSTOP");
    const pages = await readPages().catch(() => ({}));
    const isReserved = Object.values(pages).some((page) => /"succeeded".*"admitted"/.test(JSON.stringify(page)));
    console.log(`The journal has ${JSON.stringify(pages)}`);
    leader.kill(isReserved ? "SIGKILL" : "SIGCONT");
  });

  const tryOnce = { retry: { maxAttempts: 1 } };
  const everyDay = { interval: 2, catchUp: "All", startAt: inSeconds(10), endAt: inSeconds(20), ...tryOnce };
  await create({
    invoices: ["fail", everyDay],
    flaky: ["flaky", everyDay],
    audited: ["ok", everyDay],
    repaired: ["failUntilReplayed", { manual: true, ...tryOnce }],
    resuming: ["checkpointAndFail", { manual: true, retry: { maxAttempts: 3, backoff: "2m" } }],
    exhausted: ["checkpointAndFail", { manual: true, retry: { maxAttempts: 2, backoff: 1 } }],
    backfilling: ["hold", { cron: "0 3 * * *", timezone: "Europe/Berlin" }],
    paused: ["ok", { interval: 5 }],
  });
  await sleep(10_000);
  for (const name of ["repaired", "resuming", "exhausted"]) await cli("trigger", name, "--args", '{"region":"eu"}');
  await cli("backfill", "backfilling", "--from", "2026-12-01", "--to", "2026-12-03");
  await cli("trigger", "backfilling");
  await cli("replay", "repaired", (await get("scheduledjobs", "repaired")).status.lastRun.id);
  await cli("suspend", "paused");
  await sleep(10_000);
  await cli("resume", "paused");
  await cli("suspend", "paused", "--reason", "stocktaking");

  const digest = ["digest", { interval: 40, startAt: inSeconds(30), concurrency: { limit: 6 } }];
  await create({
    load: ["hold", { after: "extract", catchUp: "All" }],
    extract: ["ok", { interval: 7, catchUp: "All" }],
    ...Object.fromEntries(Array.from({ length: BURST_JOBS }, (_, index) => [`digest-${index}`, digest])),
  });
  await exited;

  const listedAt = new Date().toISOString();
  const items = (await get("scheduledjobs")).items.filter(
    ({ metadata, status }) => !metadata.name.startsWith("digest") || (status.reservation?.slot ?? 0) % KEEP_EVERY === 0,
  );
  const pages = await readPages();
  writeFileSync(join(out, `${version}.json`), JSON.stringify({ listedAt, pages, items }));
  const dump = await exec(join(dirname(PSQL()), "pg_dump"), ["--inserts", "--no-owner", postgres.url]);
  // Only psql understands the lines that begin with a backslash.
  writeFileSync(join(out, `${version}.sql`), dump.replace(/^(--|\\).*\n/gm, "").replace(/\n{2,}/g, "\n"));
}

async function main([release, out]: string[]): Promise<void> {
  if (!out || !process.env.SCHEDULEDJOBS_TEST_KUBECONFIG) throw new Error("The top of this file says how to run it.");
  const cleanups = [];
  try {
    await record(release, out, cleanups);
  } finally {
    for (const cleanup of cleanups.reverse()) await cleanup();
  }
}

await main(process.argv.slice(2));
