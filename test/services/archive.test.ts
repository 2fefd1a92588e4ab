// The archive's writer and reader, on a real PostgreSQL server.
import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import pg from "pg";
import { afterAll, beforeAll, expect, it, onTestFinished, vi } from "vitest";
import { ArchiveReader } from "../../src/archive/reader.js";
import { ArchiveWriter } from "../../src/archive/writer.js";
import { JobsClient } from "../../src/client/jobs-client.js";
import { memoryJobs } from "../../src/client/memory-jobs.js";
import { startPostgres } from "../support/postgres.js";
import { STORED_ARCHIVES } from "../support/stored.js";
import { createWorld, fail, soloWorld, takes } from "../support/world.js";

const DAY = 86_400_000;
let postgres;
let databases = 0;
beforeAll(async () => void (postgres = await startPostgres()), 60_000);
afterAll(() => postgres.close());

/** An empty database, and writers and a reader on it. */
async function database() {
  const name = `archive_${++databases}`;
  await postgres.query(`create database ${name}`);
  const url = postgres.url.replace(/postgres$/, name);
  const [pool, reader, warnings] = [new pg.Pool({ connectionString: url }), new ArchiveReader(url), []];
  pool.on("error", () => {});
  onTestFinished(() => Promise.all([pool.end(), reader.close()]));
  function writer(owner = {}, address = url) {
    const all = { namespace: "default", scheduler: "default", retentionMs: 400 * DAY, ...owner };
    const made = new ArchiveWriter(address, all, { warn: ({ error }) => warnings.push(error) });
    onTestFinished(() => made.close());
    return made;
  }
  const query = async (text) => (await pool.query(text)).rows;
  const ids = async () => (await query("select run_id from scheduledjobs_runs order by 1")).map((row) => row.run_id);
  return { name, url, pool, reader, warnings, writer, query, ids };
}

function notice(id, run = {}, name = "job", namespace = "default") {
  const scheduledAt = run.scheduledAt ?? new Date().toISOString();
  return {
    job: { metadata: { namespace, name, uid: "uid" } },
    run: { id, trigger: "Schedule", status: "Succeeded", scheduledAt, finishedAt: scheduledAt, ...run },
    spec: { generation: 1, handler: "./jobs.js#bill", args: { region: "eu", customer: 0 } },
  };
}

it("replicas that start together make one schema, and one row of a run that each of them writes", async () => {
  const db = await database();
  await Promise.all(Array.from({ length: 8 }, () => db.writer().deliver(notice("a"))));
  expect([await db.ids(), db.warnings]).toEqual([["a"], []]);
  expect(await db.query("select * from scheduledjobs_migrations")).toEqual([{ version: 1 }]);
});

it("runs that end together share a transaction", async () => {
  const db = await database();
  const writer = db.writer();
  await Promise.all(Array.from({ length: 1000 }, (_, index) => writer.deliver(notice(`run-${index}`))));
  const counts = "select count(*)::int as runs, count(distinct xmin::text)::int as writes from scheduledjobs_runs";
  expect(await db.query(counts)).toEqual([{ runs: 1000, writes: 3 }]);
});

it("keeps the whole record, and users' text as text", async () => {
  const db = await database();
  const summary = `'); drop table scheduledjobs_runs; -- $1 \\u0000 \\ "😀`;
  const given = notice("a", { summary, requestedBy: "on-call", args: { customer: 42 } });
  await db.writer().deliver(given);
  await db.writer().deliver(notice("b", { args: { "\0": "a\0b\ud800" } }));

  const read = async (runId) => (await db.reader.runs({ namespace: "default", runId, limit: 1 }))[0];
  const args = { region: "eu", customer: 42 };
  expect(await read("a")).toEqual({
    namespace: "default",
    job: "job",
    handler: "./jobs.js#bill",
    run: given.run,
    args,
  });
  expect((await read("b")).run.args).toEqual({ "\ufffd": "a\ufffdb\ufffd" });
});

it("retention takes only a scheduler's own old runs", async () => {
  const db = await database();
  const old = { scheduledAt: new Date(Date.now() - 3 * DAY).toISOString() };
  await db.writer().deliver(notice("old", old));
  await db.writer().deliver(notice("new"));
  await db.writer({ namespace: "blog" }).deliver(notice("other namespace", old, "job", "blog"));
  await db.writer({ scheduler: "billing" }).deliver(notice("other scheduler", old));

  db.writer({ retentionMs: 2 * DAY });
  await vi.waitFor(async () => expect(await db.ids()).toEqual(["new", "other namespace", "other scheduler"]), 30_000);
});

