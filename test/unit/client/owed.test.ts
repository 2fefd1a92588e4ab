// What is owed, through the client and the testing kit.
import { describe, expect, it } from "vitest";
import { collectRuns } from "../../../src/client/history.js";
import { JobsClient } from "../../../src/client/jobs-client.js";
import { defineSchedule } from "../../../src/index.js";
import { ApiError } from "../../../src/kube/client/api-error.js";
import { DAY, MINUTE } from "../../../src/schedule/duration.js";
import { createTestScheduler } from "../../../src/testing/index.js";
import { memoryEngine } from "./engine.js";

function kitWith({ timezone = "UTC" } = {}) {
  const dates = [];
  const handler = ({ date }) => void dates.push(date);
  const jobs = defineSchedule((schedule) =>
    schedule.call(handler).name("export").dailyAt("21:00").timezone(timezone).catchUp("All"),
  );
  const scheduler = createTestScheduler(jobs, { now: "2027-03-05T00:00:00Z" });
  return { scheduler, client: scheduler.client, dates };
}

async function suspendedKit(duration, spec) {
  const kit = kitWith(spec);
  await kit.scheduler.advance(1);
  await kit.client.suspend("export");
  await kit.scheduler.advance(duration);
  return kit;
}

it("get shows what is owed, and catchUp and dismiss take dates in the job's zone", async () => {
  const { client, dates } = await suspendedKit("5d", { timezone: "America/New_York" });
  await client.resume("export");
  expect((await client.get("export")).owed).toEqual([
    {
      scheduledAt: "2027-03-05T02:00:00Z",
      through: "2027-03-09T02:00:00Z",
      count: 5,
      date: "2027-03-04",
      timezone: "America/New_York",
      reason: "Suspended",
    },
  ]);
  await client.dismiss("export", undefined, { to: "2027-03-04" });
  await client.catchUp("export", { from: "2027-03-06", to: "2027-03-07", wait: true });
  const { owed, health } = await client.get("export");
  expect([dates, owed.map(({ date }) => date), health]).toEqual([
    ["2027-03-06", "2027-03-07"],
    ["2027-03-05", "2027-03-08"],
    "behind",
  ]);
});

it("resume with catchUp runs the suspension, and a second call runs nothing", async () => {
  const { client, dates } = await suspendedKit("2d");
  expect(await client.resume("export", { catchUp: true, wait: true })).toBe(true);
  expect(await client.resume("export", { catchUp: true, wait: true })).toBe(false);
  expect([dates, await client.catchUp("export")]).toEqual([["2027-03-05", "2027-03-06"], undefined]);
});

it("the kit's catchUp runs what is owed", async () => {
  const { scheduler, dates } = await suspendedKit("2d");
  await scheduler.catchUp("export");
  expect(dates).toEqual(["2027-03-05", "2027-03-06"]);
});

it("a period that is the wrong way round is refused, even if nothing is owed", async () => {
  const { client } = await suspendedKit(1);
  await expect(client.catchUp("export", { from: "2027-03-07", to: "2027-03-06" })).rejects.toThrow("Swap them");
});

it("a follower's backfill does without a first job that it may not read, but not after a failed read", async () => {
  const engine = memoryEngine({ work() {} });
  engine.create("export", "work", { cron: "0 2 * * *", timezone: "Asia/Tokyo" });
  engine.create("report", "work", { interval: undefined, after: "export" });
  await engine.start();
  await engine.advance(0);
  const prepare = (code) => {
    const read = (name) => (name === "export" ? Promise.reject(new ApiError(code, "refused")) : engine.jobs.read(name));
    const client = new JobsClient({ ...engine.jobs, read }, engine.clock);
    return client.prepareBackfill("report", { from: "2024-03-01", to: "2024-03-01" }, {});
  };
  expect(await prepare(403)).toMatchObject({ from: "2024-02-29T15:00:00Z", to: "2024-03-01T14:59:59Z" });
  await expect(prepare(503)).rejects.toThrow("refused");
});

it.each(["UTC", "America/New_York"])("the kit's backfill takes in whole days, in the zone %s", async (timezone) => {
  const { scheduler, dates } = kitWith({ timezone });
  await scheduler.backfill("export", { from: "2027-03-01", to: "2027-03-03" });
  expect(dates).toEqual(["2027-03-01", "2027-03-02", "2027-03-03"]);
});

