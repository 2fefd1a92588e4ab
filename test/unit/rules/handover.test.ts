// Which of a job and its CronJob has the work, and the owner's switch, on the virtual clock.
import { describe, expect, it } from "vitest";
import { followedOf } from "../../../src/api/cron-job.js";
import { validateHandover } from "../../../src/api/handover.js";
import { handoverOf } from "../../../src/api/read-handover.js";
import { summarise } from "../../../src/client/job-state.js";
import { troublesOf } from "../../../src/rules/notices/problems.js";
import { createWorld, takes } from "../../support/world.js";

const ADOPTED_BY = "scheduledjobs.dev/adopted-by";
const BY_DEADLINE = { annotations: { [ADOPTED_BY]: "." }, startingDeadlineSeconds: 0 };
const BY_SUSPENSION = { annotations: { "scheduledjobs.dev/job": "." }, suspend: true };
const at = (time) => `2027-01-04T${time}:00Z`;

/** The CronJob is due every ten minutes from 15:10. `deploy` changes its fields. */
function adopted(spec = {}, form: object = BY_DEADLINE, command: (...args) => unknown = () => {}) {
  const world = createWorld();
  const fields = { schedule: "*/10 * * * *", jobTemplate: { spec: { template: { spec: {} } } }, ...form };
  const status = { lastScheduleTime: undefined };
  world.kubeJobs.check = async () => undefined;
  world.kubeJobs.cronJobOf = ({ metadata }) => {
    if (metadata.name !== "job") return undefined;
    const { annotations, ...spec } = fields;
    const cronJob = { metadata: { name: "job", uid: "cron", annotations }, spec };
    const handover = handoverOf(cronJob);
    return {
      handover,
      validationError: validateHandover(handover, "job", "job"),
      followed: followedOf(cronJob),
      times: status,
      through: Date.parse(status.lastScheduleTime ?? at("14:00")),
    };
  };
  world.kubeJobs.updateCronJob = async (_job, times) => void Object.assign(status, times);
  world.handlers[""] = command;
  world.add({ handler: undefined, job: { follow: true }, ...spec });
  let scheduler = world.startSolo();
  const job = () => world.store.get("job");
  return {
    ...world,
    job,
    cronJobStatus: status,
    deploy: (changes) => (Object.assign(fields, changes), scheduler.engine.resync()),
    cronJobRuns: (time) => ((status.lastScheduleTime = at(time)), scheduler.engine.resync()),
    restart: () => (scheduler.kill(), (scheduler = world.startSolo())),
    setSpec: (changes) => world.store.apply({ ...job(), spec: { ...job().spec, ...changes } }),
    summary: () => summarise(job(), world.clock.now()),
    ran: () => world.times("for").map((time) => time.slice(0, 5)),
    notRun: () => world.runs().flatMap(({ through, reason, count }) => (through ? `${reason} ${count}` : [])),
  };
}

describe("suspend on the CronJob", () => {
  it.each([
    [{ catchUp: "Latest" }, ["15:10", "15:40"], ["Superseded 2"]],
    [{ catchUp: "All" }, ["15:10", "15:20", "15:30", "15:40"], []],
    [{ catchUp: "None" }, ["15:10"], ["TooLate 3"]],
    [{ catchUp: "All", startingDeadline: "20m" }, ["15:10", "15:30", "15:40"], ["StartingDeadline 1"]],
  ])("stops the job through a restart, and under %j lifting it counts as downtime", async (spec, ran, notRun) => {
    const world = adopted(spec);
    await world.pass("15m");
    world.deploy({ suspend: true });
    await world.pass("10m");
    world.restart();
    await world.pass("20m");
    expect([world.ran(), world.notRun(), world.status().nextRunAt]).toEqual([["15:10"], [], undefined]);
    expect(world.summary()).toMatchObject({ health: "suspended", suspended: true, suspendedIn: ["CronJob"] });
    expect(troublesOf(world.job(), world.clock.now())).toEqual([]);

    world.deploy({ suspend: false });
    await world.pass("1m");
    expect([world.ran(), world.notRun(), world.status().cronJob]).toEqual([ran, notRun, undefined]);
  });

  it("holds after the job's own is lifted, and the other way round", async () => {
    const world = adopted({ suspend: true }, { ...BY_DEADLINE, suspend: true });
    await world.pass("15m");
    expect(world.summary().suspendedIn).toEqual(["ScheduledJob", "CronJob"]);
    world.setSpec({ suspend: false });
    await world.pass("10m");
    world.setSpec({ suspend: true });
    world.deploy({ suspend: false });
    await world.pass("10m");
    expect([world.ran(), world.summary().suspendedIn]).toEqual([[], ["ScheduledJob"]]);
  });

  it("lets a run finish that the next occurrence would replace, and lets a request run", async () => {
    const world = adopted({}, { ...BY_DEADLINE, concurrencyPolicy: "Replace" }, takes("15m"));
    await world.pass("11m");
    world.deploy({ suspend: true });
    await world.pass("15m");
    await world.request();
    await world.pass("16m");
    expect(world.runs().map(({ trigger, status }) => `${trigger} ${status}`)).toEqual([
      "Manual Succeeded",
      "Schedule Succeeded",
    ]);
  });

  it("holds a follower's days until it is lifted", async () => {
    const world = adopted({ after: "export", catchUp: "All" }, { ...BY_DEADLINE, suspend: true });
    world.add({ cron: "10,20 * * * *", catchUp: "All" }, undefined, "export");
    await world.pass("25m");
    expect([world.callsOf("job").length, world.summary().health]).toEqual([0, "suspended"]);
    world.deploy({ suspend: false });
    await world.pass("1m");
    expect(world.callsOf("job")).toHaveLength(2);
  });

  it("blocks a job that needs it, which runs once it is lifted", async () => {
    const world = adopted({ catchUp: "All" }, { ...BY_DEADLINE, suspend: true, schedule: "10 15 * * *" });
    world.add({ cron: "20 15 * * *", catchUp: "All", needs: ["job"] }, undefined, "report");
    await world.pass("25m");
    expect(world.status("report").owed).toMatchObject([{ reason: "Blocked", atFault: "job" }]);
    world.deploy({ suspend: false });
    await world.pass("2m");
    expect([world.callsOf("report").length, world.status("report").owed]).toEqual([1, undefined]);
  });
});