it("an account that may not create tables uses a schema that is there", async () => {
  const db = await database();
  await db.writer().deliver(notice("a"));
  await db.query(`create role plain login; grant select, insert, delete on all tables in schema public to plain`);
  await db.writer({}, db.url.replace("postgres@", "plain@")).deliver(notice("b"));
  expect([await db.ids(), db.warnings]).toEqual([["a", "b"], []]);
});

it("a write fails while the server is down, full or locked, or the table is gone, and then works again", async () => {
  const db = await database();
  const writer = db.writer();
  await writer.deliver(notice("first"));

  await postgres.stop("SIGQUIT");
  await expect(writer.deliver(notice("a"))).rejects.toThrow();
  await expect(db.reader.runs({ namespace: "", limit: 1 })).rejects.toThrow("The archive cannot be read: ");
  await postgres.start();

  await db.query(`
    create function no_space() returns trigger language plpgsql as $$ begin raise disk_full; end $$;
    create trigger is_full before insert on scheduledjobs_runs execute function no_space()`);
  await expect(writer.deliver(notice("a"))).rejects.toMatchObject({ code: "53100" });
  await db.query("drop trigger is_full on scheduledjobs_runs");

  const locker = await db.pool.connect();
  await locker.query("begin; lock scheduledjobs_runs");
  await expect(writer.deliver(notice("a"))).rejects.toThrow(/timeout/);
  locker.release(true);
  await writer.deliver(notice("a"));
  expect(await db.ids()).toEqual(["a", "first"]);

  await db.query("drop table scheduledjobs_runs, scheduledjobs_migrations");
  await expect(writer.deliver(notice("b"))).rejects.toThrow();
  await writer.deliver(notice("b"));
  expect(await db.ids()).toEqual(["b"]);
});

it("history reads a day in the job's zone, also of a deleted job, and replay repeats what status has forgotten", async () => {
  const db = await database();
  const writer = db.writer();
  const world = soloWorld({ manual: true, timezone: "Asia/Tokyo" }, undefined, "2027-09-01T00:00:00Z");
  await world.pass(1);
  const stretch = { status: "Missed", count: 9, scheduledAt: "2027-03-01T00:00:00Z", through: "2027-03-09T00:00:00Z" };
  await Promise.all(
    [
      notice("before", { scheduledAt: "2027-03-02T14:59:59Z" }),
      notice("first", { scheduledAt: "2027-03-02T15:00:00Z", args: { customer: 42 } }),
      notice("last", { scheduledAt: "2027-03-03T14:59:59.999Z" }),
      notice("after", { scheduledAt: "2027-03-03T15:00:00Z" }),
      notice("stretch", stretch),
      notice("of-gone", {}, "gone"),
    ].map((each) => writer.deliver(each)),
  );
  const after = (_ms, callback) => (void world.pass(1).then(callback), () => {});
  const clock = { now: () => world.clock.now(), monotonic: () => world.clock.monotonic(), after };
  const client = new JobsClient(memoryJobs(world.store), clock, { archive: db.reader });
  const ids = async (...args) => (await client.history(...args)).map(({ id }) => id);

  expect(await ids("job", { from: "2027-03-03", to: "2027-03-03" })).toEqual(["stretch", "last", "first"]);
  expect(await ids("gone")).toEqual(["of-gone"]);
  await expect(ids("jbo")).rejects.toThrow('Did you mean "job"?');

  expect(await client.replay("job", "first", { wait: true })).toMatchObject({ status: "Succeeded", retryOf: "first" });
  expect(world.calls).toMatchObject([{ for: "2027-03-02T15:00:00Z", context: { args: { customer: 42 } } }]);
  await expect(client.replay("job", "stretch")).rejects.toThrow("stands for 9 occurrences");
});