describe("a backfill that is asked for before the scheduler has seen", () => {
  const period = { from: "2024-03-01", to: "2024-03-20" };
  const inNewYork = { cron: "0 2 * * *", timezone: "America/New_York" };
  const inTokyo = { ...inNewYork, timezone: "Asia/Tokyo" };
  const follower = { interval: undefined, after: "export" };

  it.each([
    ["a new job", {}, "export"],
    ["an edit of the zone", { export: inTokyo }, "export"],
    ["an edit of the zone of the job that it follows", { export: inTokyo, report: follower }, "report"],
  ])("%s reads its period in the zone that will apply", async (_, earlierSpecs, backfilled) => {
    const engine = memoryEngine({ work() {} });
    for (const [name, spec] of Object.entries(earlierSpecs)) engine.create(name, "work", spec);
    await engine.start();
    await engine.advance(0);
    await engine.stop();
    engine.create("export", "work", inNewYork);

    const request = new JobsClient(engine.jobs, engine.clock).prepareBackfill(backfilled, period, {});
    await engine.advance(5000);
    await engine.start();
    expect(await engine.settle(request)).toMatchObject({ from: "2024-03-01T05:00:00Z", to: "2024-03-21T03:59:59Z" });
  });

  it("the job waits out an outage of the API server", async () => {
    const engine = memoryEngine({ work() {} });
    engine.create("export", "work", inNewYork);
    let reads = 0;
    const read = (name) => (++reads === 2 ? Promise.reject(new ApiError(503, "restarting")) : engine.jobs.read(name));
    const request = new JobsClient({ ...engine.jobs, read }, engine.clock).backfill("export", period);
    await engine.advance(5000);
    await engine.start();
    expect(await engine.settle(request)).toMatchObject({ total: 20 });
  });

  it("the job gives up if no scheduler comes", async () => {
    const engine = memoryEngine({});
    engine.create("export", "work", inNewYork);
    await expect(engine.settle(new JobsClient(engine.jobs, engine.clock).backfill("export", period))).rejects.toThrow(
      /^No scheduler answered for export in 20s\..* Nothing was requested\.$/,
    );
  });
});

it("cancel with requests stops a backfill down the chain, and leaves that night's scheduled run", async () => {
  const done = [];
  const engine = memoryEngine(
    {
      async work({ jobName, trigger, signal }) {
        await engine.nap(jobName === "export" ? 2 * MINUTE : 9 * MINUTE, signal);
        done.push(`${jobName} ${trigger}`);
      },
    },
    Date.parse("2027-01-05T01:55:00Z"),
  );
  engine.create("export", "work", { cron: "0 2 * * *", catchUp: "All" });
  engine.create("load", "work", { interval: undefined, after: "export", catchUp: "All" });
  await engine.start();
  const client = new JobsClient(engine.jobs, engine.clock);
  await engine.settle(client.backfill("export", { from: new Date(engine.clock.now() - 30 * DAY), to: "2027-01-04" }));
  await engine.advance(7 * MINUTE);
  expect(engine.status("export").lastRun).toMatchObject({ trigger: "Schedule", status: "Running" });

  await engine.settle(client.cancel("export", { requests: true }));
  await engine.advance(30 * MINUTE);
  expect(done).toEqual([...Array(3).fill("export Backfill"), "export Schedule", "load Schedule"]);
  expect((await client.get("load")).owed).toEqual([]);
});

it("history shows the same missed range of two namespaces' jobs of one name", async () => {
  const times = { scheduledAt: "2027-01-01T00:00:00Z", through: "2027-01-02T00:00:00Z", count: 2 };
  const run = { id: "export-20270101t000000", trigger: "Schedule", status: "Missed", ...times };
  const job = { metadata: { name: "export", namespace: "shop" }, spec: {}, status: { history: [run] } };
  const archive = { runs: async () => [{ namespace: "staging", job: "export", run }] };
  const found = await collectRuns({ namespace: "", jobs: [job] }, archive, { limit: 10 });
  expect(found.map(({ namespace }) => namespace).sort()).toEqual(["shop", "staging"]);
});
