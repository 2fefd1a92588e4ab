// docs/pipelines.md, and `after` in each way in that needs no cluster.
import { expect, it } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { defineSchedule } from "../../../src/index.js";
import { createTestScheduler } from "../../../src/testing/index.js";
import { example, folderWith } from "../../support/folder.js";
import { createWorld, takes } from "../../support/world.js";
import { startDev } from "../dev/running-dev.js";
import { appFolder, jobYaml, scheduleModule } from "../manifests/app-folder.js";

const PIPELINE = example("docs/pipelines.md", "pipeline.yaml");
const manifests = parseAllDocuments(PIPELINE).map((each) => each.toJS());
const HANDLERS = `
  export function exportOrders({ date, trigger }) {
    if (date === "2027-01-05" && trigger === "Schedule") throw new Error("the warehouse is down");
  }
  export const [loadOrders, sendReport, loadPayments, reconcile, run] = Array(5).fill(() => {});`;
const ALL_DAILY = 'cron: "@daily"\n  catchUp: All';
const APP = { "package.json": '{ "type": "module" }', "jobs.js": HANDLERS };

it("the guide's chain skips a failed day, and follows its repair", async () => {
  const scheduler = createTestScheduler(manifests, { app: folderWith(APP), now: "2027-01-04T12:00:00Z" });
  await scheduler.advance("3d");
  expect((await scheduler.client.get("load")).upstream).toBe("export is failing");
  await scheduler.replayFailed("export");
  await scheduler.backfill("load", { from: "2027-01-01T00:00Z", to: "2027-01-02T00:00Z" });
  await scheduler.client.backfill("export", { from: "2027-01-03", to: "2027-01-03", alone: true, wait: true });
  await scheduler.trigger("load", { alone: true });
  expect(scheduler.history("report").map(({ date, trigger, status }) => `${date} ${trigger} ${status}`)).toEqual([
    "2027-01-01 Backfill Succeeded",
    "2027-01-05 Replay Succeeded",
    "2027-01-07 Schedule Succeeded",
    "2027-01-06 Schedule Succeeded",
    "2027-01-05 Schedule Skipped",
  ]);
});

it.each([
  ["without", {}, "07:00"],
  ["with", parse(example("docs/pipelines.md", "shared.yaml")).spec, "08:00"],
])("%s the guide's concurrency group, tomorrow's export meets a slow load", async (_, spec, startsAt) => {
  const world = createWorld();
  world.add({ ...manifests[0].spec, handler: "./export.js", ...spec }, undefined, "export");
  world.add({ after: "export", timeout: "2d", ...spec }, takes("25h"), "load");
  world.startSolo();
  await world.pass("2d");
  expect(world.callsOf("export")[1].at).toBe(`2027-01-06T${startsAt}:00Z`);
});

it("runDue goes down a chain of a schedule in code, in both modes, once", async () => {
  const calls = [];
  const note = ({ jobName, date }) => void calls.push(`${jobName} ${date}`);
  const scheduler = createTestScheduler(
    defineSchedule((schedule) => {
      schedule.call(note).name("report").after("load");
      schedule.call(note).name("load").after("export").mode("Job");
      schedule.call(note).name("export").dailyAt("23:00").timezone("America/New_York");
    }),
  );
  expect(await scheduler.runDue("2027-01-05T04:00:00Z")).toMatchObject({ dispatched: 3 });
  expect(await scheduler.runDue("2027-01-05T04:00:00Z")).toMatchObject({ dispatched: 0 });
  expect(calls).toEqual(["export 2027-01-04", "load 2027-01-04", "report 2027-01-04"]);
});

it("runDue runs a job after the one that it needs, and does not wait for one that is still to come", async () => {
  const calls = [];
  const note = ({ jobName }) => void calls.push(jobName);
  const scheduler = createTestScheduler(
    defineSchedule((schedule) => {
      const add = (name, time) => schedule.call(note).name(name).dailyAt(time).catchUp("All");
      add("report", "04:00").needs("payments");
      add("early", "04:00").needs("late");
      add("payments", "04:00");
      add("late", "09:00");
    }),
  );
  await scheduler.runDue("2027-01-05T04:00:00Z");
  expect(calls).toEqual(["payments", "report"]);
});