/** The archive as a listener of a world, whose clock waits for it. */
function archiving(db, world, url?) {
  const writer = db.writer({}, url);
  const calls = new Set();
  const self = { name: "archive", isUp: true, answers: true };
  const deliver = (given) => {
    if (!self.isUp) return fail();
    const call = writer.deliver(given).finally(() => calls.delete(call));
    calls.add(call);
    return self.answers ? call : call.then(fail);
  };
  async function pass(seconds) {
    for (let second = 0; second < seconds; second++) {
      await world.pass(1);
      while (calls.size > 0) await Promise.allSettled(calls).then(() => world.pass(0));
    }
  }
  return Object.assign(self, { deliver, pass });
}

it.each(STORED_ARCHIVES)(
  "the archive that $version wrote opens whole, and takes a repair",
  async ({ version, sql }) => {
    const db = await database();
    // A dump changes the settings of its session, so it gets a connection of its own.
    const session = await db.pool.connect();
    await session.query(sql).finally(() => session.release(true));
    const rows = await db.query("select namespace, job, job_uid, record, handler, args from scheduledjobs_runs");
    const [{ namespace }] = rows;
    const readAll = () => db.reader.runs({ namespace, limit: 1000 });
    const before = await readAll();
    expect(rows.length).toBeGreaterThan(20);
    expect(before).toHaveLength(rows.length);
    for (const { job, record, handler, args } of rows)
      expect(before).toContainEqual({ namespace, job, run: record, handler, args });
    expect(await db.reader.days(namespace, "flaky", 0, "UTC")).toMatchObject([{ counts: { Succeeded: 3, Failed: 3 } }]);

    const { job_uid: uid, record: failed } = rows.find(({ job }) => job === "exhausted");
    const role = `modest_${version.replaceAll(".", "")}`;
    await db.query(`create role ${role} login; grant select, insert, delete on all tables in schema public to ${role}`);
    const repair = notice("repair", {
      trigger: "Replay",
      retryOf: failed.id,
      scheduledAt: failed.scheduledAt,
      finishedAt: "2027-02-01T00:00:00Z",
    });
    const writer = db.writer({ namespace, retentionMs: 36_500 * DAY }, db.url.replace("postgres@", `${role}@`));
    await writer.deliver({ ...repair, job: { metadata: { namespace, name: "exhausted", uid } } });
    const runs = (await readAll()).map(({ run }) => run);
    expect(runs).toHaveLength(rows.length + 1);
    expect(runs).toEqual(expect.arrayContaining([repair.run, { ...failed, repairedBy: "repair" }]));
    expect(db.warnings).toEqual([]);
  },
);

it("the archive alone says who started a run, why each attempt ended, where it resumed and what repaired it", async () => {
  const [db, world] = [await database(), createWorld()];
  const before = notice("archived", { status: "Failed", error: "boom", scheduledAt: "2027-01-01T00:00:00Z" });
  await db.writer().deliver(before);
  // The rest is written by an account that may not update.
  await db.query("create role modest login; grant select, insert, delete on all tables in schema public to modest");
  const archive = archiving(db, world, db.url.replace("postgres@", "modest@"));
  const read = async (runId) => (await db.reader.runs({ namespace: "default", runId, limit: 1 }))[0].run;
  expect(await read("archived")).toEqual(before.run);

  world.add({ manual: true, retry: { maxAttempts: 2 } }, async (context, sleep) => {
    if (context.trigger === "Replay") return;
    await context.checkpoint(context.attempt * 10);
    await (context.attempt === 1 ? takes("1m")(context, sleep) : fail());
  });
  const first = world.startSolo({ durableListeners: [archive] });
  const { runId } = await world.request({ action: "Trigger", requestedBy: "ann" });
  await archive.pass(5);
  first.kill();
  world.startSolo({ durableListeners: [archive] });
  await archive.pass(5);
  const repair = await world.request({ action: "Replay", runId, resume: true, requestedBy: "bob" });
  const late = await world.request({
    action: "ReplayArchived",
    runId: "archived",
    scheduledAt: before.run.scheduledAt,
  });
  await archive.pass(1);

  const killed = {
    attempt: 1,
    startedAt: "2027-01-04T15:00:00Z",
    finishedAt: "2027-01-04T15:00:05Z",
    reason: "Interrupted",
  };
  expect(await read(runId)).toMatchObject({
    requestedBy: "ann",
    earlierAttempts: [killed],
    resumedFrom: "10",
    reason: "HandlerError",
    repairedBy: repair.runId,
  });
  expect(await read(repair.runId)).toMatchObject({ requestedBy: "bob", resumedFrom: "20", retryOf: runId });
  expect(await read("archived")).toEqual({ ...before.run, repairedBy: late.runId });
});

