import { beforeEach, expect, it } from "vitest";
import { OWNER } from "../../../src/dashboard/access.js";
import { PageApi } from "../../../src/dashboard/api.js";
import { LiveJobs } from "../../../src/dashboard/live-jobs.js";
import { overview } from "../../../src/dashboard/overview.js";
import { DAY, HOUR, MINUTE } from "../../../src/schedule/duration.js";
import { memoryEngine } from "./engine.js";

let engine;
beforeEach(async () => {
  engine = memoryEngine({ ok() {}, fail: () => Promise.reject(new Error("boom")), slow: () => engine.nap(DAY) });
  await engine.start();
});

const view = (query = {}) =>
  overview(engine.store.list(), {
    find: (id) => engine.store.get(id.split("/")[1]),
    query: new URLSearchParams(query),
    setting: { now: engine.clock.now(), warnings: [] },
    viewer: OWNER,
  });
const healths = async (query?) => (await view(query)).rows.map(({ name, health }) => `${name} ${health}`);

it("puts the jobs that need attention first, the worst at the top", async () => {
  engine.create("a", "ok", { interval: "1m" });
  engine.create("b", "ok");
  engine.create("c", "ok", { suspend: true });
  engine.create("d", "ok", { scheduler: "other" });
  engine.create("e", "ok", { cron: "0 0 30 2 *" });
  engine.create("f", "fail", { interval: "1m" });
  await engine.advance(100_000);
  expect(await healths()).toEqual(["f failing", "e not-ready", "d unseen", "a healthy", "b new", "c suspended"]);
  expect((await view()).counts).toEqual({ all: 6, attention: 3, running: 0, suspended: 1 });
  expect(await healths({ q: "BOOM" })).toEqual(["f failing"]);
  expect(await healths({ show: "constructor", page: "NaN", reach: "1e99" })).toHaveLength(6);
});

it("calls a job overdue when nothing starts it, but not while its own run holds it up", async () => {
  engine.create("held", "slow", { interval: "1m", timeout: "2d", catchUp: "All" });
  engine.create("idle", "ok", { interval: "1m" });
  await engine.advance(5 * MINUTE);
  expect(await healths()).toEqual(["held new", "idle healthy"]);
  engine.clock.step(5 * MINUTE);
  expect(await healths()).toEqual(["idle overdue", "held new"]);
});

it("calls a job missed when its latest occurrence never ran", async () => {
  engine.create("strict", "ok", { interval: "1h", catchUp: "None" });
  await engine.advance(0);
  engine.clock.step(90 * MINUTE);
  await engine.advance(1000);
  expect(await healths()).toEqual(["strict missed"]);
});

it("thins out a frequent job's coming runs, and leaves its quiet hours empty", async () => {
  engine.create("office", "ok", { cron: "* 9-16 * * *" });
  engine.create("twice", "ok", { cron: "0 9,21 * * *" });
  await engine.advance(0);
  const [office, twice] = (await view({ reach: DAY })).rows.map(({ timeline }) => timeline);
  const hours = new Set(office.coming.map((time) => new Date(time).getUTCHours()));
  expect([office.dense, office.coming.length < 20, [...hours]]).toEqual([true, true, [9, 10, 11, 12, 13, 14, 15, 16]]);
  expect(twice).toEqual({ past: [], dense: false, coming: [2, 14].map((hours) => engine.clock.now() + hours * HOUR) });
});

it("warns when a scheduler's Lease stands still, and stops when it moves again", async () => {
  engine.create("a", "ok");
  let heartbeat = () => String(engine.clock.now());
  const live = new LiveJobs(
    { ...engine.jobs, inNamespace: () => ({ heartbeat: async () => heartbeat() }) },
    engine.clock,
  );
  async function warningsAfter(seconds) {
    for (let second = 0; second < seconds; second++)
      await Promise.all([live.leaderWarnings(new Set(["default"])), engine.advance(1000)]);
    return live.leaderWarnings(new Set(["default"]));
  }
  expect(await warningsAfter(30)).toEqual([]);
  heartbeat = () => "stuck";
  expect(await warningsAfter(10)).toEqual([]);
  expect(await warningsAfter(15)).toEqual([expect.stringContaining('"default" has no leader')]);
  heartbeat = () => String(engine.clock.now());
  expect(await warningsAfter(6)).toEqual([]);
});

it("while the API server is silent, jobs stay as they were last seen, and none turns overdue", async () => {
  engine.create("a", "ok", { interval: "1m" });
  await engine.advance(90_000);
  let isSilent = false;
  const jobs = {
    ...engine.jobs,
    watch: (watcher) => engine.jobs.watch({ ...watcher, changed: (job) => isSilent || watcher.changed(job) }),
    inNamespace: () => ({ ...engine.jobs, read: () => new Promise((resolve) => isSilent || resolve(undefined)) }),
  };
  const api = new PageApi({ jobs }, engine.clock);
  const after = (ms) => engine.advance(ms).then(() => api.answer("GET jobs", new URLSearchParams(), OWNER));

  isSilent = true;
  const { now } = await after(1000);
  expect(await after(3000)).toMatchObject({ now, outage: "The API server is not answering." });
  expect(await after(10 * MINUTE)).toMatchObject({ now, warnings: [], rows: [{ health: "healthy" }] });
});