it("a follower's backfill has the first job's dates, where daylight saving moves one past midnight", async () => {
  const scheduler = createTestScheduler(
    defineSchedule((schedule) => {
      schedule
        .call(() => {})
        .name("export")
        .dailyAt("23:30")
        .timezone("America/Nuuk");
      schedule
        .call(() => {})
        .name("load")
        .after("export");
    }),
    { now: "2027-04-01T12:00:00Z" },
  );
  await scheduler.backfill("load", { from: "2027-03-27", to: "2027-03-27" });
  await scheduler.client.backfill("load", { from: "2027-03-28", to: "2027-03-28", wait: true });
  expect(scheduler.history("load").map(({ date }) => date)).toEqual(["2027-03-28", "2027-03-27"]);
});

it.each([
  [(job) => job.daily().after("export"), "keep one cadence"],
  [(job) => job.after("export").timezone("UTC"), "takes its times and zone"],
  [(job) => job.after("Export"), "Export"],
])("the builder refuses what cannot be beside after", (build, message) => {
  expect(() => defineSchedule((schedule) => build(schedule.call(() => {}).name("load")))).toThrow(message);
});

it.each([
  [PIPELINE, 0, /After load\n.*\n +next +when load has succeeded\n\n3 jobs checked, no problems.\n$/],
  [jobYaml("load", "after: exprot"), 1, /a.yaml:1: load: after: there is no job exprot in these files/],
  [`${jobYaml("a", "after: b")}---\n${jobYaml("b", "after: a")}`, 1, /a after b after a is a cycle[^]*2 problems/],
  [`${jobYaml("a", "after: b")}---\n${jobYaml("b", "manual: true\n  scheduler: crm")}`, 1, /the scheduler "crm"/],
  [`${jobYaml("a", "after: b")}---\n${jobYaml("b", "cron: soon")}`, 1, /1 problem found/],
  [`${jobYaml("a", "after: b\n  catchUp: All")}---\n${jobYaml("b")}`, 0, /warning: .*catchUp: All, but b has not/],
  [
    `${jobYaml("a", "after: b")}---\n${jobYaml("b", ALL_DAILY)}`,
    0,
    /warning: .*b has catchUp: All, but this job has not/,
  ],
  [`${jobYaml("a", `${ALL_DAILY}\n  needs: [b]`)}---\n${jobYaml("b")}`, 1, /needs: b must have catchUp: All/],
  [jobYaml("a", `${ALL_DAILY}\n  needs: [b]`), 1, /needs: there is no job b in these files/],
  [jobYaml("a", "after: [b, c]"), 1, /list the others in needs/],
  [`${PIPELINE}---\n${example("docs/pipelines.md", "payments.yaml")}`, 0, /5 jobs checked, no problems.\n$/],
  [
    jobYaml("a", "cron: |\n    30 8 * * MON-FRI\n    0 11 * * SAT,SUN"),
    0,
    /At 08:30, Monday through Friday; At 11:00, /,
  ],
])("check judges a chain as a whole: %#", async (yaml, code, printed) => {
  const result = await appFolder({ ...APP, "a.yaml": yaml }).run(["check", "a.yaml"]);
  expect([result.code, result.stdout + result.stderr]).toEqual([code, expect.stringMatching(printed)]);
});

it("dev runs a chain", async () => {
  const chain = 'schedule.call(work).name("export").manual(); schedule.call(work).name("load").after("export");';
  const dev = startDev({ "schedule.js": scheduleModule(chain) }, ["schedule.js"]);
  await dev.prints(/load +After export[^]*Type a job's name/);
  dev.type("export");
  await dev.prints(/load +succeeded/);
  expect((await dev.api("job?job=load")).runs).toMatchObject([{ trigger: "Manual", status: "Succeeded" }]);
});