it("a suspension's range is marked as repaired once each of its nights has run or been declined", async () => {
  const [db, world] = [await database(), createWorld()];
  const archive = archiving(db, world);
  world.add({ interval: 10, catchUp: "All", suspend: true }, ({ skip }) => world.calls.length === 3 && skip("nothing"));
  world.startSolo({ durableListeners: [archive] });
  await archive.pass(31);
  const range = async () =>
    (await db.reader.runs({ namespace: "default", limit: 10 })).find(({ run }) => run.reason === "Suspended").run;

  await world.request({ action: "CatchUp", from: "2027-01-04T15:00:20Z" });
  await archive.pass(3);
  expect(await range()).toEqual(expect.not.objectContaining({ repairedBy: expect.anything() }));
  const { runId } = await world.request({ action: "CatchUp" });
  await archive.pass(3);
  expect(await range()).toMatchObject({ count: 3, repairedBy: runId });
});

it("after 10 minutes of outage under a 1 s job, with lost answers and a crash, the counts are the handler's own", async () => {
  const [db, world] = [await database(), createWorld()];
  const archive = archiving(db, world);
  const own = { Succeeded: 0, Failed: 0 };
  world.add({ interval: 1, endAt: "2027-01-04T15:12:00Z", retry: { maxAttempts: 1 } }, () => {
    const status = world.calls.length % 4 ? "Succeeded" : "Failed";
    own[status]++;
    return status === "Failed" && fail();
  });
  const first = world.startSolo({ durableListeners: [archive] });
  await archive.pass(5);
  // Rows that are written, although status never learns of it.
  archive.answers = false;
  await archive.pass(5);
  archive.isUp = false;
  await archive.pass(540);
  archive.isUp = true;
  await archive.pass(60);
  first.kill();
  archive.answers = true;
  world.startSolo({ durableListeners: [archive] });
  await archive.pass(150);
  const sums =
    "select status, sum(coalesce((record->>'count')::int, 1))::int as runs from scheduledjobs_runs group by 1";
  expect(Object.fromEntries((await db.query(sums)).map(({ status, runs }) => [status, runs]))).toEqual(own);
  expect(own).toEqual({ Succeeded: 540, Failed: 180 });
});

it("the documented query runs", async () => {
  const db = await database();
  await db.writer().deliver(notice("a", { status: "Failed", error: "boom" }));
  const [, sql] = /```sql\n(.*?)```/s.exec(readFileSync("docs/reference/archive.md", "utf8"));
  expect(await db.query(sql.replace("'shop'", "'default'"))).toMatchObject([{ job: "job", error: "boom" }]);
});

it("with no URL, neither a scheduler nor a command loads pg", () => {
  const script = `
    require("./dist/manager/scheduler.js");
    Promise.all([
      require("./dist/manager/app.js").startArchiving({}, console),
      require("./dist/client/history.js").openArchive(),
    ]).then(() => console.log(Object.keys(require.cache).some((file) => /postgres|node_modules.pg/.test(file))));`;
  const loads = (url) =>
    execFileSync(process.execPath, ["-e", script], { env: { SCHEDULEDJOBS_ARCHIVE_URL: url }, encoding: "utf8" });
  expect([loads(""), loads(postgres.url)]).toEqual(["false\n", expect.stringMatching(/^true/)]);
});

it("a scheduler of many namespaces keeps each run under its job's, and prunes them all", async () => {
  const db = await database();
  const owner = { namespace: "scheduledjobs", scheduler: "cluster.scheduledjobs" };
  const writer = db.writer(owner);
  const inNamespace = (namespace, run) => ({
    ...notice(run.id, run),
    job: { metadata: { namespace, name: "job", uid: namespace } },
  });
  const old = { id: "old", scheduledAt: new Date(Date.now() - 500 * DAY).toISOString() };
  await Promise.all(
    ["data", "shop"].flatMap((each) => [old, { id: "new" }].map((run) => writer.deliver(inNamespace(each, run)))),
  );
  db.writer(owner);
  const rows = () => db.query("select namespace, run_id from scheduledjobs_runs order by 1");
  await vi.waitFor(
    async () => expect(await rows()).toEqual(["data", "shop"].map((namespace) => ({ namespace, run_id: "new" }))),
    10_000,
  );
});