describe("a CronJob that takes the work back", () => {
  it("is told of each occurrence that is accounted for, run or not", async () => {
    const world = adopted({}, BY_DEADLINE, takes("15m"));
    await world.pass("26m");
    expect([world.ran(), world.cronJobStatus.lastScheduleTime]).toEqual([["15:10"], at("15:20")]);
    world.setSpec({ suspend: true });
    await world.pass("20m");
    world.setSpec({ suspend: false });
    await world.pass("1m");
    expect(world.cronJobStatus.lastScheduleTime).toBe(at("15:40"));
  });

  it("is not told of an occurrence that waits in the backlog, which the job then does not repeat", async () => {
    const world = adopted({ catchUp: "All" }, BY_DEADLINE, takes("15m"));
    await world.pass("22m");
    world.setSpec({ suspend: true });
    await world.pass("4m");
    expect([world.status().backlog.length, world.cronJobStatus.lastScheduleTime]).toEqual([1, at("15:10")]);
    world.deploy({ startingDeadlineSeconds: undefined });
    world.cronJobRuns("15:20");
    await world.pass("1m");
    world.deploy({ startingDeadlineSeconds: 0 });
    world.setSpec({ suspend: false });
    await world.pass("1m");
    expect([world.ran(), world.notRun()]).toEqual([["15:10"], ["CronJob 1"]]);
  });

  it("starts only the latest occurrence that waited, so the job owes the others", async () => {
    const world = adopted({ catchUp: "All" }, { ...BY_DEADLINE, suspend: true });
    await world.pass("35m");
    world.deploy({ suspend: false, startingDeadlineSeconds: undefined });
    world.cronJobRuns("15:30");
    await world.pass("1m");
    world.deploy({ startingDeadlineSeconds: 0 });
    await world.pass("1m");
    expect(world.ran()).toEqual([]);
    expect(world.summary()).toMatchObject({ health: "behind", owed: [{ scheduledAt: at("15:10"), count: 2 }] });
  });

  it("shows in the list and makes a notice, although the job is suspended", async () => {
    const world = adopted({ suspend: true });
    await world.pass("1m");
    world.deploy({ startingDeadlineSeconds: 200 });
    await world.pass("1m");
    const error = expect.stringContaining("The CronJob job runs this work itself");
    expect(world.summary()).toMatchObject({ health: "not-ready", suspended: false, runByCronJob: true, error });
    expect(troublesOf(world.job(), world.clock.now())).toEqual([{ problem: "not_ready", error, next: "adopt job" }]);
  });
});

describe("a handover by suspension", () => {
  it("ends with a resume: to suspend the CronJob again starts nothing, until adopt is run", async () => {
    const world = adopted({}, BY_SUSPENSION);
    await world.pass("15m");
    world.deploy({ suspend: false });
    await world.pass("1m");
    world.restart();
    world.deploy({ suspend: true });
    await world.pass("10m");
    expect([world.ran(), world.status().error]).toEqual([["15:10"], expect.stringContaining("suspended again")]);

    const annotations = { "scheduledjobs.dev/adoption": "1" };
    world.store.apply({ ...world.job(), metadata: { ...world.job().metadata, annotations } });
    await world.pass("1m");
    expect(world.ran()).toEqual(["15:10", "15:20"]);
  });

  it("begins when a CronJob that was only annotated is first suspended", async () => {
    const world = adopted({}, { ...BY_SUSPENSION, suspend: false });
    await world.pass("5m");
    world.deploy({ suspend: true });
    await world.pass("6m");
    expect(world.ran()).toEqual(["15:10"]);
  });

  it.each([
    ["both annotations", { [ADOPTED_BY]: ".", ...BY_SUSPENSION.annotations }, "has both"],
    ["no annotation", {}, "Nothing runs the CronJob"],
  ])("with %s is not ready, and does not pass for suspended", async (_, annotations, error) => {
    const world = adopted({}, { annotations, suspend: true, startingDeadlineSeconds: 0 });
    await world.pass("20m");
    expect(world.ran()).toEqual([]);
    expect(troublesOf(world.job(), world.clock.now())[0].error).toContain(error);
  });
});
